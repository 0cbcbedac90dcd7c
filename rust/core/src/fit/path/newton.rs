//! The proximal Newton method, which keeps its place from one penalty to the next.

use std::ops::Add;

use super::loss::{Loss, Proposal, Subproblem};
use super::penalty::{CYCLES_PER_COEFFICIENT, Penalty, Term};
use crate::data::table::all_finite;
use crate::family::predictors::Damping;
use crate::fit::line_search::line_search;
use crate::fit::objective::Point;
use crate::pass::Totals;
use crate::runtime::pool::Workers;
use crate::{Error, Result};

/// The working set takes this many new coefficients for each that it has, within the two limits.
/// Where many newcomers leave again, a large set grows by only a quarter.
const GROWTH: usize = 2;
const FEWEST_NEW: usize = 200;
const MOST_NEW: usize = 1000;
/// If this share of the last newcomers have stayed, the set may double. That needs many rows for each
/// of its coefficients, without which the sweeps over a larger set crawl.
const STAYING: f64 = 0.8;
const ROWS_TO_DOUBLE: usize = 8;
/// A new penalty's working set takes those whose score is this near the lasso's threshold.
const NEAR_THRESHOLD: f64 = 0.9;
/// After a step, it keeps only those that are this near.
const AT_THRESHOLD: f64 = 0.98;
/// Once a step gains less than this share of the objective, the Hessian is no longer damped.
const UNDAMPED: f64 = 1e-5;
/// A run of this many guessed steps gains about as much as a Newton step, and counts as one.
const GUESSES: usize = 4;
/// A step of this relative length that is no shorter than the last is rounding.
const ROUNDING: f64 = 1e-9;

/// When the fit at one penalty is over. See the fields of [`super::ElasticNet`].
#[derive(Clone, Copy)]
pub(super) struct Stop {
    pub tolerance: f64,
    pub gradient: Option<GradientTolerance>,
    pub max_iterations: usize,
}

/// A bound on the violations of the optimality conditions, in the units of the design's columns.
#[derive(Debug, Clone, Copy)]
pub(super) enum GradientTolerance {
    Largest(f64),
    Sum(f64),
}

pub(super) struct Solution {
    pub coefficients: Vec<f64>,
    pub loss: f64,
    pub iterations: usize,
    pub converged: bool,
}

/// What the solver knows of a column.
#[derive(Clone, Copy)]
pub(super) struct Scale {
    /// The working column is the design's times this.
    pub multiplier: f64,
    /// The working column's standard deviation, or its size if it is constant.
    pub spread: f64,
}

/// One coefficient at the point that was evaluated last.
struct Coefficient {
    value: f64,
    score: f64,
    term: Term,
    scale: Scale,
}

impl Coefficient {
    #[inline(always)]
    fn violation(&self) -> f64 {
        self.term.violation(self.value, self.score)
    }
}

pub(super) struct Newton<'s> {
    loss: Box<dyn Loss + 's>,
    scales: &'s [Scale],
    has_intercept: bool,
    /// The number of rows, and their total weight.
    rows: usize,
    weight: f64,
    /// The point that was evaluated last, and the loss and the score there.
    coefficients: Vec<f64>,
    value: f64,
    score: Vec<f64>,
    /// Whether the score is up to date outside the working set too.
    is_complete: bool,
    is_damped: bool,
    /// Whether the last penalty's minimum has foretold the working set, as far as is known.
    is_on_path: bool,
    /// The share of the usual damping that steps have needed.
    caution: f64,
    working: Vec<usize>,
    /// How many of those were held when they were chosen.
    newcomers: usize,
    workers: &'s Workers,
    /// What the last penalty's first step missed its solution by, for each unit of that step's gain.
    miss: Vec<f64>,
}

impl<'s> Newton<'s> {
    pub fn new(
        loss: Box<dyn Loss + 's>,
        scales: &'s [Scale],
        intercept: bool,
        &Totals { rows, weight, .. }: &Totals,
        workers: &'s Workers,
    ) -> Self {
        Self {
            loss,
            scales,
            has_intercept: intercept,
            rows,
            weight,
            coefficients: vec![],
            value: f64::NAN,
            score: vec![],
            is_complete: false,
            is_damped: false,
            is_on_path: false,
            caution: 1.0,
            working: vec![],
            newcomers: 0,
            workers,
            miss: vec![],
        }
    }

    /// Moves to the nearest point within the bounds, and gives the objective there. `remote` is
    /// how far that may be above its minimum, or 0 for a point that is thought to be near.
    pub fn move_to(&mut self, start: &[f64], penalty: &Penalty, remote: f64) -> Result<f64> {
        self.coefficients = start.iter().zip(penalty.terms()).map(|(&b, t)| t.clamp(b)).collect();
        self.score.resize(start.len(), 0.0);
        self.value = self.loss.evaluate(&self.coefficients, self.damping(remote, remote))?;
        (self.is_complete, self.is_damped, self.is_on_path) = (false, remote > 0.0, false);
        Ok(self.value + penalty.value(&self.coefficients, self.workers))
    }

    /// The log likelihood's whole gradient.
    pub fn score(&mut self) -> Result<&[f64]> {
        if !self.is_complete {
            self.is_complete = self.loss.score(None, true, &mut self.score)?;
        }
        if all_finite(&self.score) { Ok(&self.score) } else { Err(Error::NotFinite) }
    }

    /// Iterates until the optimality conditions hold for every coefficient.
    pub fn minimise(&mut self, penalty: &Penalty, stop: Stop) -> Result<Solution> {
        self.score()?;
        self.choose_working_set(penalty, NEAR_THRESHOLD);
        let can_change = !penalty.is_smooth();
        let (mut iterations, mut guesses, mut last_length) = (0, 0, f64::INFINITY);
        let mut objective = self.value + penalty.value(&self.coefficients, self.workers);
        let (last_miss, mut first_step) = (std::mem::take(&mut self.miss), None);
        loop {
            objective = objective.max(1e-300);
            let allowed = stop.tolerance * objective.sqrt();
            let excess = stop.gradient.map_or(f64::INFINITY, |bound| self.excess(penalty, bound));
            let mut target = self.coefficients.clone();
            if excess > 1.0 {
                let proposal = self.loss.solve(&Subproblem {
                    penalty,
                    origin: &self.coefficients,
                    score: &self.score,
                    working: &self.working,
                    has_intercept: self.has_intercept,
                    objective,
                    enough: 0.5 / excess,
                    negligible: 1e-3 * allowed * allowed,
                })?;
                self.working.iter().zip(&proposal.values).for_each(|(&at, &to)| target[at] = to);
                // The gain is about the squared length of the step in the norm of the Hessian.
                // Only rounding makes it negative, and a long step that goes uphill is not short.
                let gain = self.gain(penalty, &target).abs();
                let (length, is_spread) = (gain.sqrt(), penalty.recentre(&mut target));
                // The last step is taken without another pass, so what counts is the error that it
                // leaves. Exact steps shrink at a steady rate or faster.
                let is_known = self.loss.is_exact() && last_length.is_normal();
                let left =
                    length * if is_known { (length / last_length).clamp(0.01, 1.0) } else { 1.0 };
                let is_rounding = length > 0.9 * last_length && gain < ROUNDING.powi(2) * objective;
                let is_short = (left <= allowed || is_rounding) && !self.is_damped;
                if !(is_short && self.is_settled(penalty, &proposal)) {
                    if iterations == stop.max_iterations {
                        return Ok(self.solution(self.coefficients.clone(), iterations, false));
                    }
                    if iterations == 0 && self.loss.is_exact() && !self.is_damped && gain > 0.0 {
                        first_step = Some((target.clone(), gain));
                        anticipate(&mut target, penalty, &last_miss, gain);
                    }
                    objective = self.advance(penalty, target, (objective, gain))?;
                    let working = Some(&self.working[..]).filter(|_| !is_spread);
                    self.is_complete =
                        self.loss.score(working, !self.is_on_path, &mut self.score)?;
                    if self.is_complete && can_change {
                        self.choose_working_set(
                            penalty,
                            if self.loss.is_exact() { NEAR_THRESHOLD } else { 1.0 },
                        );
                    } else if self.is_on_path && can_change {
                        let (at, score) = (&self.coefficients, &self.score);
                        self.working.retain(|&k| {
                            at[k] != 0.0 || score[k].abs() >= AT_THRESHOLD * penalty.term(k).l1
                        });
                    }
                    guesses = if self.loss.has_guessed() { guesses % GUESSES + 1 } else { 0 };
                    (iterations, last_length) = (iterations + usize::from(guesses <= 1), length);
                    continue;
                }
            }
            self.score()?;
            if !(can_change && self.choose_working_set(penalty, 1.0)) {
                if let Some((first, gain)) = first_step {
                    self.miss =
                        target.iter().zip(first).map(|(to, from)| (to - from) / gain).collect();
                }
                self.is_on_path = true;
                return Ok(self.solution(target, iterations, true));
            }
            self.is_on_path = false;
        }
    }

    /// Takes as much of the step to `target` as lowers the objective, and gives its new value.
    fn advance(&mut self, penalty: &Penalty, target: Vec<f64>, sizes: (f64, f64)) -> Result<f64> {
        let (objective, gain) = sizes;
        let damping = self.damping(gain, objective);
        let coefficients = std::mem::take(&mut self.coefficients);
        let change = |at: usize| target[at] - coefficients[at];
        let step = self.workers.collect(target.len(), CYCLES_PER_COEFFICIENT / 2.0, change)?;
        let from = Point { coefficients, deviance: objective, ..Point::default() };
        // The first trial is the target itself, where a sum could miss a bound by rounding.
        let mut target = Some(target);
        let taken = line_search(&from, step, false, |trial, _| {
            let coefficients = target.take().unwrap_or(trial);
            self.value = self.loss.evaluate(&coefficients, damping)?;
            let deviance = self.value + penalty.value(&coefficients, self.workers);
            Ok(Point { coefficients, deviance, ..Point::default() })
        })?;
        (self.coefficients, self.is_damped) = (taken.point.coefficients, damping != Damping::NONE);
        // An undamped step achieves about half of its gain, and one that is damped too much all.
        let achieved = (objective - taken.point.deviance) / gain;
        if taken.share < 1.0 || achieved < 0.3 {
            self.caution = (4.0 * self.caution).min(1.0);
        } else if achieved > 0.75 {
            self.caution /= 4.0;
        }
        Ok(taken.point.deviance)
    }

    /// Damping that fades with the gain of the last step, and so does not slow the last steps.
    fn damping(&self, gain: f64, objective: f64) -> Damping {
        if gain <= UNDAMPED * objective {
            return Damping::NONE;
        }
        let share = (gain / objective).min(1.0);
        let by_weight = 0.1 * self.caution * share * objective / self.weight;
        Damping { by_weight, by_score: share.sqrt().min(0.25) }
    }

    /// Takes the coefficients that are free to move, and the held ones whose scores, divided by
    /// `margin`, violate the optimality conditions most. Returns whether any of those is new.
    fn choose_working_set(&mut self, penalty: &Penalty, margin: f64) -> bool {
        let (values, score) = (&self.coefficients, &self.score);
        let parts = self.workers.map_ranges(values.len(), CYCLES_PER_COEFFICIENT, |positions| {
            let (mut free, mut violators) = (vec![], vec![]);
            for position in positions {
                let (term, value, score) =
                    (penalty.term(position), values[position], score[position]);
                if value == 0.0 && score.abs() < margin * term.l1 {
                    continue;
                } else if term.is_smooth_at(value) {
                    free.push(position);
                } else if term.violation(value, score / margin) > 0.0 {
                    violators.push((score.abs() / term.l1, position));
                }
            }
            (free, violators)
        });
        let (free, violators): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        let (mut working, mut violators) = (free.concat(), violators.concat());
        let is_new = |&(_, position): &(f64, usize)| self.working.binary_search(&position).is_err();
        let left = self.working.len().saturating_sub(working.len());
        let have_stayed = (left as f64) < (1.0 - STAYING) * self.newcomers as f64;
        let may_double = have_stayed && ROWS_TO_DOUBLE * working.len() <= self.rows;
        let least = working.len() / if may_double { 1 } else { 4 };
        let room = (GROWTH * working.len()).clamp(FEWEST_NEW, MOST_NEW).max(least);
        if violators.len() > room {
            self.is_on_path &= violators.iter().filter(|own| own.0 > 1.0).count() <= room;
            violators.select_nth_unstable_by(room, |a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
            violators.truncate(room);
        }
        let has_newcomers = violators.iter().any(is_new);
        working.extend(violators.iter().map(|&(_, position)| position));
        working.sort();
        (self.working, self.newcomers) = (working, violators.len());
        has_newcomers
    }

    /// How far the objective would fall on the way to `target` if the loss were linear.
    fn gain(&self, penalty: &Penalty, target: &[f64]) -> f64 {
        self.measure(penalty, f64::add, |at, own| {
            own.score * (target[at] - own.value) - own.term.rise(own.value, target[at])
        })
    }

    /// The working set's violations, as a multiple of what the tolerance allows.
    fn excess(&self, penalty: &Penalty, tolerance: GradientTolerance) -> f64 {
        let violation = |_, own: Coefficient| own.violation() / own.scale.multiplier;
        match tolerance {
            GradientTolerance::Largest(most) => self.measure(penalty, f64::max, violation) / most,
            GradientTolerance::Sum(most) => self.measure(penalty, f64::add, violation) / most,
        }
    }

    /// Joins a number for each position in the working set, starting from 0.
    fn measure(
        &self,
        penalty: &Penalty,
        join: impl Fn(f64, f64) -> f64 + Sync,
        each: impl Fn(usize, Coefficient) -> f64 + Sync,
    ) -> f64 {
        let (working, coefficient) = (&self.working, self.reader(penalty));
        let parts = self.workers.map_ranges(working.len(), CYCLES_PER_COEFFICIENT, |places| {
            working[places].iter().map(|&at| each(at, coefficient(at))).fold(0.0, &join)
        });
        parts.into_iter().fold(0.0, join)
    }

    /// Gives the coefficient at a position. Unlike the loss, threads can share it.
    fn reader(&self, penalty: &Penalty) -> impl Fn(usize) -> Coefficient + Sync {
        let (values, score, scales) = (&self.coefficients, &self.score, self.scales);
        move |at| {
            let column = if at < scales.len() { at } else { at % scales.len() };
            Coefficient {
                value: values[at],
                score: score[at],
                term: penalty.0[column],
                scale: scales[column],
            }
        }
    }

    /// Whether no coefficient would move far by itself. A few rows with huge values can give a
    /// column so much curvature that its steps look short long before its minimum.
    fn is_settled(&self, penalty: &Penalty, proposal: &Proposal) -> bool {
        let all = self.working.iter().copied().map(self.reader(penalty));
        all.zip(&proposal.diagonal).all(|(own, curvature)| {
            let allowed = 1e-3 * own.value.abs() + 1e-5 / own.scale.spread;
            own.violation() <= allowed * (curvature + own.term.l2)
        })
    }

    /// `coefficients` are so near the last point that the gradient there gives their loss.
    fn solution(&self, coefficients: Vec<f64>, iterations: usize, converged: bool) -> Solution {
        let each = coefficients.iter().zip(&self.coefficients).zip(&self.score);
        let fall: f64 = each.map(|((to, from), score)| score * (to - from)).sum();
        Solution { coefficients, loss: self.value - fall, iterations, converged }
    }
}

/// A Newton step misses by a term in its square, which changes slowly along a path. So `target` is
/// moved by what the last penalty's step missed, wherever that meets no corner of the penalty.
fn anticipate(target: &mut [f64], penalty: &Penalty, miss: &[f64], gain: f64) {
    for ((value, term), miss) in target.iter_mut().zip(penalty.terms()).zip(miss) {
        if term.is_smooth_at(*value) {
            let (low, high) = term.smooth_range(*value);
            *value = (*value + gain * miss).clamp(low, high);
        }
    }
}
