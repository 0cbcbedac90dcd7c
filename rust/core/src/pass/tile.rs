//! A few hundred rows in cache, and the products that passes take of them.

use std::ops::Range;

use super::{Basis, Observations};
use crate::data::design::{Factor, Sparse};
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
        let mut rest = self.lines.first(N * len);
        let lines = std::array::from_fn(|_| rest.split_off_mut(..len).unwrap_or_default());
        (lines, &mut self.panel)
    }
}

/// Neighbouring rows. Dense columns are copied, as working columns; the rest are read in place.
///
/// A row that does not count, the padding included, has weight 0 and nothing that is not finite.
pub(crate) struct Tile<'a> {
    pub observations: Observations<'a>,
    pub rows: Range<usize>,
    /// The rows of the next tile.
    pub upcoming: Range<usize>,
    first_dense: usize,
    dense_width: usize,
    stride: usize,
    dense: Aligned,
    /// The response, the weights and the offset.
    outcomes: Aligned,
}

impl<'a> Tile<'a> {
    /// Enough rows to repay each kernel's overhead, few enough to stay in the L2 cache.
    pub fn capacity(basis: &Basis) -> usize {
        if basis.dense_width() > 48 { 256 } else { 512 }
    }

    pub fn new(observations: Observations<'a>, basis: &Basis) -> Self {
        // The extra line keeps the columns from competing for the same sets of the cache.
        let stride =
            Self::capacity(basis).min(observations.design.rows().next_multiple_of(PADDING)) + 8;
        Self {
            observations,
            rows: 0..0,
            upcoming: 0..0,
            first_dense: basis.layout().first_dense(),
            dense_width: basis.dense_width(),
            stride,
            dense: Aligned::default(),
            outcomes: Aligned::zeros(3 * stride),
        }
    }

    /// The number of rows, with the padding.
    pub fn len(&self) -> usize {
        self.rows.len().next_multiple_of(PADDING)
    }

    pub fn y(&self) -> &[f64] {
        &self.outcomes[..self.len()]
    }

    pub fn weights(&self) -> &[f64] {
        &self.outcomes[self.stride..][..self.len()]
    }

    pub fn offset(&self) -> &[f64] {
        &self.outcomes[2 * self.stride..][..self.len()]
    }

    /// The dense working columns, and how many they are.
    pub fn dense(&self) -> (Columns<'_>, usize) {
        (Columns { values: &self.dense, stride: self.stride, rows: self.len() }, self.dense_width)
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
        self.load_outcomes();
        if basis.is_bare {
            let (weights, offset) = self.outcomes[self.stride..].split_at_mut(self.stride);
            weights.iter_mut().for_each(|weight| *weight = f64::from(*weight != 0.0));
            offset.fill(0.0);
        }
        if with_design {
            self.load_dense(basis, scratch);
            self.leave_out_separated(basis, scratch);
        }
    }

    fn load_outcomes(&mut self) {
        let (Observations { y, weights, offset, .. }, rows) =
            (self.observations, self.rows.clone());
        let mut lines = self.outcomes.chunks_exact_mut(self.stride);
        let [to_y, to_weights, to_offset] = [(); 3].map(|()| lines.next().unwrap_or_default());
        match weights {
            Some(weights) => to_weights[..rows.len()].copy_from_slice(&weights[rows.clone()]),
            None => to_weights[..rows.len()].fill(1.0),
        }
        to_weights[rows.len()..].fill(0.0);
        for (from, to) in [(Some(y), to_y), (offset, to_offset)] {
            if let Some(from) = from {
                to[..rows.len()].copy_from_slice(&from[rows.clone()]);
                if weights.is_some() {
                    clear_unweighted(to, to_weights);
                }
            }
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
        let weights = &self.outcomes[stride..][..len];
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
            let ([along], _) = scratch.lines(self.len());
            self.product(&separator.direction, along);
            let (y, weights) = self.outcomes.split_at_mut(self.stride);
            vectorized!(for ((weight, &y), &along) in weights.iter_mut().zip(&*y).zip(&*along) {
                *weight = if margin(y, along) > separator.threshold { 0.0 } else { *weight };
            });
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
            vectorized!(super::add_to(out, self.offset()));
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

    /// `out = x' matrix x` for each row `x` that counts, where `matrix` is symmetric, by slot.
    pub fn quadratic_form(&self, matrix: &[f64], scratch: &mut Aligned, out: &mut [f64]) {
        let ((x, width), first) = (self.dense(), self.first_dense);
        let dense_part = |slot: usize| &matrix[slot * (first + width) + first..][..width];
        let earlier = scratch.first(x.rows);
        out.fill(0.0);
        for j in 0..width {
            let line = dense_part(first + j);
            Level::current().combine(x, &line[..j], earlier);
            vectorized!(
                for ((out, x), earlier) in out.iter_mut().zip(x.column(j)).zip(&*earlier) {
                    *out += x * (line[j] * x + 2.0 * earlier);
                }
            );
        }
        for row in self.counted_rows().take_while(|_| first > 0) {
            self.indexed_entries(row, |slot, value| {
                let with_dense =
                    dense_part(slot).iter().enumerate().map(|(j, entry)| entry * x.column(j)[row]);
                let mut sum = 2.0 * with_dense.sum::<f64>();
                self.indexed_entries(row, |other, times| {
                    sum += matrix[slot * (first + width) + other] * times
                });
                out[row] += value * sum;
            });
        }
    }
}

/// How far `along` lies on the side of the row's own class. A row that holds both classes has no
/// such side: any distance from 0 counts against it.
#[inline(always)]
pub(crate) fn margin(y: f64, along: f64) -> f64 {
    let mixed = if y == 0.0 { -along } else { -along.abs() };
    if y == 1.0 { along } else { mixed }
}

fn clear_unweighted(values: &mut [f64], weights: &[f64]) {
    vectorized!(for (value, &weight) in values.iter_mut().zip(weights) {
        *value = if weight == 0.0 { 0.0 } else { *value };
    })
}
