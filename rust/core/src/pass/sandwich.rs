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
    /// Whether to take the information too.
    pub with_information: bool,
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

/// The meat, and the likelihood's own sums, which cost little more.
#[derive(Serialize, Deserialize)]
pub(crate) struct MeatSum {
    meat: Gram,
    pub loss: f64,
    pub gradient: Vec<f64>,
    pub information: Option<Gram>,
}

impl MeatSum {
    pub fn to_matrix(&self, basis: &Basis) -> Vec<f64> {
        self.meat.to_matrix(basis)
    }
}

impl Pass for Meat {
    const NAME: &'static str = "meat";
    type Sum = MeatSum;

    fn zero(&self, basis: &Basis) -> MeatSum {
        MeatSum {
            meat: Gram::zeros(basis),
            loss: 0.0,
            gradient: vec![0.0; basis.slots()],
            information: self.kind.with_information.then(|| Gram::zeros(basis)),
        }
    }

    fn add(&self, tile: &Tile, scratch: &mut Scratch, sum: &mut MeatSum) {
        let ([eta, scores, information, repeats], panel) = scratch.lines(tile.len());
        tile.linear_predictor(&self.coefficients, eta);
        let outcomes = (tile.y(), tile.weights());
        sum.loss +=
            weigh_rows(self.link, Information::Expected, outcomes, eta, scores, information);
        tile.add_transposed(scores, &mut sum.gradient);
        sum.information.iter_mut().for_each(|gram| gram.add(tile, information, panel));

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
        let (variances, power) = (eta, self.kind.leverage_power);
        match &self.covariance {
            Some(covariance) => tile.quadratic_form(covariance, panel, variances),
            None => variances.fill(0.0),
        }
        let rows = scores.iter_mut().zip(&*information).zip(&*variances).zip(&*repeats);
        vectorized!(for (((score, information), variance), repeats) in rows {
            let spare = 1.0 - information * variance / repeats;
            let divisor = if power > 0 { spare } else { 1.0 } * if power > 1 { spare } else { 1.0 };
            *score = if *score == 0.0 { 0.0 } else { *score / (repeats * divisor) * *score };
        });
        sum.meat.add(tile, scores, panel);
    }

    fn merge(sum: &mut MeatSum, later: MeatSum) {
        sum.meat.merge(&later.meat);
        sum.loss += later.loss;
        add_to(&mut sum.gradient, &later.gradient);
        sum.information
            .iter_mut()
            .zip(&later.information)
            .for_each(|(sum, later)| sum.merge(later));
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
