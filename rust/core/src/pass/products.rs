//! Passes for designs too wide for a Hessian, and for whole paths of coefficients.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Basis, Information, Pass, Scratch, Tile, add_to, weigh_rows};
use crate::data::table::all_finite;
use crate::family::link::Link;
use crate::linalg::simd::Level;
use crate::vectorized;

/// The tile's loss. The lines are scratch, each row's score and its information.
fn weigh(tile: &Tile, link: Link, coefficients: &[f64], lines: [&mut [f64]; 3]) -> f64 {
    let [eta, score, information] = lines;
    tile.linear_predictor(coefficients, eta);
    weigh_rows(link, Information::Observed, (tile.y(), tile.weights()), eta, score, information)
}

/// The loss and its gradient, with as much of the Hessian as preconditions its products.
#[derive(Serialize, Deserialize)]
pub(crate) struct Slopes {
    pub link: Link,
    /// By slot, as are the sums.
    pub coefficients: Vec<f64>,
    /// Whether to sum the diagonal and the products with ones.
    pub profiles: bool,
    pub keeps_information: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SlopesSum {
    pub loss: f64,
    pub total_information: f64,
    pub gradient: Vec<f64>,
    pub diagonal: Vec<f64>,
    /// Each slot's product with a column of ones.
    pub with_ones: Vec<f64>,
    /// Each row's, if it is kept.
    pub information: Vec<f64>,
}

impl SlopesSum {
    pub fn is_finite(&self) -> bool {
        self.loss.is_finite() && all_finite(&self.gradient) && all_finite(&self.diagonal)
    }
}

impl Pass for Slopes {
    type Sum = SlopesSum;

    fn zero(&self, basis: &Basis) -> SlopesSum {
        let [diagonal, with_ones] =
            [(); 2].map(|()| vec![0.0; if self.profiles { basis.slots() } else { 0 }]);
        let (gradient, information) = (vec![0.0; basis.slots()], vec![]);
        SlopesSum { loss: 0.0, total_information: 0.0, gradient, diagonal, with_ones, information }
    }

    fn add(&self, tile: &Tile, scratch: &mut Scratch, sum: &mut SlopesSum) {
        let ([eta, score, information], _) = scratch.lines(tile.len());
        sum.loss += weigh(tile, self.link, &self.coefficients, [eta, score, information]);
        eta.fill(1.0);
        sum.total_information += Level::current().dot(eta, information);
        tile.add_transposed(score, &mut sum.gradient);
        if !self.profiles {
            return;
        }
        tile.add_transposed(information, &mut sum.with_ones);
        let (x, width) = tile.dense();
        let first_dense = sum.diagonal.len() - width;
        for (j, square) in sum.diagonal[first_dense..].iter_mut().enumerate() {
            *square += weighted_square(x.column(j), information);
        }
        let diagonal = &mut sum.diagonal[..];
        for row in tile.counted_rows().take_while(|_| first_dense > 0) {
            let weight = information[row];
            tile.indexed_entries(row, |slot, value| diagonal[slot] += weight * value * value);
        }
        if self.keeps_information {
            sum.information.extend_from_slice(&information[..tile.rows.len()]);
        }
    }

    fn merge(sum: &mut SlopesSum, later: SlopesSum) {
        sum.loss += later.loss;
        sum.total_information += later.total_information;
        add_to(&mut sum.gradient, &later.gradient);
        add_to(&mut sum.diagonal, &later.diagonal);
        add_to(&mut sum.with_ones, &later.with_ones);
        sum.information.extend(later.information);
    }
}

/// `Σ weights × values²`, for lengths that are a multiple of 16.
pub(crate) fn weighted_square(values: &[f64], weights: &[f64]) -> f64 {
    vectorized!({
        let mut sums = [0.0; 16];
        for (x, w) in values.as_chunks::<16>().0.iter().zip(weights.as_chunks::<16>().0) {
            sums = std::array::from_fn(|k| sums[k] + w[k] * x[k] * x[k]);
        }
        // Seeing the total, the compiler would keep the sums in narrower vectors.
        let sums = std::hint::black_box(sums);
        (0..4).map(|k| (sums[k] + sums[k + 8]) + (sums[k + 4] + sums[k + 12])).sum()
    })
}

/// The Hessian at some coefficients, times a direction. All are by slot.
#[derive(Serialize, Deserialize)]
pub(crate) struct HessianProduct {
    pub link: Link,
    pub coefficients: Vec<f64>,
    pub direction: Vec<f64>,
    /// What [`Slopes`] kept at these coefficients. Rows that are elsewhere work it out again.
    #[serde(skip)]
    pub information: Arc<Vec<f64>>,
}

impl Pass for HessianProduct {
    type Sum = Vec<f64>;

    fn zero(&self, basis: &Basis) -> Vec<f64> {
        vec![0.0; basis.slots()]
    }

    fn add(&self, tile: &Tile, scratch: &mut Scratch, sum: &mut Vec<f64>) {
        let ([along, score, information], _) = scratch.lines(tile.len());
        if self.information.is_empty() {
            weigh(tile, self.link, &self.coefficients, [along, score, information]);
        } else {
            let (known, padding) = information.split_at_mut(tile.rows.len());
            known.copy_from_slice(&self.information[tile.rows.clone()]);
            padding.fill(0.0);
        }
        tile.product(&self.direction, along);
        along.iter_mut().zip(&*information).for_each(|(along, weight)| *along *= weight);
        tile.add_transposed(along, sum);
    }

    fn merge(sum: &mut Vec<f64>, later: Vec<f64>) {
        add_to(sum, &later);
    }
}

/// The loss at each of many vectors of coefficients, from one read of the rows.
#[derive(Serialize, Deserialize)]
pub(crate) struct Losses {
    pub link: Link,
    pub coefficients: Vec<Vec<f64>>,
}

impl Pass for Losses {
    type Sum = Vec<f64>;

    fn zero(&self, _: &Basis) -> Vec<f64> {
        vec![0.0; self.coefficients.len()]
    }

    fn add(&self, tile: &Tile, scratch: &mut Scratch, sum: &mut Vec<f64>) {
        let ([eta, score, information], _) = scratch.lines(tile.len());
        for (coefficients, sum) in self.coefficients.iter().zip(sum) {
            *sum += weigh(tile, self.link, coefficients, [eta, score, information]);
        }
    }

    fn merge(sum: &mut Vec<f64>, later: Vec<f64>) {
        add_to(sum, &later);
    }
}
