//! The outcomes and the fixed effects' design, copied into the order of the groups.

use std::ops::Range;

use super::lines::Line;
use crate::Result;
use crate::data::design::Factor;
use crate::linalg::simd::linear::Columns;
use crate::linalg::simd::{Aligned, Level, prefetch};
use crate::pass::{Basis, Observations, Scratch, Tile};
use crate::runtime::chunks::{Chunks, Cost, split};
use crate::runtime::memory;
use crate::runtime::pool::Workers;

/// The response, the weight and the offset come first in a record.
const OUTCOMES: usize = 3;
/// Records are read in no order, so each is asked for this many rows before it is needed.
const ROWS_AHEAD: usize = 24;

/// Every row as one record, so that taking rows in another order reads little memory.
///
/// A record has the outcomes, the dense working columns, and each factor's slot and value.
pub struct Records {
    values: Vec<f64>,
    dense_width: usize,
    first_dense: usize,
    len: usize,
}

impl Records {
    /// The offsets include the linear predictor of `coefficients`, which are by slot.
    pub fn new(
        observations: Observations,
        basis: &Basis,
        coefficients: &[f64],
        workers: &Workers,
    ) -> Result<Self> {
        let (rows, dense_width) = (observations.design.rows(), basis.dense_width());
        let len = OUTCOMES + dense_width + 2 * observations.design.factors.len();
        let mut values = workers.filled(0.0, rows.saturating_mul(len))?;
        let chunks = Chunks::new(rows, Cost { cycles: (3 * rows * len) as f64, ..Cost::default() });
        let shares = split(&mut values, chunks.ranges().map(|rows| rows.len() * len));
        workers.map(chunks.ranges().zip(shares), |(rows, share)| {
            let (mut tile, mut scratch) = (Tile::new(observations, basis), Scratch::default());
            let mut start = rows.start;
            for records in share.chunks_mut(Tile::capacity(basis) * len) {
                let rows = start..start + records.len() / len;
                start = rows.end;
                tile.load(basis, rows, 0..0, true, &mut scratch);
                let ([offset], _) = scratch.lines(tile.len());
                tile.linear_predictor(coefficients, offset);
                write_records(&tile, offset, records, len);
            }
            Ok(())
        })?;
        Ok(Self { values, dense_width, first_dense: basis.layout().first_dense(), len })
    }

    /// These rows, in lines that are padded with zeros to `padded` entries.
    pub fn take(&self, rows: &[u32], padded: usize) -> Result<FixedRows> {
        memory::require::<f64>(2 * padded * self.len)?;
        let mut lines = Aligned::zeros(padded * self.len);
        let record = |row: u32| &self.values[row as usize * self.len..][..self.len];
        let to: &mut [f64] = &mut lines;
        for (position, &row) in rows.iter().enumerate() {
            if let Some(&later) = rows.get(position + ROWS_AHEAD) {
                let ends = record(later).as_ptr_range();
                [ends.start, ends.end.wrapping_sub(1)].into_iter().for_each(prefetch);
            }
            for (line, &value) in record(row).iter().enumerate() {
                to[line * padded + position] = value;
            }
        }
        let indexed = lines[(OUTCOMES + self.dense_width) * padded..].chunks_exact(2 * padded);
        let factors = indexed.map(|pair| {
            let (slots, values) = pair.split_at(padded);
            let slots: Vec<u32> = slots.iter().map(|&slot| slot as u32).collect();
            Factor::new(slots, self.first_dense, false)?.times(values.to_vec())
        });
        let factors = factors.collect::<Result<_>>()?;
        Ok(FixedRows { lines, padded, factors, first_dense: self.first_dense })
    }
}

fn write_records(tile: &Tile, offset: &[f64], records: &mut [f64], len: usize) {
    let (dense, width) = tile.dense();
    let outcomes = [tile.y(), tile.weights(), offset];
    let lines: Vec<_> = outcomes.into_iter().chain((0..width).map(|j| dense.column(j))).collect();
    for (row, record) in records.chunks_exact_mut(len).enumerate() {
        if tile.weights()[row] == 0.0 {
            continue;
        }
        for (at, line) in lines.iter().enumerate() {
            record[at] = line[row];
        }
        let mut at = lines.len();
        tile.indexed_entries(row, |slot, value| {
            record[at..at + 2].copy_from_slice(&[slot as f64, value]);
            at += 2;
        });
    }
}

/// One part's outcomes and fixed effects' design.
pub struct FixedRows {
    lines: Aligned,
    padded: usize,
    factors: Vec<Factor>,
    first_dense: usize,
}

impl FixedRows {
    pub fn y(&self) -> &[f64] {
        &self.lines[..self.padded]
    }

    pub fn weights(&self) -> &[f64] {
        &self.lines[self.padded..][..self.padded]
    }

    pub fn offset(&self) -> &[f64] {
        &self.lines[2 * self.padded..][..self.padded]
    }

    /// `X by_slot`.
    pub fn product(&self, by_slot: &[f64]) -> Line {
        let dense = &by_slot[self.first_dense..];
        let used = dense.iter().rposition(|&value| value != 0.0).map_or(0, |last| last + 1);
        let mut out = vec![0.0; self.padded];
        Level::current().combine(self.dense(), &dense[..used], &mut out);
        self.factors.iter().for_each(|factor| factor.add_product(self.rows(), by_slot, &mut out));
        out
    }

    /// `by_slot += X' values`.
    pub fn add_transposed(&self, values: &[f64], by_slot: &mut [f64]) {
        Level::current().add_dots(self.dense(), values, &mut by_slot[self.first_dense..]);
        self.factors.iter().for_each(|factor| factor.add_transposed(self.rows(), values, by_slot));
    }

    fn rows(&self) -> Range<usize> {
        0..self.padded
    }

    fn dense(&self) -> Columns<'_> {
        let values = &self.lines[OUTCOMES * self.padded..];
        Columns { values, stride: self.padded, rows: self.padded }
    }
}
