//! A plan and a table as a design, to fit.

use std::sync::Arc;

use foldhash::HashMap;
use ndarray::Array1;

use super::compiled::Strand;
use super::scan::{Block, Scan, Strings};
use super::step::Register;
use super::{CompiledPlan, Unseen};
use crate::data::design::{Design, Factor};
use crate::data::table::{JOB_ROWS, Table, all_finite, ranges};
use crate::runtime::pool::Workers;
use crate::{Error, Result, vectorized};

/// The most values that are computed and stored for one design: 32 GiB of them.
const MOST_VALUES: u64 = 1 << 32;

impl CompiledPlan {
    /// The design over all the table's rows, and the offset. Rows that are not kept hold filler.
    pub fn design<'a>(
        &self,
        table: Table<'_, 'a>,
        workers: &Workers,
    ) -> Result<(Design<'a>, Option<Vec<f64>>)> {
        let scan = Scan::new(&self.program, table, Strings::Code, workers)?;
        let borrow = |strand: &Strand| {
            let input = strand.multiplier.filter(|_| strand.cell.is_none())?;
            let numbers = scan.columns.get(input)?.as_numbers()?;
            numbers.lend_to(&mut Design::new(table.rows, false)).then_some(numbers)
        };
        let blocks: Vec<_> = self.strands.iter().map(|strand| (strand, borrow(strand))).collect();
        let (mut computed, mut cells) = (Vec::new(), Vec::new());
        for (strand, _) in blocks.iter().filter(|(_, borrowed)| borrowed.is_none()) {
            computed.extend(strand.multiplier);
            let cell = strand.cell.map(|cell| (cell, strand.has_reference));
            cells.extend(cell.filter(|cell| !cells.contains(cell)));
        }
        computed.extend(self.offset);
        let (numbers, codes) = self.compute(&scan, &computed, &cells, workers)?;

        let codes: HashMap<_, _> = cells.iter().zip(codes.into_iter().map(Arc::new)).collect();
        let mut numbers = numbers.into_iter();
        let mut next = || numbers.next().unwrap_or_default();
        let mut design = Design::new(table.rows, self.intercept);
        let mut places = Vec::from_iter(self.intercept.then_some(0));
        for (&Strand { cell, multiplier, ref columns, has_reference }, borrowed) in blocks {
            match (borrowed, cell) {
                (Some(column), _) => _ = column.lend_to(&mut design),
                (None, None) => design.push_column(Array1::from(next()))?,
                (None, Some(cell)) => {
                    let levels = columns.len() + usize::from(has_reference);
                    let codes = codes[&(cell, has_reference)].clone();
                    let factor = Factor::new(codes, levels, has_reference)?;
                    design.push_factor(match multiplier {
                        Some(_) => factor.times(next())?,
                        None => factor,
                    })?;
                }
            }
            places.extend(columns);
        }
        design.arrange(&places);
        Ok((design, self.offset.map(|_| next())))
    }

    /// One pass that fills the columns which cannot be borrowed, and checks every kept row.
    #[allow(clippy::type_complexity)]
    fn compute(
        &self,
        scan: &Scan<'_, '_>,
        computed: &[Register],
        cells: &[(Register, bool)],
        workers: &Workers,
    ) -> Result<(Vec<Vec<f64>>, Vec<Vec<u32>>)> {
        let rows = scan.table.rows;
        let stored = computed.len() + cells.len();
        if (rows as u64).saturating_mul(stored as u64) > MOST_VALUES {
            return Err(Error::Data(format!(
                "the formula needs {stored} computed columns of {rows} rows, and the limit is \
                 {MOST_VALUES} values in all. Use fewer terms."
            )));
        }
        let mut checked: Vec<Register> = cells.iter().map(|&(cell, _)| cell).collect();
        checked.extend(computed);
        for (input, column) in scan.columns.iter().enumerate() {
            let is_borrowed = || self.strands.iter().any(|strand| strand.multiplier == Some(input));
            if column.as_numbers().is_some() && !column.is_clean(workers)? && is_borrowed() {
                checked.push(input);
            }
        }
        checked.sort_unstable();
        checked.dedup();
        let (mut numbers, mut codes) =
            (allocate(computed.len(), rows)?, allocate(cells.len(), rows)?);
        if checked.is_empty() {
            return Ok((numbers, codes));
        }
        let live = self.program.leading_to(checked.iter().copied());
        let jobs =
            ranges(0..rows, JOB_ROWS).zip(by_job(&mut numbers, rows).zip(by_job(&mut codes, rows)));
        let faults =
            scan.run(Some(&live), jobs, workers, |(job, (mut numbers, mut codes)), pass| {
                let mut fault = None;
                pass.blocks(job.clone(), |block| {
                    let here = block.rows.start - job.start..block.rows.end - job.start;
                    for (&register, out) in computed.iter().zip(&mut numbers) {
                        write_numbers(block, register, &mut out[here.clone()]);
                    }
                    for (&(cell, has_reference), out) in cells.iter().zip(&mut codes) {
                        write_codes(block.get(cell), has_reference, &mut out[here.clone()]);
                    }
                    fault = fault.or_else(|| first_fault(block, &checked));
                    Ok(())
                })?;
                Ok(fault)
            })?;
        match faults.into_iter().flatten().next() {
            Some(row) => Err(self.explain(scan, row, workers)),
            None => Ok((numbers, codes)),
        }
    }

    /// Evaluates a faulty row again, this time in full.
    fn explain(&self, scan: &Scan<'_, '_>, row: usize, workers: &Workers) -> Error {
        let excuse =
            |block: &Block<'_>| block.inspect(0, |row| row.excuse(&self.operands, Unseen::Raise));
        let outcome = scan.run(None, 0..1, workers, |_, pass| pass.blocks(row..row + 1, excuse));
        outcome.err().unwrap_or_else(|| {
            let row = scan.table.first_row + row;
            Error::Data(format!("row {row} has a missing value. Leave out the rows that have one."))
        })
    }
}

fn write_numbers(block: &Block<'_>, register: Register, out: &mut [f64]) {
    out.copy_from_slice(block.get(register));
    // An offset of NaN would spoil sums even in a row of no weight.
    let rows = out.iter_mut().zip(block.keep().unwrap_or_default());
    rows.for_each(|(x, &kept)| *x = if kept { *x } else { 0.0 });
}

fn write_codes(cells: &[f64], has_reference: bool, out: &mut [u32]) {
    // Adding 2^52 leaves a whole number in the low bits. NaN fails the test, and gets code 0.
    let first = f64::from(!has_reference);
    let shift = (1u64 << 52) as f64 - first;
    vectorized!(for (code, &cell) in out.iter_mut().zip(cells) {
        *code = (if cell > first { cell } else { first } + shift).to_bits() as u32;
    });
}

fn first_fault(block: &Block<'_>, checked: &[Register]) -> Option<usize> {
    let suspects =
        checked.iter().map(|&register| block.get(register)).filter(|values| !all_finite(values));
    let is_kept = |at: usize| block.keep().is_none_or(|keep| keep[at]);
    let first =
        |values: &[f64]| (0..values.len()).find(|&at| !values[at].is_finite() && is_kept(at));
    suspects.filter_map(first).min().map(|at| block.rows.start + at)
}

fn allocate<T: bytemuck::Zeroable>(columns: usize, rows: usize) -> Result<Vec<Vec<T>>> {
    let refuse = |()| {
        Error::Data(format!(
            "there is no memory for {columns} computed columns of {rows} rows. Use fewer terms."
        ))
    };
    (0..columns).map(|_| bytemuck::allocation::try_zeroed_vec(rows).map_err(refuse)).collect()
}

/// For each job, its rows of every column.
fn by_job<T>(columns: &mut [Vec<T>], rows: usize) -> impl ExactSizeIterator<Item = Vec<&mut [T]>> {
    let mut runs: Vec<_> = columns.iter_mut().map(|column| column.chunks_mut(JOB_ROWS)).collect();
    ranges(0..rows, JOB_ROWS).map(move |_| runs.iter_mut().filter_map(Iterator::next).collect())
}
