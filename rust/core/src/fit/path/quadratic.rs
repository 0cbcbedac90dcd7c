//! Coordinate descent on the loss's quadratic model plus the penalty.
//!
//! Plain coordinate descent crawls where columns are correlated or dependent, so each sweep starts
//! from a point that Nesterov's momentum extrapolates. Where the Hessian is a matrix, and sweeps
//! have cost as much as factorising it would, [`super::active_set`] solves the model exactly.

use super::loss::{Proposal, Subproblem};
use super::penalty::Term;
use crate::Result;
use crate::linalg::{add_scaled, dot};
use crate::runtime::pool::Workers;

/// This share of the diagonal is added to it, so that dependent columns still give a step.
const JITTER: f64 = 1e-11;
/// For one Newton step. What is left undone falls to the next.
pub(super) const MOST_SWEEPS: usize = 3000;
/// A factorisation that costs no more sweeps than this is always made.
const CHEAP_FACTOR: usize = 16;

/// The Hessian's block for the working set, a column at a time.
///
/// An *image* stands for the block's product with some vector, and is linear in that vector.
pub(super) trait Hessian {
    /// Whether a column costs no more to read than it has entries.
    const IS_MATRIX: bool;

    /// The image of 0.
    fn zero(&self) -> Vec<f64>;

    /// Adds `amount` to one entry of the vector.
    fn add(&self, at: usize, amount: f64, image: &mut [f64]);

    /// One entry of the product.
    fn read(&self, at: usize, image: &[f64]) -> f64;

    fn diagonal(&self, at: usize) -> f64;

    /// `vector' Hessian vector`, given the vector and its image.
    fn square(&self, vector: &[f64], image: &[f64]) -> f64;
}

/// Coefficients, with the images of their change from the origin.
#[derive(Clone)]
pub(super) struct Iterate {
    pub values: Vec<f64>,
    image: Vec<f64>,
    along_borders: Vec<f64>,
}

/// For the change `d` from the origin: `d' (H − B B' + jitter) d / 2 − score' d`, plus the penalty.
///
/// The borders `B` eliminate the intercepts, which centres every column without making it dense.
pub(super) struct Quadratic<'a, H> {
    hessian: &'a H,
    pub terms: Vec<Term>,
    origin: Vec<f64>,
    score: Vec<f64>,
    /// The Hessian's own diagonal, and the model's.
    own: Vec<f64>,
    diagonal: Vec<f64>,
    /// The eliminated coefficients, each with its entry of `B⁻¹ score`.
    eliminated: Vec<(usize, f64)>,
    /// A row for each coefficient, with room for an entry for each intercept.
    borders: Vec<f64>,
    intercepts: usize,
    /// The coefficients that are not eliminated.
    pub swept: Vec<usize>,
}

/// How long to go on, and from where.
pub(super) struct Effort<'a> {
    pub start: Option<&'a [f64]>,
    /// Multiplies the subproblem's goal.
    pub strictness: f64,
    pub most_sweeps: usize,
}

/// Solves a subproblem. Also gives the sweeps that it took, which are `most_sweeps` if it gave up.
pub(super) fn minimise<H: Hessian>(
    hessian: &H,
    problem: &Subproblem,
    effort: &Effort,
    workers: &Workers,
) -> Result<(Proposal, usize)> {
    let mut eliminates = problem.has_intercept;
    loop {
        let model = Quadratic::new(hessian, problem, eliminates);
        let start = model.iterate(effort.start.unwrap_or(&model.origin).to_vec());
        let (found, sweeps) = model.descend(start, problem, effort, workers)?;
        // An intercept with a lasso or a bound can be eliminated only if it meets neither.
        match model.with_intercepts(found) {
            Some(values) => return Ok((Proposal { values, diagonal: model.own }, sweeps)),
            None => eliminates = false,
        }
    }
}

impl<'a, H: Hessian> Quadratic<'a, H> {
    fn new(hessian: &'a H, problem: &Subproblem, eliminates: bool) -> Self {
        let (working, width) = (problem.working, problem.penalty.0.len());
        let gather = |values: &[f64]| working.iter().map(|&at| values[at]).collect::<Vec<f64>>();
        let terms: Vec<Term> = working.iter().map(|&at| problem.penalty.term(at)).collect();
        let origin = gather(problem.origin);
        let (intercepts, swept): (Vec<usize>, Vec<usize>) = (0..working.len()).partition(|&k| {
            eliminates && working[k].is_multiple_of(width) && terms[k].is_smooth_at(origin[k])
        });
        let own: Vec<f64> = (0..working.len()).map(|k| hessian.diagonal(k)).collect();
        let mut model = Self {
            hessian,
            terms,
            origin,
            score: gather(problem.score),
            diagonal: own.clone(),
            own,
            eliminated: vec![],
            borders: vec![0.0; working.len() * intercepts.len()],
            intercepts: intercepts.len(),
            swept,
        };
        intercepts.into_iter().for_each(|k| model.eliminate(k));
        for (diagonal, own) in model.diagonal.iter_mut().zip(&model.own) {
            *diagonal = (diagonal.max(0.0) + JITTER * own).max(1e-300);
        }
        model
    }

    /// One step of a Cholesky factorisation. The last class's intercept is redundant, and stays put.
    fn eliminate(&mut self, k: usize) {
        let (term, pivot) = (self.terms[k], self.diagonal[k] + self.terms[k].l2);
        if pivot <= 1e-9 * self.own[k] {
            return;
        }
        let (root, place) = (pivot.sqrt(), self.eliminated.len());
        let score = (self.score[k] - term.slope(self.origin[k])) / root;
        let unit = self.unit(k);
        for other in 0..self.own.len() {
            let border = if other == k { root } else { self.product(other, &unit) / root };
            self.borders[other * self.intercepts + place] = border;
            self.diagonal[other] -= border * border;
            self.score[other] -= border * score;
        }
        self.eliminated.push((k, score));
    }

    /// Solves for the eliminated coefficients, unless that takes one out of its smooth range.
    fn with_intercepts(&self, found: Iterate) -> Option<Vec<f64>> {
        let Iterate { mut values, mut along_borders, .. } = found;
        for (place, &(k, score)) in self.eliminated.iter().enumerate().rev() {
            let change = (score - along_borders[place]) / self.border(k)[place];
            add_scaled(&mut along_borders, change, self.border(k));
            values[k] += change;
            let (low, high) = self.terms[k].smooth_range(self.origin[k]);
            if values[k] < low || values[k] > high {
                return None;
            }
        }
        Some(values)
    }

    #[inline(always)]
    fn border(&self, k: usize) -> &[f64] {
        &self.borders[k * self.intercepts..][..self.intercepts]
    }

    fn at_origin(&self, values: Vec<f64>) -> Iterate {
        Iterate { values, image: self.hessian.zero(), along_borders: vec![0.0; self.intercepts] }
    }

    /// The images of a unit change in one coefficient.
    pub fn unit(&self, k: usize) -> Iterate {
        let mut unit = self.at_origin(vec![]);
        self.add(k, 1.0, &mut unit);
        unit
    }

    /// The iterate with these values for the coefficients that are swept.
    pub fn iterate(&self, values: Vec<f64>) -> Iterate {
        let mut at = self.at_origin(self.origin.clone());
        for &k in self.swept.iter().filter(|&&k| values[k] != self.origin[k]) {
            self.add(k, values[k] - self.origin[k], &mut at);
            at.values[k] = values[k];
        }
        at
    }

    #[inline(always)]
    fn add(&self, k: usize, amount: f64, to: &mut Iterate) {
        self.hessian.add(k, amount, &mut to.image);
        for (place, border) in self.border(k).iter().enumerate() {
            to.along_borders[place] += amount * border;
        }
    }

    /// One entry of `(H − B B') d`.
    #[inline(always)]
    pub fn product(&self, k: usize, at: &Iterate) -> f64 {
        let mut product = self.hessian.read(k, &at.image);
        for (place, border) in self.border(k).iter().enumerate() {
            product -= border * at.along_borders[place];
        }
        product
    }

    /// One entry of the model's score, without the penalty.
    #[inline(always)]
    pub fn score_at(&self, k: usize, at: &Iterate) -> f64 {
        self.score[k] - self.product(k, at) - JITTER * self.own[k] * (at.values[k] - self.origin[k])
    }

    /// One entry of the model's diagonal, with the ridge.
    #[inline(always)]
    pub fn curvature(&self, k: usize) -> f64 {
        self.diagonal[k] + self.terms[k].l2
    }

    fn value(&self, at: &Iterate) -> f64 {
        let (mut change, mut separable) = (vec![0.0; self.origin.len()], 0.0);
        for &k in &self.swept {
            change[k] = at.values[k] - self.origin[k];
            separable += (JITTER * self.own[k] * change[k] / 2.0 - self.score[k]) * change[k]
                + self.terms[k].rise(self.origin[k], at.values[k]);
        }
        let centring = dot(&at.along_borders, &at.along_borders);
        (self.hessian.square(&change, &at.image) - centring) / 2.0 + separable
    }

    /// Minimises along each coordinate in turn, and gives the squared size of the moves.
    fn sweep(&self, at: &mut Iterate) -> f64 {
        let mut moved = 0.0;
        for &k in &self.swept {
            let old = at.values[k];
            let new = self.terms[k].minimum(old, self.score_at(k, at), self.diagonal[k]);
            if new != old {
                self.add(k, new - old, at);
                at.values[k] = new;
                moved += self.curvature(k) * (new - old) * (new - old);
            }
        }
        moved
    }

    /// Sweeps until the moves have shrunk enough from those of the first sweep.
    fn descend(
        &self,
        mut at: Iterate,
        problem: &Subproblem,
        effort: &Effort,
        workers: &Workers,
    ) -> Result<(Iterate, usize)> {
        let factor_cost = if H::IS_MATRIX { self.swept.len() / 8 + 1 } else { usize::MAX };
        // Small moves can hide a long valley, which a factorisation rules out.
        let mut needs_factor = factor_cost <= CHEAP_FACTOR;
        let (mut best, mut least, mut run) = (at.clone(), f64::INFINITY, 0.0);
        let mut goal = 0.0;
        for sweeps in 1..effort.most_sweeps {
            workers.checkpoint()?;
            let moved = self.sweep(&mut at);
            if sweeps == 1 {
                goal = effort.strictness * problem.goal(2.0 * moved);
            }
            let value = self.value(&at);
            if value > least && run > 1.0 {
                // The momentum has overshot, and starts again from the best point.
                at.clone_from(&best);
                run = 0.0;
            } else if moved <= goal && !needs_factor {
                return Ok((at, sweeps));
            } else if needs_factor || sweeps.is_multiple_of(factor_cost.max(2)) {
                at = self.iterate(self.solve_active_set(at, workers)?);
                (needs_factor, run) = (false, 0.0);
                best.clone_from(&at);
            } else {
                at.extrapolate(&mut best, run / (run + 2.0));
                (least, run) = (value, run + 1.0);
            }
        }
        Ok((best, effort.most_sweeps))
    }
}

impl Iterate {
    /// Goes on by `momentum` times the move from `previous`, which becomes the point before that.
    fn extrapolate(&mut self, previous: &mut Self, momentum: f64) {
        let parts = [
            (&mut self.values, &mut previous.values),
            (&mut self.image, &mut previous.image),
            (&mut self.along_borders, &mut previous.along_borders),
        ];
        for (now, before) in parts {
            crate::vectorized!(for (now, before) in now.iter_mut().zip(before) {
                (*now, *before) = (*now + momentum * (*now - *before), *now);
            });
        }
    }
}
