//! The relations that alias columns, as new rows are checked against them.
//!
//! A copy of the training rows in float32, or in a file with few digits, must still keep them. But
//! a constant year that is one greater must not, nor a duration that misses the difference of two
//! timestamps. So the tolerance follows the columns' spread as well as their size.

use super::Fit;
use super::problem::{Dependence, Problem};
use super::rank::ALIASED;
use crate::Result;
use crate::data::design::Standardisation;
use crate::model::score::Relation;
use crate::pass::{Basis, ColumnMoments};

/// Beside the largest part of a relation, a part this small is the solve's rounding.
const NOISE: f64 = 1e-9;
/// The slack, as a share of the spread: about what η could change by, had another column been dropped.
const SLACK: f64 = 1e-3;
/// What float32 does to a product of a few numbers, and what six digits do.
const SHARES: (f64, f64) = (2.5e-7, 1e-5);
/// A column that seems to spread η further than this owes its spread to outliers.
const WIDEST_EFFECT: f64 = 10.0;

#[derive(Clone, Copy)]
struct Column {
    mean: f64,
    deviation: f64,
    coefficient: f64,
    /// For a level's interaction with a number, that number's standard deviation. The column's
    /// own is mostly the step from 0 to the number's mean.
    of_multiplier: Option<f64>,
}

impl Problem<'_> {
    /// A relation for each aliased column. It takes a pass, if there are any.
    pub fn relations(&mut self, fit: &Fit) -> Result<Vec<Relation>> {
        if fit.aliased.is_empty() {
            return Ok(vec![]);
        }
        let at = self.position_of(fit)?;
        let mut basis = at.unreplaced().basis;
        (basis.separated, basis.is_bare) = (vec![], true);
        let ([sums, squares], rows) =
            (self.rows.fold(&basis, &ColumnMoments)?, self.totals.rows as f64);
        let hidden = self.family.hidden();
        let multipliers = basis.layout().factors().iter().map(|slots| {
            let [mean, square] =
                [&sums, &squares].map(|all| all[slots.clone()].iter().sum::<f64>() / rows);
            (slots, Standardisation::NONE.undo((mean, square)).1)
        });
        let multipliers: Vec<_> = multipliers.filter(|(_, deviation)| *deviation > 0.0).collect();
        let columns = (0..basis.width()).map(|column| {
            let positions = at.positions_of(column).filter_map(|j| j.checked_sub(hidden));
            let coefficient = positions.map(|j| fit.coefficients[j].abs()).fold(0.0, f64::max);
            let slot = basis.design_slot(column);
            let moments = (sums[slot] / rows, squares[slot] / rows);
            let (mean, deviation) = basis.standardisation_of(column).undo(moments);
            let factor = multipliers.iter().find(|(slots, _)| slots.contains(&slot));
            Column { mean, deviation, coefficient, of_multiplier: factor.map(|factor| factor.1) }
        });
        let columns: Vec<_> = columns.collect();
        Ok(at.aliased.iter().map(|found| relation(found, &basis, &columns, rows)).collect())
    }
}

fn relation(found: &Dependence, basis: &Basis, columns: &[Column], rows: f64) -> Relation {
    let mut weights = basis.to_original(&found.combination);
    let (own, first) = (found.column, usize::from(basis.layout().has_intercept()));
    let unit = weights[own];
    weights.iter_mut().for_each(|weight| *weight /= unit);

    // The intercept takes up the columns' means, so with one, only their deviations count.
    let size = |j: usize| columns[j].mean.hypot(columns[j].deviation);
    let part = |j: usize| if first == 1 && j > 0 { columns[j].deviation } else { size(j) };
    let largest = (first..=own).map(|j| weights[j].abs() * part(j)).fold(0.0, f64::max);
    let raw: f64 = (0..=own).map(|j| weights[j].abs() * size(j)).sum();
    let mut residual = 2.0 * ALIASED * raw;
    for j in (0..own).rev() {
        let (weight, amount) = (weights[j], weights[j].abs() * part(j));
        if amount <= (NOISE * largest).max(ALIASED * raw) {
            weights[0] += if first == 1 { weight * columns[j].mean } else { 0.0 };
            (weights[j], residual) = (0.0, residual + amount);
        }
    }
    let kept: Vec<usize> = (0..=own).filter(|&j| weights[j] != 0.0).collect();

    let spread_of = |j: usize| {
        weights[j].abs() * columns[j].deviation.min(WIDEST_EFFECT / columns[j].coefficient.abs())
    };
    let parts = kept.iter().copied().filter(|&j| j >= first);
    let (spread, slack) = match parts.clone().find(|&j| columns[j].deviation == 0.0) {
        // A constant has no spread to go by, so its own unit stands in.
        Some(constant) => (weights[constant].abs(), 0.0),
        None => {
            // The two largest may nearly cancel, as a start and an end do.
            let mut spreads: Vec<f64> = parts.clone().map(spread_of).collect();
            spreads.sort_unstable_by(|a, b| b.total_cmp(a));
            let spread = spreads.iter().take(3).next_back().copied().unwrap_or(0.0);
            let of_multipliers =
                parts.filter_map(|j| Some(weights[j].abs() * columns[j].of_multiplier?));
            let spread = of_multipliers.fold(spread, f64::min);
            (spread, SLACK * spread)
        }
    };
    Relation {
        weights: kept.iter().map(|&j| weights[j]).collect(),
        columns: kept,
        share: (10.0 * SLACK * spread / raw).min(SHARES.1).max(SHARES.0),
        // All that the relation leaves unexplained could lie in one row.
        slack: slack + residual * rows.sqrt(),
    }
}
