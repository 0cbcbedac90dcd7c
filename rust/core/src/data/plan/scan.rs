//! A program run over a table, a block of rows at a time.

use std::borrow::Cow;
use std::ops::Range;

use super::compiled::Operand;
use super::fault::{Row, wrong_kind};
use super::program::Program;
use super::step::Register;
use super::{Kind, Unseen};
use crate::data::table::{
    BLOCK_ROWS, Column, Encoding, Reader, Symbols, Table, Text, Value, all_finite, ranges,
};
use crate::runtime::pool::Workers;
use crate::{Error, Result, vectorized};

/// Blocks shrink so that a wide plan's registers stay in the second cache.
const REGISTER_VALUES: usize = 1 << 16;

/// How text columns are read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Strings {
    /// Looked up as they pass, with no memory kept.
    Stream,
    /// Coded once, for a table that is scanned again and again.
    Code,
}

/// A program with its inputs found in a table.
pub(crate) struct Scan<'p, 'a> {
    pub program: &'p Program,
    pub table: Table<'p, 'a>,
    pub columns: Vec<&'a Column>,
    pub symbols: Cow<'p, Symbols>,
}

impl<'p, 'a> Scan<'p, 'a> {
    pub fn new(
        program: &'p Program,
        table: Table<'p, 'a>,
        strings: Strings,
        workers: &Workers,
    ) -> Result<Self> {
        table.check_lengths()?;
        let mut symbols = Cow::Borrowed(&program.symbols);
        let mut columns = Vec::with_capacity(program.inputs.len());
        for (position, input) in program.inputs.iter().enumerate() {
            // Starting where the column is likely to be keeps a wide table's search short.
            let (before, after) = table.columns.split_at(position.min(table.columns.len()));
            let found = after.iter().chain(before).find(|(name, _)| *name == input.name);
            let absent = || Error::Data(format!("the data has no column '{}'.", input.name));
            let mut column = found.ok_or_else(absent)?.1;
            if !program.accepts(position, column.kind()) {
                let mut present = (0..table.rows).filter(|&row| !column.value(row).is_missing());
                if let Some(row) = present.find(|&row| table.keeps(row)) {
                    let (value, row) = (column.value(row), Some(table.first_row + row));
                    return Err(wrong_kind(program, position, value, row));
                }
            }
            if strings == Strings::Code || program.tells_all_text_apart {
                column = column.coded(workers)?;
            }
            if program.tells_all_text_apart {
                for category in column.categories() {
                    if let Value::Text(text) = category {
                        symbols.to_mut().intern(Text::new(text));
                    }
                }
            }
            columns.push(column);
        }
        Ok(Self { program, table, columns, symbols })
    }

    /// Runs `work` on each job. `live` says which registers are filled: by default, all.
    pub fn run<J: Send, T: Send>(
        &self,
        live: Option<&[bool]>,
        jobs: impl ExactSizeIterator<Item = J> + Send,
        workers: &Workers,
        work: impl Fn(J, &Pass<'_>) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let program = self.program;
        let converter =
            |input| move |value: Value<'_>| program.encode(input, value).unwrap_or(f64::NAN);
        let converters: Vec<_> = (0..self.columns.len()).map(converter).collect();
        let inputs =
            self.columns.iter().enumerate().filter(|&(at, _)| live.is_none_or(|live| live[at]));
        let readers = inputs.map(|(input, column)| {
            let alike = (column.kind() == Kind::Text) == (program.inputs[input].kind == Kind::Text);
            let encoding = match alike {
                true => Encoding::Symbols(&self.symbols),
                false => Encoding::Convert(&converters[input]),
            };
            (input, Reader::new(column, encoding))
        });
        let pass = Pass { scan: self, readers: readers.collect(), live };
        workers.map(jobs, |job| work(job, &pass))
    }
}

pub(crate) struct Pass<'a> {
    scan: &'a Scan<'a, 'a>,
    readers: Vec<(usize, Reader<'a>)>,
    live: Option<&'a [bool]>,
}

impl Pass<'_> {
    pub fn blocks(
        &self,
        rows: Range<usize>,
        mut visit: impl FnMut(&Block<'_>) -> Result<()>,
    ) -> Result<()> {
        let program = self.scan.program;
        let fitting = (REGISTER_VALUES / program.registers().max(1)).clamp(8, BLOCK_ROWS);
        let width = fitting.min(rows.len().max(1));
        let mut registers = vec![0.0; program.registers() * width];
        for rows in ranges(rows, width) {
            for (input, reader) in &self.readers {
                reader.read(rows.start, &mut registers[input * width..][..rows.len()]);
            }
            let is_live = |register: Register| self.live.is_none_or(|live| live[register]);
            vectorized!(program.run(&mut registers, (rows.len(), width), is_live));
            visit(&Block { scan: self.scan, rows, registers: &registers, width })?;
        }
        Ok(())
    }
}

pub(crate) struct Block<'a> {
    scan: &'a Scan<'a, 'a>,
    pub rows: Range<usize>,
    registers: &'a [f64],
    width: usize,
}

impl Block<'_> {
    #[inline(always)]
    pub fn get(&self, register: Register) -> &[f64] {
        &self.registers[register * self.width..][..self.rows.len()]
    }

    pub fn keep(&self) -> Option<&[bool]> {
        self.scan.table.keep.map(|keep| &keep[self.rows.clone()])
    }

    /// Makes `results` NaN in the rows that are not kept or lack a required one of `inputs`. Any
    /// other result that is not finite is a fault, unless `unseen` allows it.
    pub fn settle(
        &self,
        results: &mut [f64],
        inputs: impl Iterator<Item = usize>,
        operands: &[Operand],
        unseen: Unseen,
    ) -> Result<()> {
        for input in inputs.filter(|&input| !self.scan.program.inputs[input].optional) {
            let given = results.iter_mut().zip(self.get(input));
            given.for_each(|(y, x)| *y = if x.is_nan() { f64::NAN } else { *y });
        }
        if !all_finite(results) {
            for (at, y) in results.iter_mut().enumerate().filter(|(_, y)| !y.is_finite()) {
                if self.keep().is_none_or(|keep| keep[at]) {
                    self.inspect(at, |row| row.excuse(operands, unseen))?;
                }
                *y = f64::NAN;
            }
        }
        let kept = results.iter_mut().zip(self.keep().unwrap_or_default());
        kept.for_each(|(y, &kept)| *y = if kept { *y } else { f64::NAN });
        Ok(())
    }

    pub fn inspect<T>(&self, at: usize, look: impl FnOnce(Row<'_, '_>) -> T) -> T {
        let row = self.rows.start + at;
        look(Row {
            program: self.scan.program,
            number: Some(self.scan.table.first_row + row),
            register: &|register| self.get(register)[at],
            input: &|input| self.scan.columns[input].value(row),
        })
    }
}
