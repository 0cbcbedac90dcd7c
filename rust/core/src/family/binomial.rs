//! The binomial family: from each row's η to its loss, score and information.

use serde::{Deserialize, Serialize};

use super::link::{Link, Point, for_link, lesser_odds, logit};
use crate::linalg::dot;
use crate::linalg::simd::math::sum_of_ln_1p;
use crate::vectorized;

/// A row far on the wrong side keeps this much curvature for each unit of its pull, so that a
/// column of such rows still gets a step back.
pub(super) const LEAST_CURVATURE: f64 = 1e-30;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Information {
    /// Converges quadratically under every link.
    Observed,
    /// Gives R's covariance. For the logit, the two are the same.
    Expected,
}

/// The rows' total loss. Each row's weighted score and information are written out, and its η is
/// overwritten.
pub(crate) fn weigh_rows(
    link: Link,
    kind: Information,
    (y, weights): (&[f64], &[f64]),
    eta: &mut [f64],
    score: &mut [f64],
    information: &mut [f64],
) -> f64 {
    let is_unweighted = || vectorized!(weights.iter().fold(true, |all, &w| all & (w * w == w)));
    if link == Link::Logit && is_unweighted() {
        return vectorized!(weigh_plain_rows(kind, (y, weights), eta, score, information));
    }
    let rows = eta.iter_mut().zip(y).zip(weights).zip(score).zip(information);
    for_link!(link, |link| for ((((eta, &y), &weight), score), information) in rows {
        let at = link.at(*eta);
        (*eta, (*score, *information)) = (at.loss(y), slopes(link, kind, at, y, weight));
    });
    dot(eta, weights)
}

/// For the logit, and weights of 0 or 1. The loss is then a hinge plus ln(1 + odds), and a sum of
/// those needs few logarithms.
#[inline(always)]
fn weigh_plain_rows(
    kind: Information,
    (y, weights): (&[f64], &[f64]),
    eta: &mut [f64],
    score: &mut [f64],
    information: &mut [f64],
) -> f64 {
    // Two short loops overlap more rows than one long one.
    let odds = &mut score[..eta.len()];
    for ((odds, &eta), weight) in odds.iter_mut().zip(&*eta).zip(weights) {
        *odds = weight * lesser_odds(eta);
    }
    let loss = sum_of_hinges(y, weights, eta) + sum_of_ln_1p(odds);
    for ((((&eta, &y), &weight), score), information) in
        eta.iter().zip(y).zip(weights).zip(score).zip(information)
    {
        (*score, *information) = slopes(Link::Logit, kind, logit(eta, *score), y, weight);
    }
    loss
}

/// A row's weighted score and information.
#[inline(always)]
fn slopes(link: Link, kind: Information, at: Point, y: f64, weight: f64) -> (f64, f64) {
    let (observed, least) = (kind == Information::Observed, LEAST_CURVATURE * at.score(y).abs());
    let curvature = match observed && link != Link::Logit {
        true => at.observed_information(y),
        false => at.expected_information(),
    };
    (weight * at.score(y), weight * if observed & (curvature < least) { least } else { curvature })
}

#[inline(always)]
fn sum_of_hinges(y: &[f64], weights: &[f64], eta: &[f64]) -> f64 {
    let hinge = |y: f64, weight: f64, eta: f64| weight * eta * if eta > 0.0 { 1.0 - y } else { -y };
    let [(y, y_rest), (weights, weights_rest), (eta, eta_rest)] =
        [y, weights, eta].map(|values| values[..eta.len()].as_chunks::<8>());
    let mut sums = [0.0; 8];
    for ((y, weights), eta) in y.iter().zip(weights).zip(eta) {
        for k in 0..8 {
            sums[k] += hinge(y[k], weights[k], eta[k]);
        }
    }
    let rest = (0..eta_rest.len()).map(|k| hinge(y_rest[k], weights_rest[k], eta_rest[k]));
    rest.fold(sums.iter().sum(), |sum, hinge| sum + hinge)
}

/// How far `eta` lies on the side of the row's own class.
#[inline(always)]
pub(crate) fn margin(y: f64, eta: f64) -> f64 {
    let mixed = if y == 0.0 { -eta } else { -eta.abs() };
    if y == 1.0 { eta } else { mixed }
}

pub(super) fn margins(y: &[f64], eta: &[f64], out: &mut [f64]) {
    vectorized!(for ((out, &y), &eta) in out.iter_mut().zip(y).zip(eta) {
        *out = margin(y, eta);
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unweighted_rows_have_half_the_loss_of_rows_of_weight_two() {
        for (len, reach, shift) in [(1, 1.0, 0.0), (2051, 9.0, 0.0), (300, 5.0, 600.0)] {
            let y: Vec<f64> = (0..len).map(|i| [0.0, 1.0, 1.0][i % 3]).collect();
            let loss = |weight: f64| {
                let eta = |i: usize| reach * (i as f64).cos() + shift * (y[i] - 0.5);
                let weights: Vec<f64> = (0..len).map(|i| weight * f64::from(i % 7 != 5)).collect();
                let [eta, score, information] =
                    &mut [(); 3].map(|()| Vec::from_iter((0..len).map(eta)));
                weigh_rows(
                    Link::Logit,
                    Information::Observed,
                    (&y, &weights),
                    eta,
                    score,
                    information,
                )
            };
            assert!((loss(2.0) / loss(1.0) - 2.0).abs() < 1e-13, "{len}");
        }
    }
}
