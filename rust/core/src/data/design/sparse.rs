//! Compressed sparse rows, borrowed.

use std::ops::Range;

use crate::linalg::simd::prefetch;
use crate::linalg::sparse_sum;
use crate::{Error, Result, vectorized};

const AHEAD: usize = 512;

/// A row's entries may be in any order, and repeated ones add up.
#[derive(Debug, Clone)]
pub struct Sparse<'a> {
    starts: Vec<usize>,
    columns: &'a [u32],
    values: &'a [f64],
    width: usize,
}

impl<'a> Sparse<'a> {
    /// Row `i` has the entries `starts[i]..starts[i + 1]` of `columns` and `values`.
    pub fn new(
        starts: Vec<usize>,
        columns: &'a [u32],
        values: &'a [f64],
        width: usize,
    ) -> Result<Self> {
        let stored = columns.len().min(values.len());
        let highest = vectorized!(columns.iter().fold(0, |highest, &column| column.max(highest)));
        let in_range = columns.is_empty() || (highest as usize) < width;
        if !(in_range && starts.is_sorted() && starts.last().is_some_and(|&end| end <= stored)) {
            return Err(Error::Data("the sparse matrix's indices point outside it".into()));
        }
        Ok(Self { starts, columns, values, width })
    }

    pub fn rows(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn entries(&self) -> usize {
        self.values.len()
    }

    /// A row's columns and values.
    #[inline(always)]
    pub fn row(&self, row: usize) -> impl Iterator<Item = (usize, f64)> + Clone {
        let entries = self.starts[row]..self.starts[row + 1];
        let columns = self.columns[entries.clone()].iter().map(|&column| column as usize);
        columns.zip(self.values[entries].iter().copied())
    }

    /// Asks for the entries that lie this far beyond a row's.
    #[inline(always)]
    fn prefetch(&self, row: usize, ahead: usize) {
        for at in (self.starts[row] + ahead..self.starts[row + 1] + ahead).step_by(16) {
            prefetch(self.columns.as_ptr().wrapping_add(at));
            prefetch(self.values.as_ptr().wrapping_add(at));
            prefetch(self.values.as_ptr().wrapping_add(at + 8));
        }
    }

    /// `out += X coefficients`.
    pub fn add_product(&self, rows: Range<usize>, coefficients: &[f64], out: &mut [f64]) {
        for (row, out) in rows.zip(out) {
            self.prefetch(row, AHEAD);
            let entries = self.starts[row]..self.starts[row + 1];
            let (columns, values) = (&self.columns[entries.clone()], &self.values[entries]);
            *out += sparse_sum(columns, values, |column, value| value * coefficients[column]);
        }
    }

    /// `out += X' weights`, over the rows whose weight is not 0.
    pub fn add_transposed(&self, rows: Range<usize>, weights: &[f64], out: &mut [f64]) {
        for (row, &weight) in rows.zip(weights).filter(|(_, weight)| **weight != 0.0) {
            self.row(row).for_each(|(column, value)| out[column] += value * weight);
        }
    }
}
