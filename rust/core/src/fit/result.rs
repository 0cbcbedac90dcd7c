//! A finished fit, and what further passes can tell about it.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef, Par};
use ndarray::Array2;

use super::Options;
use super::curvature::dot;
use super::likelihood::Optimum;
use super::problem::{Position, Problem};
use super::separation::{self, Separation};
use crate::family::link::for_link;
use crate::linalg::cholesky::Cholesky;
use crate::pass::{Basis, Meat, Sandwich, Scratch, Tile};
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

    /// `M` such that the robust covariance is `R M R'`, where `R` is the fit's covariance root.
    pub fn sandwich_filling(&mut self, fit: &Fit, kind: Sandwich) -> Result<Array2<f64>> {
        let Position { basis, coefficients, .. } = self.position_of(fit)?;
        let covariance =
            (kind.leverage_power > 0).then(|| fit.factor.inverse_by_slot(basis)).transpose()?;
        let pass =
            Meat { link: self.link, coefficients: basis.spread(coefficients), covariance, kind };
        let meat = self.rows.fold(basis, &pass)?.to_matrix(basis);

        let (width, rank, root) = (basis.width(), fit.factor.rank(), fit.factor.inverse_root()?);
        let root = MatRef::from_row_major_slice(&root, width, rank);
        let (mut half, mut filling) = (Mat::zeros(width, rank), vec![0.0; rank * rank]);
        matmul(
            half.as_mut(),
            Accum::Replace,
            MatRef::from_row_major_slice(&meat, width, width),
            root,
            1.0,
            Par::Seq,
        );
        let to = MatMut::from_column_major_slice_mut(&mut filling, rank, rank);
        matmul(to, Accum::Replace, root.transpose(), half.as_ref(), 1.0, Par::Seq);
        Ok(Array2::from_shape_vec((rank, rank), filling).unwrap_or_default())
    }

    /// Each row's η at these coefficients. It means nothing in a row that does not count.
    pub fn linear_predictor(&self, coefficients: &[f64]) -> Result<Vec<f64>> {
        let basis = Basis::plain(self.rows.layout());
        if coefficients.len() != basis.width() {
            return Err(Error::Data("the design needs one coefficient for each column".into()));
        }
        let by_slot = basis.spread(coefficients);
        self.by_row(&basis, |tile, _, out| tile.linear_predictor(&by_slot, out))
    }

    /// Each row's hat value: 0 in a row that does not count, or is separated.
    pub fn leverage(&self, fit: &Fit) -> Result<Vec<f64>> {
        let Position { basis, coefficients, .. } = self.position_of(fit)?;
        let (coefficients, covariance, link) =
            (basis.spread(coefficients), fit.factor.inverse_by_slot(basis)?, self.link);
        self.by_row(basis, |tile, scratch, out| {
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

    fn by_row(
        &self,
        basis: &Basis,
        write: impl Fn(&Tile, &mut Scratch, &mut [f64]) + Sync,
    ) -> Result<Vec<f64>> {
        let memory = self
            .rows
            .memory()
            .ok_or_else(|| Error::Data("a value for each row needs the rows in memory".into()))?;
        memory.map(basis, write)
    }

    pub(crate) fn position_of<'f>(&self, fit: &'f Fit) -> Result<&'f Position> {
        match fit.at.basis.layout() == self.rows.layout() {
            true => Ok(&fit.at),
            false => Err(Error::Data("these rows have other columns than the fit".into())),
        }
    }
}
