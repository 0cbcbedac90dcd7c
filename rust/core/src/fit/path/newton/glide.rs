//! A ridge's steps by [`Secants`], for as long as they promise to be quicker than Newton's.

use super::{Newton, Penalty, Secants, Step, Stop};
use crate::Result;
use crate::fit::curvature::dot;
use crate::fit::path::surface::NARROW;

/// About as many as the products in one of Newton's steps, so that `max_iterations` keeps its sense.
const STEPS_PER_ITERATION: usize = 16;
/// If a fit needs this many times as many steps as are remembered, conjugate gradients do better.
const MOST_FORGOTTEN: usize = 10;
const FEWEST_STEPS: usize = 4;
const NEAR: f64 = 0.01;
/// The steps that are remembered hold about this many numbers, so that they stay in the cache.
const REMEMBERED_NUMBERS: usize = 1 << 20;

impl Newton<'_, '_> {
    /// Gives the iterations that it took, and whether the fit is over.
    pub(super) fn glide(&mut self, penalty: &Penalty, stop: Stop) -> Result<(usize, bool)> {
        let is_worthwhile = self.surface.patience() > 0.0 && self.working.len() > NARROW;
        if !stop.may_glide || !is_worthwhile || self.has_given_up_secants {
            return Ok((0, false));
        }
        let mut secants = self.ready_secants(penalty)?;
        let (mut pull, mut lengths) = (self.pull(penalty), vec![]);
        let budget = self.surface.patience().min((MOST_FORGOTTEN * secants.capacity) as f64);
        let is_over = loop {
            let (objective, far) = self.objective(penalty);
            let steepness = self.steepness(penalty, stop.slope_tolerance);
            if steepness <= 1.0 || secants.longest_step(&pull) <= stop.tolerance * far {
                break true;
            }
            let change = secants.step(&pull);
            let step = Step { length: dot(&change, &pull).sqrt(), change, slack: f64::INFINITY };
            // So short a step may be all that is left, which only Newton's can tell.
            let is_short = step.length < 0.01 * stop.tolerance.max(1e-11) * far;
            if is_short || lengths.len() / STEPS_PER_ITERATION >= stop.max_iterations {
                break false;
            }
            lengths.push(step.length);
            let excess = steepness.min(step.length / (stop.tolerance * far));
            let origin = self.on_working(|j| self.coefficients[j]);
            // Rare columns overshoot at first, which conjugate gradients are slow to undo.
            let may_leave = self.surface.patience().is_finite() || step.length < NEAR * far;
            self.has_given_up_secants = !step.length.is_finite()
                || lengths.len() as f64 > 1.5 * budget
                || (may_leave && is_slow(&lengths, excess, budget))
                || !self.descend(&step, penalty, objective, [false; 2])?;
            if self.has_given_up_secants {
                self.surface.lose_patience();
                break false;
            }
            let taken =
                self.working.iter().zip(origin).map(|(&j, from)| self.coefficients[j] - from);
            let mut fall = std::mem::replace(&mut pull, self.pull(penalty));
            fall.iter_mut().zip(&pull).for_each(|(before, after)| *before -= after);
            secants.learn(taken.collect(), fall, self.surface.information());
        };
        self.secants = Some(secants);
        Ok((lengths.len().div_ceil(STEPS_PER_ITERATION), is_over))
    }

    /// Those of the last penalty, if there was one, brought up to date.
    fn ready_secants(&mut self, penalty: &Penalty) -> Result<Secants> {
        let has_intercept = self.has_intercept && self.working[0] == 0;
        let capacity = (REMEMBERED_NUMBERS / self.working.len()).clamp(5, 20);
        let rows = self.problem().totals.rows;
        let mut secants =
            self.secants.take().unwrap_or(Secants::new(has_intercept, rows, capacity));
        let information = self.surface.information();
        if secants.wants_profile(information) {
            secants.set_profile(&self.surface.profile(&self.working)?, information);
        }
        secants.rescale(information, Some(self.on_working(|j| penalty.l2[j])));
        Ok(secants)
    }

    fn pull(&self, penalty: &Penalty) -> Vec<f64> {
        self.on_working(|j| self.gradient[j] - penalty.l2[j] * self.coefficients[j])
    }

    fn on_working(&self, value: impl Fn(usize) -> f64) -> Vec<f64> {
        self.working.iter().map(|&j| value(j)).collect()
    }
}

/// Whether steps that shrink as the later half of these did would take too long to shrink by the
/// factor `excess`.
fn is_slow(lengths: &[f64], excess: f64, budget: f64) -> bool {
    let count = lengths.len();
    let shortest = |lengths: &[f64]| lengths.iter().copied().fold(f64::INFINITY, f64::min);
    let (earlier, later) = lengths.split_at(count / 2);
    let pace = (shortest(earlier) / shortest(later)).ln() / later.len() as f64;
    let is_known = count > FEWEST_STEPS.max(budget as usize / 6);
    is_known && excess.ln() > pace * budget
}
