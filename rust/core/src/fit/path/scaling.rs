//! From the design's columns to the solver's, and from the user's penalty to the solver's.

use super::ElasticNet;
use super::newton::Scale;
use super::penalty::{Penalty, Term};
use crate::data::table::all_finite;
use crate::family::predictors::Predictors;
use crate::fit::{Options, Problem};
use crate::pass::{Basis, Reading, Spreads, gather_moments};
use crate::{Error, Result};

/// A variance below this share of the mean square has lost too many of its digits.
const CANCELLED: f64 = 1e-6;

/// The working columns.
pub(super) struct Frame {
    pub basis: Basis,
    pub reading: Reading,
    pub scales: Vec<Scale>,
    /// Each working column's weighted mean and population standard deviation, before any
    /// replacement.
    moments: Vec<(f64, f64)>,
}

impl Frame {
    pub fn new(problem: &mut Problem, predictors: Predictors, net: &ElasticNet) -> Result<Self> {
        // Centring moves the intercept, which would change a penalty or a bound on it.
        let has_intercept = problem.rows.layout().has_intercept();
        let is_free =
            net.factors[0] == 0.0 && net.bounds_of(0) == (f64::NEG_INFINITY, f64::INFINITY);
        let fixed = if has_intercept && !is_free { vec![(0, 0.0)] } else { vec![] };
        let mut basis = problem.first_position(&Options { fixed, ..Options::default() })?.basis;
        let mut reading = Reading::quickest(predictors, &problem.rows, &basis);
        let mut sums = raw_moments(problem, &basis, &reading, vec![]);
        if matches!(sums, Err(Error::NotFinite)) {
            reading = Reading::by_tiles(predictors);
            sums = raw_moments(problem, &basis, &reading, vec![]);
        }
        let sums = sums?;
        let deviation = |(mean, square): (f64, f64)| {
            let variance = square - mean * mean;
            if variance > 1e-12 * square { variance.sqrt() } else { 0.0 }
        };
        let mut moments: Vec<_> = sums.iter().map(|&sums| (sums.0, deviation(sums))).collect();

        // A column such as a timestamp, if it is sparse, is far from 0 and has not been centred.
        let is_far = |&column: &usize| moments[column].1.powi(2) < CANCELLED * sums[column].1;
        let far: Vec<usize> = (usize::from(has_intercept)..basis.width()).filter(is_far).collect();
        if !far.is_empty() {
            reading = Reading::by_tiles(predictors);
            let centres = far.iter().map(|&j| (basis.design_slot(j), moments[j].0)).collect();
            let centred = raw_moments(problem, &basis, &reading, centres)?;
            for &column in &far {
                moments[column].1 = deviation(centred[column]);
                if has_intercept && is_free && moments[column].1 > 0.0 {
                    let mut combination = vec![0.0; basis.layout().slots()];
                    combination[basis.design_slot(column)] = 1.0;
                    combination[basis.design_slot(0)] = -moments[column].0;
                    basis.replace(column, Some(combination));
                }
            }
        }
        let scale = |(column, &(mean, deviation)): (usize, &(f64, f64))| Scale {
            multiplier: basis.standardisation_of(column).scale,
            spread: if deviation > 0.0 { deviation } else { mean.abs() },
        };
        let scales = moments.iter().enumerate().map(scale).collect();
        Ok(Self { basis, reading, scales, moments })
    }

    /// The penalty on the summed loss at λ = 1, with both the lasso's and the ridge's part in full.
    pub fn unit_penalty(&self, net: &ElasticNet, weight: f64) -> Penalty {
        let mut has_constant = false;
        let term = |(column, &(mean, deviation)): (usize, &(f64, f64))| {
            let (by, factor) = (self.basis.standardisation_of(column), net.factors[column]);
            let (mean, own_deviation) = (by.centre + mean / by.scale, deviation / by.scale);
            // Only a column of 0 and 1 has this variance, short of a coincidence.
            let is_indicator = (own_deviation.powi(2) - mean * (1.0 - mean)).abs() < 1e-10 * mean;
            let is_scaled = if is_indicator && deviation > 0.0 {
                net.scales_indicators
            } else {
                net.scales_numbers
            };
            let size = if is_scaled { deviation } else { by.scale };
            let (lower, upper) = net.bounds_of(column);
            let (l1, l2) = (weight * factor * size, weight * factor * size * size);
            let term = Term { l1, l2, lower: lower / by.scale, upper: upper / by.scale };
            // The first constant column that has no penalty is the intercept, and does for the rest.
            let is_redundant = deviation == 0.0 && (has_constant || mean == 0.0);
            has_constant |=
                deviation == 0.0 && mean != 0.0 && l1 == 0.0 && lower < -1e300 && upper > 1e300;
            match factor.is_finite() && !is_redundant {
                true => term,
                false => Term::fixed_at(term.clamp(0.0)),
            }
        };
        Penalty(self.moments.iter().enumerate().map(term).collect())
    }

    /// Working coefficients from the design's own.
    pub fn to_working(&self, coefficients: &[f64]) -> Vec<f64> {
        let equation = |own: &[f64]| {
            let mut working = self.basis.to_working(own);
            for &column in self.basis.replacements().keys() {
                working[0] += working[column] * self.moments[column].0;
            }
            working
        };
        coefficients.chunks(self.basis.width()).flat_map(equation).collect()
    }

    /// The reverse of [`Frame::to_working`].
    pub fn to_original(&self, working: &[f64]) -> Vec<f64> {
        let equation = |own: &[f64]| self.basis.to_original(&self.basis.combination(own));
        working.chunks(self.basis.width()).flat_map(equation).collect()
    }
}

/// Each working column's weighted mean and mean square.
fn raw_moments(
    problem: &mut Problem,
    basis: &Basis,
    reading: &Reading,
    centres: Vec<(usize, f64)>,
) -> Result<Vec<(f64, f64)>> {
    let pass = Spreads { reading: reading.clone(), centres };
    let [sums, squares] = gather_moments(basis, &reading.fold(&mut problem.rows, basis, &pass)?);
    match (all_finite(&sums), all_finite(&squares), problem.totals.weight) {
        (false, ..) => Err(Error::NotFinite),
        (_, false, _) => Err(Error::Data("a predictor is too large to square: rescale it".into())),
        (.., weight) => {
            Ok(sums.iter().zip(squares).map(|(a, b)| (a / weight, b / weight)).collect())
        }
    }
}
