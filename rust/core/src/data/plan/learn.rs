//! What a plan is learnt from: an expression's values, and its distinct ones.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::compiled::Operand;
use super::program::Program;
use super::scan::{Scan, Strings};
use super::{Expr, Input, Kind, Literal, Unseen};
use crate::data::numbering::{EXACT_INTEGERS, Level, number};
use crate::data::table::{BLOCK_ROWS, JOB_ROWS, Table, exact_position, position, ranges};
use crate::runtime::pool::Workers;
use crate::{Error, Result};

/// Values below this, as most symbols and responses are, are counted without hashing.
const SMALL_VALUES: usize = 1 << 13;

/// A value, how many rows have it, and the first that does.
#[derive(Debug, Clone, PartialEq)]
pub struct Distinct {
    pub value: Literal,
    pub count: usize,
    pub first_row: usize,
}

impl Table<'_, '_> {
    /// Fills `out` with the value of `expr` in each row: NaN where it is missing or not kept.
    /// Messages call it `label`.
    pub fn numbers(
        &self,
        expr: &Expr,
        label: &str,
        out: &mut [f64],
        workers: &Workers,
    ) -> Result<()> {
        assert_eq!(out.len(), self.rows, "one value for each row");
        let mut program = self.program(expr)?;
        let value = program.number(expr).map_err(|why| cannot_compute(label, &why))?;
        fill(&Scan::new(&program, *self, Strings::Code, workers)?, value, label, out, workers)
    }

    /// Numbers the values of `expr` in rising order, text ignoring case. Gives each row's code, or
    /// `NO_CODE`, and each code's value.
    pub fn codes(
        &self,
        expr: &Expr,
        label: &str,
        workers: &Workers,
    ) -> Result<(Vec<u32>, Vec<Literal>)> {
        let mut program = self.program(expr)?;
        let of = program.levels(expr).map_err(|why| cannot_compute(label, &why))?;
        program.tells_all_text_apart |= of.is_text;
        let scan = Scan::new(&program, *self, Strings::Code, workers)?;
        let mut values = workers.filled(0.0, self.rows)?;
        fill(&scan, of.register, label, &mut values, workers)?;
        let text = |level: &Level| scan.symbols.text(position(level.value)).into_owned();
        let arrange = |levels: &mut [Level]| match of.is_text {
            true => levels.sort_by_cached_key(|own| (text(own).to_lowercase(), Reverse(text(own)))),
            false => levels.sort_unstable_by(|a, b| a.value.total_cmp(&b.value)),
        };
        let (codes, levels) = number(&values, arrange, workers)?;
        let huge = levels.iter().filter(|level| level.value.abs() >= EXACT_INTEGERS);
        if let Some(level) = huge.min_by_key(|level| level.first_row) {
            return Err(too_large_for_levels(label, level.value, self.first_row + level.first_row));
        }
        let literal = |level: &Level| match of.is_text {
            true => Literal::Text(text(level)),
            false => Literal::Number(level.value),
        };
        Ok((codes, levels.iter().map(literal).collect()))
    }

    /// The values of `expr` in the kept rows that are not missing, in order of first appearance.
    pub fn distinct(&self, expr: &Expr, label: &str, workers: &Workers) -> Result<Vec<Distinct>> {
        let mut program = self.program(expr)?;
        let of = program.levels(expr).map_err(|why| cannot_compute(label, &why))?;
        program.tells_all_text_apart |= of.is_text;
        let operand = [Operand { name: format!("'{label}'"), value: of.register, levels: None }];
        let scan = Scan::new(&program, *self, Strings::Code, workers)?;
        let tallies =
            scan.run(None, ranges(0..self.rows, 4 * JOB_ROWS), workers, |job, pass| {
                let (mut tally, mut buffer) = (Tally::default(), [0.0; BLOCK_ROWS]);
                pass.blocks(job, |block| {
                    let values = &mut buffer[..block.rows.len()];
                    values.copy_from_slice(block.get(of.register));
                    block.settle(values, others(&program, of.register), &operand, Unseen::Raise)?;
                    values
                        .iter()
                        .zip(block.rows.clone())
                        .for_each(|(&x, row)| tally.add(x, 1, row));
                    Ok(())
                })?;
                Ok(tally)
            })?;
        let merge = |mut total: Tally, later: Tally| {
            later.entries().for_each(|(x, (count, row))| total.add(x, count, row));
            total
        };
        let total = tallies.into_iter().reduce(merge).unwrap_or_default();
        let mut distinct = Vec::new();
        for (x, (count, first_row)) in total.entries() {
            if x.abs() >= EXACT_INTEGERS && matches!(expr, Expr::Column(_)) {
                return Err(too_large_for_levels(label, x, self.first_row + first_row));
            }
            let value = match of.is_text {
                true => Literal::Text(scan.symbols.text(position(x)).into_owned()),
                false => Literal::Number(x),
            };
            distinct.push(Distinct { value, count, first_row });
        }
        distinct.sort_unstable_by_key(|entry| entry.first_row);
        Ok(distinct)
    }

    fn program(&self, expr: &Expr) -> Result<Program> {
        // An expression that tests for missing values decides for itself which ones matter.
        let optional = expr.parts().any(|part| matches!(part, Expr::Missing(_)));
        let input = |name: &str| {
            let column = self.columns.iter().find(|(known, _)| *known == name);
            Input {
                name: name.into(),
                kind: column.map_or(Kind::Number, |(_, found)| found.kind()),
                optional,
            }
        };
        Program::new(expr.columns().into_iter().map(input).collect()).map_err(Error::Data)
    }
}

/// Fills `out` with a register's value in each row, or NaN where that is missing or not kept.
fn fill(
    scan: &Scan<'_, '_>,
    value: usize,
    label: &str,
    out: &mut [f64],
    workers: &Workers,
) -> Result<()> {
    let operand = [Operand { name: format!("'{label}'"), value, levels: None }];
    let jobs = ranges(0..out.len(), JOB_ROWS).zip(out.chunks_mut(JOB_ROWS));
    scan.run(None, jobs, workers, |(job, out), pass| {
        pass.blocks(job.clone(), |block| {
            let out = &mut out[block.rows.start - job.start..][..block.rows.len()];
            out.copy_from_slice(block.get(value));
            block.settle(out, others(scan.program, value), &operand, Unseen::Raise)
        })
    })?;
    Ok(())
}

fn too_large_for_levels(label: &str, x: f64, row: usize) -> Error {
    Error::Data(format!(
        "'{label}' is {x:e} in row {row}, and numbers that large cannot be told apart as levels. \
         Convert the column to text, or for a CSV file use fl.csv(path, text=...)."
    ))
}

fn others(program: &Program, value: usize) -> impl Iterator<Item = usize> {
    (0..program.inputs.len()).filter(move |&input| input != value)
}

fn cannot_compute(label: &str, why: &str) -> Error {
    Error::Data(format!("'{label}' cannot be computed: {why}. Convert the data first."))
}

/// For each value, a count and a first row.
#[derive(Default)]
struct Tally {
    small: Vec<(usize, usize)>,
    others: HashMap<u64, (usize, usize)>,
}

impl Tally {
    /// Rows must come in order. NaN is passed over.
    #[inline(always)]
    fn add(&mut self, x: f64, count: usize, row: usize) {
        match self.small.get_mut(exact_position(x)) {
            Some((seen, _)) if *seen > 0 => *seen += count,
            _ if x.is_nan() => {}
            _ => self.add_rare(x, count, row),
        }
    }

    fn add_rare(&mut self, x: f64, count: usize, row: usize) {
        let place = exact_position(x);
        if place < SMALL_VALUES {
            self.small.resize(self.small.len().max(place + 1), (0, 0));
            self.small[place] = (count, row);
        } else {
            self.others.entry(x.to_bits()).or_insert((0, row)).0 += count;
        }
    }

    fn entries(self) -> impl Iterator<Item = (f64, (usize, usize))> {
        let small = self.small.into_iter().enumerate().map(|(x, entry)| (x as f64, entry));
        let others = self.others.into_iter().map(|(bits, entry)| (f64::from_bits(bits), entry));
        small.filter(|(_, (count, _))| *count > 0).chain(others)
    }
}
