//! Sums over weighted rows, from which marginal effects and their gradients are made.

use serde::{Deserialize, Serialize};

use crate::data::design::Design;
use crate::family::link::{Link, for_link};
use crate::linalg::simd::Level;
use crate::pass::{Basis, Observations, Pass, Rows, Scratch, Tile, add_to};
use crate::runtime::pool::Workers;
use crate::{Error, Result};

/// A design and a weight for each row. A row of weight 0 is left out, whatever it holds.
#[derive(Clone, Copy)]
pub struct Weighted<'a> {
    pub design: &'a Design<'a>,
    pub weights: &'a [f64],
    pub workers: &'a Workers,
}

impl Weighted<'_> {
    /// `X coefficients`, which means nothing in a row that is left out.
    pub fn product(self, coefficients: &[f64]) -> Result<Vec<f64>> {
        let (rows, basis) = self.rows(None)?;
        let memory = rows.memory().filter(|_| coefficients.len() == basis.width());
        let misfit = || Error::Data("the design needs one coefficient for each column".into());
        let memory = memory.ok_or_else(misfit)?;
        let by_slot = basis.spread(coefficients);
        memory.map(&basis, |tile, _, out| tile.product(&by_slot, out))
    }

    /// `X' weights`. The weights may be negative.
    pub fn column_sums(self) -> Result<Vec<f64>> {
        let (mut rows, basis) = self.rows(None)?;
        Ok(basis.gather(&rows.fold_in_memory(&basis, &ColumnSums)?))
    }

    /// For each shift, the weighted sums at `eta + shift` of the probability, of its density,
    /// and if `by_column` is set, of the density times each column.
    pub fn shifted_sums(
        self,
        link: Link,
        eta: &[f64],
        shifts: Vec<f64>,
        by_column: bool,
    ) -> Result<Vec<Vec<f64>>> {
        let (mut rows, basis) = self.rows(Some(eta))?;
        let mut sums = rows.fold_in_memory(&basis, &ShiftedSums { link, shifts, by_column })?;
        for sum in sums.iter_mut().filter(|_| by_column) {
            let by_slot = sum.split_off(2);
            sum.extend(basis.gather(&by_slot));
        }
        Ok(sums)
    }

    fn rows<'r>(&'r self, offset: Option<&'r [f64]>) -> Result<(Rows<'r>, Basis)> {
        let Self { design, weights, workers } = self;
        // No response is read, so the weights stand in for it.
        let observations =
            Observations { design, y: weights, weights: Some(weights), offset, trials: None };
        Ok((Rows::in_memory(observations, workers)?, Basis::plain(design.layout())))
    }
}

#[derive(Serialize, Deserialize)]
struct ColumnSums;

impl Pass for ColumnSums {
    type Sum = Vec<f64>;

    fn zero(&self, basis: &Basis) -> Self::Sum {
        vec![0.0; basis.slots()]
    }

    fn add(&self, tile: &Tile, _: &mut Scratch, sum: &mut Self::Sum) {
        tile.add_transposed(tile.weights(), sum);
    }

    fn merge(sum: &mut Self::Sum, later: Self::Sum) {
        add_to(sum, &later);
    }
}

#[derive(Serialize, Deserialize)]
struct ShiftedSums {
    link: Link,
    shifts: Vec<f64>,
    by_column: bool,
}

impl Pass for ShiftedSums {
    type Sum = Vec<Vec<f64>>;

    fn zero(&self, basis: &Basis) -> Self::Sum {
        vec![vec![0.0; 2 + if self.by_column { basis.slots() } else { 0 }]; self.shifts.len()]
    }

    fn add(&self, tile: &Tile, scratch: &mut Scratch, sums: &mut Self::Sum) {
        let ([probabilities, densities], _) = scratch.lines(tile.len());
        let weights = tile.weights();
        for (&shift, sum) in self.shifts.iter().zip(sums) {
            let rows = probabilities.iter_mut().zip(&mut *densities).zip(tile.offset());
            for_link!(self.link, |link| for ((probability, density), eta) in rows {
                let point = link.at(eta + shift);
                (*probability, *density) = (point.event.probability, point.density());
            });
            sum[0] += Level::current().dot(probabilities, weights);
            sum[1] += Level::current().dot(densities, weights);
            if self.by_column {
                densities.iter_mut().zip(weights).for_each(|(density, weight)| *density *= weight);
                tile.add_transposed(densities, &mut sum[2..]);
            }
        }
    }

    fn merge(sums: &mut Self::Sum, later: Self::Sum) {
        sums.iter_mut().zip(&later).for_each(|(sum, later)| add_to(sum, later));
    }
}
