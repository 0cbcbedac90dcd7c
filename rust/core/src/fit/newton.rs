//! Newton's method, which for the logit is iteratively reweighted least squares.

use super::curvature::Curvature;
use super::line_search::line_search;
use super::objective::{Objective, Point, Solve};
use super::stop::Stop;
use crate::{Error, Result};

/// The state of Newton's method.
pub(crate) struct Newton<F> {
    pub point: Point,
    /// The latest factorised information, with its corrections.
    pub curvature: Curvature<F>,
    pub stop: Stop,
    pub iterations: usize,
}

impl<F: Solve> Newton<F> {
    /// Evaluates and factorises the objective at the starting coefficients.
    pub fn start<O>(objective: &mut O, coefficients: Vec<f64>, stop: Stop) -> Result<Self>
    where
        O: Objective<Factor = F>,
    {
        let mut point = objective.evaluate(coefficients, None, true)?;
        let factor = objective.factorise(&mut point)?.ok_or_else(|| not_converged(0))?;
        Ok(Self { point, curvature: Curvature::exact(factor), stop, iterations: 0 })
    }

    /// Iterates to a maximum, which is the last point that the objective evaluates.
    pub fn maximise<O: Objective<Factor = F>>(mut self, objective: &mut O) -> Result<Self> {
        loop {
            let step = self.solve(objective)?;
            let most_move = objective.most_move(&step);
            if self.stop.has_converged(&self.point, &step, self.curvature.drift, most_move) {
                return Ok(self);
            }
            if let Some(limit) = objective.take_limit()? {
                self.point = limit;
                self.stop.restart();
            } else if self.iterations < self.stop.max_iterations {
                self.advance(objective, step)?;
            } else {
                return Err(not_converged(self.iterations));
            }
        }
    }

    /// Newton's step: the inverse information times the gradient.
    pub fn solve<O: Objective<Factor = F>>(&mut self, objective: &mut O) -> Result<Vec<f64>> {
        if let Some(factor) = objective.factorise(&mut self.point)? {
            self.curvature.renew(factor, O::IS_EXACT);
        }
        self.curvature.solve(&self.point.gradient)
    }

    /// Takes as much of the step as improves the objective.
    pub fn advance<O: Objective>(&mut self, objective: &mut O, step: Vec<f64>) -> Result<()> {
        let (from, drift) = (&self.point, self.curvature.drift);
        let with_information = self.stop.wants_information(from, &step, drift);
        let taken = line_search(from, step, O::IS_EXACT, |coefficients, step| {
            objective.evaluate(coefficients, Some(step), with_information)
        })?;
        objective.accept(&taken.step);
        self.stop.record(from, &taken, drift);
        self.curvature.update(taken.step, from, &taken.point);
        (self.point, self.iterations) = (taken.point, self.iterations + 1);
        Ok(())
    }
}

pub(crate) fn not_converged(iterations: usize) -> Error {
    Error::Convergence(format!(
        "the fit had not converged after {iterations} iterations. Raise max_iter, or look for \
         extreme values in the predictors and the offset; a penalty, such as Firth's, also helps."
    ))
}
