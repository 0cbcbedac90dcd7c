//! Products of columns with several vectors at once, so that each number is loaded for many uses.
//!
//! A general matrix product would first copy the columns, which takes half as long again.

use pulp::Simd;

use super::linear::{Columns, products};
use super::{Level, Strided, prefetch, with_simd};

/// A block of this many vectors by three lines fills 16 registers.
const BLOCK: usize = 4;
/// The columns that are combined at a time. Their part of a block stays in the L1 cache.
const COMBINED: usize = 32;

/// Calls a kernel on bands of lines that cover `$lines`. A band of one would waste loads.
macro_rules! in_bands {
    ($lines:expr, $kernel:ident::<$size:tt>($($argument:expr),*)) => {{
        let mut top = 0;
        while top < $lines {
            top += match $lines - top {
                1 => $kernel::<_, $size, 1>($($argument,)* top),
                2 | 4 => $kernel::<_, $size, 2>($($argument,)* top),
                _ => $kernel::<_, $size, 3>($($argument,)* top),
            };
        }
    }};
}

impl Level {
    /// [`Level::add_dots`] for several lines of weights, each with its line of `out`.
    pub fn add_cross(
        self,
        x: (Columns, usize),
        weights: (Columns, usize),
        mut out: Strided<&mut [f64]>,
    ) {
        with_simd!(self, |simd| for left in (0..x.1).step_by(BLOCK) {
            in_bands!(weights.1, cross::<BLOCK>(simd, x, left, weights.0, &mut out));
        })
    }

    /// Adds to each line of `out` the columns weighted by that line of `factors`.
    pub fn add_combinations(
        self,
        (x, count): (Columns, usize),
        (factors, lines): (Columns, usize),
        mut out: Strided<&mut [f64]>,
    ) {
        let mut by_column = vec![0.0; COMBINED * lines];
        with_simd!(self, |simd| for left in (0..count).step_by(COMBINED) {
            let size = COMBINED.min(count - left);
            for line in 0..lines {
                let own = &factors.column(line)[left..][..size];
                own.iter().enumerate().for_each(|(j, &own)| by_column[j * lines + line] = own);
            }
            let x = Columns { values: &x.values[left * x.stride..], ..x };
            let (factors, lanes) = ((&by_column[..size * lines], lines), lanes(simd));
            let whole = x.rows - x.rows % (BLOCK * lanes);
            for first in (0..whole).step_by(BLOCK * lanes) {
                in_bands!(lines, combine::<BLOCK>(simd, x, first, factors, &mut out));
            }
            for first in (whole..x.rows).step_by(lanes) {
                in_bands!(lines, combine::<1>(simd, x, first, factors, &mut out));
            }
        })
    }
}

const fn lanes<S: Simd>(_: S) -> usize {
    S::F64_LANES
}

/// `M` columns from `left`, by `N` lines from `top`. Each kernel gives the lines that it took.
#[inline(always)]
fn cross<S: Simd, const M: usize, const N: usize>(
    simd: S,
    (x, count): (Columns, usize),
    left: usize,
    weights: Columns,
    out: &mut Strided<&mut [f64]>,
    top: usize,
) -> usize {
    // The bands share the fetching of a later block, so that memory is busy throughout.
    let later = left + 2 * M + top.div_ceil(3) % M;
    let fetched = x.values.as_ptr().wrapping_add(later * x.stride);
    let sums = products::<S, M, N>(
        simd,
        x.group::<S, M>(left, count),
        weights.group::<S, N>(top, top + N),
        #[inline(always)]
        |row| prefetch(fetched.wrapping_add(row * S::F64_LANES)),
    );
    for (column, sums) in (left..count).zip(sums) {
        (top..).zip(sums).for_each(|(line, sum)| out.values[line * out.stride + column] += sum);
    }
    N
}

/// `M` vectors of rows from `first`, for `N` lines from `top`. The factors lie column by column.
#[inline(always)]
fn combine<S: Simd, const M: usize, const N: usize>(
    simd: S,
    x: Columns,
    first: usize,
    (factors, lines): (&[f64], usize),
    out: &mut Strided<&mut [f64]>,
    top: usize,
) -> usize {
    let (mut sums, len) = ([[simd.splat_f64s(0.0); M]; N], M * S::F64_LANES);
    for (j, factors) in factors.chunks_exact(lines).enumerate() {
        let values = S::as_simd_f64s(&x.values[j * x.stride + first..][..len]).0;
        let factors = &factors[top..][..N];
        // The bands take turns to fetch the two lines of memory that a later column's block has.
        prefetch(values.as_ptr().cast::<f64>().wrapping_add(COMBINED * x.stride + top % 2 * 8));
        // In the other order, the compiler runs out of registers.
        for k in 0..M {
            for i in 0..N {
                sums[i][k] =
                    simd.mul_add_e_f64s(values[k], simd.splat_f64s(factors[i]), sums[i][k]);
            }
        }
    }
    for (i, sums) in sums.into_iter().enumerate() {
        let out = S::as_mut_simd_f64s(&mut out.values[(top + i) * out.stride + first..][..len]).0;
        for k in 0..M {
            out[k] = simd.add_f64s(out[k], sums[k]);
        }
    }
    N
}

#[cfg(test)]
mod tests {
    use super::super::linear::tests::whole_numbers;
    use super::*;

    #[test]
    fn every_level_gives_the_exact_products() {
        let (rows, stride, count) = (56, 61, 39);
        let values = whole_numbers(stride * count, 1);
        let x = Columns { values: &values, stride, rows };
        for (level, lines) in
            Level::available().into_iter().flat_map(|level| (1..9).map(move |lines| (level, lines)))
        {
            let values = whole_numbers(rows * lines, 2);
            let other = Columns { values: &values, stride: rows, rows };
            let (mut dots, mut sums) = (vec![1.0; count * lines], vec![1.0; rows * lines]);
            level.add_cross(
                (x, count),
                (other, lines),
                Strided { values: &mut dots, stride: count },
            );
            let out = Strided { values: &mut sums[..], stride: rows };
            level.add_combinations((x, count), (other, lines), out);
            for (line, other) in (0..lines).map(|line| (line, other.column(line))) {
                for j in 0..count {
                    let exact: f64 = (0..rows).map(|i| x.column(j)[i] * other[i]).sum();
                    assert_eq!(dots[line * count + j], 1.0 + exact);
                }
                for i in 0..rows {
                    let exact: f64 = (0..count).map(|j| x.column(j)[i] * other[j]).sum();
                    assert_eq!(sums[line * rows + i], 1.0 + exact);
                }
            }
        }
    }
}
