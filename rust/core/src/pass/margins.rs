//! Passes that check a separating direction margin by margin.

use serde::{Deserialize, Serialize};

use super::{Basis, Hessian, Pass, Scratch, Separator, Tile};
use crate::family::Side;
use crate::linalg::cone::Generators;

/// A separated margin ends at least this far out, where every link is within 2e-22 of its limit.
pub(crate) const LIMIT_MARGIN: f64 = 50.0;
/// Along a direction that moves the separated rows by about 1, less than this is rounding.
pub(crate) const ROUNDING: f64 = 1e-7;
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
    /// The margins that the separator does not mark.
    pub remaining: usize,
    /// The largest fall of a margin along the direction.
    pub wrong_way: f64,
    /// How far along the direction the coefficients must go to take the marked margins to the limit.
    pub distance_to_limit: f64,
}

impl Pass for Margins {
    type Sum = MarginSum;

    fn zero(&self, _: &Basis) -> MarginSum {
        MarginSum::default()
    }

    fn add(&self, tile: &Tile, scratch: &mut Scratch, sum: &mut MarginSum) {
        let weights = tile.outcomes().margin_weights;
        let ([rises, margins, eta], _) = scratch.lines(weights.len());
        tile.rises(&self.separator, eta, rises);
        if let Some(coefficients) = &self.coefficients {
            tile.margins(coefficients, true, eta, margins);
        }
        for ((&rise, margin), _) in rises.iter().zip(margins).zip(weights).filter(|m| *m.1 != 0.0) {
            if rise <= self.separator.threshold {
                sum.remaining += 1;
                sum.wrong_way = sum.wrong_way.max(-rise);
            } else if self.coefficients.is_some() {
                sum.distance_to_limit = sum.distance_to_limit.max((LIMIT_MARGIN - *margin) / rise);
            }
        }
    }

    fn merge(sum: &mut MarginSum, later: MarginSum) {
        sum.remaining += later.remaining;
        sum.wrong_way = sum.wrong_way.max(later.wrong_way);
        sum.distance_to_limit = sum.distance_to_limit.max(later.distance_to_limit);
    }
}

/// The cross-products of the margins that are not separated, and their number. The matrix is
/// singular in just the directions that move none of them.
#[derive(Serialize, Deserialize)]
pub(crate) struct MarginProducts;

impl Pass for MarginProducts {
    type Sum = (Hessian, usize);

    fn zero(&self, basis: &Basis) -> Self::Sum {
        (Hessian::zeros(basis), 0)
    }

    fn add(&self, tile: &Tile, scratch: &mut Scratch, (products, count): &mut Self::Sum) {
        let (rows, [_, lines]) = (tile.outcomes(), tile.family.derivative_lines());
        let ([information, spare], panel) = scratch.blocks([lines, 1], tile.len());
        tile.family.unit_information(rows, information);
        products.add(tile, information, spare, panel);
        *count += rows.margin_weights.iter().filter(|&&weight| weight != 0.0).count();
    }

    fn merge(sum: &mut Self::Sum, later: Self::Sum) {
        sum.0.merge(&later.0);
        sum.1 += later.1;
    }

    fn is_quadratic(&self) -> bool {
        true
    }
}

/// The separated margins along each of some directions. A mix of those directions separates if it
/// has a positive product with every one of them.
#[derive(Serialize, Deserialize)]
pub(crate) struct Constraints {
    pub separators: Vec<Separator>,
    /// For each position of a flat vector by design slot, its part in each direction.
    pub directions: Vec<Vec<f64>>,
}

impl Constraints {
    /// One margin of one row, along each direction.
    fn along_each(&self, tile: &Tile, row: usize, margin: usize) -> Vec<f64> {
        let ((x, width), family) = (tile.dense(), tile.family);
        let slots = (self.directions.len() - family.extras()) / family.equations();
        let mut sums = vec![[0.0; 2]; self.directions[0].len()];
        let mut add = |position: usize, value: f64| {
            for ([sum, size], part) in sums.iter_mut().zip(&self.directions[position]) {
                (*sum, *size) = (*sum + value * part, *size + (value * part).abs());
            }
        };
        let sides = family.sides(tile.y()[row] as usize, margin);
        for (side, sign) in sides.into_iter().zip([1.0, -1.0]) {
            match side {
                Side::Zero => (),
                Side::Extra(extra) => add(family.equations() * slots + extra, sign),
                Side::Equation(equation) => {
                    let (first, first_dense) = (equation * slots, (equation + 1) * slots - width);
                    tile.indexed_entries(row, |slot, value| add(first + slot, sign * value));
                    (0..width).for_each(|j| add(first_dense + j, sign * x.column(j)[row]));
                }
            }
        }
        let cleaned = |[sum, size]: [f64; 2]| if sum.abs() > CANCELLED * size { sum } else { 0.0 };
        sums.into_iter().map(cleaned).collect()
    }
}

impl Pass for Constraints {
    type Sum = Generators;

    fn zero(&self, _: &Basis) -> Generators {
        Generators::default()
    }

    fn add(&self, tile: &Tile, scratch: &mut Scratch, sum: &mut Self::Sum) {
        let weights = tile.outcomes().margin_weights;
        let ([rises, eta], _) = scratch.lines(weights.len());
        for separator in &self.separators {
            tile.rises(separator, eta, rises);
            for at in 0..weights.len() {
                if weights[at] != 0.0 && rises[at] > separator.threshold {
                    sum.insert(&self.along_each(tile, at % tile.len(), at / tile.len()));
                }
            }
        }
    }

    fn merge(sum: &mut Generators, later: Generators) {
        sum.merge(later);
    }
}
