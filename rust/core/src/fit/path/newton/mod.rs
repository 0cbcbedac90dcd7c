//! The proximal Newton method, which keeps its place from one penalty to the next.

mod glide;
mod working;

use super::face::Kept;
use super::quadratic::{self, Accuracy, Step};
use super::secants::Secants;
use super::surface::{Penalty, Surface};
use crate::data::table::all_finite;
use crate::fit::Problem;
use crate::pass::Totals;
use crate::{Error, Result};

/// No step is trusted to leave less than this share of its length undone.
const BEST_CONTRACTION: f64 = 0.01;
/// A step of this relative length that is no shorter than the last is rounding.
const ROUNDING: f64 = 1e-9;
/// The ratio of one penalty to the next, on the way to a distant one.
const STRIDE: f64 = 4.0;
/// The bound on a column's move is rough, so it must not slow a fit for ever.
const CAUTIOUS_STEPS: usize = 12;

/// When a fit at one penalty is over. See the fields of [`super::ElasticNet`].
#[derive(Clone, Copy)]
pub(super) struct Stop {
    pub tolerance: f64,
    pub slope_tolerance: f64,
    pub max_iterations: usize,
    /// Only for a ridge, and always on the same columns.
    pub may_glide: bool,
}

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
    /// Whether the gradient is up to date outside the working set too, where it may be only a
    /// bound on the size.
    is_complete: bool,
    /// The columns that may move, in ascending order.
    working: Vec<usize>,
    all: Vec<usize>,
    kept: Kept,
    secants: Option<Secants>,
    has_given_up_secants: bool,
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
            working: vec![],
            all: (0..coefficients.len()).collect(),
            coefficients,
            kept: Kept::default(),
            secants: None,
            has_given_up_secants: false,
        }
    }

    pub fn problem(&mut self) -> &mut Problem<'p> {
        self.surface.problem()
    }

    /// The log likelihood's whole gradient.
    pub fn gradient(&mut self) -> Result<&[f64]> {
        self.screen()?;
        self.surface.gradient(&self.all, &mut self.gradient)?;
        Ok(&self.gradient)
    }

    /// Brings the gradient up to date outside the working set.
    fn screen(&mut self) -> Result<()> {
        if self.loss.is_nan() {
            self.loss = self.surface.evaluate(&self.coefficients, true)?;
        }
        if !self.is_complete && !self.loss.is_nan() {
            self.surface.screen(&self.all, &mut self.gradient)?;
            self.is_complete = all_finite(&self.gradient);
        }
        if self.is_complete { Ok(()) } else { Err(Error::NotFinite) }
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
            self.screen()?;
            let mut excess = penalty.least_to_zero(&self.gradient).min(1e20);
            let stop = Stop {
                tolerance: 1e-7,
                slope_tolerance: 5e-3,
                max_iterations: 6,
                may_glide: false,
            };
            while excess > STRIDE * STRIDE {
                excess /= STRIDE;
                self.minimise(&penalty.times(excess, 1.0), stop)?;
            }
        }
        Ok(self)
    }

    pub fn minimise(&mut self, penalty: &Penalty, stop: Stop) -> Result<Solution> {
        let Stop { tolerance, slope_tolerance, max_iterations, .. } = stop;
        let mut is_growing = self.choose_working_set(penalty, false)?.1;
        let (mut iterations, is_over) = self.glide(penalty, stop)?;
        if is_over {
            return Ok(self.solution(&Step::default(), penalty, iterations, true));
        }
        let mut last_length = 0.0;
        loop {
            let (objective, far) = self.objective(penalty);
            let steepness = self.steepness(penalty, slope_tolerance);
            let allowed = tolerance.max(1e-13) * far;
            let step = match steepness <= 1.0 {
                true => Step::default(),
                false => quadratic::step(
                    (&mut *self.surface, &mut self.kept),
                    (&self.working, self.has_intercept),
                    (&self.coefficients, &self.gradient),
                    penalty,
                    Accuracy {
                        far,
                        allowed,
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
                self.screen()?;
                if !self.has_outside_violations(penalty) {
                    return Ok(solution);
                }
                (is_growing, last_length) = (self.choose_working_set(penalty, true)?.1, 0.0);
                continue;
            }
            let refresh = self.surface.refresh_cost().is_none_or(|cost| {
                let is_slow = last_length > 0.0 && rate > (0.01 * cost * cost).min(0.5);
                is_slow || step.length > 0.02 * cost * far
            });
            if iterations >= max_iterations
                || !self.descend(&step, penalty, objective, [refresh, true])?
            {
                return Ok(self.solution(&Step::default(), penalty, iterations, false));
            }
            (iterations, last_length) = (iterations + 1, step.length);
            if is_growing {
                let (has_newcomers, is_crowded) = self.choose_working_set(penalty, false)?;
                is_growing = has_newcomers || is_crowded;
            }
        }
    }

    /// The objective, and the length of a step that would change it by about its own size.
    fn objective(&self, penalty: &Penalty) -> (f64, f64) {
        let objective = self.loss + penalty.at(&self.working, &self.coefficients);
        (objective, objective.max(1e-30 * self.weight).sqrt())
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

    /// Takes as much of the step as lowers the objective, if any does. `refresh` says whether to
    /// renew the Hessian at the first try, and at later ones.
    fn descend(
        &mut self,
        step: &Step,
        penalty: &Penalty,
        objective: f64,
        refresh: [bool; 2],
    ) -> Result<bool> {
        let (origin, mut share) = (self.coefficients.clone(), 1.0);
        for tries in 0..60 {
            for (&j, change) in self.working.iter().zip(&step.change) {
                self.coefficients[j] = origin[j] + share * change;
            }
            self.loss = self.surface.evaluate(&self.coefficients, refresh[tries.min(1)])?;
            let reached = self.objective(penalty).0;
            let (rise, promised) = (reached - objective, share * step.length * step.length);
            if rise <= 1e-12 * objective - 1e-4 * promised {
                self.surface.gradient(&self.working, &mut self.gradient)?;
                self.is_complete = !self.surface.suits_working_sets() || self.working == self.all;
                return Ok(true);
            }
            // The minimum of a parabola through what is known, within bounds. NaN gives the least.
            let shrink = promised / (2.0 * (rise + promised));
            share *= if shrink > 0.1 { shrink.min(0.5) } else { 0.1 };
        }
        (self.loss, self.is_complete) = (self.surface.evaluate(&origin, true)?, false);
        self.coefficients = origin;
        Ok(false)
    }

    /// The steepest slope of the mean objective in the working set, as a multiple of the tolerance.
    fn steepness(&self, penalty: &Penalty, tolerance: f64) -> f64 {
        if tolerance == 0.0 {
            return f64::INFINITY;
        }
        let tolerance = tolerance * if self.surface.has_cheap_digits() { 1e-5 } else { 1.0 };
        let slope = |&j: &usize| {
            // Which coefficients are 0 is decided on the scale of the threshold.
            let threshold = if penalty.l1[j] > 0.0 { 100.0 * penalty.l1[j] } else { f64::INFINITY };
            let unit = threshold.min(self.weight * self.surface.scale(j));
            penalty.violation(j, self.coefficients[j], self.gradient[j]) / unit
        };
        self.working.iter().map(slope).fold(0.0, f64::max) / tolerance
    }
}
