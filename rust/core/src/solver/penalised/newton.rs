//! The proximal Newton method, which keeps its place from one penalty to the next.

use super::quadratic::{self, Accuracy, Step};
use super::surface::{Penalty, Surface};
use crate::pass::Totals;
use crate::solver::Problem;
use crate::{Error, Result};

/// A column at 0 joins the working set if its pull is this near the threshold: the strong rule,
/// for penalties as far apart as those of the default sequence.
const NEAR_THRESHOLD: f64 = 0.9;
/// The working set may always grow by this many, and otherwise by as many as are not 0.
const FEWEST_NEWCOMERS: usize = 100;
/// No step is trusted to leave less than this share of its length undone.
const BEST_CONTRACTION: f64 = 0.01;
/// A step of this relative length that is no shorter than the last is rounding.
const ROUNDING: f64 = 1e-9;
/// The ratio of one penalty to the next, on the way to a distant one.
const STRIDE: f64 = 4.0;
/// The bound on a column's move is rough, so it must not slow a fit for ever.
const CAUTIOUS_STEPS: usize = 12;

pub(super) struct Solution {
    pub coefficients: Vec<f64>,
    pub loss: f64,
    pub iterations: usize,
    pub converged: bool,
}

pub(super) struct Newton<'s, 'p> {
    surface: Box<dyn Surface<'p> + 's>,
    has_intercept: bool,
    weight: f64,
    /// The last point that was evaluated. A solution is one small step further.
    coefficients: Vec<f64>,
    /// NaN before the first evaluation.
    loss: f64,
    gradient: Vec<f64>,
    /// Whether the gradient is up to date outside the working set too.
    is_complete: bool,
    hessian_is_stale: bool,
    /// The columns that may move, in ascending order.
    working: Vec<usize>,
    all: Vec<usize>,
}

impl<'s, 'p> Newton<'s, 'p> {
    pub fn new(
        surface: Box<dyn Surface<'p> + 's>,
        coefficients: Vec<f64>,
        has_intercept: bool,
        totals: &Totals,
    ) -> Self {
        Self {
            surface,
            has_intercept,
            weight: totals.weight,
            loss: f64::NAN,
            gradient: vec![0.0; coefficients.len()],
            is_complete: false,
            hessian_is_stale: false,
            working: vec![],
            all: (0..coefficients.len()).collect(),
            coefficients,
        }
    }

    pub fn problem(&mut self) -> &mut Problem<'p> {
        self.surface.problem()
    }

    /// The log likelihood's whole gradient.
    pub fn gradient(&mut self) -> Result<&[f64]> {
        if self.loss.is_nan() {
            self.loss = self.surface.evaluate(&self.coefficients, true)?;
        }
        if !self.is_complete && !self.loss.is_nan() {
            self.surface.gradient(&self.all, &mut self.gradient)?;
            self.is_complete = true;
        }
        match self.is_complete && self.gradient.iter().all(|value| value.is_finite()) {
            true => Ok(&self.gradient),
            false => Err(Error::NotFinite),
        }
    }

    /// Moves to `start`, unless its objective is above `acceptable`.
    pub fn try_start(&mut self, start: &[f64], penalty: &Penalty, acceptable: f64) -> Result<()> {
        let mut point = vec![0.0; start.len()];
        penalty.used.iter().for_each(|&j| point[j] = start[j]);
        let loss = self.surface.evaluate(&point, true)?;
        (self.loss, self.is_complete) = (f64::NAN, false);
        if loss + penalty.at(&penalty.used, &point) <= acceptable {
            (self.coefficients, self.loss) = (point, loss);
        }
        Ok(())
    }

    /// Comes near by way of larger lassos. From afar, the first steps on a wide design would free
    /// more coefficients than the rows can determine.
    pub fn approach(&mut self, penalty: &Penalty) -> Result<&mut Self> {
        if self.surface.suits_working_sets() && penalty.l1.iter().any(|&l1| l1 > 0.0) {
            let mut excess = penalty.least_to_zero(self.gradient()?).min(1e20);
            while excess > STRIDE * STRIDE {
                excess /= STRIDE;
                self.minimise(&penalty.times(excess, 1.0), 1e-7, 5e-3, 6)?;
            }
        }
        Ok(self)
    }

    pub fn minimise(
        &mut self,
        penalty: &Penalty,
        tolerance: f64,
        slope_tolerance: f64,
        max_iterations: usize,
    ) -> Result<Solution> {
        self.gradient()?;
        let mut is_growing = self.choose_working_set(penalty, false).1;
        let (mut iterations, mut last_length) = (0, 0.0);
        loop {
            let objective = self.loss + penalty.at(&self.working, &self.coefficients);
            let far = objective.max(1e-30 * self.weight).sqrt();
            let steepness = self.steepness(penalty, slope_tolerance);
            let negligible = 0.01 * tolerance.max(1e-13) * far;
            let step = match steepness <= 1.0 {
                true => Step { change: vec![], length: 0.0, slack: 0.0 },
                false => quadratic::step(
                    &mut *self.surface,
                    (&self.working, self.has_intercept),
                    (&self.coefficients, &self.gradient),
                    penalty,
                    Accuracy {
                        far,
                        negligible,
                        enough: 0.4 / steepness,
                        is_cautious: iterations < CAUTIOUS_STEPS,
                    },
                )?,
            };
            let rate = if last_length > 0.0 { step.length / last_length } else { 1.0 };
            let error = step.length * rate.clamp(BEST_CONTRACTION, 1.0).max(step.slack.min(1e3));
            let is_rounding = iterations > 1 && rate > 0.9 && step.length < ROUNDING * far;
            if error <= tolerance * far || is_rounding {
                let solution = self.solution(&step, penalty, iterations, true);
                self.gradient()?;
                if !self.has_outside_violations(penalty) {
                    return Ok(solution);
                }
                (is_growing, last_length) = (self.choose_working_set(penalty, true).1, 0.0);
                continue;
            }
            if let Some(cost) = self.surface.refresh_cost() {
                let is_slow = last_length > 0.0 && rate > (0.01 * cost * cost).min(0.5);
                self.hessian_is_stale |= is_slow || step.length > 0.02 * cost * far;
            }
            if iterations >= max_iterations || !self.descend(&step, penalty, objective)? {
                let stay = Step { change: vec![], length: 0.0, slack: 0.0 };
                return Ok(self.solution(&stay, penalty, iterations, false));
            }
            (iterations, last_length) = (iterations + 1, step.length);
            if is_growing {
                self.gradient()?;
                let (has_newcomers, is_crowded) = self.choose_working_set(penalty, false);
                is_growing = has_newcomers || is_crowded;
            }
        }
    }

    /// The point after a step so small that the quadratic model gives its loss.
    fn solution(
        &self,
        step: &Step,
        penalty: &Penalty,
        iterations: usize,
        converged: bool,
    ) -> Solution {
        let mut coefficients = self.coefficients.clone();
        let mut loss = self.loss + step.length * step.length / 2.0;
        for (&j, change) in self.working.iter().zip(&step.change) {
            coefficients[j] += change;
            loss -= change * (self.gradient[j] + penalty.l2[j] * change / 2.0);
        }
        Solution { coefficients, loss, iterations, converged }
    }

    /// Takes as much of the step as lowers the objective, if any does.
    fn descend(&mut self, step: &Step, penalty: &Penalty, objective: f64) -> Result<bool> {
        let (origin, mut share) = (self.coefficients.clone(), 1.0);
        for _ in 0..60 {
            let reached = self.go(&origin, step, share, penalty)?;
            let (rise, promised) = (reached - objective, share * step.length * step.length);
            if rise <= 1e-12 * objective - 1e-4 * promised {
                self.surface.gradient(&self.working, &mut self.gradient)?;
                self.is_complete = !self.surface.suits_working_sets() || self.working == self.all;
                return Ok(true);
            }
            // The minimum of a parabola through what is known, within bounds. NaN gives the least.
            let shrink = promised / (2.0 * (rise + promised));
            share *= if shrink > 0.1 { shrink.min(0.5) } else { 0.1 };
            self.hessian_is_stale = true;
        }
        (self.loss, self.is_complete) = (self.surface.evaluate(&origin, true)?, false);
        self.coefficients = origin;
        Ok(false)
    }

    /// Evaluates a share of the step, and gives the objective there.
    fn go(&mut self, origin: &[f64], step: &Step, share: f64, penalty: &Penalty) -> Result<f64> {
        for (&j, change) in self.working.iter().zip(&step.change) {
            self.coefficients[j] = origin[j] + share * change;
        }
        let refresh = std::mem::take(&mut self.hessian_is_stale);
        self.loss = self.surface.evaluate(&self.coefficients, refresh)?;
        Ok(self.loss + penalty.at(&self.working, &self.coefficients))
    }

    /// The steepest slope of the mean objective in the working set, as a multiple of the tolerance.
    fn steepness(&self, penalty: &Penalty, tolerance: f64) -> f64 {
        if tolerance == 0.0 {
            return f64::INFINITY;
        }
        // With a stored Hessian, more digits cost next to nothing.
        let tolerance = tolerance * if self.surface.refresh_cost().is_some() { 1e-5 } else { 1.0 };
        let slope = |&j: &usize| {
            // Which coefficients are 0 is decided on the scale of the threshold.
            let threshold = if penalty.l1[j] > 0.0 { 100.0 * penalty.l1[j] } else { f64::INFINITY };
            let unit = threshold.min(self.weight * self.surface.scale(j));
            penalty.violation(j, self.coefficients[j], self.gradient[j]) / unit
        };
        self.working.iter().map(slope).fold(0.0, f64::max) / tolerance
    }

    fn is_outside_violation(&self, penalty: &Penalty, column: usize) -> bool {
        self.gradient[column].abs() > penalty.l1[column] * (1.0 + 1e-9)
            && self.working.binary_search(&column).is_err()
    }

    fn has_outside_violations(&self, penalty: &Penalty) -> bool {
        self.working.len() < penalty.used.len()
            && penalty.used.iter().any(|&j| self.is_outside_violation(penalty, j))
    }

    /// Chooses from the whole gradient. Gives whether the last set lacked a column that should
    /// move, and whether this one does.
    fn choose_working_set(&mut self, penalty: &Penalty, only_grow: bool) -> (bool, bool) {
        if !self.surface.suits_working_sets() {
            self.working.clone_from(&penalty.used);
            return (false, false);
        }
        let had_violations = self.has_outside_violations(penalty);
        let (mut working, mut waiting) = (vec![], vec![]);
        for &j in &penalty.used {
            let is_kept = only_grow && self.working.binary_search(&j).is_ok();
            if is_kept || self.coefficients[j] != 0.0 || penalty.l1[j] == 0.0 {
                working.push(j);
            } else if self.gradient[j].abs() > NEAR_THRESHOLD * penalty.l1[j] {
                waiting.push((self.gradient[j].abs() / penalty.l1[j], j));
            }
        }
        let room = FEWEST_NEWCOMERS.max(working.len());
        let mut is_crowded = false;
        if waiting.len() > room {
            is_crowded = waiting.select_nth_unstable_by(room, |a, b| b.0.total_cmp(&a.0)).1.0 > 1.0;
            waiting.truncate(room);
        }
        working.extend(waiting.iter().map(|&(_, j)| j));
        working.sort_unstable();
        self.working = working;
        (had_violations, is_crowded)
    }
}
