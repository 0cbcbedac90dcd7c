//! The loss of a wide ridge, whose steps preconditioned conjugate gradients find from passes.

use super::loss::{Loss, Proposal, Subproblem, entries};
use super::preconditioner::{Correlations, Preconditioner};
use crate::Result;
use crate::family::Family;
use crate::family::predictors::Damping;
use crate::fit::Problem;
use crate::fit::curvature::{Secant, corrected_solve, dot};
use crate::linalg::add_scaled;
use crate::pass::{
    Basis, HessianProduct, Reading, Rows, Second, Slopes, SlopesSum, gather, spread,
};

/// For one Newton step. What is left undone falls to the next.
const MOST_PRODUCTS: usize = 1000;
/// The columns' correlations are never stored for a wider design.
const WIDEST_CORRELATIONS: usize = 4000;
/// A sample of this many rows for each dense column shows their correlations well enough.
const SAMPLED_FOR_EACH: usize = 40;
/// This many of the latest products correct the next step's preconditioner.
const KEPT_PRODUCTS: usize = 8;
/// About as many products as any fit needs.
const FEWEST_PRODUCTS: f64 = 8.0;
/// Near the minimum the Hessian's diagonal changes slowly, and serves for this many steps.
const STEPS_PER_DIAGONAL: i32 = 3;

pub(super) struct ByProducts<'s, 'p> {
    rows: &'s mut Rows<'p>,
    basis: &'s Basis,
    reading: Reading,
    /// The last evaluation, and what it found.
    last: Option<(HessianProduct, SlopesSum)>,
    correlations: Option<Correlations>,
    /// The correlations are taken from one row in this many.
    stride: usize,
    /// How many products take as long as summing and factorising the correlations.
    price: f64,
    /// The products since the correlations were last taken. They are taken again at the price, so
    /// that neither they nor the lack of them can waste more than half of the time.
    spent: f64,
    secants: Vec<Secant>,
    /// The evaluations since the diagonal was summed.
    age: i32,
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
        let price = match basis.width() <= WIDEST_CORRELATIONS {
            true => summing / stride as f64 + width.powi(3) / 8.0 / entries(problem) as f64,
            false => f64::INFINITY,
        };
        let rows = &mut problem.rows;
        Self {
            rows,
            basis,
            reading,
            last: None,
            correlations: None,
            stride,
            price,
            spent: FEWEST_PRODUCTS,
            secants: vec![],
            age: STEPS_PER_DIAGONAL,
        }
    }
}

impl Loss for ByProducts<'_, '_> {
    fn evaluate(&mut self, coefficients: &[f64], damping: Damping) -> Result<f64> {
        // Far from the minimum the Hessian changes too much for old products to help.
        if damping != Damping::NONE {
            self.secants.clear();
        }
        let with_moments = damping != Damping::NONE || self.age + 1 >= STEPS_PER_DIAGONAL;
        self.age = if with_moments { 0 } else { self.age + 1 };
        let second = Second::ForProducts { keeps_rows: self.rows.memory().is_some(), with_moments };
        let pass = Slopes::new(&self.reading, self.basis, coefficients, damping, second);
        let earlier = self.last.take().filter(|_| !with_moments).map(|(_, sum)| sum.moments);
        let mut sum = pass.run(self.rows, self.basis)?;
        sum.moments = earlier.unwrap_or(sum.moments);
        Ok(self.last.insert((HessianProduct::new(pass, &mut sum), sum)).1.loss)
    }

    fn score(&mut self, _: Option<&[usize]>, score: &mut [f64]) -> Result<bool> {
        if let Some((_, sum)) = &self.last {
            score.copy_from_slice(&gather(self.basis, &sum.score));
        }
        Ok(true)
    }

    fn solve(&mut self, problem: &Subproblem) -> Result<Proposal> {
        let (basis, Some((product, sum))) = (self.basis, &mut self.last) else {
            unreachable!("a step follows an evaluation")
        };
        if self.spent >= self.price {
            let mut sample = self.rows.thinned(self.stride).filter(|_| self.stride > 1);
            let rows = sample.as_mut().unwrap_or(self.rows);
            self.correlations = Some(Correlations::new(rows, basis, product.point())?);
            // Needing them again shows that they were poor, and the sample may be the cause.
            self.stride = self.stride.div_ceil(2);
            self.spent = -3.0 * FEWEST_PRODUCTS;
        }
        let penalty = problem.penalty;
        let inverse = Preconditioner::new(
            sum,
            basis,
            self.correlations.as_ref(),
            penalty,
            self.rows.threads(),
        )?;
        let mut values = problem.origin.to_vec();
        let each = problem.score.iter().zip(&values).zip(penalty.terms());
        let mut residual: Vec<f64> = each.map(|((score, b), term)| score - term.l2 * b).collect();
        let mut secants = std::mem::take(&mut self.secants);
        let precondition =
            |vector: &[f64]| corrected_solve(&secants, vector, |rest| Ok(inverse.times(rest)));
        let (mut direction, mut newer) = (precondition(&residual)?, vec![]);
        let mut size = dot(&residual, &direction);
        let goal = problem.goal(size);
        for count in 1..=MOST_PRODUCTS {
            product.direction = spread(basis, &direction);
            let mut image = gather(basis, &product.run(self.rows, basis)?);
            for ((image, step), term) in image.iter_mut().zip(&direction).zip(penalty.terms()) {
                *image += term.l2 * step;
            }
            self.spent += 1.0;
            let curvature = dot(&direction, &image);
            if curvature.is_nan() || curvature <= 0.0 {
                break;
            }
            add_scaled(&mut values, size / curvature, &direction);
            add_scaled(&mut residual, -size / curvature, &image);
            let mut next = precondition(&residual)?;
            let last_size = std::mem::replace(&mut size, dot(&residual, &next));
            add_scaled(&mut next, size / last_size, &direction);
            let secant = (std::mem::replace(&mut direction, next), image);
            newer.extend((count <= KEPT_PRODUCTS).then_some(secant));
            if size <= goal || count as f64 > 2.0 * self.price.max(FEWEST_PRODUCTS) {
                break;
            }
        }
        secants.append(&mut newer);
        self.secants = secants.split_off(secants.len().saturating_sub(KEPT_PRODUCTS));
        // A step can divide a column's curvature by about e, and an old diagonal must allow for it.
        let share = 3f64.powi(-self.age);
        let proposal = Proposal {
            values: problem.working.iter().map(|&at| values[at]).collect(),
            diagonal: problem
                .working
                .iter()
                .map(|&at| share * inverse.hessian_diagonal(at))
                .collect(),
        };
        if problem.is_volatile(&proposal) {
            (self.age, self.secants) = (STEPS_PER_DIAGONAL, vec![]);
        }
        Ok(proposal)
    }
}
