//! Predictions, from tables, matrices and single records.
//!
//! Every way in adds up a row's terms in the same order, so all give the same bits.

mod interval;
mod matrix;
mod record;

pub use interval::{Interval, Uncertainty};
pub use matrix::MatrixScorer;

use crate::link::Link;
use crate::plan::scan::{Block, Scan, Strings};
use crate::plan::step::Register;
use crate::plan::{CompiledPlan, Input, Plan, Unseen};
use crate::pool::Workers;
use crate::table::{BLOCK_ROWS, JOB_ROWS, Table, pick, position, ranges};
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

    /// Stores the results of the rows from `start` on, given their linear predictors and a way
    /// to list each one's columns.
    fn store<E: Iterator<Item = (usize, f64)>>(
        &mut self,
        link: Link,
        start: usize,
        eta: &mut [f64],
        entries: impl Fn(usize) -> E,
    ) {
        let rows = start..start + eta.len();
        if let Some(offset) = self.offset {
            eta.iter_mut().zip(&offset[rows.clone()]).for_each(|(eta, offset)| *eta += offset);
        }
        let link = (!self.linear).then_some(link);
        match &mut self.output {
            Output::Predictions(out) => {
                link.inspect(|link| link.to_probabilities(eta));
                out[rows].copy_from_slice(eta);
            }
            Output::Intervals(out, uncertainty) => {
                uncertainty.fill(link, eta, entries, &mut out[rows])
            }
        }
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
}

impl Scorer {
    pub fn new(plan: &Plan, coefficients: &[f64], link: Link, unseen: Unseen) -> Result<Self> {
        let plan = CompiledPlan::new(plan, unseen)?;
        check_coefficients(coefficients, plan.columns())?;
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
        let masked_inputs = (0..plan.inputs().len()).filter(|&input| !summed[input]).collect();
        let intercept = if plan.intercept { coefficients[0] } else { 0.0 };
        Ok(Self { plan, link, intercept, summands, masked_inputs })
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
                request.store(self.link, block.rows.start - job.start, eta, |at| {
                    self.entries(block, at)
                });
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

    /// The columns of the design that are not structurally zero in a row, and their values.
    fn entries(&self, block: &Block<'_>, at: usize) -> impl Iterator<Item = (usize, f64)> {
        let strands = self.plan.strands.iter().filter_map(move |strand| {
            let [cell, x] =
                [strand.cell, strand.multiplier].map(|r| r.map_or(1.0, |r| block.get(r)[at]));
            Some((*strand.columns.get(position(cell - 1.0))?, x))
        });
        self.plan.intercept.then_some((0, 1.0)).into_iter().chain(strands)
    }
}

pub(crate) fn check_coefficients(coefficients: &[f64], columns: usize) -> Result<()> {
    match coefficients.len() {
        count if count != columns => {
            Err(format!("there are {count} coefficients for {columns} columns"))
        }
        _ if !coefficients.iter().all(|x| x.is_finite()) => {
            Err("a coefficient is not finite".into())
        }
        _ => Ok(()),
    }
    .map_err(Error::Format)
}
