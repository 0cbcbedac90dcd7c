//! A ridge with far more columns than rows, as one with a column for each row.
//!
//! With the penalised columns `Z` scaled to one penalty, their coefficients are `Z' α` for some
//! `α`. So only `Z Z' = L L'` matters, and `L` can take the place of `Z` (Hastie and Tibshirani,
//! 2004).

use faer::linalg::matmul::matmul;
use faer::linalg::triangular_solve::solve_upper_triangular_in_place;
use faer::{Accum, Mat, MatRef, Par};
use ndarray::Array2;

use super::penalty::Penalty;
use super::store::Store;
use crate::Result;
use crate::data::design::Design;
use crate::linalg::{add_to, triangle};
use crate::pass::{Basis, Memory};
use crate::runtime::chunks::{Chunks, Cost};
use crate::runtime::memory;
use crate::runtime::pool::Workers;

/// This many columns at a time stay in the cache.
const PANEL: usize = 256;
/// A matrix product does about this many multiplications in the time that a pass reads a number.
const PRODUCT_SPEED: f64 = 8.0;
/// About as many passes as a ridge takes for its first penalty, and for each later one.
const PASSES: (f64, f64) = (60.0, 15.0);
/// This share of the largest entry of `Z Z'` is added to its diagonal. It outweighs the rounding.
const JITTER: f64 = 1e-13;
/// The most that the jitter may change a linear predictor.
const LARGEST_ERROR: f64 = 1e-8;

/// Whether `L` is quicker to make and to fit than a design that stores this many `entries`.
pub(super) fn repays((rows, width): (usize, usize), entries: usize, penalties: usize) -> bool {
    let (square, entries) = ((rows as f64).powi(2), entries as f64);
    let passes = PASSES.0 + PASSES.1 * penalties as f64;
    2.0 * square <= entries && square * width as f64 / 2.0 <= PRODUCT_SPEED * passes * entries
}

pub(super) struct RowSpace<'s> {
    store: Store<'s>,
    workers: &'s Workers,
    /// The unpenalised columns.
    pub free: Vec<usize>,
    /// The penalised columns, each with its multiplier in `Z`.
    pub penalised: Vec<(usize, f64)>,
    lower: Mat<f64>,
    jitter: f64,
}

impl<'s> RowSpace<'s> {
    /// The penalty of each column of `Z` is `weight`. `None` if `Z Z'` has no factor.
    pub fn new(
        source: &Memory<'s>,
        basis: &'s Basis,
        (unit, weight): (&Penalty, f64),
    ) -> Result<Option<Self>> {
        let moving = (0..basis.width()).filter(|&column| !unit.0[column].is_fixed());
        let (free, penalised): (Vec<_>, Vec<_>) = moving.partition(|&j| unit.0[j].l2 == 0.0);
        let penalised = penalised.into_iter().map(|j| (j, (weight / unit.0[j].l2).sqrt()));
        let (store, workers) = (Store::new(source, basis)?, source.workers);
        let (penalised, lower) = (penalised.collect(), Mat::new());
        let mut space = Self { store, workers, free, penalised, lower, jitter: 0.0 };

        let rows = source.observations.design.rows();
        let mut lower = space.outer_products(rows)?;
        let largest = (0..rows).map(|i| lower[(i, i)]).fold(0.0, f64::max);
        space.jitter = JITTER * largest;
        (0..rows).for_each(|i| lower[(i, i)] += space.jitter);
        triangle::factorise(lower.as_mut(), Mat::new().as_ref(), 0.0, workers)?;
        // A column that the factorisation skips gets a huge pivot.
        let is_sound = (0..rows).all(|i| lower[(i, i)].powi(2) < 2.0 * largest && largest < 1e100);
        Ok(is_sound.then_some(Self { lower, ..space }))
    }

    /// The lower triangle of `Z Z'`.
    fn outer_products(&self, rows: usize) -> Result<Mat<f64>> {
        let (count, sum) = (self.penalised.len(), rows * rows);
        let cycles = (sum * count) as f64 / PRODUCT_SPEED;
        let chunks = Chunks::new(count, Cost { cycles, sum, room: 0.0 });
        let within = Workers::new(Some(self.workers.count() / chunks.count()));
        let work = |part: std::ops::Range<usize>| {
            let mut products = within.matrix(rows, rows)?;
            for columns in self.penalised[part].chunks(PANEL) {
                self.workers.checkpoint()?;
                let panel = self.panel(columns);
                triangle::add_square(products.as_mut(), 1.0, panel.get(..rows, ..), &within)?;
            }
            Ok(products)
        };
        chunks.fold(self.workers, work, |sum, more| {
            (0..rows).for_each(|j| add_to(sum.col_as_slice_mut(j), more.col_as_slice(j)));
        })
    }

    /// These columns, each times its multiplier, with the padding.
    fn panel(&self, columns: &[(usize, f64)]) -> Mat<f64> {
        let mut panel = Mat::zeros(self.store.rows, columns.len());
        for (place, &(column, multiplier)) in columns.iter().enumerate() {
            self.store.column(column).add_to(multiplier, panel.col_as_slice_mut(place));
        }
        panel
    }

    /// The unpenalised columns, and then `L`. With `intercept`, the first of them is that.
    pub fn design(&self, intercept: bool) -> Result<Design<'static>> {
        let (rows, own) = (self.lower.nrows(), &self.free[usize::from(intercept)..]);
        memory::require::<f64>(rows * (rows + 2 * own.len()))?;
        let free = self.panel(&Vec::from_iter(own.iter().map(|&column| (column, 1.0))));
        let entry = |(i, j): (usize, usize)| match j.checked_sub(own.len()) {
            None => free[(i, j)],
            Some(j) if j <= i => self.lower[(i, j)],
            Some(_) => 0.0,
        };
        let mut design = Design::new(rows, intercept);
        design.push_matrix(Array2::from_shape_fn((rows, own.len() + rows), entry))?;
        Ok(design)
    }

    /// The working coefficients for some of the [`RowSpace::design`]'s, both equation by equation.
    /// `None` where huge values or a tiny penalty leave `Z Z'` too few digits.
    pub fn expand(&self, reduced: &[f64]) -> Result<Option<Vec<f64>>> {
        let (rows, free, width) = (self.lower.nrows(), self.free.len(), self.store.width());
        let count = reduced.len() / (free + rows);
        let reduced = MatRef::from_column_major_slice(reduced, free + rows, count);
        let mut shares = reduced.get(free.., ..).to_owned();
        solve_upper_triangular_in_place(self.lower.transpose(), shares.as_mut(), Par::Seq);
        if !shares.col_iter().all(|own| self.jitter * own.norm_l2() <= LARGEST_ERROR) {
            return Ok(None);
        }
        let mut all = memory::zeros(width * count)?;
        memory::require::<f64>(all.len())?;
        let products = self.workers.map(self.penalised.chunks(PANEL), |columns| {
            let (panel, mut part) = (self.panel(columns), Mat::zeros(columns.len(), count));
            let across = panel.get(..rows, ..).transpose();
            matmul(part.as_mut(), Accum::Replace, across, shares.as_ref(), 1.0, Par::Seq);
            Ok(part)
        })?;
        for (k, own) in all.chunks_mut(width).enumerate() {
            self.free.iter().enumerate().for_each(|(at, &column)| own[column] = reduced[(at, k)]);
            let values = products.iter().flat_map(|part| part.col_as_slice(k));
            self.penalised.iter().zip(values).for_each(|(&(j, by), value)| own[j] = by * value);
        }
        Ok(Some(all))
    }
}
