//! How large the columns get, which bounds what a step can do to any row.

use serde::{Deserialize, Serialize};

use super::{Basis, Tile};
use crate::linalg::add_scaled;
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
            let mut most = extent.to_bits() as i64;
            for value in values {
                most = most.max(value.abs().to_bits() as i64);
            }
            *extent = f64::from_bits(most as u64);
        });
    }

    pub fn merge(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(extent, other)| *extent = extent.max(*other));
    }

    /// No margin moves by more than this under a flat step of the working columns.
    pub fn most_move(&self, basis: &Basis, step: &[f64]) -> f64 {
        let (equations, extras) = basis.family.split(step);
        let equations: Vec<&[f64]> = equations.collect();
        let moves = basis.family.pairs().map(|(a, b)| {
            let mut difference = equations[a].to_vec();
            b.iter().for_each(|&b| add_scaled(&mut difference, -1.0, equations[b]));
            self.of_equation(basis, &difference)
        });
        moves.fold(0.0, f64::max) + largest(extras)
    }

    fn of_equation(&self, basis: &Basis, step: &[f64]) -> f64 {
        let (layout, step) = (basis.layout(), basis.spread(step));
        if layout.sparse_width() > 0 {
            return f64::INFINITY;
        }
        let sizes = (layout.factors().iter().map(|slots| largest(&step[slots.clone()])))
            .chain(step[layout.first_dense()..].iter().map(|step| step.abs()));
        sizes.zip(&self.0).map(|(size, extent)| size * extent).sum()
    }
}

fn largest(values: &[f64]) -> f64 {
    values.iter().fold(0.0, |most, value| value.abs().max(most))
}
