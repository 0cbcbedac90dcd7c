//! Vector kernels and factorisations. Nothing here knows of rows, designs or models.

pub(crate) mod cholesky;
pub mod cone;
pub mod simd;
pub(crate) mod triangle;
pub(crate) mod tridiagonal;
pub(crate) mod updated;

use std::ops::Range;

use crate::runtime::memory;
use crate::{Result, vectorized};

/// A weight or a sum of squares up to this counts as 0, because dividing by it could overflow.
pub(crate) const UNDERFLOW: f64 = 1e-290;

/// A symmetric matrix in any storage, as a factorisation reads it.
pub(crate) trait Symmetric: Sync {
    fn width(&self) -> usize;

    fn diagonal(&self, column: usize) -> f64;

    /// The entry of two different columns.
    fn entry(&self, i: usize, j: usize) -> f64;

    /// Whether a column is in the largest set known to have no entries with each other, as the
    /// levels of one factor have none. That set is eliminated first, at almost no cost.
    fn is_in_diagonal_block(&self, _column: usize) -> bool {
        false
    }
}

/// An information matrix that has been factorised: dense, by a Schur complement, or sparse.
pub(crate) trait Factorised {
    /// The matrix's inverse times a vector.
    fn solve(&self, vector: &[f64]) -> Vec<f64>;

    fn log_determinant(&self) -> f64;

    /// `R`, with a row for each of `columns`, such that `R R'` is their part of the inverse.
    fn root(&self, columns: Range<usize>) -> Result<ndarray::Array2<f64>>;
}

/// A dense symmetric matrix, of which only the entries `[i * width + j]` with `j ≥ i` are read.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Upper<'a> {
    pub values: &'a [f64],
    pub width: usize,
}

impl Symmetric for Upper<'_> {
    fn width(&self) -> usize {
        self.width
    }

    fn diagonal(&self, column: usize) -> f64 {
        self.values[column * (self.width + 1)]
    }

    fn entry(&self, i: usize, j: usize) -> f64 {
        self.values[i.min(j) * self.width + i.max(j)]
    }
}

/// A matrix of this many lines, with zeros after each to make it `width` long.
pub(crate) fn widened(matrix: Vec<f64>, lines: usize, width: usize) -> Result<Vec<f64>> {
    if matrix.len() == lines * width {
        return Ok(matrix);
    }
    let mut wide = memory::zeros(lines * width)?;
    for (line, part) in wide.chunks_mut(width).zip(matrix.chunks((matrix.len() / lines).max(1))) {
        line[..part.len()].copy_from_slice(part);
    }
    Ok(wide)
}

pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    simd::Level::current().dot(a, b)
}

/// `Σ a b c`, over the length of `a`.
pub(crate) fn triple_dot(a: &[f64], b: &[f64], c: &[f64]) -> f64 {
    let (b, c, whole) = (&b[..a.len()], &c[..a.len()], a.len() / 32 * 32);
    vectorized!({
        let mut sums = [0.0; 32];
        let [x, y, z] = [a.as_chunks::<32>().0, b.as_chunks().0, c.as_chunks().0];
        for group in 0..whole / 32 {
            for (k, sum) in sums.iter_mut().enumerate() {
                *sum = (x[group][k] * y[group][k]).mul_add(z[group][k], *sum);
            }
        }
        // Seeing the total, the compiler would keep the sums in narrower vectors.
        let mut sums = std::hint::black_box(sums);
        for row in whole..a.len() {
            sums[row - whole] += a[row] * b[row] * c[row];
        }
        for half in [16, 8, 4, 2, 1] {
            for k in 0..half {
                sums[k] += sums[k + half];
            }
        }
        sums[0]
    })
}

/// `sum += more`.
#[inline(always)]
pub(crate) fn add_to(sum: &mut [f64], more: &[f64]) {
    sum.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
}

/// `sum += factor * more`.
#[inline(always)]
pub(crate) fn add_scaled(sum: &mut [f64], factor: f64, more: &[f64]) {
    sum.iter_mut().zip(more).for_each(|(sum, more)| *sum += factor * more);
}

/// The sum of `term(position, value)` over a sparse vector's entries. Four partial sums let the
/// additions overlap.
#[inline(always)]
pub(crate) fn sparse_sum(
    positions: &[u32],
    values: &[f64],
    term: impl Fn(usize, f64) -> f64,
) -> f64 {
    let (positions, last_positions) = positions.as_chunks::<4>();
    let (values, last_values) = values.as_chunks::<4>();
    let mut sums = [0.0; 4];
    for (positions, values) in positions.iter().zip(values) {
        for k in 0..4 {
            sums[k] += term(positions[k] as usize, values[k]);
        }
    }
    for (&position, &value) in last_positions.iter().zip(last_values) {
        sums[0] += term(position as usize, value);
    }
    (sums[0] + sums[1]) + (sums[2] + sums[3])
}
