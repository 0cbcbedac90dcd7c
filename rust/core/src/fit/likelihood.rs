//! Maximum likelihood: Newton's method, with a second opinion on a fit that looks separated.
//!
//! Separation shows in steps that do not shrink. A large offset, uneven weights, a thin-tailed link
//! or a long step can carry the separated rows past the point where they have any weight, before
//! that is seen. None of those decide whether the rows are separated, so a plain logit fit does.

use super::Options;
use super::newton::{self, Optimum, not_converged};
use super::problem::{Position, Problem};
use crate::family::link::Link;
use crate::{Error, Result};

/// A row this near to certain can be hiding.
const NEARLY_CERTAIN: f64 = 1e-9;
/// A standardised column with less than this share of one row's weight may rest on such rows alone.
const LITTLE_INFORMATION: f64 = 1e-5;

pub(crate) fn maximise(problem: &mut Problem, at: Position, options: &Options) -> Result<Optimum> {
    let first = newton::maximise(problem, at.clone(), options);
    let found = match &first {
        Ok(optimum) if !is_doubtful(problem, optimum) => return first,
        Ok(optimum) => optimum.at.escaped.len(),
        Err(Error::Convergence(_)) => 0,
        Err(_) => return first,
    };
    let mut plain = plain_fit(problem, at.clone())?;
    let optimum = if plain.escaped.len() > found {
        (plain.basis.is_bare, plain.coefficients) = (false, at.coefficients);
        let held = plain.aliased.iter().chain(&plain.escaped);
        held.for_each(|dependence| plain.coefficients[dependence.column] = 0.0);
        newton::maximise(problem, plain, &Options { start: None, ..options.clone() })?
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

fn is_doubtful(problem: &Problem, optimum: &Optimum) -> bool {
    let row_weight = problem.totals.weight / problem.totals.rows as f64;
    optimum.factor.least_information() < LITTLE_INFORMATION * row_weight
        && optimum.farthest > problem.link.quantile(1.0 - NEARLY_CERTAIN)
}

/// Where a logit fit ends, from R's start, without the weights, the offset or the fixed columns.
fn plain_fit(problem: &mut Problem, mut at: Position) -> Result<Position> {
    at.basis.is_bare = true;
    at.coefficients.fill(0.0);
    let (link, totals) =
        (std::mem::replace(&mut problem.link, Link::Logit), problem.totals.clone());
    (problem.totals.weight, problem.totals.saturated_loss) = (totals.rows as f64, 0.0);
    let fitted = newton::maximise(problem, at, &Options::default());
    (problem.link, problem.totals) = (link, totals);
    Ok(fitted?.at)
}
