//! The Cholesky factor of a [`Gram`], which is stored by slot and factorised by working column.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, Par};

use super::gram::Place;
use super::{Basis, Gram};
use crate::Result;
use crate::linalg::Symmetric;
use crate::linalg::cholesky::{Cholesky, Diagonal};
use crate::runtime::memory;

/// A [`Gram`] as a matrix of the working columns.
pub(crate) struct ByColumn<'a> {
    gram: &'a Gram,
    basis: &'a Basis,
    places: Vec<Place>,
    widest_factor: std::ops::Range<usize>,
}

impl<'a> ByColumn<'a> {
    pub fn new(gram: &'a Gram, basis: &'a Basis) -> Self {
        let widest = basis.layout().factors().iter().max_by_key(|slots| slots.len());
        Self {
            gram,
            basis,
            places: Place::of_columns(basis),
            widest_factor: widest.cloned().unwrap_or_default(),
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

    /// The inverse as a square with a line for each slot, as passes take it.
    pub fn inverse_by_slot(&self, basis: &Basis) -> Result<Vec<f64>> {
        let (by_slot, slots) =
            (root_by_slot(&self.inverse_root()?, self.rank(), basis)?, basis.slots());
        let mut inverse = memory::zeros(slots * slots)?;
        let to = MatMut::from_column_major_slice_mut(&mut inverse, slots, slots);
        // The axes that belong to one level each add only to the diagonal.
        let (own, shared) = by_slot.split_at_row(self.lead());
        matmul(to, Accum::Replace, shared.transpose(), shared, 1.0, Par::Seq);
        for (slot, axes) in own.col_iter().enumerate() {
            inverse[slot * (slots + 1)] += axes.squared_norm_l2();
        }
        Ok(inverse)
    }
}

/// The transpose of a root that has `rank` numbers for each working column, with a column for each
/// slot.
pub(crate) fn root_by_slot(root: &[f64], rank: usize, basis: &Basis) -> Result<Mat<f64>> {
    let mut by_slot = memory::matrix(rank, basis.slots())?;
    for (column, line) in root.chunks_exact(rank.max(1)).enumerate() {
        by_slot.col_as_slice_mut(basis.working_slot(column)).copy_from_slice(line);
    }
    Ok(by_slot)
}
