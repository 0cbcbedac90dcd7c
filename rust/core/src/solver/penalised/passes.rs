//! The loss as passes show it, wherever the rows are.

use std::sync::Arc;

use super::surface::{Lines, NARROW, Surface};
use crate::pass::{HessianProduct, Information, Slopes, add_scaled};
use crate::pool::Workers;
use crate::solver::Problem;
use crate::solver::curvature::dot;
use crate::solver::problem::Position;
use crate::{Error, Result, vectorized};

/// The ridge never stores a wider Hessian.
const WIDEST_HESSIAN: usize = 4000;
/// About as many products as any fit by conjugate gradients needs.
const FEWEST_PRODUCTS: f64 = 12.0;

pub(super) struct Passes<'s, 'p> {
    problem: &'s mut Problem<'p>,
    workers: &'s Workers,
    at: Position,
    gradient: Vec<f64>,
    hessian: Hessian,
    /// Products are given up for a stored Hessian once they have cost as much as it would.
    products_left: f64,
}

enum Hessian {
    Unknown,
    Stored(Matrix),
    Implicit { diagonal: Vec<f64>, with_ones: Vec<f64>, pass: HessianProduct },
}

impl<'s, 'p> Passes<'s, 'p> {
    pub fn new(
        problem: &'s mut Problem<'p>,
        at: Position,
        needs_lines: bool,
        workers: &'s Workers,
    ) -> Self {
        let width = at.basis.width();
        let products_left = if needs_lines || width <= NARROW {
            0.0
        } else if width > WIDEST_HESSIAN {
            f64::INFINITY
        } else {
            let rows = problem.totals.rows as f64;
            let per_row = problem.rows.memory().map_or(1e3, |m| m.cycles_per_row(&at.basis, false));
            let factorising = (width as f64).powi(3) / 16.0 / (rows * per_row);
            let cost = 3.0 * problem.rows.hessian_cost(&at.basis) + 8.0 * factorising;
            if cost < FEWEST_PRODUCTS { 0.0 } else { cost + FEWEST_PRODUCTS }
        };
        Self { problem, workers, at, gradient: vec![], hessian: Hessian::Unknown, products_left }
    }

    fn evaluate_implicit(&mut self) -> Result<f64> {
        self.hessian = Hessian::Unknown;
        let (basis, link) = (&self.at.basis, self.problem.link);
        let keeps_information = self.problem.rows.memory().is_some();
        let pass =
            Slopes { link, coefficients: basis.spread(&self.at.coefficients), keeps_information };
        let sum = self.problem.rows.fold(basis, &pass)?;
        self.gradient = basis.gather(&sum.gradient);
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
        Ok(sum.loss)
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
        if self.products_left > 0.0 {
            return self.evaluate_implicit();
        }
        let refresh = refresh || !matches!(self.hessian, Hessian::Stored(_));
        let view = match self.problem.view(&self.at, None, refresh.then_some(Information::Observed))
        {
            Err(Error::NotFinite) => return Ok(f64::NAN),
            view => view?,
        };
        let mut fall = std::mem::replace(&mut self.gradient, view.gradient);
        if let Some(gram) = view.hessian {
            let (values, width) = (gram.to_matrix(&self.at.basis), coefficients.len());
            self.hessian = Hessian::Stored(Matrix { values, width });
        } else if let Hessian::Stored(matrix) = &mut self.hessian {
            step.iter_mut().zip(coefficients).for_each(|(from, to)| *from = to - *from);
            add_scaled(&mut fall, -1.0, &self.gradient);
            matrix.learn(&step, &fall);
        }
        Ok(view.deviance / 2.0 + self.problem.totals.saturated_loss)
    }

    fn gradient(&self, _: &[usize], out: &mut [f64]) -> Result<()> {
        out.copy_from_slice(&self.gradient);
        Ok(())
    }

    fn profile(&self, columns: &[usize]) -> Result<Vec<(f64, f64)>> {
        let entries = |&j: &usize| match &self.hessian {
            Hessian::Stored(matrix) => (matrix.line(j)[j], matrix.line(0)[j]),
            Hessian::Implicit { diagonal, with_ones, .. } => (diagonal[j], with_ones[j]),
            Hessian::Unknown => (0.0, 0.0),
        };
        Ok(columns.iter().map(entries).collect())
    }

    fn product(&mut self, columns: &[usize], values: &[f64]) -> Result<Vec<f64>> {
        let basis = &self.at.basis;
        match &mut self.hessian {
            Hessian::Stored(matrix) => {
                let image = matrix.image(columns, values)?;
                Ok(columns.iter().map(|&j| image[j]).collect())
            }
            Hessian::Implicit { pass, .. } => {
                self.products_left -= 1.0;
                pass.direction.fill(0.0);
                for (&j, &value) in columns.iter().zip(values) {
                    pass.direction[basis.working_slot(j)] = value;
                }
                let sum = self.problem.rows.fold(basis, pass)?;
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
            _ => self.products_left.max(1.0),
        }
    }

    fn refresh_cost(&self) -> Option<f64> {
        self.lines().map(|_| self.problem.rows.hessian_cost(&self.at.basis))
    }

    fn suits_working_sets(&self) -> bool {
        false
    }
}

/// A whole symmetric matrix. Its images are its products.
struct Matrix {
    values: Vec<f64>,
    width: usize,
}

impl Matrix {
    fn line(&self, column: usize) -> &[f64] {
        &self.values[column * self.width..][..self.width]
    }

    /// The BFGS update, by which the matrix maps this step to the fall in the gradient it caused.
    fn learn(&mut self, step: &[f64], fall: &[f64]) {
        let expected: Vec<f64> = (0..self.width).map(|j| dot(self.line(j), step)).collect();
        let (before, after) = (dot(step, &expected), dot(step, fall));
        // Anything further from what was expected is rounding, or calls for a new Hessian.
        if !(before > 0.0 && (0.2..5.0).contains(&(after / before))) {
            return;
        }
        vectorized!(for (j, line) in self.values.chunks_exact_mut(self.width).enumerate() {
            let (gained, lost) = (fall[j] / after, expected[j] / before);
            for ((value, fall), expected) in line.iter_mut().zip(fall).zip(&expected) {
                *value += gained * fall - lost * expected;
            }
        });
    }
}

impl Lines for Matrix {
    fn image(&self, columns: &[usize], values: &[f64]) -> Result<Vec<f64>> {
        let mut image = vec![0.0; self.width];
        for (&column, &value) in columns.iter().zip(values).filter(|(_, value)| **value != 0.0) {
            self.add(column, value, &mut image);
        }
        Ok(image)
    }

    fn add(&self, column: usize, amount: f64, image: &mut [f64]) {
        vectorized!(for (to, value) in image.iter_mut().zip(self.line(column)) {
            *to += amount * value;
        });
    }

    fn read(&self, column: usize, image: &[f64]) -> f64 {
        image[column]
    }
}
