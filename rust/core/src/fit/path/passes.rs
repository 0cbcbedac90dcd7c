//! The loss as passes show it, wherever the rows are.

use std::sync::Arc;

use super::in_place::InPlace;
use super::stored::Stored;
use super::surface::{Lines, NARROW, Surface};
use crate::fit::Problem;
use crate::fit::problem::Position;
use crate::pass::{Gram, HessianProduct, Information, Slopes, add_scaled};
use crate::runtime::pool::Workers;
use crate::{Error, Result};

/// The ridge never stores a wider Hessian.
const WIDEST_HESSIAN: usize = 4000;
/// About as many passes as any fit without a Hessian needs.
const FEWEST_PASSES: f64 = 12.0;
/// How many passes in place take as long as one through tiles.
const IN_PLACE_GAIN: f64 = 2.5;

pub(super) struct Passes<'s, 'p> {
    problem: &'s mut Problem<'p>,
    in_place: Option<InPlace<'s>>,
    workers: &'s Workers,
    at: Position,
    gradient: Vec<f64>,
    information: f64,
    hessian: Hessian,
    /// The Hessian is stored once doing without has cost this many more passes.
    patience: f64,
    has_cheap_hessian: bool,
}

enum Hessian {
    Unknown,
    Stored(Stored),
    Implicit { diagonal: Vec<f64>, with_ones: Vec<f64>, pass: HessianProduct },
}

impl<'s, 'p> Passes<'s, 'p> {
    pub fn new(
        problem: &'s mut Problem<'p>,
        at: Position,
        needs_lines: bool,
        in_place: Option<InPlace<'s>>,
        workers: &'s Workers,
    ) -> Self {
        let width = at.basis.width();
        let cost = if needs_lines || width <= NARROW {
            0.0
        } else if width > WIDEST_HESSIAN {
            f64::INFINITY
        } else {
            let rows = problem.totals.rows as f64;
            let per_row = problem.rows.memory().map_or(1e3, |m| m.cycles_per_row(&at.basis, false));
            let factorising = (width as f64).powi(3) / 16.0 / (rows * per_row);
            3.0 * problem.rows.hessian_cost(&at.basis) + 8.0 * factorising
        };
        let passes = cost * if in_place.is_some() { IN_PLACE_GAIN } else { 1.0 };
        Self {
            problem,
            in_place,
            workers,
            at,
            gradient: vec![],
            information: f64::NAN,
            hessian: Hessian::Unknown,
            patience: if passes < FEWEST_PASSES { 0.0 } else { passes + FEWEST_PASSES },
            has_cheap_hessian: cost < FEWEST_PASSES,
        }
    }

    /// Gives the loss and takes the gradient, and with `profiles` all that products need.
    fn slopes(&mut self, profiles: bool) -> Result<f64> {
        let (basis, link) = (&self.at.basis, self.problem.link);
        let keeps_information = profiles && self.problem.rows.memory().is_some();
        let coefficients = basis.spread(&self.at.coefficients);
        let pass = Slopes { link, coefficients, profiles, keeps_information };
        let found = self.in_place.as_ref().map(|matrix| matrix.slopes(&pass, basis)).transpose()?;
        // Only tiles can leave out a row that does not count, whatever it holds.
        let sum = match found.filter(|sum| sum.is_finite()) {
            Some(sum) => sum,
            None => {
                let sum = self.problem.rows.fold(basis, &pass)?;
                self.in_place.take_if(|_| sum.is_finite());
                sum
            }
        };
        (self.gradient, self.information) = (basis.gather(&sum.gradient), sum.total_information);
        if profiles {
            self.hessian = Hessian::Implicit {
                diagonal: basis.gather(&sum.diagonal),
                with_ones: basis.gather(&sum.with_ones),
                pass: HessianProduct {
                    link,
                    coefficients: pass.coefficients,
                    direction: vec![0.0; basis.slots()],
                    information: Arc::new(sum.information),
                },
            };
        }
        Ok(sum.loss)
    }

    /// Gives the loss, and takes the gradient and the Hessian.
    fn store_hessian(&mut self) -> Result<f64> {
        let view = match self.problem.view(&self.at, None, Some(Information::Observed)) {
            Err(Error::NotFinite) => return Ok(f64::NAN),
            view => view?,
        };
        let (basis, width) = (&self.at.basis, view.gradient.len());
        let stored = |gram: Gram| Hessian::Stored(Stored { values: gram.to_matrix(basis), width });
        (self.gradient, self.hessian) = (
            view.gradient,
            view.hessian.map_or(Hessian::Unknown, |mut all| stored(all.grams.remove(0))),
        );
        Ok(view.deviance / 2.0 + self.problem.totals.saturated_loss)
    }
}

impl<'p> Surface<'p> for Passes<'_, 'p> {
    fn problem(&mut self) -> &mut Problem<'p> {
        self.problem
    }

    fn workers(&self) -> &Workers {
        self.workers
    }

    fn scale(&self, column: usize) -> f64 {
        self.at.basis.standardisation_of(column).scale
    }

    fn evaluate(&mut self, coefficients: &[f64], refresh: bool) -> Result<f64> {
        let mut step = std::mem::replace(&mut self.at.coefficients, coefficients.to_vec());
        if refresh && self.patience <= 0.0 {
            return self.store_hessian();
        }
        let mut fall = std::mem::take(&mut self.gradient);
        if !matches!(self.hessian, Hessian::Stored(_)) {
            (self.hessian, self.patience) = (Hessian::Unknown, self.patience - 1.0);
        }
        let loss = self.slopes(refresh)?;
        if let Hessian::Stored(matrix) = &mut self.hessian {
            step.iter_mut().zip(coefficients).for_each(|(from, to)| *from = to - *from);
            add_scaled(&mut fall, -1.0, &self.gradient);
            matrix.learn(&step, &fall);
        }
        Ok(loss)
    }

    fn gradient(&self, _: &[usize], out: &mut [f64]) -> Result<()> {
        out.copy_from_slice(&self.gradient);
        Ok(())
    }

    fn information(&self) -> f64 {
        self.information
    }

    fn profile(&mut self, columns: &[usize]) -> Result<Vec<(f64, f64)>> {
        if matches!(self.hessian, Hessian::Unknown) {
            self.evaluate(&self.at.coefficients.clone(), true)?;
        }
        let entries = |&j: &usize| match &self.hessian {
            Hessian::Stored(matrix) => (matrix.row(j)[j], matrix.row(0)[j]),
            Hessian::Implicit { diagonal, with_ones, .. } => (diagonal[j], with_ones[j]),
            Hessian::Unknown => (0.0, 0.0),
        };
        Ok(columns.iter().map(entries).collect())
    }

    fn product(&mut self, columns: &[usize], values: &[f64]) -> Result<Vec<f64>> {
        let basis = &self.at.basis;
        match &mut self.hessian {
            Hessian::Stored(matrix) => matrix.read_all(columns, &matrix.image(columns, values)?),
            Hessian::Implicit { pass, .. } => {
                self.patience -= 1.0;
                pass.direction.fill(0.0);
                for (&j, &value) in columns.iter().zip(values) {
                    pass.direction[basis.working_slot(j)] = value;
                }
                let sum = match &self.in_place {
                    Some(matrix) => matrix.hessian_product(&pass.information, &pass.direction)?,
                    None => self.problem.rows.fold(basis, pass)?,
                };
                Ok(columns.iter().map(|&j| sum[basis.working_slot(j)]).collect())
            }
            Hessian::Unknown => Ok(vec![0.0; columns.len()]),
        }
    }

    fn lines(&self) -> Option<&dyn Lines> {
        match &self.hessian {
            Hessian::Stored(matrix) => Some(matrix),
            _ => None,
        }
    }

    fn direct_cost(&self, columns: &[usize]) -> f64 {
        match &self.hessian {
            Hessian::Stored(matrix) => (columns.len().pow(2) / (24 * matrix.width)) as f64,
            _ => self.patience.max(1.0),
        }
    }

    fn refresh_cost(&self) -> Option<f64> {
        let gain = if self.in_place.is_some() { IN_PLACE_GAIN } else { 1.0 };
        self.lines().map(|_| 1.0 + gain * (self.problem.rows.hessian_cost(&self.at.basis) - 1.0))
    }

    fn patience(&self) -> f64 {
        self.patience
    }

    fn lose_patience(&mut self) {
        if self.patience.is_finite() {
            self.patience = 0.0;
        }
    }

    fn has_cheap_digits(&self) -> bool {
        self.has_cheap_hessian || self.lines().is_some()
    }

    fn suits_working_sets(&self) -> bool {
        false
    }
}
