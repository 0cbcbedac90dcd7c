//! Passes that weigh rows by their leverage: robust covariances and Firth's adjustment.

use serde::{Deserialize, Serialize};

use super::{Basis, Gram, Information, Pass, Scratch, Tile, add_to, weigh_rows};
use crate::family::link::{Link, for_link};
use crate::vectorized;

/// Which heteroscedasticity-consistent covariance to take.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Sandwich {
    /// Squared scores are divided by this power of one minus the leverage: 0 for HC0, 1 for HC2
    /// and 2 for HC3.
    pub leverage_power: i32,
    /// Whether a prior weight stands for that many independent rows, not for one that counts more.
    pub weights_are_frequencies: bool,
}

/// The sum of the outer products of the rows' scores.
#[derive(Serialize, Deserialize)]
pub(crate) struct Meat {
    pub link: Link,
    /// By slot.
    pub coefficients: Vec<f64>,
    /// The inverse information, by slot. Needed only for the leverage.
    pub covariance: Option<Vec<f64>>,
    pub kind: Sandwich,
}

/// Above this leverage, a row fits itself exactly.
const WHOLE_LEVERAGE: f64 = 1.0 - 1e-7;

#[derive(Serialize, Deserialize)]
pub(crate) struct MeatSum {
    pub products: Gram,
    /// The first row whose leverage is 1, by which HC2 and HC3 cannot divide.
    pub exact_row: Option<usize>,
    rows: usize,
}

impl Pass for Meat {
    type Sum = MeatSum;

    fn zero(&self, basis: &Basis) -> MeatSum {
        MeatSum { products: Gram::zeros(basis), exact_row: None, rows: 0 }
    }

    fn add(&self, tile: &Tile, scratch: &mut Scratch, sum: &mut MeatSum) {
        let ([eta, scores, information, repeats], panel) = scratch.lines(tile.len());
        tile.linear_predictor(&self.coefficients, eta);
        let outcomes = (tile.y(), tile.weights());
        weigh_rows(self.link, Information::Expected, outcomes, eta, scores, information);

        // How many independent rows each stands for.
        match self.kind.weights_are_frequencies {
            true => repeats.copy_from_slice(tile.weights()),
            false => repeats.fill(1.0),
        }
        if let Some(trials) = tile.observations.trials.filter(|_| self.kind.weights_are_frequencies)
        {
            repeats
                .iter_mut()
                .zip(&trials[tile.rows.clone()])
                .for_each(|(own, trials)| *own /= trials);
        }
        if let Some(covariance) = &self.covariance {
            let variances = eta;
            tile.quadratic_form(covariance, panel, variances);
            for row in tile.counted_rows() {
                let leverage = information[row] * variances[row] / repeats[row];
                if leverage > WHOLE_LEVERAGE {
                    sum.exact_row.get_or_insert(sum.rows + row);
                }
                repeats[row] *= (1.0 - leverage).powi(self.kind.leverage_power);
            }
        }
        vectorized!(for (score, divisor) in scores.iter_mut().zip(&*repeats) {
            *score = if *score == 0.0 { 0.0 } else { *score / divisor * *score };
        });
        sum.products.add(tile, scores, panel);
        sum.rows += tile.rows.len();
    }

    fn merge(sum: &mut MeatSum, later: MeatSum) {
        sum.products.merge(&later.products);
        sum.exact_row = sum.exact_row.or(later.exact_row.map(|row| sum.rows + row));
        sum.rows += later.rows;
    }

    fn is_quadratic(&self) -> bool {
        true
    }
}

/// The gradient of Jeffreys's penalty, half the log determinant of the information, by slot.
#[derive(Serialize, Deserialize)]
pub(crate) struct BiasAdjustment {
    pub link: Link,
    /// By slot.
    pub coefficients: Vec<f64>,
    /// The inverse information, by slot.
    pub covariance: Vec<f64>,
}

impl Pass for BiasAdjustment {
    type Sum = Vec<f64>;

    fn zero(&self, basis: &Basis) -> Vec<f64> {
        vec![0.0; basis.slots()]
    }

    fn add(&self, tile: &Tile, scratch: &mut Scratch, sum: &mut Vec<f64>) {
        let ([eta, terms], panel) = scratch.lines(tile.len());
        tile.linear_predictor(&self.coefficients, eta);
        tile.quadratic_form(&self.covariance, panel, terms);
        for_link!(self.link, |link| for ((term, &eta), weight) in
            terms.iter_mut().zip(&*eta).zip(tile.weights())
        {
            *term *= 0.5 * weight * link.at(eta).expected_information_slope();
        });
        tile.add_transposed(terms, sum);
    }

    fn merge(sum: &mut Vec<f64>, later: Vec<f64>) {
        add_to(sum, &later);
    }

    fn is_quadratic(&self) -> bool {
        true
    }
}
