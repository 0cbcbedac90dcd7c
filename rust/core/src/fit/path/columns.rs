//! The loss through a copy of the design by columns, so that work on a few costs only their share.

use faer::Mat;

use super::sketch::{Probe, Sketch};
use super::store::{Column, Store};
use super::surface::{Lines, Surface};
use crate::fit::Problem;
use crate::linalg::simd::linear::PADDING;
use crate::pass::{Basis, Information, Tile, add_to, weigh_rows};
use crate::runtime::pool::Workers;
use crate::{Error, Result, vectorized};

/// A [`Sketch`] takes about as long to make as this many gradients save.
const SCREENS_BEFORE_SKETCH: usize = 8;
/// A shorter column is read as quickly as its sketch.
const FEWEST_SKETCHED_ROWS: usize = 256;
const CACHED_ENTRIES: f64 = 5e5;

pub(super) struct Columns<'s, 'p> {
    problem: &'s mut Problem<'p>,
    workers: &'s Workers,
    store: Store,
    sketch: Option<Sketch>,
    screens: usize,
    /// These and the rest are padded, and 0 in the rows that do not count.
    y: Vec<f64>,
    weights: Vec<f64>,
    offset: Vec<f64>,
    score: Vec<f64>,
    information: Vec<f64>,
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
        Ok(Self {
            problem,
            workers,
            store,
            sketch: None,
            screens: 0,
            y,
            weights,
            offset,
            score,
            information,
        })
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
        let values = self.store.dots(self.workers, columns, &self.score)?;
        columns.iter().zip(values).for_each(|(&j, value)| out[j] = value);
        Ok(())
    }

    fn screen(&mut self, columns: &[usize], out: &mut [f64]) -> Result<()> {
        let (store, score) = (&self.store, &self.score);
        self.screens += 1;
        if self.screens <= SCREENS_BEFORE_SKETCH || store.rows < FEWEST_SKETCHED_ROWS {
            return self.gradient(columns, out);
        }
        let sketch = &*self.sketch.get_or_insert_with(|| Sketch::new(&store.dense, store.rows));
        let probe = Probe::new(score);
        let bounds = store.each(self.workers, columns, |j| match store.dense_place(j) {
            Some(place) => sketch.bound(place, &probe),
            None => store.column(j).dot(score),
        })?;
        columns.iter().zip(bounds).for_each(|(&j, bound)| out[j] = bound);
        Ok(())
    }

    fn information(&self) -> f64 {
        self.information.iter().sum()
    }

    fn profile(&mut self, columns: &[usize]) -> Result<Vec<(f64, f64)>> {
        let (store, information) = (&self.store, &self.information);
        store.each(self.workers, columns, |j| store.column(j).moments(information))
    }

    fn product(&mut self, columns: &[usize], values: &[f64]) -> Result<Vec<f64>> {
        self.read_all(columns, &self.image(columns, values)?)
    }

    fn lines(&self) -> Option<&dyn Lines> {
        Some(self)
    }

    fn direct_cost(&self, columns: &[usize]) -> f64 {
        let (size, entries) = (columns.len() as f64, self.store.entries(columns).max(1) as f64);
        let cells = size * self.store.rows as f64;
        let factorising = size.powi(3) / 24.0 / entries;
        if entries < cells {
            return size / 4.0 + cells / 8.0 / entries + factorising;
        }
        // Dense columns are multiplied as matrices, which unlike products never wait for memory.
        (size / 10.0 + factorising) / if entries > CACHED_ENTRIES { 3.0 } else { 1.0 }
    }

    fn refresh_cost(&self) -> Option<f64> {
        None
    }

    fn patience(&self) -> f64 {
        f64::INFINITY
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

    fn read_all(&self, columns: &[usize], image: &[f64]) -> Result<Vec<f64>> {
        self.store.dots(self.workers, columns, image)
    }

    fn square(&self, _: &[usize], _: &[f64], image: &[f64]) -> f64 {
        let rows = image.iter().zip(&self.information).filter(|(_, weight)| **weight > 0.0);
        rows.map(|(value, weight)| value / weight * value).sum()
    }

    fn block(&self, columns: &[usize]) -> Result<Mat<f64>> {
        if let Some(block) = self.store.dense_block(self.workers, columns, &self.information)? {
            return Ok(block);
        }
        let mut block = Mat::zeros(columns.len(), columns.len());
        let mut image = vec![0.0; self.store.rows];
        for (at, &column) in columns.iter().enumerate() {
            image.fill(0.0);
            self.add(column, 1.0, &mut image);
            block.col_as_slice_mut(at)[at..]
                .copy_from_slice(&self.read_all(&columns[at..], &image)?);
        }
        Ok(block)
    }

    fn suits_updates(&self, columns: &[usize]) -> bool {
        let (size, rows) = (columns.len(), self.store.rows);
        self.store.entries(columns) == size * rows && size <= 6 * rows
    }
}
