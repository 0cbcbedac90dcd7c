//! The loss as the proximal Newton method sees it, and the choice among three ways to compute it.

use super::columns::ByColumns;
use super::conjugate::ByProducts;
use super::penalty::Penalty;
use super::stored::ByHessian;
use crate::family::predictors::Damping;
use crate::fit::{MOST_COLUMNS, Problem};
use crate::pass::{Basis, Reading};
use crate::runtime::pool::Workers;
use crate::{Error, Result};

/// Up to this many coefficients, the Hessian costs little more than the gradient.
const NARROW: usize = 64;
/// Beyond this many, a lasso is quicker on the columns of its working set.
const WIDEST_LASSO_HESSIAN: usize = 1500;
/// Rows that are not in memory are so slow to read that a ridge stores a Hessian this wide.
const WIDEST_REMOTE_RIDGE_HESSIAN: usize = 4000;

/// Minus the log likelihood. Every method but `evaluate` is about the point evaluated last.
pub(super) trait Loss {
    /// Moves to these coefficients, and gives the loss there.
    fn evaluate(&mut self, coefficients: &[f64], damping: Damping) -> Result<f64>;

    /// Writes the log likelihood's gradient, for the working set if one is given and that saves
    /// time. `may_grow` says that the set is likely to lack some. Returns whether it wrote all.
    fn score(
        &mut self,
        working: Option<&[usize]>,
        may_grow: bool,
        score: &mut [f64],
    ) -> Result<bool>;

    /// Minimises the loss's quadratic model plus the penalty.
    fn solve(&mut self, problem: &Subproblem) -> Result<Proposal>;

    /// Whether the last step was guessed, without a look at the Hessian.
    fn has_guessed(&self) -> bool {
        false
    }

    /// Whether every step is exact, and sees every coefficient's score.
    fn is_exact(&self) -> bool {
        false
    }
}

/// What one Newton step has to solve. Vectors have an entry for every coefficient.
pub(super) struct Subproblem<'a> {
    pub penalty: &'a Penalty,
    pub origin: &'a [f64],
    pub score: &'a [f64],
    /// The coefficients that may move, in ascending order.
    pub working: &'a [usize],
    pub has_intercept: bool,
    pub objective: f64,
    /// There is no use in leaving less than this share of the residual, because the fit ends there.
    pub enough: f64,
    /// A squared residual that is too small to matter.
    pub negligible: f64,
}

impl Subproblem<'_> {
    /// The squared residual to reach from this one, where residuals are in the norm of the inverse
    /// diagonal. An exact step is wasted far from the minimum, and is needed near it.
    pub fn goal(&self, residual: f64) -> f64 {
        let share = (3.0 * (residual / self.objective).powf(0.25)).min(0.25).max(self.enough);
        (share * share * residual).max(self.negligible)
    }

    /// Whether a step of this gain is short enough, or nearly so, to be taken for the last.
    pub fn could_end(&self, gain: f64) -> bool {
        gain <= 1e4 * self.negligible
    }

    /// Whether a column has the huge curvature that a few sentinels give. That can vanish in one
    /// short step, so nothing about this Hessian may be kept for the next.
    pub fn is_volatile(&self, proposal: &Proposal) -> bool {
        proposal.diagonal.iter().any(|&curvature| curvature > 1e3 * self.objective)
    }
}

/// The solution of a [`Subproblem`], with an entry for each coefficient of the working set.
pub(super) struct Proposal {
    pub values: Vec<f64>,
    /// The Hessian's diagonal.
    pub diagonal: Vec<f64>,
}

/// The way that suits the design's shape. `is_smooth` says that there is no lasso and no bound,
/// and `is_path` that one Hessian would serve many penalties.
pub(super) fn choose<'s>(
    problem: &'s mut Problem,
    (basis, reading): (&'s Basis, Reading),
    (is_smooth, is_path): (bool, bool),
    workers: &'s Workers,
) -> Result<Box<dyn Loss + 's>> {
    let size = reading.predictors.count() * basis.width();
    let products = reading.predictors.count() * entries(problem);
    let widest = match (problem.rows.memory().is_some(), is_smooth) {
        (true, true) if !is_path => NARROW,
        // Factorising the Hessian must take no longer than a pass or two.
        (true, true) => ((30.0 * products as f64).cbrt() as usize).max(NARROW),
        // A product with the Hessian must be much shorter than one with the columns.
        (true, false) => (products / 4).isqrt().clamp(NARROW, WIDEST_LASSO_HESSIAN),
        (false, true) => WIDEST_REMOTE_RIDGE_HESSIAN,
        (false, false) => MOST_COLUMNS,
    };
    if size <= widest {
        return Ok(Box::new(ByHessian::new(&mut problem.rows, basis, reading)));
    }
    if is_smooth {
        return Ok(Box::new(ByProducts::new(problem, basis, reading)));
    }
    match problem.rows.memory() {
        Some(memory) => Ok(Box::new(ByColumns::new(memory, basis, reading.predictors, workers)?)),
        None => Err(Error::Data(format!(
            "the model has {size} coefficients, and a lasso or a bounded fit of more than \
             {MOST_COLUMNS} needs the rows in memory. Load them, or use a ridge."
        ))),
    }
}

/// The numbers that a design in memory stores.
pub(super) fn entries(problem: &Problem) -> usize {
    problem.rows.memory().map_or(0, |memory| {
        let design = memory.observations.design;
        let in_each_row = design.layout().dense_width() + design.factors.len();
        design.rows() * in_each_row + design.sparse.as_ref().map_or(0, |sparse| sparse.entries())
    })
}
