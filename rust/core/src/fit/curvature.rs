//! A Hessian that can outlive the point where it was taken.

use crate::linalg::cholesky::Cholesky;
use crate::linalg::simd::Level;
use crate::pass::add_scaled;

/// A factorised Hessian, corrected by the steps since (limited-memory BFGS).
pub(crate) struct Curvature {
    pub factor: Cholesky,
    /// The Hessian is this many times the factorised one.
    multiple: f64,
    /// The most that any row's η has moved since the Hessian was exact. No weight, and so no
    /// variance, is off by a larger share than this.
    pub drift: f64,
    /// Steps, each with the fall in the gradient that it caused.
    secants: Vec<(Vec<f64>, Vec<f64>)>,
}

pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    Level::current().dot(a, b)
}

impl Curvature {
    pub fn exact(factor: Cholesky) -> Self {
        Self { factor, multiple: 1.0, drift: 0.0, secants: vec![] }
    }

    /// From a sample that holds one part in `multiple` of the weight.
    pub fn sampled(factor: Cholesky, multiple: f64) -> Self {
        Self { multiple, drift: f64::INFINITY, ..Self::exact(factor) }
    }

    pub fn learn(&mut self, step: Vec<f64>, gradient_before: &[f64], gradient_after: &[f64]) {
        let fall: Vec<f64> = gradient_before
            .iter()
            .zip(gradient_after)
            .map(|(before, after)| before - after)
            .collect();
        if dot(&step, &fall) > 0.0 {
            self.secants.push((step, fall));
        }
    }

    /// Newton's step.
    pub fn step(&self, gradient: &[f64]) -> Vec<f64> {
        let mut rest = gradient.to_vec();
        let mut shares = Vec::with_capacity(self.secants.len());
        for (step, fall) in self.secants.iter().rev() {
            let share = dot(step, &rest) / dot(step, fall);
            add_scaled(&mut rest, -share, fall);
            shares.push(share);
        }
        let mut solution = self.factor.solve(&rest);
        solution.iter_mut().for_each(|value| *value /= self.multiple);
        for ((step, fall), share) in self.secants.iter().zip(shares.into_iter().rev()) {
            let correction = share - dot(fall, &solution) / dot(step, fall);
            add_scaled(&mut solution, correction, step);
        }
        solution
    }
}
