//! Maximum likelihood: the log likelihood as an objective, and its fit from start to finish.

use super::factorisation::Factorisation;
use super::newton::{Newton, not_converged};
use super::objective::{Objective, Point};
use super::problem::{Position, Problem, View};
use super::separation::Watch;
use super::stop::Rule;
use super::{Options, rank, start};
use crate::family::link::Link;
use crate::family::{Family, ordinal};
use crate::linalg::{add_scaled, dot};
use crate::pass::{Information, Likelihood};
use crate::{Error, Result};

/// A maximum of the likelihood.
pub(crate) struct Optimum {
    pub at: Position,
    pub deviance: f64,
    /// Of the information there.
    pub factor: Factorisation,
    /// Of the information that the last step used, where R's printed digits are within reach.
    pub factor_of_last_step: Option<Factorisation>,
    pub iterations: usize,
}

/// The log likelihood of the rows.
pub(super) struct LogLikelihood<'p, 'a> {
    pub problem: &'p mut Problem<'a>,
    /// The last position that was evaluated, and the view from it.
    pub at: Position,
    pub view: View,
    /// Whether passes also measure the columns, to bound the step that follows.
    pub with_extents: bool,
    watch: Watch,
}

impl<'p, 'a> LogLikelihood<'p, 'a> {
    pub fn new(problem: &'p mut Problem<'a>, at: Position, view: View, options: &Options) -> Self {
        Self { problem, at, view, with_extents: false, watch: Watch::new(options) }
    }

    pub fn point(&self) -> Point {
        self.problem.point(&self.at, &self.view)
    }
}

impl Objective for LogLikelihood<'_, '_> {
    type Factor = Factorisation;
    const IS_EXACT: bool = true;

    fn evaluate(
        &mut self,
        coefficients: Vec<f64>,
        step: Option<&[f64]>,
        with_information: bool,
    ) -> Result<Point> {
        self.at.coefficients = coefficients;
        let kind = with_information.then_some(Information::Observed);
        let pass = self.problem.pass(&self.at, step, kind);
        let pass = Likelihood { with_extents: self.with_extents, ..pass };
        self.view = self.problem.run(&self.at, pass)?;
        Ok(self.point())
    }

    fn factorise(&mut self, point: &mut Point) -> Result<Option<Factorisation>> {
        if self.view.hessian.is_none() {
            return Ok(None);
        }
        let factor = factorise(self.problem, &mut self.at, &mut self.view, Information::Observed)?;
        *point = self.point();
        Ok(Some(factor))
    }

    fn accept(&mut self, step: &[f64]) {
        let point = self.point();
        self.watch.record(self.problem, &self.at, step, &point);
    }

    fn take_limit(&mut self) -> Result<Option<Point>> {
        match self.watch.check(self.problem, &mut self.at)? {
            true => self.evaluate(self.at.coefficients.clone(), None, true).map(Some),
            false => Ok(None),
        }
    }

    fn most_move(&self, step: &[f64]) -> Option<f64> {
        let [extras, change] =
            [&self.at.coefficients, step].map(|all| self.problem.family.split(all).1);
        let of_margins = self.view.extents.as_ref()?.most_move(&self.at.basis, step);
        Some(of_margins.max(ordinal::largest_gap_change(extras, change)))
    }
}

pub(super) fn factorise(
    problem: &mut Problem,
    at: &mut Position,
    view: &mut View,
    kind: Information,
) -> Result<Factorisation> {
    rank::factorise(problem, at, view, false, &|problem, at| problem.view(at, None, Some(kind)))
}

/// The maximum likelihood estimate, or its limit under separation.
pub(crate) fn maximise(problem: &mut Problem, at: Position, options: &Options) -> Result<Optimum> {
    let (mut likelihood, mut newton) = start::begin(problem, at, options)?;
    loop {
        newton = newton.maximise(&mut likelihood)?;
        let LogLikelihood { problem, at, watch, .. } = &mut likelihood;
        if !watch.review(problem, at, (&newton.point, &newton.curvature.factor))? {
            break;
        }
        newton.point = likelihood.evaluate(likelihood.at.coefficients.clone(), None, true)?;
        newton.stop.restart();
    }
    let Newton { point, curvature, stop, iterations } = newton;
    if !curvature.factor.lost.is_empty() {
        return Err(not_converged(iterations));
    }
    let LogLikelihood { mut at, watch, .. } = likelihood;
    let mut deviance = point.deviance;
    if stop.rule != Rule::AsR {
        let step = curvature.solve(&point.gradient)?;
        add_scaled(&mut at.coefficients, 1.0, &step);
        deviance -= dot(&step, &point.gradient).max(0.0);
    }
    let retraced = stop.rule == Rule::AsR && at.basis.replacements().is_empty();
    let optimum = Optimum {
        at,
        deviance,
        factor: curvature.factor,
        factor_of_last_step: curvature.previous.filter(|_| retraced),
        iterations,
    };
    let mut optimum = with_expected_information(problem, optimum)?;
    optimum.factor.unbounded = watch.unbounded;
    Ok(optimum)
}

/// R's `glm` takes its covariance from the expected information, which for the logit is the observed.
fn with_expected_information(problem: &mut Problem, mut optimum: Optimum) -> Result<Optimum> {
    if problem.family == Family::Binomial && problem.link != Link::Logit {
        let mut view = problem.view(&optimum.at, None, Some(Information::Expected))?;
        optimum.factor = factorise(problem, &mut optimum.at, &mut view, Information::Expected)?;
        optimum.deviance = view.deviance;
        if !optimum.factor.lost.is_empty() {
            return Err(Error::Convergence(
                "a coefficient rests only on rows whose probabilities round to 0 or 1, so its \
                 standard error overflows. Look for extreme values, or use the logit link."
                    .into(),
            ));
        }
    }
    Ok(optimum)
}
