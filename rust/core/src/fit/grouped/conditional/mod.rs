//! The exact conditional likelihood of matched sets: that of which rows are the cases, given how
//! many each set has. The sets' intercepts cancel from it.

mod fourier;
mod independent;
mod recursion;
mod sets;
mod softmax;

use std::sync::Arc;

use ndarray::{Array2, s};

use self::independent::Independent;
use self::sets::{Batch, LANES, MANY_CASES, Sets};
use super::columns::{MOST_ROUNDS, WorkingColumns, too_collinear};
use super::{Absorbed, Factor, Slopes, maximise, start_of, stop_for, suspicion};
use crate::family::link::Link;
use crate::fit::Options;
use crate::fit::newton::not_converged;
use crate::fit::objective::{Objective, Point};
use crate::linalg::cholesky::Cholesky;
use crate::linalg::simd::Aligned;
use crate::linalg::{Upper, add_to};
use crate::pass::{Movement, Observations};
use crate::runtime::memory;
use crate::runtime::pool::Workers;
use crate::{Error, Result, vectorized};

/// Steps that still move a row by about 1 after this many look like those of a separation.
const USUAL_STEPS: usize = 9;
/// A column whose information falls to this share of what it was at the start may rest on
/// separated rows alone.
const LITTLE_INFORMATION: f64 = 1e-8;

/// Rows in matched sets.
#[derive(Clone, Copy)]
pub struct Matched<'a> {
    /// Each weight is a whole number of trials, and `y` times that is a whole number of cases.
    pub seen: Observations<'a>,
    pub sets: Factor<'a>,
    /// What each set's log likelihood is multiplied by.
    pub set_weights: Option<&'a [f64]>,
}

/// The sets that have both outcomes, arranged for fitting.
pub struct Conditional(Arc<Sets>);

pub struct ConditionalFit {
    pub slopes: Slopes,
    /// Without the rows that are separated.
    sets: Arc<Sets>,
    columns: WorkingColumns,
    working: Option<Vec<f64>>,
    /// For the working columns, and then 1 for any offset.
    at: Vec<f64>,
}

/// Coefficients for each of a row's numbers, and the step that led to them.
#[derive(Clone, Copy)]
struct At<'a> {
    coefficients: &'a [f64],
    step: Option<&'a [f64]>,
}

/// Sums over some sets, and what the last batch gave each of its own.
#[derive(Default)]
struct Sums {
    loss: f64,
    movement: Movement,
    gradient: Vec<f64>,
    /// The upper triangle.
    information: Vec<f64>,
    /// For each column and lane, without the set's weight.
    scores: Aligned,
    /// For each position and lane, the probability of being one of the set's smaller class.
    probabilities: Aligned,
    scratch: Aligned,
}

impl Sums {
    fn zeros(width: usize) -> Result<Self> {
        memory::require::<f64>((LANES + 1) * width * width)?;
        Ok(Self {
            gradient: vec![0.0; width],
            information: vec![0.0; width * width],
            ..Self::default()
        })
    }

    fn add(&mut self, sets: &Sets, values: &[f64], batch: &Batch, at: At) -> Result<()> {
        let (values, weights) = (sets.part(values, batch), &sets.weights[batch.lanes.clone()]);
        match batch.lanes.len() {
            1 => vectorized!({
                let set = self.independent::<1>(batch, (values, weights), at)?;
                if batch.cases < MANY_CASES || set.variance[0] < fourier::LEAST_VARIANCE {
                    return recursion::add(&set, self);
                }
                fourier::add(&set, self);
                Ok(())
            }),
            LANES => vectorized!({
                recursion::add(&self.independent::<LANES>(batch, (values, weights), at)?, self)
            }),
            _ => {
                softmax::add(batch, values, weights, at, self);
                Ok(())
            }
        }
    }

    /// Also adds the rows' movement.
    #[inline(always)]
    fn independent<'a, const L: usize>(
        &mut self,
        batch: &Batch,
        numbers: (&'a [f64], &[f64]),
        at: At,
    ) -> Result<Independent<'a, L>> {
        let sets = Independent::new(batch, numbers, at.coefficients, self.gradient.len())?;
        if let Some(step) = at.step {
            self.movement.merge(sets.movement(step));
        }
        Ok(sets)
    }
}

struct LogLikelihood<'a> {
    sets: &'a Sets,
    columns: WorkingColumns,
    /// The sets' numbers, if some columns are replaced.
    working: Option<Vec<f64>>,
    last: Option<Sums>,
    steps: usize,
    movement: Movement,
    /// Whether to give up as soon as the steps look like those of a separation.
    is_watchful: bool,
    workers: &'a Workers,
}

impl<'a> LogLikelihood<'a> {
    fn new(sets: &'a Sets, free: Vec<usize>, is_watchful: bool, workers: &'a Workers) -> Self {
        let (columns, movement) = (WorkingColumns::new(sets.width, free), Movement::default());
        Self { sets, columns, working: None, last: None, steps: 0, movement, is_watchful, workers }
    }

    fn with_offset(&self, coefficients: &[f64]) -> Vec<f64> {
        coefficients.iter().copied().chain([1.0]).take(self.sets.line).collect()
    }

    /// Computes the replaced columns anew from the original ones, so that errors do not build up.
    fn replace_columns(&mut self) -> Result<()> {
        let Sets { values, batches, line, width, .. } = self.sets;
        let mut working = memory::collect(values.iter().copied())?;
        for (batch, (&column, weights)) in batches
            .iter()
            .flat_map(|batch| self.columns.replaced.iter().map(move |own| (batch, own)))
        {
            for (position, lane) in
                (0..batch.size).flat_map(|i| (0..batch.lanes.len()).map(move |k| (i, k)))
            {
                let at =
                    |j: usize| batch.rows.start * line + batch.place(position, j, *line) + lane;
                working[at(column)] = (0..*width).map(|j| weights[j] * values[at(j)]).sum();
            }
        }
        self.working = Some(working);
        Ok(())
    }
}

impl Objective for LogLikelihood<'_> {
    type Factor = Cholesky;
    const IS_EXACT: bool = true;

    fn evaluate(&mut self, coefficients: Vec<f64>, step: Option<&[f64]>, _: bool) -> Result<Point> {
        let (sets, workers, all) = (self.sets, self.workers, self.with_offset(&coefficients));
        let (values, at) =
            (self.working.as_ref().unwrap_or(&sets.values), At { coefficients: &all, step });
        let parts = workers.map(sets.chunks.iter().cloned(), |chunk| {
            let mut sums = Sums::zeros(sets.width)?;
            for (index, batch) in sets.batches[chunk].iter().enumerate() {
                if index % 64 == 63 || batch.size > 1000 {
                    workers.checkpoint()?;
                }
                sums.add(sets, values, batch, at)?;
            }
            Ok((sums.loss, sums.movement, sums.gradient, sums.information))
        })?;
        let mut sums = Sums::zeros(sets.width)?;
        for (loss, movement, gradient, information) in parts {
            sums.loss += loss;
            sums.movement.merge(movement);
            add_to(&mut sums.gradient, &gradient);
            add_to(&mut sums.information, &information);
        }
        let (deviance, gradient, movement) =
            (2.0 * sums.loss, sums.gradient.clone(), sums.movement);
        (self.last, self.movement) = (Some(sums), movement);
        Ok(Point { coefficients, deviance, gradient, movement, cancelled: 0.0 })
    }

    fn factorise(&mut self, point: &mut Point) -> Result<Option<Cholesky>> {
        let Sets { width, ref origins, .. } = *self.sets;
        for _ in 0..MOST_ROUNDS {
            let Some(Sums { information, .. }) = self.last.take() else { return Ok(None) };
            let squares = Vec::from_iter(information.iter().step_by(width + 1).map(|x| x.max(0.0)));
            let (information, at) =
                (Upper { values: &information, width }, &mut point.coefficients);
            if let Some(factor) =
                self.columns.factorise(information, (&squares, origins), at, |_| ())?
            {
                return Ok(Some(factor));
            }
            self.replace_columns()?;
            let again = self.evaluate(std::mem::take(at), None, true)?;
            *point = Point { movement: point.movement, ..again };
        }
        Err(too_collinear())
    }

    fn accept(&mut self, _: &[f64]) {
        self.steps += 1;
    }

    fn take_limit(&mut self) -> Result<Option<Point>> {
        match self.is_watchful && self.steps >= USUAL_STEPS && self.movement.largest > 0.3 {
            true => Err(suspicion()),
            false => Ok(None),
        }
    }
}

impl Conditional {
    pub fn new(matched: Matched, workers: &Workers) -> Result<Self> {
        let Matched { seen, sets, set_weights } = matched;
        let vectors = [Some(seen.y), seen.weights, seen.offset].into_iter().flatten();
        if vectors.map(<[_]>::len).chain([sets.codes.len()]).any(|len| len != seen.design.rows())
            || set_weights.is_some_and(|weights| weights.len() != sets.levels)
        {
            return Err(Error::Data("the response and the sets need a value for every row".into()));
        }
        Ok(Self(Arc::new(Sets::new(matched, None, workers)?)))
    }

    /// Whether each set has both outcomes.
    pub fn informative(&self) -> Result<Vec<bool>> {
        let mut is_used = memory::zeros(self.0.is_flipped.len())?;
        self.0
            .sets
            .iter()
            .for_each(|&set| is_used.get_mut(set as usize).into_iter().for_each(|own| *own = true));
        Ok(is_used)
    }

    /// The deviance with every coefficient 0.
    pub fn null_deviance(&self, workers: &Workers) -> Result<f64> {
        let Sets { width, line, ref batches, ref weights, .. } = *self.0;
        if line > width {
            let mut objective = LogLikelihood::new(&self.0, vec![], false, workers);
            return Ok(objective.evaluate(vec![0.0; width], None, false)?.deviance);
        }
        let deviance = |Batch { size, cases, lanes, .. }: &Batch| {
            let choices: f64 = (0..*cases).map(|k| ((size - k) as f64 / (k + 1) as f64).ln()).sum();
            2.0 * choices * weights[lanes.clone()].iter().sum::<f64>()
        };
        Ok(batches.iter().map(deviance).sum())
    }

    /// `matched` is what this was made from. It is read again only to look for separation.
    pub fn fit(
        &self,
        matched: Matched,
        options: &Options,
        workers: &Workers,
    ) -> Result<ConditionalFit> {
        if self.0.batches.is_empty() {
            return Err(Error::Data("no set has both outcomes".into()));
        }
        match run_newton(&self.0, options, true, workers) {
            Err(Error::Convergence(_)) => (),
            found => return found,
        }
        let absorbed = Absorbed::new(matched.seen, &[matched.sets], Link::Logit, workers)?;
        let Some(separated) = absorbed.separated(&start_of(options, self.0.width)?.1, workers)?
        else {
            return run_newton(&self.0, options, false, workers);
        };
        let rest = Sets::new(matched, Some(&absorbed.in_design_order(&separated.rows)?), workers)?;
        let mut fit =
            run_newton(&Arc::new(rest), &separated.options_for_rest(options), false, workers)?;
        let (mut whole, at) =
            (LogLikelihood::new(&self.0, vec![], false, workers), &fit.slopes.coefficients);
        let misfit = whole.evaluate(at.clone(), Some(at), false)?.movement.worst_misfit;
        separated.go_to_limit(&mut fit.slopes, misfit);
        Ok(fit)
    }
}

/// One run of Newton's method.
fn run_newton(
    sets: &Arc<Sets>,
    options: &Options,
    is_watchful: bool,
    workers: &Workers,
) -> Result<ConditionalFit> {
    let (start, free) = start_of(options, sets.width)?;
    let mut objective = LogLikelihood::new(sets, free, is_watchful, workers);
    let heaviest = sets.weights.iter().copied().fold(0.0, f64::max);
    let (at, iterations) = maximise(&mut objective, start, stop_for(options, heaviest))?;
    let mut point = objective.evaluate(at, None, true)?;
    let factor = objective.factorise(&mut point)?;
    let factor = factor.filter(|own| own.vanished.is_empty()).ok_or(not_converged(iterations))?;
    let at = objective.with_offset(&point.coefficients);
    let LogLikelihood { mut columns, working, .. } = objective;
    let slopes = columns.finish(&point, &factor, iterations)?;
    let variances = slopes.covariance_root.rows().into_iter().map(|own| own.dot(&own));
    let has_faded =
        |(variance, spread): (f64, &f64)| variance * spread * spread * LITTLE_INFORMATION > 1.0;
    if is_watchful && variances.zip(&columns.spreads).any(has_faded) {
        return Err(suspicion());
    }
    Ok(ConditionalFit { slopes, sets: sets.clone(), columns, working, at })
}

impl ConditionalFit {
    /// Each set's gradient, without its weight, and each row's probability of being a case given
    /// its set's number of cases. That is NaN in a row that is left out or separated.
    pub fn by_set_and_row(&self, codes: &[u32]) -> Result<(Array2<f64>, Vec<f64>)> {
        let (sets, at) = (&*self.sets, At { coefficients: &self.at, step: None });
        let (mut sums, shape) = (Sums::zeros(sets.width)?, (sets.is_flipped.len(), sets.width));
        let mut scores =
            Array2::from_shape_vec(shape, memory::zeros(shape.0 * shape.1)?).unwrap_or_default();
        let mut by_place =
            memory::with_capacity(sets.batches.last().map_or(0, |last| last.rows.end))?;
        for batch in &sets.batches {
            sums.add(sets, self.working.as_ref().unwrap_or(&sets.values), batch, at)?;
            by_place.extend_from_slice(&sums.probabilities[..batch.rows.len()]);
            let lanes = sets.sets[batch.lanes.clone()].iter().map(|&set| set as usize).enumerate();
            for (lane, set) in lanes.filter(|&(_, set)| set < shape.0) {
                let own = sums.scores.iter().skip(lane).step_by(batch.lanes.len());
                scores.slice_mut(s![set, ..]).iter_mut().zip(own).for_each(|(to, own)| *to = *own);
                self.columns.restore_score(scores.row_mut(set));
            }
        }
        let probabilities = codes.iter().enumerate().map(|(row, &set)| match sets.places.of(row) {
            [] => f64::NAN,
            [place, ..] if sets.is_flipped[set as usize] => 1.0 - by_place[*place as usize],
            [place, ..] => by_place[*place as usize],
        });
        Ok((scores, memory::collect(probabilities)?))
    }
}
