//! The loss of a wide design, through a copy by columns: a working set costs only its share.

use faer::Mat;

use super::active_set::Kept;
use super::block::{block_cost, working_block};
use super::loss::{Loss, Proposal, Subproblem};
use super::quadratic::{self, CYCLES_PER_ENTRY, Costs, Hessian};
use super::store::{Column, Store, padded_weights};
use crate::Result;
use crate::family::predictors::{Damping, Predictors, RowDerivatives};
use crate::linalg::simd::linear::PADDING;
use crate::linalg::{add_to, dot, triple_dot};
use crate::pass::{Basis, Memory};
use crate::runtime::chunks::{Chunks, Cost, split};
use crate::runtime::memory;
use crate::runtime::pool::Workers;

pub(super) struct ByColumns<'s> {
    workers: &'s Workers,
    predictors: Predictors,
    store: Store<'s>,
    /// These are padded, and 0 in the rows that do not count.
    y: Vec<f64>,
    weights: Vec<f64>,
    offset: Vec<f64>,
    rows: RowDerivatives,
    /// The cost of the whole gradient, and the work that has been done since it was last taken.
    gradient_cost: usize,
    spent: usize,
    kept: Kept,
}

impl<'s> ByColumns<'s> {
    pub fn new(
        source: &Memory,
        basis: &'s Basis,
        predictors: Predictors,
        workers: &'s Workers,
    ) -> Result<Self> {
        let seen = source.observations;
        let weights = padded_weights(source)?;
        let rows = weights.len();
        let (mut y, mut offset) = (memory::zeros(predictors.count() * rows)?, memory::zeros(rows)?);
        for row in (0..rows).filter(|&row| weights[row] != 0.0) {
            offset[row] = seen.offset.map_or(0.0, |offset| offset[row]);
            match predictors {
                Predictors::Binomial(_) => y[row] = seen.y[row],
                Predictors::Multinomial(classes) if seen.has_shares() => {
                    (0..classes).for_each(|k| y[k * rows + row] = seen.y[row * classes + k]);
                }
                Predictors::Multinomial(_) => y[seen.y[row] as usize * rows + row] = 1.0,
            }
        }
        let store = Store::new(source, basis)?;
        let cost: usize = (0..store.width()).map(|column| store.column(column).cost()).sum();
        // The derivatives, and the images that coordinate descent keeps.
        memory::require::<f64>(8 * rows * predictors.count())?;
        Ok(Self {
            workers,
            predictors,
            store,
            y,
            weights,
            offset,
            rows: RowDerivatives::default(),
            gradient_cost: cost * predictors.count(),
            spent: 0,
            kept: Kept::default(),
        })
    }

    /// About how long it takes to read these coefficients' columns.
    fn cycles(&self, positions: &[usize]) -> f64 {
        let costs = positions.iter().map(|&position| self.store.locate(position).0.cost());
        CYCLES_PER_ENTRY * costs.sum::<usize>() as f64
    }

    #[inline(always)]
    fn score_of(&self, position: usize) -> f64 {
        let (column, first) = self.store.locate(position);
        column.dot(&self.rows.score[first..][..self.store.rows])
    }
}

impl Loss for ByColumns<'_> {
    fn evaluate(&mut self, coefficients: &[f64], damping: Damping) -> Result<f64> {
        let used = Vec::from_iter((0..coefficients.len()).filter(|&at| coefficients[at] != 0.0));
        let terms = used.iter().map(|&at| (self.store.locate(at), coefficients[at]));
        let mut eta = self.workers.filled(0.0, self.y.len())?;
        add_columns(terms, (&mut eta, self.store.rows), self.workers);
        add_to(&mut eta, &self.offset);
        Ok(self.rows.take(self.predictors, (&self.y, &self.weights), &mut eta, Some(damping)))
    }

    fn score(
        &mut self,
        working: Option<&[usize]>,
        may_grow: bool,
        score: &mut [f64],
    ) -> Result<bool> {
        // The columns outside the working set never get more time than those in it.
        if let Some(working) = working.filter(|_| !may_grow || self.spent < self.gradient_cost) {
            let each = self.cycles(working) / working.len() as f64;
            let own = self.workers.collect(working.len(), each, |at| self.score_of(working[at]))?;
            working.iter().zip(own).for_each(|(&position, own)| score[position] = own);
            return Ok(false);
        }
        let each = CYCLES_PER_ENTRY * self.gradient_cost as f64 / score.len() as f64;
        self.workers.checkpoint()?;
        self.workers.map_runs(score, each, |positions, run| {
            positions.zip(run).for_each(|(position, to)| *to = self.score_of(position));
        });
        self.spent = 0;
        Ok(true)
    }

    fn solve(&mut self, problem: &Subproblem) -> Result<Proposal> {
        let columns = problem.working.iter().map(|&at| self.store.locate(at)).collect();
        let hessian = WorkingSet { columns, rows: self.store.rows, derivatives: &self.rows };
        let (proposal, work) =
            quadratic::minimise(&hessian, problem, &mut self.kept, self.workers)?;
        self.spent += work;
        Ok(proposal)
    }
}

/// Adds multiples of columns to their equations' `lines` of `rows` numbers. A thread takes a run of
/// the rows, so each sum keeps its order.
fn add_columns<'c>(
    terms: impl Iterator<Item = ((Column<'c>, usize), f64)> + Clone + Sync,
    (lines, rows): (&mut [f64], usize),
    workers: &Workers,
) {
    let cost: usize = terms.clone().map(|((column, _), _)| column.cost()).sum();
    let cost = Cost { cycles: CYCLES_PER_ENTRY * cost as f64, ..Cost::default() };
    let chunks = Chunks::new(rows / PADDING, cost).one_each(workers);
    let mut jobs = Vec::from_iter(chunks.ranges().map(|own| (PADDING * own.start, vec![])));
    for line in lines.chunks_exact_mut(rows) {
        let runs = split(line, chunks.ranges().map(|own| PADDING * own.len()));
        jobs.iter_mut().zip(runs).for_each(|(job, run)| job.1.push(run));
    }
    workers.map_all(jobs.into_iter(), |(start, mut runs)| {
        for ((column, first), amount) in terms.clone() {
            column.add_to_run(amount, start, runs[first / rows]);
        }
    });
}

/// The Hessian's block for some coefficients, where a row's Hessian is `diag(own) − shared shared'`.
///
/// An image holds the change in each linear predictor, and then its product with `shared`.
pub(super) struct WorkingSet<'a> {
    /// As [`Store::locate`] gives them.
    pub columns: Vec<(Column<'a>, usize)>,
    pub rows: usize,
    pub derivatives: &'a RowDerivatives,
}

impl WorkingSet<'_> {
    fn part(&self, members: &[usize]) -> Self {
        Self { columns: members.iter().map(|&at| self.columns[at]).collect(), ..*self }
    }

    #[inline(always)]
    pub fn own(&self, first: usize) -> &[f64] {
        &self.derivatives.own[first..][..self.rows]
    }

    #[inline(always)]
    pub fn shared(&self, first: usize) -> Option<&[f64]> {
        self.derivatives.shared.get(first..first + self.rows)
    }
}

impl Hessian for WorkingSet<'_> {
    const IS_MATRIX: bool = false;

    fn zero(&self) -> Vec<f64> {
        vec![0.0; self.derivatives.own.len() + self.shared(0).map_or(0, <[f64]>::len)]
    }

    #[inline(always)]
    fn add(&self, at: usize, amount: f64, image: &mut [f64]) {
        let (column, first) = self.columns[at];
        column.add_to(amount, &mut image[first..][..self.rows]);
        if let Some(shared) = self.shared(first) {
            column.add_weighted_to(amount, shared, &mut image[self.derivatives.own.len()..]);
        }
    }

    fn image(&self, members: &[usize], amounts: &[f64], workers: &Workers) -> Vec<f64> {
        let mut image = self.zero();
        let (changes, sums) = image.split_at_mut(self.derivatives.own.len());
        let terms = members.iter().zip(amounts).map(|(&at, &amount)| (self.columns[at], amount));
        add_columns(terms, (changes, self.rows), workers);
        for (line, shared) in
            changes.chunks(self.rows).zip(self.derivatives.shared.chunks(self.rows))
        {
            Column::Dense(line).add_weighted_to(1.0, shared, sums);
        }
        image
    }

    #[inline(always)]
    fn read(&self, at: usize, image: &[f64]) -> f64 {
        let ((column, first), (changes, sums)) =
            (self.columns[at], image.split_at(self.derivatives.own.len()));
        let coupling = self.shared(first).map_or(0.0, |shared| column.weighted_dot(shared, sums));
        column.weighted_dot(self.own(first), &changes[first..][..self.rows]) - coupling
    }

    fn diagonal(&self, at: usize) -> f64 {
        let (column, first) = self.columns[at];
        column.weighted_square(&self.derivatives.diagonal()[first..][..self.rows])
    }

    fn square(&self, _: &[f64], image: &[f64]) -> f64 {
        let (changes, sums) = image.split_at(self.derivatives.own.len());
        triple_dot(changes, changes, &self.derivatives.own) - dot(sums, sums)
    }

    fn block(&self, members: &[usize], workers: &Workers) -> Result<Mat<f64>> {
        working_block(&self.part(members), workers)
    }

    fn costs(&self, members: &[usize]) -> Costs {
        let part = self.part(members);
        let reading: usize = part.columns.iter().map(|(column, _)| column.cost()).sum();
        Costs {
            image: self.rows + reading,
            reading,
            block: block_cost(&part),
            is_sparse: reading < members.len() * self.rows / 8,
        }
    }
}
