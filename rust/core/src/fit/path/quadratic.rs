//! Coordinate descent on the loss's quadratic model plus the penalty.
//!
//! Plain coordinate descent crawls where columns are correlated or dependent. So sweeps go in a
//! shuffled order, from points that Nesterov's momentum extrapolates, and once they have cost as
//! much as a factorisation would, [`super::active_set`] takes over all but the choice of the set.

use faer::Mat;

use super::active_set::{Kept, Solved};
use super::loss::{Proposal, Subproblem};
use super::penalty::Term;
use crate::Result;
use crate::linalg::{add_scaled, dot};
use crate::runtime::pool::Workers;

/// This share of the diagonal is added to it, so that dependent columns still give a step.
const JITTER: f64 = 1e-11;
/// About how long a sparse entry takes, which is the unit of [`Costs`].
pub(super) const CYCLES_PER_ENTRY: f64 = 2.0;
/// For one Newton step. What is left undone falls to the next.
const MOST_SWEEPS: usize = 3000;
/// A stored Hessian's part for fewer coefficients than this is always factorised.
const CHEAP_FACTOR: usize = 128;
/// A factor would not have saved a step's first few sweeps.
const USUAL_SWEEPS: usize = 4;

/// The Hessian's block for the working set, a column at a time.
///
/// An *image* stands for the block's product with some vector, and is linear in that vector.
pub(super) trait Hessian: Sync {
    /// Whether a column costs no more to read than it has entries.
    const IS_MATRIX: bool;

    /// The image of 0.
    fn zero(&self) -> Vec<f64>;

    /// Adds `amount` to one entry of the vector.
    fn add(&self, at: usize, amount: f64, image: &mut [f64]);

    /// The image of a vector that has these entries.
    fn image(&self, members: &[usize], amounts: &[f64], workers: &Workers) -> Vec<f64>;

    /// One entry of the product.
    fn read(&self, at: usize, image: &[f64]) -> f64;

    fn diagonal(&self, at: usize) -> f64;

    /// `vector' Hessian vector`, given the vector and its image.
    fn square(&self, vector: &[f64], image: &[f64]) -> f64;

    /// The lower triangle of the part for some coefficients, which are in ascending order.
    fn block(&self, members: &[usize], workers: &Workers) -> Result<Mat<f64>>;

    fn costs(&self, members: &[usize]) -> Costs;
}

/// About how long things take for some coefficients, in units of one sparse entry.
#[derive(Clone, Copy)]
pub(super) struct Costs {
    /// Taking the image of a change in them all.
    pub image: usize,
    /// Reading all their entries of a product.
    pub reading: usize,
    pub block: usize,
    /// Whether the columns have entries in few of the rows.
    pub is_sparse: bool,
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
    pub hessian: &'a H,
    /// Each coefficient's position among all.
    pub working: &'a [usize],
    pub workers: &'a Workers,
    /// For the whole working set.
    costs: Costs,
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

/// Solves a subproblem. Also gives about how long that took, in units of one sparse entry.
pub(super) fn minimise<H: Hessian>(
    hessian: &H,
    problem: &Subproblem,
    kept: &mut Kept,
    workers: &Workers,
) -> Result<(Proposal, usize)> {
    let mut eliminates = problem.has_intercept;
    loop {
        let model = Quadratic::new(hessian, problem, eliminates, workers);
        let (found, work) = model.descend(problem, kept)?;
        // An intercept with a lasso or a bound can be eliminated only if it meets neither.
        match model.with_intercepts(found) {
            Some(values) => return Ok((Proposal { values, diagonal: model.own }, work)),
            None => (eliminates, *kept) = (false, Kept::default()),
        }
    }
}

impl<'a, H: Hessian> Quadratic<'a, H> {
    fn new(
        hessian: &'a H,
        problem: &Subproblem<'a>,
        eliminates: bool,
        workers: &'a Workers,
    ) -> Self {
        let (working, width) = (problem.working, problem.penalty.0.len());
        let gather = |values: &[f64]| working.iter().map(|&at| values[at]).collect::<Vec<f64>>();
        let terms: Vec<Term> = working.iter().map(|&at| problem.penalty.term(at)).collect();
        let origin = gather(problem.origin);
        let (intercepts, swept): (Vec<usize>, Vec<usize>) = (0..working.len()).partition(|&k| {
            eliminates && working[k].is_multiple_of(width) && terms[k].is_smooth_at(origin[k])
        });
        let all = Vec::from_iter(0..working.len());
        let mut model = Self {
            hessian,
            working,
            workers,
            costs: hessian.costs(&all),
            terms,
            origin,
            score: gather(problem.score),
            diagonal: vec![],
            own: vec![],
            eliminated: vec![],
            borders: vec![0.0; working.len() * intercepts.len()],
            intercepts: intercepts.len(),
            swept,
        };
        model.own = model.read_each(&all, |k| hessian.diagonal(k));
        model.diagonal.clone_from(&model.own);
        intercepts.into_iter().for_each(|k| model.eliminate(k, &all));
        for (diagonal, own) in model.diagonal.iter_mut().zip(&model.own) {
            *diagonal = (diagonal.max(0.0) + JITTER * own).max(1e-300);
        }
        model
    }

    /// One step of a Cholesky factorisation. The last class's intercept is redundant, and stays put.
    fn eliminate(&mut self, k: usize, all: &[usize]) {
        let (term, pivot) = (self.terms[k], self.diagonal[k] + self.terms[k].l2);
        if pivot <= 1e-9 * self.own[k] {
            return;
        }
        let (root, place) = (pivot.sqrt(), self.eliminated.len());
        let score = (self.score[k] - term.slope(self.origin[k])) / root;
        let products = self.products(all, &self.images(&[k], &[1.0]));
        for (other, product) in products.into_iter().enumerate() {
            let border = if other == k { root } else { product / root };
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

    /// The columns of `B`, for these coefficients.
    pub fn borders_of(&self, members: &[usize]) -> Vec<Vec<f64>> {
        let column = |place: usize| members.iter().map(|&k| self.border(k)[place]).collect();
        (0..self.intercepts).map(column).collect()
    }

    /// The images of a change in these coefficients.
    pub fn images(&self, members: &[usize], change: &[f64]) -> Iterate {
        let image = self.hessian.image(members, change, self.workers);
        let mut along_borders = vec![0.0; self.intercepts];
        for (&k, &amount) in members.iter().zip(change) {
            add_scaled(&mut along_borders, amount, self.border(k));
        }
        Iterate { values: vec![], image, along_borders }
    }

    /// What `read` gives for each of these coefficients, at the cost of an entry of a product.
    fn read_each(&self, members: &[usize], read: impl Fn(usize) -> f64 + Sync) -> Vec<f64> {
        let each = CYCLES_PER_ENTRY * self.costs.reading as f64 / self.working.len() as f64;
        let mut values = vec![0.0; members.len()];
        self.workers.map_runs(&mut values, each, |places, run| {
            run.iter_mut().zip(&members[places]).for_each(|(to, &k)| *to = read(k));
        });
        values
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
    fn product(&self, k: usize, at: &Iterate) -> f64 {
        let mut product = self.hessian.read(k, &at.image);
        for (place, border) in self.border(k).iter().enumerate() {
            product -= border * at.along_borders[place];
        }
        product
    }

    /// One entry of the model's score, without the penalty.
    #[inline(always)]
    fn score_at(&self, k: usize, at: &Iterate) -> f64 {
        self.score[k] - self.product(k, at) - JITTER * self.own[k] * (at.values[k] - self.origin[k])
    }

    /// These entries of `(H − B B') d`.
    pub fn products(&self, members: &[usize], at: &Iterate) -> Vec<f64> {
        self.read_each(members, |k| self.product(k, at))
    }

    /// These entries of the model's score, with the penalty, which must be smooth there.
    pub fn residuals(&self, members: &[usize], at: &Iterate) -> Vec<f64> {
        let mut scores = match at.values == self.origin {
            true => members.iter().map(|&k| self.score[k]).collect(),
            false => self.read_each(members, |k| self.score_at(k, at)),
        };
        scores
            .iter_mut()
            .zip(members)
            .for_each(|(own, &k)| *own -= self.terms[k].slope(at.values[k]));
        scores
    }

    /// What the jitter and the penalty add to one entry of the diagonal.
    pub fn ridge(&self, k: usize) -> f64 {
        JITTER * self.own[k] + self.terms[k].l2
    }

    /// One entry of the model's diagonal, with the ridge.
    #[inline(always)]
    pub fn curvature(&self, k: usize) -> f64 {
        self.diagonal[k] + self.terms[k].l2
    }

    /// The model's value, which is 0 at the origin. It is NaN where rounding has made the curvature
    /// negative, as huge values or nearly equal columns can.
    fn value(&self, at: &Iterate) -> f64 {
        let (mut change, mut square, mut linear) = (vec![0.0; self.origin.len()], 0.0, 0.0);
        for &k in &self.swept {
            change[k] = at.values[k] - self.origin[k];
            square += JITTER * self.own[k] * change[k] * change[k];
            linear += self.terms[k].rise(self.origin[k], at.values[k]) - self.score[k] * change[k];
        }
        square +=
            self.hessian.square(&change, &at.image) - dot(&at.along_borders, &at.along_borders);
        if square >= 0.0 { square / 2.0 + linear } else { f64::NAN }
    }

    /// The coefficients to sweep. One that is held stays behind its neighbour, so that the first of
    /// two equal columns gets all. Once the free ones are solved for, their columns are not read.
    fn runs(&self, at: &Iterate, are_solved: bool) -> Vec<&[usize]> {
        // Sparse columns share too few rows to gain from shuffling, and are quickest in order.
        if self.costs.is_sparse && !are_solved {
            return vec![&self.swept];
        }
        let is_held = |k: usize| !self.terms[k].is_smooth_at(at.values[k]);
        let runs = self.swept.chunk_by(|_, &k| is_held(k));
        runs.filter(|run| H::IS_MATRIX || !are_solved || is_held(run[run.len() - 1])).collect()
    }

    /// Minimises along each coordinate in turn, and gives the squared size of the moves.
    fn sweep(&self, runs: &[&[usize]], at: &mut Iterate) -> f64 {
        let mut moved = 0.0;
        for &k in runs.iter().copied().flatten() {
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

    /// Sweeps until the moves have shrunk enough from the first. Also gives the work that took.
    fn descend(&self, problem: &Subproblem, kept: &mut Kept) -> Result<(Iterate, usize)> {
        let prices = self.prices(&self.swept);
        if !prices.repay_keeping() {
            *kept = Kept::default();
        }
        // Where a digit costs little beside another Newton step, more of them are found.
        let strictness = match (H::IS_MATRIX, kept.has_factor()) {
            (true, _) => 1e-3,
            (false, true) => 0.1,
            (false, false) => 1.0,
        };
        let goal_from = |size: f64| strictness * problem.goal(2.0 * size);
        // A sweep from the origin would free many coefficients that Newton's step leaves at 0.
        let origin = self.at_origin(self.origin.clone());
        let solved = self.solve_active_set(&origin, kept, goal_from)?;
        let Solved { mut at, size, is_done } =
            solved.unwrap_or(Solved { at: origin, size: 0.0, is_done: false });
        let mut moved = self.sweep(&self.runs(&at, is_done), &mut at);
        let (goal, mut value) = (goal_from(size + moved), self.value(&at));
        if size > 0.0 && (value.is_nan() || value > goal) {
            *kept = Kept::default();
            return self.descend(problem, kept);
        }

        // In any fixed order, columns with a common factor take hundreds of sweeps.
        let mut runs = self.runs(&at, false);
        let mut random = fastrand::Rng::with_seed(0);
        // Small moves can hide a long valley, which a factor rules out.
        let is_cheap = H::IS_MATRIX && self.swept.len() < CHEAP_FACTOR;
        let (mut best, mut least, mut run) = (at.clone(), f64::INFINITY, 0.0);
        for sweeps in 1..MOST_SWEEPS {
            self.workers.checkpoint()?;
            let needs_factor = is_cheap && !kept.has_factor();
            if needs_factor {
                kept.waste(usize::MAX);
            } else if !kept.has_factor() && sweeps > USUAL_SWEEPS {
                kept.waste(prices.product);
            }
            let mut few = None;
            let (has_fallen, work) = (value < least, (sweeps + 2) * prices.product);
            if !has_fallen && run <= 1.0 {
                // Without momentum, only rounding can do that.
                return Ok((best, work));
            } else if !has_fallen {
                // The momentum has overshot, and starts again from the best point.
                at.clone_from(&best);
                run = 0.0;
            } else if moved <= goal && !needs_factor {
                return Ok((at, work));
            } else if let Some(solved) = self.solve_active_set(&at, kept, |_| goal)? {
                (best, least, run) = (std::mem::replace(&mut at, solved.at), value, 0.0);
                few = solved.is_done.then(|| self.runs(&at, true));
            } else {
                at.extrapolate(&mut best, run / (run + 2.0));
                (least, run) = (value, run + 1.0);
            }
            let order = few.as_mut().unwrap_or(&mut runs);
            random.shuffle(order);
            moved = self.sweep(order, &mut at);
            value = self.value(&at);
        }
        Ok((best, MOST_SWEEPS * prices.product))
    }
}

impl Iterate {
    pub fn add_images(&mut self, amount: f64, other: &Self) {
        crate::vectorized!(add_scaled(&mut self.image, amount, &other.image));
        add_scaled(&mut self.along_borders, amount, &other.along_borders);
    }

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
