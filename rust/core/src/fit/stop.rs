//! When Newton's method may stop, and when it needs the information again.

use super::line_search::Taken;
use super::objective::Point;
use crate::linalg::dot;

/// How far a linear predictor may be from where the covariance was taken. Standard errors are then
/// off by at most half this share.
const MOST_DRIFT: f64 = 1e-3;
/// The error that may remain in the coefficients, in standard errors.
const MOST_ERROR: f64 = 5e-5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rule {
    /// Stop once the next step is short. It suits any objective.
    ShortStep,
    /// Stop where R's `glm` does, provided that the error is within bounds there.
    AsR,
    /// Stop once the next step, which the caller then adds without evaluating it, is sure to bring
    /// the error within bounds. The objective must be exact, and report its steps' movement.
    LookAhead { information_is_cheap: bool },
}

pub(crate) struct Stop {
    pub rule: Rule,
    pub max_iterations: usize,
    /// R's bound on the relative change in the deviance.
    tolerance: f64,
    /// In standard errors.
    most_error: f64,
    last: Option<LastStep>,
}

#[derive(Clone, Copy)]
struct LastStep {
    deviance_before: f64,
    /// In standard errors.
    length: f64,
    /// The largest change of a linear predictor.
    moved: f64,
    /// A bound on the next step, as a share of this one.
    contraction: f64,
}

/// A step's length in standard errors. Its square is the fall in deviance that it promises.
fn length(from: &Point, step: &[f64]) -> f64 {
    let square = dot(step, &from.gradient);
    if square < 0.0 { 0.0 } else { square.sqrt() }
}

impl Stop {
    /// `row_weight` is the rows' mean weight. Tiny weights make standard errors huge, which must
    /// not loosen the bound.
    pub fn new(rule: Rule, tolerance: f64, row_weight: f64, max_iterations: usize) -> Self {
        let most_error = MOST_ERROR * row_weight.min(1.0).sqrt();
        Self { rule, max_iterations, tolerance, most_error, last: None }
    }

    /// Stops when the next step would be no longer than this, in standard errors.
    pub fn at_step_length(length: f64, max_iterations: usize) -> Self {
        Self { most_error: length, ..Self::new(Rule::ShortStep, 0.0, 1.0, max_iterations) }
    }

    /// Forgets the steps so far, because the objective has changed.
    pub fn restart(&mut self) {
        self.last = None;
        if self.rule == Rule::AsR {
            self.rule = Rule::LookAhead { information_is_cheap: true };
        }
    }

    /// Notes a step that was solved for with information that had drifted by `drift`.
    pub fn record(&mut self, from: &Point, taken: &Taken, drift: f64) {
        let (share, moved) = (taken.share, taken.point.movement.largest);
        // A weight changes no faster than η does, so Newton's error is within half its move.
        let contraction = if share < 1.0 { 1.0 / share } else { (drift + moved / 2.0).min(1.0) };
        let length = length(from, &taken.step) * share.sqrt();
        self.last = Some(LastStep { deviance_before: from.deviance, length, moved, contraction });
    }

    /// `step` is the next one, and `most_move` bounds what it does to any linear predictor.
    pub fn has_converged(
        &self,
        at: &Point,
        step: &[f64],
        drift: f64,
        most_move: Option<f64>,
    ) -> bool {
        let length = length(at, step);
        if self.rule == Rule::ShortStep {
            return length <= self.most_error;
        }
        let Some(last) = self.last else { return false };
        // Beside a huge outlier the deviance stalls while that row still moves, so rows are
        // watched too.
        let next_move = last.moved * last.contraction.max((length / last.length).min(10.0));
        let drift = drift + most_move.unwrap_or(next_move);
        let (change, error) = match self.rule {
            Rule::AsR => ((last.deviance_before - at.deviance).abs(), length),
            _ => ((length * drift).powi(2), length * drift),
        };
        change < self.tolerance * (at.deviance.abs() + 0.1)
            && error <= self.most_error
            && drift <= MOST_DRIFT
    }

    /// Whether to take the information at the end of `step`.
    pub fn wants_information(&self, from: &Point, step: &[f64], drift: f64) -> bool {
        let Rule::LookAhead { information_is_cheap } = self.rule else { return true };
        let Some(last) = self.last else { return information_is_cheap };
        let rate = length(from, step) / last.length;
        let next_move = last.moved * rate;
        if drift + 2.0 * next_move <= MOST_DRIFT && rate < 0.5 {
            return false;
        }
        // Costly information is taken when steps stop shrinking, and once near enough to be the last.
        information_is_cheap || rate.is_nan() || rate > 0.6 || next_move * rate <= MOST_DRIFT / 2.0
    }
}
