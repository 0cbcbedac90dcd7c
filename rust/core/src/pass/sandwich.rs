//! Passes that weigh rows by their leverage: robust covariances and Firth's adjustment.

use serde::{Deserialize, Serialize};

use super::{Basis, Gram, Pass, Scratch, Tile, add_to};
use crate::link::{Link, for_link};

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

impl Pass for Meat {
    const NAME: &'static str = "meat";
    type Sum = Gram;

    fn zero(&self, basis: &Basis) -> Gram {
        Gram::zeros(basis)
    }

    fn add(&self, tile: &Tile, scratch: &mut Scratch, sum: &mut Gram) {
        let ([eta, variance, unit, squares], panel) = scratch.lines(tile.len());
        tile.linear_predictor(&self.coefficients, eta);
        match &self.covariance {
            Some(covariance) => tile.quadratic_form(covariance, panel, variance),
            None => variance.fill(0.0),
        }
        // The weight of one independent observation.
        match (self.kind.weights_are_frequencies, tile.observations.trials) {
            (false, _) => unit.copy_from_slice(tile.weights()),
            (true, None) => unit.fill(1.0),
            (true, Some(trials)) => {
                unit[..tile.rows.len()].copy_from_slice(&trials[tile.rows.clone()])
            }
        }
        let power = self.kind.leverage_power;
        let rows = tile.y().iter().zip(tile.weights()).zip(&*eta).zip(&*variance).zip(&*unit);
        for_link!(self.link, |link| for (square, ((((&y, &weight), &eta), variance), unit)) in
            squares.iter_mut().zip(rows)
        {
            let at = link.at(eta);
            let spare = 1.0 - unit * at.expected_information() * variance;
            let divisor = if power > 0 { spare } else { 1.0 } * if power > 1 { spare } else { 1.0 };
            *square = if weight == 0.0 {
                0.0
            } else {
                weight * unit * at.score(y) * at.score(y) / divisor
            };
        });
        sum.add(tile, squares, panel);
    }

    fn merge(sum: &mut Gram, later: Gram) {
        sum.merge(&later);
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
    const NAME: &'static str = "bias";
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
