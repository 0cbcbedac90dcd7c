//! What every solver works with: the rows, their family, and the likelihood at a position.

use super::Options;
use super::objective::Point;
pub(crate) use super::position::{Dependence, Position};
use crate::family::link::Link;
use crate::family::{Family, ordinal};
use crate::pass::{
    Basis, ColumnMoments, Extents, Hessian, Information, Likelihood, Movement, Rows, Survey, Totals,
};
use crate::{Error, Result};

/// A likelihood to maximise.
pub struct Problem<'a> {
    pub(crate) rows: Rows<'a>,
    pub(crate) family: Family,
    pub(crate) link: Link,
    pub(crate) totals: Totals,
}

/// The likelihood and its derivatives at a position, from one pass.
pub(crate) struct View {
    pub deviance: f64,
    /// Of the log likelihood, by working column.
    pub gradient: Vec<f64>,
    pub hessian: Option<Hessian>,
    /// The effect of the step that led here, if there was one.
    pub movement: Option<Movement>,
    pub extents: Option<Extents>,
}

impl<'a> Problem<'a> {
    /// A binomial likelihood.
    pub fn new(rows: Rows<'a>, link: Link) -> Result<Self> {
        Self::of(rows, Family::Binomial, link, None)
    }

    /// The likelihood of any family. The `totals` of these rows, if they are known, save a pass.
    pub fn of(
        mut rows: Rows<'a>,
        family: Family,
        link: Link,
        totals: Option<Totals>,
    ) -> Result<Self> {
        let refuse = |message: &str| Err(Error::Data(message.into()));
        match family {
            _ if family.classes() < 2 => return refuse("a response needs at least two classes"),
            Family::Multinomial { .. } if link != Link::Logit => {
                return refuse("a multinomial model has only the logit link");
            }
            Family::Ordinal { .. } if !rows.layout().has_intercept() => {
                return refuse("an ordinal model's design needs an intercept");
            }
            _ => (),
        }
        let totals = match totals {
            Some(totals) => totals,
            None => {
                let basis = Basis::plain(rows.layout()).for_family(family);
                let mut totals = rows.fold(&basis, &Survey)?;
                // Rows that are elsewhere are centred by their sample. The first step is then known
                // before they are surveyed, so that one read can serve both.
                if let (None, Some(mut sample)) = (rows.memory(), rows.thinned(1)) {
                    totals.probe = sample.fold(&basis, &Survey)?.probe;
                }
                totals
            }
        };
        match (family, totals.invalid_rows > 0, totals.class_rows.contains(&0)) {
            (_, false, false) => Ok(Self { rows, family, link, totals }),
            (Family::Binomial, true, _) => {
                refuse("responses must be from 0 to 1, weights not negative, and all finite")
            }
            (Family::Binomial, false, _) => refuse("the rows that count must hold both outcomes"),
            (_, true, _) => {
                refuse("responses must be classes, weights not negative, and all finite")
            }
            (_, false, _) => refuse("the rows that count must hold every class"),
        }
    }

    pub fn totals(&self) -> &Totals {
        &self.totals
    }

    pub fn log_likelihood(&self, deviance: f64) -> f64 {
        self.totals.log_arrangements - self.totals.saturated_loss - deviance / 2.0
    }

    pub(super) fn deviance(&self, loss: f64) -> f64 {
        2.0 * (loss - self.totals.saturated_loss)
    }

    /// The position that `options` ask for, or else 0, in a basis that suits the data.
    pub(crate) fn first_position(&self, options: &Options) -> Result<Position> {
        Position::new(self, options)
    }

    /// Each column's weighted mean and population standard deviation.
    pub fn column_moments(&mut self) -> Result<Vec<(f64, f64)>> {
        let mut basis = self.first_position(&Options::default())?.basis;
        let moments = self.moments_in(&basis)?;
        // A spread far smaller than the distance from the rough centre has lost its digits.
        let (first_dense, mut is_rough) = (basis.layout().first_dense(), false);
        let columns = moments.iter().enumerate().skip(usize::from(basis.layout().has_intercept()));
        for (column, &(mean, deviation)) in columns {
            let dense = basis.design_slot(column).checked_sub(first_dense);
            if let Some(by) = dense.map(|dense| &mut basis.standardisation[dense]) {
                is_rough |= deviation < 1e-4 * (mean - by.centre).abs();
                by.centre = mean;
            }
        }
        if is_rough { self.moments_in(&basis) } else { Ok(moments) }
    }

    fn moments_in(&mut self, basis: &Basis) -> Result<Vec<(f64, f64)>> {
        let [sums, squares] = self.rows.fold(basis, &ColumnMoments)?;
        if !squares.iter().all(|square| square.is_finite()) {
            return Err(Error::NotFinite);
        }
        let moments = (0..basis.width()).map(|column| {
            let (slot, by) = (basis.design_slot(column), basis.standardisation_of(column));
            by.undo((sums[slot] / self.totals.weight, squares[slot] / self.totals.weight))
        });
        Ok(moments.collect())
    }

    /// One fused pass. `step` is the one that led to the position.
    pub(crate) fn view(
        &mut self,
        at: &Position,
        step: Option<&[f64]>,
        hessian: Option<Information>,
    ) -> Result<View> {
        self.run(at, self.pass(at, step, hessian))
    }

    /// A view as Newton's method takes it.
    pub(crate) fn point(&self, at: &Position, view: &View) -> Point {
        Point {
            coefficients: at.coefficients.clone(),
            deviance: view.deviance,
            gradient: view.gradient.clone(),
            movement: view.movement.unwrap_or_default(),
            cancelled: 2.0 * self.totals.saturated_loss,
        }
    }

    /// The mean weight of a row.
    pub(crate) fn row_weight(&self) -> f64 {
        self.totals.weight / self.totals.rows as f64
    }

    /// The view from R's first guess for each row, as a quadratic in the step from the position.
    pub(crate) fn view_about_responses(&mut self, at: &Position) -> Result<View> {
        let pass = self.pass(at, None, Some(Information::Expected));
        self.run(at, Likelihood { about_responses: true, ..pass })
    }

    pub(crate) fn pass(
        &self,
        at: &Position,
        step: Option<&[f64]>,
        hessian: Option<Information>,
    ) -> Likelihood {
        Likelihood {
            link: self.link,
            coefficients: at.spread(&at.coefficients),
            step: step.map(|step| at.spread(step)),
            hessian,
            about_responses: false,
            with_extents: false,
        }
    }

    pub(crate) fn run(&mut self, at: &Position, pass: Likelihood) -> Result<View> {
        let mut sum = self.rows.fold(&at.basis, &pass)?;
        if let Some(step) = &pass.step {
            let [thresholds, step] = [&pass.coefficients, step].map(|all| self.family.split(all).1);
            let largest = &mut sum.movement.largest;
            *largest = largest.max(ordinal::largest_gap_change(thresholds, step));
        }
        // A step can overflow. Without one, only the data can be at fault.
        if pass.step.is_none() && !sum.gradient.iter().all(|value| value.is_finite()) {
            return Err(Error::NotFinite);
        }
        Ok(View {
            deviance: self.deviance(sum.loss),
            gradient: at.gather(&sum.gradient),
            hessian: sum.hessian,
            movement: pass.step.map(|_| sum.movement),
            extents: sum.extents,
        })
    }
}
