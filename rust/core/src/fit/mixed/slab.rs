//! The rows of some groups of the first grouping: as many as one thread works on in its cache.

use super::Parameters;
use super::fixed::FixedRows;
use super::lines::{Line, sum};
use super::structure::Structure;
use crate::family::link::{Link, for_link};
use crate::linalg::{add_scaled, add_to, dot};
use crate::vectorized;

pub struct Slab {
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

/// A slab's share of the penalised loss h(u), which is the rows' loss plus u'u / 2, at some u.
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

impl Slab {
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
        if !self.structure.leads_part {
            gradient[self.structure.first_count()..].fill(0.0);
        }
        let value = sum(&losses) + dot(&effects, &gradient) / 2.0;
        self.structure.add_transposed(&predictor.design, &slopes, &mut gradient);
        PenalisedLoss { effects, value, gradient, eta, losses, slopes, curvatures }
    }
}
