//! Gradient descent: the textbook's, and an accelerated one that picks its own steps.

use super::problem::{Position, Problem};
use super::{Options, separation};
use crate::data::design::Standardisation;
use crate::linalg::{add_scaled, dot};
use crate::{Error, Result};

/// The gradient at which the accelerated descent stops, for standardised columns and the mean loss.
const FLAT: f64 = 1e-9;

/// What [`Problem::descend`] reached.
#[derive(Debug, Clone)]
pub struct Descent {
    /// On the scale of the data.
    pub coefficients: Vec<f64>,
    /// The mean log loss after each step. It ends early if the steps overflow.
    pub costs: Vec<f64>,
}

impl Problem<'_> {
    /// Batch gradient descent on the mean log loss, at a fixed rate. With `standardize`, both
    /// `start` and the steps are for dense columns of mean 0 and variance 1.
    pub fn descend(
        &mut self,
        start: Vec<f64>,
        rate: f64,
        steps: usize,
        standardize: bool,
    ) -> Result<Descent> {
        let mut at =
            self.first_position(&Options { start: Some(start.clone()), ..Options::default() })?;
        at.basis.standardisation.fill(Standardisation::NONE);
        if standardize {
            self.standardise(&mut at)?;
        }
        at.coefficients = start;
        let (mut view, mut costs) = (self.view(&at, None, None)?, vec![]);
        for _ in 0..steps {
            add_scaled(&mut at.coefficients, rate / self.totals.weight, &view.gradient);
            view = match self.view(&at, None, None) {
                Err(Error::NotFinite) => break,
                view => view?,
            };
            costs.push((view.deviance / 2.0 + self.totals.saturated_loss) / self.totals.weight);
        }
        Ok(Descent {
            coefficients: at.basis.to_original(&at.basis.combination(&at.coefficients)),
            costs,
        })
    }

    /// Gives the dense columns mean 0, where an intercept allows, and variance 1. Returns each
    /// column's mean square after that.
    fn standardise(&mut self, at: &mut Position) -> Result<Vec<f64>> {
        let can_centre = at.has_free_intercept();
        let (original, first_dense) = (
            at.basis.to_original(&at.basis.combination(&at.coefficients)),
            at.basis.layout().first_dense(),
        );
        let mut squares = vec![];
        for (column, (mean, deviation)) in self.column_moments()?.into_iter().enumerate() {
            let mut square = mean * mean + deviation * deviation;
            let dense = at.basis.design_slot(column).checked_sub(first_dense);
            if let Some(dense) = dense.filter(|_| column > 0 || !at.basis.layout().has_intercept())
            {
                let (centre, size) =
                    if can_centre { (mean, deviation) } else { (0.0, square.sqrt()) };
                at.basis.standardisation[dense] =
                    Standardisation { centre, scale: if size > 0.0 { 1.0 / size } else { 1.0 } };
                square = 1.0;
            }
            squares.push(square);
        }
        at.coefficients = at.basis.to_working(&original);
        Ok(squares)
    }
}

/// Nesterov's method on scaled columns, restarted whenever its momentum points uphill. Gives the
/// coefficients on the scale of the data, and the number of steps.
pub(crate) fn accelerated(
    problem: &mut Problem,
    mut at: Position,
    options: &Options,
) -> Result<(Vec<f64>, usize)> {
    let (squares, weight) = (problem.standardise(&mut at)?, problem.totals.weight);
    let mut scales = vec![0.0; squares.len()];
    at.free
        .iter()
        .filter(|&&column| squares[column] > 0.0)
        .for_each(|&column| scales[column] = 1.0 / (weight * squares[column]));
    let scaled = |gradient: &[f64]| -> Vec<f64> {
        gradient.iter().zip(&scales).map(|(g, scale)| g * scale).collect()
    };

    let mut view = problem.view(&at, None, None)?;
    let (mut settled, mut rate, mut run) = (at.coefficients.clone(), 1.0, 0.0);
    for steps in 0..=options.max_iterations {
        let direction = scaled(&view.gradient);
        let slope = dot(&direction, &view.gradient);
        if slope <= FLAT * FLAT * weight {
            return Ok((at.basis.to_original(&at.basis.combination(&at.coefficients)), steps));
        }
        // A step is short enough if the slope has not turned by its end. Unlike the fall in the
        // loss, that can still be measured very near the optimum.
        let origin = at.coefficients.clone();
        rate *= 1.2;
        loop {
            add_scaled(&mut at.coefficients, rate, &direction);
            view = problem.view(&at, Some(&direction), None)?;
            if dot(&direction, &view.gradient) >= 0.0 || rate < f64::MIN_POSITIVE {
                break;
            }
            at.coefficients.clone_from(&origin);
            rate /= 2.0;
        }
        if options.fixed.is_empty()
            && view.movement.is_some_and(|movement| movement.worst_misfit == 0.0)
        {
            return Err(separation::complete(
                problem,
                &at,
                &at.basis.combination(&at.coefficients),
            ));
        }
        let momentum: Vec<f64> =
            at.coefficients.iter().zip(&settled).map(|(new, old)| new - old).collect();
        settled.clone_from(&at.coefficients);
        run = if dot(&momentum, &view.gradient) < 0.0 { 0.0 } else { run + 1.0 };
        if run > 1.0 {
            add_scaled(&mut at.coefficients, (run - 1.0) / (run + 2.0), &momentum);
            view = problem.view(&at, None, None)?;
        }
    }
    Err(Error::Convergence(format!(
        "gradient descent had not converged after {} steps, as happens when predictors are strongly \
         correlated or nearly separate the classes. Use solver=\"irls\", or raise max_iter.",
        options.max_iterations
    )))
}
