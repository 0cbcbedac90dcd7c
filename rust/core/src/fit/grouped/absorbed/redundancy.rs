//! Which combinations of the effects change no row: their number, and one that stands for all.

use super::Absorbed;
use super::effects::Equations;
use super::rows::SortedRows;
use crate::Result;
use crate::data::groups::DisjointSets;
use crate::runtime::memory;
use crate::runtime::pool::Workers;

/// A row whose [`null_effects`] sum to less than this is determined.
pub(super) const NULL_TOLERANCE: f64 = 1e-6;

/// The sets of levels of two factors that rows connect, and how many hold a level of the second.
/// With `is_count_enough`, it stops at one set.
fn components(
    rows: &SortedRows,
    counted: impl Iterator<Item = (usize, usize)>,
    (first, second): (usize, usize),
    is_count_enough: bool,
) -> Result<(DisjointSets, usize)> {
    let (mut sets, mut count) = (DisjointSets::new(rows.levels())?, rows.factors[second].len());
    for row in counted {
        let [a, b] = [first, second].map(|k| rows.effects(row).nth(k).unwrap_or(0));
        // The second factor's levels come later, so a set that has any has one as its root.
        let lost = sets.join(a, b).filter(|(lost, _)| rows.factors[second].contains(lost));
        count -= usize::from(lost.is_some());
        if is_count_enough && count == 1 {
            break;
        }
    }
    Ok((sets, count))
}

/// The rank of the factors' dummies. Each factor loses a level for each set that it forms with an
/// earlier one. That is exact for two factors, and beyond two it can be too large.
pub(super) fn rank(rows: &SortedRows) -> Result<usize> {
    let mut rank = rows.levels();
    for second in 1..rows.factors.len() {
        let mut most = 0;
        for first in 0..second {
            most = most.max(components(rows, rows.all(), (first, second), true)?.1);
        }
        rank -= most;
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
        let (mut sets, _) = components(rows, counted, (0, 1), false)?;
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
