//! One block of text as a batch.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::{Field, Schema};
use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

use super::Fault;
use super::cells::{Builder, Reading, Spelling};
use super::number::MARGIN;

/// How rows are written, and what is wanted of them.
pub struct Layout {
    pub sep: u8,
    /// The number of cells in each row.
    pub width: usize,
    pub spelling: Spelling,
    /// For each column to make, a cell's position in its row and how to read it.
    pub columns: Vec<(usize, Reading)>,
}

/// A block's whole rows, and the number of bytes before any unfinished one.
pub type Parsed = Result<(RecordBatch, usize), Fault>;

pub fn ends_line(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

impl Layout {
    pub(super) fn parse(&self, block: &[u8]) -> Parsed {
        str::from_utf8(block).map_err(|_| Fault::NotUtf8)?;
        let expected = memchr::memchr_iter(b'\n', block).count().min(block.len() / self.width);
        let builder = |&(_, reading): &_| Builder::new(reading, expected, block.len());
        let mut builders: Vec<_> = self.columns.iter().map(builder).collect();
        let (mut tile, mut rows) = (Tile::new(block, self.sep, self.width), 0);
        while tile.advance()? {
            let columns = builders.iter_mut().zip(&self.columns).enumerate();
            let faults = columns.filter_map(|(column, (builder, &(at, _)))| {
                let row = builder.extend(tile.cells(at), &tile.lines, &self.spelling).err()?;
                Some((row, column, tile.cells(at).nth(row)?))
            });
            if let Some((row, column, padded)) = faults.min() {
                let cell = String::from_utf8_lossy(&padded[MARGIN..]).into();
                return Err(Fault::WrongKind { row: rows + row, column, cell });
            }
            rows += tile.lines.len();
        }
        Ok((batch_of(builders.into_iter().map(Builder::finish).collect(), rows), tile.byte))
    }
}

/// A batch with unnamed columns, which has so many rows if there are none.
pub fn batch_of(arrays: Vec<ArrayRef>, rows: usize) -> RecordBatch {
    let fields = arrays.iter().map(|array| Field::new("", array.data_type().clone(), true));
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let rows = arrays.first().map_or(rows, |array| array.len());
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    RecordBatch::try_new_with_options(schema, arrays, &options).expect("columns have one length")
}

/// A few of a block's rows at a time, so that each column is converted in a tight loop.
struct Tile<'a> {
    block: &'a [u8],
    /// How much of the block has been read.
    byte: usize,
    reader: Reader,
    sep: u8,
    width: usize,
    lines: Vec<&'a [u8]>,
    /// A margin, and then the cells end to end.
    text: Vec<u8>,
    /// Where the first cell's margin starts in `text`, and then each later one's.
    bounds: Vec<usize>,
}

impl<'a> Tile<'a> {
    const ROWS: usize = 64;

    fn new(block: &'a [u8], sep: u8, width: usize) -> Self {
        let mut reader = ReaderBuilder::new().delimiter(sep).build();
        // Or else it would look for a byte-order mark in every block.
        reader.read_record(b"\n", &mut [0], &mut [0]);
        let (text, bounds) = (vec![0; MARGIN + block.len() + 1], vec![0; Self::ROWS * width + 2]);
        Self { block, byte: 0, reader, sep, width, lines: Vec::new(), text, bounds }
    }

    /// Moves on to the next rows, if there are any whole ones.
    fn advance(&mut self) -> Result<bool, Fault> {
        self.lines.clear();
        while self.lines.len() < Self::ROWS {
            self.byte += self.block[self.byte..].iter().take_while(|byte| ends_line(byte)).count();
            let (byte, rest) = (self.byte, &self.block[self.byte..]);
            // There is room for one cell too many.
            let bounds = &mut self.bounds[self.lines.len() * self.width..][..self.width + 2];
            let (start, ends) = (bounds[0], &mut bounds[1..]);
            let text = &mut self.text[MARGIN + start..];
            let (result, read, _, count) = self.reader.read_record(rest, text, ends);
            let line = match result {
                ReadRecordResult::Record => &rest[..read - 1],
                ReadRecordResult::OutputEndsFull => return Err(Fault::MoreCells { byte }),
                _ => {
                    // What is left is not a whole row, so it is for the next block.
                    self.block = &self.block[..byte];
                    self.reader.reset();
                    break;
                }
            };
            self.byte += read;
            match count {
                _ if !quotes_are_whole(line, text, &ends[..count], self.sep) => {
                    Err(Fault::Quote { byte })?
                }
                1 if line.trim_ascii().is_empty() => continue,
                _ if count > self.width => Err(Fault::MoreCells { byte })?,
                _ if count < self.width => Err(Fault::FewerCells { byte })?,
                _ => self.lines.push(line),
            }
            ends[..count].iter_mut().for_each(|end| *end += start);
        }
        Ok(!self.lines.is_empty())
    }

    /// Each row's cell at this position, after its margin.
    #[inline(always)]
    fn cells(&self, at: usize) -> impl ExactSizeIterator<Item = &[u8]> {
        let bounds = self.bounds[at..].windows(2).step_by(self.width).take(self.lines.len());
        bounds.map(|bounds| &self.text[bounds[0]..MARGIN + bounds[1]])
    }
}

/// Whether each cell that starts with a quote ends with its closing one. The reader accepts any
/// text, so it would join all the rows between two stray quotes into one.
#[inline]
fn quotes_are_whole(line: &[u8], text: &[u8], ends: &[usize], sep: u8) -> bool {
    let separators = ends.len() - 1;
    if line.len() == ends[ends.len() - 1] + separators {
        return true;
    }
    let (mut at, mut start) = (0, 0);
    for &end in ends {
        let cell = &text[start..end];
        start = end;
        if line.get(at) == Some(&b'"') {
            at += 2 + cell.iter().filter(|&&byte| byte == b'"').count();
            let after = line.get(at + cell.len()).unwrap_or(&sep);
            if line.get(at + cell.len() - 1) != Some(&b'"') || *after != sep {
                return false;
            }
        }
        at += cell.len() + 1;
    }
    at == line.len() + 1
}
