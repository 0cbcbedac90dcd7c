//! Columns of every kind, read as `f64`.

use std::ops::Range;
use std::sync::Arc;

use super::{BLOCK_ROWS, Chunk, Column, Kind, Symbols, Value, pick, ranges};

/// How cells become numbers. A missing one is always NaN.
#[derive(Clone, Copy)]
pub(crate) enum Encoding<'a> {
    /// Numbers are themselves, and all text is zero.
    Plain,
    /// Numbers are themselves. Text is its symbol, or else the count of symbols.
    Symbols(&'a Symbols),
    /// For a column of another kind than was expected.
    Convert(&'a (dyn Fn(Value<'_>) -> f64 + Sync)),
}

pub(crate) struct Reader<'a> {
    column: &'a Column,
    encoding: Encoding<'a>,
    /// For each chunk, its dictionary, encoded.
    dictionaries: Vec<Arc<[f64]>>,
}

impl<'a> Reader<'a> {
    pub fn new(column: &'a Column, encoding: Encoding<'a>) -> Self {
        let mut dictionaries: Vec<Arc<[f64]>> = Vec::new();
        let mut last = None;
        for chunk in &column.chunks {
            let Chunk::Coded { values, .. } = chunk else { break };
            let shared = last.replace(values).is_some_and(|last| Arc::ptr_eq(last, values));
            dictionaries.push(dictionaries.last().filter(|_| shared).cloned().unwrap_or_else(
                || {
                    let mut encoded = vec![0.0; values.rows()];
                    Reader::new(values, encoding).read(0, &mut encoded);
                    encoded.into()
                },
            ));
        }
        Self { column, encoding, dictionaries }
    }

    /// Enough to tell which values are missing or infinite.
    pub fn presence(column: &'a Column) -> Self {
        Self::new(column, Encoding::Plain)
    }

    pub fn read(&self, mut start: usize, mut out: &mut [f64]) {
        let Column { chunks, ends, kind, .. } = self.column;
        let mut index = ends.partition_point(|&end| end <= start);
        while !out.is_empty() {
            let (here, rest) = out.split_at_mut(out.len().min(ends[index] - start));
            let first = start + chunks[index].rows() - ends[index];
            self.read_chunk(*kind, index, first, here);
            (start, out, index) = (ends[index], rest, index + 1);
        }
    }

    /// Calls `visit` with the first row and the values of each block of `rows`.
    pub fn blocks(&self, rows: Range<usize>, mut visit: impl FnMut(usize, &[f64])) {
        let mut buffer = [0.0; BLOCK_ROWS];
        for block in ranges(rows, BLOCK_ROWS) {
            self.read(block.start, &mut buffer[..block.len()]);
            visit(block.start, &buffer[..block.len()]);
        }
    }

    fn read_chunk(&self, kind: Kind, index: usize, start: usize, out: &mut [f64]) {
        match (&self.column.chunks[index], self.encoding) {
            (Chunk::Coded { codes, .. }, _) => {
                let dictionary = &*self.dictionaries[index];
                codes.read(start, out);
                for x in out {
                    *x = pick(dictionary, *x);
                }
            }
            (chunk, Encoding::Convert(convert)) => {
                out.iter_mut()
                    .zip(start..)
                    .for_each(|(x, row)| *x = convert(chunk.value(kind, row)));
            }
            (Chunk::Numbers(numbers), _) => numbers.read(start, out),
            (Chunk::Strings(strings), Encoding::Plain) => {
                strings.map(start, out, f64::NAN, |_| 0.0)
            }
            (Chunk::Strings(strings), Encoding::Symbols(symbols)) => {
                strings.look_up(symbols, start, out)
            }
        }
    }
}
