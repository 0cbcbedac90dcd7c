//! The loss through a copy of the design by columns, so that work on a few costs only their share.
//! Factors and sparse columns stay sparse.

use super::surface::{Lines, Surface};
use crate::pass::{Basis, Information, Tile, add_to, weigh_rows, weighted_square};
use crate::pool::Workers;
use crate::simd::linear::PADDING;
use crate::simd::{Aligned, Strided};
use crate::solver::Problem;
use crate::solver::curvature::dot;
use crate::{Error, Result, vectorized};

/// Fewer entries than this do not repay waking a thread.
const SMALLEST_SHARE: usize = 1 << 17;
const MOST_SHARES: usize = 16;
const ROWS_AT_A_TIME: usize = 256;

pub(super) struct Columns<'s, 'p> {
    problem: &'s mut Problem<'p>,
    workers: &'s Workers,
    store: Store,
    /// These and the rest are padded, and 0 in the rows that do not count.
    y: Vec<f64>,
    weights: Vec<f64>,
    offset: Vec<f64>,
    score: Vec<f64>,
    information: Vec<f64>,
}

struct Store {
    basis: Basis,
    /// With the padding.
    rows: usize,
    dense: Aligned,
    /// Where each slot that is not dense has its entries.
    starts: Vec<usize>,
    entry_rows: Vec<u32>,
    entry_values: Vec<f64>,
}

enum Column<'a> {
    Dense(&'a [f64]),
    Sparse(&'a [u32], &'a [f64]),
}

impl Column<'_> {
    fn len(&self) -> usize {
        let (Self::Dense(values) | Self::Sparse(_, values)) = self;
        values.len()
    }

    #[inline]
    fn dot(&self, by_row: &[f64]) -> f64 {
        match *self {
            Self::Dense(values) => dot(values, by_row),
            Self::Sparse(rows, values) => {
                rows.iter().zip(values).map(|(&row, x)| x * by_row[row as usize]).sum()
            }
        }
    }

    /// Its weighted sum of squares, and its weighted sum.
    fn moments(&self, weights: &[f64]) -> (f64, f64) {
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

    fn add_to(&self, amount: f64, by_row: &mut [f64]) {
        match *self {
            Self::Dense(values) => vectorized!(for (to, x) in by_row.iter_mut().zip(values) {
                *to += amount * x;
            }),
            Self::Sparse(rows, values) => {
                rows.iter().zip(values).for_each(|(&row, x)| by_row[row as usize] += amount * x)
            }
        }
    }
}

impl Store {
    /// `tile` spans all the rows.
    fn new(tile: &Tile, basis: Basis, weights: &[f64], workers: &Workers) -> Result<Self> {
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

    #[inline]
    fn column(&self, column: usize) -> Column<'_> {
        let slot = self.basis.working_slot(column);
        match slot.checked_sub(self.starts.len() - 1) {
            Some(dense) => Column::Dense(&self.dense[dense * self.rows..][..self.rows]),
            None => {
                let entries = self.starts[slot]..self.starts[slot + 1];
                Column::Sparse(&self.entry_rows[entries.clone()], &self.entry_values[entries])
            }
        }
    }

    fn entries(&self, columns: &[usize]) -> usize {
        columns.iter().map(|&j| self.column(j).len()).sum()
    }

    /// How many of these columns make one thread's job. It does not depend on the thread count.
    fn share(&self, columns: &[usize]) -> usize {
        let jobs = self.entries(columns) / SMALLEST_SHARE.max(8 * self.rows);
        columns.len().div_ceil(jobs.clamp(1, MOST_SHARES)).max(1)
    }

    fn each<T: Send + Clone>(
        &self,
        workers: &Workers,
        columns: &[usize],
        work: impl Fn(Column) -> T + Sync,
    ) -> Result<Vec<T>> {
        let parts = workers.map(columns.chunks(self.share(columns)), |part| {
            Ok(part.iter().map(|&j| work(self.column(j))).collect::<Vec<T>>())
        })?;
        Ok(parts.concat())
    }

    /// `X values`, over these columns.
    fn combine(&self, workers: &Workers, columns: &[usize], values: &[f64]) -> Result<Vec<f64>> {
        let share = self.share(columns);
        let parts =
            workers.map(columns.chunks(share).zip(values.chunks(share)), |(part, values)| {
                let mut sum = vec![0.0; self.rows];
                for (&j, &value) in part.iter().zip(values).filter(|(_, value)| **value != 0.0) {
                    self.column(j).add_to(value, &mut sum);
                }
                Ok(sum)
            })?;
        let total = parts.into_iter().reduce(|mut sum, later| {
            add_to(&mut sum, &later);
            sum
        });
        Ok(total.unwrap_or_else(|| vec![0.0; self.rows]))
    }
}

impl<'s, 'p> Columns<'s, 'p> {
    pub fn new(problem: &'s mut Problem<'p>, basis: Basis, workers: &'s Workers) -> Result<Self> {
        let in_memory = problem.rows.memory().map(|memory| memory.observations);
        let Some(seen) = in_memory.filter(|seen| u32::try_from(seen.y.len()).is_ok()) else {
            return Err(Error::Data("this fit needs at most 4 billion rows, in memory".into()));
        };
        let (count, rows) = (seen.y.len(), seen.y.len().next_multiple_of(PADDING));
        let mut weights = seen.weights.map_or_else(|| vec![1.0; count], <[f64]>::to_vec);
        weights.resize(rows, 0.0);
        let [y, offset] = [Some(seen.y), seen.offset].map(|values| {
            let counted = |row: usize| values.filter(|_| weights[row] != 0.0).map(|v| v[row]);
            (0..rows).map(|row| counted(row).unwrap_or(0.0)).collect()
        });
        let mut tile = Tile::new(seen, &basis);
        tile.rows = 0..count;
        let store = Store::new(&tile, basis, &weights, workers)?;
        let (score, information) = (vec![0.0; rows], vec![0.0; rows]);
        Ok(Self { problem, workers, store, y, weights, offset, score, information })
    }
}

impl<'p> Surface<'p> for Columns<'_, 'p> {
    fn problem(&mut self) -> &mut Problem<'p> {
        self.problem
    }

    fn workers(&self) -> &Workers {
        self.workers
    }

    fn scale(&self, column: usize) -> f64 {
        self.store.basis.standardisation_of(column).scale
    }

    fn evaluate(&mut self, coefficients: &[f64], _: bool) -> Result<f64> {
        let (columns, values): (Vec<usize>, Vec<f64>) =
            coefficients.iter().copied().enumerate().filter(|(_, value)| *value != 0.0).unzip();
        let mut eta = self.store.combine(self.workers, &columns, &values)?;
        add_to(&mut eta, &self.offset);
        let (link, seen) = (self.problem.link, (&self.y[..], &self.weights[..]));
        Ok(weigh_rows(
            link,
            Information::Observed,
            seen,
            &mut eta,
            &mut self.score,
            &mut self.information,
        ))
    }

    fn gradient(&self, columns: &[usize], out: &mut [f64]) -> Result<()> {
        let score = &self.score;
        let values = self.store.each(self.workers, columns, |column| column.dot(score))?;
        columns.iter().zip(values).for_each(|(&j, value)| out[j] = value);
        Ok(())
    }

    fn profile(&self, columns: &[usize]) -> Result<Vec<(f64, f64)>> {
        let information = &self.information;
        self.store.each(self.workers, columns, |column| column.moments(information))
    }

    fn product(&mut self, columns: &[usize], values: &[f64]) -> Result<Vec<f64>> {
        let image = self.image(columns, values)?;
        self.store.each(self.workers, columns, |column| column.dot(&image))
    }

    fn lines(&self) -> Option<&dyn Lines> {
        Some(self)
    }

    fn direct_cost(&self, columns: &[usize]) -> f64 {
        let (size, entries) = (columns.len() as f64, self.store.entries(columns).max(1) as f64);
        size / 4.0 + (size.powi(3) / 48.0 + size * self.store.rows as f64 / 8.0) / entries
    }

    fn refresh_cost(&self) -> Option<f64> {
        None
    }

    fn suits_working_sets(&self) -> bool {
        true
    }
}

/// An image is `W X vector`.
impl Lines for Columns<'_, '_> {
    fn image(&self, columns: &[usize], values: &[f64]) -> Result<Vec<f64>> {
        let mut image = self.store.combine(self.workers, columns, values)?;
        image.iter_mut().zip(&self.information).for_each(|(value, weight)| *value *= weight);
        Ok(image)
    }

    fn add(&self, column: usize, amount: f64, image: &mut [f64]) {
        let weights = &self.information[..];
        match self.store.column(column) {
            Column::Dense(values) => {
                vectorized!(for ((to, x), weight) in image.iter_mut().zip(values).zip(weights) {
                    *to += amount * x * weight;
                })
            }
            Column::Sparse(rows, values) => {
                for (&row, x) in rows.iter().zip(values) {
                    image[row as usize] += amount * x * weights[row as usize];
                }
            }
        }
    }

    fn read(&self, column: usize, image: &[f64]) -> f64 {
        self.store.column(column).dot(image)
    }
}
