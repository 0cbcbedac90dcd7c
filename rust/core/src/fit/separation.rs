//! Separation: directions in which the likelihood rises for ever.
//!
//! Newton's steps shrink, except along such a direction. So a step that raises some margins, and
//! lowers hardly any, is a guess at one. It is confirmed if the other margins leave a direction
//! free, and that direction lowers no margin at all. The separated margins are then left out, and
//! the fit of the rest is the limit of the whole.
//!
//! An outlier, an offset or a thin-tailed link can leave rows no weight before the steps have shown
//! that. So where a fit stalls beside rows that are all but certain, those are examined directly.

use super::factorisation::Factorisation;
use super::objective::Point;
use super::problem::{Position, Problem};
use super::{Options, limit, rank};
use crate::family::link::Link;
use crate::linalg::{add_scaled, cone, dot};
use crate::pass::{ColumnMoments, Margins, Movement, ROUNDING, Separator};
use crate::{Error, Result};

/// A row this near to certain may be separated without the steps having shown it.
const NEARLY_CERTAIN: f64 = 1e-7;
/// A standardised column with less than this share of one row's weight may rest on such rows alone.
const LITTLE_INFORMATION: f64 = 1e-5;
/// A step that gains less than this share of one row's weight has stalled.
const STALLED: f64 = 1e-10;
/// The standard error of a coefficient that rests on rows of negligible weight. The true one is
/// astronomical, and often beyond the range of a float.
const HUGE_ERROR: f64 = 1e8;

/// Looks out for separation, at no cost while steps behave.
#[derive(Default)]
pub(crate) struct Watch {
    guess: Option<Separator>,
    /// Whether the last step moved rows, but only those of negligible weight.
    has_stalled: bool,
    /// Whether it left every margin positive.
    is_perfect: bool,
    /// Steps to let pass before the next costly check, and how many after the next that fails.
    wait: usize,
    patience: usize,
    /// Whether a fixed coefficient takes part in η.
    is_constrained: bool,
    /// For [`Factorisation::unbounded`].
    pub unbounded: Vec<Vec<f64>>,
}

impl Watch {
    pub fn new(options: &Options) -> Self {
        let is_constrained = options.fixed.iter().any(|&(_, value)| value != 0.0);
        Self { patience: 1, is_constrained, ..Self::default() }
    }

    /// Notes the step that led to `at`, before any change of basis.
    pub fn record(&mut self, problem: &Problem, at: &Position, step: &[f64], to: &Point) {
        let Movement { largest, worst_misfit, farthest, .. } = to.movement;
        self.wait = self.wait.saturating_sub(1);
        self.is_perfect = worst_misfit == 0.0;
        let may_check = largest > 0.01 && self.wait == 0 && at.rank_is_known;
        self.guess = (may_check && to.movement.is_creeping()).then(|| Separator {
            direction: at.combination(step),
            threshold: to.movement.separating_rise(),
            lower_tail: None,
        });
        self.has_stalled = may_check
            && dot(step, &to.gradient).abs() < STALLED * problem.row_weight()
            && farthest > certain_margin(problem);
    }

    /// Checks what the last step suggests, and says whether the position has changed.
    pub fn check(&mut self, problem: &mut Problem, at: &mut Position) -> Result<bool> {
        if std::mem::take(&mut self.is_perfect) && !self.is_constrained {
            return Err(complete(problem, at, &at.combination(&at.coefficients)));
        }
        let (guess, has_stalled) = (self.guess.take(), std::mem::take(&mut self.has_stalled));
        if guess.is_none() && !has_stalled {
            return Ok(false);
        }
        let found = guess.map_or(Ok(false), |guess| confirm(problem, at, guess))?
            || (has_stalled && self.examine_certain(problem, at, true)?);
        (self.wait, self.patience) =
            if found { (0, 1) } else { (self.patience, (2 * self.patience).min(8)) };
        Ok(found)
    }

    /// Checks a maximum, and says whether the position has changed.
    pub fn review(
        &mut self,
        problem: &mut Problem,
        at: &mut Position,
        (point, factor): (&Point, &Factorisation),
    ) -> Result<bool> {
        let is_doubtful = factor.least_information() < LITTLE_INFORMATION * problem.row_weight()
            && point.movement.farthest > certain_margin(problem);
        let is_negligible = !factor.lost.is_empty() || !at.negligible.is_empty();
        if is_doubtful || is_negligible {
            return self.examine_certain(problem, at, is_negligible);
        }
        self.unbounded.clear();
        Ok(false)
    }

    /// Finds the directions that move only nearly certain rows. If one of them separates, it is
    /// confirmed. If none does, the maximum along them is finite. With `may_hold`, reaching it
    /// would make no difference that a float can show, so they are held where they are.
    fn examine_certain(
        &mut self,
        problem: &mut Problem,
        at: &mut Position,
        may_hold: bool,
    ) -> Result<bool> {
        let (direction, threshold) = (at.combination(&at.coefficients), certain_margin(problem));
        let is_symmetric = problem.link != Link::Cloglog;
        let ratio =
            if is_symmetric { 1.0 } else { -threshold / problem.link.quantile(NEARLY_CERTAIN) };
        let certain = Separator { direction, threshold, lower_tail: Some(ratio) };
        let mut trial = at.released();
        trial.basis.separated.push(certain.clone());
        let (positions, mut directions): (Vec<_>, Vec<_>) =
            rank::null_directions(problem, &trial)?.1.into_iter().unzip();
        trial.basis.separated.pop();
        if !directions.is_empty() {
            let mut free: Vec<_> = directions.iter().map(|own| at.combination(own)).collect();
            limit::clean(problem, at, &mut free)?;
            let margins =
                limit::constraints(problem, &at.unreplaced().basis, vec![certain], &free)?;
            if let Some(mix) = cone::ascent(margins.as_slice().unwrap_or_default(), free.len())
                && confirm(problem, at, guess_from(&mix, &free, &margins))?
            {
                return Ok(true);
            }
            for (direction, margins) in directions.iter_mut().zip(margins.columns()) {
                let sizes = margins.iter().map(|margin| margin.abs()).filter(|&size| size > 0.0);
                let length = HUGE_ERROR / sizes.fold(1.0, f64::min);
                direction.iter_mut().for_each(|value| *value *= length);
            }
        }
        if !may_hold {
            return Ok(false);
        }
        positions.iter().for_each(|&position| trial.hold(position));
        let has_changed = positions != at.negligible;
        (*at, self.unbounded) = (Position { negligible: positions, ..trial }, directions);
        Ok(has_changed)
    }
}

fn certain_margin(problem: &Problem) -> f64 {
    problem.link.quantile(1.0 - NEARLY_CERTAIN)
}

/// A mix of the free directions, long enough that no margin's rise is taken for rounding.
fn guess_from(mix: &[f64], free: &[Vec<f64>], margins: &ndarray::Array2<f64>) -> Separator {
    let rises = margins.rows().into_iter().filter_map(|margin| {
        let parts = margin.iter().zip(mix).map(|(margin, share)| margin * share);
        Some(parts.clone().sum::<f64>())
            .filter(|&rise| rise > ROUNDING * parts.map(f64::abs).sum::<f64>())
    });
    let unit = rises.fold(mix.iter().fold(0.0, |most: f64, share| most.max(share.abs())), f64::min);
    let mut direction = vec![0.0; free[0].len()];
    mix.iter().zip(free).for_each(|(share, free)| add_scaled(&mut direction, share / unit, free));
    Separator { direction, threshold: ROUNDING, lower_tail: None }
}

/// If the guess holds a separating direction, leaves its margins out of the position.
fn confirm(problem: &mut Problem, at: &mut Position, mut guess: Separator) -> Result<bool> {
    // The second round is for a guess that marked a few rows too many.
    for _ in 0..2 {
        let mut trial = at.released();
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
        guess = Separator { direction, threshold: ROUNDING, lower_tail: None };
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
