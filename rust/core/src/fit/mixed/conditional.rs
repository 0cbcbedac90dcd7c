//! A part's random effects given its rows, and the search for their mode.

use super::Parameters;
use super::lines::map;
use super::partition::LaterLevel;
use super::precision::Precision;
use super::slab::{PenalisedLoss, Predictor, Slab};
use crate::linalg::dot;
use crate::runtime::pool::Workers;
use crate::{Error, Result};

/// The modes are found to within 1e-6 of their conditional standard deviations.
const DECREMENT_TOLERANCE: f64 = 1e-12;
const MOST_PASSES: usize = 400;
/// With more later effects than this, a factorisation costs as much as several passes, and is
/// kept for as long as each step still shrinks the Newton decrement by `GOOD_PROGRESS`.
const CHEAP_LATER_EFFECTS: usize = 100;
const GOOD_PROGRESS: f64 = 0.02;

/// Rows that share no random effect with any others.
pub struct Part {
    pub slabs: Vec<Slab>,
    pub later_levels: Vec<LaterLevel>,
}

/// Where a search for the mode ended, and so where the next one starts.
#[derive(Default)]
pub struct Search {
    effects: Vec<Vec<f64>>,
    precision: Option<Precision>,
}

impl Part {
    pub fn len(&self) -> usize {
        self.slabs.iter().map(|slab| slab.structure.groups.used()).sum()
    }

    /// Runs `work` on each slab, with its position.
    pub fn each<T: Send>(
        &self,
        workers: &Workers,
        work: impl Fn(usize, &Slab) -> T + Sync,
    ) -> Vec<T> {
        workers.map_all(self.slabs.iter().enumerate(), |(k, slab)| work(k, slab))
    }

    /// Each slab's predictor and its loss at the mode of the random effects, and the precision there.
    pub fn mode<'s>(
        &self,
        parameters: &Parameters,
        search: &'s mut Search,
        workers: &Workers,
    ) -> Result<(Vec<Predictor>, Vec<PenalisedLoss>, &'s Precision)> {
        let predictors = self.each(workers, |_, slab| slab.predictor(parameters));
        // The last mode may belong to a wild trial step, and then it is a worse start than 0.
        let (mode, precision) = match self.minimise(&predictors, std::mem::take(search), workers) {
            Err(Error::Convergence(_)) => self.minimise(&predictors, Search::default(), workers),
            outcome => outcome,
        }?;
        search.effects = mode.iter().map(|own| own.effects.clone()).collect();
        Ok((predictors, mode, search.precision.insert(precision)))
    }

    /// Newton's method on the penalised loss, which is strictly convex. It has a loop of its own
    /// because each part keeps its factor from one search to the next, and ends on a fresh one.
    fn minimise(
        &self,
        predictors: &[Predictor],
        Search { effects, precision }: Search,
        workers: &Workers,
    ) -> Result<(Vec<PenalisedLoss>, Precision)> {
        let is_costly = self.slabs[0].structure.later_count > CHEAP_LATER_EFFECTS;
        let value = |at: &[PenalisedLoss]| at.iter().map(|own| own.value).sum::<f64>();
        let mut at = self.each(workers, |k, slab| {
            let start = effects.get(k).cloned();
            let start = start.unwrap_or_else(|| vec![0.0; slab.structure.count()]);
            slab.penalised_loss(&predictors[k], start)
        });
        let (mut kept, mut last_decrement) = (precision.filter(|_| is_costly), f64::INFINITY);
        let mut share = 1.0;
        for _ in 0..MOST_PASSES {
            let is_current = kept.is_none();
            let fresh = || Precision::new(&self.slabs, predictors, &at, workers);
            let precision = kept.take().map_or_else(fresh, Ok)?;
            let steps = precision.solve(&self.slabs, |k| &at[k].gradient, workers);
            let decrement = steps.iter().zip(&at).map(|(step, at)| dot(step, &at.gradient)).sum();
            if decrement < DECREMENT_TOLERANCE && is_current {
                return Ok((at, precision));
            }
            let is_useful =
                (DECREMENT_TOLERANCE..GOOD_PROGRESS * last_decrement).contains(&decrement);
            if !is_current && !is_useful {
                continue;
            }
            let next = self.each(workers, |k, slab| {
                let moved =
                    map([&at[k].effects, &steps[k]], |[effect, step]| effect - share * step);
                slab.penalised_loss(&predictors[k], moved)
            });
            if value(&next) <= value(&at) * (1.0 + 1e-12) {
                (at, share, last_decrement) = (next, f64::min(1.0, 2.0 * share), decrement);
                kept = is_costly.then_some(precision);
            } else if is_current {
                share /= 4.0;
            }
        }
        Err(Error::Convergence(
            "the groups' effects could not be found. Look for extreme values in the predictors \
             and the offset."
                .into(),
        ))
    }
}
