//! Batches as lines of CSV or JSON.

use std::io::Write;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, Float64Array, StringArray};
use flate2::Compression;
use flate2::write::GzEncoder;

use super::rows::ends_line;
use crate::runtime::pool::Workers;
use crate::{Error, Result};

const ROWS_PER_PIECE: usize = 1 << 13;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Format {
    Csv { sep: u8, decimal: u8 },
    Json,
}

/// The text of a row, round its cells.
pub struct Template {
    pub format: Format,
    /// For each column, what comes before its cell, and whether its text is already in the format.
    pub columns: Vec<(String, bool)>,
    pub end: String,
}

enum Values<'a> {
    Numbers(&'a Float64Array),
    Text(&'a StringArray),
}

impl Template {
    /// The text of batches whose columns are float64 or strings, in pieces.
    pub fn fill(&self, batches: &[&[ArrayRef]], workers: &Workers) -> Result<Vec<Vec<u8>>> {
        let mut pieces = Vec::new();
        for columns in batches {
            let rows = columns.first().map_or(0, |column| column.len());
            for start in (0..rows).step_by(ROWS_PER_PIECE) {
                let part =
                    |column: &ArrayRef| column.slice(start, ROWS_PER_PIECE.min(rows - start));
                pieces.push(columns.iter().map(part).collect::<Vec<_>>());
            }
        }
        workers.map(pieces.iter(), |columns| self.lines(columns))
    }

    fn lines(&self, arrays: &[ArrayRef]) -> Result<Vec<u8>> {
        let columns = arrays.iter().map(|array| {
            let numbers = array.as_primitive_opt::<Float64Type>().map(Values::Numbers);
            let values = numbers.or_else(|| array.as_string_opt().map(Values::Text));
            values.ok_or_else(|| Error::Data(format!("{} cannot be written", array.data_type())))
        });
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let rows = arrays[0].len();
        let mut out = Vec::new();
        for row in 0..rows {
            if row == 16 {
                out.reserve(out.len() * rows / 14);
            }
            for (values, (before, is_ready)) in columns.iter().zip(&self.columns) {
                out.extend_from_slice(before.as_bytes());
                match values {
                    Values::Numbers(x) if x.is_valid(row) => self.number(x.value(row), &mut out),
                    Values::Text(text) if text.is_valid(row) => match is_ready {
                        true => out.extend_from_slice(text.value(row).as_bytes()),
                        false => self.text(text.value(row), &mut out),
                    },
                    _ => self.number(f64::NAN, &mut out),
                }
            }
            out.extend_from_slice(self.end.as_bytes());
        }
        Ok(out)
    }

    /// The fewest digits that are read back as the same number.
    fn number(&self, x: f64, out: &mut Vec<u8>) {
        let mut buffer = zmij::Buffer::new();
        match self.format {
            Format::Json if !x.is_finite() => out.extend_from_slice(b"null"),
            Format::Csv { .. } if x.is_nan() => {}
            Format::Csv { decimal: b',', .. } => {
                self.text(&buffer.format(x).replace('.', ","), out)
            }
            _ => out.extend_from_slice(buffer.format(x).as_bytes()),
        }
    }

    fn text(&self, text: &str, out: &mut Vec<u8>) {
        let Format::Csv { sep, .. } = self.format else {
            return serde_json::to_writer(out, text).expect("a vector takes any text");
        };
        if text.bytes().any(|byte| byte == sep || byte == b'"' || ends_line(&byte)) {
            out.push(b'"');
            out.extend_from_slice(text.replace('"', "\"\"").as_bytes());
            out.push(b'"');
        } else {
            out.extend_from_slice(text.as_bytes());
        }
    }
}

/// Each piece as a gzip member. End to end, they are one gzip file.
pub fn gzip(pieces: &[&[u8]], workers: &Workers) -> Result<Vec<Vec<u8>>> {
    workers.map(pieces.iter(), |piece| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::new(2));
        let zipped = encoder.write_all(piece).and_then(|()| encoder.finish());
        zipped.map_err(|error| Error::Data(error.to_string()))
    })
}
