//! The rows whose linear predictors are least certain, which Firth's penalty can hinge on.

use serde::{Deserialize, Serialize};

use super::{Basis, Inverse, Pass, Scratch, Tile};
use crate::family::link::Link;

const MOST_ROWS: usize = 12;
/// Where log weights are steeper in η than this, the weights are too small to hold up a peak.
const STEEPEST: f64 = 20.0;

/// Finds a few different rows whose log weight has a variance above `least_variance`. Under the
/// logit, that is at most the variance of η.
#[derive(Serialize, Deserialize)]
pub(crate) struct UncertainRows {
    pub link: Link,
    /// By slot.
    pub coefficients: Vec<f64>,
    pub covariance: Inverse,
    pub least_variance: f64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct UncertainRow {
    /// By slot.
    pub values: Vec<f64>,
    pub eta: f64,
    pub variance: f64,
    priority: f64,
}

/// Keeps the rows in falling priority. `make` is called only for a row that is wanted.
fn offer(rows: &mut Vec<UncertainRow>, priority: f64, make: impl FnOnce() -> UncertainRow) {
    let place = rows.partition_point(|row| row.priority > priority);
    if place < MOST_ROWS {
        let new = make();
        if rows.iter().all(|row| row.values != new.values) {
            rows.insert(place, new);
            rows.truncate(MOST_ROWS);
        }
    }
}

impl Pass for UncertainRows {
    type Sum = Vec<UncertainRow>;

    fn zero(&self, _: &Basis) -> Self::Sum {
        vec![]
    }

    fn add(&self, tile: &Tile, scratch: &mut Scratch, sum: &mut Self::Sum) {
        let (([eta, variance], panel), (x, width)) = (scratch.lines(tile.len()), tile.dense());
        tile.linear_predictor(&self.coefficients, eta);
        self.covariance.variances(tile, panel, variance);
        let is_uncertain = |&row: &usize| {
            let exceeds = |slope: f64| variance[row] * slope * slope > self.least_variance;
            let slope = || {
                let at = self.link.at(eta[row]);
                (at.expected_information_slope() / at.expected_information()).abs()
            };
            exceeds(1.0) || (exceeds(STEEPEST) && exceeds(slope()))
        };
        for row in tile.counted_rows().filter(is_uncertain) {
            // The first two terms are roughly what the penalised deviance would gain if the row
            // moved to η = 0. The third puts outliers before the rows of small levels.
            let (eta, variance) = (eta[row], variance[row]);
            let square: f64 = (0..width).map(|j| x.column(j)[row].powi(2)).sum();
            let priority = variance.ln() - eta * eta / variance + square.ln_1p();
            offer(sum, priority, || {
                let mut values = vec![0.0; self.coefficients.len() - width];
                tile.indexed_entries(row, |slot, value| values[slot] += value);
                values.extend((0..width).map(|j| x.column(j)[row]));
                UncertainRow { values, eta, variance, priority }
            });
        }
    }

    fn merge(sum: &mut Self::Sum, later: Self::Sum) {
        later.into_iter().for_each(|row| offer(sum, row.priority, || row));
    }

    fn is_quadratic(&self) -> bool {
        true
    }

    fn size(&self, basis: &Basis) -> usize {
        basis.slots()
    }
}
