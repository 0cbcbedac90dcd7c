//! CSV text as Arrow batches, and batches as lines of text.
//!
//! `csv-core` finds the cells. Blocks of lines are given to it side by side, each on the guess
//! that it starts a row. A block that proves to start inside a quoted cell is parsed again.

mod cells;
mod gather;
mod number;
mod rows;
pub mod write;

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::mem;

use arrow_array::RecordBatch;
use flate2::read::MultiGzDecoder;

pub use cells::{Reading, Spelling};
pub use gather::Gather;
pub use rows::Layout;

use crate::runtime::pool::Workers;

/// Without a limit, a quote that is never closed would make one row of all the rest.
const LONGEST_ROW: usize = 32 << 20;
const BYTES_PER_THREAD: usize = 8 << 20;
const MOST_THREADS: usize = 16;

/// Why the text cannot be read. `byte` is where the row starts in the text, and `row` is its
/// position among the rows.
#[derive(Debug, PartialEq)]
pub enum Fault {
    Unreadable(String),
    NotUtf8,
    MoreCells {
        byte: usize,
    },
    FewerCells {
        byte: usize,
    },
    Quote {
        byte: usize,
    },
    /// `column` is a position in [`Layout::columns`].
    WrongKind {
        row: usize,
        column: usize,
        cell: String,
    },
}

impl Fault {
    /// The same fault, in a block that follows so many bytes and rows.
    fn after(mut self, bytes: usize, rows: usize) -> Self {
        match &mut self {
            Self::MoreCells { byte } | Self::FewerCells { byte } | Self::Quote { byte } => {
                *byte += bytes;
            }
            Self::WrongKind { row, .. } => *row += rows,
            Self::Unreadable(_) | Self::NotUtf8 => {}
        }
        self
    }
}

/// One read of a file, from its first row to its last.
pub struct Scan {
    layout: Layout,
    blocks: Blocks,
    buffers: Vec<Vec<u8>>,
    /// The start of a row that the last block did not end.
    unfinished: Vec<u8>,
    bytes: usize,
    rows: usize,
}

impl Scan {
    /// The rows start after `start` bytes of text.
    pub fn open(file: File, gzipped: bool, start: usize, layout: Layout) -> io::Result<Self> {
        // Each column of each block has a fixed cost, so more columns need longer blocks.
        let size = (layout.columns.len() << 13).clamp(1 << 19, BYTES_PER_THREAD / 2);
        let mut text: Box<dyn Read + Send + Sync> =
            if gzipped { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
        io::copy(&mut text.by_ref().take(start as u64), &mut io::sink())?;
        Ok(Self::new(Blocks { text: BufReader::new(text), size, ended: false }, start, layout))
    }

    fn new(blocks: Blocks, bytes: usize, layout: Layout) -> Self {
        Self { layout, blocks, buffers: Vec::new(), unfinished: Vec::new(), bytes, rows: 0 }
    }

    /// The next few batches, and none after the last. The first call reads only one block, so it
    /// is a quick look at the first rows. Batches do not depend on the number of threads.
    pub fn read(&mut self, workers: &Workers) -> crate::Result<Result<Vec<RecordBatch>, Fault>> {
        let count = workers.count().min(MOST_THREADS) * (BYTES_PER_THREAD / self.blocks.size);
        let mut buffers = mem::take(&mut self.buffers);
        buffers.resize(if buffers.is_empty() { 1 } else { count }, Vec::new());
        // A thread reads, and unzips, its next block while the others parse theirs.
        let jobs = buffers.iter_mut().map(|buffer| self.blocks.next(buffer));
        let parsed = workers.map(jobs, |block| {
            Ok(block.transpose().map(|block| block.map(|block| (block, self.layout.parse(block)))))
        })?;
        let batches = parsed.into_iter().flatten().map(|found| {
            let (block, guess) = found.map_err(|error| Fault::Unreadable(error.to_string()))?;
            self.accept(block, guess).map_err(|fault| fault.after(self.bytes, self.rows))
        });
        let batches: Result<Vec<_>, Fault> = batches.collect();
        self.buffers = buffers;
        Ok(match batches {
            Ok(_) if self.blocks.ended && !self.unfinished.is_empty() => {
                Err(Fault::Quote { byte: self.bytes })
            }
            other => other,
        })
    }

    fn accept(&mut self, block: &[u8], guess: rows::Parsed) -> Result<RecordBatch, Fault> {
        let mut joined = mem::take(&mut self.unfinished);
        let (block, (batch, used)) = if joined.is_empty() {
            (block, guess?)
        } else {
            joined.extend_from_slice(block);
            (&joined[..], self.layout.parse(&joined)?)
        };
        if block.len() - used > LONGEST_ROW {
            return Err(Fault::Quote { byte: used });
        }
        self.unfinished = block[used..].to_vec();
        self.bytes += used;
        self.rows += batch.num_rows();
        Ok(batch)
    }
}

/// Text in runs of whole lines.
struct Blocks {
    text: BufReader<Box<dyn Read + Send + Sync>>,
    size: usize,
    ended: bool,
}

impl Blocks {
    fn next<'a>(&mut self, buffer: &'a mut Vec<u8>) -> io::Result<Option<&'a [u8]>> {
        if self.ended {
            return Ok(None);
        }
        buffer.clear();
        buffer.reserve(self.size + self.size / 8);
        self.text.by_ref().take(self.size as u64).read_to_end(buffer)?;
        let mut rest = self.text.by_ref().bytes();
        while !buffer.last().is_some_and(rows::ends_line) && buffer.len() <= LONGEST_ROW {
            buffer.push(rest.next().transpose()?.unwrap_or(b'\n'));
        }
        self.ended = io::BufRead::fill_buf(&mut self.text)?.is_empty();
        Ok(Some(buffer))
    }
}

#[cfg(test)]
mod tests {
    use arrow_array::cast::AsArray;
    use proptest::prelude::*;

    use super::*;

    fn cells_of(text: &str, size: usize) -> Result<Vec<[String; 2]>, Fault> {
        let layout = Layout {
            sep: b',',
            width: 2,
            spelling: Spelling::new(b'.', &[], false),
            columns: vec![(0, Reading::Cell), (1, Reading::Cell)],
        };
        let text = BufReader::new(Box::new(io::Cursor::new(text.to_owned())) as Box<_>);
        let mut scan = Scan::new(Blocks { text, size, ended: false }, 0, layout);
        let mut rows = Vec::new();
        while !scan.blocks.ended {
            for batch in scan.read(&Workers::default()).unwrap()? {
                let cell = |j: usize, row| batch.column(j).as_string::<i32>().value(row).to_owned();
                rows.extend((0..batch.num_rows()).map(|row| [cell(0, row), cell(1, row)]));
            }
        }
        Ok(rows)
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 64,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn cells_do_not_depend_on_where_blocks_end(
            rows in prop::collection::vec(prop::array::uniform2("[aé,\"\r\n ]{0,6}"), 0..12),
            end in "\n|\r|\r\n|\n\n",
            size in 512..560usize,
        ) {
            let rows = [&rows[..]; 20].concat();
            let quoted = |cell: &String| format!("\"{}\"", cell.replace('"', "\"\""));
            let lines: Vec<_> = rows.iter().map(|[a, b]| quoted(a) + "," + &quoted(b)).collect();
            prop_assert_eq!(cells_of(&lines.join(&end), size), Ok(rows));
        }
    }

    #[test]
    fn a_quote_that_swallows_rows_or_text_is_a_fault() {
        for bad in ["1,\"a\n2,b\n", "1,\"a\n2,\"b\n", "1,\"a\"b\n", "\"\"a\"\",\"b\"\n"] {
            let text = "0,z\n".repeat(500) + bad;
            assert_eq!(cells_of(&text, 512), Err(Fault::Quote { byte: 2000 }), "{bad}");
        }
    }

    #[test]
    fn a_quote_inside_a_plain_cell_is_text() {
        let expected = [["5\" pipe", "a"], ["6\" pipe", "b"]].map(|row| row.map(String::from));
        assert_eq!(cells_of("5\" pipe,\"a\"\n6\" pipe,b", 512), Ok(expected.to_vec()));
    }
}
