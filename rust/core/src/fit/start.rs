//! Where Newton's method starts. A start changes how many passes a fit takes, never its answer.

use super::curvature::Curvature;
use super::factorisation::Factorisation;
use super::likelihood::{LogLikelihood, factorise};
use super::newton::Newton;
use super::objective::{Objective, Point};
use super::problem::{Position, Problem, View};
use super::shortcut::{MOST_STRIDE, complete_step};
use super::stop::{Rule, Stop};
use super::{Options, rank};
use crate::family::Family;
use crate::family::link::Link;
use crate::linalg::cholesky::{Cholesky, Diagonal};
use crate::linalg::{add_scaled, dot};
use crate::pass::{Hessian, Information};
use crate::{Error, Result};

/// Data up to this size follows R step by step.
const SMALL_ROWS: usize = 20_000;
const SMALL_COLUMNS: usize = 100;
/// The information is taken at every step while that makes a pass at most this many times as long.
const CHEAP_INFORMATION: f64 = 2.5;
/// Or while it takes fewer products than this, which is less than the passes that reuse would add.
const TINY_INFORMATION: usize = 4_000_000;

struct Start<'a> {
    view: View,
    /// For the first step, unless the view has its own Hessian.
    curvature: Curvature<Factorisation>,
    iterations: usize,
    /// One that can complete the first step.
    sample: Option<Problem<'a>>,
}

/// The likelihood, and Newton's method at the best start that can be had cheaply.
pub(super) fn begin<'p, 'a>(
    problem: &'p mut Problem<'a>,
    mut at: Position,
    options: &Options,
) -> Result<(LogLikelihood<'p, 'a>, Newton<Factorisation>)> {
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
    let is_logit = (problem.family, problem.link) == (Family::Binomial, Link::Logit);
    let is_plain = is_logit && totals.weighted_rows == 0;
    if is_small && is_plain && options.start.is_none() {
        return Rule::AsR;
    }
    let is_tiny = totals.rows * at.first_extra().pow(2) < TINY_INFORMATION;
    let information_is_cheap =
        is_tiny || problem.rows.information_cost(&at.basis) < CHEAP_INFORMATION;
    Rule::LookAhead { information_is_cheap }
}

/// The caller's start, or else a sample's fit, or else R's guess or the null model.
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
    let acceptable = 1.25 * problem.constant_deviance() + 1.0;
    let mut sample = if is_cheap && rule != Rule::AsR { problem.close_sample(at)? } else { None };
    if options.start.is_some() && !options.stable {
        let mut view = problem.view(at, None, hessian)?;
        if view.deviance <= acceptable || (view.deviance.is_finite() && !options.fixed.is_empty()) {
            let curvature =
                Curvature::exact(factorise(problem, at, &mut view, Information::Observed)?);
            return Ok(Start { view, curvature, iterations: 0, sample });
        }
    } else if rule != Rule::AsR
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
    match problem.family {
        Family::Binomial => as_r_does(problem, at, options, if_cheap),
        _ => from_null(problem, at, options),
    }
}

fn from_null<'a>(problem: &mut Problem, at: &mut Position, options: &Options) -> Result<Start<'a>> {
    *at = problem.null_position(at.clone())?;
    let look =
        |problem: &mut Problem, at: &Position| problem.view(at, None, Some(Information::Observed));
    let mut view = look(problem, at)?;
    if !view.deviance.is_finite() {
        return Err(Error::Convergence("the thresholds that are held are out of order".into()));
    }
    let factor = rank::factorise(problem, at, &mut view, options.stable, &look)?;
    Ok(Start { view, curvature: Curvature::exact(factor), iterations: 0, sample: None })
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
        let null = problem.null_position(at.clone())?;
        let from_null = problem.view(&null, None, hessian)?;
        if from_null.deviance < view.deviance {
            (*at, view) = (null, from_null);
        }
    }
    Ok(Start { view, curvature: Curvature::rough(factor, 1.0), iterations: 1, sample: None })
}

/// A rough fit to evenly spread runs of rows, where there are plenty of both classes for each
/// coefficient. A light ridge keeps it finite whatever the sample lacks.
fn fit_sample(
    problem: &Problem,
    at: &Position,
) -> Result<Option<(Position, Curvature<Factorisation>)>> {
    let totals = &problem.totals;
    let stride =
        (totals.rarer_rows(problem.family) / at.free.len().max(1)).isqrt().min(totals.rows / 8192);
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

fn ridge_fit(sample: &mut Problem, at: Position) -> Result<(Position, Factorisation)> {
    let at = sample.null_position(at)?;
    let size = at.first_extra();
    // The sample's own error is about one standard error for each coefficient.
    let stop = Stop::at_step_length((2.0 * sample.row_weight() * size as f64).sqrt(), 11);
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
    hessian: Option<Hessian>,
}

impl Objective for Damped<'_, '_> {
    type Factor = Factorisation;
    // Secants would undo the ridge.
    const IS_EXACT: bool = true;

    fn evaluate(&mut self, coefficients: Vec<f64>, step: Option<&[f64]>, _: bool) -> Result<Point> {
        self.at.coefficients = coefficients;
        let mut view = self.sample.view(&self.at, step, Some(Information::Observed))?;
        self.hessian = view.hessian.take();
        Ok(self.sample.point(&self.at, &view))
    }

    fn factorise(&mut self, _: &mut Point) -> Result<Option<Factorisation>> {
        let (Some(mut hessian), at) = (self.hessian.take(), &self.at) else { return Ok(None) };
        let slopes = at.free.iter().skip(usize::from(at.has_free_intercept()));
        for slot in slopes.map(|&column| at.basis.working_slot(column)) {
            // A level is held back by about four rows' information, a number by 0.01% of its own.
            for gram in &mut hessian.grams {
                let is_number =
                    slot >= at.basis.layout().first_dense() && gram.diagonal(slot) > 0.0;
                let of_level = self.sample.row_weight() / at.basis.family.equations() as f64;
                gram.add_to_diagonal(
                    slot,
                    if is_number { 1e-4 * gram.diagonal(slot) } else { of_level },
                );
            }
        }
        let threads = self.sample.rows.threads();
        Ok(Some(match self.sample.family {
            Family::Binomial => {
                Cholesky::new(hessian.gram(), &at.basis, &at.free, Diagonal::default(), threads)?
                    .into()
            }
            _ => Factorisation::new(self.sample, &hessian, at)?,
        }))
    }
}
