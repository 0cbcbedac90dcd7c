//! Separation among rows in groups.
//!
//! As for ungrouped rows, a Newton step that moves some rows towards their class and hardly any
//! away is a guess at a separating direction. The guess is projected onto the directions that
//! leave the other rows as they are, and then checked in every row. A conditional likelihood is
//! separated exactly where the one with its sets absorbed is, so this serves both.

use ndarray::Array2;

use super::Absorbed;
use super::cycles::Arcs;
use super::objective::LogLikelihood;
use super::pass::Loss;
use super::redundancy::{NULL_TOLERANCE, null_effects};
use crate::family::binomial::margin;
use crate::family::link::Link;
use crate::fit::grouped::{Dependence, Slopes, stop_for};
use crate::fit::newton::Newton;
use crate::fit::objective::{Objective, Solve};
use crate::fit::{Options, Separation};
use crate::linalg::cone::Generators;
use crate::linalg::{add_scaled, add_to, dot};
use crate::pass::{LIMIT_MARGIN, ROUNDING};
use crate::runtime::memory;
use crate::runtime::pool::Workers;
use crate::{Error, Result};

const MOST_STEPS: usize = 80;

/// The rows that are fitted perfectly in the limit, and what that means for the slopes.
pub(crate) struct Separated {
    /// For each sorted row.
    pub rows: Vec<bool>,
    aliased: Vec<Dependence>,
    diverging: Vec<Dependence>,
    /// A direction that separates, as weights of the diverging columns' dependences.
    direction: Vec<f64>,
    constraints: Array2<f64>,
}

impl Separated {
    /// The options of a fit to the other rows.
    pub fn options_for_rest(&self, options: &Options) -> Options {
        let dependent = self.aliased.iter().chain(&self.diverging).map(|own| own.column);
        let omitted = options.omitted.iter().copied().chain(dependent).collect();
        Options { omitted, start: None, ..options.clone() }
    }

    /// Completes the fit of the other rows, which puts no separated row further than `misfit` on
    /// the wrong side. Gives the change in the coefficients, with the effects.
    pub fn go_to_limit(self, slopes: &mut Slopes, misfit: f64) -> Vec<f64> {
        let width = slopes.coefficients.len();
        let mut direction = vec![0.0; self.diverging.first().map_or(0, |own| own.weights.len())];
        for (own, &share) in self.diverging.iter().zip(&self.direction) {
            add_scaled(&mut direction, share, &own.weights);
        }
        let free = |(j, k): (usize, usize)| self.diverging[k].weights[j];
        slopes.separation = (!self.diverging.is_empty()).then(|| Separation {
            direction: direction[..width].to_vec(),
            free_directions: Array2::from_shape_fn((width, self.diverging.len()), free),
            constraints: self.constraints,
        });
        slopes.aliased.extend(self.aliased);
        slopes.diverging = self.diverging;
        direction.iter_mut().for_each(|value| *value *= 1.0 + 2.0 * misfit / LIMIT_MARGIN);
        add_to(&mut slopes.coefficients, &direction);
        direction
    }
}

impl Absorbed {
    /// The rows that the effects and the `free` columns separate, if there are any.
    pub(crate) fn separated(&self, free: &[usize], workers: &Workers) -> Result<Option<Separated>> {
        let mut rows = memory::zeros(self.rows.len())?;
        // Rows that the effects separate alone say nothing about the slopes, so they go first.
        while self.rows.others() > 0 && self.next_stage(&[], &mut rows, workers)?.is_some() {}
        let (by_effects, mut stages) = (memory::collect(rows.iter().copied())?, vec![]);
        while !free.is_empty()
            && let Some(direction) = self.next_stage(free, &mut rows, workers)?
        {
            stages.push(direction);
        }
        if !rows.contains(&true) {
            return Ok(None);
        }
        let start = || memory::zeros(self.rows.width + self.rows.levels());
        let base = self.projection(start()?, free, None, workers)?.1;
        let diverging = self.projection(start()?, &base.columns.free, Some(&rows), workers)?.1;
        let (aliased, diverging) = (base.columns.aliased, diverging.columns.aliased);
        let stages: Vec<Vec<f64>> = stages
            .iter()
            .map(|own| diverging.iter().map(|free| own[free.column]).collect())
            .collect();
        let mut margins = vec![];
        if !stages.is_empty() && !diverging.is_empty() {
            let binding = self.rows.all().filter(|&(row, _)| rows[row] && !by_effects[row]);
            let null = null_effects(self, Some(&rows), workers)?;
            margins = self.margins(binding, &null, &diverging, &stages[0])?;
        }
        let mut constraints = Generators::default();
        margins.chunks(diverging.len().max(1)).for_each(|own| constraints.insert(own));
        let constraints = constraints.into_matrix(diverging.len())?;
        let direction = combined(&stages, &margins, diverging.len());
        Ok(Some(Separated { rows, aliased, diverging, direction, constraints }))
    }

    /// Marks more rows as `separated`, if a direction separates any, and gives that direction.
    fn next_stage(
        &self,
        free: &[usize],
        separated: &mut Vec<bool>,
        workers: &Workers,
    ) -> Result<Option<Vec<f64>>> {
        let found = match self.search(free, separated, workers) {
            Err(Error::Convergence(_)) => None,
            found => found?,
        };
        Ok(found.map(|(direction, rows)| {
            *separated = rows;
            direction
        }))
    }

    fn search(
        &self,
        free: &[usize],
        separated: &[bool],
        workers: &Workers,
    ) -> Result<Option<(Vec<f64>, Vec<bool>)>> {
        let mut objective =
            LogLikelihood::new(self, Loss::PlainLogit, free.to_vec(), Some(separated), workers)?;
        let start = self.start(&vec![0.0; self.rows.width], (Link::Logit, false), workers)?;
        let mut newton = Newton::start(&mut objective, start, stop_for(&Options::default(), 1.0))?;
        let (mut next_check, mut patience) = (0, 1);
        for iteration in 0..MOST_STEPS {
            let mut step = newton.solve(&mut objective)?;
            if newton.stop.has_converged(&newton.point, &step, 0.0, None) {
                break;
            }
            newton.advance(&mut objective, step.clone())?;
            let movement = newton.point.movement;
            let is_perfect = movement.worst_misfit == 0.0;
            if is_perfect || (movement.is_creeping() && iteration >= next_check) {
                step = objective.columns.to_original(&step);
                if is_perfect {
                    step = objective.columns.to_original(&newton.point.coefficients);
                }
                let threshold = if is_perfect { 0.0 } else { movement.separating_rise() };
                let marked = self.marked(&step, threshold, separated)?.0;
                if !marked.contains(&false) {
                    let parts = step.iter().zip(&objective.columns.spreads);
                    let influence = parts.map(|(slope, spread)| slope.abs() * spread).collect();
                    return Err(Error::Separation { influence });
                }
                let direction = self.projection(step, free, Some(&marked), workers)?.0;
                let (rows, wrong_way) = self.marked(&direction, 10.0 * ROUNDING, separated)?;
                if wrong_way <= ROUNDING && rows != separated {
                    return Ok(Some((direction, rows)));
                }
                (next_check, patience) = (iteration + patience, (2 * patience).min(4));
            }
        }
        Ok(None)
    }

    /// The rows that are `separated` or that a direction moves towards their class by more than
    /// `threshold`, and the furthest that it moves another row away from its class.
    fn marked(
        &self,
        along: &[f64],
        threshold: f64,
        separated: &[bool],
    ) -> Result<(Vec<bool>, f64)> {
        let (mut marked, mut wrong_way) = (memory::collect(separated.iter().copied())?, 0f64);
        for row in self.rows.all().filter(|&(row, _)| !separated[row]) {
            let rise = margin(self.rows.y(row.0), self.rows.product(row, along));
            (marked[row.0], wrong_way) = (rise > threshold, wrong_way.max(-rise));
        }
        Ok((marked, wrong_way))
    }

    /// The part of `direction` that moves only the `separated` rows, by least squares on the others.
    fn projection<'a>(
        &'a self,
        direction: Vec<f64>,
        free: &[usize],
        separated: Option<&'a [bool]>,
        workers: &'a Workers,
    ) -> Result<(Vec<f64>, LogLikelihood<'a>)> {
        let mut squares =
            LogLikelihood::new(self, Loss::Squares, free.to_vec(), separated, workers)?;
        let mut point = squares.evaluate(direction.clone(), None, true)?;
        let blocks = squares.factorise(&mut point)?;
        // What the columns that are now aliased contributed is free, and is put back.
        let mut kept = vec![0.0; direction.len()];
        for own in &squares.columns.aliased {
            add_scaled(&mut kept, direction[own.column], &own.weights);
        }
        // The other slopes must be 0, so only the effects are left to project.
        let mut rest = direction;
        add_scaled(&mut rest, -1.0, &kept);
        rest[..self.rows.width].fill(0.0);
        for blocks in blocks.iter().chain(&blocks) {
            let point = squares.evaluate(rest, None, true)?;
            rest = point.coefficients;
            add_to(&mut rest, &blocks.solve(&point.gradient)?);
        }
        add_to(&mut kept, &squares.columns.to_original(&rest));
        Ok((kept, squares))
    }

    /// Margins that a mix of the `free` directions must keep positive, end to end.
    ///
    /// A row gives one by itself if the other rows determine the sum of its effects. Otherwise
    /// it is one of the [`Arcs`]. With two factors that joins two sets of connected levels, and
    /// with any other number it joins the sum to 0.
    fn margins(
        &self,
        binding: impl Iterator<Item = (usize, usize)>,
        null: &[f64],
        free: &[Dependence],
        guide: &[f64],
    ) -> Result<Vec<f64>> {
        let (rows, mut margins, mut arcs) = (&self.rows, vec![], Arcs::default());
        let mut sizes = vec![0f64; free.len()];
        for row in binding {
            let y = rows.y(row.0);
            let own = free.iter().map(|free| margin(y, rows.product(row, &free.weights)));
            let own: Vec<f64> = own.collect();
            sizes.iter_mut().zip(&own).for_each(|(size, x)| *size = size.max(x.abs()));
            let sum = rows.effects(row).map(|level| null[level]).sum::<f64>() / NULL_TOLERANCE;
            // With two factors, the size of a null effect is shared by one connected set alone.
            let mut sets = rows.effects(row).map(|level| null[level].abs().to_bits() as i64);
            let ends = sets.next().zip(sets.next()).filter(|_| rows.others() == 1);
            let (raising, lowering) = ends.unwrap_or(((10.0 * sum) as i64, 0));
            match (sum.abs() < 1.0, y == 1.0) {
                (true, _) => margins.extend(own),
                (false, true) => arcs.add(raising, lowering, own),
                (false, false) => arcs.add(lowering, raising, own),
            }
        }
        arcs.append_cycles(guide, &mut margins)?;
        for (value, size) in margins.iter_mut().zip(sizes.iter().cycle()) {
            *value = if value.abs() > 1e-9 * size { *value } else { 0.0 };
        }
        Ok(margins)
    }
}

/// A sum of the stages' directions that takes every margin to the limit. A later direction can
/// push an earlier one's rows back, but not the reverse.
fn combined(stages: &[Vec<f64>], margins: &[f64], width: usize) -> Vec<f64> {
    let mut direction = vec![0.0; width];
    for stage in stages.iter().rev() {
        let moved = margins.chunks(width.max(1)).filter(|own| dot(own, stage) > ROUNDING);
        let distances = moved.map(|own| (LIMIT_MARGIN - dot(own, &direction)) / dot(own, stage));
        let distance = distances.fold(1.0, f64::max);
        add_scaled(&mut direction, distance, stage);
    }
    direction
}
