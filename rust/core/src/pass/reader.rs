//! A tile's products with the coefficients of several linear predictors.
//!
//! Copying a tile takes longer than these products do, so a plain matrix is read where it lies.

use std::sync::Arc;

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use serde::{Deserialize, Serialize};

use super::remote::Remote;
use super::{Basis, Pass, Rows, Scratch, Tile, add_to};
use crate::data::design::Standardisation;
use crate::family::predictors::Predictors;
use crate::linalg::simd::Level;
use crate::linalg::simd::linear::Columns;
use crate::{Result, vectorized};

/// A matrix is centred after its products are taken, which loses digits if a centre is further
/// from 0 than this many times the column's spread.
const FURTHEST_CENTRE: f64 = 100.0;

/// How the passes of a penalised fit read the rows.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Reading {
    pub predictors: Predictors,
    /// The standardisation of each dense column, if the matrix is read in place.
    #[serde(skip)]
    in_place: Option<Arc<[Standardisation]>>,
}

impl Reading {
    pub fn by_tiles(predictors: Predictors) -> Self {
        Self { predictors, in_place: None }
    }

    /// In place if the design allows. Unlike tiles, that reads the rows that do not count too.
    pub fn quickest(predictors: Predictors, rows: &Rows, basis: &Basis) -> Self {
        let packed = rows.memory().and_then(|memory| memory.observations.design.packed());
        let is_mild = |by: &Standardisation| {
            (by.centre * by.scale).abs() <= FURTHEST_CENTRE && (1e-50..1e50).contains(&by.scale)
        };
        let allows =
            packed.is_some() && basis.width() > 1 && basis.standardisation.iter().all(is_mild);
        Self { predictors, in_place: allows.then(|| basis.standardisation[..].into()) }
    }

    /// Runs a pass that reads the design through [`Reading::of`] this reading.
    pub fn fold<P: Remote>(&self, rows: &mut Rows, basis: &Basis, pass: &P) -> Result<P::Sum> {
        match self.in_place {
            Some(_) => rows.fold_in_memory(basis, &WithoutCopy(pass)),
            None => rows.fold(basis, pass),
        }
    }

    pub fn of<'t>(&'t self, tile: &'t Tile) -> Reader<'t> {
        let design = tile.observations.design;
        let matrix = self.in_place.as_deref().zip(design.packed()).map(|(by, packed)| {
            let values = packed.values;
            let by = &by[usize::from(design.layout().has_intercept())..];
            let whole = match packed.is_by_rows {
                true => MatRef::from_row_major_slice(values, design.rows(), by.len()),
                false => MatRef::from_column_major_slice(values, design.rows(), by.len()),
            };
            let (stride, first) = match packed.is_by_rows {
                true => (by.len(), tile.rows.start * by.len()),
                false => (design.rows(), tile.rows.start),
            };
            let runs = Runs { values: &values[first..], stride, are_rows: packed.is_by_rows };
            (whole.subrows(tile.rows.start, tile.rows.len()), runs, by)
        });
        Reader { tile, matrix, count: self.predictors.count() }
    }
}

struct WithoutCopy<'p, P>(&'p P);

impl<P: Pass> Pass for WithoutCopy<'_, P> {
    const READS_DESIGN: bool = false;
    type Sum = P::Sum;

    fn zero(&self, basis: &Basis) -> P::Sum {
        self.0.zero(basis)
    }

    fn add(&self, tile: &Tile, scratch: &mut Scratch, sum: &mut P::Sum) {
        self.0.add(tile, scratch, sum);
    }

    fn merge(sum: &mut P::Sum, later: P::Sum) {
        P::merge(sum, later);
    }
}

/// Vectors by slot, and lines by row, lie end to end with one for each predictor.
pub(crate) struct Reader<'t> {
    tile: &'t Tile<'t>,
    /// The tile's part of the matrix, without the intercept, in two forms.
    matrix: Option<(MatRef<'t, f64>, Runs<'t>, &'t [Standardisation])>,
    count: usize,
}

impl Reader<'_> {
    /// `lines = X by_slot`.
    pub fn product(&self, by_slot: &[f64], lines: &mut [f64]) {
        let (len, slots) = (self.tile.len(), by_slot.len() / self.count);
        let each = by_slot.chunks(slots).zip(lines.chunks_mut(len));
        let Some((x, runs, by)) = self.matrix else {
            return each.for_each(|(by_slot, line)| self.tile.product(by_slot, line));
        };
        let mut raw = Vec::with_capacity(by_slot.len());
        for (by_slot, line) in each {
            let (intercept, slopes) = by_slot.split_at(slots - by.len());
            raw.extend(slopes.iter().zip(by).map(|(slope, by)| slope * by.scale));
            let shift: f64 =
                raw[raw.len() - by.len()..].iter().zip(by).map(|(b, by)| b * by.centre).sum();
            line.fill(intercept.iter().sum::<f64>() - shift);
        }
        if self.count == 1 {
            return runs.add_product(runs.are_rows, &raw, &mut lines[..x.nrows()]);
        }
        let raw = MatRef::from_column_major_slice(&raw, by.len(), self.count);
        let out = MatMut::from_column_major_slice_mut(lines, len, self.count);
        matmul(out.subrows_mut(0, x.nrows()), Accum::Add, x, raw, 1.0, Par::Seq);
    }

    /// `by_slot += X' lines`, for any number of lines.
    pub fn add_transposed(&self, lines: &[f64], by_slot: &mut [f64]) {
        let (len, count) = (self.tile.len(), lines.len() / self.tile.len());
        let each = by_slot.chunks_mut(by_slot.len() / count).zip(lines.chunks(len));
        let Some((x, runs, by)) = self.matrix else {
            return each.for_each(|(by_slot, line)| self.tile.add_transposed(line, by_slot));
        };
        let (mut raw, ones) = (vec![0.0; by.len() * count], vec![1.0; len]);
        if count == 1 {
            runs.add_product(!runs.are_rows, &lines[..x.nrows()], &mut raw);
        } else {
            let out = MatMut::from_column_major_slice_mut(&mut raw, by.len(), count);
            let right = MatRef::from_column_major_slice(lines, len, count).subrows(0, x.nrows());
            matmul(out, Accum::Replace, x.transpose(), right, 1.0, Par::Seq);
        }
        for ((by_slot, line), raw) in each.zip(raw.chunks(by.len().max(1))) {
            let (intercept, slopes) = by_slot.split_at_mut(by_slot.len() - by.len());
            let total = Level::current().dot(line, &ones);
            add_to(intercept, &[total]);
            for ((sum, raw), by) in slopes.iter_mut().zip(raw).zip(by) {
                *sum += (raw - by.centre * total) * by.scale;
            }
        }
    }

    /// Adds each slot's weighted sum, and its weighted sum of squares.
    pub fn add_moments(&self, weights: &[f64], [sums, squares]: &mut [Vec<f64>; 2]) {
        let Some((x, runs, by)) = self.matrix else {
            let (x, width) = self.tile.dense();
            let first_dense = squares.len() - width;
            Level::current().add_dots(x, weights, &mut sums[first_dense..]);
            for (j, square) in squares[first_dense..].iter_mut().enumerate() {
                *square += triple_dot(x.column(j), x.column(j), weights);
            }
            let (sums, squares) = (&mut sums[..first_dense], &mut squares[..first_dense]);
            for row in self.tile.counted_rows().take_while(|_| first_dense > 0) {
                let weight = weights[row];
                self.tile.indexed_entries(
                    row,
                    #[inline(always)]
                    |slot, x| {
                        sums[slot] += weight * x;
                        squares[slot] += weight * x * x;
                    },
                );
            }
            return;
        };
        self.add_transposed(weights, sums);
        let (centres, mut raw) =
            (by.iter().map(|by| by.centre).collect::<Vec<_>>(), vec![0.0; by.len()]);
        let (rows, width) = x.shape();
        if runs.are_rows {
            vectorized!(for (row, weight) in runs.values.chunks(width).zip(&weights[..rows]) {
                let (raw, row, centres) = (&mut raw[..width], &row[..width], &centres[..width]);
                for j in 0..width {
                    raw[j] += weight * (row[j] - centres[j]) * (row[j] - centres[j]);
                }
            });
        } else {
            let mut centred = vec![0.0; rows];
            for ((raw, column), centre) in
                raw.iter_mut().zip(runs.values.chunks(runs.stride)).zip(&centres)
            {
                vectorized!(centred.iter_mut().zip(column).for_each(|(to, x)| *to = x - centre));
                *raw = triple_dot(&centred, &centred, weights);
            }
        }
        let (intercept, slopes) = squares.split_at_mut(sums.len() - by.len());
        intercept.copy_from_slice(&sums[..intercept.len()]);
        slopes
            .iter_mut()
            .zip(raw)
            .zip(by)
            .for_each(|((sum, raw), by)| *sum += raw * by.scale.powi(2));
    }
}

/// The rows or the columns of a matrix, whichever are contiguous. They start `stride` apart.
#[derive(Clone, Copy)]
struct Runs<'t> {
    values: &'t [f64],
    stride: usize,
    are_rows: bool,
}

impl Runs<'_> {
    /// Adds to `out` the dot product of each run with `vector` or, if not `by_dots`, the sum of
    /// the runs weighted by it. The kernels take whole vectors. So they read on past each run's
    /// end, unless that would leave the matrix, and then the ends are left to a plain loop.
    fn add_product(self, by_dots: bool, vector: &[f64], out: &mut [f64]) {
        let (len, count) =
            if by_dots { (vector.len(), out.len()) } else { (out.len(), vector.len()) };
        let has_room = count.saturating_sub(1) * self.stride + len + 8 <= self.values.len();
        let rows = if has_room { len.next_multiple_of(8) } else { len / 8 * 8 };
        let whole = Columns { values: self.values, stride: self.stride, rows };
        let (ends, mut sum, level) = (rows..len, vec![0.0; rows], Level::current());
        if by_dots {
            let mut padded = sum;
            add_to(&mut padded, vector);
            match self.are_rows {
                true => level.add_dots_from_memory(whole, &padded, out),
                false => level.add_dots(whole, &padded, out),
            }
            for end in ends {
                (0..out.len())
                    .for_each(|run| out[run] += self.values[run * self.stride + end] * vector[end]);
            }
        } else {
            level.combine(whole, vector, &mut sum);
            vectorized!(add_to(out, &sum));
            for end in ends {
                out[end] += (0..vector.len())
                    .map(|run| self.values[run * self.stride + end] * vector[run])
                    .sum::<f64>();
            }
        }
    }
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
