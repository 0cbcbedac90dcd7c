//! Sets with one case, whose conditional likelihood is the softmax of η within the set.

use super::sets::{Batch, LANES};
use super::{At, Sums};
use crate::linalg::simd::Level;
use crate::linalg::simd::linear::{Columns, GRAM_PANEL};
use crate::linalg::simd::math::{exp, ln};
use crate::pass::Movement;
use crate::vectorized;

/// Adds a batch's sets. The case's row is all 0, so only the controls' rows are read.
///
/// A set's score is minus the mean of its rows under the softmax, and its information is their
/// covariance: a weighted cross-product of the rows, less that of the mean.
pub(super) fn add(batch: &Batch, values: &[f64], weights: &[f64], at: At, sums: &mut Sums) {
    let (lanes, width, level) = (batch.lanes.len(), sums.gradient.len(), Level::current());
    let rows = batch.rows.len() - lanes;
    let x = Columns { values: values.get(lanes..).unwrap_or_default(), stride: rows + lanes, rows };
    let scratch = sums.scratch.first((1 + GRAM_PANEL) * rows + 2 * lanes);
    let (other, scratch) = scratch.split_at_mut(rows);
    let (losses, scratch) = scratch.split_at_mut(lanes);
    let (negated, panel) = scratch.split_at_mut(lanes);
    let (of_case, eta) = sums.probabilities.first(rows + lanes).split_at_mut(lanes);
    let scores = sums.scores.first(width * lanes);

    level.combine(x, at.coefficients, eta);
    if let Some(step) = at.step {
        level.combine(x, step, other);
        sums.movement.merge(vectorized!(Movement::extremes(eta.iter().zip(&*other).map(
            #[inline(always)]
            |(eta, change)| [1.0, -eta, -change, -eta]
        ))));
    }
    // Each group of lanes stays in registers while its sets' rows go by.
    let groups = lanes / LANES;
    let (eta, weighted) = (eta.as_chunks_mut::<LANES>().0, other.as_chunks_mut::<LANES>().0);
    vectorized!(for group in 0..groups {
        let (place, own) =
            (|position: usize| position * groups + group, group * LANES..(group + 1) * LANES);
        let (weight, mut most): (_, [f64; LANES]) = (&weights[own.clone()], [0.0; LANES]);
        for position in 0..batch.size - 1 {
            let eta = eta[place(position)];
            most = lanes!(|k| if eta[k] > most[k] { eta[k] } else { most[k] });
        }
        let case: [f64; LANES] = lanes!(|k| exp(-most[k]));
        let mut sum = case;
        for position in 0..batch.size - 1 {
            let before = eta[place(position)];
            let odds: [f64; LANES] = lanes!(|k| exp(before[k] - most[k]));
            (eta[place(position)], sum) = (odds, lanes!(|k| sum[k] + odds[k]));
        }
        let scale: [f64; LANES] = lanes!(|k| 1.0 / sum[k]);
        for position in 0..batch.size - 1 {
            let odds = eta[place(position)];
            let share: [f64; LANES] = lanes!(|k| odds[k] * scale[k]);
            (eta[place(position)], weighted[place(position)]) =
                (share, lanes!(|k| share[k] * weight[k]));
        }
        losses.as_chunks_mut::<LANES>().0[group] = lanes!(|k| most[k] + ln(sum[k]));
        negated.as_chunks_mut::<LANES>().0[group] = lanes!(|k| -weight[k]);
        of_case.as_chunks_mut::<LANES>().0[group] = lanes!(|k| case[k] * scale[k]);
        for column in 0..width {
            let (x, mut score) = (x.column(column).as_chunks::<LANES>().0, [0.0; LANES]);
            for position in 0..batch.size - 1 {
                let (x, share) = (x[place(position)], eta[place(position)]);
                score = lanes!(|k| (-share[k]).mul_add(x[k], score[k]));
            }
            scores.as_chunks_mut::<LANES>().0[column * groups + group] = score;
        }
    });
    let scores = Columns { values: scores, stride: lanes, rows: lanes };
    sums.loss += level.dot(losses, weights);
    level.add_dots(scores, weights, &mut sums.gradient);
    // This is the one long stretch without reads from memory, so the next batch is fetched now.
    let next = values.as_ptr_range().end.wrapping_add(lanes);
    let ahead = Vec::from_iter((0..width).map(|j| next.wrapping_add(j * x.stride).cast::<u8>()));
    level.add_gram((x, width), other, panel, &mut sums.information, &ahead);
    level.add_gram((scores, width), negated, panel, &mut sums.information, &[]);
}
