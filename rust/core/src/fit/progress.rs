//! When Newton's method may stop, and when it needs a fresh Hessian.

use super::Options;
use super::problem::{Position, Problem};
use crate::family::link::Link;

/// How far a row's η may be from where the covariance was taken. Standard errors are then off by
/// at most half this share.
const MOST_DRIFT: f64 = 1e-3;
/// The error that may remain, in standard errors.
const MOST_ERROR: f64 = 5e-5;
/// Data up to this size follows R step by step.
const SMALL_ROWS: usize = 20_000;
const SMALL_COLUMNS: usize = 100;

#[derive(Clone, Copy)]
struct Step {
    deviance_before: f64,
    /// In standard errors.
    length: f64,
    /// The largest change of η.
    moved: f64,
    /// Bounds the next step as a share of this one.
    contraction: f64,
}

pub(crate) struct Progress {
    retraces_r: bool,
    tolerance: f64,
    /// Tiny weights make standard errors huge, and must not loosen the bound.
    most_error: f64,
    hessian_is_cheap: bool,
    last: Option<Step>,
}

impl Progress {
    pub fn new(problem: &Problem, at: &Position, options: &Options) -> Self {
        let totals = &problem.totals;
        let is_small = totals.rows <= SMALL_ROWS && at.basis.width() <= SMALL_COLUMNS;
        let is_plain =
            problem.link == Link::Logit && totals.weighted_rows == 0 && options.start.is_none();
        Self {
            retraces_r: is_small && is_plain,
            tolerance: options.tolerance,
            most_error: MOST_ERROR * (totals.weight / totals.rows as f64).min(1.0).sqrt(),
            hessian_is_cheap: problem.rows.hessian_cost(&at.basis) < 2.5,
            last: None,
        }
    }

    /// Whether to stop where R does, without the last small step that costs nothing.
    pub fn retraces_r(&self) -> bool {
        self.retraces_r
    }

    pub fn hessian_is_cheap(&self) -> bool {
        self.hessian_is_cheap
    }

    /// The likelihood has changed under the solver.
    pub fn restart(&mut self) {
        (self.last, self.retraces_r) = (None, false);
    }

    /// A `share` of a step was taken, with a Hessian that had drifted by `drift`.
    pub fn record(
        &mut self,
        deviance_before: f64,
        decrement: f64,
        share: f64,
        moved: f64,
        drift: f64,
    ) {
        // A weight changes no faster than η does, so Newton's error is within half its move.
        let contraction = if share < 1.0 { 1.0 / share } else { (drift + moved / 2.0).min(1.0) };
        self.last =
            Some(Step { deviance_before, length: share * decrement.sqrt(), moved, contraction });
    }

    /// `decrement` is the fall in deviance that the next step promises: its squared length.
    /// `most_move` bounds what that step does to any row.
    pub fn has_converged(
        &self,
        deviance: f64,
        decrement: f64,
        drift: f64,
        most_move: Option<f64>,
    ) -> bool {
        let Some(last) = self.last else { return false };
        let length = decrement.sqrt();
        // Beside a huge outlier the deviance stalls while that row still moves, so rows are watched too.
        let next_move = last.moved * last.contraction.max((length / last.length).min(10.0));
        let next_move = most_move.unwrap_or(next_move);
        let (change, error) = match self.retraces_r {
            true => ((last.deviance_before - deviance).abs(), length),
            false => (decrement * (drift + next_move).powi(2), length * (drift + next_move)),
        };
        change < self.tolerance * (deviance.abs() + 0.1)
            && error <= self.most_error
            && drift + next_move <= MOST_DRIFT
    }

    /// Whether the pass after the next step should take the Hessian too.
    pub fn wants_hessian(&self, decrement: f64, drift: f64) -> bool {
        let Some(last) = self.last.filter(|_| !self.retraces_r) else {
            return self.retraces_r || self.hessian_is_cheap;
        };
        let rate = decrement.sqrt() / last.length;
        let next_move = last.moved * rate;
        if drift + 2.0 * next_move <= MOST_DRIFT && rate < 0.5 {
            return false;
        }
        // A costly Hessian is taken when steps stop shrinking, and once near enough to be the last.
        self.hessian_is_cheap || rate.is_nan() || rate > 0.6 || next_move * rate <= MOST_DRIFT / 2.0
    }
}
