//! The passes of a penalised fit, for any number of linear predictors.

use serde::{Deserialize, Serialize};

use super::{Basis, Gram, Pass, Reading, Rows, Scratch, Tile};
use crate::Result;
use crate::family::predictors::{Damping, Predictors, RowDerivatives};
use crate::linalg::{add_scaled, add_to, dot, triple_dot};

/// From each equation's working columns to its slots.
pub(crate) fn spread(basis: &Basis, by_column: &[f64]) -> Vec<f64> {
    end_to_end(by_column.chunks(basis.width()).map(|part| basis.spread(part)))
}

/// The reverse of [`spread`].
pub(crate) fn gather(basis: &Basis, by_slot: &[f64]) -> Vec<f64> {
    end_to_end(by_slot.chunks(basis.slots()).map(|part| basis.gather(part)))
}

/// Unlike `flatten`, this does not copy a lone vector, nor the others a number at a time.
fn end_to_end(mut parts: impl Iterator<Item = Vec<f64>>) -> Vec<f64> {
    let mut all = parts.next().unwrap_or_default();
    parts.for_each(|part| all.extend_from_slice(&part));
    all
}

/// The sums and the sums of squares, by working column.
pub(crate) fn gather_moments(basis: &Basis, by_slot: &[[f64; 2]]) -> [Vec<f64>; 2] {
    [0, 1].map(|power| basis.gather(&Vec::from_iter(by_slot.iter().map(|sums| sums[power]))))
}

/// The pairs of equations in a symmetric matrix's lower triangle.
pub(crate) fn pairs(count: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..count).flat_map(|k| (0..=k).map(move |l| (k, l)))
}

/// What [`Evaluation`] sums of the second derivatives.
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
///
/// Only differences between classes matter, and their scores sum to 0. So the products with the
/// design leave out the first class.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Evaluation {
    reading: Reading,
    /// By slot, as are the sums. They are relative to any first class, which has none.
    coefficients: Vec<f64>,
    damping: Damping,
    second: Second,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct EvaluationSum {
    pub loss: f64,
    pub score: Vec<f64>,
    pub grams: Vec<Gram>,
    pub moments: Moments,
    /// Each tile's first row and its derivatives, if they are kept.
    #[serde(skip)]
    tiles: Vec<(usize, RowDerivatives)>,
}

/// What a preconditioner needs to know of the Hessian.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Moments {
    /// Each slot's sum and sum of squares, weighted by the traces of the rows' Hessians.
    pub by_slot: Vec<[f64; 2]>,
    /// The sum of the rows' Hessians, of which only the lower triangle is filled.
    pub row_hessians: Vec<f64>,
}

impl Evaluation {
    pub fn new(
        reading: &Reading,
        basis: &Basis,
        at: &[f64],
        damping: Damping,
        second: Second,
    ) -> Self {
        let mut coefficients = spread(basis, at);
        if reading.predictors.count() > 1 && !at.is_empty() {
            let first: Vec<f64> = coefficients.drain(..basis.slots()).collect();
            coefficients.chunks_mut(first.len()).for_each(|own| add_scaled(own, -1.0, &first));
        }
        Self { reading: reading.clone(), coefficients, damping, second }.with(second)
    }

    /// At the same point. Cross-products need the tiles' copies of the columns.
    pub fn with(&self, second: Second) -> Self {
        let mut pass = Self { second, ..self.clone() };
        if pass.is_quadratic() {
            pass.reading = Reading::by_tiles(self.reading.predictors);
        }
        pass
    }

    pub fn run(&self, rows: &mut Rows, basis: &Basis) -> Result<EvaluationSum> {
        crate::runtime::memory::require::<f64>(2 * self.size(basis) + 6 * self.coefficients.len())?;
        let mut sum = self.reading.fold(rows, basis, self)?;
        if self.skipped() > 0 {
            let mut first = vec![0.0; basis.slots()];
            sum.score.chunks(first.len()).for_each(|own| add_scaled(&mut first, -1.0, own));
            sum.score.splice(..0, first);
        }
        Ok(sum)
    }

    fn skipped(&self) -> usize {
        usize::from(self.reading.predictors.count() > 1)
    }

    fn grams(&self) -> usize {
        match self.second {
            Second::Nothing | Second::ForProducts { .. } => 0,
            Second::Traces => 1,
            Second::Hessian => pairs(self.reading.predictors.count()).count(),
        }
    }

    fn derivatives(&self, tile: &Tile, eta: &mut [f64]) -> (f64, RowDerivatives) {
        let (predictors, mut rows) = (self.reading.predictors, RowDerivatives::default());
        let (first, others) = eta.split_at_mut(self.skipped() * tile.len());
        first.fill(0.0);
        self.reading.of(tile).product(&self.coefficients, others);
        add_to(eta, tile.offset());
        let y = if let Predictors::Binomial(_) = predictors { tile.y() } else { tile.shares() };
        let damping = (self.second != Second::Nothing).then_some(self.damping);
        (rows.take(predictors, (y, tile.weights()), eta, damping), rows)
    }
}

impl Pass for Evaluation {
    type Sum = EvaluationSum;

    fn zero(&self, basis: &Basis) -> EvaluationSum {
        let count = self.reading.predictors.count();
        let with_moments = matches!(self.second, Second::ForProducts { with_moments: true, .. });
        let slots = if with_moments { basis.slots() } else { 0 };
        EvaluationSum {
            loss: 0.0,
            score: vec![0.0; self.coefficients.len()],
            grams: (0..self.grams()).map(|_| Gram::zeros(basis)).collect(),
            moments: Moments {
                by_slot: vec![[0.0; 2]; slots],
                row_hessians: vec![0.0; count * count],
            },
            tiles: vec![],
        }
    }

    fn add(&self, tile: &Tile, scratch: &mut Scratch, sum: &mut EvaluationSum) {
        let (count, len, reader) =
            (self.reading.predictors.count(), tile.len(), self.reading.of(tile));
        let ([lines], panel) = scratch.lines(count * len);
        let (loss, mut rows) = self.derivatives(tile, lines);
        sum.loss += loss;
        reader.add_transposed(&rows.score[self.skipped() * len..], &mut sum.score);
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
                    reader.add_moments(weights, &mut sum.moments.by_slot);
                    let ones = vec![1.0; len];
                    for (k, l) in pairs(count) {
                        rows.entry((k, l), weights);
                        sum.moments.row_hessians[l * count + k] += dot(weights, &ones);
                    }
                }
                rows.score = vec![];
                sum.tiles.extend(keeps_rows.then_some((tile.rows.start, rows)));
            }
        }
    }

    fn merge(sum: &mut EvaluationSum, later: EvaluationSum) {
        sum.loss += later.loss;
        add_to(&mut sum.score, &later.score);
        sum.grams.iter_mut().zip(&later.grams).for_each(|(gram, later)| gram.merge(later));
        Spreads::merge(&mut sum.moments.by_slot, later.moments.by_slot);
        add_to(&mut sum.moments.row_hessians, &later.moments.row_hessians);
        sum.tiles.extend(later.tiles);
    }

    fn is_quadratic(&self) -> bool {
        self.grams() > 0
    }

    fn size(&self, basis: &Basis) -> usize {
        self.grams() * Gram::size(basis) + self.coefficients.len()
    }
}

/// The Hessian at a point, times a direction. Both are by slot.
#[derive(Serialize, Deserialize)]
pub(crate) struct HessianProduct {
    at: Evaluation,
    pub direction: Vec<f64>,
    /// What the point's pass kept. Rows that are not in memory work it out again.
    #[serde(skip)]
    tiles: Vec<(usize, RowDerivatives)>,
}

impl HessianProduct {
    pub fn new(at: &Evaluation, found: Option<&mut EvaluationSum>) -> Self {
        let at = at.with(Second::ForProducts { keeps_rows: false, with_moments: false });
        let tiles = found.map(|found| std::mem::take(&mut found.tiles)).unwrap_or_default();
        Self { at, direction: vec![], tiles }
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
pub(crate) struct Losses(pub Vec<Evaluation>);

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
    type Sum = Vec<[f64; 2]>;

    fn zero(&self, basis: &Basis) -> Self::Sum {
        vec![[0.0; 2]; basis.slots()]
    }

    fn add(&self, tile: &Tile, scratch: &mut Scratch, sum: &mut Self::Sum) {
        if self.centres.is_empty() {
            return self.reading.of(tile).add_moments(tile.weights(), sum);
        }
        let (([values], _), mut unit) = (scratch.lines(tile.len()), vec![0.0; sum.len()]);
        for &(slot, centre) in &self.centres {
            unit[slot] = 1.0;
            tile.product(&unit, values);
            unit[slot] = 0.0;
            values.iter_mut().for_each(|value| *value -= centre);
            sum[slot][0] += dot(values, tile.weights());
            sum[slot][1] += triple_dot(values, tile.weights(), values);
        }
    }

    fn merge(sum: &mut Self::Sum, later: Self::Sum) {
        add_to(sum.as_flattened_mut(), later.as_flattened());
    }
}
