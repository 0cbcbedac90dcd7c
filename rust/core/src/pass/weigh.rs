//! The link, applied to rows: from each η to the row's loss, score and information.

use std::array::from_fn;

use serde::{Deserialize, Serialize};

use crate::link::{Link, Point, for_link};
use crate::simd::Level;
use crate::simd::math::{exp, sum_of_ln_1p};
use crate::vectorized;

/// A row far on the wrong side keeps this much curvature for each unit of its pull, so that a
/// column of such rows still gets a step back.
const LEAST_CURVATURE: f64 = 1e-30;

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
    let rows = Rows { kind, y, weights, score, information };
    let is_unweighted = || vectorized!(weights.iter().fold(true, |all, &w| all & (w * w == w)));
    if link == Link::Logit && is_unweighted() {
        // The logit's loss is a hinge plus ln(1 + odds), and a sum of those needs few logarithms.
        return vectorized!({
            let hinges = sum_of_hinges(y, weights, eta);
            rows.weigh(
                Link::Logit,
                eta,
                #[inline(always)]
                |_, eta, _, weight| weight * exp(-eta.abs()),
            );
            hinges + sum_of_ln_1p(eta)
        });
    }
    for_link!(link, |link| rows.weigh(link, eta, |at, _, y, _| at.loss(y)));
    Level::current().dot(eta, weights)
}

struct Rows<'a> {
    kind: Information,
    y: &'a [f64],
    weights: &'a [f64],
    score: &'a mut [f64],
    information: &'a mut [f64],
}

impl Rows<'_> {
    /// Each η is replaced by what `keep` makes of the link there, the η, the response and the weight.
    #[inline(always)]
    fn weigh(self, link: Link, eta: &mut [f64], keep: impl Fn(Point, f64, f64, f64) -> f64) {
        let observed = self.kind == Information::Observed;
        for ((((eta, &y), &weight), score), information) in
            eta.iter_mut().zip(self.y).zip(self.weights).zip(self.score).zip(self.information)
        {
            let at = link.at(*eta);
            let least = LEAST_CURVATURE * at.score(y).abs();
            let curvature = match observed && link != Link::Logit {
                true => at.observed_information(y),
                false => at.expected_information(),
            };
            (*eta, *score) = (keep(at, *eta, y, weight), weight * at.score(y));
            *information = weight * if observed & (curvature < least) { least } else { curvature };
        }
    }
}

#[inline(always)]
fn sum_of_hinges(y: &[f64], weights: &[f64], eta: &[f64]) -> f64 {
    let hinge = |y: f64, weight: f64, eta: f64| weight * eta * if eta > 0.0 { 1.0 - y } else { -y };
    let [(y, y_rest), (weights, weights_rest), (eta, eta_rest)] =
        [y, weights, eta].map(|values| values[..eta.len()].as_chunks::<8>());
    let mut sums = [0.0; 8];
    for ((y, weights), eta) in y.iter().zip(weights).zip(eta) {
        sums = from_fn(|k| sums[k] + hinge(y[k], weights[k], eta[k]));
    }
    let rest = (0..eta_rest.len()).map(|k| hinge(y_rest[k], weights_rest[k], eta_rest[k]));
    sums.into_iter().chain(rest).sum()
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
