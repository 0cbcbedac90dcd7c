//! The log likelihood of the slopes and the effects together, as Newton's method takes it.
//!
//! The information is factorised by blocks. Each column is regressed on the effects, and what the
//! columns have left is the slopes' information, as in the Frisch-Waugh-Lovell theorem.

use std::ops::Range;
use std::sync::Arc;

use super::Absorbed;
use super::effects::{ByLevel, Equations, cross_products, subtract_product, weighted_sum};
use super::pass::{ColumnSums, LevelSums, Loss, Pass};
use super::rows::LANES;
use crate::Result;
use crate::fit::grouped::columns::{MOST_ROUNDS, WorkingColumns, too_collinear};
use crate::fit::grouped::suspicion;
use crate::fit::objective::{Objective, Point, Solve};
use crate::linalg::Upper;
use crate::linalg::cholesky::{Cholesky, SUSPECT_PIVOT};
use crate::pass::Movement;
use crate::runtime::chunks::split;
use crate::runtime::memory;
use crate::runtime::pool::Workers;

/// The share of the slopes' information that the regressions on the effects may leave unsettled:
/// where the rank or the covariance is wanted, and for a step.
pub(super) const EXACT: f64 = 1e-11;
const ROUGH: f64 = 1e-3;

pub(super) struct LogLikelihood<'a> {
    model: &'a Absorbed,
    pub loss: Loss,
    separated: Option<&'a [bool]>,
    pub columns: WorkingColumns,
    /// The rows' numbers, if some columns are replaced.
    pub working: Option<Vec<f64>>,
    /// Each row's η at the last point, and at the last one that was accepted.
    eta: Vec<f64>,
    before: Vec<f64>,
    last: Option<(ColumnSums, LevelSums, Vec<f64>)>,
    pub movement: Movement,
    /// Each column's regression on the effects, from which the next one starts.
    pub regressions: Arc<ByLevel>,
    /// Each column's largest sum of squares since its regression was begun.
    largest_squares: Vec<f64>,
    pub tolerance: f64,
    /// Whether to give up as soon as the steps look like those of a separation.
    pub is_watchful: bool,
    workers: &'a Workers,
}

/// The factorised information.
pub(super) struct Blocks<'a> {
    effects: Equations<'a>,
    regressions: Arc<ByLevel>,
    pub slopes: Cholesky,
    is_least_squares: bool,
}

impl<'a> LogLikelihood<'a> {
    pub fn new(
        model: &'a Absorbed,
        loss: Loss,
        free: Vec<usize>,
        separated: Option<&'a [bool]>,
        workers: &'a Workers,
    ) -> Result<Self> {
        let rows = &model.rows;
        let blocks =
            (0..rows.width.div_ceil(LANES)).map(|_| workers.filled([0.0; LANES], rows.levels()));
        Ok(Self {
            model,
            loss,
            separated,
            columns: WorkingColumns::new(rows.width, free),
            working: None,
            eta: workers.filled(0.0, rows.len())?,
            before: workers.filled(0.0, rows.len())?,
            last: None,
            movement: Movement::default(),
            regressions: Arc::new(blocks.collect::<Result<_>>()?),
            largest_squares: vec![0.0; rows.width],
            tolerance: EXACT,
            is_watchful: false,
            workers,
        })
    }

    /// Regresses the columns on the effects, and gives the cross-products of what remains.
    fn project(&mut self, effects: &Equations, gram: &[f64], sums: &ByLevel) -> Result<Vec<f64>> {
        let (width, groups) = (self.model.rows.width, self.model.rows.groups());
        memory::require::<[f64; LANES]>(sums.len() * effects.level_weights.len())?;
        let (regressions, mut remaining) = (Arc::make_mut(&mut self.regressions), gram.to_vec());
        // Once an outlier has lost its weight, its huge part in the old regression would only cancel.
        for (j, largest) in self.largest_squares.iter_mut().enumerate() {
            let square = gram[j * (width + 1)];
            if square < 1e-2 * *largest {
                regressions[j / LANES].iter_mut().for_each(|own| own[j % LANES] = 0.0);
                *largest = 0.0;
            }
            *largest = largest.max(square);
        }
        let mut residuals = vec![];
        for (block, (sums, solution)) in sums.iter().zip(&mut *regressions).enumerate() {
            let allowed = |lane: usize, explained: f64| match block * LANES + lane {
                j if self.columns.free.binary_search(&j).is_ok() => {
                    let square = gram[j * (width + 1)];
                    self.tolerance * (square - explained).max(0.1 * SUSPECT_PIVOT * square)
                }
                _ => f64::INFINITY,
            };
            residuals.push(effects.solve(sums, solution, allowed)?);
        }
        // With the second term, the error is of the second order in that of the regressions.
        for (a, b) in (0..sums.len()).flat_map(|a| (a..sums.len()).map(move |b| (a, b))) {
            let first = cross_products(&sums[a], &regressions[b], self.workers);
            let second = cross_products(&regressions[a][groups..], &residuals[b], self.workers);
            for (i, row) in (a * LANES..width).take(LANES).enumerate() {
                for (j, column) in (b * LANES..width).take(LANES).enumerate() {
                    remaining[row * width + column] -= first[i][j] + second[i][j];
                }
            }
        }
        Ok(remaining)
    }

    /// Computes the replaced columns anew from the original ones, so that errors do not build up.
    fn replace_columns(&mut self) -> Result<()> {
        let (rows, replaced) = (&self.model.rows, &self.columns.replaced);
        let mut values =
            self.working.take().map_or_else(|| memory::collect(rows.values.iter().copied()), Ok)?;
        let lengths = rows.chunks.iter().map(|groups| rows.rows_of(groups).len() * rows.line);
        let jobs = rows.chunks.iter().map(Range::clone).zip(split(&mut values, lengths));
        self.workers.map(jobs, |(groups, lines)| {
            for (row, line) in rows.each(groups).zip(lines.chunks_exact_mut(rows.line)) {
                replaced.iter().for_each(|(&j, weights)| line[j] = rows.product(row, weights));
            }
            Ok(())
        })?;
        self.working = Some(values);
        Arc::make_mut(&mut self.regressions).iter_mut().for_each(|block| block.fill([0.0; LANES]));
        self.tolerance = EXACT;
        Ok(())
    }
}

impl<'a> Objective for LogLikelihood<'a> {
    type Factor = Blocks<'a>;
    const IS_EXACT: bool = true;

    fn evaluate(&mut self, coefficients: Vec<f64>, step: Option<&[f64]>, _: bool) -> Result<Point> {
        let rows = &self.model.rows;
        let pass = Pass {
            rows,
            values: self.working.as_ref().unwrap_or(&rows.values),
            loss: self.loss,
            separated: self.separated,
            coefficients: &coefficients,
            before: step.map(|_| &self.before[..]),
        };
        let mut information = self.workers.filled(0.0, rows.len())?;
        let eta = &mut self.eta;
        let (sums, by_level) = pass.run(eta, &mut information, self.workers)?;
        let mut gradient = memory::with_capacity(coefficients.len())?;
        gradient.extend(sums.gradient.iter().chain(by_level.totals.iter().map(|own| &own[0])));
        let saturated = if let Loss::Model(..) = self.loss { self.model.saturated } else { 0.0 };
        let (deviance, movement) = (2.0 * (sums.loss - saturated), sums.movement);
        self.last = Some((sums, by_level, information));
        if step.is_some() {
            self.movement = movement;
        }
        Ok(Point { coefficients, deviance, gradient, movement, cancelled: 2.0 * saturated })
    }

    fn factorise(&mut self, point: &mut Point) -> Result<Option<Blocks<'a>>> {
        let (Absorbed { rows, shares, .. }, workers) = (self.model, self.workers);
        for _ in 0..MOST_ROUNDS {
            let Some((sums, by_level, row_weights)) = self.last.take() else { return Ok(None) };
            let level_weights = memory::collect(by_level.totals.iter().map(|own| own[1]))?;
            let effects = Equations { rows, shares, row_weights, level_weights, workers };
            let remaining = self.project(&effects, &sums.gram, &by_level.columns)?;
            let squares = Vec::from_iter(sums.gram.iter().step_by(rows.width + 1).copied());
            let information = Upper { values: &remaining, width: rows.width };
            let project = |combination: &mut [f64]| {
                let (slopes, effects) = combination.split_at_mut(rows.width);
                subtract_product(effects, &self.regressions, slopes, workers);
            };
            let at = &mut point.coefficients;
            if let Some(slopes) =
                self.columns.factorise(information, (&squares, &[]), at, project)?
            {
                self.tolerance = (ROUGH / inflation(&slopes, information)?).max(EXACT);
                // The point is accepted, so the next step is measured from here.
                std::mem::swap(&mut self.eta, &mut self.before);
                let (regressions, is_least_squares) =
                    (self.regressions.clone(), self.loss == Loss::Squares);
                return Ok(Some(Blocks { effects, regressions, slopes, is_least_squares }));
            }
            self.replace_columns()?;
            let again = self.evaluate(std::mem::take(at), None, true)?;
            *point = Point { movement: point.movement, ..again };
        }
        Err(too_collinear())
    }

    fn take_limit(&mut self) -> Result<Option<Point>> {
        match self.is_watchful && self.movement.is_creeping() {
            true => Err(suspicion()),
            false => Ok(None),
        }
    }
}

/// The largest factor by which collinearity inflates a variance, and so an error of the information.
fn inflation(factor: &Cholesky, information: Upper) -> Result<f64> {
    let root = factor.inverse_root()?;
    let variances = root.chunks(factor.rank().max(1)).map(|own| own.iter().map(|x| x * x).sum());
    let diagonal = information.values.iter().step_by(information.width + 1);
    Ok(variances.zip(diagonal).map(|(variance, own): (f64, _)| variance * own).fold(1.0, f64::max))
}

impl Solve for Blocks<'_> {
    fn solve(&self, vector: &[f64]) -> Result<Vec<f64>> {
        let (of_slopes, of_effects) = vector.split_at(self.effects.rows.width);
        let mut reduced = of_slopes.to_vec();
        for (block, reduced) in self.regressions.iter().zip(reduced.chunks_mut(LANES)) {
            let explained = weighted_sum(block, of_effects, self.effects.workers);
            reduced.iter_mut().zip(explained).for_each(|(own, part)| *own -= part);
        }
        let mut step = memory::zeros(vector.len())?;
        let (slopes, effects) = step.split_at_mut(of_slopes.len());
        slopes.copy_from_slice(&self.slopes.solve(&reduced));
        // A long step need only be rough. Below this floor the sums are rounding error.
        let floor = 1e-28 * self.effects.level_weights.iter().sum::<f64>();
        let allowed = |_, square: f64| match self.is_least_squares {
            true => (1e-18 * square).max(floor),
            false => ((1e-6 * square).clamp(1e-8, ROUGH) * square).max(floor),
        };
        self.effects.solve(of_effects.as_chunks::<1>().0, effects.as_chunks_mut().0, allowed)?;
        subtract_product(effects, &self.regressions, slopes, self.effects.workers);
        Ok(step)
    }
}
