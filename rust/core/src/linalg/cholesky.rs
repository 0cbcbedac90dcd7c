//! The Cholesky factor of an information matrix, which also finds nearly dependent columns.

use std::ops::Range;

use faer::Mat;
use ndarray::{Array2, s};

use super::{Factorised, Symmetric, UNDERFLOW, add_scaled, dot, triangle, widened};
use crate::runtime::chunks::{Chunks, Cost, split};
use crate::runtime::pool::Workers;
use crate::{Error, Result, vectorized};

/// A column is suspect if earlier ones explain all but this share of its sum of squares.
pub(crate) const SUSPECT_PIVOT: f64 = 1e-6;
/// Or if it inflates a variance this much, as a chain of milder dependences can.
const SUSPECT_INFLATION: f64 = 1e9;
/// Copying fewer entries does not repay waking a thread.
const ENTRIES_PER_TASK: usize = 1 << 14;
/// A product with a factor that is too large for the cache takes about this long.
const CYCLES_PER_ENTRY: f64 = 2.0;
/// A smaller diagonal block is not worth moving to the front.
const SMALLEST_LEAD: usize = 32;

/// Changes to the diagonal, for each working column.
#[derive(Default, Clone, Copy)]
pub(crate) struct Diagonal<'a> {
    pub ridge: Option<&'a [f64]>,
    /// A column is suspect if no more than this remains of its sum of squares.
    pub noise: Option<&'a [f64]>,
    /// Suspect only what has lost nearly all its digits, where the basis cannot change.
    pub lenient: bool,
}

/// `L L'` for the matrix scaled to a unit diagonal.
///
/// A diagonal block, such as the levels of a factor, is moved to the front as the *lead*. Then `L` is
/// `[I 0; border lower]`, where `lower` factorises the Schur complement of that block.
#[derive(Debug, Clone)]
pub(crate) struct Cholesky {
    width: usize,
    /// The working column at each position.
    order: Vec<usize>,
    scales: Vec<f64>,
    border: Mat<f64>,
    lower: Mat<f64>,
    /// Positions that depend almost wholly on earlier ones. Solves hold them at 0.
    suspects: Vec<usize>,
    /// Columns in which no row has any weight. Solves hold them at 0.
    pub vanished: Vec<usize>,
    threads: Option<usize>,
}

impl Cholesky {
    /// Of the matrix's part for `columns`, which are in ascending order.
    pub fn of(
        matrix: &impl Symmetric,
        columns: &[usize],
        changes: Diagonal,
        threads: Option<usize>,
    ) -> Result<Self> {
        let diagonal = |column: usize| {
            matrix.diagonal(column) + changes.ridge.map_or(0.0, |ridge| ridge[column])
        };
        if !columns.iter().all(|&column| diagonal(column).is_finite()) {
            return Err(Error::Data("a predictor is too large to square: rescale it".into()));
        }
        let (columns, vanished): (Vec<usize>, _) =
            columns.iter().partition(|&&column| diagonal(column) > UNDERFLOW);
        let size = |column: usize| {
            diagonal(column).max(changes.noise.map_or(0.0, |noise| noise[column] / SUSPECT_PIVOT))
        };
        let factorise = |order: Vec<usize>, lead: usize| {
            let scales = order.iter().map(|&column| 1.0 / size(column).sqrt()).collect();
            let (rest, workers) = (order.len() - lead, Workers::new(threads));
            let (border, lower) = (workers.matrix(rest, lead)?, workers.matrix(rest, rest)?);
            let vanished = vanished.clone();
            let mut factor = Self {
                width: matrix.width(),
                order,
                scales,
                border,
                lower,
                suspects: vec![],
                vanished,
                threads,
            };
            factor.fill(matrix, &diagonal)?;
            factor.factorise(if changes.lenient { 1e-6 } else { 1.0 }).map(|()| factor)
        };
        let leads = |&&column: &&usize| {
            matrix.is_in_diagonal_block(column) && size(column) == diagonal(column)
        };
        if columns.iter().filter(leads).count() >= SMALLEST_LEAD {
            let (lead, rest): (Vec<usize>, Vec<usize>) = columns.iter().partition(leads);
            let factor = factorise([&lead[..], &rest].concat(), lead.len())?;
            // Which column is to blame depends on the order, and R blames the later one.
            if factor.suspects.is_empty() {
                return Ok(factor);
            }
        }
        factorise(columns, 0)
    }

    /// How many columns were eliminated first. Each has an axis of the inverse's root to itself.
    fn lead(&self) -> usize {
        self.border.ncols()
    }

    /// Copies the scaled matrix, on and below the diagonal.
    fn fill(
        &mut self,
        matrix: &impl Symmetric,
        diagonal: &(impl Fn(usize) -> f64 + Sync),
    ) -> Result<()> {
        let (lead, Self { order, scales, border, lower, threads, .. }) = (self.lead(), self);
        let width = ENTRIES_PER_TASK.div_ceil(lower.nrows().max(1));
        for (start, part) in [(0, border.as_mut()), (lead, lower.as_mut())] {
            Workers::new(*threads).map(
                triangle::strips(part, width).into_iter(),
                |(first, strip)| {
                    for (j, mut column) in (start + first..).zip(strip.col_iter_mut()) {
                        for i in j.max(lead)..order.len() {
                            let entry = if i == j {
                                diagonal(order[j])
                            } else {
                                matrix.entry(order[i], order[j])
                            };
                            column[i - lead] = entry * scales[i] * scales[j];
                        }
                    }
                    Ok(())
                },
            )?;
        }
        Ok(())
    }

    fn factorise(&mut self, strictness: f64) -> Result<()> {
        let (size, workers) = (self.lower.nrows(), self.workers());
        triangle::factorise(
            self.lower.as_mut(),
            self.border.as_ref(),
            SUSPECT_PIVOT * strictness,
            &workers,
        )?;

        // For irregular signs, each entry of the solution is about the size of its row of L⁻¹.
        let mut probe: Vec<f64> =
            (0..size).map(|at| (at as f64 * 0.618034).fract() * 3.0 - 1.5).collect();
        self.forward(&mut probe);
        let inflated =
            probe.iter().position(|value| value * value * strictness > SUSPECT_INFLATION);
        let suspects = (0..size).filter(|&at| self.lower[(at, at)] > 2.0 || Some(at) == inflated);
        self.suspects = suspects.map(|at| at + self.lead()).collect();
        Ok(())
    }

    fn forward(&self, values: &mut [f64]) {
        vectorized!(for at in 0..values.len() {
            let (column, (value, below)) =
                (self.lower.col_as_slice(at), values[at..].split_at_mut(1));
            value[0] /= column[at];
            add_scaled(below, -value[0], &column[at + 1..]);
        })
    }

    /// Uses as much of `lower` as there are values.
    fn backward(&self, values: &mut [f64]) {
        for at in (0..values.len()).rev() {
            let column = self.lower.col_as_slice(at);
            values[at] = (values[at] - dot(&values[at + 1..], &column[at + 1..])) / column[at];
        }
    }

    /// The matrix's inverse times a vector, both by working column.
    pub fn solve(&self, vector: &[f64]) -> Vec<f64> {
        let mut values: Vec<f64> = self
            .order
            .iter()
            .zip(&self.scales)
            .map(|(&column, scale)| vector[column] * scale)
            .collect();
        let (lead, rest) = values.split_at_mut(self.lead());
        let (border, workers) = (&self.border, self.workers());
        let cycles = (rest.len() * lead.len()) as f64 * CYCLES_PER_ENTRY;
        let strips = Chunks::new(lead.len(), Cost { cycles, sum: rest.len(), room: 0.0 });
        let products = workers.map_all(strips.ranges(), |columns| {
            let mut sum = vec![0.0; rest.len()];
            vectorized!(columns.for_each(|at| add_scaled(
                &mut sum,
                lead[at],
                border.col_as_slice(at)
            )));
            sum
        });
        products.iter().for_each(|product| add_scaled(rest, -1.0, product));
        self.forward(rest);
        self.backward(rest);
        let parts = split(lead, strips.ranges().map(|columns| columns.len()));
        workers.map_all(strips.ranges().zip(parts), |(columns, lead)| {
            columns.zip(lead).for_each(|(at, value)| *value -= dot(rest, border.col_as_slice(at)));
        });
        let mut solution = vec![0.0; self.width];
        for ((&column, scale), value) in self.order.iter().zip(&self.scales).zip(values) {
            solution[column] = value * scale;
        }
        solution
    }

    pub fn sound_columns(&self) -> usize {
        self.order.len() - self.suspects.len()
    }

    pub fn is_sound(&self) -> bool {
        self.suspects.is_empty()
    }

    /// Each suspect column, or with `all` every column, with its regression on the sound columns
    /// before it. Latest first.
    pub fn regressions(&self, all: bool) -> impl Iterator<Item = (usize, Vec<f64>)> {
        let chosen = (0..self.lower.nrows())
            .rev()
            .filter(move |at| self.lead() == 0 && (all || self.suspects.contains(at)));
        chosen.map(|at| {
            let mut scaled: Vec<f64> = (0..at).map(|earlier| self.lower[(at, earlier)]).collect();
            self.backward(&mut scaled);
            let mut coefficients = vec![0.0; self.width];
            // What is this small is rounding, or else is found by the next regression.
            for (earlier, value) in
                scaled.into_iter().enumerate().filter(|(_, value)| value.abs() > 1e-11)
            {
                coefficients[self.order[earlier]] = value * self.scales[earlier] / self.scales[at];
            }
            (self.order[at], coefficients)
        })
    }

    /// The least that any column adds to the information of those before it.
    pub fn least_information(&self) -> f64 {
        let pivot = |position: usize| {
            position.checked_sub(self.lead()).map_or(1.0, |at| self.lower[(at, at)])
        };
        let added = self
            .scales
            .iter()
            .enumerate()
            .map(|(position, scale)| (pivot(position) / scale).powi(2));
        added.fold(if self.vanished.is_empty() { f64::INFINITY } else { 0.0 }, f64::min)
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn rank(&self) -> usize {
        self.order.len()
    }

    pub fn workers(&self) -> Workers {
        Workers::new(self.threads)
    }

    /// The dense columns of a root of the inverse, as a line for each working column, and their
    /// number. The inverse is this matrix times its transpose, plus the [`Cholesky::lead_root`]'s.
    pub fn shared_root(&self) -> Result<(Vec<f64>, usize)> {
        let (size, workers) = (self.lower.nrows(), self.workers());
        let inverse = triangle::invert(self.lower.as_ref(), self.border.as_ref(), &workers)?;
        let mut root = workers.filled(0.0, self.width * size)?;
        let mut positions = vec![None; self.width];
        self.order.iter().enumerate().for_each(|(at, &column)| positions[column] = Some(at));
        let lines = ENTRIES_PER_TASK.div_ceil(size.max(1));
        let tasks = root.chunks_mut(lines * size.max(1)).zip(positions.chunks(lines));
        workers.map(tasks, |(root, positions)| {
            for (line, &position) in root.chunks_mut(size).zip(positions) {
                let Some(position) = position else { continue };
                add_scaled(line, self.scales[position], inverse.col_as_slice(position));
            }
            Ok(())
        })?;
        Ok((root, size))
    }

    /// The root's other columns, each of which has one entry: its working column and its value.
    pub fn lead_root(&self) -> impl ExactSizeIterator<Item = (usize, f64)> {
        self.order.iter().copied().zip(self.scales.iter().copied()).take(self.lead())
    }

    /// `R` such that the inverse is `R R'`: a line of [`Cholesky::rank`] numbers for each column.
    pub fn inverse_root(&self) -> Result<Vec<f64>> {
        let (shared, first) = self.shared_root()?;
        let mut root = widened(shared, self.width, self.rank())?;
        for (axis, (column, value)) in (first..).zip(self.lead_root()) {
            root[column * self.rank() + axis] = value;
        }
        Ok(root)
    }
}

impl Factorised for Cholesky {
    fn solve(&self, vector: &[f64]) -> Vec<f64> {
        self.solve(vector)
    }

    fn log_determinant(&self) -> f64 {
        let pivots = self.lower.diagonal().column_vector().iter().map(|pivot| pivot.ln());
        2.0 * (pivots.sum::<f64>() - self.scales.iter().map(|scale| scale.ln()).sum::<f64>())
    }

    fn root(&self, columns: Range<usize>) -> Result<Array2<f64>> {
        let whole = Array2::from_shape_vec((self.width, self.rank()), self.inverse_root()?);
        Ok(whole.unwrap_or_default().slice_move(s![columns, ..]))
    }
}
