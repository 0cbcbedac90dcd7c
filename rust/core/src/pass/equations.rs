//! A tile's products with a flat vector, which has coefficients for each of a family's equations.

use super::{Information, Scratch, Separator, Tile};
use crate::family::Derivatives;
use crate::family::link::Link;
use crate::linalg::simd::Aligned;
use crate::vectorized;

/// A margin's rise this small beside its addends may be the direction's rounding error.
const CANCELLED: f64 = 1e-11;

impl Tile<'_> {
    /// Writes a line for each equation of a flat vector by slot, and gives its extras.
    pub fn predictors<'f>(&self, flat: &'f [f64], with_offset: bool, out: &mut [f64]) -> &'f [f64] {
        let (equations, extras) = self.family.split(flat);
        for (by_slot, out) in equations.zip(out.chunks_exact_mut(self.len())) {
            if with_offset {
                self.linear_predictor(by_slot, out)
            } else {
                self.product(by_slot, out)
            }
        }
        extras
    }

    /// The margins at a flat vector by slot. `spare` has room for the linear predictors.
    pub fn margins(&self, flat: &[f64], with_offset: bool, spare: &mut [f64], out: &mut [f64]) {
        let eta = &mut spare[..self.family.equations() * self.len()];
        let extras = self.predictors(flat, with_offset, eta);
        self.family.margins(self.outcomes(), (eta, extras), out);
    }

    /// The margins along a separator's direction, with 0 where they have cancelled. Without that, a
    /// huge value would turn rounding into a rise.
    pub fn rises(&self, separator: &Separator, spare: &mut [f64], out: &mut [f64]) {
        self.margins(&separator.direction, separator.lower_tail.is_some(), spare, out);
        if let Some(factor) = separator.lower_tail.filter(|&factor| factor != 1.0) {
            let margins = out.iter_mut().enumerate();
            let lower = margins.filter(|(at, _)| {
                self.family.is_lower_tail(self.y()[at % self.len()], at / self.len())
            });
            lower.for_each(|(_, margin)| *margin *= factor);
        }
        let (addends, (x, _)) = (&mut spare[..self.len()], self.dense());
        addends.fill(0.0);
        let has_values = self.sparse().is_some()
            || self.factors().any(|(factor, _)| factor.multipliers(0..0).is_some());
        for by_slot in self.family.split(&separator.direction).0 {
            let dense = by_slot[self.first_dense..].iter().enumerate();
            vectorized!(for (j, &part) in dense.filter(|(_, part)| **part != 0.0) {
                addends.iter_mut().zip(x.column(j)).for_each(|(sum, x)| *sum += (x * part).abs());
            });
            for row in self.counted_rows().take_while(|_| has_values) {
                self.indexed_entries(row, |slot, x| addends[row] += (x * by_slot[slot]).abs());
            }
        }
        vectorized!(for rises in out.chunks_exact_mut(self.len()) {
            for (rise, addends) in rises.iter_mut().zip(&*addends) {
                *rise = if rise.abs() > CANCELLED * addends { *rise } else { 0.0 };
            }
        })
    }

    /// The rows' derivatives at a flat vector by slot, and the rest of the scratch.
    pub fn derivatives<'s>(
        &self,
        link: Link,
        flat: &[f64],
        scratch: &'s mut Scratch,
    ) -> (Derivatives<'s>, &'s mut Aligned) {
        let [scores, information] = self.family.derivative_lines();
        let ([eta, scores, information], panel) =
            scratch.blocks([self.family.equations(), scores, information], self.len());
        let extras = self.predictors(flat, true, eta);
        let mut rows = Derivatives { loss: 0.0, scores, information };
        self.family.weigh((link, Information::Observed), self.outcomes(), (eta, extras), &mut rows);
        (rows, panel)
    }

    /// Adds the rows' [`Derivatives::scores`] to a flat gradient by slot.
    pub fn add_scores(&self, scores: &[f64], gradient: &mut [f64]) {
        let (len, slots) = (self.len(), self.first_dense + self.dense_width);
        let (gradient, extras) = gradient.split_at_mut(self.family.equations() * slots);
        let (scores, of_extras) = scores.split_at(self.family.equations() * len);
        for (scores, gradient) in scores.chunks_exact(len).zip(gradient.chunks_mut(slots.max(1))) {
            self.add_transposed(scores, gradient);
        }
        // A row's score is 0 for a threshold that it lacks, so any other can take it.
        let Some(last) = extras.len().checked_sub(1) else { return };
        for ((&code, above), below) in self.codes().iter().zip(of_extras).zip(&of_extras[len..]) {
            extras[(code as usize).min(last)] += above;
            extras[(code.saturating_sub(1) as usize).min(last)] += below;
        }
    }
}
