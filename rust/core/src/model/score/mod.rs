//! Predictions, from tables, matrices and single records.
//!
//! Every way in adds up a row's terms in the same order, so all give the same bits.

mod average;
mod cone;
mod equation;
mod estimates;
mod head;
mod interval;
mod matrix;
mod order;
mod record;
mod request;
mod support;

pub use cone::{Block, Cone, Direction};
pub use estimates::Estimates;
pub use head::Head;
pub use interval::{Interval, Uncertainty};
pub use matrix::MatrixScorer;
pub(crate) use order::Order;
pub use request::{Output, Request};
pub use support::{DIRECTION_TOLERANCE, LIMIT, RAY_TOLERANCE, Relation, limits};

use self::average::Spread;
use self::equation::Equation;
use self::estimates::Arranged;
use self::head::LastStep;
use self::support::{Support, Undetermined};
use crate::data::plan::fault::Row;
use crate::data::plan::scan::{Scan, Strings};
use crate::data::plan::step::Register;
use crate::data::plan::{CompiledPlan, Input, Plan, Strand, Unseen};
use crate::data::table::{BLOCK_ROWS, JOB_ROWS, Table, position, ranges};
use crate::family::link::Link;
use crate::runtime::pool::Workers;
use crate::{Error, Result, vectorized};

/// A plan with its coefficients: from raw values to probabilities. Threads can share one.
#[derive(Debug, Clone)]
pub struct Scorer {
    plan: CompiledPlan,
    link: Link,
    equations: Vec<Equation>,
    last_step: Option<LastStep>,
    spread: Spread,
    /// The inputs that could be missing without making the sum NaN.
    masked_inputs: Vec<usize>,
    support: Option<Support>,
    /// The strands that the support reads.
    checked: Vec<Strand>,
    /// The coefficients' names without the intercept, if there is a support to name them.
    names: Vec<String>,
}

impl Scorer {
    #[doc(hidden)]
    pub fn new(plan: &Plan, estimates: Estimates<'_>, link: Link, unseen: Unseen) -> Result<Self> {
        let names = plan.terms.iter().flat_map(|term| &term.columns).cloned();
        let plan = CompiledPlan::new(plan, unseen)?;
        let Arranged { equations, support, last_step } =
            estimates.arrange((plan.columns(), plan.intercept), link, unseen)?;
        let equations = equations.iter().map(|own| Equation::new(&plan, own)).collect();
        let (names, checked) = support.as_ref().map_or_else(Default::default, |support| {
            let is_read = |strand: &&Strand| strand.columns.iter().any(|&at| support.reads(at));
            (names.collect(), plan.strands.iter().filter(is_read).cloned().collect())
        });
        let mut summed = vec![false; plan.program.registers()];
        for strand in &plan.strands {
            strand.cell.into_iter().chain(strand.multiplier).for_each(|used| summed[used] = true);
        }
        for operand in &plan.operands {
            summed[operand.value] |=
                operand.levels.as_ref().is_some_and(|&(level, _)| summed[level]);
        }
        let masked_inputs =
            plan.program.required_inputs().filter(|&input| !summed[input]).collect();
        let spread = Spread::default();
        Ok(Self {
            plan,
            link,
            equations,
            last_step,
            spread,
            masked_inputs,
            support,
            checked,
            names,
        })
    }

    /// Averages a binary model's probability over normal random effects. A row's variance is the
    /// sum of the squares of some linear functions of its columns, whose `coefficients` these are.
    #[doc(hidden)]
    pub fn averaging(self, coefficients: &[f64]) -> Self {
        Self { spread: Spread::new(&self.plan, coefficients), ..self }
    }

    /// The link between the linear predictor and the probability.
    pub fn link(&self) -> Link {
        self.link
    }

    #[doc(hidden)]
    pub fn head(&self) -> Head {
        self.last_step.as_ref().map_or(Head::Binary, |step| step.head)
    }

    /// The raw columns that a prediction needs.
    pub fn inputs(&self) -> &[Input] {
        self.plan.inputs()
    }

    /// [`Scorer::scores`] of every row of a table, row by row, on all cores.
    pub fn score_table(&self, table: Table<'_, '_>) -> Result<Vec<f64>> {
        let mut scores = vec![0.0; table.rows * self.head().outputs(false)];
        self.predict(table, Request::probabilities(&mut scores), &Workers::default())?;
        Ok(scores)
    }

    /// Scores every row of a table, with no memory that grows with the rows.
    #[doc(hidden)]
    pub fn predict(
        &self,
        table: Table<'_, '_>,
        request: Request<'_>,
        workers: &Workers,
    ) -> Result<()> {
        let scan = Scan::new(&self.plan.program, table, Strings::Stream, workers)?;
        let width = self.head().outputs(request.linear);
        let requests = request.jobs((table.rows, self.plan.columns()), width, JOB_ROWS)?;
        let jobs = ranges(0..table.rows, JOB_ROWS).zip(requests);
        scan.run(None, jobs, workers, |(job, mut request), pass| {
            let mut buffer = vec![0.0; job.len().min(BLOCK_ROWS) * self.equations.len()];
            pass.blocks(job.clone(), |block| {
                let rows = block.rows.len();
                let etas = &mut buffer[..rows * self.equations.len()];
                for (equation, eta) in self.equations.iter().zip(etas.chunks_exact_mut(rows)) {
                    vectorized!(equation.sum(eta, |register| block.get(register)));
                }
                let eta = &mut etas[..rows];
                let masked = self.masked_inputs.iter().copied();
                block.settle(eta, masked, &self.plan.operands, self.plan.unseen)?;
                let entries = |strands, at| self.entries(strands, move |r| block.get(r)[at]);
                let start = block.rows.start - job.start;
                let refuse =
                    |at, why: Undetermined| block.inspect(at, |row| self.refusal(&row, why));
                let is_unbounded = request.complete(
                    start,
                    eta,
                    self.support.as_ref(),
                    |at| entries(&self.checked, at),
                    refuse,
                )?;
                if !self.spread.is_empty() {
                    self.spread.average(self.link, eta, &is_unbounded, |at| block.get(at));
                }
                let all = |at| entries(&self.plan.strands, at);
                let Some(step) = &self.last_step else {
                    request.store(self.link, start, eta, &is_unbounded, all);
                    return Ok(());
                };
                let (linear, out) = (request.linear, request.places(start, rows, width)?);
                step.write(etas, linear, all, out).map_err(|(at, why)| refuse(at, why))
            })
        })?;
        Ok(())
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
