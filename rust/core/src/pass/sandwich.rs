//! Passes that weigh rows by their leverage: robust covariances and Firth's adjustment.

use serde::{Deserialize, Serialize};

use super::{Basis, Gram, Inverse, Pass, Scratch, Tile, pairs};
use crate::family::link::{Link, for_link};
use crate::linalg::add_to;
use crate::linalg::simd::Aligned;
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
    /// A flat vector by slot.
    pub coefficients: Vec<f64>,
    /// Needed only for the binomial's leverage.
    pub covariance: Option<Inverse>,
    pub kind: Sandwich,
}

/// Above this leverage, a row fits itself exactly.
const WHOLE_LEVERAGE: f64 = 1.0 - 1e-7;

#[derive(Serialize, Deserialize)]
pub(crate) struct MeatSum {
    /// One for each of the equations' [`pairs`].
    grams: Vec<Gram>,
    /// For each extra parameter, its products with the slots, with itself and with the extra before.
    extras: Vec<f64>,
    /// The first row whose leverage is 1, by which HC2 and HC3 cannot divide.
    pub exact_row: Option<usize>,
    rows: usize,
}

impl MeatSum {
    /// Calls `visit` for one of each symmetric pair of entries, by flat slot.
    pub fn entries(&self, basis: &Basis, mut visit: impl FnMut(usize, usize, f64)) {
        let slots = basis.slots();
        for ((a, b), gram) in pairs(basis.family.equations()).zip(&self.grams) {
            let mut visit = |i, j, product| visit(a * slots + i, b * slots + j, product);
            (0..slots).for_each(|slot| visit(slot, slot, gram.diagonal(slot)));
            gram.off_diagonal(|i, j, product| {
                visit(i, j, product);
                if a != b {
                    visit(j, i, product);
                }
            });
        }
        for (extra, products) in (slots..).zip(self.extras.chunks_exact(slots + 2)) {
            (0..slots).for_each(|slot| visit(extra, slot, products[slot]));
            visit(extra, extra, products[slots]);
            if extra > slots {
                visit(extra, extra - 1, products[slots + 1]);
            }
        }
    }
}

impl Meat {
    /// What each row's squared score is divided by: the independent rows that it stands for, times
    /// a power of one minus its leverage. Gives the first row whose leverage is 1.
    fn divisors(&self, tile: &Tile, scratch: &mut Scratch, out: &mut [f64]) -> Option<usize> {
        out.fill(1.0);
        if self.kind.weights_are_frequencies {
            let trials = tile.observations.trials.map(|trials| &trials[tile.rows.clone()]);
            for row in tile.counted_rows() {
                out[row] = tile.weights()[row] / trials.map_or(1.0, |trials| trials[row]);
            }
        }
        let (covariance, mut exact_row) = (self.covariance.as_ref()?, None);
        let ([eta, leverages], panel) = scratch.lines(tile.len());
        tile.linear_predictor(&self.coefficients, eta);
        hat_values(self.link, tile, eta, covariance, panel, leverages);
        for row in tile.counted_rows() {
            let leverage = leverages[row] / out[row];
            exact_row = exact_row.or((leverage > WHOLE_LEVERAGE).then_some(row));
            out[row] *= (1.0 - leverage).powi(self.kind.leverage_power);
        }
        exact_row
    }
}

/// Each row's leverage in a binomial model.
pub(crate) fn hat_values(
    link: Link,
    tile: &Tile,
    eta: &[f64],
    covariance: &Inverse,
    panel: &mut Aligned,
    out: &mut [f64],
) {
    covariance.variances(tile, panel, out);
    for_link!(
        link,
        |link| for ((out, &eta), weight) in out.iter_mut().zip(eta).zip(tile.weights()) {
            *out *= weight * link.at(eta).expected_information();
        }
    );
}

impl Pass for Meat {
    type Sum = MeatSum;

    fn zero(&self, basis: &Basis) -> MeatSum {
        MeatSum {
            grams: pairs(basis.family.equations()).map(|_| Gram::zeros(basis)).collect(),
            extras: vec![0.0; basis.family.extras() * (basis.slots() + 2)],
            exact_row: None,
            rows: 0,
        }
    }

    fn add(&self, tile: &Tile, scratch: &mut Scratch, sum: &mut MeatSum) {
        let (family, len) = (tile.family, tile.len());
        let (mut divisors, mut products) = (vec![0.0; len], vec![0.0; len]);
        let exact_row = self.divisors(tile, scratch, &mut divisors);
        sum.exact_row = sum.exact_row.or(exact_row.map(|row| sum.rows + row));
        sum.rows += tile.rows.len();

        let (rows, panel) = tile.derivatives(self.link, &self.coefficients, scratch);
        let line = |index: usize| &rows.scores[index * len..][..len];
        for ((a, b), gram) in pairs(family.equations()).zip(&mut sum.grams) {
            let scores = line(a).iter().zip(line(b)).zip(&divisors);
            vectorized!(for (product, ((a, b), divisor)) in products.iter_mut().zip(scores) {
                *product = if *a == 0.0 { 0.0 } else { a / divisor * b };
            });
            gram.add(tile, &products, panel);
        }

        let Some(stride) = sum.extras.len().checked_div(family.extras()) else { return };
        let ((x, width), slots) = (tile.dense(), stride - 2);
        for row in tile.counted_rows() {
            let extras = family.extras_of(tile.codes()[row]);
            for (side, extra) in extras.into_iter().enumerate() {
                let Some(extra) = extra else { continue };
                let (products, own) = (&mut sum.extras[extra * stride..], line(1 + side)[row]);
                let factor = own / divisors[row];
                let with_slopes = factor * line(0)[row];
                tile.indexed_entries(row, |slot, value| products[slot] += with_slopes * value);
                for (j, product) in products[slots - width..slots].iter_mut().enumerate() {
                    *product += with_slopes * x.column(j)[row];
                }
                products[slots] += factor * own;
                if side == 0 {
                    products[slots + 1] += factor * line(2)[row];
                }
            }
        }
    }

    fn merge(sum: &mut MeatSum, later: MeatSum) {
        sum.grams.iter_mut().zip(&later.grams).for_each(|(gram, later)| gram.merge(later));
        add_to(&mut sum.extras, &later.extras);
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
    pub covariance: Inverse,
}

impl Pass for BiasAdjustment {
    type Sum = Vec<f64>;

    fn zero(&self, basis: &Basis) -> Vec<f64> {
        vec![0.0; basis.slots()]
    }

    fn add(&self, tile: &Tile, scratch: &mut Scratch, sum: &mut Vec<f64>) {
        let ([eta, terms], panel) = scratch.lines(tile.len());
        tile.linear_predictor(&self.coefficients, eta);
        self.covariance.variances(tile, panel, terms);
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

    fn size(&self, basis: &Basis) -> usize {
        basis.slots()
    }
}
