//! The fused pass: the loss, its gradient and its Hessian from one read of the rows.

use serde::{Deserialize, Serialize};

use super::tile::margin;
use super::{Basis, Extents, Gram, Information, Pass, Scratch, Tile, add_to, weigh_rows};
use crate::family::link::{Link, for_link};
use crate::linalg::simd::Level;
use crate::vectorized;

/// A row that is this far on its own side has no weight left to change.
const OUT_OF_REACH: f64 = 700.0;
/// A move that any row can take. One that is far out can come most of the way in.
const SAFE_MOVE: f64 = 4.0;
/// A sampled row that moves further is no guide to the others.
const TYPICAL_MOVE: f64 = 0.5;

#[derive(Serialize, Deserialize)]
pub(crate) struct Likelihood {
    pub link: Link,
    /// By slot.
    pub coefficients: Vec<f64>,
    /// The step that led here, by slot, if its effect on the rows is wanted.
    pub step: Option<Vec<f64>>,
    pub hessian: Option<Information>,
    /// Expand the likelihood about R's first guess for each row, `μ = (y + 1/2) / 2`, instead.
    pub about_responses: bool,
    pub with_extents: bool,
}

/// What a step did to the rows' linear predictors.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Movement {
    /// The largest change in a row whose weight could notice it.
    pub largest: f64,
    /// The largest move of a row towards its own class.
    pub right_way: f64,
    pub wrong_way: f64,
    /// The largest wrong-way move, as a multiple of what its row could safely have taken.
    pub overshoot: f64,
    /// How far on the wrong side of 0 the worst row now lies, without its offset.
    pub worst_misfit: f64,
    /// How far on its own side the best-fitted row now lies.
    pub farthest: f64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct LikelihoodSum {
    pub loss: f64,
    /// Of the log likelihood, by slot.
    pub gradient: Vec<f64>,
    pub hessian: Option<Gram>,
    pub movement: Movement,
    pub extents: Option<Extents>,
}

impl Pass for Likelihood {
    const NAME: &'static str = "likelihood";
    type Sum = LikelihoodSum;

    fn zero(&self, basis: &Basis) -> LikelihoodSum {
        LikelihoodSum {
            loss: 0.0,
            gradient: vec![0.0; basis.slots()],
            hessian: self.hessian.map(|_| Gram::zeros(basis)),
            movement: Movement::default(),
            extents: self.with_extents.then(|| Extents::zeros(basis)),
        }
    }

    fn add(&self, tile: &Tile, scratch: &mut Scratch, sum: &mut LikelihoodSum) {
        let ([eta, other, score, information], panel) = scratch.lines(tile.len());
        tile.linear_predictor(&self.coefficients, eta);
        if let Some(step) = &self.step {
            tile.product(step, other);
            sum.movement.merge(Movement::of(tile, eta, other));
        }
        let kind = self.hessian.unwrap_or(Information::Expected);
        let outcomes = (tile.y(), tile.weights());
        if self.about_responses {
            let (low, high) = (self.link.quantile(0.25), self.link.quantile(0.75));
            for ((eta, gap), y) in eta.iter_mut().zip(&mut *other).zip(tile.y()) {
                let guess = low + y * (high - low);
                (*eta, *gap) = (guess, guess - *eta);
            }
        }
        sum.loss += weigh_rows(self.link, kind, outcomes, eta, score, information);
        if self.about_responses {
            let pulls = information.iter().zip(&*other).map(|(weight, gap)| weight * gap);
            score.iter_mut().zip(pulls).for_each(|(score, pull)| *score += pull);
        }
        tile.add_transposed(score, &mut sum.gradient);
        sum.extents.iter_mut().for_each(|extents| extents.add(tile));
        if let Some(hessian) = &mut sum.hessian {
            hessian.add(tile, information, panel);
        }
    }

    fn merge(sum: &mut LikelihoodSum, later: LikelihoodSum) {
        sum.loss += later.loss;
        add_to(&mut sum.gradient, &later.gradient);
        sum.hessian.iter_mut().zip(&later.hessian).for_each(|(sum, later)| sum.merge(later));
        sum.movement.merge(later.movement);
        sum.extents.iter_mut().zip(&later.extents).for_each(|(sum, later)| sum.merge(later));
    }

    fn is_quadratic(&self) -> bool {
        self.hessian.is_some()
    }
}

impl Movement {
    fn of(tile: &Tile, eta: &[f64], change: &[f64]) -> Self {
        let most = vectorized!(extremes(tile.y(), tile.weights(), tile.offset(), eta, change));
        let [largest, right_way, wrong_way, overshoot, worst_misfit, farthest] =
            most.map(|bits| f64::from_bits(bits as u64));
        Self { largest, right_way, wrong_way, overshoot, worst_misfit, farthest }
    }

    /// Whether a few rows were thrown far out, which the deviance of many others can hide.
    pub fn is_reckless(self) -> bool {
        self.overshoot > 8.0
    }

    /// By how much to shorten a step that did this and made the fit worse. Where weights have all
    /// but vanished, a step can be too long by many powers of two.
    pub fn shortening(self) -> f64 {
        // After a move this long, where the rows were is lost in rounding: look again from nearer.
        let multiple = if self.overshoot > 1e12 { self.overshoot / 1e9 } else { self.overshoot };
        multiple.max(2.0).recip().max(1e-40)
    }

    fn merge(&mut self, other: Self) {
        self.largest = self.largest.max(other.largest);
        self.right_way = self.right_way.max(other.right_way);
        self.wrong_way = self.wrong_way.max(other.wrong_way);
        self.overshoot = self.overshoot.max(other.overshoot);
        self.farthest = self.farthest.max(other.farthest);
        self.worst_misfit = self.worst_misfit.max(other.worst_misfit);
    }
}

/// The bits of a [`Movement`]'s fields. Positive floats order as their bits do, and a maximum of
/// integers vectorises.
#[inline(always)]
fn extremes(y: &[f64], weights: &[f64], offset: &[f64], eta: &[f64], change: &[f64]) -> [i64; 6] {
    let mut most = [0; 6];
    for ((((&y, &weight), &offset), &eta), &change) in
        y.iter().zip(weights).zip(offset).zip(eta).zip(change)
    {
        let (side, towards) = (margin(y, eta), margin(y, change));
        let noticed = (side < OUT_OF_REACH) | (side - towards < OUT_OF_REACH);
        let room = 0.9 * (side - towards).abs();
        let overshoot = -towards / if room > SAFE_MOVE { room } else { SAFE_MOVE };
        // A row exactly on the boundary is not separated, so it must register.
        let misfit = f64::MIN_POSITIVE - margin(y, eta - offset);
        let values =
            [if noticed { change.abs() } else { 0.0 }, towards, -towards, overshoot, misfit, side];
        let counts = -i64::from(weight != 0.0);
        for (most, value) in most.iter_mut().zip(values) {
            *most = (*most).max(value.to_bits() as i64 & counts);
        }
    }
    most
}

/// The gradient after a step, less what the Hessian before it foretells.
#[derive(Serialize, Deserialize)]
pub(crate) struct Remainder {
    pub link: Link,
    /// By slot, as is the step.
    pub coefficients: Vec<f64>,
    pub step: Vec<f64>,
}

impl Pass for Remainder {
    const NAME: &'static str = "remainder";
    type Sum = Vec<f64>;

    fn zero(&self, basis: &Basis) -> Vec<f64> {
        vec![0.0; basis.slots()]
    }

    fn add(&self, tile: &Tile, scratch: &mut Scratch, sum: &mut Vec<f64>) {
        let ([eta, change], _) = scratch.lines(tile.len());
        tile.linear_predictor(&self.coefficients, eta);
        tile.product(&self.step, change);
        let rows = eta.iter_mut().zip(&*change).zip(tile.y()).zip(tile.weights());
        for_link!(self.link, |link| for (((eta, &change), &y), &weight) in rows {
            let (before, after) = (link.at(*eta), link.at(*eta + change));
            let rest = after.score(y) - before.score(y) + before.observed_information(y) * change;
            *eta = if change.abs() < TYPICAL_MOVE { weight * rest } else { 0.0 };
        });
        tile.add_transposed(eta, sum);
    }

    fn merge(sum: &mut Vec<f64>, later: Vec<f64>) {
        add_to(sum, &later);
    }
}

/// The loss, score and information of an intercept alone, beside the offset.
#[derive(Serialize, Deserialize)]
pub(crate) struct NullLikelihood {
    pub link: Link,
    pub intercept: f64,
}

impl Pass for NullLikelihood {
    const NAME: &'static str = "null";
    const READS_DESIGN: bool = false;
    type Sum = [f64; 3];

    fn zero(&self, _: &Basis) -> [f64; 3] {
        [0.0; 3]
    }

    fn add(&self, tile: &Tile, scratch: &mut Scratch, sum: &mut [f64; 3]) {
        let ([eta, score, information], _) = scratch.lines(tile.len());
        eta.iter_mut().zip(tile.offset()).for_each(|(eta, offset)| *eta = self.intercept + offset);
        let outcomes = (tile.y(), tile.weights());
        let loss = weigh_rows(self.link, Information::Observed, outcomes, eta, score, information);
        let (ones, simd) = (eta, Level::current());
        ones.fill(1.0);
        add_to(sum, &[loss, simd.dot(ones, score), simd.dot(ones, information)]);
    }

    fn merge(sum: &mut [f64; 3], later: [f64; 3]) {
        add_to(sum, &later);
    }
}
