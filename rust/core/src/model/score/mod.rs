//! Predictions, from tables, matrices and single records.
//!
//! Every way in adds up a row's terms in the same order, so all give the same bits.

mod cone;
mod interval;
mod matrix;
mod order;
mod record;
mod support;

pub use cone::{Block, Cone, Direction};
pub use interval::{Interval, Uncertainty};
pub use matrix::MatrixScorer;
pub(crate) use order::Order;
pub use support::{DIRECTION_TOLERANCE, LIMIT, RAY_TOLERANCE, Relation, limits};

use self::support::{Support, Undetermined};
use crate::data::plan::fault::Row;
use crate::data::plan::scan::{Scan, Strings};
use crate::data::plan::step::Register;
use crate::data::plan::{CompiledPlan, Input, Plan, Strand, Unseen};
use crate::data::table::{BLOCK_ROWS, JOB_ROWS, Table, pick, position, ranges};
use crate::family::link::Link;
use crate::runtime::pool::Workers;
use crate::{Error, Result, vectorized};

/// Where a batch's results go: a place for each row.
pub enum Output<'a> {
    Predictions(&'a mut [f64]),
    Intervals(&'a mut [Interval], Uncertainty<'a>),
}

/// What to compute for a batch of rows.
pub struct Request<'a> {
    pub output: Output<'a>,
    /// Whether to stop at the linear predictor, short of the probability.
    pub linear: bool,
    /// Added to each row's linear predictor. NaN is missing.
    pub offset: Option<&'a [f64]>,
}

impl<'a> Request<'a> {
    pub fn probabilities(out: &'a mut [f64]) -> Self {
        Self { output: Output::Predictions(out), linear: false, offset: None }
    }

    /// Splits the request into jobs of `size` rows.
    fn jobs(self, rows: usize, columns: usize, size: usize) -> Result<Vec<Request<'a>>> {
        let Self { output, linear, offset } = self;
        let (places, outputs): (_, Vec<_>) = match output {
            Output::Predictions(out) => {
                (out.len(), out.chunks_mut(size).map(Output::Predictions).collect())
            }
            Output::Intervals(out, uncertainty) => {
                uncertainty.check(columns)?;
                (
                    out.len(),
                    out.chunks_mut(size).map(|out| Output::Intervals(out, uncertainty)).collect(),
                )
            }
        };
        if let Some(found) =
            [Some(places), offset.map(<[f64]>::len)].into_iter().flatten().find(|&n| n != rows)
        {
            return Err(Error::Data(format!("there are {found} values for {rows} rows.")));
        }
        let job = |(output, rows)| Request { output, linear, offset: offset.map(|all| &all[rows]) };
        Ok(outputs.into_iter().zip(ranges(0..rows, size)).map(job).collect())
    }

    /// Completes the linear predictors of the rows from `start` on, and says which are unbounded,
    /// if any can be. `entries` lists a row's columns, and `refuse` words a row's fault.
    fn complete<E: Iterator<Item = (usize, f64)>>(
        &self,
        start: usize,
        eta: &mut [f64],
        support: Option<&Support>,
        entries: impl Fn(usize) -> E,
        refuse: impl Fn(usize, Undetermined) -> Error,
    ) -> Result<Vec<bool>> {
        if let Some(offset) = self.offset {
            eta.iter_mut().zip(&offset[start..]).for_each(|(eta, offset)| *eta += offset);
        }
        let Some(mut judge) = support.map(Support::judge) else { return Ok(vec![]) };
        let mut is_unbounded = vec![false; eta.len()];
        for (at, (eta, is_unbounded)) in eta.iter_mut().zip(&mut is_unbounded).enumerate() {
            let moved = judge.settle(eta, entries(at)).map_err(|broken| refuse(at, broken))?;
            *is_unbounded = moved != 0.0;
        }
        Ok(is_unbounded)
    }

    /// Stores the results of those rows.
    fn store<E: Iterator<Item = (usize, f64)>>(
        &mut self,
        link: Link,
        start: usize,
        eta: &mut [f64],
        is_unbounded: &[bool],
        entries: impl Fn(usize) -> E,
    ) {
        let rows = start..start + eta.len();
        let link = (!self.linear).then_some(link);
        match &mut self.output {
            Output::Predictions(out) => {
                link.inspect(|link| link.to_probabilities(eta));
                out[rows].copy_from_slice(eta);
            }
            Output::Intervals(out, uncertainty) => {
                uncertainty.fill(link, eta, is_unbounded, entries, &mut out[rows])
            }
        }
    }
}

/// What a fit found, as far as predictions need it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Estimates<'a> {
    /// The intercept first, if there is one. All are finite: an aliased column's is 0.
    pub coefficients: &'a [f64],
    /// One for each aliased column.
    pub relations: &'a [Relation],
    /// Under separation, the cone of directions in which the coefficients have no bound, and one
    /// direction inside it.
    pub separation: Option<(&'a [f64], &'a Cone)>,
}

impl Estimates<'_> {
    /// Checks that these are the estimates of so many columns.
    pub(crate) fn support(self, columns: usize, unseen: Unseen) -> Result<Option<Support>> {
        let count = self.coefficients.len();
        if count != columns {
            let message = format!("there are {count} coefficients for {columns} columns");
            return Err(Error::Format(message));
        }
        if !self.coefficients.iter().all(|x| x.is_finite()) {
            return Err(Error::Format("a coefficient is not finite".into()));
        }
        Support::new(self.relations, self.separation, columns, unseen)
    }
}

/// A strand of the plan with its coefficients.
#[derive(Debug, Clone)]
enum Summand {
    Slope(Register, f64),
    /// An effect for each cell.
    Effects(Register, Box<[f64]>),
    Slopes {
        cell: Register,
        multiplier: Register,
        slopes: Box<[f64]>,
    },
}

impl Summand {
    #[inline(always)]
    fn add_to<'a>(&self, eta: &mut [f64], read: impl Fn(Register) -> &'a [f64]) {
        match *self {
            Self::Slope(register, slope) => {
                for (eta, x) in eta.iter_mut().zip(read(register)) {
                    *eta += slope * x;
                }
            }
            Self::Effects(cell, ref effects) => {
                let effects = &**effects;
                for (eta, &cell) in eta.iter_mut().zip(read(cell)) {
                    *eta += pick(effects, cell);
                }
            }
            Self::Slopes { cell, multiplier, ref slopes } => {
                let slopes = &**slopes;
                for ((eta, &cell), x) in eta.iter_mut().zip(read(cell)).zip(read(multiplier)) {
                    *eta += pick(slopes, cell) * x;
                }
            }
        }
    }
}

/// A plan with its coefficients: from raw values to probabilities. Threads can share one.
#[derive(Debug, Clone)]
pub struct Scorer {
    plan: CompiledPlan,
    link: Link,
    intercept: f64,
    /// One for each strand, then the offset's.
    summands: Vec<Summand>,
    /// The inputs that could be missing without making the sum NaN.
    masked_inputs: Vec<usize>,
    support: Option<Support>,
    /// The strands that the support reads.
    checked: Vec<Strand>,
    /// The coefficients' names without the intercept, if there is a support to name them.
    names: Vec<String>,
}

impl Scorer {
    pub fn new(plan: &Plan, estimates: Estimates<'_>, link: Link, unseen: Unseen) -> Result<Self> {
        let names = plan.terms.iter().flat_map(|term| &term.columns).cloned();
        let (plan, coefficients) = (CompiledPlan::new(plan, unseen)?, estimates.coefficients);
        let support = estimates.support(plan.columns(), unseen)?;
        let (names, checked) = support.as_ref().map_or_else(Default::default, |support| {
            let is_read = |strand: &&Strand| strand.columns.iter().any(|&at| support.reads(at));
            (names.collect(), plan.strands.iter().filter(is_read).cloned().collect())
        });
        let (mut summands, mut summed) = (Vec::new(), vec![false; plan.program.registers()]);
        for strand in &plan.strands {
            let by_cell =
                [0.0].into_iter().chain(strand.columns.iter().map(|&at| coefficients[at]));
            summands.extend(match (strand.cell, strand.multiplier) {
                (Some(cell), None) => Some(Summand::Effects(cell, by_cell.collect())),
                (Some(cell), Some(multiplier)) => {
                    Some(Summand::Slopes { cell, multiplier, slopes: by_cell.collect() })
                }
                (None, x) => x.map(|x| Summand::Slope(x, coefficients[strand.columns[0]])),
            });
            strand.cell.into_iter().chain(strand.multiplier).for_each(|used| summed[used] = true);
        }
        summands.extend(plan.offset.map(|offset| Summand::Slope(offset, 1.0)));
        for operand in &plan.operands {
            summed[operand.value] |=
                operand.levels.as_ref().is_some_and(|&(level, _)| summed[level]);
        }
        let masked_inputs =
            plan.program.required_inputs().filter(|&input| !summed[input]).collect();
        let intercept = if plan.intercept { coefficients[0] } else { 0.0 };
        Ok(Self { plan, link, intercept, summands, masked_inputs, support, checked, names })
    }

    pub fn link(&self) -> Link {
        self.link
    }

    /// The raw columns that a prediction needs.
    pub fn inputs(&self) -> &[Input] {
        self.plan.inputs()
    }

    /// Scores every row of a table, with no memory that grows with the rows.
    pub fn predict(
        &self,
        table: Table<'_, '_>,
        request: Request<'_>,
        workers: &Workers,
    ) -> Result<()> {
        let scan = Scan::new(&self.plan.program, table, Strings::Stream, workers)?;
        let requests = request.jobs(table.rows, self.plan.columns(), JOB_ROWS)?;
        let jobs = ranges(0..table.rows, JOB_ROWS).zip(requests);
        scan.run(None, jobs, workers, |(job, mut request), pass| {
            let mut buffer = [0.0; BLOCK_ROWS];
            pass.blocks(job.clone(), |block| {
                let eta = &mut buffer[..block.rows.len()];
                vectorized!(self.sum(eta, |register| block.get(register)));
                let masked = self.masked_inputs.iter().copied();
                block.settle(eta, masked, &self.plan.operands, self.plan.unseen)?;
                let entries = |strands, at| self.entries(strands, move |r| block.get(r)[at]);
                let start = block.rows.start - job.start;
                let is_unbounded = request.complete(
                    start,
                    eta,
                    self.support.as_ref(),
                    |at| entries(&self.checked, at),
                    |at, broken| block.inspect(at, |row| self.refusal(&row, broken)),
                )?;
                let all = |at| entries(&self.plan.strands, at);
                request.store(self.link, start, eta, &is_unbounded, all);
                Ok(())
            })
        })?;
        Ok(())
    }

    #[inline(always)]
    fn sum<'a>(&self, eta: &mut [f64], read: impl Fn(Register) -> &'a [f64]) {
        eta.fill(self.intercept);
        for summand in &self.summands {
            summand.add_to(eta, &read);
        }
    }

    /// The intercept and these strands' columns that are not structurally zero in a row.
    #[inline(always)]
    fn entries(
        &self,
        strands: &[Strand],
        read: impl Fn(Register) -> f64 + Copy,
    ) -> impl Iterator<Item = (usize, f64)> {
        let strands = strands.iter().filter_map(move |strand| {
            let column = *strand.columns.get(position(strand.cell.map_or(1.0, read) - 1.0))?;
            Some((column, strand.multiplier.map_or(1.0, read)))
        });
        self.plan.intercept.then_some((0, 1.0)).into_iter().chain(strands)
    }

    #[cold]
    fn refusal(&self, row: &Row<'_, '_>, broken: Undetermined) -> Error {
        let is_in = |&column: &usize| broken.involves(column);
        let strands = self.checked.iter().filter(|strand| strand.columns.iter().any(is_in));
        let facts = row.circumstances(strands.flat_map(|s| [s.cell, s.multiplier]).flatten());
        let place = row.number.map_or("the record".into(), |number| format!("row {number}"));
        broken.refusal(&(place + &facts), |column| {
            Some(format!("'{}'", self.names[column.checked_sub(self.plan.intercept.into())?]))
        })
    }
}
