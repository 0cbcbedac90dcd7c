//! A tile's products with the coefficients of several linear predictors.
//!
//! Copying a tile takes longer than these products do, so a plain matrix is read where it lies.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::remote::Remote;
use super::{Basis, Pass, Rows, Scratch, Tile};
use crate::data::design::Standardisation;
use crate::family::predictors::Predictors;
use crate::linalg::simd::linear::Columns;
use crate::linalg::simd::{Aligned, Level, Strided};
use crate::linalg::{add_to, dot, triple_dot};
use crate::{Result, vectorized};

/// A matrix is centred after its products are taken, which loses digits if a centre is further
/// from 0 than this many times the column's spread.
const FURTHEST_CENTRE: f64 = 100.0;

/// How the passes of a penalised fit read the rows.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Reading {
    pub predictors: Predictors,
    #[serde(skip)]
    in_place: Option<Arc<Standardised>>,
}

/// How the columns of a matrix that is read in place are standardised.
struct Standardised {
    centres: Vec<f64>,
    scales: Vec<f64>,
}

impl Reading {
    pub fn by_tiles(predictors: Predictors) -> Self {
        Self { predictors, in_place: None }
    }

    /// In place if the design allows. Unlike tiles, that reads the rows that do not count too.
    pub fn quickest(predictors: Predictors, rows: &Rows, basis: &Basis) -> Self {
        let packed = rows.memory().and_then(|memory| memory.observations.design.packed());
        let is_mild = |by: &Standardisation| {
            (by.centre * by.scale).abs() <= FURTHEST_CENTRE && (1e-50..1e50).contains(&by.scale)
        };
        let allows =
            packed.is_some() && basis.width() > 1 && basis.standardisation.iter().all(is_mild);
        let standardised = || {
            let own = &basis.standardisation[usize::from(basis.layout().has_intercept())..];
            let (centres, scales) = own.iter().map(|by| (by.centre, by.scale)).unzip();
            Arc::new(Standardised { centres, scales })
        };
        Self { predictors, in_place: allows.then(standardised) }
    }

    /// Runs a pass that reads the design through [`Reading::of`] this reading.
    pub fn fold<P: Remote>(&self, rows: &mut Rows, basis: &Basis, pass: &P) -> Result<P::Sum> {
        match self.in_place {
            Some(_) => rows.fold_in_memory(basis, &WithoutCopy(pass)),
            None => rows.fold(basis, pass),
        }
    }

    pub fn of<'t>(&'t self, tile: &'t Tile) -> Reader<'t> {
        let design = tile.observations.design;
        let matrix = self.in_place.as_deref().zip(design.packed()).map(|(by, packed)| {
            let (stride, first) = match packed.is_by_rows {
                true => (by.scales.len(), tile.rows.start * by.scales.len()),
                false => (design.rows(), tile.rows.start),
            };
            (Runs { values: &packed.values[first..], stride, are_rows: packed.is_by_rows }, by)
        });
        Reader { tile, matrix }
    }
}

struct WithoutCopy<'p, P>(&'p P);

impl<P: Pass> Pass for WithoutCopy<'_, P> {
    const READS_DESIGN: bool = false;
    type Sum = P::Sum;

    fn zero(&self, basis: &Basis) -> P::Sum {
        self.0.zero(basis)
    }

    fn add(&self, tile: &Tile, scratch: &mut Scratch, sum: &mut P::Sum) {
        self.0.add(tile, scratch, sum);
    }

    fn merge(sum: &mut P::Sum, later: P::Sum) {
        P::merge(sum, later);
    }
}

/// Vectors by slot, and lines by row, lie end to end with one for each predictor.
pub(crate) struct Reader<'t> {
    tile: &'t Tile<'t>,
    /// The tile's part of the matrix, without the intercept.
    matrix: Option<(Runs<'t>, &'t Standardised)>,
}

impl Reader<'_> {
    /// `lines = X by_slot`.
    pub fn product(&self, by_slot: &[f64], lines: &mut [f64]) {
        let (len, count) = (self.tile.len(), lines.len() / self.tile.len());
        let slots = by_slot.len() / count;
        let each = by_slot.chunks(slots).zip(lines.chunks_mut(len));
        let Some((runs, by)) = self.matrix else {
            return each.for_each(|(by_slot, line)| self.tile.product(by_slot, line));
        };
        let mut raw = vec![0.0; count * by.scales.len()];
        for ((by_slot, line), raw) in each.zip(raw.chunks_mut(by.scales.len())) {
            let (intercept, slopes) = by_slot.split_at(slots - by.scales.len());
            let each = raw.iter_mut().zip(slopes).zip(&by.scales);
            vectorized!(each.for_each(|((raw, slope), scale)| *raw = slope * scale));
            line.fill(intercept.iter().sum::<f64>() - dot(raw, &by.centres));
        }
        // A fit starts with no slopes.
        if raw.iter().all(|&slope| slope == 0.0) {
            return;
        }
        let raw = Columns { values: &raw, stride: by.scales.len(), rows: by.scales.len() };
        let out = Strided { values: lines, stride: len };
        runs.add_product(runs.are_rows, (raw, count), (out, self.tile.rows.len()));
    }

    /// `by_slot += X' lines`, for any number of lines.
    pub fn add_transposed(&self, lines: &[f64], by_slot: &mut [f64]) {
        let (len, count) = (self.tile.len(), lines.len() / self.tile.len());
        let each = by_slot.chunks_mut(by_slot.len() / count).zip(lines.chunks(len));
        let Some((runs, by)) = self.matrix else {
            return each.for_each(|(by_slot, line)| self.tile.add_transposed(line, by_slot));
        };
        let (mut raw, ones) = (vec![0.0; by.scales.len() * count], vec![1.0; len]);
        let right = Columns { values: lines, stride: len, rows: self.tile.rows.len() };
        let out = Strided { values: &mut raw[..], stride: by.scales.len() };
        runs.add_product(!runs.are_rows, (right, count), (out, by.scales.len()));
        for ((by_slot, line), raw) in each.zip(raw.chunks(by.scales.len().max(1))) {
            let (intercept, slopes) = by_slot.split_at_mut(by_slot.len() - by.scales.len());
            let total = dot(line, &ones);
            add_to(intercept, &[total]);
            let each = slopes.iter_mut().zip(raw).zip(&by.centres).zip(&by.scales);
            vectorized!(for (((sum, raw), centre), scale) in each {
                *sum += (raw - centre * total) * scale;
            });
        }
    }

    /// Adds each slot's weighted sum, and its weighted sum of squares. They lie side by side, so
    /// that a sparse entry touches one line of the cache.
    pub fn add_moments(&self, weights: &[f64], moments: &mut [[f64; 2]]) {
        let Some((runs, by)) = self.matrix else {
            let (x, width) = self.tile.dense();
            let (indexed, dense) = moments.split_at_mut(moments.len() - width);
            for (j, moments) in dense.iter_mut().enumerate() {
                let sum = dot(x.column(j), weights);
                add_to(moments, &[sum, triple_dot(x.column(j), x.column(j), weights)]);
            }
            let has_entries = !indexed.is_empty();
            for row in self.tile.counted_rows().take_while(|_| has_entries) {
                let weight = weights[row];
                self.tile.indexed_entries(
                    row,
                    #[inline(always)]
                    |slot, x| {
                        let [sum, square] = indexed[slot];
                        indexed[slot] = [sum + weight * x, square + weight * x * x];
                    },
                );
            }
            return;
        };
        let (rows, width) = (self.tile.rows.len(), by.scales.len());
        let [mut firsts, mut seconds] = [(); 2].map(|()| vec![0.0; width]);
        if runs.are_rows {
            vectorized!(for (row, weight) in runs.values.chunks(width).zip(&weights[..rows]) {
                let each = firsts.iter_mut().zip(&mut seconds).zip(row).zip(&by.centres);
                for (((first, second), x), centre) in each {
                    let weighted = weight * (x - centre);
                    (*first, *second) = (*first + weighted, *second + weighted * (x - centre));
                }
            });
        } else {
            let mut centred = vec![0.0; rows];
            for (j, column) in runs.values.chunks(runs.stride).take(width).enumerate() {
                let each = centred.iter_mut().zip(column);
                vectorized!(each.for_each(|(to, x)| *to = x - by.centres[j]));
                firsts[j] = dot(&centred, weights);
                seconds[j] = triple_dot(&centred, &centred, weights);
            }
        }
        let (intercept, slopes) = moments.split_at_mut(moments.len() - width);
        add_to(intercept.as_flattened_mut(), &[weights.iter().sum(); 2]);
        for (j, (moments, scale)) in slopes.iter_mut().zip(&by.scales).enumerate() {
            add_to(moments, &[firsts[j] * scale, seconds[j] * scale * scale]);
        }
    }
}

/// The rows or the columns of a matrix, whichever are contiguous. They start `stride` apart.
#[derive(Clone, Copy)]
struct Runs<'t> {
    values: &'t [f64],
    stride: usize,
    are_rows: bool,
}

impl Runs<'_> {
    /// For each of the vectors, adds to a line of `out` its dot product with each run or, if not
    /// `by_dots`, the sum of the runs weighted by it. The kernels take whole vectors. So they read
    /// on past each run's end, unless that would leave the matrix, and then the ends are left to a
    /// plain loop.
    fn add_product(
        self,
        by_dots: bool,
        (vectors, lines): (Columns, usize),
        (out, size): (Strided<&mut [f64]>, usize),
    ) {
        let (len, count) = if by_dots { (vectors.rows, size) } else { (size, vectors.rows) };
        let has_room = count.saturating_sub(1) * self.stride + len + 8 <= self.values.len();
        let rows = if has_room { len.next_multiple_of(8) } else { len / 8 * 8 };
        let whole = Columns { values: self.values, stride: self.stride, rows };
        let (mut padded, level) = (Aligned::zeros(lines * rows), Level::current());
        for (line, out) in out.values.chunks_mut(out.stride).enumerate() {
            let vector = vectors.column(line);
            for (end, run) in (rows..len).flat_map(|end| (0..count).map(move |run| (end, run))) {
                let (from, to) = if by_dots { (end, run) } else { (run, end) };
                out[to] += self.values[run * self.stride + end] * vector[from];
            }
        }
        if by_dots {
            for line in 0..lines {
                add_to(&mut padded[line * rows..][..rows], vectors.column(line));
            }
            let vectors = Columns { values: &padded, stride: rows, rows };
            return match (lines, self.are_rows) {
                (1, true) => level.add_dots_from_memory(whole, &padded, &mut out.values[..size]),
                (1, false) => level.add_dots(whole, &padded, &mut out.values[..size]),
                _ => level.add_cross((whole, count), (vectors, lines), out),
            };
        }
        match (Strided { values: &mut padded[..], stride: rows }) {
            sums if lines == 1 => level.combine(whole, vectors.column(0), sums.values),
            sums => level.add_combinations((whole, count), (vectors, lines), sums),
        }
        for (line, out) in out.values.chunks_mut(out.stride).enumerate() {
            vectorized!(add_to(&mut out[..size], &padded[line * rows..][..rows]));
        }
    }
}
