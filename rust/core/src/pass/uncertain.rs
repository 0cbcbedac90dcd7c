//! The rows whose linear predictors are least certain, which Firth's penalty can hinge on.

use serde::{Deserialize, Serialize};

use super::{Basis, Pass, Scratch, Tile};

/// Finds a few different rows whose η has a variance above `least_variance`.
#[derive(Serialize, Deserialize)]
pub(crate) struct UncertainRows {
    /// By slot.
    pub coefficients: Vec<f64>,
    /// The inverse information, by slot.
    pub covariance: Vec<f64>,
    pub least_variance: f64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct UncertainRow {
    /// By slot.
    pub values: Vec<f64>,
    pub eta: f64,
    pub variance: f64,
}

const MOST_ROWS: usize = 12;

/// Roughly what the penalised deviance would gain if the row were moved to η = 0: the log
/// determinant rises with the row's variance, and the deviance with the square of the move.
fn priority(eta: f64, variance: f64) -> f64 {
    variance.ln() - eta * eta / variance
}

/// Keeps the rows in falling priority. `values` is called only for a row that is wanted.
fn offer(rows: &mut Vec<UncertainRow>, eta: f64, variance: f64, values: impl FnOnce() -> Vec<f64>) {
    let own = priority(eta, variance);
    let place = rows.partition_point(|row| priority(row.eta, row.variance) > own);
    if place < MOST_ROWS {
        let values = values();
        if rows.iter().all(|row| row.values != values) {
            rows.insert(place, UncertainRow { values, eta, variance });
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
        tile.quadratic_form(&self.covariance, panel, variance);
        for row in tile.counted_rows().filter(|&row| variance[row] > self.least_variance) {
            offer(sum, eta[row], variance[row], || {
                let mut values = vec![0.0; self.coefficients.len() - width];
                tile.indexed_entries(row, |slot, value| values[slot] += value);
                values.extend((0..width).map(|j| x.column(j)[row]));
                values
            });
        }
    }

    fn merge(sum: &mut Self::Sum, later: Self::Sum) {
        later.into_iter().for_each(|row| offer(sum, row.eta, row.variance, || row.values));
    }

    fn is_quadratic(&self) -> bool {
        true
    }
}
