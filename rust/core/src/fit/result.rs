//! A finished fit, and what further passes can tell about it.

use ndarray::Array2;

use super::Options;
use super::curvature::dot;
use super::likelihood::Optimum;
use super::problem::{Position, Problem};
use super::separation::{self, Separation};
use crate::linalg::cholesky::Cholesky;
use crate::{Error, Result};

/// R takes its covariance one step before the estimate. That is kept, so that printed digits
/// match, while no standard error is further than this from the exact one.
const R_COVARIANCE_TOLERANCE: f64 = 3e-4;

#[derive(Debug, Clone)]
pub struct Fit {
    /// Always finite: 0 for an aliased column, and at the predictions' limit under separation.
    pub coefficients: Vec<f64>,
    /// The columns that depend linearly on earlier ones.
    pub aliased: Vec<usize>,
    pub separation: Option<Separation>,
    pub deviance: f64,
    /// For Firth's fit, the log determinant of the information: twice the penalty.
    pub log_determinant: Option<f64>,
    pub iterations: usize,
    pub(crate) at: Position,
    /// Of the information that the covariance inverts.
    pub(crate) factor: Cholesky,
}

impl Fit {
    pub(super) fn new(
        problem: &mut Problem,
        optimum: Optimum,
        log_determinant: Option<f64>,
    ) -> Result<Self> {
        let Optimum { at, deviance, mut factor, factor_of_last_step, iterations, .. } = optimum;
        if let Some(earlier) = factor_of_last_step
            && errors_agree(&at, &earlier, &factor)?
        {
            factor = earlier;
        }
        let mut combination = at.basis.combination(&at.coefficients);
        let separation = match at.escaped.is_empty() {
            true => None,
            false => Some(separation::go_to_limit(problem, &at, &mut combination)?),
        };
        let mut coefficients: Vec<f64> =
            (0..at.basis.width()).map(|column| combination[at.basis.design_slot(column)]).collect();
        to_original(&at, &mut coefficients, 1);
        let aliased = at.aliased.iter().map(|dependence| dependence.column).collect();
        Ok(Self {
            coefficients,
            aliased,
            separation,
            deviance: deviance.max(0.0),
            log_determinant,
            iterations,
            at,
            factor,
        })
    }

    /// `R`, with a row for each coefficient, such that the covariance is `R R'`.
    pub fn covariance_root(&self) -> Result<Array2<f64>> {
        let shape = (self.coefficients.len(), self.factor.rank());
        Ok(Array2::from_shape_vec(shape, original_root(&self.at, &self.factor)?)
            .unwrap_or_default())
    }
}

fn original_root(at: &Position, factor: &Cholesky) -> Result<Vec<f64>> {
    let mut root = factor.inverse_root()?;
    at.basis.unreplace(&mut root, factor.rank());
    to_original(at, &mut root, factor.rank());
    Ok(root)
}

/// From standardised columns to the design's own, with nothing left in the aliased ones.
fn to_original(at: &Position, matrix: &mut [f64], width: usize) {
    for dependence in at.aliased.iter().rev() {
        at.basis.add_to_earlier(matrix, width, dependence.column, -1.0, &dependence.combination);
        matrix[dependence.column * width..][..width].fill(0.0);
    }
    at.basis.unstandardise(matrix, width);
}

fn errors_agree(at: &Position, a: &Cholesky, b: &Cholesky) -> Result<bool> {
    let (rank, roots) = (a.rank(), [original_root(at, a)?, original_root(at, b)?]);
    let agree = |(a, b): (&[f64], &[f64])| {
        (dot(a, a) - dot(b, b)).abs() <= 2.0 * R_COVARIANCE_TOLERANCE * dot(b, b)
    };
    Ok(rank == b.rank() && rank > 0 && roots[0].chunks(rank).zip(roots[1].chunks(rank)).all(agree))
}

impl Problem<'_> {
    pub fn deviance_at(&mut self, coefficients: Vec<f64>) -> Result<f64> {
        let at =
            self.first_position(&Options { start: Some(coefficients), ..Options::default() })?;
        Ok(self.view(&at, None, None)?.deviance)
    }

    /// The deviance of these rows at a fit's coefficients, and how far from there, in standard
    /// errors, they would move the estimate. Rows that have changed since the fit show in these.
    pub fn recheck(&mut self, fit: &Fit) -> Result<(f64, f64)> {
        let view = self.view(self.position_of(fit)?, None, None)?;
        Ok((view.deviance, dot(&fit.factor.solve(&view.gradient), &view.gradient).sqrt()))
    }

    pub(crate) fn position_of<'f>(&self, fit: &'f Fit) -> Result<&'f Position> {
        match fit.at.basis.layout() == self.rows.layout() {
            true => Ok(&fit.at),
            false => Err(Error::Data("these rows have other columns than the fit".into())),
        }
    }
}
