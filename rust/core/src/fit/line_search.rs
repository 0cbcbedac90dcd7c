//! Step control: a step is shortened until it lowers the deviance.

use super::objective::Point;
use crate::linalg::{add_scaled, dot};
use crate::{Error, Result};

const MOST_TRIALS: usize = 60;
/// The share of a deviance that rounding can change.
const ROUNDING: f64 = 1e-12;

/// The part of a step that was accepted.
pub(crate) struct Taken {
    pub step: Vec<f64>,
    /// Its length, as a share of the proposed step's.
    pub share: f64,
    /// Where it ended, which is the last point evaluated.
    pub point: Point,
}

/// Takes as much of `step` as lowers the deviance. `evaluate` gets the trial coefficients and the
/// step to them. `is_concave` says that the objective is, and that points hold its whole gradient.
pub(crate) fn line_search(
    from: &Point,
    mut step: Vec<f64>,
    is_concave: bool,
    mut evaluate: impl FnMut(Vec<f64>, &[f64]) -> Result<Point>,
) -> Result<Taken> {
    let allowed = from.deviance + ROUNDING * (from.deviance.abs() + from.cancelled);
    let mut share = 1.0;
    for _ in 0..MOST_TRIALS {
        let mut coefficients = from.coefficients.clone();
        add_scaled(&mut coefficients, 1.0, &step);
        let point = evaluate(coefficients, &step)?;
        // A concave function whose slope still points onward has risen, even where the rise is
        // lost in rounding.
        let points_onward = || is_concave && dot(&step, &point.gradient) >= 0.0;
        let improved = point.deviance.is_finite() && (point.deviance <= allowed || points_onward());
        if improved && !point.movement.is_reckless() {
            return Ok(Taken { step, share, point });
        }
        let shrink = point.movement.shortening();
        step.iter_mut().for_each(|value| *value *= shrink);
        share *= shrink;
    }
    Err(Error::Convergence("no step lowers the deviance: check the offset and the start".into()))
}
