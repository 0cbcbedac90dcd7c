//! Sums of the columns and of their products, which need no coefficients.

use serde::{Deserialize, Serialize};

use super::{Basis, Gram, Pass, Scratch, Tile};
use crate::linalg::{add_to, dot};

/// `X' X` over the rows that count, and their number. Every row has the same say, so that the
/// rank does not depend on the weights.
#[derive(Serialize, Deserialize)]
pub(crate) struct CrossProducts;

impl Pass for CrossProducts {
    type Sum = (Gram, f64);

    fn zero(&self, basis: &Basis) -> Self::Sum {
        (Gram::zeros(basis), 0.0)
    }

    fn add(&self, tile: &Tile, scratch: &mut Scratch, (gram, rows): &mut Self::Sum) {
        let ([counts], panel) = scratch.lines(tile.len());
        counts
            .iter_mut()
            .zip(tile.weights())
            .for_each(|(count, &weight)| *count = f64::from(weight != 0.0));
        *rows += dot(counts, counts);
        gram.add(tile, counts, panel);
    }

    fn merge(sum: &mut Self::Sum, later: Self::Sum) {
        sum.0.merge(&later.0);
        sum.1 += later.1;
    }

    fn is_quadratic(&self) -> bool {
        true
    }
}

/// Each slot's weighted sum, and weighted sum of squares.
#[derive(Serialize, Deserialize)]
pub(crate) struct ColumnMoments;

impl Pass for ColumnMoments {
    type Sum = [Vec<f64>; 2];

    fn zero(&self, basis: &Basis) -> Self::Sum {
        [(); 2].map(|()| vec![0.0; basis.slots()])
    }

    fn add(&self, tile: &Tile, scratch: &mut Scratch, [sums, squares]: &mut Self::Sum) {
        let (weights, (x, width)) = (tile.weights(), tile.dense());
        tile.add_transposed(weights, sums);
        let first_dense = squares.len() - width;
        let ([weighted], _) = scratch.lines(tile.len());
        for (j, square) in squares[first_dense..].iter_mut().enumerate() {
            weighted
                .iter_mut()
                .zip(x.column(j).iter().zip(weights))
                .for_each(|(to, (x, w))| *to = x * w);
            *square += dot(weighted, x.column(j));
        }
        for row in tile.counted_rows().take_while(|_| first_dense > 0) {
            tile.indexed_entries(row, |slot, value| squares[slot] += weights[row] * value * value);
        }
    }

    fn merge(sum: &mut Self::Sum, later: Self::Sum) {
        sum.iter_mut().zip(&later).for_each(|(sum, later)| add_to(sum, later));
    }
}
