//! The Cholesky factor of a [`Gram`], which is stored by slot and factorised by working column.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, Par};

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

    /// The inverse as a square with a line for each slot, as passes take it. No row has two levels
    /// of one factor, so the largest factor's entries for such pairs are left at 0.
    pub fn inverse_by_slot(&self, basis: &Basis) -> Result<Vec<f64>> {
        let (slots, levels) = (basis.slots(), basis.layout().largest_factor());
        let (shared, own) = self.split_inverse(slots, |column| basis.working_slot(column))?;
        let mut inverse = memory::zeros(slots * slots)?;
        let mut square = MatMut::from_column_major_slice_mut(&mut inverse, slots, slots);
        for others in [0..levels.start, levels.end..slots] {
            for (down, across) in [(0..slots, others.clone()), (others, levels.clone())] {
                let (left, right) = (shared.get(.., down.clone()), shared.get(.., across.clone()));
                let to = square.as_mut().get_mut(down, across);
                matmul(to, Accum::Replace, left.transpose(), right, 1.0, Par::Seq);
            }
        }
        for slot in levels {
            square[(slot, slot)] = own[slot] + shared.col(slot).squared_norm_l2();
        }
        Ok(inverse)
    }
}
