//! What Newton's method needs to know about the function that it maximises.

use crate::Result;
use crate::linalg::Factorised;
use crate::pass::Movement;

/// An objective's value and gradient at some coefficients.
#[derive(Debug, Clone, Default)]
pub(crate) struct Point {
    pub coefficients: Vec<f64>,
    /// −2 times the objective, plus any constant. It is infinite outside the objective's domain.
    pub deviance: f64,
    /// The gradient of the objective itself, as a score is of a log likelihood.
    pub gradient: Vec<f64>,
    /// What the step to this point did to the linear predictors. The default reports nothing.
    pub movement: Movement,
    /// The size of any terms that cancelled in the deviance, which add to its rounding error.
    pub cancelled: f64,
}

/// A factorised information matrix, or any other way to solve a system with one.
pub(crate) trait Solve {
    /// The inverse information times `vector`, with 0 for each coefficient that is held fixed.
    fn solve(&self, vector: &[f64]) -> Result<Vec<f64>>;
}

impl<F: Factorised> Solve for F {
    fn solve(&self, vector: &[f64]) -> Result<Vec<f64>> {
        Ok(Factorised::solve(self, vector))
    }
}

/// A log likelihood, perhaps penalised or approximate.
///
/// Every method but [`Objective::evaluate`] is about the point that was evaluated last, so an
/// objective may keep whatever it computed there.
pub(crate) trait Objective {
    type Factor: Solve;

    /// Whether the objective is concave and its information is exactly minus its Hessian. If
    /// not, BFGS updates supply the missing curvature.
    const IS_EXACT: bool = false;

    /// The value and gradient, and the information too if it is asked for or costs nothing.
    /// `step` is the one that led to these coefficients.
    fn evaluate(
        &mut self,
        coefficients: Vec<f64>,
        step: Option<&[f64]>,
        with_information: bool,
    ) -> Result<Point>;

    /// Factorises the information, or gives `None` to go on with the last factor. An objective
    /// that changes its basis to do so rewrites `point` in the new one.
    fn factorise(&mut self, point: &mut Point) -> Result<Option<Self::Factor>>;

    /// Learns that the line search accepted this step.
    fn accept(&mut self, _step: &[f64]) {}

    /// If the steps are heading for a maximum at infinity, becomes the objective's limit in that
    /// direction, and gives the point there with its information taken.
    fn take_limit(&mut self) -> Result<Option<Point>> {
        Ok(None)
    }

    /// A bound on how far `step` would move any linear predictor, if one is at hand.
    fn most_move(&self, _step: &[f64]) -> Option<f64> {
        None
    }
}
