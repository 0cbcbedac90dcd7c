//! Firth's fit: the maximum of the likelihood times Jeffreys's prior, which is always finite.

use super::curvature::{Curvature, dot};
use super::newton::{Optimum, not_converged};
use super::problem::{Position, Problem, View};
use super::{Options, rank};
use crate::Result;
use crate::linalg::cholesky::{Cholesky, Diagonal};
use crate::pass::{BiasAdjustment, Information, add_scaled, add_to};

/// Steps shrink only linearly, so the last must be far below the error allowed, in standard errors.
const LAST_STEP: f64 = 1e-6;

struct PenalisedView {
    view: View,
    /// The deviance less the information's log determinant.
    objective: f64,
    whole: Cholesky,
    /// Of the free columns' information alone.
    free: Cholesky,
}

/// Gives the optimum and the log determinant of its information.
///
/// A fixed coefficient keeps its place in the penalty, as a profile needs.
pub(crate) fn maximise(
    problem: &mut Problem,
    mut at: Position,
    options: &Options,
) -> Result<(Optimum, f64)> {
    let penalised = settle_rank(problem, &mut at, options)?;
    let Some(mut here) = look(problem, &at, &penalised, None)? else {
        return Err(not_converged(0));
    };
    let mut curvature = Curvature::exact(here.free.clone());
    let tolerance =
        LAST_STEP.powi(2) * (problem.totals.weight / problem.totals.rows as f64).min(1.0);
    for iterations in 0..=options.max_iterations {
        let mut step = curvature.step(&here.view.gradient);
        if dot(&step, &here.view.gradient) <= tolerance {
            let scales =
                penalised.iter().map(|&column| at.basis.standardisation_of(column).scale.ln());
            let log_determinant = here.whole.log_determinant() - 2.0 * scales.sum::<f64>();
            let optimum = Optimum {
                at,
                deviance: here.view.deviance,
                factor: here.free,
                factor_of_last_step: None,
                farthest: 0.0,
                iterations,
            };
            return Ok((optimum, log_determinant));
        }
        let (origin, mut tries) = (at.coefficients.clone(), 0..60);
        let next = loop {
            tries.next().ok_or_else(|| not_converged(iterations))?;
            at.coefficients.clone_from(&origin);
            add_scaled(&mut at.coefficients, 1.0, &step);
            let next = look(problem, &at, &penalised, Some(&step))?;
            let shrink =
                next.as_ref().and_then(|next| next.view.movement).unwrap_or_default().shortening();
            let allowed = here.objective
                + 1e-12
                    * (here.view.deviance
                        + here.objective.abs()
                        + 2.0 * problem.totals.saturated_loss);
            match next.filter(|next| next.objective <= allowed) {
                Some(next) => break next,
                None => step.iter_mut().for_each(|value| *value *= shrink),
            }
        };
        // The information omits the penalty's own curvature, which secants supply once steps are short.
        if next.view.movement.unwrap_or_default().largest > 0.3 {
            curvature = Curvature::exact(next.free.clone());
        } else {
            curvature.factor = next.free.clone();
            curvature.learn(step, &here.view.gradient, &next.view.gradient);
        }
        here = next;
    }
    Err(not_converged(options.max_iterations))
}

/// Drops aliased columns, takes R's first step unless there is a start, and gives the columns of
/// the penalty.
fn settle_rank(problem: &mut Problem, at: &mut Position, options: &Options) -> Result<Vec<usize>> {
    let mut guess = problem.view_about_responses(at)?;
    let factor = rank::factorise(problem, at, &mut guess, options.stable, &|problem, at| {
        problem.view_about_responses(at)
    })?;
    if options.start.is_none() {
        add_to(&mut at.coefficients, &factor.solve(&guess.gradient));
    }
    let is_aliased =
        |column: &usize| at.aliased.iter().any(|dependence| dependence.column == *column);
    Ok((0..at.basis.width())
        .filter(|column| !is_aliased(column) && !options.omitted.contains(column))
        .collect())
}

/// `None` where the information has collapsed, which the penalty forbids.
fn look(
    problem: &mut Problem,
    at: &Position,
    penalised: &[usize],
    step: Option<&[f64]>,
) -> Result<Option<PenalisedView>> {
    let mut view = problem.view(at, step, Some(Information::Expected))?;
    let Some(information) = view.hessian.take().filter(|_| view.deviance.is_finite()) else {
        return Ok(None);
    };
    let factorise = |columns| {
        Cholesky::new(
            &information,
            &at.basis,
            columns,
            Diagonal { lenient: true, ..Diagonal::default() },
            problem.rows.threads(),
        )
    };
    let whole = factorise(penalised)?;
    if !whole.is_sound() || !whole.vanished.is_empty() {
        return Ok(None);
    }
    let free = if at.free == penalised { whole.clone() } else { factorise(&at.free)? };
    let (coefficients, covariance) =
        (at.basis.spread(&at.coefficients), whole.inverse_by_slot(&at.basis)?);
    let adjustment = problem
        .rows
        .fold(&at.basis, &BiasAdjustment { link: problem.link, coefficients, covariance })?;
    add_to(&mut view.gradient, &at.basis.gather(&adjustment));
    Ok(Some(PenalisedView {
        objective: view.deviance - whole.log_determinant(),
        view,
        whole,
        free,
    }))
}
