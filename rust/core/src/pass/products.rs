//! The passes of a penalised fit, for any number of linear predictors.

use serde::{Deserialize, Serialize};

use super::{Basis, Gram, Pass, Reading, Rows, Scratch, Tile, add_to, triple_dot};
use crate::Result;
use crate::family::predictors::{Damping, Predictors, RowDerivatives};
use crate::linalg::simd::Level;

/// From each equation's working columns to its slots.
pub(crate) fn spread(basis: &Basis, by_column: &[f64]) -> Vec<f64> {
    by_column.chunks(basis.width()).flat_map(|part| basis.spread(part)).collect()
}

/// The reverse of [`spread`].
pub(crate) fn gather(basis: &Basis, by_slot: &[f64]) -> Vec<f64> {
    by_slot.chunks(basis.slots()).flat_map(|part| basis.gather(part)).collect()
}

/// The pairs of equations in a symmetric matrix's lower triangle.
pub(crate) fn pairs(count: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..count).flat_map(|k| (0..=k).map(move |l| (k, l)))
}

/// What [`Slopes`] sums of the second derivatives.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Second {
    Nothing,
    /// For a [`HessianProduct`]: each row's Hessian, and the moments that precondition it.
    ForProducts {
        keeps_rows: bool,
        with_moments: bool,
    },
    /// The cross-products, weighted by the traces of the rows' Hessians.
    Traces,
    /// The cross-products for each of the [`pairs`].
    Hessian,
}

/// The loss and its derivatives.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Slopes {
    reading: Reading,
    /// By slot, as are the sums.
    coefficients: Vec<f64>,
    damping: Damping,
    second: Second,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SlopesSum {
    pub loss: f64,
    pub score: Vec<f64>,
    pub grams: Vec<Gram>,
    /// Each slot's sum and sum of squares, weighted by the traces.
    pub moments: [Vec<f64>; 2],
    /// The sum of the rows' Hessians, of which only the lower triangle is filled.
    pub row_hessians: Vec<f64>,
    /// Each tile's first row and its derivatives, if they are kept.
    #[serde(skip)]
    tiles: Vec<(usize, RowDerivatives)>,
}

impl Slopes {
    pub fn new(
        reading: &Reading,
        basis: &Basis,
        at: &[f64],
        damping: Damping,
        second: Second,
    ) -> Self {
        Self { reading: reading.clone(), coefficients: spread(basis, at), damping, second }
            .with(second)
    }

    /// At the same point. Cross-products need the tiles' copies of the columns.
    pub fn with(&self, second: Second) -> Self {
        let mut pass = Self { second, ..self.clone() };
        if pass.is_quadratic() {
            pass.reading = Reading::by_tiles(self.reading.predictors);
        }
        pass
    }

    pub fn run(&self, rows: &mut Rows, basis: &Basis) -> Result<SlopesSum> {
        let grams =
            if self.second == Second::Hessian { self.reading.predictors.count().pow(2) } else { 0 };
        crate::runtime::memory::require::<f64>(
            grams * Gram::size(basis) + 8 * self.coefficients.len(),
        )?;
        self.reading.fold(rows, basis, self)
    }

    fn derivatives(&self, tile: &Tile, eta: &mut [f64]) -> (f64, RowDerivatives) {
        let (predictors, mut rows) = (self.reading.predictors, RowDerivatives::default());
        self.reading.of(tile).product(&self.coefficients, eta);
        add_to(eta, tile.offset());
        let y = if let Predictors::Binomial(_) = predictors { tile.y() } else { tile.shares() };
        (rows.take(predictors, (y, tile.weights()), eta, self.damping), rows)
    }
}

impl Pass for Slopes {
    type Sum = SlopesSum;

    fn zero(&self, basis: &Basis) -> SlopesSum {
        let count = self.reading.predictors.count();
        let (grams, slots) = match self.second {
            Second::Nothing => (0, 0),
            Second::ForProducts { with_moments, .. } => {
                (0, usize::from(with_moments) * basis.slots())
            }
            Second::Traces => (1, 0),
            Second::Hessian => (pairs(count).count(), 0),
        };
        SlopesSum {
            loss: 0.0,
            score: vec![0.0; self.coefficients.len()],
            grams: (0..grams).map(|_| Gram::zeros(basis)).collect(),
            moments: [(); 2].map(|()| vec![0.0; slots]),
            row_hessians: vec![0.0; count * count],
            tiles: vec![],
        }
    }

    fn add(&self, tile: &Tile, scratch: &mut Scratch, sum: &mut SlopesSum) {
        let (count, len, reader) =
            (self.reading.predictors.count(), tile.len(), self.reading.of(tile));
        let ([lines], panel) = scratch.lines(count * len);
        let (loss, mut rows) = self.derivatives(tile, lines);
        sum.loss += loss;
        reader.add_transposed(&rows.score, &mut sum.score);
        let weights = &mut lines[..len];
        match self.second {
            Second::Nothing => (),
            Second::Traces => {
                rows.traces(weights);
                sum.grams[0].add(tile, weights, panel);
            }
            Second::Hessian => sum.grams.iter_mut().zip(pairs(count)).for_each(|(gram, pair)| {
                rows.entry(pair, weights);
                gram.add(tile, weights, panel);
            }),
            Second::ForProducts { keeps_rows, with_moments } => {
                if with_moments {
                    rows.traces(weights);
                    reader.add_moments(weights, &mut sum.moments);
                }
                let ones = vec![1.0; len];
                for (k, l) in pairs(count) {
                    rows.entry((k, l), weights);
                    sum.row_hessians[l * count + k] += Level::current().dot(weights, &ones);
                }
                rows.score = vec![];
                sum.tiles.extend(keeps_rows.then_some((tile.rows.start, rows)));
            }
        }
    }

    fn merge(sum: &mut SlopesSum, later: SlopesSum) {
        sum.loss += later.loss;
        add_to(&mut sum.score, &later.score);
        sum.grams.iter_mut().zip(&later.grams).for_each(|(gram, later)| gram.merge(later));
        sum.moments.iter_mut().zip(&later.moments).for_each(|(sum, later)| add_to(sum, later));
        add_to(&mut sum.row_hessians, &later.row_hessians);
        sum.tiles.extend(later.tiles);
    }

    fn is_quadratic(&self) -> bool {
        matches!(self.second, Second::Traces | Second::Hessian)
    }
}

/// The Hessian at a point, times a direction. Both are by slot.
#[derive(Serialize, Deserialize)]
pub(crate) struct HessianProduct {
    at: Slopes,
    pub direction: Vec<f64>,
    /// What the point's pass kept. Rows that are not in memory work it out again.
    #[serde(skip)]
    tiles: Vec<(usize, RowDerivatives)>,
}

impl HessianProduct {
    pub fn new(at: Slopes, found: &mut SlopesSum) -> Self {
        Self { at, direction: vec![], tiles: std::mem::take(&mut found.tiles) }
    }

    pub fn point(&self) -> &Slopes {
        &self.at
    }

    pub fn run(&self, rows: &mut Rows, basis: &Basis) -> Result<Vec<f64>> {
        self.at.reading.fold(rows, basis, self)
    }
}

impl Pass for HessianProduct {
    type Sum = Vec<f64>;

    fn zero(&self, _: &Basis) -> Vec<f64> {
        vec![0.0; self.direction.len()]
    }

    fn add(&self, tile: &Tile, scratch: &mut Scratch, sum: &mut Vec<f64>) {
        let reader = self.at.reading.of(tile);
        let ([lines], _) = scratch.lines(self.at.reading.predictors.count() * tile.len());
        let rows = match self.tiles.binary_search_by_key(&tile.rows.start, |(start, _)| *start) {
            Ok(index) => &self.tiles[index].1,
            Err(_) => &self.at.derivatives(tile, lines).1,
        };
        reader.product(&self.direction, lines);
        rows.multiply(lines, tile.len());
        reader.add_transposed(lines, sum);
    }

    fn merge(sum: &mut Vec<f64>, later: Vec<f64>) {
        add_to(sum, &later);
    }
}

/// The loss at each of many points, from one read of the rows.
#[derive(Serialize, Deserialize)]
pub(crate) struct Losses(pub Vec<Slopes>);

impl Pass for Losses {
    type Sum = Vec<f64>;

    fn zero(&self, _: &Basis) -> Vec<f64> {
        vec![0.0; self.0.len()]
    }

    fn add(&self, tile: &Tile, scratch: &mut Scratch, sum: &mut Vec<f64>) {
        for (point, sum) in self.0.iter().zip(sum) {
            let ([eta], _) = scratch.lines(point.reading.predictors.count() * tile.len());
            *sum += point.derivatives(tile, eta).0;
        }
    }

    fn merge(sum: &mut Vec<f64>, later: Vec<f64>) {
        add_to(sum, &later);
    }
}

/// Each slot's weighted sum, and weighted sum of squares.
#[derive(Serialize, Deserialize)]
pub(crate) struct Spreads {
    pub reading: Reading,
    /// If there are any, only these slots are summed, each less a centre. This needs tiles.
    pub centres: Vec<(usize, f64)>,
}

impl Pass for Spreads {
    type Sum = [Vec<f64>; 2];

    fn zero(&self, basis: &Basis) -> Self::Sum {
        [(); 2].map(|()| vec![0.0; basis.slots()])
    }

    fn add(&self, tile: &Tile, scratch: &mut Scratch, sum: &mut Self::Sum) {
        if self.centres.is_empty() {
            return self.reading.of(tile).add_moments(tile.weights(), sum);
        }
        let (([values], _), mut unit) = (scratch.lines(tile.len()), vec![0.0; sum[0].len()]);
        for &(slot, centre) in &self.centres {
            unit[slot] = 1.0;
            tile.product(&unit, values);
            unit[slot] = 0.0;
            values.iter_mut().for_each(|value| *value -= centre);
            sum[0][slot] += Level::current().dot(values, tile.weights());
            sum[1][slot] += triple_dot(values, tile.weights(), values);
        }
    }

    fn merge(sum: &mut Self::Sum, later: Self::Sum) {
        sum.iter_mut().zip(&later).for_each(|(sum, later)| add_to(sum, later));
    }
}
