//! An information matrix that is reused after the point where it was taken.

use super::objective::{Point, Solve};
use crate::linalg::{add_scaled, dot};
use crate::{Result, vectorized};

/// After a step that moves a linear predictor further, old secants describe another function.
const LOCAL_MOVE: f64 = 0.3;

/// A step, and the fall in the gradient that it caused.
pub(crate) struct Secant {
    step: Vec<f64>,
    fall: Vec<f64>,
    /// Their product.
    curvature: f64,
}

impl Secant {
    /// `None` unless the curvature is positive, as BFGS needs.
    pub fn new(step: Vec<f64>, fall: Vec<f64>) -> Option<Self> {
        let curvature = dot(&step, &fall);
        (curvature > 0.0).then_some(Self { step, fall, curvature })
    }
}

/// A factorised information matrix, corrected by the steps since (limited-memory BFGS).
pub(crate) struct Curvature<F> {
    pub factor: F,
    /// The factor that this one replaced.
    pub previous: Option<F>,
    /// The information is this many times the factorised matrix.
    multiple: f64,
    /// The most that any linear predictor has moved since the information was taken. No weight,
    /// and so no variance, is off by a larger share than this.
    pub drift: f64,
    secants: Vec<Secant>,
}

impl<F: Solve> Curvature<F> {
    /// From the information at the current point.
    pub fn exact(factor: F) -> Self {
        Self { factor, previous: None, multiple: 1.0, drift: 0.0, secants: vec![] }
    }

    /// From a guess at one part in `multiple` of the information, such as a sample gives.
    pub fn rough(factor: F, multiple: f64) -> Self {
        Self { multiple, drift: f64::INFINITY, ..Self::exact(factor) }
    }

    /// Takes the information at the current point. Unless that `is_exact`, secants from nearby
    /// are kept, to supply the curvature that it lacks.
    pub fn renew(&mut self, factor: F, is_exact: bool) {
        if is_exact || self.drift > LOCAL_MOVE {
            self.secants.clear();
        }
        self.previous = Some(std::mem::replace(&mut self.factor, factor));
        (self.multiple, self.drift) = (1.0, 0.0);
    }

    /// The BFGS update for a step between two points.
    pub fn update(&mut self, step: Vec<f64>, from: &Point, to: &Point) {
        self.drift += to.movement.largest;
        let mut fall = from.gradient.clone();
        add_scaled(&mut fall, -1.0, &to.gradient);
        self.secants.extend(Secant::new(step, fall));
    }

    /// The corrected inverse times `gradient`.
    pub fn solve(&self, gradient: &[f64]) -> Result<Vec<f64>> {
        corrected_solve(&self.secants, gradient, |rest| {
            let mut solution = self.factor.solve(rest)?;
            solution.iter_mut().for_each(|value| *value /= self.multiple);
            Ok(solution)
        })
    }
}

/// Solves with the matrix that `solve` inverts, after a BFGS update for each secant. This is the
/// two-loop recursion.
pub(crate) fn corrected_solve(
    secants: &[Secant],
    vector: &[f64],
    solve: impl FnOnce(&[f64]) -> Result<Vec<f64>>,
) -> Result<Vec<f64>> {
    let mut rest = vector.to_vec();
    let mut shares = Vec::with_capacity(secants.len());
    for Secant { step, fall, curvature } in secants.iter().rev() {
        let share = dot(step, &rest) / curvature;
        vectorized!(add_scaled(&mut rest, -share, fall));
        shares.push(share);
    }
    let mut solution = solve(&rest)?;
    for (Secant { step, fall, curvature }, share) in secants.iter().zip(shares.into_iter().rev()) {
        let correction = share - dot(fall, &solution) / curvature;
        vectorized!(add_scaled(&mut solution, correction, step));
    }
    Ok(solution)
}
