//! The loss of a wide ridge, whose Hessian is too large to store.
//!
//! Where [`Guesses`] gain too slowly, or could end the fit, conjugate gradients refine them.

use super::guesses::{Guesses, KEPT_SECANTS};
use super::loss::{Loss, Proposal, Subproblem, entries};
use super::penalty::{CYCLES_PER_COEFFICIENT, Penalty};
use super::preconditioner::{Correlations, Preconditioner};
use crate::Result;
use crate::family::Family;
use crate::family::predictors::Damping;
use crate::fit::Problem;
use crate::fit::curvature::Secant;
use crate::linalg::{add_scaled, dot};
use crate::pass::{
    Basis, Evaluation, HessianProduct, Moments, Reading, Rows, Second, gather, spread,
};
use crate::runtime::pool::Workers;

/// For one Newton step. What is left undone falls to the next.
const MOST_PRODUCTS: usize = 1000;
/// The columns' correlations are never stored for a wider design.
const WIDEST_CORRELATIONS: usize = 4000;
/// A sample of this many rows for each dense column shows their correlations well enough.
const SAMPLED_FOR_EACH: usize = 40;
/// A factor can serve for a ridge that is this many times larger or smaller than its own.
const FURTHEST_RIDGE: f64 = 4.0;
/// About as many products as any fit needs.
const FEWEST_PRODUCTS: f64 = 8.0;
/// Near the minimum the Hessian's diagonal changes slowly, and serves for this many steps.
const STEPS_PER_DIAGONAL: i32 = 3;
/// A step is long if it promises the first share of the objective, and short if under the second.
const LONG_STEP: f64 = 2e-2;
const SHORT_STEP: f64 = 2e-3;

pub(super) struct ByProducts<'s, 'p> {
    rows: &'s mut Rows<'p>,
    workers: Workers,
    basis: &'s Basis,
    reading: Reading,
    /// The pass of the last evaluation, its score, and its rows' Hessians if it kept them.
    point: Evaluation,
    score: Vec<f64>,
    product: Option<HessianProduct>,
    moments: Moments,
    correlations: Option<Correlations>,
    /// The correlations are taken from one row in this many.
    stride: usize,
    /// How many products take as long as summing and factorising the correlations.
    price: f64,
    /// The products since the correlations were last taken. They are taken again at the price, so
    /// that neither they nor the lack of them can waste more than half of the time.
    spent: f64,
    /// The price of factorising them alone. A factor serves until the products have cost as much.
    factor_price: f64,
    /// The products spent, and the sum of the ridges, when the factor was made.
    factorised: Option<(f64, f64)>,
    inverse: Option<Preconditioner>,
    guesses: Guesses,
    /// The sum of the ridges for which those two hold.
    ridge: f64,
    /// The evaluations since the moments were summed.
    age: i32,
    /// Whether the next evaluation sums them, or `None` until the next step is proposed.
    wants_moments: Option<bool>,
}

impl<'s, 'p> ByProducts<'s, 'p> {
    pub fn new(problem: &'s mut Problem<'p>, basis: &'s Basis, reading: Reading) -> Self {
        let (width, equations) = (basis.width() as f64, reading.predictors.count() as f64);
        let one_equation = basis.clone().for_family(Family::Binomial);
        let summing = 2.0 * problem.rows.hessian_cost(&one_equation) / equations.sqrt();
        // A sample would misjudge rare levels and sparse columns.
        let stride = match problem.rows.memory().is_some() && basis.layout().first_dense() == 0 {
            true => (problem.totals.rows / (SAMPLED_FOR_EACH * basis.width())).clamp(1, 16),
            false => 1,
        };
        let factor_price = width.powi(3) / 8.0 / entries(problem) as f64;
        let price = match basis.width() <= WIDEST_CORRELATIONS {
            true => summing / stride as f64 + factor_price,
            false => f64::INFINITY,
        };
        let rows = &mut problem.rows;
        Self {
            workers: Workers::new(rows.threads()),
            rows,
            basis,
            point: Evaluation::new(&reading, basis, &[], Damping::NONE, Second::Nothing),
            reading,
            score: vec![],
            product: None,
            moments: Moments::default(),
            correlations: None,
            stride,
            price,
            spent: FEWEST_PRODUCTS,
            factor_price,
            factorised: None,
            inverse: None,
            ridge: f64::NAN,
            guesses: Guesses::default(),
            age: 0,
            wants_moments: None,
        }
    }

    /// Runs the last evaluation's pass, with or without the rows' Hessians and their moments.
    fn run(&mut self, for_products: bool, with_moments: bool) -> Result<f64> {
        let keeps_rows = for_products && self.rows.memory().is_some();
        let second = Second::ForProducts { keeps_rows, with_moments };
        let pass =
            self.point.with(if keeps_rows || with_moments { second } else { Second::Nothing });
        self.product = None;
        let mut sum = pass.run(self.rows, self.basis)?;
        self.product = keeps_rows.then(|| HessianProduct::new(&pass, Some(&mut sum)));
        self.score = gather(self.basis, &sum.score);
        if with_moments {
            self.moments = sum.moments;
        }
        Ok(sum.loss)
    }

    /// Renews the preconditioner if the penalty, the diagonal or the correlations have changed.
    fn precondition(&mut self, penalty: &Penalty) -> Result<Preconditioner> {
        let ridge = penalty.total_ridge(&self.workers);
        let is_same = std::mem::replace(&mut self.ridge, ridge) == ridge;
        if !is_same {
            self.guesses = Guesses::default();
        }
        if self.spent >= self.price {
            let mut sample = self.rows.thinned(self.stride).filter(|_| self.stride > 1);
            let rows = sample.as_mut().unwrap_or(self.rows);
            self.correlations = Some(Correlations::new(rows, self.basis, &self.point)?);
            // Needing them again shows that they were poor, and the sample may be the cause.
            self.stride = self.stride.div_ceil(2);
            (self.spent, self.inverse) = (-3.0 * FEWEST_PRODUCTS, None);
        }
        if let Some(inverse) = self.inverse.take_if(|_| is_same && self.age > 0) {
            return Ok(inverse);
        }
        let serves = self.factorised.is_some_and(|(spent, then)| {
            let is_near = (1.0 / FURTHEST_RIDGE..FURTHEST_RIDGE).contains(&(ridge / then));
            is_near && self.spent - spent < self.factor_price
        });
        let earlier = self.inverse.take().filter(|_| serves);
        if earlier.is_none() {
            self.factorised = Some((self.spent, ridge));
        }
        let (correlations, threads) = (self.correlations.as_ref(), self.rows.threads());
        Preconditioner::new(&self.moments, self.basis, correlations, penalty, earlier, threads)
    }

    /// Newton's step by conjugate gradients, whose first direction is the guess.
    fn refine(
        &mut self,
        problem: &Subproblem,
        inverse: &Preconditioner,
        mut residual: Vec<f64>,
        mut direction: Vec<f64>,
    ) -> Result<Vec<f64>> {
        if self.product.is_none() && self.rows.memory().is_some() {
            self.run(true, false)?;
        }
        let mut product =
            self.product.take().unwrap_or_else(|| HessianProduct::new(&self.point, None));
        let (mut step, mut newer) = (vec![0.0; residual.len()], vec![]);
        let mut size = dot(&residual, &direction);
        let goal = problem.goal(size);
        for count in 1..=MOST_PRODUCTS {
            product.direction = spread(self.basis, &direction);
            let mut image = gather(self.basis, &product.run(self.rows, self.basis)?);
            problem.penalty.add_ridge(&direction, &mut image, &self.workers);
            self.spent += 1.0;
            let curvature = dot(&direction, &image);
            if curvature.is_nan() || curvature <= 0.0 {
                break;
            }
            add_scaled(&mut step, size / curvature, &direction);
            add_scaled(&mut residual, -size / curvature, &image);
            let mut next = self.guesses.step(inverse, &residual, &self.workers)?;
            let last_size = std::mem::replace(&mut size, dot(&residual, &next));
            add_scaled(&mut next, size / last_size, &direction);
            let direction = std::mem::replace(&mut direction, next);
            newer.extend(Secant::new(direction, image).filter(|_| count <= KEPT_SECANTS));
            if size <= goal || count as f64 > 2.0 * self.price.max(FEWEST_PRODUCTS) {
                break;
            }
        }
        self.guesses.keep(newer, &self.workers);
        self.product = Some(product);
        Ok(step)
    }
}

impl Loss for ByProducts<'_, '_> {
    fn evaluate(&mut self, coefficients: &[f64], damping: Damping) -> Result<f64> {
        // A second evaluation for one step shows that it was too long.
        self.guesses.has_overshot |= self.guesses.was_taken && self.wants_moments.is_none();
        let with_moments = self.wants_moments.take().unwrap_or(true);
        self.age = if with_moments { 0 } else { self.age + 1 };
        self.point =
            Evaluation::new(&self.reading, self.basis, coefficients, damping, Second::Nothing);
        // A binomial row's Hessian comes with its score, so it is always kept.
        let is_cheap = self.reading.predictors.count() == 1;
        self.run(is_cheap || !self.guesses.was_taken, with_moments)
    }

    fn score(&mut self, _: Option<&[usize]>, _: bool, score: &mut [f64]) -> Result<bool> {
        score.copy_from_slice(&self.score);
        Ok(true)
    }

    fn has_guessed(&self) -> bool {
        self.guesses.was_taken
    }

    fn solve(&mut self, problem: &Subproblem) -> Result<Proposal> {
        let inverse = self.precondition(problem.penalty)?;
        let Subproblem { score, origin, penalty, .. } = problem;
        let residual = |at: usize| score[at] - penalty.term(at).l2 * origin[at];
        let residual = self.workers.collect(score.len(), CYCLES_PER_COEFFICIENT, residual)?;
        self.guesses.arrive(problem.origin, &residual, &self.workers);
        let mut step = self.guesses.step(&inverse, &residual, &self.workers)?;
        let size = dot(&residual, &step);
        let is_guess = self.guesses.take(size, problem, self.correlations.is_some());
        if !is_guess {
            step = self.refine(problem, &inverse, residual, step)?;
        }
        self.spent += 1.0;
        // A step can divide a column's curvature by about e, and an old diagonal must allow for it.
        let share = 3f64.powi(-self.age);
        let (working, workers) = (problem.working, &self.workers);
        let by_place = |value: &(dyn Fn(usize) -> f64 + Sync)| {
            workers.collect(working.len(), CYCLES_PER_COEFFICIENT, |place| value(working[place]))
        };
        let proposal = Proposal {
            values: by_place(&|at| problem.origin[at] + step[at])?,
            diagonal: by_place(&|at| share * inverse.hessian_diagonal(at))?,
        };
        let (is_volatile, promise) = (problem.is_volatile(&proposal), size / problem.objective);
        if is_volatile {
            self.guesses.forget();
            self.factorised = None;
        }
        let is_old = self.age + 1 >= STEPS_PER_DIAGONAL && (promise > SHORT_STEP || !is_guess);
        self.wants_moments = Some(is_volatile || promise > LONG_STEP || is_old);
        self.inverse = Some(inverse);
        Ok(proposal)
    }
}
