//! A part's marginal loss, which is minus its log likelihood, and the loss's derivatives.
//!
//! Laplace's approximation is h(û) + log det(H) / 2, where û is the mode of the penalised loss h
//! and H its Hessian. The gradient is exact. It follows the parameters through the mode and the
//! weights in H, at the cost of one more solve and of the entries of H⁻¹ where H is nonzero.

use super::Parameters;
use super::conditional::{Part, PenalisedLoss, Predictor};
use super::lines::{Line, add, add_product, map, product, sum};
use super::precision::Precision;
use super::quadrature::{Node, integrate};
use crate::Result;
use crate::family::link::for_link;
use crate::linalg::{add_scaled, dot};
use crate::runtime::pool::Workers;

/// A part at some parameters, with its random effects at their mode.
pub struct Expansion<'a> {
    pub part: &'a Part,
    pub predictor: &'a Predictor,
    pub mode: &'a PenalisedLoss,
    pub precision: &'a Precision,
}

/// Derivatives in the parts of a [`Predictor`].
pub type Sensitivity = Predictor;

impl Expansion<'_> {
    /// The marginal loss and its gradient. One node is Laplace's approximation.
    pub fn marginal(&self, nodes: &[Node], workers: &Workers) -> Result<(f64, Sensitivity)> {
        let Self { part, predictor, mode, precision } = *self;
        let (structure, design) = (&part.structure, &predictor.design);
        let covariance = precision.covariance(structure, workers)?;
        let mut value = mode.value + precision.log_determinant / 2.0;
        let mut leverages = covariance.times_design(structure, design);
        let averages = (nodes.len() > 1)
            .then(|| integrate(part, predictor, mode, &covariance.blocks[0][0], nodes));
        let (mut slopes, mut in_mode) = (&mode.slopes, mode.gradient.clone());
        if let Some(averages) = &averages {
            value += averages.correction;
            let shares = structure.groups.spread(&averages.determinant_shares);
            leverages[0] = product(&leverages[0], &shares);
            (slopes, in_mode) = (&averages.slopes, averages.gradient.clone());
        }

        // The log determinant depends on each row's η through its weight in H.
        let mut variances = vec![0.0; slopes.len()];
        design.iter().zip(&leverages).for_each(|(a, b)| add_product(&mut variances, a, b));
        let through_weights = self.through_weights(variances);
        structure.add_transposed(design, &through_weights, &mut in_mode);
        // The mode moves with the parameters, and `adjoint` carries that back to them all at once.
        let adjoint = precision.solve(structure, &in_mode);
        // It also allows for what is left of the search for the mode.
        value -= dot(&adjoint, &mode.gradient);
        let mut moved = vec![0.0; slopes.len()];
        structure.add_product(design, &adjoint, &mut moved);
        let offset = map(
            [slopes, &through_weights, &mode.curvatures, &moved],
            |[slope, through_weight, curvature, moved]| slope + through_weight - curvature * moved,
        );

        let by_row = structure.by_row(&mode.effects).into_iter().zip(structure.by_row(&adjoint));
        let columns = by_row.zip(&leverages).map(|((effects, adjoints), leverages)| {
            map(
                [&offset, &effects, &mode.curvatures, leverages, &mode.slopes, &adjoints],
                |[in_eta, effect, curvature, leverage, slope, adjoint]| {
                    in_eta * effect + curvature * leverage - slope * adjoint
                },
            )
        });
        let mut design: Vec<Line> = columns.collect();
        if let Some(averages) = &averages {
            add(&mut design[0], [&averages.slope_moments], |[moment]| moment);
        }
        Ok((value, Sensitivity { offset, design }))
    }

    /// Half of each row's third derivative of the loss, times its value in `line`.
    fn through_weights(&self, mut line: Line) -> Line {
        let (rows, eta) = (&self.part.rows, &self.mode.eta);
        for_link!(self.part.link, |link| {
            for ((value, &eta), (&y, weight)) in
                line.iter_mut().zip(eta).zip(rows.y().iter().zip(rows.weights()))
            {
                *value *= weight * link.observed_information_slope(eta, y) / 2.0;
            }
        });
        line
    }

    /// The gradient after a small step in the parameters. The mode is moved along its tangent,
    /// whose error is of the second order, as a forward difference's own is.
    ///
    /// It comes with Σ w Δη³, which shows whether the step was small for every row that matters.
    pub fn gradient_after(
        &self,
        step: &Parameters,
        nodes: &[Node],
        workers: &Workers,
    ) -> Result<(f64, Sensitivity)> {
        let Self { part, predictor, mode, precision } = *self;
        let structure = &part.structure;
        let mut moved = part.linear_part(step);
        let mut pull = self.pull_on_mode(&self.change_in_eta(&moved));
        if step.changes_factor() {
            structure.add_transposed(&moved.design, &mode.slopes, &mut pull);
        }
        let mut effects = mode.effects.clone();
        add_scaled(&mut effects, -1.0, &precision.solve(structure, &pull));

        add(&mut moved.offset, [&predictor.offset], |[value]| value);
        for (line, before) in moved.design.iter_mut().zip(&predictor.design) {
            add(line, [before], |[value]| value);
        }
        let after = &part.penalised_loss(&moved, effects);
        let cubes = map([&mode.curvatures, &after.eta, &mode.eta], |[weight, to, from]| {
            weight * (to - from) * (to - from) * (to - from)
        });
        let precision = &part.precision(&moved, after, workers)?;
        let expansion = Expansion { part, predictor: &moved, mode: after, precision };
        Ok((sum(&cubes), expansion.marginal(nodes, workers)?.1))
    }

    /// The gradient's change after a step, by the average information (Gilmour and others, 1995).
    /// That ignores the log determinant, but is cheap and never has negative curvature.
    pub fn rough_change_after(&self, step: &Parameters) -> Sensitivity {
        let Self { part, predictor, mode, precision } = *self;
        let mut change = self.change_in_eta(&part.linear_part(step));
        let mut response = precision.solve(&part.structure, &self.pull_on_mode(&change));
        response.iter_mut().for_each(|value| *value = -*value);
        part.structure.add_product(&predictor.design, &response, &mut change);
        let offset = product(&change, &mode.curvatures);
        let effects = part.structure.by_row(&mode.effects);
        Sensitivity { design: effects.iter().map(|line| product(line, &offset)).collect(), offset }
    }

    /// What a change in the predictor does to η while the random effects stay where they are.
    fn change_in_eta(&self, change: &Predictor) -> Line {
        let mut eta = change.offset.clone();
        self.part.structure.add_product(&change.design, &self.mode.effects, &mut eta);
        eta
    }

    /// What a change in η does to the penalised loss's gradient.
    fn pull_on_mode(&self, change: &[f64]) -> Vec<f64> {
        let mut pull = vec![0.0; self.mode.effects.len()];
        let weighted = product(change, &self.mode.curvatures);
        self.part.structure.add_transposed(&self.predictor.design, &weighted, &mut pull);
        pull
    }
}
