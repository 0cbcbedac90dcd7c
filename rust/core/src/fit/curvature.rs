//! An information matrix that is reused after the point where it was taken.

use super::objective::{Point, Solve};
use crate::linalg::{add_scaled, add_to, dot};
use crate::runtime::pool::Workers;
use crate::{Result, vectorized};

/// After a step that moves a linear predictor further, old secants describe another function.
const LOCAL_MOVE: f64 = 0.3;
/// A long secant has left the cache by the time that it is used.
const CYCLES_PER_NUMBER: f64 = 2.0;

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
    secants: Secants,
}

impl<F: Solve> Curvature<F> {
    /// From the information at the current point.
    pub fn exact(factor: F) -> Self {
        Self { factor, previous: None, multiple: 1.0, drift: 0.0, secants: Secants::default() }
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
        if let Some(secant) = Secant::new(step, fall) {
            self.secants.push(secant, usize::MAX, &Workers::new(Some(1)));
        }
    }

    /// The corrected inverse times `gradient`.
    pub fn solve(&self, gradient: &[f64]) -> Result<Vec<f64>> {
        self.secants.solve(gradient, &Workers::new(Some(1)), |rest| {
            let mut solution = self.factor.solve(rest)?;
            solution.iter_mut().for_each(|value| *value /= self.multiple);
            Ok(solution)
        })
    }
}

/// The steps that correct a matrix, oldest first.
#[derive(Default)]
pub(crate) struct Secants {
    secants: Vec<Secant>,
    /// For each, its fall's product with the step of each before it.
    products: Vec<Vec<f64>>,
}

impl Secants {
    pub fn is_empty(&self) -> bool {
        self.secants.is_empty()
    }

    pub fn clear(&mut self) {
        self.secants.clear();
        self.products.clear();
    }

    /// Adds one, and drops the oldest if there would be more than `most`.
    pub fn push(&mut self, secant: Secant, most: usize, workers: &Workers) {
        if self.secants.len() == most {
            self.secants.remove(0);
            self.products.remove(0);
            self.products.iter_mut().for_each(|own| _ = own.remove(0));
        }
        self.products.push(self.dots(|own| &own.step, &secant.fall, workers));
        self.secants.push(secant);
    }

    /// Solves with the matrix that `solve` inverts, after a BFGS update for each secant. This is
    /// the two-loop recursion, run on the products so that threads can share all the long vectors.
    pub fn solve(
        &self,
        vector: &[f64],
        workers: &Workers,
        solve: impl FnOnce(&[f64]) -> Result<Vec<f64>>,
    ) -> Result<Vec<f64>> {
        if self.is_empty() {
            return solve(vector);
        }
        let mut shares = self.dots(|own| &own.step, vector, workers);
        for (at, own) in self.secants.iter().enumerate().rev() {
            let share = shares[at] / own.curvature;
            add_scaled(&mut shares[..at], -share, &self.products[at]);
            shares[at] = -share;
        }
        let mut rest = vector.to_vec();
        self.add(|own| &own.fall, &shares, &mut rest, workers);
        let mut solution = solve(&rest)?;
        let falls = self.dots(|own| &own.fall, &solution, workers);
        for (at, own) in self.secants.iter().enumerate() {
            let fall = falls[at] + dot(&shares[..at], &self.products[at]);
            shares[at] = -shares[at] - fall / own.curvature;
        }
        self.add(|own| &own.step, &shares, &mut solution, workers);
        Ok(solution)
    }

    /// The product of one side of each secant with a vector.
    fn dots(&self, side: Side, vector: &[f64], workers: &Workers) -> Vec<f64> {
        let mut sums = vec![0.0; self.secants.len()];
        if !self.is_empty() {
            let parts = workers.map_ranges(vector.len(), self.cycles(), |run| {
                let each = |own| dot(&side(own)[run.clone()], &vector[run.clone()]);
                Vec::from_iter(self.secants.iter().map(each))
            });
            parts.iter().for_each(|part| add_to(&mut sums, part));
        }
        sums
    }

    /// Adds a multiple of one side of each secant to a vector.
    fn add(&self, side: Side, amounts: &[f64], vector: &mut [f64], workers: &Workers) {
        workers.map_runs(vector, self.cycles(), |run, to| {
            vectorized!(for (own, &amount) in self.secants.iter().zip(amounts) {
                add_scaled(to, amount, &side(own)[run.clone()]);
            })
        });
    }

    fn cycles(&self) -> f64 {
        CYCLES_PER_NUMBER * self.secants.len() as f64
    }
}

type Side = fn(&Secant) -> &[f64];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conjugate_secants_all_hold_until_they_are_dropped() {
        // The steps are conjugate in the matrix [2 1 0; 1 2 0; 0 0 5].
        let steps = [[1.0, 0.0, 0.0], [1.0, -2.0, 0.0], [0.0, 0.0, 1.0]];
        let falls = [[2.0, 1.0, 0.0], [0.0, -3.0, 0.0], [0.0, 0.0, 5.0]];
        for most in [2, 3] {
            let (mut secants, workers) = (Secants::default(), Workers::default());
            for (step, fall) in steps.iter().zip(falls) {
                secants.push(Secant::new(step.to_vec(), fall.to_vec()).unwrap(), most, &workers);
            }
            for (at, (step, fall)) in steps.iter().zip(falls).enumerate() {
                let solved = secants.solve(&fall, &workers, |rest| Ok(rest.to_vec())).unwrap();
                let holds = solved.iter().zip(step).all(|(a, b)| (a - b).abs() < 1e-14);
                assert_eq!(holds, at + most >= 3);
            }
        }
    }

    #[test]
    fn two_updates_of_the_identity_are_those_of_the_formula() {
        // By (I − ρ s y') H (I − ρ y s') + ρ s s', H is [3/4 −1/2; −1/2 1], then [3/4 −1/4; −1/4 5/12].
        let (mut secants, workers) = (Secants::default(), Workers::default());
        for (step, fall) in [([1.0, 0.0], [2.0, 1.0]), ([0.0, 1.0], [1.0, 3.0])] {
            secants.push(Secant::new(step.to_vec(), fall.to_vec()).unwrap(), 8, &workers);
        }
        let solved = secants.solve(&[4.0, 24.0], &workers, |rest| Ok(rest.to_vec())).unwrap();
        assert!((solved[0] + 3.0).abs() < 1e-14 && (solved[1] - 9.0).abs() < 1e-14);
    }
}
