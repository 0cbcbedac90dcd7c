//! Eliminating an ordinal model's thresholds from its information, in time linear in their number.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

use super::problem::Position;
use crate::Result;
use crate::linalg::tridiagonal::Tridiagonal;
use crate::linalg::{add_scaled, dot};
use crate::pass::Hessian;
use crate::runtime::memory;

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
