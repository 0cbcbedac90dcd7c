//! The first look at the rows: what can be summed without coefficients.

use serde::{Deserialize, Serialize};

use super::{Basis, Pass, Scratch, Tile};
use crate::family::Family;
use crate::linalg::add_to;
use crate::linalg::simd::Level;
use crate::vectorized;

/// Enough rows to show each column's rough place and size.
const PROBED_ROWS: usize = 13;

#[derive(Serialize, Deserialize)]
pub(crate) struct Survey;

/// Sums over the rows that count.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    pub rows: usize,
    pub weight: f64,
    /// The weight of each class. The binomial's events are the second.
    pub class_weights: Vec<f64>,
    /// The rows, each counted as often as its prior weight says.
    pub frequency: f64,
    /// The loss of a model that fits every row perfectly.
    pub saturated_loss: f64,
    /// The logs of the binomial or multinomial coefficients.
    pub log_arrangements: f64,
    /// The rows that hold each class.
    pub(crate) class_rows: Vec<usize>,
    pub(crate) weighted_rows: usize,
    pub(crate) invalid_rows: usize,
    /// The weighted sum of the offset, if there is one.
    pub(crate) offset: Option<f64>,
    /// The dense values, without the intercept, of a few rows from all over the data.
    pub(crate) probe: Vec<Vec<f64>>,
}

impl Totals {
    /// The weight of a binomial model's events.
    pub fn events(&self) -> f64 {
        self.class_weights[1]
    }

    /// Whether any row holds more than one class.
    pub(crate) fn has_mixed_rows(&self) -> bool {
        self.class_rows.iter().sum::<usize>() > self.rows
    }

    /// The rows that the least well determined equation rests on.
    pub(crate) fn rarer_rows(&self, family: Family) -> usize {
        let counts = self.class_rows.iter().copied();
        match family {
            Family::Ordinal { .. } => (self.rows - counts.max().unwrap_or(0)) / 2,
            _ => counts.min().unwrap_or(0),
        }
    }
}

impl Pass for Survey {
    const READS_DESIGN: bool = false;
    type Sum = Totals;

    fn zero(&self, basis: &Basis) -> Totals {
        let classes = basis.family.classes();
        Totals {
            class_weights: vec![0.0; classes],
            class_rows: vec![0; classes],
            ..Totals::default()
        }
    }

    fn add(&self, tile: &Tile, scratch: &mut Scratch, sum: &mut Totals) {
        let (y, weights, simd) = (tile.y(), tile.weights(), Level::current());
        let rows = count(weights, y, |_, _| true);
        let weighted_rows = count(weights, y, |weight, _| weight != 1.0);
        let invalid_rows = rows
            - count(weights, tile.offset(), |weight, offset| {
                (weight > 0.0) & (weight + offset).is_finite()
            });
        let ([line], _) = scratch.lines(tile.len());
        line.fill(1.0);
        let weight = simd.dot(weights, line);
        (sum.rows, sum.weight) = (sum.rows + rows, sum.weight + weight);
        sum.weighted_rows += weighted_rows;
        sum.invalid_rows += invalid_rows;
        if tile.observations.offset.is_some() {
            *sum.offset.get_or_insert(0.0) += simd.dot(weights, tile.offset());
        }
        let trials = tile.observations.trials.map(|trials| &trials[tile.rows.clone()]);
        sum.frequency += trials.map_or(weight, |trials| {
            tile.counted_rows().map(|row| weights[row] / trials[row]).sum()
        });
        let trials = |row: usize| trials.map_or(1.0, |trials| trials[row]);

        if tile.family == Family::Binomial {
            vectorized!(line.iter_mut().zip(y).for_each(|(other, y)| *other -= y));
            add_to(&mut sum.class_weights, &[simd.dot(weights, line), simd.dot(weights, y)]);
            let with_others = count(weights, y, |_, y| y < 1.0);
            let with_events = count(weights, y, |_, y| y > 0.0);
            sum.class_rows[0] += with_others;
            sum.class_rows[1] += with_events;
            sum.invalid_rows += rows - count(weights, y, |_, y| (0.0..=1.0).contains(&y));
            for row in tile.counted_rows().take_while(|_| with_others + with_events > rows) {
                add_group(&[1.0 - y[row], y[row]], weights[row], trials(row), sum);
            }
        } else if tile.observations.has_shares() {
            let classes = tile.family.classes();
            for row in tile.counted_rows() {
                let shares = &tile.observations.y[(tile.rows.start + row) * classes..][..classes];
                let is_whole = (shares.iter().sum::<f64>() - 1.0).abs() < 1e-9;
                sum.invalid_rows += usize::from(!is_whole || shares.iter().any(|&s| s < 0.0));
                for (class, &share) in shares.iter().enumerate() {
                    sum.class_weights[class] += weights[row] * share;
                    sum.class_rows[class] += usize::from(share > 0.0);
                }
                add_group(shares, weights[row], trials(row), sum);
            }
        } else {
            for ((&code, &y), &weight) in tile.codes().iter().zip(y).zip(weights) {
                sum.class_weights[code as usize] += weight;
                sum.class_rows[code as usize] += usize::from(weight != 0.0);
                sum.invalid_rows += usize::from(f64::from(code) != y);
            }
        }
        probe(tile, &mut sum.probe);
    }

    fn merge(sum: &mut Totals, later: Totals) {
        sum.rows += later.rows;
        sum.weight += later.weight;
        add_to(&mut sum.class_weights, &later.class_weights);
        sum.frequency += later.frequency;
        sum.saturated_loss += later.saturated_loss;
        sum.log_arrangements += later.log_arrangements;
        sum.class_rows.iter_mut().zip(later.class_rows).for_each(|(rows, more)| *rows += more);
        sum.weighted_rows += later.weighted_rows;
        sum.invalid_rows += later.invalid_rows;
        sum.offset = later.offset.map(|more| more + sum.offset.unwrap_or(0.0)).or(sum.offset);
        sum.probe.extend(later.probe);
        if sum.probe.len() > 8 * PROBED_ROWS {
            sum.probe = sum.probe.drain(..).step_by(2).collect();
        }
    }
}

/// Of the rows that count, how many have a weight and a value that pass the test.
fn count(weights: &[f64], values: &[f64], test: impl Fn(f64, f64) -> bool) -> usize {
    vectorized!({
        let (values, mut found) = (&values[..weights.len()], 0);
        for row in 0..weights.len() {
            found += usize::from((weights[row] != 0.0) & test(weights[row], values[row]));
        }
        found
    })
}

/// Adds the sums that only a row of several classes has.
fn add_group(shares: &[f64], weight: f64, trials: f64, totals: &mut Totals) {
    let held = shares.iter().filter(|&&share| share > 0.0);
    if held.clone().count() > 1 {
        let log_factorial = |share: &f64| libm::lgamma(share * trials + 1.0);
        let arrangements = log_factorial(&1.0) - held.clone().map(log_factorial).sum::<f64>();
        totals.log_arrangements += weight / trials * arrangements;
        totals.saturated_loss -= weight * held.map(|share| share * share.ln()).sum::<f64>();
    }
}

/// Reads the rows that count at or after some evenly spread places. Sorted data then gives the same
/// picture as shuffled data.
fn probe(tile: &Tile, probe: &mut Vec<Vec<f64>>) {
    let design = tile.observations.design;
    let places = (0..PROBED_ROWS).map(|k| (2 * k + 1) * design.rows() / (2 * PROBED_ROWS));
    let read = |probe: &mut Vec<_>, from: usize| {
        if let Some(row) = (from..tile.rows.len()).find(|&row| tile.weights()[row] != 0.0) {
            let mut values = Vec::with_capacity(tile.dense().1);
            design
                .dense
                .iter()
                .for_each(|block| block.read_row(tile.rows.start + row, &mut values));
            probe.push(values);
        }
    };
    for place in places.filter(|place| tile.rows.contains(place)) {
        read(probe, place - tile.rows.start);
    }
    // Where most rows are left out, none of those places may have one that counts.
    if probe.is_empty() {
        read(probe, 0);
    }
}
