//! Newton's method, which for the logit is IRLS.

use super::curvature::{Curvature, dot};
use super::problem::{Position, Problem, View};
use super::progress::Progress;
use super::separation::Watch;
use super::shortcut::complete_step;
use super::start::{self, Start};
use super::{Options, rank};
use crate::family::link::Link;
use crate::linalg::cholesky::Cholesky;
use crate::pass::{Information, Likelihood, add_scaled};
use crate::{Error, Result};

/// A maximum of the likelihood.
pub(crate) struct Optimum {
    pub at: Position,
    pub deviance: f64,
    /// Of the expected information there.
    pub factor: Cholesky,
    /// Of the information that the last step used, where R's printed digits are within reach.
    pub factor_of_last_step: Option<Cholesky>,
    /// How far on its own side the best-fitted row lies.
    pub farthest: f64,
    pub iterations: usize,
}

pub(crate) fn maximise(
    problem: &mut Problem,
    mut at: Position,
    options: &Options,
) -> Result<Optimum> {
    let mut progress = Progress::new(problem, &at, options);
    let Start { mut view, mut curvature, mut iterations, mut sample } =
        start::choose(problem, &mut at, options, &mut progress)?;
    let mut watch = Watch::new(options);
    let mut earlier = None;
    loop {
        if view.hessian.is_some() {
            let exact =
                Curvature::exact(factorise(problem, &mut at, &mut view, Information::Observed)?);
            earlier = Some(std::mem::replace(&mut curvature, exact).factor);
        }
        let mut step = curvature.step(&view.gradient);
        let decrement = dot(&step, &view.gradient).max(0.0);
        let most_move = view.extents.as_ref().map(|extents| extents.most_move(&at.basis, &step));
        let is_done = progress.has_converged(view.deviance, decrement, curvature.drift, most_move);
        if !is_done && watch.finds_separation(problem, &mut at, &view)? {
            view = problem.view(&at, None, Some(Information::Observed))?;
            progress.restart();
            sample = None;
            continue;
        }
        let is_stuck = if is_done {
            !curvature.factor.vanished.is_empty()
        } else {
            iterations >= options.max_iterations
        };
        if is_stuck {
            return Err(not_converged(iterations));
        }
        if is_done {
            let retraced = progress.retraces_r() && at.basis.replacements().is_empty();
            if !progress.retraces_r() {
                add_scaled(&mut at.coefficients, 1.0, &step);
                view.deviance -= decrement;
            }
            let factor_of_last_step = earlier.filter(|_| retraced);
            let optimum = Optimum {
                at,
                deviance: view.deviance,
                factor: curvature.factor,
                factor_of_last_step,
                farthest: view.movement.unwrap_or_default().farthest,
                iterations,
            };
            return with_expected_information(problem, optimum);
        }
        let hessian =
            progress.wants_hessian(decrement, curvature.drift).then_some(Information::Observed);
        let guide = sample.take().filter(|_| curvature.drift == 0.0 && decrement > 1.0);
        let is_guided = guide.is_some();
        if let Some(sample) = guide {
            complete_step(problem, sample, &at, &curvature, &mut step)?;
        }
        let (step, share, next) = descend(problem, &mut at, &view, step, hessian, is_guided)?;
        let moved = next.movement.unwrap_or_default().largest;
        // Only Newton's own step is sure to leave a shorter one.
        let drift = if is_guided { f64::INFINITY } else { curvature.drift };
        progress.record(view.deviance, decrement, share, moved, drift);
        watch.record(&at, &step, next.movement.unwrap_or_default());
        curvature.drift += moved;
        curvature.learn(step, &view.gradient, &next.gradient);
        (view, iterations) = (next, iterations + 1);
    }
}

pub(crate) fn factorise(
    problem: &mut Problem,
    at: &mut Position,
    view: &mut View,
    kind: Information,
) -> Result<Cholesky> {
    rank::factorise(problem, at, view, false, &|problem, at| problem.view(at, None, Some(kind)))
}

/// Takes as much of the step as lowers the deviance. Gives what was taken, as a vector and as a
/// share, and the view from there.
pub(crate) fn descend(
    problem: &mut Problem,
    at: &mut Position,
    from: &View,
    mut step: Vec<f64>,
    hessian: Option<Information>,
    with_extents: bool,
) -> Result<(Vec<f64>, f64, View)> {
    let rounding = 1e-12 * (from.deviance.abs() + 2.0 * problem.totals.saturated_loss);
    let (origin, mut share) = (at.coefficients.clone(), 1.0);
    for _ in 0..60 {
        at.coefficients.clone_from(&origin);
        add_scaled(&mut at.coefficients, 1.0, &step);
        let view = problem
            .run(at, Likelihood { with_extents, ..problem.pass(at, Some(&step), hessian) })?;
        // The loss is convex, so a slope that still points onward means that it fell, even
        // where the fall is lost in rounding.
        let fell = view.deviance <= from.deviance + rounding
            || (view.deviance.is_finite() && dot(&step, &view.gradient) >= 0.0);
        let movement = view.movement.unwrap_or_default();
        if fell && !movement.is_reckless() {
            return Ok((step, share, view));
        }
        let shrink = movement.shortening();
        step.iter_mut().for_each(|value| *value *= shrink);
        share *= shrink;
    }
    Err(Error::Convergence("no step lowers the deviance: check the offset and the start".into()))
}

fn with_expected_information(problem: &mut Problem, mut optimum: Optimum) -> Result<Optimum> {
    if problem.link != Link::Logit {
        let mut view = problem.view(&optimum.at, None, Some(Information::Expected))?;
        optimum.factor = factorise(problem, &mut optimum.at, &mut view, Information::Expected)?;
        optimum.deviance = view.deviance;
        if !optimum.factor.vanished.is_empty() {
            return Err(Error::Convergence(
                "a coefficient rests only on rows whose probabilities round to 0 or 1, so its \
                 standard error overflows. Look for extreme values, or use the logit link."
                    .into(),
            ));
        }
    }
    Ok(optimum)
}

pub(crate) fn not_converged(iterations: usize) -> Error {
    Error::Convergence(format!(
        "the fit had not converged after {iterations} iterations. Raise max_iter, or look for \
         extreme values in the predictors and the offset; firth=True or a penalty also helps."
    ))
}
