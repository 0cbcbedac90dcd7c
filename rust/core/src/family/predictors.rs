//! The families as a penalised fit takes them, where no class is the reference.

use serde::{Deserialize, Serialize};

use super::binomial::{Information, LEAST_CURVATURE, weigh_rows};
use super::link::Link;
use super::multinomial::softmax;
use super::select;
use crate::linalg::add_to;
use crate::vectorized;

/// A model's linear predictors: one, or one for each of this many classes.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Predictors {
    Binomial(Link),
    Multinomial(usize),
}

impl Predictors {
    pub fn count(self) -> usize {
        if let Self::Multinomial(classes) = self { classes } else { 1 }
    }
}

/// Floors on each row's curvature, as multiples of its weight and of the size of its score.
///
/// A row that is fitted with near certainty has almost no curvature, so far from the minimum an
/// undamped step would throw it a long way to the wrong side.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Damping {
    pub by_weight: f64,
    pub by_score: f64,
}

impl Damping {
    pub const NONE: Self = Self { by_weight: 0.0, by_score: 0.0 };
}

/// Each row's score, and its Hessian `diag(own) − shared shared'`, with a line for each predictor.
#[derive(Default)]
pub(crate) struct RowDerivatives {
    pub score: Vec<f64>,
    pub own: Vec<f64>,
    /// Empty for the binomial, as is `diagonal`.
    pub shared: Vec<f64>,
    diagonal: Vec<f64>,
}

impl RowDerivatives {
    /// Takes the derivatives at `eta`, which is overwritten, and gives the loss. `y` is the share
    /// of events, or a line of shares for each class. Without `damping`, only the score is taken.
    pub fn take(
        &mut self,
        predictors: Predictors,
        (y, weights): (&[f64], &[f64]),
        eta: &mut [f64],
        damping: Option<Damping>,
    ) -> f64 {
        self.score.resize(eta.len(), 0.0);
        let Damping { by_weight, by_score } = damping.unwrap_or(Damping::NONE);
        // The classes share the floor, as they do a row's curvature.
        let (by_weight, by_score) =
            (by_weight / predictors.count() as f64, by_score.max(LEAST_CURVATURE));
        let floor = |score: f64, weight: f64| (by_score * score.abs()).max(by_weight * weight);
        if let Predictors::Binomial(link) = predictors {
            self.own.resize(eta.len(), 0.0);
            let (score, own) = (&mut self.score, &mut self.own);
            let loss = weigh_rows(link, Information::Observed, (y, weights), eta, score, own);
            if damping.is_some_and(|damping| damping != Damping::NONE) {
                vectorized!(
                    for ((own, &score), &weight) in own.iter_mut().zip(&*score).zip(weights) {
                        *own = own.max(floor(score, weight));
                    }
                );
            }
            return loss;
        }
        let loss = softmax(y, weights, eta, &mut self.score);
        if damping.is_none() {
            return loss;
        }
        for lines in [&mut self.own, &mut self.shared, &mut self.diagonal] {
            lines.resize(eta.len(), 0.0);
        }
        let (len, roots) = (weights.len(), weights.iter().map(|w| w.sqrt()).collect::<Vec<f64>>());
        // Where p is near 1, 1 − p has lost the digits that the other classes' sum still has.
        let mut unlikely = vec![0.0; len];
        vectorized!(for line in eta.chunks(len) {
            unlikely.iter_mut().zip(line).for_each(|(sum, &p)| *sum += select(p > 0.5, 0.0, p));
        });
        for first in (0..eta.len()).step_by(len) {
            let [own, shared, diagonal] = [&mut self.own, &mut self.shared, &mut self.diagonal]
                .map(|lines| &mut lines[first..][..len]);
            let (p, score) = (&eta[first..][..len], &self.score[first..][..len]);
            vectorized!(for row in 0..len {
                let others = select(p[row] > 0.5, unlikely[row], 1.0 - p[row]);
                let variance = weights[row] * p[row] * others;
                shared[row] = roots[row] * p[row];
                diagonal[row] = variance.max(floor(score[row], weights[row]));
                own[row] = shared[row].mul_add(shared[row], diagonal[row]);
            });
        }
        loss
    }

    /// The diagonal of each row's Hessian.
    pub fn diagonal(&self) -> &[f64] {
        if self.shared.is_empty() { &self.own } else { &self.diagonal }
    }

    /// Writes one entry of each row's Hessian.
    pub fn entry(&self, (k, l): (usize, usize), out: &mut [f64]) {
        let len = out.len();
        if k == l {
            return out.copy_from_slice(&self.diagonal()[k * len..][..len]);
        }
        let products = self.shared[k * len..].iter().zip(&self.shared[l * len..]);
        vectorized!(out.iter_mut().zip(products).for_each(|(out, (a, b))| *out = -a * b));
    }

    /// Writes the trace of each row's Hessian.
    pub fn traces(&self, out: &mut [f64]) {
        out.fill(0.0);
        vectorized!(self.diagonal().chunks(out.len()).for_each(|line| add_to(out, line)));
    }

    /// Multiplies each row's entries of `lines`, which have `len` rows, by its Hessian.
    pub fn multiply(&self, lines: &mut [f64], len: usize) {
        let mut sums = vec![0.0; if self.shared.is_empty() { 0 } else { len }];
        vectorized!({
            for (line, shared) in lines.chunks(len).zip(self.shared.chunks(len)) {
                sums.iter_mut().zip(line).zip(shared).for_each(|((sum, u), b)| *sum += u * b);
            }
            lines.iter_mut().zip(&self.own).for_each(|(u, own)| *u *= own);
            for (line, shared) in lines.chunks_mut(len).zip(self.shared.chunks(len)) {
                line.iter_mut().zip(&sums).zip(shared).for_each(|((u, sum), b)| *u -= sum * b);
            }
        });
    }
}
