//! The null model, which has only the intercepts or the thresholds, and the offset.

use super::problem::{Position, Problem};
use super::{Options, likelihood};
use crate::family::{Family, ordinal};
use crate::pass::{Basis, NullLikelihood};
use crate::{Error, Result};

impl Problem<'_> {
    /// The deviance of the null model.
    pub fn null_deviance(&mut self) -> Result<f64> {
        let (family, layout) = (self.family, self.rows.layout());
        if family == Family::Binomial {
            return Ok(self.null_fit()?.1);
        }
        if layout.has_intercept() && self.totals.offset.is_none() {
            return Ok(self.constant_deviance());
        }
        let (width, intercept) = (layout.width(), usize::from(layout.has_intercept()));
        let slopes = (0..family.equations() * width).filter(|at| at % width >= intercept);
        let omitted = slopes.map(|position| position - family.hidden()).collect();
        let options = Options { omitted, ..Options::default() };
        Ok(likelihood::maximise(self, self.first_position(&options)?, &options)?.deviance)
    }

    /// The deviance if every row had the classes' overall shares as its probabilities.
    pub(crate) fn constant_deviance(&self) -> f64 {
        let weights = &self.totals.class_weights;
        let total: f64 = weights.iter().sum();
        self.deviance(weights.iter().map(|weight| weight * (total / weight).ln()).sum())
    }

    /// A binomial model's deviance if every row had this η.
    pub(crate) fn flat_deviance(&self, eta: f64) -> f64 {
        let (point, weights) = (self.link.at(eta), &self.totals.class_weights);
        self.deviance(weights[0] * point.other.loss + weights[1] * point.event.loss)
    }

    /// Sets the estimated coefficients of `at` to the null model's, or near them.
    pub(crate) fn null_position(&mut self, mut at: Position) -> Result<Position> {
        let (estimated, first_extra) = (at.estimated(), at.first_extra());
        let mut null = vec![0.0; at.coefficients.len()];
        let mut estimates = self.family.null_estimates(self.link, &self.totals.class_weights);
        let mean_offset = self.totals.offset.unwrap_or(0.0) / self.totals.weight;
        match self.family {
            _ if !at.basis.layout().has_intercept() => (),
            Family::Binomial => null[0] = self.null_fit()?.0,
            Family::Multinomial { .. } => {
                at.positions_of(0).zip(estimates).for_each(|(j, at)| null[j] = at - mean_offset);
            }
            Family::Ordinal { .. } => {
                estimates.iter_mut().for_each(|theta| *theta += mean_offset + at.coefficients[0]);
                let is_fixed = |position: &usize| {
                    estimated.binary_search(position).is_err()
                        && at.escaped.iter().all(|escaped| escaped.column != *position)
                };
                let fixed = (first_extra..null.len()).filter(is_fixed);
                let anchors = fixed.map(|j| (j - first_extra, at.coefficients[j]));
                ordinal::anchor(&mut estimates, &anchors.collect::<Vec<_>>());
                null[first_extra..].copy_from_slice(&estimates);
            }
        }
        estimated.into_iter().for_each(|position| at.coefficients[position] = null[position]);
        Ok(at)
    }

    /// A binomial null model's intercept, if the design has one, and its deviance.
    pub fn null_fit(&mut self) -> Result<(f64, f64)> {
        let has_intercept = self.rows.layout().has_intercept();
        let base_rate = Family::Binomial.null_estimates(self.link, &self.totals.class_weights)[0];
        let mut intercept = if has_intercept { base_rate } else { 0.0 };
        if self.totals.offset.is_none() {
            return Ok((intercept, self.flat_deviance(intercept)));
        }
        if self.rows.memory().is_none()
            && let Some(mut sample) = self.sample(1)?
        {
            intercept = sample.null_fit()?.0;
        }
        // Newton's method, kept inside a bracket, and within a reach that doubles until it has one.
        let basis = Basis::plain(self.rows.layout());
        let (mut low, mut high, mut reach) = (f64::NEG_INFINITY, f64::INFINITY, 2.0);
        for _ in 0..2000 {
            let [loss, score, information] =
                self.rows.fold(&basis, &NullLikelihood { link: self.link, intercept })?;
            let step = score / information;
            if !has_intercept || score == 0.0 || high - low < 1e-7 * (1.0 + 1e-6 * intercept.abs())
            {
                return Ok((intercept, self.deviance(loss)));
            }
            // So short a step needs no pass: its error is its square, and that of the loss its cube.
            if step.abs() < 1e-4 {
                return Ok((intercept + step, self.deviance(loss - score * step / 2.0)));
            }
            *(if score > 0.0 { &mut low } else { &mut high }) = intercept;
            let (next, width) = (intercept + step.clamp(-reach, reach), high - low);
            let is_creeping = step.abs() > 0.5;
            intercept = match (is_creeping, width.is_finite()) {
                (true, false) => intercept + reach.copysign(step),
                (false, _) if low < next && next < high => next,
                _ => (low + high) / 2.0,
            };
            reach *= 2.0;
        }
        Err(Error::Convergence("the model with only the offset could not be fitted".into()))
    }
}
