//! Separation: directions in which the likelihood rises for ever.
//!
//! Newton's steps shrink, except along such a direction. So a step that moves some rows towards
//! their class, and hardly any away, is a guess at one. It is confirmed if the other rows leave a
//! direction free, and that direction is on the right side of every row. The marked rows are then
//! left out, and the fit of the rest is the limit of the whole.

use ndarray::Array2;

use super::problem::{Position, Problem};
use super::{Options, rank};
use crate::pass::{Basis, ColumnMoments, Constraints, Margins, Movement, Separator, add_scaled};
use crate::{Error, Result};

/// Along a direction that moves the separated rows by about 1, less than this is rounding.
const ROUNDING: f64 = 1e-7;

/// How a quasi-completely separated fit diverges.
#[derive(Debug, Clone)]
pub struct Separation {
    /// Moves every separated row far towards its class, and no other row.
    pub direction: Vec<f64>,
    /// Its columns span the directions that move only separated rows. A coefficient has a finite
    /// estimate exactly if its row is 0.
    pub free_directions: Array2<f64>,
    /// A mix of the free directions separates if its product with every row of this is positive.
    pub constraints: Array2<f64>,
}

/// Looks out for separation, at no cost while steps behave.
pub(crate) struct Watch {
    guess: Option<Separator>,
    /// Steps to let pass before the next costly check, and how many after the next that fails.
    wait: usize,
    patience: usize,
    /// Whether a fixed coefficient takes part in η.
    is_constrained: bool,
    /// Whether the last step left every row on its own class's side.
    is_perfect: bool,
}

impl Watch {
    pub fn new(options: &Options) -> Self {
        let is_constrained = options.fixed.iter().any(|&(_, value)| value != 0.0);
        Self { guess: None, wait: 0, patience: 1, is_constrained, is_perfect: false }
    }

    /// Notes a step, before any change of basis.
    pub fn record(&mut self, at: &Position, step: &[f64], movement: Movement) {
        self.is_perfect = movement.worst_misfit == 0.0;
        let Movement { right_way, wrong_way, .. } = movement;
        let is_creeping = movement.largest > 0.01 && wrong_way < 0.02 * right_way.min(1.0);
        self.wait = self.wait.saturating_sub(1);
        self.guess = (is_creeping && self.wait == 0 && at.rank_is_known).then(|| Separator {
            direction: at.combination(step),
            threshold: (10.0 * wrong_way).max(ROUNDING),
        });
    }

    /// On finding quasi-complete separation, leaves the separated rows out of the position.
    pub fn finds_separation(&mut self, problem: &mut Problem, at: &mut Position) -> Result<bool> {
        if std::mem::take(&mut self.is_perfect) && !self.is_constrained {
            return Err(complete(problem, at, &at.combination(&at.coefficients)));
        }
        let Some(guess) = self.guess.take() else { return Ok(false) };
        let found = confirm(problem, at, guess)?;
        (self.wait, self.patience) =
            if found { (0, 1) } else { (self.patience, (2 * self.patience).min(8)) };
        Ok(found)
    }
}

fn confirm(problem: &mut Problem, at: &mut Position, mut guess: Separator) -> Result<bool> {
    // The second round is for a guess that marked a few rows too many.
    for _ in 0..2 {
        let mut trial = at.clone();
        trial.basis.separated.push(guess.clone());
        let (remaining, dependences) = rank::hold_undetermined(problem, &mut trial)?;
        if remaining == 0 {
            return Err(complete(problem, at, &guess.direction));
        }
        if dependences.is_empty() {
            return Ok(false);
        }
        // The part of the guess that leaves the remaining rows exactly as they are.
        let mut direction = vec![0.0; guess.direction.len()];
        for dependence in dependences.iter().rev() {
            let slot = at.design_slot(dependence.column);
            let share = guess.direction[slot] - direction[slot];
            add_scaled(&mut direction, share, &dependence.combination);
        }
        guess = Separator { direction, threshold: ROUNDING };
        let margins = problem
            .rows
            .fold(&at.basis, &Margins { separator: guess.clone(), coefficients: None })?;
        if margins.wrong_way > ROUNDING {
            return Ok(false);
        }
        if margins.remaining == remaining {
            trial.basis.separated.pop();
            trial.basis.separated.push(guess);
            trial.escaped.extend(dependences);
            *at = trial;
            return Ok(true);
        }
    }
    Ok(false)
}

/// The error for a direction that separates all the rows that earlier directions have not.
pub(crate) fn complete(problem: &mut Problem, at: &Position, direction: &[f64]) -> Error {
    let mut basis = at.unreplaced().basis;
    basis.separated.clear();
    let ([sums, squares], weight) = match problem.rows.fold(&basis, &ColumnMoments) {
        Ok(moments) => (moments, problem.totals.weight),
        Err(error) => return error,
    };
    let influence = (0..basis.width()).map(|column| basis.design_slot(column)).map(|slot| {
        let stages = at.basis.separated.iter().map(|stage| &stage.direction[..]).chain([direction]);
        let equations = stages.flat_map(|stage| basis.family.split(stage).0);
        let size: f64 = equations.map(|equation| equation[slot].abs()).sum();
        let variance = squares[slot] / weight - (sums[slot] / weight).powi(2);
        size * variance.max(0.0).sqrt()
    });
    Error::Separation { influence: influence.collect() }
}

/// Moves `combination`, the fit of the remaining rows, until the separated rows are at their limit.
pub(crate) fn go_to_limit(
    problem: &mut Problem,
    at: &Position,
    combination: &mut [f64],
) -> Result<Separation> {
    let mut basis = at.unreplaced().basis;
    // A later direction can push an earlier one's rows back, but not the reverse.
    let mut direction = vec![0.0; combination.len()];
    while let Some(separator) = basis.separated.pop() {
        // The direction must take every separated row to its limit by itself, with no offset.
        for (is_bare, moving) in [(true, &mut direction[..]), (false, &mut *combination)] {
            basis.is_bare = is_bare;
            let pass =
                Margins { separator: separator.clone(), coefficients: Some(moving.to_vec()) };
            let distance = problem.rows.fold(&basis, &pass)?.distance_to_limit.max(1.0);
            add_scaled(moving, distance, &separator.direction);
        }
    }
    // Slots differ in size by any factor, so an entry is judged by how far it moves the rows.
    basis.is_bare = true;
    let [_, squares] = problem.rows.fold(&basis, &ColumnMoments)?;
    let mut sizes = squares.repeat(basis.family.equations());
    sizes.resize(combination.len(), problem.totals.rows as f64);
    sizes.iter_mut().for_each(|size| *size = size.sqrt());
    let free = at.escaped.iter().map(|free| {
        let largest = largest_part(&free.combination, &sizes);
        cleaned(&free.combination, &sizes).iter().map(|value| value / largest).collect()
    });
    let (count, free): (_, Vec<Vec<f64>>) = (free.len(), free.collect());
    let by_slot = (0..combination.len()).map(|slot| free.iter().map(|free| free[slot]).collect());
    let pass =
        Constraints { separators: at.basis.separated.clone(), directions: by_slot.collect() };
    let constraints = problem.rows.fold(&basis, &pass)?.into_matrix(count)?;
    let free_directions: Vec<_> =
        free.iter().map(|free| original_direction(&basis, free)).collect();
    for (slot, value) in direction.iter_mut().enumerate() {
        *value = if free.iter().all(|free| free[slot] == 0.0) { 0.0 } else { *value };
    }
    let direction = original_direction(&basis, &direction);
    let shape = (direction.len(), count);
    Ok(Separation {
        direction,
        free_directions: Array2::from_shape_fn(shape, |(i, k)| free_directions[k][i]),
        constraints,
    })
}

fn largest_part(combination: &[f64], sizes: &[f64]) -> f64 {
    combination.iter().zip(sizes).fold(0.0, |most, (value, size)| most.max(value.abs() * size))
}

/// With 0 where only rounding is left.
fn cleaned(combination: &[f64], sizes: &[f64]) -> Vec<f64> {
    let least = 1e-9 * largest_part(combination, sizes);
    let parts = combination.iter().zip(sizes);
    parts.map(|(&value, size)| if value.abs() * size < least { 0.0 } else { value }).collect()
}

/// In the design's own coefficients.
fn original_direction(basis: &Basis, combination: &[f64]) -> Vec<f64> {
    let family = basis.family;
    let mut direction = family.map(combination, |equation| basis.to_original(equation));
    // An intercept or a threshold takes up the columns' centres, which may cancel it exactly.
    let addends = family.map(&direction, |equation| {
        let shift = |(j, value): (usize, &f64)| (value * basis.standardisation_of(j).centre).abs();
        let mut addends = vec![0.0; equation.len()];
        addends[0] = equation[0].abs() + equation.iter().enumerate().map(shift).sum::<f64>();
        addends
    });
    family.hide_intercept(&mut direction, 1);
    let first_extra = direction.len() - family.extras();
    for (position, value) in direction.iter_mut().enumerate() {
        let own = if position < first_extra { position + family.hidden() } else { 0 };
        *value = if value.abs() < 1e-9 * addends[own] { 0.0 } else { *value };
    }
    direction
}
