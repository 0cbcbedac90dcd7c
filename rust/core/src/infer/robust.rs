//! The robust covariance of a narrow model, without a refit.
//!
//! A fit's covariance `R R'` may be a step behind its estimate, as R's is, and a sandwich would
//! double that error. So the information `H` is taken afresh: its inverse is `R (R' H R)⁻¹ R'`.

use faer::{Mat, MatRef, Side};
use ndarray::{Array2, ArrayView2};

use crate::fit::{Fit, Problem};
use crate::pass::{Gram, Information, Meat, Sandwich};
use crate::{Error, Result};

/// A covariance, and what its pass saw of the rows, as [`Problem::recheck`] tells it.
pub struct Robust {
    /// `None` if the covariance is singular.
    pub root: Option<Array2<f64>>,
    pub deviance: f64,
    pub distance: f64,
}

/// HC0, from one pass.
pub fn of_rows(problem: &mut Problem, fit: &Fit, weights_are_frequencies: bool) -> Result<Robust> {
    let (at, link) = (problem.position_of(fit)?, problem.link);
    let kind = Sandwich { leverage_power: 0, weights_are_frequencies, with_information: true };
    let coefficients = at.basis.spread(&at.coefficients);
    let sum = problem.rows.fold(&at.basis, &Meat { link, coefficients, covariance: None, kind })?;
    let (meat, gradient) = (sum.to_matrix(&at.basis), at.basis.gather(&sum.gradient));
    let deviance = 2.0 * (sum.loss - problem.totals.saturated_loss);
    finish(fit, &meat, sum.information, &gradient, deviance)
}

/// From the sum of the outer products of some scores, by slot.
pub fn of_meat(problem: &mut Problem, fit: &Fit, meat: ArrayView2<f64>) -> Result<Robust> {
    let at = problem.position_of(fit)?;
    if meat.dim() != (at.basis.slots(), at.basis.slots()) {
        return Err(Error::Data("these scores are not those of the fit".into()));
    }
    let slots = || (0..at.basis.width()).map(|column| at.basis.working_slot(column));
    let mut by_column = Vec::with_capacity(meat.len());
    slots().for_each(|i| by_column.extend(slots().map(|j| meat[(i, j)])));
    let view = problem.view(at, None, Some(Information::Expected))?;
    finish(fit, &by_column, view.hessian, &view.gradient, view.deviance)
}

fn finish(
    fit: &Fit,
    meat: &[f64],
    information: Option<Gram>,
    gradient: &[f64],
    deviance: f64,
) -> Result<Robust> {
    let (width, rank, working) = (gradient.len(), fit.factor.rank(), fit.factor.inverse_root()?);
    let working = MatRef::from_row_major_slice(&working, width, rank);
    let square = |values| MatRef::from_column_major_slice(values, width, width);
    let information = information.expect("the pass was asked for it").to_matrix(&fit.at.basis);
    let near = working.transpose() * (square(&information) * working);
    // That is within 1e-3 of the identity, so this inverse of it is within 1e-6.
    let inverse = Mat::from_fn(rank, rank, |i, j| f64::from(i == j) * 2.0 - near[(i, j)]);
    let bread = working * inverse;
    let filling = bread.transpose() * (square(meat) * &bread);

    let original = fit.covariance_root()?;
    let original = MatRef::from_row_major_slice(original.as_slice().unwrap_or(&[]), width, rank);
    let root = filling.llt(Side::Lower).ok().map(|factor| original * factor.L());
    Ok(Robust {
        root: root.map(|root| Array2::from_shape_fn(root.shape(), |at| root[at])),
        deviance,
        distance: (MatRef::from_row_major_slice(gradient, 1, width) * working).norm_l2(),
    })
}
