//! Gradients and Hessian products of a dense matrix, read where it lies.
//!
//! These take only two multiplications of each number, so a copy into tiles would be most of their
//! cost. A block of rows is read from memory for `X b`, and then from the cache for `X' r`.

use std::array::from_fn;
use std::ops::Range;

use super::kernels::{GROUP, LANES, Lanes, Read, combine, dots, lanes, padded};
use crate::data::design::{Element, Floats, Packed, Standardisation};
use crate::fit::curvature::dot;
use crate::linalg::simd::prefetch;
use crate::pass::{Basis, Information, Observations, Pass, Slopes, add_to, weigh_rows};
use crate::runtime::pool::Workers;
use crate::{Result, vectorized};

/// Smaller matrices stay in their tiles from pass to pass, and narrower ones fill no vector.
const FEWEST_NUMBERS: usize = 1 << 16;
const SHORTEST_SIDE: usize = 2 * LANES;
/// Less than this does not repay waking a thread.
const SMALLEST_SHARE: usize = 1 << 18;
const MOST_SHARES: usize = 32;
/// Prefetching only gets in the way of rows this long, or of a matrix this small.
const WIDE_BYTES: usize = 1 << 13;
const CACHED_BYTES: usize = 1 << 23;

type SlopesSum = <Slopes as Pass>::Sum;

pub(super) struct InPlace<'a> {
    values: Floats<'a>,
    is_by_rows: bool,
    seen: Observations<'a>,
    /// The slot of the matrix's first column: 1 if there is an intercept.
    first: usize,
    centres: Vec<f64>,
    scales: Vec<f64>,
    /// The last block takes any rows that are left over too.
    block_rows: usize,
    prefetches: bool,
    workers: &'a Workers,
}

impl<'a> InPlace<'a> {
    /// `None` where tiles are the better way.
    pub fn new(seen: Observations<'a>, basis: &Basis, workers: &'a Workers) -> Option<Self> {
        let Packed { values, is_by_rows } = seen.design.packed()?;
        let first = usize::from(basis.layout().has_intercept());
        let by = &basis.standardisation[first..];
        let (rows, width) = (seen.y.len(), by.len());
        let size = if matches!(values, Floats::Double(_)) { 8 } else { 4 };
        // Sums are scaled last, so they must be in range before that.
        let is_moderate = |by: &Standardisation| (1e-50..1e50).contains(&by.scale);
        let is_large = rows * width > FEWEST_NUMBERS && rows.min(width) >= SHORTEST_SIDE;
        let row_bytes = (width * size).max(1);
        let is_wide = row_bytes >= WIDE_BYTES;
        let block_rows = match (is_by_rows, is_wide) {
            (true, _) => ((1 << 15) / row_bytes).clamp(16, 256),
            (false, false) => ((1 << 19) / row_bytes).clamp(256, 2048),
            (false, true) => 1024,
        };
        (is_large && by.iter().all(is_moderate)).then(|| Self {
            values,
            is_by_rows,
            seen,
            first,
            centres: by.iter().map(|by| by.centre).collect(),
            scales: by.iter().map(|by| by.scale).collect(),
            block_rows: 1 << block_rows.ilog2(),
            prefetches: !is_wide && rows * row_bytes > CACHED_BYTES,
            workers,
        })
    }

    /// What a fold of this pass gives, unless a row that does not count holds a NaN.
    pub fn slopes(&self, pass: &Slopes, basis: &Basis) -> Result<SlopesSum> {
        let coefficients = self.scaled(pass.coefficients.clone(), 1);
        let add = |rows: Range<usize>, lines: [&mut [f64]; 4], sum: &mut SlopesSum| {
            let [eta, score, information, ones] = lines;
            self.product(rows.clone(), &coefficients, eta);
            if let Some(offset) = self.seen.offset {
                add_to(eta, &offset[rows.clone()]);
            }
            let weights = self.seen.weights.map_or(&*ones, |weights| &weights[rows.clone()]);
            let seen = (&self.seen.y[rows.clone()], weights);
            sum.loss += weigh_rows(pass.link, Information::Observed, seen, eta, score, information);
            sum.total_information += dot(information, ones);
            self.add_transposed::<1>(rows.clone(), score, &mut sum.gradient);
            if pass.profiles {
                self.add_transposed::<1>(rows.clone(), information, &mut sum.with_ones);
                self.add_transposed::<2>(rows, information, &mut sum.diagonal);
                sum.information.extend_from_slice(information);
            }
        };
        let sum = self.fold(|| pass.zero(basis), add, Slopes::merge)?;
        Ok(SlopesSum {
            gradient: self.scaled(sum.gradient, 1),
            with_ones: self.scaled(sum.with_ones, 1),
            diagonal: self.scaled(sum.diagonal, 2),
            ..sum
        })
    }

    /// `X' diag(information) X direction`, by slot.
    pub fn hessian_product(&self, information: &[f64], direction: &[f64]) -> Result<Vec<f64>> {
        let direction = self.scaled(direction.to_vec(), 1);
        let add = |rows: Range<usize>, [along, ..]: [&mut [f64]; 4], sum: &mut Vec<f64>| {
            self.product(rows.clone(), &direction, along);
            along.iter_mut().zip(&information[rows.clone()]).for_each(|(x, weight)| *x *= weight);
            self.add_transposed::<1>(rows, along, sum);
        };
        let merge = |sum: &mut Vec<f64>, later: Vec<f64>| add_to(sum, &later);
        Ok(self.scaled(self.fold(|| vec![0.0; direction.len()], add, merge)?, 1))
    }

    fn scaled(&self, mut by_slot: Vec<f64>, power: usize) -> Vec<f64> {
        for _ in 0..power {
            by_slot.iter_mut().skip(self.first).zip(&self.scales).for_each(|(x, by)| *x *= by);
        }
        by_slot
    }

    /// `add` gets a block's rows, and a line of scratch for each but the last, which holds ones.
    /// Shares are fixed by the shape, so that sums don't depend on the thread count.
    fn fold<S: Send>(
        &self,
        zero: impl Fn() -> S + Sync,
        add: impl Fn(Range<usize>, [&mut [f64]; 4], &mut S) + Sync,
        merge: impl Fn(&mut S, S),
    ) -> Result<S> {
        let (rows, size) = (self.seen.y.len(), self.block_rows);
        let blocks = (rows / size).max(1);
        let most = (rows * self.centres.len() / SMALLEST_SHARE).min(rows / 64).min(blocks);
        let shares = 1usize << most.clamp(1, MOST_SHARES).ilog2();
        let start = |block: usize| if block < blocks { block * size } else { rows };
        let sums = self.workers.map(0..shares, |share| {
            let (mut sum, mut lines) = (zero(), [(); 4].map(|()| vec![1.0; 2 * size]));
            for block in share * blocks / shares..(share + 1) * blocks / shares {
                if block % 64 == 63 {
                    self.workers.checkpoint()?;
                }
                let rows = start(block)..start(block + 1);
                add(rows.clone(), lines.each_mut().map(|line| &mut line[..rows.len()]), &mut sum);
            }
            Ok(sum)
        })?;
        let merged = sums.into_iter().reduce(|mut sum, later| {
            merge(&mut sum, later);
            sum
        });
        Ok(merged.unwrap_or_else(zero))
    }

    /// `out = X by_slot`, centred but not scaled.
    fn product(&self, rows: Range<usize>, by_slot: &[f64], out: &mut [f64]) {
        out.fill(if self.first == 1 { by_slot[0] } else { 0.0 });
        self.multiply::<1>(rows, false, &by_slot[self.first..], out);
    }

    /// `by_slot += X' values`, where each number of `X` is centred and raised to the power.
    fn add_transposed<const POWER: i32>(
        &self,
        rows: Range<usize>,
        values: &[f64],
        by_slot: &mut [f64],
    ) {
        let (intercept, slopes) = by_slot.split_at_mut(self.first);
        intercept.iter_mut().for_each(|sum| *sum += values.iter().sum::<f64>());
        self.multiply::<POWER>(rows, true, values, slopes);
    }

    fn multiply<const POWER: i32>(
        &self,
        rows: Range<usize>,
        is_transposed: bool,
        vector: &[f64],
        out: &mut [f64],
    ) {
        let (height, width) = (self.seen.y.len(), self.centres.len());
        let (start, stride, next) = match self.is_by_rows {
            true => (rows.start * width, width, rows.len() * width),
            false => (rows.start, height, rows.len()),
        };
        // Each of a block's two reads fetches half of the next, which keeps memory evenly busy.
        let ahead = self.prefetches.then_some(next + usize::from(is_transposed) * next / 2);
        let is_along = self.is_by_rows != is_transposed;
        let lines = Block { stride, ahead, centres: &self.centres, is_along };
        match (self.values, self.is_by_rows) {
            (Floats::Double(x), true) => lines.add::<_, true, POWER>(&x[start..], vector, out),
            (Floats::Double(x), false) => lines.add::<_, false, POWER>(&x[start..], vector, out),
            (Floats::Single(x), true) => lines.add::<_, true, POWER>(&x[start..], vector, out),
            (Floats::Single(x), false) => lines.add::<_, false, POWER>(&x[start..], vector, out),
        }
    }
}

/// Contiguous lines: whole rows, or parts of columns.
struct Block<'a> {
    stride: usize,
    /// How far ahead of each read to prefetch.
    ahead: Option<usize>,
    centres: &'a [f64],
    /// Whether the vector runs along each line, or else has a factor for each.
    is_along: bool,
}

impl Block<'_> {
    fn add<T: Element, const ARE_ROWS: bool, const POWER: i32>(
        &self,
        values: &[T],
        vector: &[f64],
        out: &mut [f64],
    ) {
        match self.is_along {
            true => vectorized!(for first in (0..out.len()).step_by(GROUP) {
                let lines =
                    self.group::<T, ARE_ROWS, POWER>(values, first..out.len(), vector.len());
                add_to(&mut out[first..], &dots(lines, vector));
            }),
            false => vectorized!(for first in (0..vector.len()).step_by(GROUP) {
                let lines =
                    self.group::<T, ARE_ROWS, POWER>(values, first..vector.len(), out.len());
                combine(lines, padded(&vector[first..]), out);
            }),
        }
    }

    /// The first of these lines. The last stands in for any that are lacking.
    #[inline(always)]
    fn group<'a, T, const ARE_ROWS: bool, const POWER: i32>(
        &'a self,
        values: &'a [T],
        lines: Range<usize>,
        len: usize,
    ) -> Group<'a, T, ARE_ROWS, POWER> {
        let mut group = Group {
            lines: [&[]; GROUP],
            upcoming: [values.as_ptr().wrapping_add(self.ahead.unwrap_or(0)); GROUP],
            prefetches: self.ahead.is_some(),
            own_centres: [0.0; GROUP],
            centres: self.centres,
        };
        for k in 0..GROUP {
            let place = (lines.start + k).min(lines.end - 1);
            let start = place * self.stride;
            group.lines[k] = &values[start..][..len];
            group.upcoming[k] =
                group.upcoming[k].wrapping_add(if ARE_ROWS { start / 2 } else { start });
            group.own_centres[k] = if ARE_ROWS { 0.0 } else { self.centres[place] };
        }
        group
    }
}

struct Group<'a, T, const ARE_ROWS: bool, const POWER: i32> {
    lines: [&'a [T]; GROUP],
    upcoming: [*const T; GROUP],
    prefetches: bool,
    /// For each line if they are columns, and else for each place along them.
    own_centres: [f64; GROUP],
    centres: &'a [f64],
}

impl<T: Element, const ARE_ROWS: bool, const POWER: i32> Read for Group<'_, T, ARE_ROWS, POWER> {
    #[inline(always)]
    fn spans(&self, vectors: usize) -> bool {
        self.lines.spans(vectors) && (!ARE_ROWS || self.centres.len() / LANES == vectors)
    }

    #[inline(always)]
    fn read(&self, line: usize, index: Option<usize>) -> Lanes {
        if let Some(index) = index
            && self.prefetches
        {
            prefetch(self.upcoming[line].wrapping_add(index * LANES / 2));
        }
        let centres =
            if ARE_ROWS { lanes(self.centres, index) } else { [self.own_centres[line]; LANES] };
        let x = self.lines.read(line, index);
        from_fn(|k| (x[k] - centres[k]).powi(POWER))
    }
}
