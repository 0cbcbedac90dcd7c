//! The penalty and the bounds: the part of the objective that separates by coefficient.

use std::ops::Range;

use crate::runtime::pool::Workers;

/// About how long it takes to read a coefficient with its term, which a pass drives from the cache.
pub(super) const CYCLES_PER_COEFFICIENT: f64 = 10.0;
/// A slope within this share of the lasso's threshold is rounding, and leaves a coefficient at 0.
const THRESHOLD_SLACK: f64 = 1e-10;

/// One coefficient's penalty `l1 |b| + l2 b² / 2`, for `b` from `lower` to `upper`.
#[derive(Debug, Clone, Copy)]
pub(super) struct Term {
    pub l1: f64,
    pub l2: f64,
    pub lower: f64,
    pub upper: f64,
}

impl Term {
    pub fn fixed_at(value: f64) -> Self {
        Self { l1: 0.0, l2: 0.0, lower: value, upper: value }
    }

    pub fn is_penalised(self) -> bool {
        self.l1 > 0.0 || self.l2 > 0.0
    }

    pub fn is_fixed(self) -> bool {
        self.lower == self.upper
    }

    #[inline(always)]
    pub fn clamp(self, value: f64) -> f64 {
        value.max(self.lower).min(self.upper)
    }

    /// Whether the penalty has a derivative here: away from the bounds and the lasso's corner.
    #[inline(always)]
    pub fn is_smooth_at(self, value: f64) -> bool {
        self.lower < value && value < self.upper && (value != 0.0 || self.l1 == 0.0)
    }

    /// The interval round `value` in which the penalty is smooth.
    pub fn smooth_range(self, value: f64) -> (f64, f64) {
        match (self.l1 > 0.0, value > 0.0) {
            (false, _) => (self.lower, self.upper),
            (true, true) => (self.lower.max(0.0), self.upper),
            (true, false) => (self.lower, self.upper.min(0.0)),
        }
    }

    /// The derivative, where there is one.
    pub fn slope(self, value: f64) -> f64 {
        self.l1.copysign(value) + self.l2 * value
    }

    /// The penalty at `to` less that at `from`, without cancellation.
    #[inline(always)]
    pub fn rise(self, from: f64, to: f64) -> f64 {
        self.l1 * (to.abs() - from.abs()) + self.l2 * (to - from) * (to + from) / 2.0
    }

    /// The minimum of `curvature (b − value)² / 2 − score (b − value)` plus the penalty.
    #[inline(always)]
    pub fn minimum(self, value: f64, score: f64, curvature: f64) -> f64 {
        let aim = score + curvature * value;
        if aim.abs() <= self.l1 * (1.0 + THRESHOLD_SLACK) {
            return self.clamp(0.0);
        }
        self.clamp((aim - self.l1.copysign(aim)) / (curvature + self.l2))
    }

    /// How far the optimality condition is from holding: the objective's steepest descent.
    #[inline(always)]
    pub fn violation(self, value: f64, score: f64) -> f64 {
        let (score, slack) = (score - self.l2 * value, self.l1 * THRESHOLD_SLACK);
        let upward = score - if value < 0.0 { -self.l1 } else { self.l1 };
        let downward = -score - if value > 0.0 { -self.l1 } else { self.l1 };
        let upward = if value < self.upper { upward } else { 0.0 };
        let downward = if value > self.lower { downward } else { 0.0 };
        (upward.max(downward) - slack).max(0.0)
    }
}

/// A term for each column, which all the equations share. Coefficients run equation by equation.
#[derive(Debug, Clone)]
pub(super) struct Penalty(pub Vec<Term>);

impl Penalty {
    /// With the lasso's part and the ridge's part multiplied by these.
    pub fn times(&self, lasso: f64, ridge: f64) -> Self {
        // An infinite penalty on a coefficient of 0 would be NaN.
        let scaled = |term: &Term| Term {
            l1: (term.l1 * lasso).min(1e300),
            l2: (term.l2 * ridge).min(1e300),
            ..*term
        };
        Self(self.0.iter().map(scaled).collect())
    }

    /// The limit of an infinite penalty, which holds each penalised coefficient nearest to 0.
    pub fn infinite(&self) -> Self {
        let held = |&term: &Term| match term.is_penalised() {
            true => Term::fixed_at(term.clamp(0.0)),
            false => term,
        };
        Self(self.0.iter().map(held).collect())
    }

    #[inline(always)]
    pub fn term(&self, position: usize) -> Term {
        self.0[if position < self.0.len() { position } else { position % self.0.len() }]
    }

    /// Each coefficient's term in turn, without end.
    pub fn terms(&self) -> impl Iterator<Item = Term> {
        self.0.iter().copied().cycle()
    }

    pub fn value(&self, coefficients: &[f64], workers: &Workers) -> f64 {
        let own = |at: usize| self.term(at).rise(0.0, coefficients[at]);
        let each = |positions: Range<usize>| {
            positions.filter(|&at| coefficients[at] != 0.0).map(own).sum::<f64>()
        };
        workers.map_ranges(coefficients.len(), CYCLES_PER_COEFFICIENT, each).iter().sum()
    }

    /// Whether no coefficient can come to be held, at 0 or at a bound, or cease to be.
    pub fn is_smooth(&self) -> bool {
        let is_open = |term: &Term| term.lower.is_infinite() && term.upper.is_infinite();
        self.0.iter().all(|term| term.is_fixed() || (term.l1 == 0.0 && is_open(term)))
    }

    pub fn total_ridge(&self, workers: &Workers) -> f64 {
        let each = |columns: Range<usize>| self.0[columns].iter().map(|term| term.l2).sum::<f64>();
        workers.map_ranges(self.0.len(), CYCLES_PER_COEFFICIENT, each).iter().sum()
    }

    /// Adds the ridge's gradient at `coefficients`.
    pub fn add_ridge(&self, coefficients: &[f64], sum: &mut [f64], workers: &Workers) {
        workers.map_runs(sum, CYCLES_PER_COEFFICIENT, |positions, run| {
            positions.zip(run).for_each(|(at, sum)| *sum += self.term(at).l2 * coefficients[at]);
        });
    }

    /// The multiple of the lasso's part that just holds every penalised coefficient at 0.
    pub fn least_to_zero(&self, score: &[f64]) -> f64 {
        let penalised = score.iter().zip(self.terms()).filter(|(_, term)| term.l1 > 0.0);
        let slope = |score: f64, term: Term| Term { l1: 0.0, ..term }.violation(0.0, score);
        penalised.map(|(&score, term)| slope(score, term) / term.l1).fold(0.0, f64::max)
    }

    /// Adding one number to a column's coefficient in every class changes no probability. This
    /// adds the number that makes the penalty least, which descent would find only slowly.
    /// Returns whether that moved a coefficient from 0.
    pub fn recentre(&self, coefficients: &mut [f64]) -> bool {
        let (width, mut sorted, mut frees) = (self.0.len(), vec![], false);
        if coefficients.len() == width {
            return false;
        }
        for (column, term) in self.0.iter().enumerate() {
            sorted.clear();
            sorted.extend(coefficients[column..].iter().step_by(width));
            let shift = best_shift(*term, &mut sorted);
            coefficients[column..].iter_mut().step_by(width).for_each(|value| *value -= shift);
            frees |= shift != 0.0 && sorted.contains(&0.0);
        }
        frees
    }
}

/// The number whose subtraction from all the values minimises their penalty: the mean for a
/// ridge, the lower median for a lasso, and between those for an elastic net.
fn best_shift(term: Term, values: &mut [f64]) -> f64 {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    if term.l1 == 0.0 {
        return mean;
    }
    values.sort_unstable_by(f64::total_cmp);
    if term.l2 == 0.0 {
        return values[(values.len() - 1) / 2];
    }
    // Where the derivative would be 0 if this many values lay below the shift.
    let root = |below: usize| mean + term.l1 * (count - 2.0 * below as f64) / (count * term.l2);
    let below = (0..values.len()).find(|&below| root(below) <= values[below]);
    match below.unwrap_or(values.len()) {
        0 => root(0),
        below => root(below).max(values[below - 1]),
    }
}
