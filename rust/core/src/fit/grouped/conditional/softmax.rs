//! Sets with one case, whose conditional likelihood is the softmax of η within the set.

use super::sets::Batch;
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
    let (top, scratch) = scratch.split_at_mut(lanes);
    let (total, panel) = scratch.split_at_mut(lanes);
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
    vectorized!({
        top.fill(0.0);
        for eta in eta.chunks_exact(lanes) {
            top.iter_mut()
                .zip(eta)
                .for_each(|(top, &eta)| *top = if eta > *top { eta } else { *top });
        }
        for (own, top) in of_case.iter_mut().zip(&*top) {
            *own = exp(-top);
        }
        total.copy_from_slice(of_case);
        for eta in eta.chunks_exact_mut(lanes) {
            for ((eta, top), total) in eta.iter_mut().zip(&*top).zip(&mut *total) {
                *eta = exp(*eta - top);
                *total += *eta;
            }
        }
        for ((loss, total), own) in top.iter_mut().zip(&mut *total).zip(&mut *of_case) {
            (*loss, *total) = (*loss + ln(*total), 1.0 / *total);
            *own *= *total;
        }
        for (shares, weighted) in eta.chunks_exact_mut(lanes).zip(other.chunks_exact_mut(lanes)) {
            let each = shares.iter_mut().zip(weighted).zip(total.iter().zip(weights));
            for ((share, weighted), (scale, weight)) in each {
                *share *= scale;
                *weighted = *share * weight;
            }
        }
        scores.fill(0.0);
        for (column, scores) in scores.chunks_exact_mut(lanes).enumerate() {
            for (x, shares) in x.column(column).chunks_exact(lanes).zip(eta.chunks_exact(lanes)) {
                for ((score, x), share) in scores.iter_mut().zip(x).zip(shares) {
                    *score = (-share).mul_add(*x, *score);
                }
            }
        }
        total.iter_mut().zip(weights).for_each(|(negated, weight)| *negated = -weight);
    });
    let scores = Columns { values: scores, stride: lanes, rows: lanes };
    sums.loss += level.dot(top, weights);
    level.add_dots(scores, weights, &mut sums.gradient);
    level.add_gram((x, width), other, panel, &mut sums.information, &[]);
    level.add_gram((scores, width), total, panel, &mut sums.information, &[]);
}
