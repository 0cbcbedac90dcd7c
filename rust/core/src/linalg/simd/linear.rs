//! Products over columns that are in cache.

use std::array::from_fn;

use pulp::Simd;

use super::{Level, prefetch, with_simd};

/// Columns are padded with zeros to a multiple of this many rows, so kernels have no tails.
pub const PADDING: usize = 16;

/// Columns of `rows` numbers that start `stride` apart.
#[derive(Debug, Clone, Copy)]
pub struct Columns<'a> {
    pub values: &'a [f64],
    pub stride: usize,
    pub rows: usize,
}

impl<'a> Columns<'a> {
    #[inline(always)]
    pub fn column(self, index: usize) -> &'a [f64] {
        &self.values[index * self.stride..][..self.rows]
    }

    /// `N` columns from `first`, as vectors. The last column stands in for any past `count`.
    #[inline(always)]
    pub(super) fn group<S: Simd, const N: usize>(
        self,
        first: usize,
        count: usize,
    ) -> [&'a [S::f64s]; N] {
        let mut group: [&[S::f64s]; N] = [&[]; N];
        for (k, column) in group.iter_mut().enumerate() {
            *column = S::as_simd_f64s(self.column((first + k).min(count - 1))).0;
        }
        group
    }
}

impl Level {
    /// For slices of any length.
    pub fn dot(self, a: &[f64], b: &[f64]) -> f64 {
        with_simd!(self, |simd| dot(simd, a, b))
    }

    /// `out = X coefficients`, over as many columns as there are coefficients.
    pub fn combine(self, x: Columns, coefficients: &[f64], out: &mut [f64]) {
        with_simd!(self, |simd| combine(simd, x, coefficients, out))
    }

    /// `out += X' weights`, over as many columns as `out` has entries.
    pub fn add_dots(self, x: Columns, weights: &[f64], out: &mut [f64]) {
        with_simd!(self, |simd| add_dots(simd, x, weights, out, |_| ()))
    }

    /// [`Level::add_dots`] for columns that are not in cache. They are read five at a time, in an
    /// order that the processor cannot foresee, so the columns that follow are asked for.
    pub fn add_dots_from_memory(self, x: Columns, weights: &[f64], out: &mut [f64]) {
        let ahead = x.stride * (1024 / x.rows.max(1)).next_multiple_of(5).max(5);
        let fetch = |at: *const f64| prefetch(at.wrapping_add(ahead));
        with_simd!(self, |simd| add_dots(simd, x, weights, out, fetch))
    }

    /// Adds `X' diag(weights) X` to the entries `[i * count + j]` of `out` with `j ≥ i`.
    /// `scratch` has room for [`GRAM_PANEL`] columns. Meanwhile it fetches `ahead` into cache:
    /// runs of memory, each as long as a column.
    pub fn add_gram(
        self,
        x: (Columns, usize),
        weights: &[f64],
        scratch: &mut [f64],
        out: &mut [f64],
        ahead: &[*const u8],
    ) {
        self.add_gram_rows(x, weights, scratch, out, ahead, &|_| true)
    }

    /// [`Level::add_gram`] for the rows that `is_wanted`, which agrees within each [`gram_group`].
    pub fn add_gram_rows(
        self,
        (x, count): (Columns, usize),
        weights: &[f64],
        scratch: &mut [f64],
        out: &mut [f64],
        ahead: &[*const u8],
        is_wanted: &dyn Fn(usize) -> bool,
    ) {
        let mut gram = Band { x, count, weights, scratch, out, ahead: ahead.chunks(1) };
        with_simd!(self, |simd| match registers(simd) {
            32 => gram.add_bands::<_, GRAM_PANEL, GRAM_PANEL>(simd, ahead, is_wanted),
            _ => gram.add_bands::<_, 4, 3>(simd, ahead, is_wanted),
        })
    }
}

/// A square of this side, a row of it and one more vector fill 32 registers. A block of 4 by 3
/// does the same for 16.
pub const GRAM_PANEL: usize = 5;

/// Numbers the groups of a Gram matrix's rows that no instruction set's bands straddle.
pub fn gram_group(row: usize, count: usize) -> usize {
    (count - 1 - row) / (4 * GRAM_PANEL)
}

const fn registers<S: Simd>(_: S) -> usize {
    S::REGISTER_COUNT
}

#[inline(always)]
fn dot<S: Simd>(simd: S, a: &[f64], b: &[f64]) -> f64 {
    let b = &b[..a.len()];
    let (a_groups, b_groups) =
        (S::as_simd_f64s(a).0.as_chunks::<2>().0, S::as_simd_f64s(b).0.as_chunks::<2>().0);
    let mut sums = [simd.splat_f64s(0.0); 2];
    for (a, b) in a_groups.iter().zip(b_groups) {
        for k in 0..2 {
            sums[k] = simd.mul_add_e_f64s(a[k], b[k], sums[k]);
        }
    }
    let done = a_groups.len() * 2 * S::F64_LANES;
    let tail: f64 = a[done..].iter().zip(&b[done..]).map(|(a, b)| a * b).sum();
    simd.reduce_sum_f64s(simd.add_f64s(sums[0], sums[1])) + tail
}

#[inline(always)]
fn combine<S: Simd>(simd: S, x: Columns, coefficients: &[f64], out: &mut [f64]) {
    let out = S::as_mut_simd_f64s(&mut out[..x.rows]).0;
    out.fill(simd.splat_f64s(0.0));
    let whole = coefficients.len() / 4 * 4;
    for first in (0..whole).step_by(4) {
        add_columns::<S, 4>(simd, x, coefficients, first, out);
    }
    for first in whole..coefficients.len() {
        add_columns::<S, 1>(simd, x, coefficients, first, out);
    }
}

#[inline(always)]
fn add_columns<S: Simd, const N: usize>(
    simd: S,
    x: Columns,
    coefficients: &[f64],
    first: usize,
    out: &mut [S::f64s],
) {
    let columns = x.group::<S, N>(first, coefficients.len());
    let factors: [f64; N] = from_fn(|k| coefficients[first + k]);
    assert!(columns.iter().all(|column| column.len() == out.len()));
    for (row, out) in out.iter_mut().enumerate() {
        let mut sum = *out;
        for k in 0..N {
            sum = simd.mul_add_e_f64s(columns[k][row], simd.splat_f64s(factors[k]), sum);
        }
        *out = sum;
    }
}

#[inline(always)]
fn add_dots<S: Simd>(
    simd: S,
    x: Columns,
    weights: &[f64],
    out: &mut [f64],
    on_read: impl Fn(*const f64),
) {
    let weights = [S::as_simd_f64s(&weights[..x.rows]).0];
    let count = out.len();
    for (group, out) in out.chunks_mut(5).enumerate() {
        let columns = x.group::<S, 5>(group * 5, count);
        let [sums] = products::<S, 1, 5>(
            simd,
            weights,
            columns,
            #[inline(always)]
            |row| columns.iter().for_each(|own| on_read(own.as_ptr().wrapping_add(row).cast())),
        );
        out.iter_mut().zip(sums).for_each(|(out, sum)| *out += sum);
    }
}

/// The arguments of [`Level::add_gram`], which works through bands of the matrix's rows.
struct Band<'a> {
    x: Columns<'a>,
    count: usize,
    weights: &'a [f64],
    scratch: &'a mut [f64],
    out: &'a mut [f64],
    ahead: std::slice::Chunks<'a, *const u8>,
}

impl<'a> Band<'a> {
    /// Adds the wanted bands of `M` rows.
    #[inline(always)]
    fn add_bands<S: Simd, const M: usize, const N: usize>(
        &mut self,
        simd: S,
        ahead: &'a [*const u8],
        is_wanted: &dyn Fn(usize) -> bool,
    ) {
        // Fetching faster than memory delivers would stall the products, so it is spread evenly.
        let blocks = self.count.div_ceil(M) * (self.count.div_ceil(N) + 1) / 2;
        self.ahead = ahead.chunks(if ahead.len() > blocks { 2 } else { 1 });
        // The rows that do not fill a band come first, so that no later band is padded.
        match self.count % M {
            _ if self.count == 0 || !is_wanted(0) => (),
            1 => self.add::<S, 1, M>(simd, 0),
            2 => self.add::<S, 2, M>(simd, 0),
            3 => self.add::<S, 3, N>(simd, 0),
            4 => self.add::<S, 4, N>(simd, 0),
            _ => (),
        }
        for top in (self.count % M..self.count).step_by(M).filter(|&top| is_wanted(top)) {
            self.add::<S, M, N>(simd, top);
        }
    }

    /// Adds `M` rows from `top`, `N` columns at a time.
    #[inline(always)]
    fn add<S: Simd, const M: usize, const N: usize>(&mut self, simd: S, top: usize) {
        let (x, count, out) = (self.x, self.count, &mut self.out[top * self.count..]);
        // A line or two for each vector of rows keeps memory busy, and never stalls the products.
        let mut fetcher = || {
            let runs = self.ahead.next().unwrap_or_default();
            let idle = x.values.as_ptr().cast();
            let (first, last) = (*runs.first().unwrap_or(&idle), *runs.last().unwrap_or(&idle));
            move |row: usize| {
                prefetch(first.wrapping_add(row * size_of::<S::f64s>()));
                prefetch(last.wrapping_add(row * size_of::<S::f64s>()));
            }
        };
        let own = x.group::<S, M>(top, count);
        let sums = weigh_band(simd, own, self.weights, self.scratch, fetcher());
        add_block(&mut out[top..], count, sums);
        let band = Columns { values: self.scratch, stride: x.rows, rows: x.rows };
        let band = band.group::<S, M>(0, M);
        let mut left = top + M;
        macro_rules! add_columns {
            ($width:expr) => {{
                let columns = x.group::<S, { $width }>(left, count);
                let sums = products::<S, M, { $width }>(simd, band, columns, fetcher());
                add_block(&mut out[left..], count, sums);
                left += $width;
            }};
        }
        // What is left is a multiple of `M`, so blocks of `N` and of 2 always fill it.
        while left < count {
            match count - left {
                rest if rest >= N && rest != N + 1 => add_columns!(N),
                _ => add_columns!(2),
            }
        }
    }
}

/// Writes the weighted columns end to end, and gives their products with the columns for `j ≥ i`.
#[inline(always)]
fn weigh_band<S: Simd, const M: usize>(
    simd: S,
    columns: [&[S::f64s]; M],
    weights: &[f64],
    weighted: &mut [f64],
    each_row: impl Fn(usize),
) -> [[f64; M]; M] {
    let rows = columns[0].len();
    let weights = &S::as_simd_f64s(weights).0[..rows];
    let mut rest = S::as_mut_simd_f64s(weighted).0;
    let mut lines: [&mut [S::f64s]; M] = from_fn(|_| Default::default());
    for line in &mut lines {
        (*line, rest) = rest.split_at_mut(rows);
    }
    assert!(columns.iter().all(|column| column.len() == rows));
    let mut sums = [[simd.splat_f64s(0.0); M]; M];
    for row in 0..rows {
        each_row(row);
        let mut values = [weights[row]; M];
        for i in 0..M {
            values[i] = columns[i][row];
        }
        for i in 0..M {
            let weighted = simd.mul_f64s(values[i], weights[row]);
            lines[i][row] = weighted;
            for j in i..M {
                sums[i][j] = simd.mul_add_e_f64s(weighted, values[j], sums[i][j]);
            }
        }
    }
    totals(simd, sums)
}

#[inline(always)]
fn add_block<const M: usize, const N: usize>(out: &mut [f64], stride: usize, sums: [[f64; N]; M]) {
    for (i, sums) in sums.into_iter().enumerate() {
        out[i * stride..][..N].iter_mut().zip(sums).for_each(|(out, sum)| *out += sum);
    }
}

/// The dot product of each of `a` with each of `b`.
#[inline(always)]
pub(super) fn products<S: Simd, const M: usize, const N: usize>(
    simd: S,
    a: [&[S::f64s]; M],
    b: [&[S::f64s]; N],
    each_row: impl Fn(usize),
) -> [[f64; N]; M] {
    let rows = a[0].len();
    assert!(a.iter().all(|column| column.len() == rows));
    assert!(b.iter().all(|column| column.len() == rows));
    let mut sums = [[simd.splat_f64s(0.0); N]; M];
    for row in 0..rows {
        each_row(row);
        for i in 0..M {
            for j in 0..N {
                sums[i][j] = simd.mul_add_e_f64s(a[i][row], b[j][row], sums[i][j]);
            }
        }
    }
    totals(simd, sums)
}

#[inline(always)]
fn totals<S: Simd, const M: usize, const N: usize>(
    simd: S,
    sums: [[S::f64s; N]; M],
) -> [[f64; N]; M] {
    let mut totals = [[0.0; N]; M];
    for i in 0..M {
        for j in 0..N {
            totals[i][j] = simd.reduce_sum_f64s(sums[i][j]);
        }
    }
    totals
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// Small whole numbers, whose sums are exact in any order.
    pub fn whole_numbers(len: usize, seed: usize) -> Vec<f64> {
        (0..len).map(|i| ((i * i + seed * i + seed) % 19) as f64 - 9.0).collect()
    }

    #[test]
    fn every_level_gives_the_exact_products() {
        let (rows, stride) = (3 * PADDING, 3 * PADDING + 8);
        for (level, count) in
            Level::available().into_iter().flat_map(|l| (1..14).map(move |c| (l, c)))
        {
            let values = whole_numbers(stride * count, 1);
            let x = Columns { values: &values, stride, rows };
            let (weights, coefficients) = (whole_numbers(rows, 2), whole_numbers(count, 3));

            let (mut combined, mut dots) = (vec![7.0; rows], vec![0.0; count]);
            let (mut gram, mut scratch) = (vec![0.0; count * count], vec![0.0; GRAM_PANEL * rows]);
            level.combine(x, &coefficients, &mut combined);
            level.add_dots(x, &weights, &mut dots);
            level.add_gram((x, count), &weights, &mut scratch, &mut gram, &[]);

            for (row, &sum) in combined.iter().enumerate() {
                assert_eq!(
                    sum,
                    (0..count).map(|j| x.column(j)[row] * coefficients[j]).sum::<f64>()
                );
            }
            for i in 0..count {
                let weighted = |row: usize| x.column(i)[row] * weights[row];
                assert_eq!(dots[i], (0..rows).map(weighted).sum::<f64>());
                assert_eq!(
                    level.dot(&x.column(i)[..37], &weights),
                    (0..37).map(weighted).sum::<f64>()
                );
                for j in i..count {
                    let exact: f64 = (0..rows).map(|row| weighted(row) * x.column(j)[row]).sum();
                    assert_eq!(gram[i * count + j], exact, "{} {count} {i} {j}", level.name());
                }
            }
        }
    }
}
