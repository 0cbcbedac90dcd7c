//! Raw columns, borrowed from wherever they lie.

mod arrow;
mod numbers;
mod reader;
mod strings;
mod symbols;

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

pub use numbers::{Lender, Masked, Numbers, Primitive};
pub(crate) use numbers::{exact_position, pick, position};
pub(crate) use reader::{Encoding, Reader};
pub use strings::Coder;
use strings::Strings;
pub(crate) use symbols::Symbols;
pub use symbols::Text;

use crate::linalg::simd::prefetch;
use crate::runtime::pool::Workers;
use crate::{Error, Result, vectorized};

/// The rows that a thread takes at a time.
pub(crate) const JOB_ROWS: usize = 1 << 14;
/// The most rows that are read at a time: few enough to stay in the nearest cache.
pub(crate) const BLOCK_ROWS: usize = 512;

/// What a column holds. A categorical has the kind of its categories.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Number,
    /// Inside an expression, 0 or 1.
    Logical,
    Text,
}

/// One cell.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Value<'a> {
    Missing,
    /// NaN is missing.
    Number(f64),
    Logical(bool),
    Text(&'a str),
}

impl Value<'_> {
    pub fn is_missing(self) -> bool {
        matches!(self, Self::Missing) || matches!(self, Self::Number(x) if x.is_nan())
    }
}

impl From<f64> for Value<'_> {
    fn from(number: f64) -> Self {
        Self::Number(number)
    }
}

impl From<bool> for Value<'_> {
    fn from(truth: bool) -> Self {
        Self::Logical(truth)
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text)
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            _ if self.is_missing() => f.write_str("missing"),
            Self::Number(x) if x == 0.0 || (1e-5..1e16).contains(&x.abs()) => write!(f, "{x}"),
            Self::Number(x) => write!(f, "{x:e}"),
            Self::Logical(truth) => f.write_str(if truth { "True" } else { "False" }),
            Self::Text(text) => write!(f, "'{}'", text.escape_debug()),
            Self::Missing => Ok(()),
        }
    }
}

pub(crate) enum Chunk {
    Numbers(Box<dyn Numbers>),
    Strings(Strings),
    /// A code that is no position in `values` is missing. `complete` promises that none is.
    Coded {
        codes: Box<dyn Numbers>,
        values: Arc<Column>,
        complete: bool,
    },
}

impl Chunk {
    fn rows(&self) -> usize {
        match self {
            Self::Numbers(numbers) | Self::Coded { codes: numbers, .. } => numbers.count(),
            Self::Strings(strings) => strings.array().len(),
        }
    }

    fn is_known_clean(&self) -> bool {
        match self {
            Self::Numbers(numbers) => numbers.is_integral(),
            Self::Strings(strings) => strings.array().null_count() == 0,
            Self::Coded { complete, .. } => *complete,
        }
    }

    fn value(&self, kind: Kind, row: usize) -> Value<'_> {
        let number = |numbers: &dyn Numbers| {
            let mut x = [0.0];
            numbers.read(row, &mut x);
            x[0]
        };
        match self {
            Self::Numbers(numbers) => match number(&**numbers) {
                x if x.is_nan() => Value::Missing,
                x if kind == Kind::Logical => Value::Logical(x != 0.0),
                x => Value::Number(x),
            },
            Self::Strings(strings) => strings.get(row).map_or(Value::Missing, Value::Text),
            Self::Coded { codes, values, .. } => values.value(position(number(&**codes))),
        }
    }
}

/// A column of numbers, logical values or text, in any number of chunks.
pub struct Column {
    kind: Kind,
    chunks: Vec<Chunk>,
    ends: Vec<usize>,
    coded: OnceLock<Box<Column>>,
    clean: OnceLock<bool>,
}

impl Column {
    fn new(kind: Kind, chunks: Vec<Chunk>) -> Self {
        let running_total = |total: &mut usize, chunk: &Chunk| {
            *total += chunk.rows();
            Some(*total)
        };
        let ends = chunks.iter().scan(0, running_total).collect();
        Self { kind, chunks, ends, coded: OnceLock::new(), clean: OnceLock::new() }
    }

    pub fn numbers(numbers: Box<dyn Numbers>) -> Self {
        Self::new(Kind::Number, vec![Chunk::Numbers(numbers)])
    }

    /// From zeros and ones.
    pub fn logical(numbers: Box<dyn Numbers>) -> Self {
        Self::new(Kind::Logical, vec![Chunk::Numbers(numbers)])
    }

    /// Rows that are given as positions in `categories`. Any other whole number is missing.
    pub fn categorical(codes: Box<dyn Numbers>, categories: Arc<Column>) -> Self {
        let kind = categories.kind;
        Self::new(kind, vec![Chunk::Coded { codes, values: categories, complete: false }])
    }

    /// The pieces that [`Coder`]s made, end to end.
    pub fn text(pieces: Vec<Column>) -> Self {
        Self::new(Kind::Text, pieces.into_iter().flat_map(|piece| piece.chunks).collect())
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn rows(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    /// A row beyond the end is missing.
    pub fn value(&self, row: usize) -> Value<'_> {
        let chunk = self.ends.partition_point(|&end| end <= row);
        let find = |found: &'_ Chunk| row + found.rows() - self.ends[chunk];
        self.chunks.get(chunk).map_or(Value::Missing, |found| found.value(self.kind, find(found)))
    }

    /// The entries of the chunks' dictionaries, in order. They may repeat.
    pub fn categories(&self) -> Vec<Value<'_>> {
        let mut dictionaries: Vec<&Arc<Column>> = Vec::new();
        for chunk in &self.chunks {
            if let Chunk::Coded { values, .. } = chunk {
                dictionaries.push(values);
            }
        }
        dictionaries.dedup_by(|a, b| Arc::ptr_eq(a, b));
        let entries = dictionaries.into_iter().flat_map(|d| (0..d.rows()).map(|row| d.value(row)));
        entries.filter(|value| !value.is_missing()).collect()
    }

    /// The whole column, if it is one run of numbers.
    pub(crate) fn as_numbers(&self) -> Option<&dyn Numbers> {
        match &self.chunks[..] {
            [Chunk::Numbers(numbers)] => Some(&**numbers),
            _ => None,
        }
    }

    /// The column with its strings as codes, which are made once and kept.
    pub(crate) fn coded(&self, workers: &Workers) -> Result<&Column> {
        if let Some(coded) = self.coded.get() {
            return Ok(coded);
        }
        let mut pieces = Vec::new();
        for chunk in &self.chunks {
            let Chunk::Strings(strings) = chunk else { return Ok(self) };
            pieces.extend(ranges(0..chunk.rows(), Coder::MOST_ROWS).map(|rows| (strings, rows)));
        }
        let chunks = workers.map(pieces.into_iter(), |(strings, rows)| strings.code(rows))?;
        Ok(self.coded.get_or_init(|| Box::new(Self::new(self.kind, chunks))))
    }

    /// Whether every value is present and finite. The answer is kept.
    pub(crate) fn is_clean(&self, workers: &Workers) -> Result<bool> {
        if self.chunks.iter().all(Chunk::is_known_clean) {
            return Ok(true);
        }
        if let Some(&clean) = self.clean.get() {
            return Ok(clean);
        }
        let reader = Reader::presence(self);
        let in_place = self.as_numbers().and_then(Numbers::floats);
        let jobs = workers.map(ranges(0..self.rows(), 4 * JOB_ROWS), |job| {
            let mut clean = true;
            match in_place {
                Some(values) => clean = all_finite(&values[job]),
                None => reader.blocks(job, |_, values| clean &= all_finite(values)),
            }
            Ok(clean)
        })?;
        Ok(self.note_clean(!jobs.contains(&false)))
    }

    pub(crate) fn note_clean(&self, clean: bool) -> bool {
        *self.clean.get_or_init(|| clean)
    }
}

/// Some columns of one length, with the rows that count.
#[derive(Clone, Copy)]
pub struct Table<'t, 'a> {
    pub columns: &'t [(&'t str, &'a Column)],
    pub rows: usize,
    /// Added to row numbers in messages.
    pub first_row: usize,
    /// Rows where this is false are never at fault.
    pub keep: Option<&'t [bool]>,
}

impl<'t, 'a> Table<'t, 'a> {
    pub fn new(columns: &'t [(&'t str, &'a Column)]) -> Self {
        let rows = columns.first().map_or(0, |(_, column)| column.rows());
        Self { columns, rows, first_row: 0, keep: None }
    }

    pub(crate) fn keeps(&self, row: usize) -> bool {
        self.keep.is_none_or(|keep| keep[row])
    }

    pub(crate) fn check_lengths(&self) -> Result<()> {
        let columns = self.columns.iter().map(|(name, column)| (*name, column.rows()));
        let mut lengths = columns.chain(self.keep.map(|keep| ("keep", keep.len())));
        lengths.find(|&(_, rows)| rows != self.rows).map_or(Ok(()), |(name, rows)| {
            Err(Error::Data(format!(
                "column '{name}' has {rows} rows, but the table has {}. Give columns of one length.",
                self.rows
            )))
        })
    }

    /// The kept rows in which no column is missing; `None` if that is all, and nothing is masked.
    pub fn complete_rows(&self, workers: &Workers) -> Result<Option<Vec<bool>>> {
        self.check_lengths()?;
        let mut readers = Vec::new();
        for (_, column) in self.columns {
            if !column.is_clean(workers)? {
                readers.push(Reader::presence(column));
            }
        }
        if readers.is_empty() {
            return Ok(self.keep.map(<[bool]>::to_vec));
        }
        let mut mask = self.keep.map_or_else(|| vec![true; self.rows], <[bool]>::to_vec);
        workers.map(
            ranges(0..self.rows, JOB_ROWS).zip(mask.chunks_mut(JOB_ROWS)),
            |(job, mask)| {
                for reader in &readers {
                    reader.blocks(job.clone(), |start, values| {
                        let mask = &mut mask[start - job.start..];
                        mask.iter_mut().zip(values).for_each(|(kept, x)| *kept &= !x.is_nan());
                    });
                }
                Ok(())
            },
        )?;
        Ok((self.keep.is_some() || mask.contains(&false)).then_some(mask))
    }
}

/// `rows` in runs of `size`.
pub(crate) fn ranges(
    rows: Range<usize>,
    size: usize,
) -> impl ExactSizeIterator<Item = Range<usize>> + Send {
    let end = rows.end;
    rows.step_by(size).map(move |start| start..end.min(start + size))
}

/// Starts to fetch the next block of a column. The processor would not: it sees too many columns,
/// each read for too short a time.
#[inline(always)]
fn prefetch_after<T>(block: &[T]) {
    let (end, bytes) = (block.as_ptr_range().end, size_of_val(block).min(8 * BLOCK_ROWS));
    (0..bytes).step_by(64).for_each(|at| prefetch(end.wrapping_byte_add(at)));
}

pub(crate) fn all_finite(values: &[f64]) -> bool {
    vectorized!(values.iter().fold(0, |faults, x| faults | u64::from(!x.is_finite()))) == 0
}
