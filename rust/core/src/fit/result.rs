//! A finished fit, and what further passes can tell about it.

use ndarray::Array2;

use super::Options;
use super::factorisation::Factorisation;
use super::likelihood::Optimum;
use super::limit::{Separation, go_to_limit};
use super::problem::{Dependence, Position, Problem};
use crate::linalg::dot;
use crate::{Error, Result};

/// R takes its covariance one step before the estimate. That is kept, so that printed digits
/// match, while no standard error is further than this from the exact one.
const R_COVARIANCE_TOLERANCE: f64 = 3e-4;

/// Why a separated fit is refused where rounding would change its predictions.
pub const TOO_FEW_DIGITS: &str = "the classes are separated in some rows, and extreme values leave \
    too few digits to fit the others. Look for codes such as 99999999, merge small levels, or add \
    a penalty.";

#[derive(Debug, Clone)]
pub struct Fit {
    /// Always finite: 0 for an aliased column, and at the predictions' limit under separation.
    pub coefficients: Vec<f64>,
    /// The positions of the columns that depend linearly on earlier ones.
    pub aliased: Vec<usize>,
    pub separation: Option<Separation>,
    pub deviance: f64,
    /// For Firth's fit, the log determinant of the information: twice the penalty.
    pub log_determinant: Option<f64>,
    pub iterations: usize,
    pub(crate) at: Position,
    /// Of the information that the covariance inverts.
    pub(crate) factor: Factorisation,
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
        let mut combination = at.combination(&at.coefficients);
        let separation = match at.escaped.is_empty() {
            true => None,
            false => Some(go_to_limit(problem, &at, &mut combination)?),
        };
        if separation.is_some() || !factor.unbounded.is_empty() {
            check_digits(problem, &at, &combination, deviance)?;
        }
        let mut coefficients: Vec<f64> = (0..at.coefficients.len())
            .map(|position| combination[at.design_slot(position)])
            .collect();
        to_original(&at, &mut coefficients, 1);
        let aliased = at.aliased.iter().flat_map(|dependence| at.positions_of(dependence.column));
        let mut aliased: Vec<usize> = aliased.map(|j| j - problem.family.hidden()).collect();
        aliased.sort_unstable();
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
        Ok(self.root_from(self.factor.inverse_root()?, self.factor.rank()))
    }

    /// The first columns of [`Fit::covariance_root`], which give all of the covariance except
    /// the parts of [`Fit::level_root`] and [`Fit::threshold_root`]. Their size is linear in the
    /// numbers of levels and thresholds.
    pub fn partial_root(&self) -> Result<Array2<f64>> {
        let (root, rank) = self.factor.partial_root()?;
        Ok(self.root_from(root, rank))
    }

    /// The columns of the root that have one entry, as each level of a large factor has one:
    /// the entries' rows, and their values.
    pub fn level_root(&self) -> (Vec<usize>, Vec<f64>) {
        let hidden = self.at.basis.family.hidden();
        self.factor.level_root().map(|(position, value)| (position - hidden, value)).unzip()
    }

    /// An ordinal model's `(scales, carries)`. They describe the upper triangular root of the
    /// thresholds' covariance at known slopes: its row `k` is `scales[k]` on the diagonal, plus
    /// `carries[k]` times the next row.
    pub fn threshold_root(&self) -> Option<(Vec<f64>, Vec<f64>)> {
        let own = Some(self.factor.thresholds()).filter(|own| !own.carries.is_empty())?;
        Some((own.inverse_pivots.iter().map(|value| value.sqrt()).collect(), own.carries.clone()))
    }

    /// The coefficients' standard errors: 0 for one that is aliased or held.
    pub fn standard_errors(&self) -> Result<Vec<f64>> {
        Ok(variances(&self.at, &self.factor)?.into_iter().map(f64::sqrt).collect())
    }

    fn root_from(&self, working: Vec<f64>, rank: usize) -> Array2<f64> {
        let root = original_root(&self.at, working, rank);
        Array2::from_shape_vec((self.coefficients.len(), rank), root).unwrap_or_default()
    }
}

/// Coefficients that have gone far out can leave the linear predictors too few digits.
fn check_digits(
    problem: &mut Problem,
    at: &Position,
    by_slot: &[f64],
    deviance: f64,
) -> Result<()> {
    let mut plain = at.unreplaced();
    plain.basis.separated.clear();
    plain.coefficients = plain.gather(by_slot);
    // The deviance rises by the square of the error, in standard errors.
    if (problem.view(&plain, None, None)?.deviance - deviance).abs() <= 1e-4 + 1e-7 * deviance {
        return Ok(());
    }
    Err(Error::Convergence(TOO_FEW_DIGITS.into()))
}

fn original_root(at: &Position, mut root: Vec<f64>, rank: usize) -> Vec<f64> {
    at.equations_of(&mut root, rank).for_each(|equation| at.basis.unreplace(equation, rank));
    to_original(at, &mut root, rank);
    root
}

/// From standardised columns to the design's own, with nothing left in the aliased ones.
fn to_original(at: &Position, matrix: &mut Vec<f64>, width: usize) {
    for equation in at.equations_of(matrix, width) {
        for Dependence { column, combination } in at.aliased.iter().rev() {
            at.basis.add_to_earlier(equation, width, *column, -1.0, combination);
            equation[column * width..][..width].fill(0.0);
        }
        at.basis.unstandardise(equation, width);
    }
    at.basis.family.hide_intercept(matrix, width);
}

/// The diagonal of the covariance.
fn variances(at: &Position, factor: &Factorisation) -> Result<Vec<f64>> {
    let ((root, rank), hidden) = (factor.partial_root()?, at.basis.family.hidden());
    let root = original_root(at, root, rank);
    let mut variances = Vec::from_iter(root.chunks(rank.max(1)).map(|line| dot(line, line)));
    variances.resize(at.coefficients.len() - hidden, 0.0);
    factor.level_root().for_each(|(position, own)| variances[position - hidden] += own * own);
    let own = factor.thresholds().variances();
    variances.iter_mut().rev().zip(own.iter().rev()).for_each(|(sum, own)| *sum += own);
    Ok(variances)
}

fn errors_agree(at: &Position, a: &Factorisation, b: &Factorisation) -> Result<bool> {
    let agree = |(a, b): (f64, f64)| (a - b).abs() <= 2.0 * R_COVARIANCE_TOLERANCE * b;
    let mut pairs = variances(at, a)?.into_iter().zip(variances(at, b)?);
    Ok(a.rank() == b.rank() && a.rank() > 0 && pairs.all(agree))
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
        match fit.at.basis.layout() == self.rows.layout() && fit.at.basis.family == self.family {
            true => Ok(&fit.at),
            false => Err(Error::Data("these rows have other columns than the fit".into())),
        }
    }
}
