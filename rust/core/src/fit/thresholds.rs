//! An ordinal model's thresholds in its information: eliminated in time linear in their number, or
//! kept beside the slopes.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

use super::problem::Position;
use crate::Result;
use crate::linalg::tridiagonal::Tridiagonal;
use crate::linalg::{Symmetric, add_scaled, dot};
use crate::pass::{Basis, ByColumn, Hessian, Thresholds};
use crate::runtime::memory;

/// With fewer levels than this, a dense factor is quick anyway.
const MANY_LEVELS: usize = 64;

/// The information of the slopes and then the thresholds. Eliminating the thresholds first would
/// fill the diagonal block of a large factor.
pub(super) struct WithThresholds<'a> {
    slopes: ByColumn<'a>,
    sums: &'a Thresholds,
    basis: &'a Basis,
}

impl<'a> WithThresholds<'a> {
    /// `None` unless the model is ordinal, and has a factor with many more levels than thresholds.
    pub fn new(hessian: &'a Hessian, basis: &'a Basis) -> Option<Self> {
        let levels = basis.layout().largest_factor().len();
        let is_large = levels >= MANY_LEVELS.max(2 * basis.family.extras());
        let sums = hessian.thresholds.as_ref().filter(|_| is_large)?;
        Some(Self { slopes: ByColumn::new(hessian.gram(), basis), sums, basis })
    }
}

impl Symmetric for WithThresholds<'_> {
    fn width(&self) -> usize {
        self.basis.width() + self.basis.family.extras()
    }

    fn diagonal(&self, position: usize) -> f64 {
        let Some(k) = position.checked_sub(self.basis.width()) else {
            return self.slopes.diagonal(position);
        };
        let inner = k.max(1)..(k + 2).min(self.basis.family.extras());
        self.sums.sum(k, self.basis.design_slot(0)) + self.sums.gaps[inner].iter().sum::<f64>()
    }

    fn entry(&self, i: usize, j: usize) -> f64 {
        match [i.min(j), i.max(j)].map(|position| position.checked_sub(self.basis.width())) {
            [_, None] => self.slopes.entry(i, j),
            [None, Some(k)] => -self.sums.sum(k, self.basis.working_slot(i.min(j))),
            [Some(below), Some(k)] if below + 1 == k => -self.sums.gaps[k],
            _ => 0.0,
        }
    }

    fn is_in_diagonal_block(&self, position: usize) -> bool {
        position < self.basis.width() && self.slopes.is_in_diagonal_block(position)
    }
}

/// The default is that of a model with no thresholds.
#[derive(Debug, Clone, Default)]
pub(super) struct Eliminated {
    /// The thresholds' own block.
    pub own: Tridiagonal,
    /// The number of the other coefficients.
    pub width: usize,
    /// For each threshold, how far its estimate moves when each coefficient moves by 1.
    follows: Vec<f64>,
}

impl Eliminated {
    /// Factorises the block of the `free` thresholds, and turns `slopes` into its Schur complement.
    pub fn new(
        hessian: &Hessian,
        at: &Position,
        free: &[usize],
        slopes: &mut [f64],
    ) -> Result<Self> {
        let Some(sums) = &hessian.thresholds else { return Ok(Self::default()) };
        let (basis, width, count) = (&at.basis, at.basis.width(), at.basis.family.extras());
        let mut is_free = vec![false; count];
        free.iter().for_each(|position| is_free[position - width] = true);
        // The sums of the intercept's column are those of the weights.
        let weights: Vec<f64> = (0..count).map(|k| sums.sum(k, basis.design_slot(0))).collect();
        let own = Tridiagonal::new(&weights, &sums.gaps[1..count], &is_free);

        let entry = |index: usize| sums.sum(index / width, basis.working_slot(index % width));
        let border = memory::collect((0..count * width).map(entry))?;
        let mut follows = memory::collect(border.iter().copied())?;
        own.solve(&mut follows, width);
        matmul(
            MatMut::from_column_major_slice_mut(slopes, width, width),
            Accum::Add,
            MatRef::from_column_major_slice(&border, width, count),
            MatRef::from_row_major_slice(&follows, count, width),
            -1.0,
            Par::Seq,
        );
        Ok(Self { own, width, follows })
    }

    fn each(&self) -> impl Iterator<Item = &[f64]> {
        self.follows.chunks_exact(self.width.max(1))
    }

    /// A step of the coefficients, and then that of the thresholds as they follow it.
    pub fn with_followers(&self, mut step: Vec<f64>) -> Vec<f64> {
        step.extend(self.each().map(|follows| dot(follows, &step)).collect::<Vec<_>>());
        step
    }

    /// [`Eliminated::with_followers`] for a matrix of `count` steps, side by side.
    pub fn append_followers(&self, steps: &mut Vec<f64>, count: usize) -> Result<()> {
        let thresholds = self.own.carries.len();
        if thresholds > 0 {
            let mut below = memory::zeros(thresholds * count)?;
            matmul(
                MatMut::from_column_major_slice_mut(&mut below, count, thresholds),
                Accum::Replace,
                MatRef::from_column_major_slice(steps, count, self.width),
                MatRef::from_column_major_slice(&self.follows, self.width, thresholds),
                1.0,
                Par::Seq,
            );
            steps.extend(below);
        }
        Ok(())
    }

    /// Splits a flat gradient into the coefficients' while the thresholds follow, and the
    /// thresholds' own.
    pub fn split_pulls(&self, mut pulls: Vec<f64>) -> (Vec<f64>, Vec<f64>) {
        let own = pulls.split_off(pulls.len() - self.own.carries.len());
        self.each().zip(&own).for_each(|(follows, &pull)| add_scaled(&mut pulls, pull, follows));
        (pulls, own)
    }
}
