//! Where Newton's method starts.

use super::curvature::{Curvature, dot};
use super::newton::{descend, factorise};
use super::problem::{Position, Problem, View};
use super::progress::Progress;
use super::shortcut::MOST_STRIDE;
use super::{Options, rank};
use crate::linalg::cholesky::{Cholesky, Diagonal};
use crate::pass::{Information, add_scaled};
use crate::{Error, Result};

pub(crate) struct Start<'a> {
    pub view: View,
    /// For the first step, unless the view has its own Hessian.
    pub curvature: Curvature,
    pub iterations: usize,
    /// One that can complete the first step.
    pub sample: Option<Problem<'a>>,
}

pub(crate) fn choose<'a>(
    problem: &mut Problem<'a>,
    at: &mut Position,
    options: &Options,
    progress: &mut Progress,
) -> Result<Start<'a>> {
    let hessian = Some(Information::Observed);
    // A start that fits much worse than a constant has misled, and is slow to recover from.
    let acceptable = 1.25 * problem.flat_deviance(problem.base_rate()) + 1.0;
    let mut sample = if progress.hessian_is_cheap() { problem.close_sample(at)? } else { None };
    if options.start.is_some() && !options.stable {
        let mut view = problem.view(at, None, hessian)?;
        if view.deviance <= acceptable || !options.fixed.is_empty() {
            let curvature =
                Curvature::exact(factorise(problem, at, &mut view, Information::Observed)?);
            return Ok(Start { view, curvature, iterations: 0, sample });
        }
    } else if !progress.retraces_r()
        && !at.basis.is_bare
        && !options.stable
        && let Some((mut warm, curvature)) = fit_sample(problem, at)?
    {
        if let Some(sample) = &mut sample {
            let gradient = sample.view(&warm, None, None)?.gradient;
            add_scaled(
                &mut warm.coefficients,
                1.0,
                &curvature.step(&sample.scaled_to(problem, gradient)),
            );
        }
        let view = problem.view(&warm, None, hessian.filter(|_| progress.hessian_is_cheap()))?;
        if view.deviance <= acceptable {
            *at = warm;
            return Ok(Start { view, curvature, iterations: 0, sample });
        }
    }
    as_r_does(problem, at, options, progress)
}

/// One step of IRLS from a guess for each row. The guess ignores the weights, unlike R's, from
/// which heavily weighted data diverges.
fn as_r_does<'a>(
    problem: &mut Problem,
    at: &mut Position,
    options: &Options,
    progress: &mut Progress,
) -> Result<Start<'a>> {
    at.free.iter().for_each(|&column| at.coefficients[column] = 0.0);
    let mut guess = problem.view_about_responses(at)?;
    let factor = rank::factorise(problem, at, &mut guess, options.stable, &|problem, at| {
        problem.view_about_responses(at)
    })?;
    let step = factor.solve(&guess.gradient);
    add_scaled(&mut at.coefficients, 1.0, &step);
    let wants_hessian = progress.retraces_r() || progress.hessian_is_cheap();
    let hessian = wants_hessian.then_some(Information::Observed);
    let mut view = problem.view(at, Some(&step), hessian)?;
    // Nothing guards that step, and under a thin-tailed link one outlier can make it ruinous.
    if view.deviance > 2.0 * problem.flat_deviance(0.0) + 1.0 {
        let null = null_position(problem, at.clone())?;
        let from_null = problem.view(&null, None, hessian)?;
        if from_null.deviance < view.deviance {
            (*at, view) = (null, from_null);
        }
    }
    Ok(Start { view, curvature: Curvature::sampled(factor, 1.0), iterations: 1, sample: None })
}

/// A rough fit to evenly spread runs of rows, where there are plenty of both classes for each
/// coefficient. A light ridge keeps it finite whatever the sample lacks.
fn fit_sample(problem: &Problem, at: &Position) -> Result<Option<(Position, Curvature)>> {
    let totals = &problem.totals;
    let stride = (totals.rarer_rows() / at.free.len().max(1)).isqrt().min(totals.rows / 8192);
    if stride < 3 {
        return Ok(None);
    }
    let Some(mut sample) = problem.sample(stride.min(MOST_STRIDE))? else { return Ok(None) };
    match ridge_fit(&mut sample, at.clone()) {
        Ok((at, factor)) => {
            Ok(Some((at, Curvature::sampled(factor, totals.weight / sample.totals.weight))))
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
    let (has_intercept, mut at) = (at.has_free_intercept(), null_position(sample, at)?);
    let hessian = Some(Information::Observed);
    let mut view = sample.view(&at, None, hessian)?;
    let row_weight = sample.totals.weight / sample.totals.rows as f64;
    for _ in 0..12 {
        let Some(gram) = view.hessian.take() else { break };
        let ridge = |column: usize| {
            let (slot, is_intercept) =
                (at.basis.working_slot(column), has_intercept && column == 0);
            // A level is held back by about four rows' information, a number by a hundredth of a percent.
            let is_dense = slot >= at.basis.layout().first_dense();
            let size = if is_dense && gram.diagonal(slot) > 0.0 {
                1e-4 * gram.diagonal(slot)
            } else {
                row_weight
            };
            if is_intercept { 0.0 } else { size }
        };
        let ridge: Vec<f64> = (0..at.basis.width()).map(ridge).collect();
        let factor = Cholesky::new(
            &gram,
            &at.basis,
            &at.free,
            Diagonal { ridge: Some(&ridge), ..Diagonal::default() },
            sample.rows.threads(),
        )?;
        let step = factor.solve(&view.gradient);
        // The sample's own error is about one standard error for each coefficient.
        if dot(&step, &view.gradient) < 2.0 * row_weight * at.free.len() as f64 {
            add_scaled(&mut at.coefficients, 1.0, &step);
            return Ok((at, factor));
        }
        view = descend(sample, &mut at, &view, step, hessian, false)?.2;
    }
    Err(Error::Convergence("the sample's fit does not settle".into()))
}
