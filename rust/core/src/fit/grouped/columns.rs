//! The stable solve for rows in groups: aliased columns are dropped, and nearly aliased ones are
//! replaced by what the groups and the earlier columns leave of them.
//!
//! Normal equations lose half the digits and cannot tell the two apart, so that remainder is
//! computed row by row. A coefficient vector holds the slopes, and then any absorbed effects.

use std::collections::BTreeMap;

use ndarray::ArrayViewMut1;

use super::{Dependence, Slopes};
use crate::fit::objective::Point;
use crate::fit::rank::ALIASED;
use crate::linalg::cholesky::{Cholesky, Diagonal, SUSPECT_PIVOT};
use crate::linalg::{Factorised, Symmetric, Upper, add_scaled};
use crate::{Error, Result};

/// Beside the raw columns that cancelled, a part of a dependence that is this small is rounding error.
const ROUNDING: f64 = 1e-9;
/// Each round of replacements gains at least five digits for one more column.
pub(super) const MOST_ROUNDS: usize = 30;

#[derive(Debug, Clone)]
pub(super) struct WorkingColumns {
    width: usize,
    /// The columns that are being estimated, in ascending order.
    pub free: Vec<usize>,
    /// For each column that is replaced, the original coefficients that give its replacement.
    pub replaced: BTreeMap<usize, Vec<f64>>,
    pub aliased: Vec<Dependence>,
    pub rank_is_known: bool,
    /// Each original column's norm, and its norm within the groups, at the first weights.
    norms: Vec<f64>,
    pub spreads: Vec<f64>,
}

impl WorkingColumns {
    pub fn new(width: usize, free: Vec<usize>) -> Self {
        let (replaced, aliased) = Default::default();
        Self {
            width,
            free,
            replaced,
            aliased,
            rank_is_known: false,
            norms: vec![],
            spreads: vec![],
        }
    }

    /// The factor of the slopes' `information`, or `None` if the columns had to change. Then
    /// `coefficients` have been moved to give the same fit, which must be evaluated again.
    ///
    /// `squares` are the columns' sums of squares before the groups were projected out, and
    /// `origins` any further part of those that was removed exactly. `project` fills in the
    /// effects that cancel the groups' part of a combination of columns.
    pub fn factorise(
        &mut self,
        information: Upper,
        (squares, origins): (&[f64], &[f64]),
        coefficients: &mut [f64],
        project: impl Fn(&mut [f64]),
    ) -> Result<Option<Cholesky>> {
        if self.norms.is_empty() {
            let origin = |j: usize| origins.get(j).unwrap_or(&0.0);
            self.norms = (0..self.width).map(|j| (squares[j] + origin(j)).sqrt()).collect();
            self.spreads = (0..self.width).map(|j| information.diagonal(j).abs().sqrt()).collect();
        }
        let mut noise: Vec<f64> = squares.iter().map(|square| SUSPECT_PIVOT * square).collect();
        if !self.rank_is_known {
            for column in self.free.clone() {
                let rounding = (ALIASED * self.size(column)).powi(2);
                noise[column] = noise[column].max(rounding);
                if squares[column] <= rounding && rounding.is_finite() {
                    self.drop(column, coefficients);
                }
            }
        }
        let changes = Diagonal { noise: Some(&noise), ..Diagonal::default() };
        let factor = Cholesky::of(&information, &self.free, changes, Some(1))?;
        let explained = factor.vanished.iter().filter(|&&column| squares[column] > 1e-280);
        let mut suspects: Vec<_> = factor.regressions(false).collect();
        suspects.extend(explained.map(|&column| (column, vec![0.0; self.width])));
        if suspects.is_empty() {
            self.rank_is_known = true;
            return Ok(Some(factor));
        }
        let mut replacements = vec![];
        for (column, regression) in suspects {
            let mut remainder = vec![0.0; coefficients.len()];
            add_scaled(&mut remainder, -1.0, &regression);
            remainder[column] = 1.0;
            project(&mut remainder);
            // Later columns come first, so this coefficient has already received their shares.
            let coefficient = coefficients[column];
            add_scaled(coefficients, -coefficient, &remainder);
            coefficients[column] = coefficient;
            replacements.push((column, self.to_original(&remainder)));
        }
        self.replaced.extend(replacements);
        Ok(None)
    }

    /// The total norm of the raw columns that make up a working column.
    fn size(&self, column: usize) -> f64 {
        self.replaced.get(&column).map_or(self.norms[column], |weights| {
            weights.iter().zip(&self.norms).map(|(weight, norm)| weight.abs() * norm).sum()
        })
    }

    fn drop(&mut self, column: usize, coefficients: &mut [f64]) {
        let size = self.size(column);
        let mut weights =
            self.replaced.remove(&column).unwrap_or_else(|| vec![0.0; coefficients.len()]);
        weights[column] = 1.0;
        let others = self.aliased.iter_mut().map(|other| &mut other.weights);
        for other in self.replaced.values_mut().chain(others) {
            let share = other[column];
            add_scaled(other, -share, &weights);
        }
        for (weight, spread) in weights[..column].iter_mut().zip(&self.spreads) {
            if weight.abs() * spread <= ROUNDING * size {
                *weight = 0.0;
            }
        }
        coefficients[column] = 0.0;
        self.free.retain(|&other| other != column);
        let place = self.aliased.partition_point(|other| other.column < column);
        self.aliased.insert(place, Dependence { column, weights });
    }

    /// The original coefficients that give the same fit as these working ones.
    pub fn to_original(&self, working: &[f64]) -> Vec<f64> {
        let mut original = working.to_vec();
        self.replaced.keys().for_each(|&column| original[column] = 0.0);
        for (&column, weights) in &self.replaced {
            add_scaled(&mut original, working[column], weights);
        }
        original
    }

    /// The original slopes at a maximum, where `factor` is that of the information.
    pub fn finish(&mut self, at: &Point, factor: &Cholesky, iterations: usize) -> Result<Slopes> {
        let mut root = factor.root(0..self.width)?;
        for mut axis in root.columns_mut() {
            let original = self.to_original(&axis.to_vec());
            axis.iter_mut().zip(original).for_each(|(value, original)| *value = original);
        }
        Ok(Slopes {
            coefficients: self.to_original(&at.coefficients)[..self.width].to_vec(),
            covariance_root: root,
            aliased: std::mem::take(&mut self.aliased),
            diverging: vec![],
            separation: None,
            deviance: at.deviance.max(0.0),
            iterations,
        })
    }

    /// Turns a score of the working slopes into one of the original slopes.
    pub fn restore_score(&self, mut score: ArrayViewMut1<f64>) {
        for (&column, weights) in &self.replaced {
            score[column] -= (0..column).map(|j| weights[j] * score[j]).sum::<f64>();
        }
    }
}

pub(super) fn too_collinear() -> Error {
    Error::Convergence("the predictors are too nearly collinear to fit: drop some".into())
}
