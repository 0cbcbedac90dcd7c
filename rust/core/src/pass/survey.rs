//! The first look at the rows: what can be summed without coefficients.

use serde::{Deserialize, Serialize};

use super::{Basis, Pass, Scratch, Tile};
use crate::linalg::simd::Level;
use crate::vectorized;

/// Enough rows for a median that ignores a few outliers.
const PROBED_ROWS: usize = 7;

#[derive(Serialize, Deserialize)]
pub(crate) struct Survey;

/// Sums over the rows that count.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    pub rows: usize,
    pub weight: f64,
    /// The weight of the events.
    pub events: f64,
    /// The rows, each counted as often as its prior weight says.
    pub frequency: f64,
    /// The loss of a model that fits every row perfectly.
    pub saturated_loss: f64,
    /// The logs of the binomial coefficients.
    pub log_arrangements: f64,
    pub(crate) rows_with_events: usize,
    pub(crate) mixed_rows: usize,
    pub(crate) weighted_rows: usize,
    pub(crate) invalid_rows: usize,
    pub(crate) has_offset: bool,
    /// The first rows' dense values, without the intercept.
    pub(crate) probe: Vec<Vec<f64>>,
}

impl Totals {
    /// The rows that hold the rarer class.
    pub(crate) fn rarer_rows(&self) -> usize {
        self.rows_with_events.min(self.rows - self.rows_with_events + self.mixed_rows)
    }
}

impl Pass for Survey {
    const NAME: &'static str = "survey";
    const READS_DESIGN: bool = false;
    type Sum = Totals;

    fn zero(&self, _: &Basis) -> Totals {
        Totals::default()
    }

    fn add(&self, tile: &Tile, scratch: &mut Scratch, sum: &mut Totals) {
        let (y, weights, simd) = (tile.y(), tile.weights(), Level::current());
        let mut counts = [0usize; 5];
        vectorized!(for ((&y, &weight), &offset) in y.iter().zip(weights).zip(tile.offset()) {
            let valid = (0.0..=1.0).contains(&y) & (weight > 0.0) & (weight + offset).is_finite();
            let facts = [true, y > 0.0, (y > 0.0) & (y < 1.0), weight != 1.0, !valid];
            for (count, fact) in counts.iter_mut().zip(facts) {
                *count += usize::from(fact & (weight != 0.0));
            }
        });
        let ([ones], _) = scratch.lines(tile.len());
        ones.fill(1.0);
        let [rows, rows_with_events, mixed_rows, weighted_rows, invalid_rows] = counts;
        let weight = simd.dot(weights, ones);
        let mut totals = Totals {
            rows,
            weight,
            events: simd.dot(weights, y),
            frequency: weight,
            rows_with_events,
            mixed_rows,
            weighted_rows,
            invalid_rows,
            has_offset: tile.observations.offset.is_some(),
            ..Totals::default()
        };
        if mixed_rows > 0 || tile.observations.trials.is_some() {
            add_groups(tile, &mut totals);
        }
        for row in tile.counted_rows().take(PROBED_ROWS - sum.probe.len()) {
            let mut values = Vec::with_capacity(tile.dense().1);
            let blocks = &tile.observations.design.dense;
            blocks.iter().for_each(|block| block.read_row(tile.rows.start + row, &mut values));
            totals.probe.push(values);
        }
        Self::merge(sum, totals);
    }

    fn merge(sum: &mut Totals, later: Totals) {
        sum.rows += later.rows;
        sum.weight += later.weight;
        sum.events += later.events;
        sum.frequency += later.frequency;
        sum.saturated_loss += later.saturated_loss;
        sum.log_arrangements += later.log_arrangements;
        sum.rows_with_events += later.rows_with_events;
        sum.mixed_rows += later.mixed_rows;
        sum.weighted_rows += later.weighted_rows;
        sum.invalid_rows += later.invalid_rows;
        sum.has_offset |= later.has_offset;
        sum.probe.extend(later.probe.into_iter().take(PROBED_ROWS - sum.probe.len()));
    }
}

/// The sums that differ when a row is a group of trials.
fn add_groups(tile: &Tile, totals: &mut Totals) {
    totals.frequency = 0.0;
    for row in tile.counted_rows() {
        let (y, weight) = (tile.y()[row], tile.weights()[row]);
        let trials = tile.observations.trials.map_or(1.0, |trials| trials[tile.rows.start + row]);
        totals.frequency += weight / trials;
        if y > 0.0 && y < 1.0 {
            totals.saturated_loss -= weight * (y * y.ln() + (1.0 - y) * (-y).ln_1p());
            let log_factorial = |share: f64| libm::lgamma(share * trials + 1.0);
            let arrangements = log_factorial(1.0) - log_factorial(y) - log_factorial(1.0 - y);
            totals.log_arrangements += weight / trials * arrangements;
        }
    }
}
