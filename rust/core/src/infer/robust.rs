//! The meat of a sandwich covariance where rows are independent, and the rows' leverages.

use ndarray::Array2;

use super::clusters::ScoreColumns;
use crate::family::Family;
use crate::fit::{Fit, Problem};
use crate::linalg::cholesky::{Cholesky, Diagonal};
use crate::linalg::dot;
use crate::pass::{Information, Inverse, Meat, Sandwich, hat_values};
use crate::runtime::memory;
use crate::{Error, Result};

/// A binomial fit with the information at its very estimate, and what [`Problem::recheck`] gives.
///
/// A fit's own information may be one step behind, as R's is. A sandwich would double that error,
/// and a leverage of 1 would not come out as 1.
pub fn at_estimate(problem: &mut Problem, fit: &Fit) -> Result<(Fit, f64, f64)> {
    let (at, mut exact) = (problem.position_of(fit)?, fit.clone());
    let is_wanted = problem.family == Family::Binomial && fit.separation.is_none();
    let view = problem.view(at, None, is_wanted.then_some(Information::Expected))?;
    if let Some(hessian) = &view.hessian {
        let (plain, threads) = (Diagonal::default(), problem.rows.threads());
        let factor = Cholesky::new(hessian.gram(), &at.basis, &at.free, plain, threads)?;
        if factor.is_sound() && factor.rank() == fit.factor.rank() {
            exact.factor = factor.into();
        }
    }
    let step = exact.factor.solve(&view.gradient);
    let distance = dot(&step, &view.gradient).sqrt();
    Ok((exact, view.deviance, distance))
}

/// The sum of the outer products of the rows' scores, and any row whose leverage is 1.
pub fn row_meat(
    problem: &mut Problem,
    fit: &Fit,
    kind: Sandwich,
) -> Result<(Array2<f64>, Option<usize>)> {
    let (at, link) = (problem.position_of(fit)?, problem.link);
    let covariance = (kind.leverage_power > 0).then(|| binomial_covariance(fit)).transpose()?;
    let pass = Meat { link, coefficients: at.spread(&at.coefficients), covariance, kind };
    let sum = problem.rows.fold(&at.basis, &pass)?;
    let places = ScoreColumns::of(&at.basis).places();
    let size = places.len();
    let mut meat = Array2::from_shape_vec((size, size), memory::zeros(size * size)?)
        .expect("the shape is that of the vector");
    sum.entries(&at.basis, |i, j, product| {
        (meat[(places[i], places[j])], meat[(places[j], places[i])]) = (product, product);
    });
    Ok((meat, sum.exact_row))
}

/// Each row's hat value: 0 in a row that does not count, or is separated.
pub fn leverage(problem: &Problem, fit: &Fit) -> Result<Vec<f64>> {
    let (at, link) = (problem.position_of(fit)?, problem.link);
    let (coefficients, covariance) = (at.spread(&at.coefficients), binomial_covariance(fit)?);
    let elsewhere = || Error::Data("a value for each row needs the rows in memory".into());
    problem.rows.memory().ok_or_else(elsewhere)?.map(&at.basis, |tile, scratch, out| {
        let ([eta], panel) = scratch.lines(tile.len());
        tile.linear_predictor(&coefficients, eta);
        hat_values(link, tile, eta, &covariance, panel, out);
    })
}

fn binomial_covariance(fit: &Fit) -> Result<Inverse> {
    match fit.at.basis.family {
        Family::Binomial => fit.factor.inverse_by_slot(&fit.at.basis),
        _ => Err(Error::Data("only a binomial model's rows have leverages".into())),
    }
}
