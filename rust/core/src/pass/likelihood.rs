//! The fused pass: the loss, its gradient and its Hessian from one read of the rows.

use serde::{Deserialize, Serialize};

use super::{Basis, Extents, Hessian, Information, Movement, Pass, Scratch, Tile, weigh_rows};
use crate::family::Derivatives;
use crate::family::link::Link;
use crate::linalg::{add_scaled, add_to, dot};
use crate::vectorized;

/// A sampled row that moves further is no guide to the others.
const TYPICAL_MOVE: f64 = 0.5;

#[derive(Serialize, Deserialize)]
pub(crate) struct Likelihood {
    pub link: Link,
    /// A flat vector by slot.
    pub coefficients: Vec<f64>,
    /// The step that led here, by slot, if its effect on the rows is wanted.
    pub step: Option<Vec<f64>>,
    pub hessian: Option<Information>,
    /// Expand a binomial likelihood about R's first guess for each row, `μ = (y + 1/2) / 2`, instead.
    pub about_responses: bool,
    pub with_extents: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct LikelihoodSum {
    pub loss: f64,
    /// Of the log likelihood, by slot.
    pub gradient: Vec<f64>,
    pub hessian: Option<Hessian>,
    pub movement: Movement,
    pub extents: Option<Extents>,
}

impl Pass for Likelihood {
    type Sum = LikelihoodSum;

    fn zero(&self, basis: &Basis) -> LikelihoodSum {
        LikelihoodSum {
            loss: 0.0,
            gradient: vec![0.0; basis.family.flat_len(basis.slots())],
            hessian: self.hessian.map(|_| Hessian::zeros(basis)),
            movement: Movement::default(),
            extents: self.with_extents.then(|| Extents::zeros(basis)),
        }
    }

    fn add(&self, tile: &Tile, scratch: &mut Scratch, sum: &mut LikelihoodSum) {
        let (family, equations) = (tile.family, tile.family.equations());
        let [scores, information] = family.derivative_lines();
        let ([eta, other, scores, information], panel) =
            scratch.blocks([equations, equations, scores, information], tile.len());
        let extras = tile.predictors(&self.coefficients, true, eta);
        if let Some(step) = &self.step {
            let extras_step = tile.predictors(step, false, other);
            sum.movement.merge(Movement::of(tile, (eta, extras), (other, extras_step), panel));
        }
        if self.about_responses {
            let (low, high) = (self.link.quantile(0.25), self.link.quantile(0.75));
            for ((eta, gap), y) in eta.iter_mut().zip(&mut *other).zip(tile.y()) {
                let guess = low + y * (high - low);
                (*eta, *gap) = (guess, guess - *eta);
            }
        }
        let kind = self.hessian.unwrap_or(Information::Expected);
        let mut rows = Derivatives { loss: 0.0, scores, information };
        family.weigh((self.link, kind), tile.outcomes(), (eta, extras), &mut rows);
        if self.about_responses {
            let pulls = rows.information.iter().zip(&*other).map(|(weight, gap)| weight * gap);
            rows.scores.iter_mut().zip(pulls).for_each(|(score, pull)| *score += pull);
        }
        sum.loss += rows.loss;
        tile.add_scores(rows.scores, &mut sum.gradient);
        sum.extents.iter_mut().for_each(|extents| extents.add(tile));
        if let Some(hessian) = &mut sum.hessian {
            hessian.add(tile, rows.information, &mut other[..tile.len()], panel);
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

    const HAS_PARTS: bool = true;

    fn hessian(sum: &mut LikelihoodSum) -> Option<&mut Hessian> {
        sum.hessian.as_mut()
    }
}

/// The gradient after a step, less what the Hessian before it foretells.
pub(crate) struct Remainder {
    pub link: Link,
    /// By slot, as is the step.
    pub coefficients: Vec<f64>,
    pub step: Vec<f64>,
}

impl Pass for Remainder {
    type Sum = Vec<f64>;

    fn zero(&self, basis: &Basis) -> Vec<f64> {
        vec![0.0; basis.family.flat_len(basis.slots())]
    }

    fn add(&self, tile: &Tile, scratch: &mut Scratch, sum: &mut Vec<f64>) {
        let (family, rows, len) = (tile.family, tile.outcomes(), tile.len());
        let (equations, [lines, information]) = (family.equations(), family.derivative_lines());
        let ([eta, moved, change, scores, rest, information], _) =
            scratch.blocks([equations, equations, equations, lines, lines, information], len);
        let extras = tile.predictors(&self.coefficients, true, eta);
        let extras_step = tile.predictors(&self.step, false, change);
        let mut moved_extras = extras.to_vec();
        add_to(&mut moved_extras, extras_step);
        moved.copy_from_slice(eta);
        vectorized!(add_to(moved, change));

        let kind = (self.link, Information::Observed);
        family.weigh(
            kind,
            rows,
            (moved, &moved_extras),
            &mut Derivatives { loss: 0.0, scores: rest, information },
        );
        family.weigh(
            kind,
            rows,
            (eta, extras),
            &mut Derivatives { loss: 0.0, scores, information },
        );
        vectorized!(add_scaled(rest, -1.0, scores));
        family.times_information(rows, information, (change, extras_step), scores);
        vectorized!({
            add_to(rest, scores);
            let furthest = &mut eta[..len];
            furthest.fill(0.0);
            for change in change.chunks_exact(len) {
                (0..len).for_each(|row| furthest[row] = furthest[row].max(change[row].abs()));
            }
            for rest in rest.chunks_exact_mut(len) {
                (0..len).for_each(|row| {
                    rest[row] = if furthest[row] < TYPICAL_MOVE { rest[row] } else { 0.0 }
                });
            }
        });
        tile.add_scores(rest, sum);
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
        let ones = eta;
        ones.fill(1.0);
        add_to(sum, &[loss, dot(ones, score), dot(ones, information)]);
    }

    fn merge(sum: &mut [f64; 3], later: [f64; 3]) {
        add_to(sum, &later);
    }
}
