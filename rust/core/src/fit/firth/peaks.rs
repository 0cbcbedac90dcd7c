//! The search for the highest peak of Firth's penalised likelihood.
//!
//! The penalty rewards information, and a row far from the others gives a great deal of it if its
//! η stays near 0. So such a row can hold up a peak of its own, beside the peak at which it is
//! fitted with certainty and has no weight. Peaks differ in which of these rows have weight, and
//! the search climbs again after moving each of them in or out. No start depends on the order of
//! the rows or on the coding of the columns.

use super::{Firth, Peak};
use crate::linalg::add_scaled;
use crate::pass::{Inverse, UncertainRows};
use crate::{Error, Result};

/// Under the logit, the penalised likelihood is concave wherever no η has a variance above 2. A
/// peak at which all are well below that is taken to have no rival.
const LEAST_VARIANCE: f64 = 0.5;
/// The climbs of a search end this near to their peaks, in standard errors.
const ROUGH_STEP: f64 = 3e-3;
const MOST_ITERATIONS: usize = 60;
/// Peaks whose penalised deviances are closer than this are taken to be the same.
const SAME_HEIGHT: f64 = 1e-3;
/// How far a row's η is pushed to take its weight away. Each is tried if the one before is not
/// possible. The first suffices for a sentinel 10²⁰ times the other values, and the last for the
/// thin upper tail of the complementary log-log.
const FAR: [f64; 4] = [100.0, 25.0, 10.0, 3.0];
const NEAR: f64 = 4.0;
/// The search may make this many climbs that find nothing higher, divided by rows × columns², but
/// within these limits. Rivals that only a long search finds are a trait of small data.
const BUDGET: (f64, usize, usize) = (2e7, 4, 100);

/// A start: a peak's coefficients, moved along `direction` by the first possible distance.
struct Move {
    direction: Vec<f64>,
    distances: Vec<f64>,
}

impl Firth<'_, '_> {
    /// The coefficients of a higher peak than `first`, roughly, if there is one.
    pub(super) fn higher_peak(&mut self, first: &Peak) -> Result<Option<Vec<f64>>> {
        let work = self.problem.totals.rows as f64 * (self.at.free.len() as f64).powi(2);
        let mut climbs = ((BUDGET.0 / work) as usize).clamp(BUDGET.1, BUDGET.2);
        let (mut heights, mut unexplored) = (vec![first.height], vec![first.clone()]);
        let (mut best, mut best_height) = (None, first.height);
        while climbs > 0
            && let Some(peak) = unexplored.pop()
        {
            for start in self.moves(&peak)? {
                if climbs == 0 {
                    break;
                }
                let found = self.climb_from(&peak, start)?;
                let is_new = |found: &Peak| {
                    heights.iter().all(|known| (known - found.height).abs() > SAME_HEIGHT)
                };
                let Some(found) = found.filter(is_new) else {
                    climbs -= 1;
                    continue;
                };
                heights.push(found.height);
                let is_best = found.height > best_height;
                if is_best {
                    (best, best_height) = (Some(found.coefficients.clone()), found.height);
                    unexplored.push(peak.clone());
                } else {
                    climbs -= 1;
                }
                unexplored.push(found);
                if is_best {
                    break;
                }
            }
            unexplored.sort_by(|a, b| a.height.total_cmp(&b.height));
        }
        Ok(best)
    }

    /// The starts that could lead from a peak to another, the likeliest first.
    fn moves(&mut self, peak: &Peak) -> Result<Vec<Move>> {
        let basis = &self.at.basis;
        let pass = UncertainRows {
            link: self.problem.link,
            coefficients: basis.spread(&peak.coefficients),
            covariance: Inverse::new(&peak.factor, basis)?,
            least_variance: LEAST_VARIANCE,
        };
        let rows = self.problem.rows.fold(basis, &pass)?;
        if rows.is_empty() {
            return Ok(vec![]);
        }
        // The unpenalised Newton step moves every row that the penalty holds in outwards by about 1.
        let outwards = peak.factor.solve(&peak.score);
        let mut moves = vec![Move { direction: outwards.clone(), distances: FAR.into() }];
        let mut later = vec![Move { direction: outwards, distances: vec![NEAR] }];
        for row in rows {
            // The shortest way, in standard errors, to move this row's η away from 0 by 1.
            let mut direction = peak.factor.solve(&basis.gather(&row.values));
            direction.iter_mut().for_each(|value| *value *= row.eta.signum() / row.variance);
            let along = |distances: &[f64]| Move {
                direction: direction.clone(),
                distances: distances.into(),
            };
            let (inwards, outwards) = (along(&[-row.eta.abs()]), along(&FAR));
            let (likelier, other) =
                if row.eta.abs() > NEAR { (inwards, outwards) } else { (outwards, inwards) };
            moves.push(likelier);
            later.extend([other, along(&[NEAR])]);
        }
        moves.append(&mut later);
        Ok(moves)
    }

    fn climb_from(&mut self, peak: &Peak, start: Move) -> Result<Option<Peak>> {
        for distance in start.distances {
            let mut coefficients = peak.coefficients.clone();
            add_scaled(&mut coefficients, distance, &start.direction);
            match self.climb(coefficients, ROUGH_STEP, MOST_ITERATIONS) {
                Err(Error::Convergence(_) | Error::NotFinite) => (),
                found => return found.map(Some),
            }
        }
        Ok(None)
    }
}
