//! Maximum likelihood: the log likelihood as an objective, and its fit from start to finish.

use super::factorisation::Factorisation;
use super::newton::{Newton, not_converged};
use super::objective::{Objective, Point};
use super::problem::{Position, Problem, View};
use super::separation::Watch;
use super::stop::Rule;
use super::{Options, rank, start};
use crate::family::Family;
use crate::family::link::Link;
use crate::pass::{Information, Likelihood, add_scaled};
use crate::{Error, Result};

/// A row this near to certain may be separated without the steps having shown it.
const NEARLY_CERTAIN: f64 = 1e-9;
/// A standardised column with less than this share of one row's weight may rest on such rows alone.
const LITTLE_INFORMATION: f64 = 1e-5;

/// A maximum of the likelihood.
pub(crate) struct Optimum {
    pub at: Position,
    pub deviance: f64,
    /// Of the information there.
    pub factor: Factorisation,
    /// Of the information that the last step used, where R's printed digits are within reach.
    pub factor_of_last_step: Option<Factorisation>,
    /// How far on its own side the best-fitted row lies.
    pub farthest: f64,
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
        self.watch.record(&self.at, step, self.view.movement.unwrap_or_default());
    }

    fn take_limit(&mut self) -> Result<Option<Point>> {
        match self.watch.finds_separation(self.problem, &mut self.at)? {
            true => self.evaluate(self.at.coefficients.clone(), None, true).map(Some),
            false => Ok(None),
        }
    }

    fn most_move(&self, step: &[f64]) -> Option<f64> {
        self.view.extents.as_ref().map(|extents| extents.most_move(&self.at.basis, step))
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
///
/// Separation shows in steps that do not shrink. A large offset, uneven weights, a thin-tailed link
/// or a long step can carry the separated rows past the point where they have any weight, before
/// that is seen. None of those decide whether the rows are separated, so a doubtful fit is checked
/// by a plain logit fit.
pub(crate) fn maximise(problem: &mut Problem, at: Position, options: &Options) -> Result<Optimum> {
    let first = climb(problem, at.clone(), options);
    let found = match &first {
        Ok(optimum) if !is_doubtful(problem, optimum) => return first,
        Ok(optimum) => optimum.at.escaped.len(),
        Err(Error::Convergence(_)) => 0,
        Err(_) => return first,
    };
    let mut plain = plain_fit(problem, at.clone())?;
    let optimum = if plain.escaped.len() > found {
        (plain.basis.is_bare, plain.coefficients) = (false, at.coefficients);
        let aliased = plain.aliased.iter().flat_map(|aliased| plain.positions_of(aliased.column));
        let held: Vec<usize> =
            aliased.chain(plain.escaped.iter().map(|free| free.column)).collect();
        held.into_iter().for_each(|position| plain.coefficients[position] = 0.0);
        climb(problem, plain, &Options { start: None, ..options.clone() })?
    } else {
        first?
    };
    // Where weights have underflowed, coefficients can drift until η has no digits left.
    let again = problem.view(&optimum.at.unreplaced(), None, None)?.deviance;
    match (again - optimum.deviance).abs() <= 1e-4 * (1.0 + optimum.deviance) {
        true => Ok(optimum),
        false => Err(not_converged(optimum.iterations)),
    }
}

/// One run of Newton's method.
fn climb(problem: &mut Problem, at: Position, options: &Options) -> Result<Optimum> {
    let (mut likelihood, newton) = start::begin(problem, at, options)?;
    let Newton { point, curvature, stop, iterations } = newton.maximise(&mut likelihood)?;
    if !curvature.factor.lost.is_empty() {
        return Err(not_converged(iterations));
    }
    let (mut at, mut deviance) = (likelihood.at, point.deviance);
    if stop.rule != Rule::AsR {
        let step = curvature.solve(&point.gradient)?;
        add_scaled(&mut at.coefficients, 1.0, &step);
        deviance -= super::curvature::dot(&step, &point.gradient).max(0.0);
    }
    let retraced = stop.rule == Rule::AsR && at.basis.replacements().is_empty();
    let optimum = Optimum {
        at,
        deviance,
        factor: curvature.factor,
        factor_of_last_step: curvature.previous.filter(|_| retraced),
        farthest: point.movement.farthest,
        iterations,
    };
    with_expected_information(problem, optimum)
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

fn is_doubtful(problem: &Problem, optimum: &Optimum) -> bool {
    optimum.factor.least_information() < LITTLE_INFORMATION * problem.row_weight()
        && optimum.farthest > problem.link.quantile(1.0 - NEARLY_CERTAIN)
}

/// Where a logit fit ends, from R's start, without the weights, the offset or the fixed columns.
fn plain_fit(problem: &mut Problem, mut at: Position) -> Result<Position> {
    at.basis.is_bare = true;
    let first_extra = at.first_extra();
    at.coefficients[..first_extra].fill(0.0);
    let (link, totals) =
        (std::mem::replace(&mut problem.link, Link::Logit), problem.totals.clone());
    problem.totals = totals.bare();
    let fitted = climb(problem, at, &Options::default());
    (problem.link, problem.totals) = (link, totals);
    Ok(fitted?.at)
}
