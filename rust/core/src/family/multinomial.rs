//! The multinomial logit: a softmax over the classes' linear predictors, of which the first is 0.
//!
//! A row's information is Σ pₐ p_b (ηₐ − η_b)² over the pairs of classes. Unlike diag(p) − pp′,
//! that form has no cancellation where one class is nearly certain.

use super::binomial::LEAST_CURVATURE;
use super::{Derivatives, Outcomes, select};
use crate::linalg::dot;
use crate::linalg::simd::math::{exp, ln};
use crate::vectorized;

/// The information gets a line for each class: its probability times the root of the row's weight.
pub(super) fn weigh(rows: Outcomes, eta: &[f64], out: &mut Derivatives) -> f64 {
    let len = rows.weights.len();
    let (reference, others) = out.information.split_at_mut(len);
    reference.fill(0.0);
    others.copy_from_slice(eta);
    // A class that separation has ruled out of a row has no probability there.
    let classes = out.information.chunks_exact_mut(len).zip(rows.margin_weights.chunks_exact(len));
    vectorized!(for (class, (eta, margin_weights)) in (0..).zip(classes) {
        let (eta, weights, codes) = (&mut eta[..len], &margin_weights[..len], &rows.codes[..len]);
        for row in 0..len {
            eta[row] = select((weights[row] != 0.0) | (codes[row] == class), eta[row], f64::MIN);
        }
    });
    let loss = softmax(rows.shares, rows.weights, out.information, out.scores);
    vectorized!({
        let mut roots = rows.weights.to_vec();
        roots.iter_mut().for_each(|weight| *weight = weight.sqrt());
        for (line, shares) in out.information.chunks_exact_mut(len).zip(rows.shares.chunks(len)) {
            for ((probability, share), root) in line.iter_mut().zip(shares).zip(&roots) {
                *probability = root * share.mul_add(LEAST_CURVATURE, *probability);
            }
        }
    });
    loss
}

/// Turns a line of linear predictors for each class into probabilities, and gives the rows' loss.
/// `scores` gets the weighted scores of the last classes, as many as it has lines for.
pub(crate) fn softmax(shares: &[f64], weights: &[f64], eta: &mut [f64], scores: &mut [f64]) -> f64 {
    let len = weights.len();
    let mut lines = vec![0.0; 4 * len];
    let (top, lines) = lines.split_at_mut(len);
    let (rest, lines) = lines.split_at_mut(len);
    let (ties, losses) = lines.split_at_mut(len);
    top.copy_from_slice(&eta[..len]);
    vectorized!({
        for eta in eta.chunks_exact(len).skip(1) {
            top.iter_mut()
                .zip(eta)
                .for_each(|(top, &eta)| *top = if eta > *top { eta } else { *top });
        }
        // The likeliest class has odds 1. The others' odds are summed apart, to keep their digits.
        for (eta, shares) in eta.chunks_exact_mut(len).zip(shares.chunks_exact(len)) {
            // Short loops overlap more rows than one long one.
            for row in 0..len {
                eta[row] -= top[row];
                losses[row] -= shares[row] * eta[row];
            }
            eta.iter_mut().for_each(|gap| *gap = exp(*gap));
            for row in 0..len {
                rest[row] += if eta[row] == 1.0 { 0.0 } else { eta[row] };
                ties[row] += if eta[row] == 1.0 { 1.0 } else { 0.0 };
            }
        }
        let inverse = top;
        for row in 0..len {
            rest[row] += ties[row] - 1.0;
            let total = 1.0 + rest[row];
            inverse[row] = 1.0 / total;
            // The second term restores what rounding the total lost.
            losses[row] += ln(total) + (rest[row] - (total - 1.0)) * inverse[row];
        }
        let classes = eta.rchunks_exact(len).zip(shares.rchunks_exact(len));
        for (scores, (odds, shares)) in scores.rchunks_exact_mut(len).zip(classes) {
            for row in 0..len {
                let if_likeliest = rest[row].mul_add(inverse[row], shares[row] - 1.0);
                let otherwise = odds[row].mul_add(-inverse[row], shares[row]);
                scores[row] =
                    weights[row] * if odds[row] == 1.0 { if_likeliest } else { otherwise };
            }
        }
        for odds in eta.chunks_exact_mut(len) {
            odds.iter_mut().zip(&*inverse).for_each(|(odds, inverse)| *odds *= inverse);
        }
    });
    dot(losses, weights)
}

pub(super) fn pair_weights((a, b): (usize, Option<usize>), information: &[f64], out: &mut [f64]) {
    let len = out.len();
    let [first, second] = [a + 1, b.map_or(0, |b| b + 1)].map(|class| &information[class * len..]);
    vectorized!(for ((out, first), second) in out.iter_mut().zip(first).zip(second) {
        *out = first * second;
    })
}

/// For each class, the linear predictor of the row's own class less that one's.
pub(super) fn margins(rows: Outcomes, eta: &[f64], out: &mut [f64]) {
    let len = rows.codes.len();
    let (own, others) = out.split_at_mut(len);
    let (first_shares, other_shares) = rows.shares.split_at(len);
    let signed = |margin: f64, share: f64| if share > 0.0 { -margin.abs() } else { margin };
    own.fill(0.0);
    vectorized!({
        for (class, eta) in (1..).zip(eta.chunks_exact(len)) {
            let (own, eta, codes) = (&mut own[..len], &eta[..len], &rows.codes[..len]);
            for row in 0..len {
                own[row] = select(codes[row] == class, eta[row], own[row]);
            }
        }
        let classes = eta.chunks_exact(len).zip(other_shares.chunks_exact(len));
        for (out, (eta, shares)) in others.chunks_exact_mut(len).zip(classes) {
            (0..len).for_each(|row| out[row] = signed(own[row] - eta[row], shares[row]));
        }
        own.iter_mut().zip(first_shares).for_each(|(own, &share)| *own = signed(*own, share));
    })
}
