//! Improving the first Newton step with a sample of the rows, which saves a pass over all of them.
//!
//! The step is exact for a quadratic, and misses by the likelihood's higher terms. Those are
//! small, so a sample's estimate of them is enough.

use super::curvature::Curvature;
use super::factorisation::Factorisation;
use super::problem::{Position, Problem};
use crate::linalg::add_scaled;
use crate::pass::Remainder;
use crate::{Error, Result};

/// A sample needs about this many rows of the rarer class for each coefficient, to leave a second
/// step so short that no pass need follow it.
const RARER_ROWS_FOR_EACH: usize = 1100;
/// With fewer rows than these, the start's own sample is nearly as large.
const FEWEST_ROWS: usize = 1 << 17;
const FEWEST_FOR_EACH: usize = 256;
/// A larger share of the rows costs as much as it saves.
const LEAST_STRIDE: usize = 5;
pub(super) const MOST_STRIDE: usize = 32;

impl<'a> Problem<'a> {
    /// About one row in `stride`, unless those lack a class.
    pub(super) fn sample(&self, stride: usize) -> Result<Option<Problem<'a>>> {
        let rows = self.rows.thinned(stride);
        match rows.map(|rows| Problem::of(rows, self.family, self.link, None)).transpose() {
            Err(Error::Data(_)) => Ok(None),
            sample => sample,
        }
    }

    /// A sample that can save a pass. One of rows that are elsewhere is always worth trying.
    pub(super) fn close_sample(&self, at: &Position) -> Result<Option<Problem<'a>>> {
        let for_each = self.totals.rarer_rows(self.family) / at.free.len().max(1);
        let is_long = self.totals.rows >= FEWEST_ROWS && for_each >= FEWEST_FOR_EACH;
        let repays = is_long || self.rows.memory().is_none();
        let wanted = for_each / RARER_ROWS_FOR_EACH;
        // The sample takes no Hessian, so a larger one repays where that is most of a pass.
        let is_costly = self.rows.hessian_cost(&at.basis) > 2.0;
        let least = if is_costly && wanted > 1 { 2 } else { LEAST_STRIDE };
        match repays && at.basis.layout().sparse_width() == 0 {
            true => self.sample(wanted.clamp(least, MOST_STRIDE)),
            false => Ok(None),
        }
    }

    /// A sum over these rows, as an estimate of that over all of `whole`.
    pub(super) fn scaled_to(&self, whole: &Problem, mut sums: Vec<f64>) -> Vec<f64> {
        sums.iter_mut().for_each(|sum| *sum *= whole.totals.weight / self.totals.weight);
        sums
    }
}

/// Adds to Newton's `step` the one that the sample expects to follow it.
pub(super) fn complete_step(
    problem: &Problem,
    mut sample: Problem,
    at: &Position,
    curvature: &Curvature<Factorisation>,
    step: &mut [f64],
) -> Result<()> {
    let pass = Remainder {
        link: problem.link,
        coefficients: at.spread(&at.coefficients),
        step: at.spread(step),
    };
    let remainder = at.gather(&sample.rows.fold_in_memory(&at.basis, &pass)?);
    let next = curvature.solve(&sample.scaled_to(problem, remainder))?;
    if next.iter().all(|value| value.is_finite()) {
        add_scaled(step, 1.0, &next);
    }
    Ok(())
}
