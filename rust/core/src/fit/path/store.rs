//! A copy of the design by columns. Factors and sparse columns stay sparse.

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::{Accum, Mat, Par};

use super::kernels::{GROUP, combine, dots, filled, padded};
use crate::fit::curvature::dot;
use crate::linalg::simd::{Aligned, Strided};
use crate::pass::{Basis, Tile, add_to, weighted_square};
use crate::runtime::pool::Workers;
use crate::{Result, vectorized};

/// Fewer entries than this do not repay waking a thread.
const SMALLEST_SHARE: usize = 1 << 17;
const MOST_SHARES: usize = 16;
/// Rows are copied, and multiplied into a block, this many at a time.
const ROWS_AT_A_TIME: usize = 256;

pub(super) struct Store {
    pub basis: Basis,
    /// With the padding.
    pub rows: usize,
    pub dense: Aligned,
    /// Where each slot that is not dense has its entries.
    starts: Vec<usize>,
    entry_rows: Vec<u32>,
    entry_values: Vec<f64>,
}

pub(super) enum Column<'a> {
    Dense(&'a [f64]),
    Sparse(&'a [u32], &'a [f64]),
}

impl Column<'_> {
    fn len(&self) -> usize {
        let (Self::Dense(values) | Self::Sparse(_, values)) = self;
        values.len()
    }

    #[inline]
    pub fn dot(&self, by_row: &[f64]) -> f64 {
        match *self {
            Self::Dense(values) => dot(values, by_row),
            Self::Sparse(rows, values) => {
                rows.iter().zip(values).map(|(&row, x)| x * by_row[row as usize]).sum()
            }
        }
    }

    /// Its weighted sum of squares, and its weighted sum.
    pub fn moments(&self, weights: &[f64]) -> (f64, f64) {
        match *self {
            Self::Dense(values) => (weighted_square(values, weights), dot(values, weights)),
            Self::Sparse(rows, values) => {
                rows.iter().zip(values).fold((0.0, 0.0), |(squares, sum), (&row, x)| {
                    let weighted = x * weights[row as usize];
                    (squares + weighted * x, sum + weighted)
                })
            }
        }
    }
}

impl Store {
    /// `tile` spans all the rows.
    pub fn new(tile: &Tile, basis: Basis, weights: &[f64], workers: &Workers) -> Result<Self> {
        let (design, rows) = (tile.observations.design, weights.len());
        let mut dense = Aligned::zeros(basis.dense_width() * rows);
        let (mut first, mut scratch) =
            (usize::from(basis.layout().has_intercept()), Aligned::default());
        dense[..first * rows].fill(1.0);
        for block in design.dense.iter().filter(|block| block.width() > 0) {
            let by = &basis.standardisation[first..][..block.width()];
            for start in (0..design.rows()).step_by(ROWS_AT_A_TIME) {
                workers.checkpoint()?;
                let to = Strided { values: &mut dense[first * rows + start..], stride: rows };
                block.load(start..design.rows().min(start + ROWS_AT_A_TIME), by, to, &mut scratch);
            }
            first += block.width();
        }
        let (counted, left_out): (Vec<usize>, Vec<usize>) =
            (0..design.rows()).partition(|&row| weights[row] != 0.0);
        for column in dense.chunks_exact_mut(rows) {
            left_out.iter().for_each(|&row| column[row] = 0.0);
        }

        let slots = basis.layout().first_dense();
        let mut starts = vec![0; slots + 1];
        counted.iter().for_each(|&row| tile.indexed_entries(row, |slot, _| starts[slot + 1] += 1));
        (0..slots).for_each(|slot| starts[slot + 1] += starts[slot]);
        let (mut entry_rows, mut entry_values) = (vec![0; starts[slots]], vec![0.0; starts[slots]]);
        let mut next = starts.clone();
        for some in counted.chunks(16 * ROWS_AT_A_TIME) {
            workers.checkpoint()?;
            for &row in some {
                tile.indexed_entries(row, |slot, value| {
                    (entry_rows[next[slot]], entry_values[next[slot]]) = (row as u32, value);
                    next[slot] += 1;
                });
            }
        }
        Ok(Self { basis, rows, dense, starts, entry_rows, entry_values })
    }

    /// Its place among the dense columns, if it is one.
    #[inline]
    pub fn dense_place(&self, column: usize) -> Option<usize> {
        self.basis.working_slot(column).checked_sub(self.starts.len() - 1)
    }

    #[inline]
    fn dense_column(&self, place: usize) -> &[f64] {
        &self.dense[place * self.rows..][..self.rows]
    }

    #[inline]
    pub fn column(&self, column: usize) -> Column<'_> {
        match self.dense_place(column) {
            Some(place) => Column::Dense(self.dense_column(place)),
            None => {
                let slot = self.basis.working_slot(column);
                let entries = self.starts[slot]..self.starts[slot + 1];
                Column::Sparse(&self.entry_rows[entries.clone()], &self.entry_values[entries])
            }
        }
    }

    pub fn entries(&self, columns: &[usize]) -> usize {
        columns.iter().map(|&j| self.column(j).len()).sum()
    }

    /// How many of these columns make one thread's job. It does not depend on the thread count.
    fn share(&self, columns: &[usize]) -> usize {
        let jobs = self.entries(columns) / SMALLEST_SHARE.max(8 * self.rows);
        columns.len().div_ceil(jobs.clamp(1, MOST_SHARES)).max(1)
    }

    pub fn each<T: Send + Clone>(
        &self,
        workers: &Workers,
        columns: &[usize],
        work: impl Fn(usize) -> T + Sync,
    ) -> Result<Vec<T>> {
        let parts = workers.map(columns.chunks(self.share(columns)), |part| {
            Ok(part.iter().map(|&j| work(j)).collect::<Vec<T>>())
        })?;
        Ok(parts.concat())
    }

    /// `X' by_row`, over these columns.
    pub fn dots(&self, workers: &Workers, columns: &[usize], by_row: &[f64]) -> Result<Vec<f64>> {
        let parts = workers.map(columns.chunks(self.share(columns)), |part| {
            let mut sums = Vec::with_capacity(part.len());
            for group in part.chunks(GROUP) {
                match self.dense_group(group) {
                    Some(x) => sums.extend(&vectorized!(dots(x, by_row))[..group.len()]),
                    None => sums.extend(group.iter().map(|&j| self.column(j).dot(by_row))),
                }
            }
            Ok(sums)
        })?;
        Ok(parts.concat())
    }

    #[inline]
    fn dense_group(&self, columns: &[usize]) -> Option<[&[f64]; GROUP]> {
        let [a, b, c, d] = filled(columns).map(|column| self.dense_place(column));
        Some([a?, b?, c?, d?].map(|place| self.dense_column(place)))
    }

    /// The lower triangle of `X' diag(weights) X`, if these columns are all dense.
    pub fn dense_block(
        &self,
        workers: &Workers,
        columns: &[usize],
        weights: &[f64],
    ) -> Result<Option<Mat<f64>>> {
        let places: Option<Vec<usize>> = columns.iter().map(|&j| self.dense_place(j)).collect();
        let Some(places) = places else { return Ok(None) };
        let mut block = Mat::zeros(places.len(), places.len());
        let mut panel = Mat::zeros(ROWS_AT_A_TIME, places.len());
        for (index, weights) in weights.chunks(ROWS_AT_A_TIME).enumerate() {
            workers.checkpoint()?;
            let roots: Vec<f64> = weights.iter().map(|weight| weight.max(0.0).sqrt()).collect();
            for (at, &place) in places.iter().enumerate() {
                let values = self.dense_column(place)[index * ROWS_AT_A_TIME..].iter().zip(&roots);
                let to = panel.col_as_slice_mut(at).iter_mut();
                to.zip(values).for_each(|(to, (x, root))| *to = x * root);
            }
            let (x, whole) = (panel.subrows(0, roots.len()), BlockStructure::Rectangular);
            let lower = BlockStructure::TriangularLower;
            matmul(&mut block, lower, Accum::Add, x.transpose(), whole, x, whole, 1.0, Par::Seq);
        }
        Ok(Some(block))
    }

    /// `X values`, over these columns.
    pub fn combine(
        &self,
        workers: &Workers,
        columns: &[usize],
        values: &[f64],
    ) -> Result<Vec<f64>> {
        let share = self.share(columns);
        let parts =
            workers.map(columns.chunks(share).zip(values.chunks(share)), |(part, values)| {
                let (mut sum, mut dense, mut factors) = (vec![0.0; self.rows], vec![], vec![]);
                for (&j, &value) in part.iter().zip(values).filter(|(_, value)| **value != 0.0) {
                    match self.column(j) {
                        Column::Dense(x) => {
                            dense.push(x);
                            factors.push(value);
                        }
                        Column::Sparse(rows, x) => {
                            rows.iter().zip(x).for_each(|(&row, x)| sum[row as usize] += value * x)
                        }
                    }
                }
                vectorized!(for (x, factors) in dense.chunks(GROUP).zip(factors.chunks(GROUP)) {
                    combine(filled(x), padded(factors), &mut sum);
                });
                Ok(sum)
            })?;
        let total = parts.into_iter().reduce(|mut sum, later| {
            add_to(&mut sum, &later);
            sum
        });
        Ok(total.unwrap_or_else(|| vec![0.0; self.rows]))
    }
}
