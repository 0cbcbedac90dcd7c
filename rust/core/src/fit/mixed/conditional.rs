//! A part's random effects given its rows, and the search for their mode.

use super::Parameters;
use super::fixed::FixedRows;
use super::lines::{Line, map, sum};
use super::precision::Precision;
use super::structure::Structure;
use crate::family::link::{Link, for_link};
use crate::linalg::{add_scaled, add_to, dot};
use crate::runtime::pool::Workers;
use crate::{Error, Result, vectorized};

/// The modes are found to within 1e-6 of their conditional standard deviations.
const DECREMENT_TOLERANCE: f64 = 1e-12;
const MOST_PASSES: usize = 400;
/// With more later effects than this, a factorisation costs as much as several passes, and is
/// kept for as long as each step still shrinks the Newton decrement by `GOOD_PROGRESS`.
const CHEAP_LATER_EFFECTS: usize = 100;
const GOOD_PROGRESS: f64 = 0.02;

/// Rows that share no random effect with any others.
pub struct Part {
    pub link: Link,
    pub rows: FixedRows,
    pub structure: Structure,
    /// The columns of Z.
    pub columns: Vec<Line>,
}

/// The linear predictor is `offset + A u`.
pub struct Predictor {
    /// The fixed effects' part, with the rows' own offset.
    pub offset: Line,
    /// The columns of A = ZΛ.
    pub design: Vec<Line>,
}

/// The penalised loss h(u), which is the rows' loss plus u'u / 2, at some u.
pub struct PenalisedLoss {
    pub effects: Vec<f64>,
    pub value: f64,
    pub gradient: Vec<f64>,
    pub eta: Line,
    /// Each row's weighted loss, and its first two derivatives in η.
    pub losses: Line,
    pub slopes: Line,
    pub curvatures: Line,
}

/// Where a search for the mode ended, and so where the next one starts.
#[derive(Default)]
pub struct Search {
    effects: Vec<f64>,
    precision: Option<Precision>,
}

impl Part {
    pub fn len(&self) -> usize {
        self.structure.groups.used()
    }

    /// Xβ and ZΛ, without the rows' own offset.
    pub fn linear_part(&self, parameters: &Parameters) -> Predictor {
        let offset = self.rows.product(&parameters.coefficients);
        let mut design = vec![vec![0.0; offset.len()]; self.columns.len()];
        for &(row, column, value) in parameters.factor.iter().filter(|entry| entry.2 != 0.0) {
            vectorized!(add_scaled(&mut design[column], value, &self.columns[row]));
        }
        Predictor { offset, design }
    }

    pub fn predictor(&self, parameters: &Parameters) -> Predictor {
        let mut predictor = self.linear_part(parameters);
        vectorized!(add_to(&mut predictor.offset, self.rows.offset()));
        predictor
    }

    /// Each row's weighted loss at `eta`, and its first two derivatives.
    fn weigh(&self, eta: &[f64]) -> [Line; 3] {
        let len = eta.len();
        let (y, weights) = (&self.rows.y()[..len], &self.rows.weights()[..len]);
        let mut lines = [(); 3].map(|()| vec![0.0; len]);
        let [losses, slopes, curvatures] = lines.each_mut().map(|line| &mut line[..len]);
        for_link!(self.link, |link| {
            let outputs = losses.iter_mut().zip(slopes).zip(curvatures);
            for (((loss, slope), curvature), ((&eta, &y), weight)) in
                outputs.zip(eta.iter().zip(y).zip(weights))
            {
                let point = link.at(eta);
                *loss = weight * point.loss(y);
                *slope = -weight * point.score(y);
                *curvature = weight * point.observed_information(y);
            }
        });
        lines
    }

    pub fn penalised_loss(&self, predictor: &Predictor, effects: Vec<f64>) -> PenalisedLoss {
        let mut eta = predictor.offset.clone();
        self.structure.add_product(&predictor.design, &effects, &mut eta);
        let [losses, slopes, curvatures] = self.weigh(&eta);
        let mut gradient = effects.clone();
        self.structure.add_transposed(&predictor.design, &slopes, &mut gradient);
        let value = sum(&losses) + dot(&effects, &effects) / 2.0;
        PenalisedLoss { effects, value, gradient, eta, losses, slopes, curvatures }
    }

    pub fn precision(
        &self,
        predictor: &Predictor,
        at: &PenalisedLoss,
        workers: &Workers,
    ) -> Result<Precision> {
        Precision::new(&self.structure, &predictor.design, &at.curvatures, workers)
    }

    /// The mode of the random effects, and the precision there.
    pub fn mode<'s>(
        &self,
        predictor: &Predictor,
        search: &'s mut Search,
        workers: &Workers,
    ) -> Result<(PenalisedLoss, &'s Precision)> {
        // The last mode may belong to a wild trial step, and then it is a worse start than 0.
        let (mode, precision) = match self.minimise(predictor, std::mem::take(search), workers) {
            Err(Error::Convergence(_)) => self.minimise(predictor, Search::default(), workers),
            outcome => outcome,
        }?;
        search.effects.clone_from(&mode.effects);
        Ok((mode, search.precision.insert(precision)))
    }

    /// Newton's method on the penalised loss, which is strictly convex. It has a loop of its own
    /// because each part keeps its factor from one search to the next, and ends on a fresh one.
    fn minimise(
        &self,
        predictor: &Predictor,
        Search { mut effects, precision }: Search,
        workers: &Workers,
    ) -> Result<(PenalisedLoss, Precision)> {
        effects.resize(self.structure.count(), 0.0);
        let is_costly = self.structure.later_count > CHEAP_LATER_EFFECTS;
        let mut at = self.penalised_loss(predictor, effects);
        let (mut kept, mut last_decrement) = (precision.filter(|_| is_costly), f64::INFINITY);
        let mut share = 1.0;
        for _ in 0..MOST_PASSES {
            let is_current = kept.is_none();
            let precision =
                kept.take().map_or_else(|| self.precision(predictor, &at, workers), Ok)?;
            let step = precision.solve(&self.structure, &at.gradient);
            let decrement = dot(&step, &at.gradient);
            if decrement < DECREMENT_TOLERANCE && is_current {
                return Ok((at, precision));
            }
            let is_useful =
                (DECREMENT_TOLERANCE..GOOD_PROGRESS * last_decrement).contains(&decrement);
            if !is_current && !is_useful {
                continue;
            }
            let moved = map([&at.effects, &step], |[effect, step]| effect - share * step);
            let next = self.penalised_loss(predictor, moved);
            if next.value <= at.value * (1.0 + 1e-12) {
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
