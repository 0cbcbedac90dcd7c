//! Cells as values.

use std::sync::Arc;

use arrow_array::builder::{BinaryBuilder, BooleanBuilder};
use arrow_array::{ArrayRef, Float64Array, StringArray};
use serde::Deserialize;

use super::number::{self, MARGIN};

/// What to make of a column's cells.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reading {
    /// NaN where it is missing.
    Number,
    /// TRUE or FALSE in any case, or 1 or 0.
    Logical,
    /// Those words alone.
    TrueOrFalse,
    Text,
    /// The cell as it is, even if that marks a missing value.
    Cell,
    /// The text of the whole row, without its line end.
    Line,
    /// Not a value for each row, but four: the first cell that is a number, the first that is TRUE
    /// or FALSE, the first number with commas, and the first of any other text. Other
    /// readings cannot be mixed with this one.
    Examples,
}

/// How a file writes its values.
pub struct Spelling {
    decimal: u8,
    missing: Vec<Vec<u8>>,
    /// By first byte, a bit for each length that a marker has, which clears most cells at once.
    marker_lengths: [u64; 256],
    /// Whether something like -99 marks a missing value.
    has_numeric_marker: bool,
    spaced: bool,
}

impl Spelling {
    /// If `spaced`, the spaces that start a cell belong to the separator, as in `a, b, c`.
    pub fn new(decimal: u8, missing: &[String], spaced: bool) -> Self {
        let missing: Vec<Vec<u8>> = missing.iter().map(|marker| marker.clone().into()).collect();
        let mut marker_lengths = [0; 256];
        for marker in missing.iter().filter(|marker| !marker.is_empty()) {
            marker_lengths[usize::from(marker[0])] |= 1 << (marker.len() % 64);
        }
        let is_numeric =
            |marker: &Vec<u8>| number::parse(marker, decimal).is_some_and(|x| !x.is_nan());
        let has_numeric_marker = missing.iter().any(is_numeric);
        Self { decimal, missing, marker_lengths, has_numeric_marker, spaced }
    }

    /// A cell without its outer spaces, unless it is missing.
    #[inline(always)]
    fn filled<'a>(&self, cell: &'a [u8]) -> Option<&'a [u8]> {
        let cell = self.text(cell).trim_ascii();
        let is_like_marker =
            self.marker_lengths[usize::from(*cell.first()?)] >> (cell.len() % 64) & 1;
        (is_like_marker == 0 || !self.missing.iter().any(|marker| marker == cell)).then_some(cell)
    }

    #[inline(always)]
    fn text<'a>(&self, cell: &'a [u8]) -> &'a [u8] {
        if !self.spaced {
            return cell;
        }
        match cell.trim_ascii_start() {
            // The space kept these quotes from the reader.
            [b'"', inner @ .., b'"'] if cell[0] == b' ' => inner,
            trimmed => trimmed,
        }
    }

    #[inline(always)]
    fn number(&self, padded: &[u8]) -> Option<f64> {
        let cell = &padded[MARGIN..];
        // Markers are rarely numbers, so most cells need not be compared with them.
        if !self.has_numeric_marker {
            if let Some(x) = number::parse_short(padded, self.decimal) {
                return Some(x);
            } else if let Some(x) = number::parse(cell, self.decimal) {
                return Some(x);
            }
        }
        self.filled(cell).map_or(Some(f64::NAN), |cell| number::parse(cell, self.decimal))
    }
}

fn truth(cell: &[u8]) -> Option<bool> {
    let is_true = cell.eq_ignore_ascii_case(b"true");
    (is_true || cell.eq_ignore_ascii_case(b"false")).then_some(is_true)
}

/// A column that is being read.
pub enum Builder {
    Number(Vec<f64>),
    Logical { values: BooleanBuilder, takes_digits: bool },
    Text(BinaryBuilder),
    Cell(BinaryBuilder),
    Line(BinaryBuilder),
    Examples([Option<String>; 4]),
}

impl Builder {
    /// For about so many rows, in a block of so many bytes.
    pub fn new(reading: Reading, rows: usize, bytes: usize) -> Self {
        match reading {
            Reading::Number => Self::Number(Vec::with_capacity(rows + 1)),
            Reading::Logical | Reading::TrueOrFalse => Self::Logical {
                values: BooleanBuilder::with_capacity(rows),
                takes_digits: reading == Reading::Logical,
            },
            Reading::Text => Self::Text(BinaryBuilder::with_capacity(rows + 1, 4 * rows)),
            Reading::Cell => Self::Cell(BinaryBuilder::with_capacity(rows + 1, 4 * rows)),
            Reading::Line => Self::Line(BinaryBuilder::with_capacity(rows + 1, bytes)),
            Reading::Examples => Self::Examples(Default::default()),
        }
    }

    /// Adds the cells, each after its margin, of these lines. An error is the position of the
    /// first that is not of the column's kind.
    pub fn extend<'a>(
        &mut self,
        padded: impl Iterator<Item = &'a [u8]>,
        lines: &[&[u8]],
        spelling: &Spelling,
    ) -> Result<(), usize> {
        let cells = padded.enumerate().map(|(row, padded)| (row, padded, &padded[MARGIN..]));
        match self {
            Self::Number(values) => {
                let start = values.len();
                values.resize(start + lines.len(), 0.0);
                for ((row, padded, _), x) in cells.zip(&mut values[start..]) {
                    *x = spelling.number(padded).ok_or(row)?;
                }
            }
            Self::Logical { values, takes_digits } => {
                for (row, padded, cell) in cells {
                    let digit = || {
                        let x = spelling.number(padded).filter(|_| *takes_digits)?;
                        (x == 0.0 || x == 1.0).then_some(x == 1.0)
                    };
                    let value =
                        spelling.filled(cell).map(|cell| truth(cell).or_else(digit).ok_or(row));
                    values.append_option(value.transpose()?);
                }
            }
            Self::Text(values) => values
                .extend(cells.map(|(.., cell)| spelling.filled(cell).map(|_| spelling.text(cell)))),
            Self::Cell(values) => {
                values.extend(cells.map(|(.., cell)| (!cell.is_empty()).then_some(cell)));
            }
            Self::Line(values) => values.extend(lines.iter().map(Some)),
            // After any other text, the column is text whatever else it holds.
            Self::Examples([.., Some(_)]) => {}
            Self::Examples(examples) => {
                for (_, padded, cell) in cells {
                    let Some(cell) = spelling.filled(cell) else { continue };
                    let sort = match cell {
                        _ if spelling.number(padded).is_some() => 0,
                        _ if truth(cell).is_some() => 1,
                        _ if number::has_commas(cell) => 2,
                        _ => 3,
                    };
                    examples[sort].get_or_insert_with(|| String::from_utf8_lossy(cell).into());
                }
            }
        }
        Ok(())
    }

    pub fn finish(self) -> ArrayRef {
        match self {
            Self::Number(values) => Arc::new(Float64Array::from(values)),
            Self::Logical { mut values, .. } => Arc::new(values.finish()),
            Self::Text(mut values) | Self::Cell(mut values) | Self::Line(mut values) => {
                let text = StringArray::try_from_binary(values.finish());
                Arc::new(text.expect("a block is UTF-8, and is cut only at ASCII characters"))
            }
            Self::Examples(examples) => Arc::new(StringArray::from_iter(examples)),
        }
    }
}
