//! Passes that check a separating direction row by row.

use serde::{Deserialize, Serialize};

use super::tile::margin;
use super::{Basis, Pass, Scratch, Separator, Tile};
use crate::linalg::cone::Generators;

/// A separated row's η ends at least this far out, where every link is within 2e-22 of its limit.
const LIMIT_MARGIN: f64 = 50.0;
/// A sum this small beside its addends is rounding error.
const CANCELLED: f64 = 1e-10;

#[derive(Serialize, Deserialize)]
pub(crate) struct Margins {
    pub separator: Separator,
    /// By design slot. Needed only for [`MarginSum::distance_to_limit`].
    pub coefficients: Option<Vec<f64>>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct MarginSum {
    /// The rows that the separator does not mark.
    pub remaining: usize,
    /// The largest move of a row away from its class.
    pub wrong_way: f64,
    /// How far along the direction the coefficients must go to take the marked rows to the limit.
    pub distance_to_limit: f64,
}

impl Pass for Margins {
    const NAME: &'static str = "margins";
    type Sum = MarginSum;

    fn zero(&self, _: &Basis) -> MarginSum {
        MarginSum::default()
    }

    fn add(&self, tile: &Tile, scratch: &mut Scratch, sum: &mut MarginSum) {
        let ([along, eta], _) = scratch.lines(tile.len());
        tile.product(&self.separator.direction, along);
        let mut marked = vec![];
        for (row, ((&y, &weight), &along)) in
            tile.y().iter().zip(tile.weights()).zip(&*along).enumerate()
        {
            if weight != 0.0 && along == 0.0 {
                sum.remaining += 1;
            } else if weight != 0.0 && margin(y, along) > self.separator.threshold {
                marked.push(row);
            } else if weight != 0.0 {
                sum.remaining += 1;
                sum.wrong_way = sum.wrong_way.max(-margin(y, along));
            }
        }
        if let Some(coefficients) = self.coefficients.as_ref().filter(|_| !marked.is_empty()) {
            tile.linear_predictor(coefficients, eta);
            for row in marked {
                let distance = (LIMIT_MARGIN - margin(tile.y()[row], eta[row])) / along[row].abs();
                sum.distance_to_limit = sum.distance_to_limit.max(distance);
            }
        }
    }

    fn merge(sum: &mut MarginSum, later: MarginSum) {
        sum.remaining += later.remaining;
        sum.wrong_way = sum.wrong_way.max(later.wrong_way);
        sum.distance_to_limit = sum.distance_to_limit.max(later.distance_to_limit);
    }
}

/// The separated rows' margins along each of some directions. A mix of those directions
/// separates if it has a positive product with every one of them.
#[derive(Serialize, Deserialize)]
pub(crate) struct Constraints {
    pub separators: Vec<Separator>,
    /// For each design slot, its part in each direction.
    pub directions: Vec<Vec<f64>>,
}

impl Pass for Constraints {
    const NAME: &'static str = "constraints";
    type Sum = Generators;

    fn zero(&self, _: &Basis) -> Generators {
        Generators::default()
    }

    fn add(&self, tile: &Tile, scratch: &mut Scratch, sum: &mut Self::Sum) {
        let ((x, width), count) = (tile.dense(), self.directions.first().map_or(0, Vec::len));
        for separator in &self.separators {
            let ([along], _) = scratch.lines(tile.len());
            tile.product(&separator.direction, along);
            let y = tile.y();
            for row in
                tile.counted_rows().filter(|&row| margin(y[row], along[row]) > separator.threshold)
            {
                let mut sums = vec![[0.0; 2]; count];
                let mut add = |slot: usize, value: f64| {
                    for ([sum, size], part) in sums.iter_mut().zip(&self.directions[slot]) {
                        (*sum, *size) = (*sum + value * part, *size + (value * part).abs());
                    }
                };
                tile.indexed_entries(row, &mut add);
                (0..width).for_each(|j| add(self.directions.len() - width + j, x.column(j)[row]));
                let margins = sums.into_iter().map(|[sum, size]| {
                    if sum.abs() > CANCELLED * size { margin(y[row], sum) } else { 0.0 }
                });
                sum.insert(&margins.collect::<Vec<_>>());
            }
        }
    }

    fn merge(sum: &mut Generators, later: Generators) {
        sum.merge(later);
    }
}
