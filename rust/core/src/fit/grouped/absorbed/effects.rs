//! The normal equations of the effects alone: weighted least squares on the factors' dummies.
//!
//! The lead's block is diagonal, so it is eliminated exactly. Its Schur complement, which couples
//! the other factors' levels, is never formed: conjugate gradients need only its products.

use std::ops::Range;

use super::rows::{LANES, SortedRows};
use crate::linalg::{UNDERFLOW, add_to};
use crate::runtime::chunks::split;
use crate::runtime::memory;
use crate::runtime::pool::Workers;
use crate::{Error, Result, vectorized};

/// Some effects are always redundant. This share of the diagonal keeps the rounding error along
/// them from growing.
const RIDGE: f64 = 1e-11;

/// For each level besides the lead's, the share of its rows' sum of squares that the lead leaves.
/// It is far below 1 where few rows move between levels, and makes the preconditioner fit there.
pub(super) fn unexplained_shares(rows: &SortedRows, workers: &Workers) -> Result<Vec<f64>> {
    let (others, levels) = (rows.others(), rows.levels() - rows.groups());
    let parts = workers.map(rows.chunks.iter().cloned(), |groups| {
        let (mut sums, mut seen) =
            (memory::zeros::<[f64; 2]>(levels)?, memory::zeros::<u32>(levels)?);
        for span in groups.map(|group| rows.rows_of(&(group..group + 1))) {
            let (codes, size) = (&rows.codes[span.start * others..span.end * others], span.len());
            codes.iter().for_each(|&code| seen[code as usize] += 1);
            let share = 1.0 / size as f64;
            for &code in codes {
                let count = std::mem::take(&mut seen[code as usize]) as usize;
                let ([left, all], rest) = (sums[code as usize], (size - count) as f64);
                sums[code as usize] = [left + count as f64 * rest * share, all + count as f64];
            }
        }
        Ok(sums)
    })?;
    let total = |level: usize, k: usize| parts.iter().map(|part| part[level][k]).sum::<f64>();
    memory::collect((0..levels).map(|level| total(level, 0) / total(level, 1)))
}

/// The equations at some weights.
pub(super) struct Equations<'a> {
    pub rows: &'a SortedRows,
    pub shares: &'a [f64],
    pub row_weights: Vec<f64>,
    pub level_weights: Vec<f64>,
    pub workers: &'a Workers,
}

#[inline(always)]
fn add_scaled<const N: usize>(sum: &mut [f64; N], factor: f64, more: [f64; N]) {
    *sum = lanes!(|k| factor.mul_add(more[k], sum[k]));
}

/// About the cycles that a number takes in an operation on all the levels.
const CYCLES: f64 = 2.0;

/// The sum over the levels of `term` of each one's index.
#[inline(always)]
fn sum_of<const N: usize>(
    levels: usize,
    workers: &Workers,
    term: impl Fn(usize) -> [f64; N] + Sync,
) -> [f64; N] {
    let parts = workers.map_ranges(levels, CYCLES * N as f64, |levels| {
        vectorized!({
            let mut sum = [0.0; N];
            for level in levels {
                add_scaled(&mut sum, 1.0, term(level));
            }
            sum
        })
    });
    lanes!(|k| parts.iter().map(|part| part[k]).sum())
}

fn dots<const N: usize>(a: &[[f64; N]], b: &[[f64; N]], workers: &Workers) -> [f64; N] {
    sum_of(
        b.len(),
        workers,
        #[inline(always)]
        |level| lanes!(|k| a[level][k] * b[level][k]),
    )
}

/// `sums += factors * more`, in each lane.
fn add_lanes<const N: usize>(
    sums: &mut [[f64; N]],
    factors: [f64; N],
    more: &[[f64; N]],
    workers: &Workers,
) {
    workers.map_runs(sums, CYCLES * N as f64, |levels, sums| {
        vectorized!(for (sum, more) in sums.iter_mut().zip(&more[levels]) {
            *sum = lanes!(|k| sum[k] + factors[k] * more[k]);
        })
    });
}

/// Adds the sums that each chunk of the rows has made.
pub(super) fn add_parts<const N: usize>(
    sums: &mut [[f64; N]],
    parts: &[impl AsRef<[[f64; N]]> + Sync],
    workers: &Workers,
) {
    workers.map_runs(sums, CYCLES * (N * parts.len()) as f64, |levels, sums| {
        vectorized!(for part in parts {
            add_to(sums.as_flattened_mut(), part.as_ref()[levels.clone()].as_flattened());
        })
    });
}

/// A level whose rows have no weight keeps the effect 0.
#[inline(always)]
fn inverse(weight: f64) -> f64 {
    if weight > UNDERFLOW { 1.0 / weight } else { 0.0 }
}

impl Equations<'_> {
    /// Solves for `N` right-hand sides at once, from the `solution` so far, and gives the
    /// residuals of the levels besides the lead's.
    ///
    /// `allowed` gets a lane and the sum of squares that its solution explains. It gives the sum of
    /// squares that the residual may have.
    pub fn solve<const N: usize>(
        &self,
        sums: &[[f64; N]],
        solution: &mut [[f64; N]],
        allowed: impl Fn(usize, f64) -> f64,
    ) -> Result<Vec<[f64; N]>> {
        let (groups, workers) = (self.rows.groups(), self.workers);
        let dots = |a: &[[f64; N]], b: &[[f64; N]]| dots(a, b, workers);
        let add_lanes =
            |sums: &mut [[f64; N]], by, more: &[[f64; N]]| add_lanes(sums, by, more, workers);
        memory::require::<[f64; N]>(groups + (4 + self.rows.chunks.len()) * self.shares.len())?;
        let (lead, others) = solution.split_at_mut(groups);
        let mut residual = sums[groups..].to_vec();
        add_lanes(&mut residual, [-1.0; N], &self.eliminate(others, Some(sums), lead)?);
        let parts = [dots(sums, lead), dots(&sums[groups..], others), dots(others, &residual)];
        let mut explained: [f64; N] = lanes!(|k| parts.iter().map(|part| part[k]).sum());

        let weights = self.level_weights[groups..].iter().zip(self.shares);
        let scales: Vec<f64> = weights.map(|(weight, share)| inverse(weight * share)).collect();
        let (mut direction, mut lead_change) = (vec![[0.0; N]; others.len()], vec![]);
        let mut last_size = [f64::INFINITY; N];
        for _ in 0..1000 + 20 * others.len() {
            let scaled = residual.iter().zip(&scales);
            let mut next: Vec<_> = scaled.map(|(own, scale)| lanes!(|k| own[k] * scale)).collect();
            let size = dots(&next, &residual);
            let is_open: [bool; N] =
                std::array::from_fn(|k| size[k] > allowed(k, explained[k]).max(UNDERFLOW));
            if !is_open.contains(&true) {
                return Ok(residual);
            }
            let kept = lanes!(|k| if is_open[k] { size[k] / last_size[k] } else { 0.0 });
            add_lanes(&mut next, kept, &direction);
            (direction, last_size) = (next, size);
            if lead_change.is_empty() {
                lead_change = workers.filled([0.0; N], groups)?;
            }
            let product = self.eliminate(&direction, None, &mut lead_change)?;
            let curvature = dots(&direction, &product);
            let length: [f64; N] =
                lanes!(|k| if is_open[k] { size[k] / curvature[k] } else { 0.0 });
            add_lanes(others, length, &direction);
            add_lanes(lead, length, &lead_change);
            add_lanes(&mut residual, length.map(|x| -x), &product);
            explained = lanes!(|k| explained[k] + length[k] * size[k]);
        }
        Err(Error::Convergence("the absorbed effects could not be solved for".into()))
    }

    /// Writes the `lead` effects that fit `sums`, or 0, beside these effects of the other factors.
    /// Gives the weighted sum of all the effects over each other level's rows.
    fn eliminate<const N: usize>(
        &self,
        others: &[[f64; N]],
        sums: Option<&[[f64; N]]>,
        lead: &mut [[f64; N]],
    ) -> Result<Vec<[f64; N]>> {
        let chunks = &self.rows.chunks;
        let jobs = chunks.iter().cloned().zip(split(lead, chunks.iter().map(Range::len)));
        let parts = self.workers.map(jobs, |(groups, lead)| {
            let mut out = vec![[0.0; N]; others.len()];
            // With the number of factors known, the loop over them disappears.
            vectorized!(match self.rows.others() {
                1 => self.eliminate_groups(1, groups, others, sums, lead, &mut out),
                count => self.eliminate_groups(count, groups, others, sums, lead, &mut out),
            });
            Ok(out)
        })?;
        let weights = &self.level_weights[self.rows.groups()..];
        let ridge =
            others.iter().zip(weights).map(|(own, weight)| lanes!(|k| RIDGE * weight * own[k]));
        let mut total: Vec<_> = ridge.collect();
        add_parts(&mut total, &parts, self.workers);
        Ok(total)
    }

    #[inline(always)]
    fn eliminate_groups<const N: usize>(
        &self,
        count: usize,
        groups: Range<usize>,
        others: &[[f64; N]],
        sums: Option<&[[f64; N]]>,
        lead: &mut [[f64; N]],
        out: &mut [[f64; N]],
    ) {
        let SortedRows { starts, codes, .. } = self.rows;
        for group in groups.clone() {
            let (first, end) = (starts[group], starts[group + 1]);
            let (codes, weights) =
                (&codes[first * count..end * count], &self.row_weights[first..end]);
            let mut rest = if let Some(sums) = sums { sums[group] } else { [0.0; N] };
            for (row, &weight) in weights.iter().enumerate() {
                for factor in 0..count {
                    add_scaled(&mut rest, -weight, others[codes[row * count + factor] as usize]);
                }
            }
            let scale = inverse(self.level_weights[group]);
            let own: [f64; N] = lanes!(|k| rest[k] * scale);
            for (row, &weight) in weights.iter().enumerate() {
                let (codes, mut total) = (&codes[row * count..][..count], own);
                for &code in codes {
                    let effect = others[code as usize];
                    total = lanes!(|k| total[k] + effect[k]);
                }
                for &code in codes {
                    add_scaled(&mut out[code as usize], weight, total);
                }
            }
            lead[group - groups.start] = own;
        }
    }
}

/// For each block of columns, a value for each level in each column.
pub(super) type ByLevel = Vec<Vec<[f64; LANES]>>;

/// `effects -= by_level slopes`.
pub(super) fn subtract_product(
    effects: &mut [f64],
    by_level: &ByLevel,
    slopes: &[f64],
    workers: &Workers,
) {
    for (block, slopes) in by_level.iter().zip(slopes.chunks(LANES)) {
        let slopes: [f64; LANES] = lanes!(|k| slopes.get(k).copied().unwrap_or(0.0));
        workers.map_runs(effects, CYCLES * LANES as f64, |levels, effects| {
            for (effect, own) in effects.iter_mut().zip(&block[levels]) {
                *effect -= own.iter().zip(slopes).map(|(x, slope)| x * slope).sum::<f64>();
            }
        });
    }
}

/// The sum over the levels of `values` times each lane.
pub(super) fn weighted_sum(
    block: &[[f64; LANES]],
    values: &[f64],
    workers: &Workers,
) -> [f64; LANES] {
    sum_of(
        block.len(),
        workers,
        #[inline(always)]
        |level| lanes!(|k| values[level] * block[level][k]),
    )
}

/// The sum over the levels of each lane of `left` times each lane of `right`.
pub(super) fn cross_products(
    left: &[[f64; LANES]],
    right: &[[f64; LANES]],
    workers: &Workers,
) -> [[f64; LANES]; LANES] {
    let parts = workers.map_ranges(left.len(), 3.0 * CYCLES * LANES as f64, |levels| {
        vectorized!({
            let mut sums = [[0.0; LANES]; LANES];
            for (left, right) in left[levels.clone()].iter().zip(&right[levels]) {
                for k in 0..LANES {
                    add_scaled(&mut sums[k], left[k], *right);
                }
            }
            sums
        })
    });
    let mut sums = [[0.0; LANES]; LANES];
    add_parts(&mut sums, &parts, workers);
    sums
}
