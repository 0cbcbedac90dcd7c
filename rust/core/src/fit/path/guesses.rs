//! Steps that are guessed from a preconditioner and earlier steps (limited-memory BFGS).
//!
//! A guess takes one pass, where a Newton step by conjugate gradients takes several.

use super::loss::Subproblem;
use super::preconditioner::Preconditioner;
use crate::Result;
use crate::fit::curvature::{Secant, Secants};
use crate::linalg::add_scaled;
use crate::runtime::pool::Workers;

/// This many of the latest steps and products correct the preconditioner.
pub(super) const KEPT_SECANTS: usize = 8;
/// Guesses are good enough while two steps shrink the squared residual to this share.
const QUICK: f64 = 0.6;

/// What the steps at one penalty have shown.
#[derive(Default)]
pub(super) struct Guesses {
    secants: Secants,
    /// The last step's origin, and the residual there.
    origin: Option<(Vec<f64>, Vec<f64>)>,
    /// The squared residual before each step.
    sizes: Vec<f64>,
    /// Whether the last step was a guess, and whether any guess has had to be shortened.
    pub was_taken: bool,
    pub has_overshot: bool,
}

impl Guesses {
    /// Learns from the step that led to `origin`.
    pub fn arrive(&mut self, origin: &[f64], residual: &[f64], workers: &Workers) {
        let last = self.origin.replace((origin.to_vec(), residual.to_vec()));
        if let Some((mut step, mut fall)) = last {
            step.iter_mut().zip(origin).for_each(|(from, to)| *from = to - *from);
            add_scaled(&mut fall, -1.0, residual);
            self.keep(Secant::new(step, fall), workers);
        }
    }

    pub fn keep(&mut self, secants: impl IntoIterator<Item = Secant>, workers: &Workers) {
        secants.into_iter().for_each(|own| self.secants.push(own, KEPT_SECANTS, workers));
    }

    /// For a Hessian that may be about to change beyond recognition.
    pub fn forget(&mut self) {
        self.secants.clear();
        self.origin = None;
    }

    pub fn step(
        &self,
        inverse: &Preconditioner,
        residual: &[f64],
        workers: &Workers,
    ) -> Result<Vec<f64>> {
        self.secants.solve(residual, workers, |rest| Ok(inverse.times(rest)))
    }

    /// Decides whether to take a guess as it is. `size` is its product with the residual.
    pub fn take(&mut self, size: f64, problem: &Subproblem, knows_correlations: bool) -> bool {
        // Without correlations or secants, a guess can be far too long.
        let is_scaled =
            (knows_correlations || !self.secants.is_empty()) && size < problem.objective;
        let is_quick = self.sizes.iter().nth_back(1).is_none_or(|earlier| size < QUICK * earlier);
        self.sizes.push(size);
        // A short guess does not show that the minimum is near.
        self.was_taken = is_scaled && is_quick && !self.has_overshot && !problem.could_end(size);
        self.was_taken
    }
}
