//! A copy of the design by columns. Factors and sparse columns stay sparse.

use std::ops::Range;

use crate::linalg::simd::linear::PADDING;
use crate::linalg::simd::{Aligned, Strided};
use crate::linalg::{add_scaled, dot, sparse_sum, triple_dot};
use crate::pass::{Basis, Memory, Tile};
use crate::runtime::chunks::{Chunks, Cost};
use crate::runtime::memory;
use crate::runtime::scatter::Scattered;
use crate::{Error, Result, vectorized};

const ROWS_AT_A_TIME: usize = 256;
const COLUMNS_AT_A_TIME: usize = 128;

pub(super) struct Store<'s> {
    basis: &'s Basis,
    /// With the padding.
    pub rows: usize,
    dense: Aligned,
    /// Where each slot that is not dense has its entries.
    starts: Vec<usize>,
    entry_rows: Vec<u32>,
    entry_values: Vec<f64>,
}

#[derive(Clone, Copy)]
pub(super) enum Column<'a> {
    Dense(&'a [f64]),
    Sparse(&'a [u32], &'a [f64]),
}

impl Column<'_> {
    pub fn entries(self) -> usize {
        let (Self::Dense(values) | Self::Sparse(_, values)) = self;
        values.len()
    }

    /// About how long it takes to read, in units of one sparse entry.
    pub fn cost(self) -> usize {
        6 + if matches!(self, Self::Dense(_)) { self.entries() / 4 } else { self.entries() }
    }

    /// Calls `visit` with the row and the value of each entry.
    #[inline(always)]
    pub fn for_each(self, mut visit: impl FnMut(usize, f64)) {
        match self {
            Self::Dense(values) => values.iter().enumerate().for_each(|(row, &x)| visit(row, x)),
            Self::Sparse(rows, values) => {
                let values = &values[..rows.len()];
                for (entry, &row) in rows.iter().enumerate() {
                    visit(row as usize, values[entry]);
                }
            }
        }
    }

    #[inline(always)]
    pub fn dot(self, by_row: &[f64]) -> f64 {
        match self {
            Self::Dense(values) => dot(values, by_row),
            Self::Sparse(rows, values) => sparse_sum(rows, values, |row, x| x * by_row[row]),
        }
    }

    /// `Σ x · weights · by_row`.
    #[inline(always)]
    pub fn weighted_dot(self, weights: &[f64], by_row: &[f64]) -> f64 {
        let weights = &weights[..by_row.len()];
        match self {
            Self::Dense(values) => triple_dot(values, weights, by_row),
            Self::Sparse(rows, values) => {
                sparse_sum(rows, values, |row, x| x * weights[row] * by_row[row])
            }
        }
    }

    /// `Σ x² · weights`.
    #[inline(always)]
    pub fn weighted_square(self, weights: &[f64]) -> f64 {
        match self {
            Self::Dense(values) => triple_dot(values, values, weights),
            Self::Sparse(rows, values) => sparse_sum(rows, values, |row, x| x * x * weights[row]),
        }
    }

    /// `by_row += amount · x`.
    #[inline(always)]
    pub fn add_to(self, amount: f64, by_row: &mut [f64]) {
        match self {
            Self::Dense(values) => vectorized!(add_scaled(by_row, amount, values)),
            sparse => sparse.for_each(|row, x| by_row[row] += amount * x),
        }
    }

    /// [`Column::add_to`] for a `run` of the rows that starts at `first`.
    #[inline(always)]
    pub fn add_to_run(self, amount: f64, first: usize, run: &mut [f64]) {
        match self {
            Self::Dense(values) => Column::Dense(&values[first..][..run.len()]).add_to(amount, run),
            Self::Sparse(rows, values) => {
                let start = if first == 0 {
                    0
                } else {
                    rows.partition_point(|&row| (row as usize) < first)
                };
                for (&row, x) in rows[start..].iter().zip(&values[start..]) {
                    let Some(to) = run.get_mut(row as usize - first) else { break };
                    *to += amount * x;
                }
            }
        }
    }

    /// `by_row += amount · x · weights`.
    #[inline(always)]
    pub fn add_weighted_to(self, amount: f64, weights: &[f64], by_row: &mut [f64]) {
        match self {
            Self::Dense(x) => {
                vectorized!(for ((to, x), w) in by_row.iter_mut().zip(x).zip(weights) {
                    *to += amount * x * w;
                })
            }
            sparse => sparse.for_each(|row, x| by_row[row] += amount * x * weights[row]),
        }
    }
}

impl<'s> Store<'s> {
    /// Rows of weight 0 are stored as 0.
    pub fn new(source: &Memory, basis: &'s Basis) -> Result<Self> {
        let weights = &padded_weights(source)?;
        if u32::try_from(weights.len()).is_err() {
            return Err(Error::Data("a wide lasso is limited to 4 billion rows".into()));
        }
        let (starts, entry_rows, entry_values) = sparse_columns(source, basis, weights)?;
        let dense = dense_columns(source, basis, weights)?;
        Ok(Self { basis, rows: weights.len(), dense, starts, entry_rows, entry_values })
    }

    pub fn width(&self) -> usize {
        self.basis.width()
    }

    /// A coefficient's column, and where its equation starts among the lines of all the equations.
    #[inline(always)]
    pub fn locate(&self, position: usize) -> (Column<'_>, usize) {
        match position < self.width() {
            true => (self.column(position), 0),
            false => (self.column(position % self.width()), position / self.width() * self.rows),
        }
    }

    #[inline(always)]
    pub fn column(&self, column: usize) -> Column<'_> {
        let slot = self.basis.working_slot(column);
        match slot.checked_sub(self.starts.len() - 1) {
            Some(place) => Column::Dense(&self.dense[place * self.rows..][..self.rows]),
            None => {
                let entries = self.starts[slot]..self.starts[slot + 1];
                Column::Sparse(&self.entry_rows[entries.clone()], &self.entry_values[entries])
            }
        }
    }
}

/// Each row's weight, and 0 for the padding.
pub(super) fn padded_weights(source: &Memory) -> Result<Vec<f64>> {
    let (count, weights) = (source.observations.design.rows(), source.observations.weights);
    let weight = |row: usize| if row < count { weights.map_or(1.0, |all| all[row]) } else { 0.0 };
    memory::collect((0..count.next_multiple_of(PADDING)).map(weight))
}

/// Where each slot that is not dense starts, and the entries' rows and values.
fn sparse_columns(
    source: &Memory,
    basis: &Basis,
    weights: &[f64],
) -> Result<(Vec<usize>, Vec<u32>, Vec<f64>)> {
    let (design, workers) = (source.observations.design, source.workers);
    let (rows, slots) = (design.rows(), basis.layout().first_dense());
    let entries =
        rows * design.factors.len() + design.sparse.as_ref().map_or(0, |own| own.entries());
    let cost = Cost { cycles: 40.0 * entries as f64, sum: slots, room: entries as f64 / 2.0 };
    let chunks = Chunks::new(rows, cost).one_each(workers);
    let mut tile = Tile::new(source.observations, basis);
    tile.rows = 0..rows;
    let counted = |rows: Range<usize>| rows.filter(|&row| weights[row] != 0.0);
    let mut nexts = workers.map(chunks.ranges(), |rows| {
        let mut counts: Vec<usize> = memory::zeros(slots)?;
        counted(rows).for_each(|row| tile.indexed_entries(row, |slot, _| counts[slot] += 1));
        Ok(counts)
    })?;
    let (mut starts, mut end) = (memory::zeros(slots + 1)?, 0);
    for slot in 0..slots {
        nexts.iter_mut().for_each(|own| end += std::mem::replace(&mut own[slot], end));
        starts[slot + 1] = end;
    }
    let (mut entry_rows, mut entry_values) = (workers.filled(0, end)?, workers.filled(0.0, end)?);
    let to = (Scattered::indices(&mut entry_rows), Scattered::floats(&mut entry_values));
    workers.map(chunks.ranges().zip(nexts), |(rows, mut next)| {
        for row in counted(rows) {
            if row.is_multiple_of(16 * ROWS_AT_A_TIME) {
                workers.checkpoint()?;
            }
            tile.indexed_entries(row, |slot, value| {
                to.0.set(next[slot], row as u32);
                to.1.set(next[slot], value);
                next[slot] += 1;
            });
        }
        Ok(())
    })?;
    Ok((starts, entry_rows, entry_values))
}

/// The dense working columns, one after another.
fn dense_columns(source: &Memory, basis: &Basis, weights: &[f64]) -> Result<Aligned> {
    let (design, rows) = (source.observations.design, weights.len());
    memory::require::<f64>(basis.dense_width() * rows)?;
    let mut dense = Aligned::zeros(basis.dense_width() * rows);
    let mut place = usize::from(basis.layout().has_intercept());
    let (ones, mut rest) = dense.split_at_mut(place * rows);
    ones.fill(1.0);
    let mut jobs = vec![];
    for block in &design.dense {
        for first in (0..block.width()).step_by(COLUMNS_AT_A_TIME) {
            let part = block.part(first..block.width().min(first + COLUMNS_AT_A_TIME));
            let by = &basis.standardisation[place + first..][..part.width()];
            jobs.push((part, by, rest.split_off_mut(..by.len() * rows).unwrap_or_default()));
        }
        place += block.width();
    }
    source.workers.map(jobs.into_iter(), |(part, by, to)| {
        let mut scratch = Aligned::default();
        for start in (0..design.rows()).step_by(ROWS_AT_A_TIME) {
            source.workers.checkpoint()?;
            let to = Strided { values: &mut to[start..], stride: rows };
            part.load(start..design.rows().min(start + ROWS_AT_A_TIME), by, to, &mut scratch);
        }
        Ok(())
    })?;
    for place in place..basis.dense_width() {
        let centred =
            source.map(basis, |tile, _, to| to.copy_from_slice(tile.dense().0.column(place)))?;
        dense[place * rows..][..centred.len()].copy_from_slice(&centred);
    }
    let left_out: Vec<usize> = (0..rows).filter(|&row| weights[row] == 0.0).collect();
    for column in dense.chunks_exact_mut(rows) {
        left_out.iter().for_each(|&row| column[row] = 0.0);
    }
    Ok(dense)
}
