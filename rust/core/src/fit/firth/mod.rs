//! Firth's fit: the maximum of the likelihood times Jeffreys's prior, which is always finite.

mod peaks;

use super::likelihood::Optimum;
use super::newton::Newton;
use super::objective::{Objective, Point};
use super::problem::{Position, Problem};
use super::stop::Stop;
use super::{Options, rank};
use crate::Result;
use crate::linalg::cholesky::{Cholesky, Diagonal};
use crate::linalg::{Factorised, add_to};
use crate::pass::{BiasAdjustment, Information, Inverse};

/// Steps shrink only linearly, so the last must be far below the error allowed, in standard errors.
const LAST_STEP: f64 = 1e-6;

/// The log likelihood plus half the log determinant of the information.
struct Firth<'p, 'a> {
    problem: &'p mut Problem<'a>,
    at: Position,
    /// The columns of the penalty. A fixed coefficient keeps its place there, as a profile needs.
    penalised: Vec<usize>,
    /// The unpenalised deviance and gradient at the last point.
    deviance: f64,
    score: Vec<f64>,
    /// Of the free columns' information at the last point.
    factor: Option<Cholesky>,
}

/// A local maximum of the penalised likelihood.
#[derive(Clone)]
struct Peak {
    coefficients: Vec<f64>,
    /// Minus the penalised deviance.
    height: f64,
    deviance: f64,
    score: Vec<f64>,
    factor: Cholesky,
    iterations: usize,
}

/// Gives the highest peak and the log determinant of its information.
pub(crate) fn maximise(
    problem: &mut Problem,
    mut at: Position,
    options: &Options,
) -> Result<(Optimum, f64)> {
    let penalised = settle_rank(problem, &mut at, options)?;
    let start = at.coefficients.clone();
    let mut firth = Firth { problem, at, penalised, deviance: 0.0, score: vec![], factor: None };
    let mut peak = firth.climb(start, LAST_STEP, options.max_iterations)?;
    if let Some(higher) = firth.higher_peak(&peak)? {
        let earlier = peak.iterations;
        peak = firth.climb(higher, LAST_STEP, options.max_iterations)?;
        peak.iterations += earlier;
    }

    let Peak { coefficients, height, deviance, factor, iterations, .. } = peak;
    let at = Position { coefficients, ..firth.at };
    let scale = |&column: &usize| at.basis.standardisation_of(column).scale.ln();
    let log_determinant = deviance + height - 2.0 * firth.penalised.iter().map(scale).sum::<f64>();
    let optimum =
        Optimum { at, deviance, factor: factor.into(), factor_of_last_step: None, iterations };
    Ok((optimum, log_determinant))
}

impl Firth<'_, '_> {
    /// Climbs until the next step would be shorter than `last_step` standard errors.
    fn climb(&mut self, start: Vec<f64>, last_step: f64, max_iterations: usize) -> Result<Peak> {
        let last_step = last_step * self.problem.row_weight().min(1.0).sqrt();
        let stop = Stop::at_step_length(last_step, max_iterations);
        self.factor = None;
        let Newton { point, curvature, iterations, .. } =
            Newton::start(self, start, stop)?.maximise(self)?;
        Ok(Peak {
            coefficients: point.coefficients,
            height: -point.deviance,
            deviance: self.deviance,
            score: std::mem::take(&mut self.score),
            factor: curvature.factor,
            iterations,
        })
    }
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

impl Objective for Firth<'_, '_> {
    type Factor = Cholesky;

    fn evaluate(&mut self, coefficients: Vec<f64>, step: Option<&[f64]>, _: bool) -> Result<Point> {
        self.at.coefficients = coefficients;
        let Self { problem, at, penalised, .. } = self;
        let view = problem.view(at, step, Some(Information::Expected))?;
        let mut point = problem.point(at, &view);
        point.deviance = f64::INFINITY;
        let Some(information) = view.hessian.filter(|_| view.deviance.is_finite()) else {
            return Ok(point);
        };
        let (lenient, threads) =
            (Diagonal { lenient: true, ..Diagonal::default() }, problem.rows.threads());
        let factorise =
            |columns| Cholesky::new(information.gram(), &at.basis, columns, lenient, threads);
        let whole = factorise(penalised)?;
        // The penalty is infinite where the information has collapsed.
        if !whole.is_sound() || !whole.vanished.is_empty() {
            return Ok(point);
        }
        let adjustment = BiasAdjustment {
            link: problem.link,
            coefficients: at.basis.spread(&at.coefficients),
            covariance: Inverse::new(&whole, &at.basis)?,
        };
        add_to(&mut point.gradient, &at.basis.gather(&problem.rows.fold(&at.basis, &adjustment)?));
        point.deviance = view.deviance - whole.log_determinant();
        point.cancelled += view.deviance;
        self.factor = Some(if at.free == *penalised { whole } else { factorise(&at.free)? });
        (self.deviance, self.score) = (view.deviance, view.gradient);
        Ok(point)
    }

    fn factorise(&mut self, _: &mut Point) -> Result<Option<Cholesky>> {
        Ok(self.factor.take())
    }
}
