//! Limited-memory BFGS for the ridge: a step for each gradient, with no Hessian at all.
//!
//! Two things suit it to a likelihood. It starts from the Hessian's diagonal about the columns'
//! means, so their scales don't matter. And as the rows' total information falls, so does the
//! loss's part of all that it has learnt, while the penalty's part stays exact.

use std::collections::VecDeque;
use std::iter::once;

use crate::fit::curvature::dot;
use crate::pass::add_scaled;
use crate::vectorized;

/// A smaller change in the information is not worth following.
const NOTICEABLE: f64 = 1e-3;
const SWAMPED: f64 = 10.0;

/// All vectors have an entry for each column that may move.
pub(super) struct Secants {
    /// Whether the first column is the intercept.
    has_intercept: bool,
    rows: usize,
    /// The diagonal and the line of the intercept, for each unit of information.
    profile: Vec<(f64, f64)>,
    profiled_at: f64,
    /// What the rest is scaled to.
    information: f64,
    l2: Vec<f64>,
    means: Vec<f64>,
    inverse: Vec<f64>,
    pairs: VecDeque<Pair>,
    pub capacity: usize,
}

/// A step, and the fall in the pull that it caused.
struct Pair {
    step: Vec<f64>,
    fall: Vec<f64>,
    curvature: f64,
}

impl Secants {
    pub fn new(has_intercept: bool, rows: usize, capacity: usize) -> Self {
        Self {
            has_intercept,
            rows,
            profile: vec![],
            profiled_at: f64::NAN,
            information: f64::NAN,
            l2: vec![],
            means: vec![],
            inverse: vec![],
            pairs: VecDeque::new(),
            capacity,
        }
    }

    pub fn wants_profile(&self, information: f64) -> bool {
        !(0.5..2.0).contains(&(information / self.profiled_at))
    }

    pub fn set_profile(&mut self, profile: &[(f64, f64)], information: f64) {
        self.profile = profile.iter().map(|(a, b)| (a / information, b / information)).collect();
        self.profiled_at = information;
    }

    /// Scales all that is known to this information and, if one is given, to another ridge.
    pub fn rescale(&mut self, information: f64, l2: Option<Vec<f64>>) {
        let ratio = information / self.information;
        if l2.is_none() && (ratio - 1.0).abs() < NOTICEABLE {
            return;
        }
        let earlier = l2.map(|l2| std::mem::replace(&mut self.l2, l2));
        let (earlier, l2) = (earlier.as_ref().unwrap_or(&self.l2), &self.l2);
        self.pairs.retain_mut(|Pair { step, fall, curvature }| {
            let each = fall.iter_mut().zip(&*step).zip(earlier).zip(l2);
            vectorized!(for (((fall, step), earlier), l2) in each {
                *fall = (*fall - earlier * step) * ratio + l2 * step;
            });
            *curvature = dot(step, fall);
            curvature.is_normal() && *curvature > 0.0
        });
        self.information = information;
        let share = if self.has_intercept { information / (information + l2[0]) } else { 0.0 };
        self.means = self.profile.iter().map(|(_, with_ones)| with_ones * share).collect();
        self.means[0] = 0.0;
        let inverse = |((&(own, with_ones), mean), l2): ((&(f64, f64), &f64), &f64)| {
            let diagonal = information * (own - with_ones * mean).max(1e-12 * own) + l2;
            if diagonal > 0.0 { 1.0 / diagonal } else { 0.0 }
        };
        self.inverse = self.profile.iter().zip(&self.means).zip(l2).map(inverse).collect();
    }

    /// Learns from a step that ended at this information.
    pub fn learn(&mut self, step: Vec<f64>, mut fall: Vec<f64>, information: f64) {
        let on_the_way = (self.information + information) / 2.0;
        self.rescale(information, None);
        let ratio = self.information / on_the_way;
        for ((fall, step), l2) in fall.iter_mut().zip(&step).zip(&self.l2) {
            *fall = (*fall - l2 * step) * ratio + l2 * step;
        }
        let curvature = dot(&step, &fall);
        if curvature.is_normal() && curvature > 0.0 {
            self.pairs.truncate(self.capacity - 1);
            self.pairs.push_front(Pair { step, fall, curvature });
        }
    }

    pub fn step(&self, pull: &[f64]) -> Vec<f64> {
        let (mut step, mut shares) = (pull.to_vec(), vec![]);
        for pair in &self.pairs {
            let share = dot(&pair.step, &step) / pair.curvature;
            vectorized!(add_scaled(&mut step, -share, &pair.fall));
            shares.push(share);
        }
        let size = self.pairs.front().map_or_else(|| self.first_size(), |p| self.size_from(p));
        let first = step[0];
        for ((step, mean), inverse) in step.iter_mut().zip(&self.means).zip(&self.inverse) {
            *step = (*step - mean * first) * inverse * size;
        }
        step[0] -= dot(&self.means, &step);
        for (pair, share) in self.pairs.iter().zip(shares).rev() {
            let correction = share - dot(&pair.fall, &step) / pair.curvature;
            vectorized!(add_scaled(&mut step, correction, &pair.step));
        }
        step
    }

    /// Even independent columns overlap by chance, the more so the fewer the rows.
    fn first_size(&self) -> f64 {
        let columns = self.l2.len() as f64 - dot(&self.l2, &self.inverse);
        1.0 / (1.0 + columns / self.rows as f64)
    }

    /// By how much to multiply the diagonal's step, in the directions that no pair has explored.
    fn size_from(&self, Pair { step, fall, curvature }: &Pair) -> f64 {
        let by_fall = curvature / self.square(fall, |k| self.inverse[k]);
        let first = step[0] + dot(&self.means, step);
        let parts = once(&first).chain(&step[1..]).zip(&self.inverse);
        let parts =
            parts.filter(|(_, inverse)| **inverse > 0.0).map(|(s, inverse)| s * s / inverse);
        let by_step = parts.sum::<f64>() / curvature;
        // What correlated columns have in common can swamp the fall, but not the step.
        if by_step > SWAMPED * by_fall { by_fall.max(by_step.min(1.0)) } else { by_fall }
    }

    /// No Newton step for this pull is longer, because the ridge alone has this much curvature.
    pub fn longest_step(&self, pull: &[f64]) -> f64 {
        let is_intercept = |k: usize| self.has_intercept && k == 0;
        self.square(pull, |k| if is_intercept(k) { self.inverse[0] } else { 1.0 / self.l2[k] })
            .sqrt()
    }

    /// A weighted sum of squares, about the columns' means.
    fn square(&self, pull: &[f64], weight: impl Fn(usize) -> f64) -> f64 {
        let centred = pull.iter().zip(&self.means).map(|(own, mean)| own - mean * pull[0]);
        centred.enumerate().map(|(k, pull)| pull * pull * weight(k)).sum()
    }
}
