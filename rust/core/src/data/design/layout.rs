//! Where each column's numbers lie in the vectors that passes take and give.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// A design's shape, without its rows.
///
/// Passes order their vectors by storage, not by formula. These *slots* are: every level of every
/// factor, references too; then the sparse columns; then the dense ones, the intercept first.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    intercept: bool,
    runs: Vec<Run>,
    factors: Vec<Range<usize>>,
    sparse: usize,
    dense: usize,
}

/// Neighbouring columns of one storage.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
enum Run {
    /// Counted from the first dense slot.
    Dense(Range<usize>),
    Indexed(Range<usize>),
}

impl Layout {
    pub(super) fn new(intercept: bool) -> Self {
        let mut layout = Self { intercept, runs: vec![], factors: vec![], sparse: 0, dense: 0 };
        layout.push_dense(usize::from(intercept));
        layout
    }

    pub(super) fn push_dense(&mut self, width: usize) {
        self.runs.push(Run::Dense(self.dense..self.dense + width));
        self.dense += width;
    }

    pub(super) fn push_factor(&mut self, levels: usize, has_reference: bool) -> Result<()> {
        Self::refuse_mixture(self.sparse > 0)?;
        let slots = self.first_dense()..self.first_dense() + levels;
        self.runs.push(Run::Indexed(slots.start + usize::from(has_reference)..slots.end));
        self.factors.push(slots);
        Ok(())
    }

    pub(super) fn push_sparse(&mut self, width: usize) -> Result<()> {
        Self::refuse_mixture(self.first_dense() > 0)?;
        self.runs.push(Run::Indexed(0..width));
        self.sparse = width;
        Ok(())
    }

    /// Moves each column to its place. `places` is a permutation that keeps dense columns in order.
    pub(super) fn arrange(&mut self, places: &[usize]) {
        if places.is_sorted() {
            return;
        }
        let first_dense = self.first_dense();
        let mut runs = vec![Run::Dense(0..0); places.len()];
        for (&place, slot) in places.iter().zip(self.column_slots()) {
            runs[place] = match slot.checked_sub(first_dense) {
                Some(dense) => Run::Dense(dense..dense + 1),
                None => Run::Indexed(slot..slot + 1),
            };
        }
        self.runs = runs;
    }

    fn refuse_mixture(mixed: bool) -> Result<()> {
        match mixed {
            true => Err(Error::Data("a sparse block can be combined only with dense ones".into())),
            false => Ok(()),
        }
    }

    pub fn has_intercept(&self) -> bool {
        self.intercept
    }

    pub fn width(&self) -> usize {
        self.runs.iter().map(|(Run::Dense(run) | Run::Indexed(run))| run.len()).sum()
    }

    /// Each factor's slots.
    pub fn factors(&self) -> &[Range<usize>] {
        &self.factors
    }

    /// The slots of the largest factor.
    pub fn largest_factor(&self) -> Range<usize> {
        self.factors.iter().max_by_key(|slots| slots.len()).cloned().unwrap_or_default()
    }

    pub fn sparse_width(&self) -> usize {
        self.sparse
    }

    pub fn dense_width(&self) -> usize {
        self.dense
    }

    pub fn first_dense(&self) -> usize {
        self.factors.last().map_or(self.sparse, |slots| slots.end)
    }

    pub fn slots(&self) -> usize {
        self.first_dense() + self.dense
    }

    /// The slot of each column.
    pub fn column_slots(&self) -> Vec<usize> {
        let first_dense = self.first_dense();
        let slots = self.runs.iter().flat_map(|run| match run {
            Run::Dense(run) => first_dense + run.start..first_dense + run.end,
            Run::Indexed(run) => run.clone(),
        });
        slots.collect()
    }
}
