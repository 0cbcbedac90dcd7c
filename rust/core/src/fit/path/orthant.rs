//! Steps that change no coefficient's sign.

use super::factor::Factor;
use crate::pass::add_scaled;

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
    /// left. Those that stop leave the factor.
    pub fn walk(self, factor: &mut Factor, direction: &[f64]) -> Vec<f64> {
        let (mut at, mut direction) = (self.now.to_vec(), direction.to_vec());
        let mut free: Vec<usize> = (0..at.len()).collect();
        loop {
            let here = Orthant { now: &at, ..self };
            let stop = here.first_zero(&direction);
            let change = here.clipped(&direction, stop.map_or(1.0, |(_, share)| share));
            add_scaled(&mut at, 1.0, &change);
            let Some((stopped, share)) = stop else { break };
            let place = free.partition_point(|&k| k < stopped);
            let line = factor.solve(free.iter().map(|&k| f64::from(k == stopped)).collect());
            if line[place].is_nan() || line[place] <= 0.0 {
                break;
            }
            let turn = -direction[stopped] / line[place];
            for (&k, line) in free.iter().zip(&line) {
                direction[k] =
                    if at[k] == 0.0 { 0.0 } else { (1.0 - share) * (direction[k] + turn * line) };
            }
            factor.remove(place);
            free.remove(place);
        }
        at.iter().zip(self.now).map(|(at, now)| at - now).collect()
    }
}
