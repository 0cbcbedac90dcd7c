//! A few hundred rows in cache, and the products that passes take of them.

use std::ops::Range;

use super::response::{Response, clear_unweighted};
use super::{Basis, Observations};
use crate::data::design::{Factor, Sparse};
use crate::family::{Family, Outcomes};
use crate::linalg::add_to;
use crate::linalg::simd::linear::{Columns, PADDING};
use crate::linalg::simd::{Aligned, Level, Strided};
use crate::vectorized;

/// Working memory that a thread keeps from tile to tile.
#[derive(Default)]
pub(crate) struct Scratch {
    lines: Aligned,
    pub panel: Aligned,
}

impl Scratch {
    /// `N` vectors of `len` numbers each, and the rest of the scratch.
    pub fn lines<const N: usize>(&mut self, len: usize) -> ([&mut [f64]; N], &mut Aligned) {
        self.blocks([1; N], len)
    }

    /// `N` blocks of these numbers of lines, and the rest of the scratch.
    pub fn blocks<const N: usize>(
        &mut self,
        lines: [usize; N],
        len: usize,
    ) -> ([&mut [f64]; N], &mut Aligned) {
        let mut rest = self.lines.first(lines.iter().sum::<usize>() * len);
        (lines.map(|lines| rest.split_off_mut(..lines * len).unwrap_or_default()), &mut self.panel)
    }
}

/// Neighbouring rows. Dense columns are copied, as working columns; the rest are read in place.
///
/// A row that does not count, the padding included, has weight 0 and nothing that is not finite.
pub(crate) struct Tile<'a> {
    pub observations: Observations<'a>,
    pub family: Family,
    pub rows: Range<usize>,
    /// The rows of the next tile.
    pub upcoming: Range<usize>,
    pub(super) first_dense: usize,
    pub(super) dense_width: usize,
    stride: usize,
    dense: Aligned,
    response: Response,
}

impl<'a> Tile<'a> {
    /// Enough rows to repay each kernel's overhead, few enough to stay in the L2 cache.
    pub fn capacity(basis: &Basis) -> usize {
        if basis.dense_width() + 2 * basis.layout().factors().len() > 16 { 256 } else { 512 }
    }

    pub fn new(observations: Observations<'a>, basis: &Basis) -> Self {
        // The extra line keeps the columns from competing for the same sets of the cache.
        let stride =
            Self::capacity(basis).min(observations.design.rows().next_multiple_of(PADDING)) + 8;
        Self {
            observations,
            family: basis.family,
            rows: 0..0,
            upcoming: 0..0,
            first_dense: basis.layout().first_dense(),
            dense_width: basis.dense_width(),
            stride,
            dense: Aligned::default(),
            response: Response::default(),
        }
    }

    /// The number of rows, with the padding.
    pub fn len(&self) -> usize {
        self.rows.len().next_multiple_of(PADDING)
    }

    pub fn y(&self) -> &[f64] {
        self.response.y()
    }

    pub fn weights(&self) -> &[f64] {
        self.response.weights()
    }

    pub fn offset(&self) -> &[f64] {
        self.response.offset()
    }

    pub fn outcomes(&self) -> Outcomes<'_> {
        self.response.outcomes()
    }

    /// See [`Outcomes::codes`].
    pub fn codes(&self) -> &[u32] {
        self.outcomes().codes
    }

    /// See [`Outcomes::shares`].
    pub fn shares(&self) -> &[f64] {
        self.outcomes().shares
    }

    /// The dense working columns, and how many they are.
    pub fn dense(&self) -> (Columns<'_>, usize) {
        (Columns { values: &self.dense, stride: self.stride, rows: self.len() }, self.dense_width)
    }

    /// Copies the dense columns to `out` row by row, `line` numbers apart.
    pub fn transpose_dense(&self, out: &mut [f64], line: usize) {
        Level::current().transpose(
            Strided { values: &self.dense, stride: self.stride },
            Strided { values: out, stride: line },
            (self.dense_width, self.rows.len()),
            #[inline(always)]
            |_, value| value,
        );
    }

    /// Where the next tile's numbers lie, in runs as long as one of this tile's columns.
    pub fn upcoming_runs(&self) -> Vec<*const u8> {
        let (Observations { design, y, weights, offset, .. }, mut runs) =
            (self.observations, vec![]);
        if !self.upcoming.is_empty() {
            let vectors = [Some(y), weights, offset].into_iter().flatten();
            runs.extend(vectors.map(|values| values[self.upcoming.start..].as_ptr().cast::<u8>()));
            design.dense.iter().for_each(|block| block.locate(self.upcoming.clone(), &mut runs));
        }
        runs
    }

    /// Each factor, with its slots.
    pub fn factors(&self) -> impl Iterator<Item = (&'a Factor, Range<usize>)> + Clone + use<'a> {
        let design = self.observations.design;
        design.factors.iter().zip(design.layout().factors().iter().cloned())
    }

    pub fn sparse(&self) -> Option<&'a Sparse<'a>> {
        self.observations.design.sparse.as_ref()
    }

    pub fn load(
        &mut self,
        basis: &Basis,
        rows: Range<usize>,
        upcoming: Range<usize>,
        with_design: bool,
        scratch: &mut Scratch,
    ) {
        (self.rows, self.upcoming) = (rows, upcoming);
        self.response.load(self.observations, self.rows.clone(), self.family, basis.is_bare);
        if with_design {
            self.load_dense(basis, scratch);
            self.leave_out_separated(basis, scratch);
        }
    }

    fn load_dense(&mut self, basis: &Basis, scratch: &mut Scratch) {
        let (design, stride, len) = (self.observations.design, self.stride, self.len());
        let mut column = usize::from(basis.layout().has_intercept());
        if self.dense.is_empty() {
            self.dense = Aligned::zeros(self.dense_width * stride);
            self.dense[..column * stride].fill(1.0);
        }
        let first_loaded = column;
        for block in &design.dense {
            let to = Strided { values: &mut self.dense[column * stride..], stride };
            let by = &basis.standardisation[column..][..block.width()];
            block.load(self.rows.clone(), by, to, &mut scratch.panel);
            column += block.width();
        }
        let weights = self.response.weights();
        let any_left_out =
            || vectorized!(weights.iter().fold(false, |any, &weight| any | (weight == 0.0)));
        if self.observations.weights.is_some() && any_left_out() {
            let loaded =
                self.dense[first_loaded * stride..column * stride].chunks_exact_mut(stride);
            loaded.for_each(|values| clear_unweighted(values, weights));
        }
        for (extra, combination) in basis.replacements().values().enumerate() {
            let ([values], _) = scratch.lines(len);
            self.product(combination, values);
            self.dense[(column + extra) * stride..][..len].copy_from_slice(values);
        }
    }

    fn leave_out_separated(&mut self, basis: &Basis, scratch: &mut Scratch) {
        for separator in &basis.separated {
            let ([rises, eta], _) = scratch.lines(self.family.margins_per_row() * self.len());
            self.rises(separator, eta, rises);
            self.response.separate(rises, separator.threshold);
        }
    }

    /// `out = X by_slot`. The vector may stop short of the extra slots.
    pub fn product(&self, by_slot: &[f64], out: &mut [f64]) {
        let dense = &by_slot[self.first_dense..];
        let used = dense.iter().rposition(|&value| value != 0.0).map_or(0, |last| last + 1);
        Level::current().combine(self.dense().0, &dense[..used], out);
        for (factor, slots) in self.factors() {
            if by_slot[slots.clone()].iter().take(256).any(|&value| value != 0.0)
                || slots.len() > 256
            {
                factor.add_product(self.rows.clone(), &by_slot[slots], out);
            }
        }
        if let Some(sparse) = self.sparse() {
            sparse.add_product(self.rows.clone(), by_slot, out);
            clear_unweighted(out, self.weights());
        }
    }

    /// `out = X by_slot + offset`.
    pub fn linear_predictor(&self, by_slot: &[f64], out: &mut [f64]) {
        self.product(by_slot, out);
        if self.observations.offset.is_some() {
            vectorized!(add_to(out, self.offset()));
        }
    }

    /// `by_slot += X' values`, where `values` is 0 in the rows that do not count.
    pub fn add_transposed(&self, values: &[f64], by_slot: &mut [f64]) {
        Level::current().add_dots(self.dense().0, values, &mut by_slot[self.first_dense..]);
        for (factor, slots) in self.factors() {
            factor.add_transposed(self.rows.clone(), values, &mut by_slot[slots]);
        }
        if let Some(sparse) = self.sparse() {
            sparse.add_transposed(self.rows.clone(), values, by_slot);
        }
    }

    /// Calls `visit` with the slot and value of each of a row's entries that are not dense.
    #[inline(always)]
    pub fn indexed_entries(&self, row: usize, mut visit: impl FnMut(usize, f64)) {
        let at = self.rows.start + row;
        for (factor, slots) in self.factors() {
            let value = factor.multipliers(at..at + 1).map_or(1.0, |values| values[0]);
            visit(slots.start + factor.codes(at..at + 1)[0] as usize, value);
        }
        if let Some(sparse) = self.sparse() {
            sparse.row(at).for_each(|(slot, value)| visit(slot, value));
        }
    }

    /// The positions of the rows that count.
    pub fn counted_rows(&self) -> impl Iterator<Item = usize> {
        self.weights().iter().enumerate().filter(|(_, weight)| **weight != 0.0).map(|(row, _)| row)
    }
}
