//! How large the columns get, which bounds what a step can do to any row.

use serde::{Deserialize, Serialize};

use super::{Basis, Tile};
use crate::vectorized;

/// The largest size of each factor's multiplier, then of each dense column.
#[derive(Serialize, Deserialize)]
pub(crate) struct Extents(Vec<f64>);

impl Extents {
    pub fn zeros(basis: &Basis) -> Self {
        Self(vec![0.0; basis.layout().factors().len() + basis.dense_width()])
    }

    pub fn add(&mut self, tile: &Tile) {
        let (x, width) = tile.dense();
        let multipliers = tile.factors().map(|(factor, _)| factor.multipliers(tile.rows.clone()));
        let columns = (multipliers.map(|values| values.unwrap_or(&[1.0])))
            .chain((0..width).map(|j| &x.column(j)[..tile.rows.len()]));
        // Sizes order as their bits do, and a maximum of integers vectorises.
        vectorized!(for (extent, values) in self.0.iter_mut().zip(columns) {
            let bits = values.iter().map(|value| value.abs().to_bits() as i64);
            *extent = f64::from_bits(bits.fold(extent.to_bits() as i64, i64::max) as u64);
        });
    }

    pub fn merge(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(extent, other)| *extent = extent.max(*other));
    }

    /// No row's η moves by more than this under a step of the working columns.
    pub fn most_move(&self, basis: &Basis, step: &[f64]) -> f64 {
        let (layout, step) = (basis.layout(), basis.spread(step));
        if layout.sparse_width() > 0 {
            return f64::INFINITY;
        }
        let largest = |steps: &[f64]| steps.iter().fold(0.0, |most, step| step.abs().max(most));
        let sizes = (layout.factors().iter().map(|slots| largest(&step[slots.clone()])))
            .chain(step[layout.first_dense()..].iter().map(|step| step.abs()));
        sizes.zip(&self.0).map(|(size, extent)| size * extent).sum()
    }
}
