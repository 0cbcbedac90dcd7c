//! Where Newton's method starts.

use super::curvature::{Curvature, dot};
use super::likelihood::{LogLikelihood, factorise};
use super::newton::Newton;
use super::objective::{Objective, Point};
use super::problem::{Position, Problem, View};
use super::shortcut::{MOST_STRIDE, complete_step};
use super::stop::{Rule, Stop};
use super::{Options, rank};
use crate::family::link::Link;
use crate::linalg::cholesky::{Cholesky, Diagonal};
use crate::pass::{Gram, Information, add_scaled};
use crate::{Error, Result};

/// Data up to this size follows R step by step.
const SMALL_ROWS: usize = 20_000;
const SMALL_COLUMNS: usize = 100;
/// The information is taken at every step while that makes a pass at most this many times as long.
const CHEAP_INFORMATION: f64 = 2.5;

struct Start<'a> {
    view: View,
    /// For the first step, unless the view has its own Hessian.
    curvature: Curvature<Cholesky>,
    iterations: usize,
    /// One that can complete the first step.
    sample: Option<Problem<'a>>,
}

/// The likelihood, and Newton's method at the best start that can be had cheaply.
pub(super) fn begin<'p, 'a>(
    problem: &'p mut Problem<'a>,
    mut at: Position,
    options: &Options,
) -> Result<(LogLikelihood<'p, 'a>, Newton<Cholesky>)> {
    let rule = rule_for(problem, &at, options);
    let stop = Stop::new(rule, options.tolerance, problem.row_weight(), options.max_iterations);
    let Start { view, curvature, iterations, sample } = choose(problem, &mut at, options, rule)?;
    let mut likelihood = LogLikelihood::new(problem, at, view, options);
    let mut newton = Newton { point: likelihood.point(), curvature, stop, iterations };
    if let Some(sample) = sample.filter(|_| options.max_iterations > 0) {
        let mut step = newton.solve(&mut likelihood)?;
        // A step within a standard error misses by too little to be worth completing.
        if dot(&step, &newton.point.gradient) > 1.0 {
            complete_step(
                likelihood.problem,
                sample,
                &likelihood.at,
                &newton.curvature,
                &mut step,
            )?;
            likelihood.with_extents = true;
            newton.advance(&mut likelihood, step)?;
            likelihood.with_extents = false;
        }
    }
    Ok((likelihood, newton))
}

/// Small, plain fits retrace R, so that they print the same digits and count the same iterations.
fn rule_for(problem: &Problem, at: &Position, options: &Options) -> Rule {
    let totals = &problem.totals;
    let is_small = totals.rows <= SMALL_ROWS && at.basis.width() <= SMALL_COLUMNS;
    let is_plain = problem.link == Link::Logit && totals.weighted_rows == 0;
    if is_small && is_plain && options.start.is_none() {
        return Rule::AsR;
    }
    let information_is_cheap = problem.rows.hessian_cost(&at.basis) < CHEAP_INFORMATION;
    Rule::LookAhead { information_is_cheap }
}

/// The caller's start, or else a sample's fit, or else R's guess.
fn choose<'a>(
    problem: &mut Problem<'a>,
    at: &mut Position,
    options: &Options,
    rule: Rule,
) -> Result<Start<'a>> {
    let is_cheap = rule != Rule::LookAhead { information_is_cheap: false };
    let (hessian, if_cheap) =
        (Some(Information::Observed), is_cheap.then_some(Information::Observed));
    // A start that fits much worse than a constant has misled, and is slow to recover from.
    let acceptable = 1.25 * problem.flat_deviance(problem.base_rate()) + 1.0;
    let mut sample = if is_cheap && rule != Rule::AsR { problem.close_sample(at)? } else { None };
    if options.start.is_some() && !options.stable {
        let mut view = problem.view(at, None, hessian)?;
        if view.deviance <= acceptable || !options.fixed.is_empty() {
            let curvature =
                Curvature::exact(factorise(problem, at, &mut view, Information::Observed)?);
            return Ok(Start { view, curvature, iterations: 0, sample });
        }
    } else if rule != Rule::AsR
        && !at.basis.is_bare
        && !options.stable
        && let Some((mut warm, curvature)) = fit_sample(problem, at)?
    {
        if let Some(sample) = &mut sample {
            let gradient = sample.view(&warm, None, None)?.gradient;
            let step = curvature.solve(&sample.scaled_to(problem, gradient))?;
            add_scaled(&mut warm.coefficients, 1.0, &step);
        }
        let view = problem.view(&warm, None, if_cheap)?;
        if view.deviance <= acceptable {
            *at = warm;
            return Ok(Start { view, curvature, iterations: 0, sample });
        }
    }
    as_r_does(problem, at, options, if_cheap)
}

/// One step of IRLS from a guess for each row. The guess ignores the weights, unlike R's, from
/// which heavily weighted data diverges.
fn as_r_does<'a>(
    problem: &mut Problem,
    at: &mut Position,
    options: &Options,
    hessian: Option<Information>,
) -> Result<Start<'a>> {
    at.free.iter().for_each(|&column| at.coefficients[column] = 0.0);
    let mut guess = problem.view_about_responses(at)?;
    let factor = rank::factorise(problem, at, &mut guess, options.stable, &|problem, at| {
        problem.view_about_responses(at)
    })?;
    let step = factor.solve(&guess.gradient);
    add_scaled(&mut at.coefficients, 1.0, &step);
    let mut view = problem.view(at, Some(&step), hessian)?;
    // Nothing guards that step, and under a thin-tailed link one outlier can make it ruinous.
    if view.deviance > 2.0 * problem.flat_deviance(0.0) + 1.0 {
        let null = null_position(problem, at.clone())?;
        let from_null = problem.view(&null, None, hessian)?;
        if from_null.deviance < view.deviance {
            (*at, view) = (null, from_null);
        }
    }
    Ok(Start { view, curvature: Curvature::rough(factor, 1.0), iterations: 1, sample: None })
}

/// A rough fit to evenly spread runs of rows, where there are plenty of both classes for each
/// coefficient. A light ridge keeps it finite whatever the sample lacks.
fn fit_sample(problem: &Problem, at: &Position) -> Result<Option<(Position, Curvature<Cholesky>)>> {
    let totals = &problem.totals;
    let stride = (totals.rarer_rows() / at.free.len().max(1)).isqrt().min(totals.rows / 8192);
    if stride < 3 {
        return Ok(None);
    }
    let Some(mut sample) = problem.sample(stride.min(MOST_STRIDE))? else { return Ok(None) };
    match ridge_fit(&mut sample, at.clone()) {
        Ok((at, factor)) => {
            Ok(Some((at, Curvature::rough(factor, totals.weight / sample.totals.weight))))
        }
        Err(Error::Data(_) | Error::Convergence(_)) => Ok(None),
        Err(error) => Err(error),
    }
}

/// The fit with no free coefficient but the intercept.
fn null_position(problem: &mut Problem, mut at: Position) -> Result<Position> {
    at.free.iter().for_each(|&column| at.coefficients[column] = 0.0);
    if at.has_free_intercept() {
        at.coefficients[0] = problem.null_fit()?.0;
    }
    Ok(at)
}

fn ridge_fit(sample: &mut Problem, at: Position) -> Result<(Position, Cholesky)> {
    let at = null_position(sample, at)?;
    // The sample's own error is about one standard error for each coefficient.
    let stop = Stop::at_step_length((2.0 * sample.row_weight() * at.free.len() as f64).sqrt(), 11);
    let start = at.coefficients.clone();
    let mut damped = Damped { sample, at, hessian: None };
    let Newton { point, curvature, .. } =
        Newton::start(&mut damped, start, stop)?.maximise(&mut damped)?;
    add_scaled(&mut damped.at.coefficients, 1.0, &curvature.solve(&point.gradient)?);
    Ok((damped.at, curvature.factor))
}

/// A sample's log likelihood, with a ridge on its information that keeps the steps finite.
struct Damped<'p, 'a> {
    sample: &'p mut Problem<'a>,
    at: Position,
    hessian: Option<Gram>,
}

impl Objective for Damped<'_, '_> {
    type Factor = Cholesky;
    // Secants would undo the ridge.
    const IS_EXACT: bool = true;

    fn evaluate(&mut self, coefficients: Vec<f64>, step: Option<&[f64]>, _: bool) -> Result<Point> {
        self.at.coefficients = coefficients;
        let mut view = self.sample.view(&self.at, step, Some(Information::Observed))?;
        self.hessian = view.hessian.take();
        Ok(self.sample.point(&self.at, &view))
    }

    fn factorise(&mut self, _: &mut Point) -> Result<Option<Cholesky>> {
        let (Some(gram), at) = (self.hessian.take(), &self.at) else { return Ok(None) };
        // A level is held back by about four rows' information, a number by a hundredth of a percent.
        let ridge = |column: usize| match at.basis.working_slot(column) {
            _ if column == 0 && at.has_free_intercept() => 0.0,
            slot if slot >= at.basis.layout().first_dense() && gram.diagonal(slot) > 0.0 => {
                1e-4 * gram.diagonal(slot)
            }
            _ => self.sample.row_weight(),
        };
        let ridge: Vec<f64> = (0..at.basis.width()).map(ridge).collect();
        let changes = Diagonal { ridge: Some(&ridge), ..Diagonal::default() };
        Cholesky::new(&gram, &at.basis, &at.free, changes, self.sample.rows.threads()).map(Some)
    }
}
