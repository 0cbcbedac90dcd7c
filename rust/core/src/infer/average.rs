//! Sums over weighted rows, from which marginal effects and their gradients are made.

use serde::{Deserialize, Serialize};

use crate::data::design::Design;
use crate::linalg::add_to;
use crate::pass::{Basis, Observations, Pass, Rows, Scratch, Tile};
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
        let (rows, basis) = self.rows()?;
        let memory = rows.memory().filter(|_| coefficients.len() == basis.width());
        let misfit = || Error::Data("the design needs one coefficient for each column".into());
        let memory = memory.ok_or_else(misfit)?;
        let by_slot = basis.spread(coefficients);
        memory.map(&basis, |tile, _, out| tile.product(&by_slot, out))
    }

    /// `X' weights`. The weights may be negative.
    pub fn column_sums(self) -> Result<Vec<f64>> {
        let (mut rows, basis) = self.rows()?;
        Ok(basis.gather(&rows.fold_in_memory(&basis, &ColumnSums)?))
    }

    fn rows(&self) -> Result<(Rows<'_>, Basis)> {
        let Self { design, weights, workers } = self;
        // No response is read, so the weights stand in for it.
        let observations =
            Observations { design, y: weights, weights: Some(weights), offset: None, trials: None };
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
