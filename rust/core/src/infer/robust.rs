//! The meat of a sandwich covariance where rows are independent, and the rows' leverages.

use ndarray::Array2;

use crate::family::link::for_link;
use crate::fit::{Fit, Problem};
use crate::pass::{Meat, Sandwich};
use crate::runtime::memory;
use crate::{Error, Result};

/// The sum of the outer products of the rows' scores by slot, and any row whose leverage is 1.
pub fn row_meat(
    problem: &mut Problem,
    fit: &Fit,
    kind: Sandwich,
) -> Result<(Array2<f64>, Option<usize>)> {
    let (at, link) = (problem.position_of(fit)?, problem.link);
    let (basis, slots) = (&at.basis, at.basis.slots());
    let covariance =
        (kind.leverage_power > 0).then(|| fit.factor.inverse_by_slot(basis)).transpose()?;
    let pass = Meat { link, coefficients: basis.spread(&at.coefficients), covariance, kind };
    let sum = problem.rows.fold(basis, &pass)?;
    let mut meat = Array2::from_shape_vec((slots, slots), memory::zeros(slots * slots)?)
        .expect("the shape is that of the vector");
    (0..slots).for_each(|slot| meat[(slot, slot)] = sum.products.diagonal(slot));
    sum.products.off_diagonal(|i, j, product| (meat[(i, j)], meat[(j, i)]) = (product, product));
    Ok((meat, sum.exact_row))
}

/// Each row's hat value: 0 in a row that does not count, or is separated.
pub fn leverage(problem: &Problem, fit: &Fit) -> Result<Vec<f64>> {
    let (at, link) = (problem.position_of(fit)?, problem.link);
    let (coefficients, covariance) =
        (at.basis.spread(&at.coefficients), fit.factor.inverse_by_slot(&at.basis)?);
    let elsewhere = || Error::Data("a value for each row needs the rows in memory".into());
    problem.rows.memory().ok_or_else(elsewhere)?.map(&at.basis, |tile, scratch, out| {
        let ([eta], panel) = scratch.lines(tile.len());
        tile.linear_predictor(&coefficients, eta);
        tile.quadratic_form(&covariance, panel, out);
        for_link!(link, |link| for ((out, &eta), weight) in
            out.iter_mut().zip(&*eta).zip(tile.weights())
        {
            *out *= weight * link.at(eta).expected_information();
        });
    })
}
