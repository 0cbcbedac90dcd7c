//! The Cholesky factor of a [`Gram`], which is stored by slot and factorised by working column.

use super::gram::Place;
use super::{Basis, Gram};
use crate::Result;
use crate::linalg::Symmetric;
use crate::linalg::cholesky::{Cholesky, Diagonal};

/// A [`Gram`] as a matrix of the working columns.
pub(crate) struct ByColumn<'a> {
    gram: &'a Gram,
    basis: &'a Basis,
    places: Vec<Place>,
    widest_factor: std::ops::Range<usize>,
}

impl<'a> ByColumn<'a> {
    pub fn new(gram: &'a Gram, basis: &'a Basis) -> Self {
        Self {
            gram,
            basis,
            places: Place::of_columns(basis),
            widest_factor: basis.layout().largest_factor(),
        }
    }
}

impl Symmetric for ByColumn<'_> {
    fn width(&self) -> usize {
        self.basis.width()
    }

    fn diagonal(&self, column: usize) -> f64 {
        self.gram.diagonal(self.basis.working_slot(column))
    }

    #[inline(always)]
    fn entry(&self, i: usize, j: usize) -> f64 {
        self.gram.entry(self.places[i], self.places[j])
    }

    fn is_in_diagonal_block(&self, column: usize) -> bool {
        self.widest_factor.contains(&self.basis.working_slot(column))
    }
}

impl Cholesky {
    /// Of the Gram's part for these working `columns`, which are in ascending order.
    pub fn new(
        gram: &Gram,
        basis: &Basis,
        columns: &[usize],
        changes: Diagonal,
        threads: Option<usize>,
    ) -> Result<Self> {
        Self::of(&ByColumn::new(gram, basis), columns, changes, threads)
    }
}
