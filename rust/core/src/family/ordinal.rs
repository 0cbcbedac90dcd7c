//! The cumulative link model: a row's probability is F(u) − F(l), where u and l are the thresholds
//! above and below its class, less its linear predictor.
//!
//! That difference cancels in the tails, so it is taken as F(u) (1 − F(l)) (1 − e⁻ᵗ), where t is
//! the difference of the log odds at u and at l. The first two factors are binomial likelihoods.
//! A row's information is a sum of weights on u², l² and (u − l)².

use super::binomial::LEAST_CURVATURE;
use super::link::{Link, Point, for_link};
use super::{Derivatives, Outcomes};
use crate::linalg::dot;
use crate::linalg::simd::math::{exp, exp_m1, ln};
use crate::vectorized;

/// The scores are for η and the thresholds above and below. The information is the three weights.
pub(super) fn weigh(
    link: Link,
    rows: Outcomes,
    eta: &mut [f64],
    thresholds: &[f64],
    out: &mut Derivatives,
) -> f64 {
    let len = eta.len();
    margins(rows.codes, eta, thresholds, out.information);
    // A bound that the row lacks, or that is separated, is infinitely far away.
    vectorized!(for (margin, &weight) in out.information.iter_mut().zip(rows.margin_weights) {
        *margin = if weight == 0.0 { f64::INFINITY } else { *margin };
    });
    let ([for_eta, for_upper, for_lower], [upper, lower, gap]) =
        (thirds(out.scores), thirds(out.information));
    let (weights, losses) = (&rows.weights[..len], eta);
    for_link!(link, |link| for index in 0..len {
        let (row, weight) = (Row::new(link, upper[index], -lower[index]), weights[index]);
        losses[index] = row.loss;
        for_upper[index] = weight * row.upper_pull;
        for_lower[index] = -weight * row.lower_pull;
        for_eta[index] = weight * (row.lower_pull - row.upper_pull);
        upper[index] = weight * row.upper_weight;
        lower[index] = weight * row.lower_weight;
        gap[index] = weight * row.gap_weight;
    });
    dot(losses, weights)
}

#[inline(always)]
fn thirds(lines: &mut [f64]) -> [&mut [f64]; 3] {
    let len = lines.len() / 3;
    let (first, rest) = lines.split_at_mut(len);
    let (second, third) = rest.split_at_mut(len);
    [first, second, third]
}

/// One row's loss, the sizes of its first derivatives, and its information.
struct Row {
    loss: f64,
    upper_pull: f64,
    lower_pull: f64,
    upper_weight: f64,
    lower_weight: f64,
    gap_weight: f64,
}

impl Row {
    #[inline(always)]
    fn new(link: Link, upper: f64, lower: f64) -> Self {
        let (u, l) = (link.at(upper), link.at(lower));
        let ([u_odds, u_slope, u_bend], [l_odds, l_slope, l_bend]) =
            (log_odds(link, upper, u), log_odds(link, lower, l));
        let gap = u_odds - l_odds;
        // Thresholds out of order make the loss infinite, and must leave the rest finite.
        let is_ordered = gap > 1e-100;
        let gap = if is_ordered { gap } else { 1.0 };
        let share = -exp_m1(-gap);
        let pull = exp(-gap) / share;
        let curvature = pull * (1.0 + pull);
        let (upper_pull, lower_pull) =
            (u.event.pull + pull * u_slope, l.other.pull + pull * l_slope);
        let spread = curvature * (u_slope - l_slope);
        let (upper_weight, lower_weight) = match link {
            Link::Logit => (0.0, 0.0),
            _ => (spread * u_slope - pull * u_bend, pull * l_bend - spread * l_slope),
        };
        Self {
            loss: if is_ordered { u.event.loss + l.other.loss - ln(share) } else { f64::INFINITY },
            upper_pull,
            lower_pull,
            upper_weight: upper_weight + u.event.pull.mul_add(LEAST_CURVATURE, u.event.curvature),
            lower_weight: lower_weight + l.other.pull.mul_add(LEAST_CURVATURE, l.other.curvature),
            gap_weight: curvature * u_slope * l_slope,
        }
    }
}

/// The log odds of F at `value`, and their first two derivatives.
#[inline(always)]
fn log_odds(link: Link, value: f64, Point { event, other }: Point) -> [f64; 3] {
    match link {
        Link::Logit => [value, 1.0, 0.0],
        _ => [other.loss - event.loss, event.pull + other.pull, other.curvature - event.curvature],
    }
}

/// The information of η alone, which moves u and l together.
pub(super) fn slope_weights(information: &[f64], out: &mut [f64]) {
    let (upper, lower) = information.split_at(out.len());
    vectorized!(for ((out, upper), lower) in out.iter_mut().zip(upper).zip(lower) {
        *out = upper + lower;
    })
}

pub(super) fn times_information(
    codes: &[u32],
    information: &[f64],
    eta: &[f64],
    thresholds: &[f64],
    out: &mut [f64],
) {
    let len = eta.len();
    margins(codes, eta, thresholds, &mut out[len..]);
    let [for_eta, upper, lower] = thirds(out);
    for row in 0..len {
        let gap = information[2 * len + row] * (upper[row] + lower[row]);
        let (up, down) = (information[row] * upper[row], information[len + row] * lower[row]);
        (for_eta[row], upper[row], lower[row]) = (down - up, up + gap, -down - gap);
    }
}

/// The lines u and −l. Where a row lacks one, the nearest threshold stands in.
pub(super) fn margins(codes: &[u32], eta: &[f64], thresholds: &[f64], out: &mut [f64]) {
    let (upper, lower) = out.split_at_mut(eta.len());
    let Some(last) = thresholds.len().checked_sub(1) else { return };
    for (((upper, lower), eta), &code) in upper.iter_mut().zip(lower).zip(eta).zip(codes) {
        *upper = thresholds[(code as usize).min(last)] - eta;
        *lower = eta - thresholds[(code.saturating_sub(1) as usize).min(last)];
    }
}

/// The thresholds that fit classes of these total weights.
pub(super) fn null_thresholds(link: Link, class_weights: &[f64]) -> Vec<f64> {
    let (total, mut below) = (class_weights.iter().sum::<f64>(), 0.0);
    let shares = class_weights[..class_weights.len() - 1].iter().map(|weight| {
        below += weight;
        below / total
    });
    shares.map(|share| link.quantile(share.min(1.0 - f64::EPSILON))).collect()
}

/// Moves increasing thresholds so that the `anchors`, in ascending order of position, take their
/// given values. The others stay in order if those are.
pub(crate) fn anchor(thresholds: &mut [f64], anchors: &[(usize, f64)]) {
    let shifts: Vec<(f64, f64)> =
        anchors.iter().map(|&(at, value)| (thresholds[at], value - thresholds[at])).collect();
    for threshold in thresholds {
        let next = shifts.partition_point(|(from, _)| *from < *threshold);
        *threshold += match (shifts[..next].last(), shifts.get(next)) {
            (Some((low, before)), Some((high, after))) => {
                before + (after - before) * (*threshold - low) / (high - low)
            }
            (Some((_, shift)), None) | (None, Some((_, shift))) => *shift,
            (None, None) => 0.0,
        };
    }
}

/// The largest relative change that `step` makes to the information of a gap between thresholds,
/// which for a narrow gap goes with its inverse square.
pub(crate) fn largest_gap_change(thresholds: &[f64], step: &[f64]) -> f64 {
    let gaps = thresholds.windows(2).zip(step.windows(2));
    2.0 * gaps.map(|(at, by)| ((by[1] - by[0]) / (at[1] - at[0])).abs()).fold(0.0, f64::max)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_matches_the_plain_formula_and_its_finite_differences() {
        let (h, infinity) = (1e-5, f64::INFINITY);
        let bounds = [(0.3, -0.4), (2.0, 1.9), (-3.0, -5.0), (infinity, 0.5), (-1.0, -infinity)];
        for link in [Link::Logit, Link::Probit, Link::Cloglog] {
            for (u, l) in bounds {
                let at = |du: f64, dl: f64| Row::new(link, u + du, l + dl);
                let slope = |of: fn(Row) -> f64, du: f64, dl: f64| {
                    (of(at(du, dl)) - of(at(-du, -dl))) / (2.0 * h)
                };
                let row = at(0.0, 0.0);
                let pairs = [
                    (row.loss, -(link.probability(u) - link.probability(l)).ln()),
                    (row.upper_pull, -slope(|row| row.loss, h, 0.0)),
                    (row.lower_pull, slope(|row| row.loss, 0.0, h)),
                    (row.gap_weight, slope(|row| row.upper_pull, 0.0, h)),
                    (row.upper_weight, -slope(|row| row.upper_pull, h, h)),
                    (row.lower_weight, slope(|row| row.lower_pull, h, h)),
                ];
                for (ours, plain) in pairs {
                    assert!((ours - plain).abs() < 1e-6 * (1.0 + plain.abs()), "{link:?} {u} {l}");
                }
            }
        }
    }
}
