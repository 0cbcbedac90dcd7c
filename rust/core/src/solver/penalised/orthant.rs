//! Steps that change no coefficient's sign.

use faer::MatMut;
use faer::linalg::solvers::{Llt, Solve};

use crate::pass::add_scaled;

pub(super) fn solve(factor: &Llt<f64>, mut vector: Vec<f64>) -> Vec<f64> {
    let size = vector.len();
    factor.solve_in_place(MatMut::from_column_major_slice_mut(&mut vector, size, 1));
    vector
}

/// The coefficients that are under the lasso may go as far as 0, and the others anywhere.
#[derive(Clone, Copy)]
pub(super) struct Orthant<'a> {
    pub now: &'a [f64],
    pub l1: &'a [f64],
}

impl Orthant<'_> {
    /// The share of the direction at which each coefficient is stopped.
    fn reaches(self, direction: &[f64]) -> impl Iterator<Item = f64> {
        let each = self.now.iter().zip(self.l1).zip(direction);
        each.map(|((now, &l1), d)| if l1 > 0.0 && now * d < 0.0 { -now / d } else { f64::INFINITY })
    }

    /// The first coefficient to be stopped within the direction, and the share at which it is.
    pub fn first_zero(self, direction: &[f64]) -> Option<(usize, f64)> {
        let stopped = self.reaches(direction).enumerate().filter(|(_, reach)| *reach < 1.0);
        stopped.min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// A share of the direction, in which each coefficient goes no further than 0.
    pub fn clipped(self, direction: &[f64], share: f64) -> Vec<f64> {
        let each = self.now.iter().zip(direction).zip(self.reaches(direction));
        each.map(|((now, d), reach)| if reach <= share { -now } else { share * d }).collect()
    }

    /// Follows Newton's direction, and at each zero turns to that of the coefficients that are
    /// left. Holding one is a rank-one change of the inverse, so the factor serves throughout.
    pub fn walk(self, factor: &Llt<f64>, direction: &[f64]) -> Vec<f64> {
        let (mut at, mut direction) = (self.now.to_vec(), direction.to_vec());
        let mut held: Vec<(usize, Vec<f64>)> = vec![];
        loop {
            let here = Orthant { now: &at, ..self };
            let stop = here.first_zero(&direction);
            let change = here.clipped(&direction, stop.map_or(1.0, |(_, share)| share));
            add_scaled(&mut at, 1.0, &change);
            let Some((stopped, share)) = stop else { break };
            let mut line = solve(factor, (0..at.len()).map(|k| f64::from(k == stopped)).collect());
            for (earlier, other) in &held {
                add_scaled(&mut line, -other[stopped] / other[*earlier], other);
            }
            if line[stopped].is_nan() || line[stopped] <= 0.0 {
                break;
            }
            let turn = -direction[stopped] / line[stopped];
            for ((direction, line), &at) in direction.iter_mut().zip(&line).zip(&at) {
                *direction =
                    if at == 0.0 { 0.0 } else { (1.0 - share) * (*direction + turn * line) };
            }
            held.push((stopped, line));
        }
        at.iter().zip(self.now).map(|(at, now)| at - now).collect()
    }
}
