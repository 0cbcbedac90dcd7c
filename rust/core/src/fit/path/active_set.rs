//! The exact minimum of a quadratic model over the coefficients that are free to move.

use super::quadratic::{Hessian, Iterate, Quadratic};
use crate::Result;
use crate::linalg::cholesky::{Cholesky, Diagonal};
use crate::linalg::{Upper, add_scaled};
use crate::runtime::memory;
use crate::runtime::pool::Workers;

impl<H: Hessian> Quadratic<'_, H> {
    /// Follows Newton's direction for the coefficients at which the penalty is smooth. Each that
    /// reaches 0 or a bound is held there, and the rest go on, all with one factorisation.
    pub(super) fn solve_active_set(&self, at: Iterate, workers: &Workers) -> Result<Vec<f64>> {
        let is_free = |&k: &usize| self.terms[k].is_smooth_at(at.values[k]);
        let free: Vec<usize> = self.swept.iter().copied().filter(is_free).collect();
        let factor = self.factorise(&free, workers)?;
        let slope = |&k: &usize| self.score_at(k, &at) - self.terms[k].slope(at.values[k]);
        let mut direction = factor.solve(&free.iter().map(slope).collect::<Vec<f64>>());
        let ranges: Vec<_> =
            free.iter().map(|&k| self.terms[k].smooth_range(at.values[k])).collect();
        let mut values = at.values;
        // For each coefficient that is held: how the others best respond to a move of it.
        let mut held: Vec<(usize, Vec<f64>)> = vec![];
        loop {
            workers.checkpoint()?;
            let end = |i: usize| if direction[i] > 0.0 { ranges[i].1 } else { ranges[i].0 };
            let blocker = (0..free.len())
                .filter(|&i| direction[i] != 0.0)
                .map(|i| ((end(i) - values[free[i]]) / direction[i], i))
                .filter(|&(share, _)| share < 1.0)
                .min_by(|a, b| a.0.total_cmp(&b.0));
            let share = blocker.map_or(1.0, |(share, _)| share);
            for ((&k, step), &(low, high)) in free.iter().zip(&direction).zip(&ranges) {
                values[k] = (values[k] + share * step).clamp(low, high);
            }
            let Some((_, blocker)) = blocker else { return Ok(values) };
            values[free[blocker]] = end(blocker);

            let mut unit = memory::zeros(free.len())?;
            unit[blocker] = 1.0;
            let mut response = factor.solve(&unit);
            held.iter().for_each(|(other, along)| cancel(&mut response, *other, along));
            if response[blocker] <= 0.0 {
                return Ok(values);
            }
            direction.iter_mut().for_each(|step| *step *= 1.0 - share);
            cancel(&mut direction, blocker, &response);
            held.push((blocker, response));
        }
    }

    fn factorise(&self, free: &[usize], workers: &Workers) -> Result<Cholesky> {
        let width = free.len();
        let mut values = memory::zeros(width * width)?;
        for (i, &k) in free.iter().enumerate() {
            let (unit, row) = (self.unit(k), &mut values[i * width..][..width]);
            row[i] = self.curvature(k);
            (i + 1..width).for_each(|j| row[j] = self.product(free[j], &unit));
        }
        let (all, lenient) =
            (Vec::from_iter(0..width), Diagonal { lenient: true, ..Diagonal::default() });
        Cholesky::of(&Upper { values: &values, width }, &all, lenient, workers.cap())
    }
}

/// Subtracts the multiple of `along` that makes one entry of `vector` 0.
fn cancel(vector: &mut [f64], entry: usize, along: &[f64]) {
    add_scaled(vector, -vector[entry] / along[entry], along);
    vector[entry] = 0.0;
}
