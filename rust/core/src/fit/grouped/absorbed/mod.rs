//! A binomial model with an effect for each level of some factors, in memory that is linear in the
//! rows and the levels.

mod cycles;
mod effects;
mod objective;
mod pass;
mod redundancy;
mod rows;
mod separation;

use std::sync::Arc;

use ndarray::Array2;

use self::effects::ByLevel;
use self::objective::{EXACT, LogLikelihood};
use self::pass::Loss;
use self::rows::{LANES, SortedRows};
use super::columns::WorkingColumns;
use super::gather::NOWHERE;
use super::{Slopes, maximise, start_of, stop_for};
use crate::family::binomial::{Information, margin};
use crate::family::link::{Link, for_link};
use crate::fit::Options;
use crate::fit::newton::not_converged;
use crate::fit::objective::{Objective, Solve};
use crate::linalg::add_to;
use crate::pass::{LIMIT_MARGIN, Observations};
use crate::runtime::memory;
use crate::runtime::pool::Workers;
use crate::{Error, Result};

/// A row this near to certain may be separated without the steps having shown it.
const NEARLY_CERTAIN: f64 = 1e-9;

/// Each row's level. It is below `levels` in every row that counts.
#[derive(Debug, Clone, Copy)]
pub struct Factor<'a> {
    pub codes: &'a [u32],
    pub levels: usize,
}

/// The rows of a model with absorbed effects. Levels with one outcome are left out, repeatedly.
pub struct Absorbed {
    rows: SortedRows,
    link: Link,
    shares: Vec<f64>,
    /// The loss of the saturated model.
    saturated: f64,
    mean_weight: f64,
}

pub struct AbsorbedFit {
    pub slopes: Slopes,
    /// The slopes, and then the effects.
    pub coefficients: Vec<f64>,
    /// For each sorted row.
    separated: Option<Vec<bool>>,
    columns: WorkingColumns,
    working: Option<Vec<f64>>,
    regressions: Arc<ByLevel>,
}

impl Absorbed {
    pub fn new(
        seen: Observations,
        factors: &[Factor],
        link: Link,
        workers: &Workers,
    ) -> Result<Self> {
        let rows = SortedRows::new(seen, factors, workers)?;
        let (mut saturated, mut weight) = (0.0, 0.0);
        let sums = workers.map_ranges(seen.y.len(), 2.0, |part| {
            let mut sums = (0.0, 0.0);
            for row in part.filter(|&row| rows.places.places[row] != NOWHERE) {
                let (y, weight) = (seen.y[row], seen.weights.map_or(1.0, |all| all[row]));
                let entropy = if y * y == y { 0.0 } else { -y * y.ln() - (1.0 - y) * (-y).ln_1p() };
                sums = (sums.0 + weight * entropy, sums.1 + weight);
            }
            sums
        });
        sums.iter().for_each(|own| (saturated, weight) = (saturated + own.0, weight + own.1));
        let (shares, mean_weight) =
            (effects::unexplained_shares(&rows, workers)?, weight / rows.len() as f64);
        Ok(Self { rows, link, shares, saturated, mean_weight })
    }

    /// Whether each of the design's rows is used.
    pub fn kept(&self) -> impl ExactSizeIterator<Item = bool> {
        self.rows.places.places.iter().map(|&place| place != NOWHERE)
    }

    /// For each factor, each level's place among the effects, or `u32::MAX` if it is left out.
    pub fn places_of_levels(&self) -> &[Vec<u32>] {
        &self.rows.effects_of
    }

    /// The number of effects that are not redundant. Beyond two factors it can be too large.
    pub fn rank(&self) -> Result<usize> {
        redundancy::rank(&self.rows)
    }

    pub fn fit(&self, options: &Options, workers: &Workers) -> Result<AbsorbedFit> {
        if self.rows.len() == 0 {
            return Err(Error::Data("no level has both outcomes".into()));
        }
        let first = match self.run_newton(options, None, true, workers) {
            Ok((fit, farthest)) if farthest < self.link.quantile(1.0 - NEARLY_CERTAIN) => {
                return Ok(fit);
            }
            Err(Error::Convergence(_)) => None,
            doubtful => Some(doubtful?.0),
        };
        let Some(separated) = self.separated(&start_of(options, self.rows.width)?.1, workers)?
        else {
            return first.map_or_else(|| Ok(self.run_newton(options, None, false, workers)?.0), Ok);
        };
        let rest = separated.options_for_rest(options);
        let mut fit = self.run_newton(&rest, Some(&separated.rows), false, workers)?.0;
        let eta = self.eta(&fit)?;
        let misfits = (0..eta.len()).filter(|&row| separated.rows[row]);
        let misfit = misfits.map(|row| -margin(self.rows.y(row), eta[row])).fold(0.0, f64::max);
        fit.separated = Some(memory::collect(separated.rows.iter().copied())?);
        add_to(&mut fit.coefficients, &separated.go_to_limit(&mut fit.slopes, misfit));
        Ok(fit)
    }

    /// One run of Newton's method. Also gives how far on its own side the best-fitted row lies.
    fn run_newton(
        &self,
        options: &Options,
        separated: Option<&[bool]>,
        is_watchful: bool,
        workers: &Workers,
    ) -> Result<(AbsorbedFit, f64)> {
        let (slopes, free) = start_of(options, self.rows.width)?;
        let loss = Loss::Model(self.link, Information::Observed);
        let mut objective = LogLikelihood::new(self, loss, free, separated, workers)?;
        objective.is_watchful = is_watchful;
        let start = self.start(&slopes, (self.link, true), workers)?;
        let (at, iterations) =
            maximise(&mut objective, start, stop_for(options, self.mean_weight))?;

        // R's `glm` takes its covariance from the expected information.
        (objective.loss, objective.tolerance) =
            (Loss::Model(self.link, Information::Expected), EXACT);
        let mut point = objective.evaluate(at, None, true)?;
        let blocks = objective.factorise(&mut point)?.filter(|own| own.slopes.vanished.is_empty());
        let blocks = blocks.ok_or(not_converged(iterations))?;
        // The steps so far were solved for only roughly.
        add_to(&mut point.coefficients, &blocks.solve(&point.gradient)?);
        let factor = blocks.slopes;
        let LogLikelihood { working, mut columns, regressions, movement, .. } = objective;
        let coefficients = columns.to_original(&point.coefficients);
        let slopes = columns.finish(&point, &factor, iterations)?;
        let fit =
            AbsorbedFit { slopes, coefficients, separated: None, columns, working, regressions };
        Ok((fit, movement.farthest))
    }

    /// These slopes, with the effects of the lead that roughly fit each of its levels' events.
    fn start(
        &self,
        slopes: &[f64],
        (link, with_offset): (Link, bool),
        workers: &Workers,
    ) -> Result<Vec<f64>> {
        let rows = &self.rows;
        let mut weights =
            Vec::from_iter(slopes.iter().copied().enumerate().filter(|own| own.1 != 0.0));
        weights.extend(rows.offset_column.filter(|_| with_offset).map(|column| (column, 1.0)));
        let parts = workers.map(rows.chunks.iter().cloned(), |groups| {
            let mut known = vec![];
            memory::collect(groups.map(|group| {
                let span = rows.rows_of(&(group..group + 1));
                let events: f64 = span.clone().map(|row| rows.y(row)).sum();
                let odds = (events + 0.25) / (span.len() as f64 - events + 0.25);
                let eta = if link == Link::Logit { odds.ln() } else { odds.ln() / 2.0 };
                if weights.is_empty() {
                    return eta;
                }
                let lines = span.map(|row| &rows.values[row * rows.line..]);
                known.clear();
                known.extend(lines.map(|x| weights.iter().map(|&(j, by)| by * x[j]).sum::<f64>()));
                // The median, so that an outlier does not throw the other rows out.
                let middle = known.len() / 2;
                eta - *known.select_nth_unstable_by(middle, f64::total_cmp).1
            }))
        })?;
        let mut start = memory::with_capacity(rows.width + rows.levels())?;
        start.extend(slopes.iter().chain(parts.iter().flatten()));
        start.resize(rows.width + rows.levels(), 0.0);
        Ok(start)
    }

    /// Each sorted row's η. A separated row is at its limit.
    fn eta(&self, fit: &AbsorbedFit) -> Result<Vec<f64>> {
        let (rows, mut eta) = (&self.rows, memory::with_capacity(self.rows.len())?);
        let offset =
            |row: usize| rows.offset_column.map_or(0.0, |j| rows.values[row * rows.line + j]);
        eta.extend(rows.all().map(|row| match &fit.separated {
            Some(separated) if separated[row.0] => margin(rows.y(row.0), LIMIT_MARGIN),
            _ => rows.product(row, &fit.coefficients) + offset(row.0),
        }));
        Ok(eta)
    }

    /// Each of the design's rows' η, or 0 if it is left out.
    pub fn linear_predictor(&self, fit: &AbsorbedFit) -> Result<Vec<f64>> {
        let sorted = self.eta(fit)?;
        let eta = |&place: &u32| sorted.get(place as usize).copied().unwrap_or(0.0);
        memory::collect(self.rows.places.places.iter().map(eta))
    }

    /// The number of rows that are separated, and whether each effect has any other row.
    pub fn remaining(&self, fit: &AbsorbedFit) -> Result<(usize, Vec<bool>)> {
        let mut has_rows = memory::filled(fit.separated.is_none(), self.rows.levels())?;
        let Some(separated) = &fit.separated else { return Ok((0, has_rows)) };
        for row in self.rows.all().filter(|&(row, _)| !separated[row]) {
            self.rows.effects(row).for_each(|level| has_rows[level] = true);
        }
        Ok((separated.iter().filter(|&&is| is).count(), has_rows))
    }

    /// Effects that sum to 0 in a row exactly if the fit determines the sum of that row's effects.
    pub fn null_effects(&self, fit: &AbsorbedFit, workers: &Workers) -> Result<Vec<f64>> {
        redundancy::null_effects(self, fit.separated.as_deref(), workers)
    }

    /// Each cluster's gradient of the slopes, with the effects projected out. `clusters` has a code
    /// for each of the design's rows, and one of `count` or more leaves the row out.
    pub fn scores(&self, fit: &AbsorbedFit, clusters: &[u32], count: usize) -> Result<Array2<f64>> {
        let (rows, width) = (&self.rows, self.rows.width);
        let mut cluster_of = memory::filled(NOWHERE, rows.len())?;
        for (&place, &cluster) in rows.places.places.iter().zip(clusters) {
            cluster_of.get_mut(place as usize).into_iter().for_each(|own| *own = cluster);
        }
        let mut pulls = self.eta(fit)?;
        for_link!(self.link, |link| for (row, pull) in pulls.iter_mut().enumerate() {
            *pull = rows.weight(row) * link.at(*pull).score(rows.y(row));
        });
        let (values, mut sums) =
            (fit.working.as_ref().unwrap_or(&rows.values), memory::zeros::<f64>(count * width)?);
        for row in rows.all().filter(|&(row, _)| (cluster_of[row] as usize) < count) {
            let sums = &mut sums[cluster_of[row.0] as usize * width..][..width];
            let blocks = sums.chunks_mut(LANES).zip(values[row.0 * rows.line..].chunks(LANES));
            for ((sums, x), by_level) in blocks.zip(&*fit.regressions) {
                let mut explained = [0.0; LANES];
                rows.effects(row).for_each(|level| add_to(&mut explained, &by_level[level]));
                let left = x.iter().zip(explained).map(|(x, explained)| x - explained);
                sums.iter_mut().zip(left).for_each(|(sum, left)| *sum += pulls[row.0] * left);
            }
        }
        let mut scores = Array2::from_shape_vec((count, width), sums).unwrap_or_default();
        scores.rows_mut().into_iter().for_each(|score| fit.columns.restore_score(score));
        Ok(scores)
    }

    /// Whether each of the design's rows is among the separated ones.
    pub(super) fn in_design_order(&self, separated: &[bool]) -> Result<Vec<bool>> {
        let is_in = |&place: &u32| separated.get(place as usize) == Some(&true);
        memory::collect(self.rows.places.places.iter().map(is_in))
    }
}
