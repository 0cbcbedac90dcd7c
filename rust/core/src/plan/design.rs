//! A plan and a table as a design, to fit.

use std::sync::Arc;

use foldhash::HashMap;
use ndarray::Array1;

use super::compiled::Strand;
use super::scan::{Block, Scan, Strings};
use super::step::Register;
use super::{CompiledPlan, Unseen};
use crate::design::{Design, Factor};
use crate::pool::Workers;
use crate::table::{JOB_ROWS, Numbers, Table, all_finite, ranges};
use crate::{Error, Result, vectorized};

/// The most values that are computed and stored for one design: 32 GiB of them.
const MOST_VALUES: u64 = 1 << 32;

/// One block of the design.
enum Piece<'a> {
    Borrowed(&'a dyn Numbers),
    Computed(Computed),
    Factor { cell: Register, multiplier: Option<Register>, width: usize, has_reference: bool },
}

/// A register, or 1, in the rows of one cell, or in all.
#[derive(Clone, Copy)]
struct Computed {
    multiplier: Option<Register>,
    only: Option<(Register, usize)>,
}

impl CompiledPlan {
    /// The design over all the table's rows, and the offset. Rows that are not kept hold filler.
    pub fn design<'a>(
        &self,
        table: Table<'_, 'a>,
        workers: &Workers,
    ) -> Result<(Design<'a>, Option<Vec<f64>>)> {
        let scan = Scan::new(&self.program, table, Strings::Code, workers)?;
        let pieces = self.pieces(&scan);
        let (mut computed, mut cells) = (Vec::new(), Vec::new());
        for piece in &pieces {
            match *piece {
                Piece::Borrowed(_) => {}
                Piece::Computed(column) => computed.push(column),
                Piece::Factor { cell, multiplier, has_reference, .. } => {
                    computed.extend(multiplier.map(|_| Computed { multiplier, only: None }));
                    if !cells.contains(&(cell, has_reference)) {
                        cells.push((cell, has_reference));
                    }
                }
            }
        }
        computed.extend(self.offset.map(|_| Computed { multiplier: self.offset, only: None }));
        let (numbers, codes) = self.compute(&scan, &computed, &cells, workers)?;

        let codes: HashMap<_, _> = cells.iter().zip(codes.into_iter().map(Arc::new)).collect();
        let mut numbers = numbers.into_iter();
        let mut next = || numbers.next().unwrap_or_default();
        let mut design = Design::new(table.rows, self.intercept);
        for piece in pieces {
            match piece {
                Piece::Borrowed(column) => _ = column.lend_to(&mut design),
                Piece::Computed(_) => design.push_column(Array1::from(next()))?,
                Piece::Factor { cell, multiplier, width, has_reference } => {
                    let (codes, levels) =
                        (&codes[&(cell, has_reference)], width + usize::from(has_reference));
                    let factor = Factor::new(codes.clone(), levels, has_reference)?;
                    design.push_factor(if multiplier.is_some() {
                        factor.times(next())?
                    } else {
                        factor
                    })?;
                }
            }
        }
        Ok((design, self.offset.map(|_| next())))
    }

    fn pieces<'a>(&self, scan: &Scan<'_, 'a>) -> Vec<Piece<'a>> {
        let borrow = |register: Register| {
            let numbers = scan.columns.get(register)?.as_numbers()?;
            numbers.lend_to(&mut Design::new(scan.table.rows, false)).then_some(numbers)
        };
        let mut pieces = Vec::new();
        for strand in &self.strands {
            let &Strand { cell, multiplier, ref columns, has_reference } = strand;
            let computed = |only| Piece::Computed(Computed { multiplier, only });
            match cell {
                None => {
                    let piece = multiplier.and_then(borrow).map_or(computed(None), Piece::Borrowed);
                    pieces.push((columns[0], piece));
                }
                Some(cell) if columns.windows(2).all(|pair| pair[1] == pair[0] + 1) => {
                    let width = columns.len();
                    pieces.push((
                        columns[0],
                        Piece::Factor { cell, multiplier, width, has_reference },
                    ));
                }
                // A block's columns are neighbours, which those of `ns(x, 3):group` are not.
                Some(cell) => {
                    pieces.extend(
                        columns
                            .iter()
                            .zip(1..)
                            .map(|(&at, code)| (at, computed(Some((cell, code))))),
                    );
                }
            }
        }
        pieces.sort_by_key(|&(column, _)| column);
        pieces.into_iter().map(|(_, piece)| piece).collect()
    }

    /// One pass that fills the columns which cannot be borrowed, and checks every kept row.
    #[allow(clippy::type_complexity)]
    fn compute(
        &self,
        scan: &Scan<'_, '_>,
        computed: &[Computed],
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
        for column in computed {
            checked.extend(column.multiplier.into_iter().chain(column.only.map(|(cell, _)| cell)));
        }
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
                    for (column, out) in computed.iter().zip(&mut numbers) {
                        column.write(block, &mut out[here.clone()]);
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

impl Computed {
    fn write(self, block: &Block<'_>, out: &mut [f64]) {
        match self.multiplier {
            Some(register) => out.copy_from_slice(block.get(register)),
            None => out.fill(1.0),
        }
        if let Some((cell, code)) = self.only {
            let rows = out.iter_mut().zip(block.get(cell));
            rows.for_each(|(x, &cell)| *x = if cell == code as f64 { *x } else { 0.0 });
        }
        // An offset of NaN would spoil sums even in a row of no weight.
        let rows = out.iter_mut().zip(block.keep().unwrap_or_default());
        rows.for_each(|(x, &kept)| *x = if kept { *x } else { 0.0 });
    }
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
