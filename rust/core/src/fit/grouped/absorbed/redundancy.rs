//! Which combinations of the effects change no row: their number, and one that stands for all.

use super::Absorbed;
use super::effects::Equations;
use super::rows::SortedRows;
use crate::Result;
use crate::runtime::memory;
use crate::runtime::pool::Workers;

/// A row whose [`null_effects`] sum to less than this is determined.
pub(super) const NULL_TOLERANCE: f64 = 1e-6;

/// The sets of levels that rows connect, by union-find.
struct Components {
    parents: Vec<usize>,
    /// The number of sets that hold a level of the second factor.
    count: usize,
}

impl Components {
    /// Of the `first` and `second` factors. With `is_count_enough`, it stops at one set.
    fn new(
        rows: &SortedRows,
        counted: impl Iterator<Item = (usize, usize)>,
        (first, second): (usize, usize),
        is_count_enough: bool,
    ) -> Result<Self> {
        let mut sets =
            Self { parents: memory::collect(0..rows.levels())?, count: rows.factors[second].len() };
        for row in counted {
            let [a, b] = [first, second].map(|k| sets.root(rows.effects(row).nth(k).unwrap_or(0)));
            // The second factor's levels come later, and a root is always its set's latest level.
            sets.parents[a.min(b)] = a.max(b);
            sets.count -= usize::from(a != b && rows.factors[second].contains(&a));
            if is_count_enough && sets.count == 1 {
                break;
            }
        }
        Ok(sets)
    }

    fn root(&mut self, mut level: usize) -> usize {
        while self.parents[level] != level {
            self.parents[level] = self.parents[self.parents[level]];
            level = self.parents[level];
        }
        level
    }
}

/// The rank of the factors' dummies. Each factor loses a level for each set that it forms with an
/// earlier one. That is exact for two factors, and beyond two it can be too large.
pub(super) fn rank(rows: &SortedRows) -> Result<usize> {
    let mut rank = rows.levels();
    for second in 1..rows.factors.len() {
        let counts =
            (0..second).map(|first| Components::new(rows, rows.all(), (first, second), true));
        rank -= counts
            .map(|sets| Ok(sets?.count))
            .try_fold(0, |most, count: Result<_>| count.map(|count| count.max(most)))?;
    }
    Ok(rank)
}

/// A number from 1 to 2 that bears no relation to those of other levels (SplitMix64).
fn irregular(level: usize) -> f64 {
    let mut bits = (level as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    f64::from_bits(1f64.to_bits() | bits >> 12)
}

/// Effects that sum to 0 in each row that is not `separated`, and are otherwise irregular. So
/// they sum to 0 in another row only if the rows determine the sum of its effects.
pub(super) fn null_effects(
    model: &Absorbed,
    separated: Option<&[bool]>,
    workers: &Workers,
) -> Result<Vec<f64>> {
    let Absorbed { rows, shares, .. } = model;
    let counted = rows.all().filter(|&(row, _)| separated.is_none_or(|all| !all[row]));
    if rows.others() == 1 {
        let mut sets = Components::new(rows, counted, (0, 1), false)?;
        let sign = |level: usize| if level < rows.groups() { 1.0 } else { -1.0 };
        return memory::collect((0..rows.levels()).map(|at| sign(at) * irregular(sets.root(at))));
    }
    // Any effects, less their regression on the dummies.
    let mut effects = memory::collect((0..rows.levels()).map(irregular))?;
    let (mut row_weights, mut level_weights) =
        (memory::zeros(rows.len())?, memory::zeros(rows.levels())?);
    let (mut sums, mut fitted) = (memory::zeros(rows.levels())?, memory::zeros(rows.levels())?);
    for row in counted {
        let total: f64 = rows.effects(row).map(|level| effects[level]).sum();
        row_weights[row.0] = 1.0;
        for level in rows.effects(row) {
            let [sum]: [f64; 1] = sums[level];
            (sums[level], level_weights[level]) = ([sum + total], level_weights[level] + 1.0);
        }
    }
    let equations = Equations { rows, shares, row_weights, level_weights, workers };
    equations.solve(&sums, &mut fitted, |_, explained| 1e-22 * explained)?;
    effects.iter_mut().zip(fitted).for_each(|(effect, [fitted])| *effect -= fitted);
    Ok(effects)
}
