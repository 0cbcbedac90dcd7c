//! Links: from a row's linear predictor η to its probability, loss and derivatives.

use std::f64::consts::PI;

use serde::{Deserialize, Serialize};

use crate::linalg::simd::math::{exp, exp_m1, ln, ln_1p, scaled_normal_tail};
use crate::vectorized;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Link {
    #[default]
    Logit,
    Probit,
    Cloglog,
}

/// One outcome's probability at some η. Each outcome is computed on its own, so that a
/// probability near 1 does not cost its complement any digits.
#[derive(Debug, Clone, Copy)]
pub struct Outcome {
    pub probability: f64,
    /// Minus the log of the probability.
    pub loss: f64,
    /// The size of the loss's derivative in η.
    pub pull: f64,
    /// The loss's second derivative in η.
    pub curvature: f64,
}

/// Both outcomes at some η.
#[derive(Debug, Clone, Copy)]
pub struct Point {
    pub event: Outcome,
    pub other: Outcome,
}

impl Point {
    /// Minus the log likelihood of one trial, where `y` is the share of events.
    #[inline(always)]
    pub fn loss(self, y: f64) -> f64 {
        y * self.event.loss + (1.0 - y) * self.other.loss
    }

    /// The log likelihood's derivative in η.
    #[inline(always)]
    pub fn score(self, y: f64) -> f64 {
        y * self.event.pull - (1.0 - y) * self.other.pull
    }

    #[inline(always)]
    pub fn observed_information(self, y: f64) -> f64 {
        y * self.event.curvature + (1.0 - y) * self.other.curvature
    }

    /// The working weight of IRLS.
    #[inline(always)]
    pub fn expected_information(self) -> f64 {
        self.event.pull * self.other.pull
    }

    /// The working weight's derivative in η.
    #[inline(always)]
    pub fn expected_information_slope(self) -> f64 {
        self.event.pull * self.other.curvature - self.event.curvature * self.other.pull
    }

    /// The probability's derivative in η.
    #[inline(always)]
    pub fn density(self) -> f64 {
        self.event.probability * self.event.pull
    }
}

/// A function of η that callers can ask for by name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Term {
    Probability,
    /// One minus the probability.
    Complement,
    /// The probability's first derivative.
    Density,
    /// Its second.
    DensitySlope,
    /// The working weight.
    Information,
    /// Minus the log of the probability.
    EventLoss,
    /// Minus the log of the complement.
    OtherLoss,
}

/// Evaluates a vectorised body once for each link, with the link a constant in it.
macro_rules! for_link {
    ($link:expr, |$constant:ident| $body:expr) => {
        $crate::family::link::for_link!(@arms $link, $constant, $body, Logit Probit Cloglog)
    };
    (@arms $link:expr, $constant:ident, $body:expr, $($name:ident)*) => {
        match $link {
            $($crate::family::link::Link::$name => $crate::vectorized!({
                let $constant = $crate::family::link::Link::$name;
                $body
            }),)*
        }
    };
}
pub(crate) use for_link;

impl Link {
    /// Inlined, so that a loop pays only for the parts that it reads.
    #[inline(always)]
    pub fn at(self, eta: f64) -> Point {
        match self {
            Link::Logit => logit(eta, lesser_odds(eta)),
            Link::Probit => probit(eta),
            Link::Cloglog => cloglog(eta),
        }
    }

    /// The derivative in η of [`Point::observed_information`], which is the loss's third.
    #[inline(always)]
    pub fn observed_information_slope(self, eta: f64, y: f64) -> f64 {
        let Point { event, other } = self.at(eta);
        let (of_event, of_other) = match self {
            Link::Logit => return event.curvature * (other.probability - event.probability),
            // Far out these terms cancel, and their true sum is below 1e-8.
            Link::Probit if eta.abs() > 600.0 => (0.0, 0.0),
            Link::Probit => (
                event.pull - event.curvature * (2.0 * event.pull + eta),
                other.curvature * (2.0 * other.pull - eta) - other.pull,
            ),
            Link::Cloglog => {
                let hazard = other.loss;
                (event.pull * hazard - event.curvature * (2.0 * event.pull + hazard - 1.0), hazard)
            }
        };
        y * of_event + (1.0 - y) * of_other
    }

    /// The event's probability. NaN stays NaN.
    #[inline]
    pub fn probability(self, eta: f64) -> f64 {
        vectorized!(self.at(eta).event.probability)
    }

    /// [`Link::probability`] of each value, in place, to the same bits.
    pub fn to_probabilities(self, values: &mut [f64]) {
        for_link!(self, |link| for value in values {
            *value = link.at(*value).event.probability;
        })
    }

    /// Replaces each η by a term's value there.
    pub fn to_terms(self, term: Term, values: &mut [f64]) {
        macro_rules! each {
            (|$at:ident| $value:expr) => {
                for_link!(self, |link| for value in values {
                    let $at = link.at(*value);
                    *value = $value;
                })
            };
        }
        match term {
            Term::Probability => self.to_probabilities(values),
            Term::Complement => each!(|at| at.other.probability),
            Term::Density => each!(|at| at.density()),
            Term::DensitySlope => {
                each!(|at| at.density() * at.event.pull - at.event.probability * at.event.curvature)
            }
            Term::Information => each!(|at| at.expected_information()),
            Term::EventLoss => each!(|at| at.event.loss),
            Term::OtherLoss => each!(|at| at.other.loss),
        }
    }

    /// The η at which the event has this probability, which is strictly between 0 and 1.
    pub fn quantile(self, probability: f64) -> f64 {
        let log_odds = probability.ln() - (-probability).ln_1p();
        match self {
            Link::Logit => log_odds,
            Link::Cloglog => (-(-probability).ln_1p()).ln(),
            // Newton's method on the log odds, which are smooth and convex on each side of 0.
            Link::Probit => {
                (0..10).fold(log_odds.signum() * (2.0 * log_odds.abs()).sqrt(), |eta, _| {
                    let Point { event, other } = probit(eta);
                    eta - (other.loss - event.loss - log_odds) / (event.pull + other.pull)
                })
            }
        }
    }
}

/// For the links that are symmetric about 0.
#[inline(always)]
fn by_sign(eta: f64, likely: Outcome, unlikely: Outcome) -> Point {
    let pick = |positive: f64, negative: f64| if eta >= 0.0 { positive } else { negative };
    let outcome = |positive: Outcome, negative: Outcome| Outcome {
        probability: pick(positive.probability, negative.probability),
        loss: pick(positive.loss, negative.loss),
        pull: pick(positive.pull, negative.pull),
        curvature: pick(positive.curvature, negative.curvature),
    };
    Point { event: outcome(likely, unlikely), other: outcome(unlikely, likely) }
}

/// The odds of the less likely outcome under the logit.
#[inline(always)]
pub(crate) fn lesser_odds(eta: f64) -> f64 {
    exp(-eta.abs())
}

#[inline(always)]
pub(crate) fn logit(eta: f64, odds: f64) -> Point {
    let (high, loss) = (1.0 / (1.0 + odds), ln_1p(odds));
    let low = odds * high;
    let curvature = low * high;
    let likely = Outcome { probability: high, loss, pull: low, curvature };
    let unlikely = Outcome { probability: low, loss: loss + eta.abs(), pull: high, curvature };
    by_sign(eta, likely, unlikely)
}

#[inline(always)]
fn probit(eta: f64) -> Point {
    let peak = 1.0 / (2.0 * PI).sqrt();
    let z = eta.abs().clamp(0.0, 1e150);
    let (tail, bell) = (scaled_normal_tail(z), exp(-0.5 * z * z));
    let low = tail * bell;
    let (weak, strong) = (peak * bell / (1.0 - low), peak / tail);
    let likely = Outcome {
        probability: 1.0 - low,
        loss: -ln_1p(-low),
        pull: weak,
        curvature: weak * (weak + z),
    };
    // Far out, `strong - z` is lost to rounding, and the curvature has reached its limit.
    let curvature = if z > 1e4 { 1.0 } else { strong * (strong - z) };
    let unlikely =
        Outcome { probability: low, loss: 0.5 * z * z - ln(tail), pull: strong, curvature };
    by_sign(eta, likely, unlikely)
}

#[inline(always)]
fn cloglog(eta: f64) -> Point {
    // The cap keeps sums of the hazard finite.
    let hazard = exp(eta.clamp(f64::NEG_INFINITY, 300.0));
    let (probability, survival) = (-exp_m1(-hazard), exp(-hazard));
    let (loss, pull) = (-ln(probability), hazard * survival / probability);
    let loss = if survival < 0.5 { -ln_1p(-survival) } else { loss };
    // A small hazard is nearly the probability, and the exact forms cancel or divide by 0.
    let small = hazard < 1e-8;
    let event = Outcome {
        probability,
        loss: if small { 0.5 * hazard - eta } else { loss },
        pull: if small { 1.0 - 0.5 * hazard } else { pull },
        curvature: if small { 0.5 * hazard } else { pull * (pull + hazard - 1.0) },
    };
    Point {
        event,
        other: Outcome { probability: survival, loss: hazard, pull: hazard, curvature: hazard },
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::simd::Level;

    const LINKS: [Link; 3] = [Link::Logit, Link::Probit, Link::Cloglog];

    #[test]
    fn derivatives_match_finite_differences() {
        let h = 1e-5;
        for (link, eta) in
            LINKS.into_iter().flat_map(|l| (-60..30).map(move |i| (l, f64::from(i) / 9.0)))
        {
            let (below, at, above) = (link.at(eta - h), link.at(eta), link.at(eta + h));
            for y in [0.0, 0.3, 1.0] {
                let score = (below.loss(y) - above.loss(y)) / (2.0 * h);
                let information = (below.score(y) - above.score(y)) / (2.0 * h);
                assert!((score / at.score(y) - 1.0).abs() < 1e-6, "{link:?} {eta} {y}");
                assert!((information / at.observed_information(y) - 1.0).abs() < 1e-6);
            }
        }
    }

    #[test]
    fn the_quantile_inverts_the_probability() {
        for link in LINKS {
            for probability in [1e-300, 1e-9, 0.01, 0.25, 0.5, 0.75, 1.0 - 1e-9] {
                let back = link.probability(link.quantile(probability));
                assert!((back / probability - 1.0).abs() < 1e-12, "{link:?} {probability}");
            }
        }
    }

    #[test]
    fn extreme_predictors_give_finite_terms_and_nan_stays_nan() {
        for link in LINKS {
            assert!(link.probability(f64::NAN).is_nan());
            assert_eq!(
                [f64::NEG_INFINITY, f64::INFINITY].map(|eta| link.probability(eta)),
                [0.0, 1.0]
            );
            for (eta, y) in [(-1e200, 0.0), (-1e9, 1.0), (1e9, 0.0), (1e200, 1.0)] {
                let at = link.at(eta);
                assert!((at.loss(y) + at.score(y) + at.observed_information(y)).is_finite());
            }
        }
    }

    #[test]
    fn every_level_gives_the_same_bits() {
        let etas: Vec<f64> = (-500..500).map(|i| f64::from(i) / 13.0).collect();
        for link in LINKS {
            let terms = |level: Level| {
                let mut terms = etas.clone();
                level.run(
                    #[inline(always)]
                    || {
                        for term in &mut terms {
                            *term = link.at(*term).loss(0.25) + link.at(*term).score(0.25);
                        }
                    },
                );
                terms
            };
            let all: Vec<_> = Level::available().into_iter().map(terms).collect();
            assert!(all.windows(2).all(|pair| pair[0] == pair[1]));
        }
    }
}
