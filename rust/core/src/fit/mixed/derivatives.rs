//! A part's marginal loss, which is minus its log likelihood, and the loss's derivatives.
//!
//! Laplace's approximation is h(û) + log det(H) / 2, where û is the mode of the penalised loss h
//! and H its Hessian. The gradient is exact. It follows the parameters through the mode and the
//! weights in H, at the cost of one more solve and of the entries of H⁻¹ where H is nonzero.

use super::Parameters;
use super::conditional::Part;
use super::elimination::Covariance;
use super::lines::{Line, add, add_product, map, product, sum};
use super::precision::Precision;
use super::quadrature::{Averages, Node, integrate};
use super::slab::{PenalisedLoss, Predictor, Slab};
use crate::Result;
use crate::family::link::for_link;
use crate::linalg::{add_to, dot};
use crate::runtime::pool::Workers;

/// A part at some parameters, with its random effects at their mode.
#[derive(Clone, Copy)]
pub struct Expansion<'a> {
    pub part: &'a Part,
    pub predictors: &'a [Predictor],
    pub mode: &'a [PenalisedLoss],
    pub precision: &'a Precision,
    /// The number of the coefficients' slots, and the free entries of Λ.
    pub slots: usize,
    pub free: &'a [(usize, usize)],
}

/// A value, and a gradient in the coefficients by slot and then in the free entries of Λ.
pub type Term = (f64, Vec<f64>);

/// Derivatives in the parts of a [`Predictor`].
type Sensitivity = Predictor;

/// One slab of an [`Expansion`].
#[derive(Clone, Copy)]
struct Local<'a> {
    slab: &'a Slab,
    predictor: &'a Predictor,
    mode: &'a PenalisedLoss,
}

/// How the marginal loss depends on a slab, while the mode is held.
struct AtMode {
    averages: Option<Averages>,
    leverages: Vec<Line>,
    /// The log determinant's derivative in each row's η, through its weight in H.
    through_weights: Line,
    /// The derivative in the mode.
    in_mode: Vec<f64>,
}

impl Expansion<'_> {
    /// The marginal loss and its gradient. One node is Laplace's approximation.
    pub fn marginal(&self, nodes: &[Node], workers: &Workers) -> Result<Term> {
        let later = self.precision.later_covariance(workers)?;
        let held = self.each(workers, |k, local| {
            let covariance = self.precision.slabs[k].covariance(&local.slab.structure, &later);
            local.at_mode(&covariance, nodes)
        });
        // The mode moves with the parameters, and the adjoint carries that back to them all at once.
        let adjoints = self.precision.solve(&self.part.slabs, |k| &held[k].in_mode, workers);
        let (value, gradient) =
            self.sum(workers, |k, local| local.marginal(&held[k], &adjoints[k]));
        Ok((value + self.precision.log_determinant / 2.0, gradient))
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
    ) -> Result<Term> {
        let slabs = &self.part.slabs;
        let (predictors, pulls): (Vec<_>, Vec<_>) =
            self.each(workers, |_, local| local.after(step)).into_iter().unzip();
        let falls = self.precision.solve(slabs, |k| &pulls[k], workers);
        let after = self.each(workers, |k, Local { slab, mode, .. }| {
            let effects = map([&mode.effects, &falls[k]], |[effect, fall]| effect - fall);
            let after = slab.penalised_loss(&predictors[k], effects);
            let cubes = map([&mode.curvatures, &after.eta, &mode.eta], |[weight, to, from]| {
                weight * (to - from) * (to - from) * (to - from)
            });
            (after, sum(&cubes))
        });
        let (mode, cubes): (Vec<_>, Vec<f64>) = after.into_iter().unzip();
        let precision = &Precision::new(slabs, &predictors, &mode, workers)?;
        let moved = Expansion { predictors: &predictors, mode: &mode, precision, ..*self };
        Ok((cubes.iter().sum(), moved.marginal(nodes, workers)?.1))
    }

    /// The gradient's change after a step, by the average information (Gilmour and others, 1995).
    /// That ignores the log determinant, but is cheap and never has negative curvature.
    pub fn rough_change_after(&self, step: &Parameters, workers: &Workers) -> Term {
        let direct = self.each(workers, |_, local| {
            let change = local.change_in_eta(&local.slab.linear_part(step));
            (local.pull_on_mode(&change), change)
        });
        let falls = self.precision.solve(&self.part.slabs, |k| &direct[k].0, workers);
        self.sum(workers, |k, local| {
            let offset = map(
                [&direct[k].1, &local.share_of_eta(&falls[k]), &local.mode.curvatures],
                |[change, fall, curvature]| (change - fall) * curvature,
            );
            let effects = local.slab.structure.by_row(&local.mode.effects);
            let design = effects.iter().map(|line| product(line, &offset)).collect();
            (0.0, Sensitivity { offset, design })
        })
    }

    fn each<T: Send>(&self, workers: &Workers, work: impl Fn(usize, Local) -> T + Sync) -> Vec<T> {
        self.part.each(workers, |k, slab| {
            work(k, Local { slab, predictor: &self.predictors[k], mode: &self.mode[k] })
        })
    }

    /// Sums the slabs' values, and the gradients that follow from their sensitivities.
    fn sum(
        &self,
        workers: &Workers,
        work: impl Fn(usize, Local) -> (f64, Sensitivity) + Sync,
    ) -> Term {
        let mut terms = self.each(workers, |k, local| {
            let (value, Sensitivity { offset, design }) = work(k, local);
            let (Slab { rows, columns, .. }, mut gradient) = (local.slab, vec![0.0; self.slots]);
            rows.add_transposed(&offset, &mut gradient);
            gradient.extend(self.free.iter().map(|&(i, j)| dot(&columns[i], &design[j])));
            (value, gradient)
        });
        let mut total = terms.remove(0);
        terms.iter().for_each(|term| add_term(&mut total, term));
        total
    }
}

pub fn add_term(total: &mut Term, term: &Term) {
    total.0 += term.0;
    add_to(&mut total.1, &term.1);
}

impl Local<'_> {
    fn at_mode(&self, covariance: &Covariance, nodes: &[Node]) -> AtMode {
        let Self { slab, predictor, mode } = *self;
        let (structure, design) = (&slab.structure, &predictor.design);
        let mut leverages = covariance.times_design(structure, design);
        let averages = (nodes.len() > 1)
            .then(|| integrate(slab, predictor, mode, &covariance.blocks[0][0], nodes));
        if let Some(averages) = &averages {
            let shares = structure.groups.spread(&averages.determinant_shares);
            leverages[0] = product(&leverages[0], &shares);
        }
        let mut variances = vec![0.0; mode.eta.len()];
        design.iter().zip(&leverages).for_each(|(a, b)| add_product(&mut variances, a, b));
        let through_weights = self.through_weights(variances);
        let mut in_mode = averages.as_ref().map_or(&mode.gradient, |own| &own.gradient).clone();
        structure.add_transposed(design, &through_weights, &mut in_mode);
        AtMode { averages, leverages, through_weights, in_mode }
    }

    /// The slab's share of the marginal loss, apart from the log determinant.
    fn marginal(&self, held: &AtMode, adjoint: &[f64]) -> (f64, Sensitivity) {
        let (mode, structure) = (self.mode, &self.slab.structure);
        // The adjoint also allows for what is left of the search for the mode.
        let mut value = mode.value - dot(adjoint, &mode.gradient);
        let slopes = held.averages.as_ref().map_or(&mode.slopes, |own| &own.slopes);
        let offset = map(
            [slopes, &held.through_weights, &mode.curvatures, &self.share_of_eta(adjoint)],
            |[slope, through_weight, curvature, moved]| slope + through_weight - curvature * moved,
        );
        let by_row = structure.by_row(&mode.effects).into_iter().zip(structure.by_row(adjoint));
        let columns = by_row.zip(&held.leverages).map(|((effects, adjoints), leverages)| {
            map(
                [&offset, &effects, &mode.curvatures, leverages, &mode.slopes, &adjoints],
                |[in_eta, effect, curvature, leverage, slope, adjoint]| {
                    in_eta * effect + curvature * leverage - slope * adjoint
                },
            )
        });
        let mut design: Vec<Line> = columns.collect();
        if let Some(averages) = &held.averages {
            value += averages.correction;
            add(&mut design[0], [&averages.slope_moments], |[moment]| moment);
        }
        (value, Sensitivity { offset, design })
    }

    /// The predictor after a step, and what the step does to the penalised loss's gradient.
    fn after(&self, step: &Parameters) -> (Predictor, Vec<f64>) {
        let mut moved = self.slab.linear_part(step);
        let mut pull = self.pull_on_mode(&self.change_in_eta(&moved));
        if step.changes_factor() {
            self.slab.structure.add_transposed(&moved.design, &self.mode.slopes, &mut pull);
        }
        add(&mut moved.offset, [&self.predictor.offset], |[value]| value);
        for (line, before) in moved.design.iter_mut().zip(&self.predictor.design) {
            add(line, [before], |[value]| value);
        }
        (moved, pull)
    }

    /// Half of each row's third derivative of the loss, times its value in `line`.
    fn through_weights(&self, mut line: Line) -> Line {
        let (rows, eta) = (&self.slab.rows, &self.mode.eta);
        for_link!(self.slab.link, |link| {
            for ((value, &eta), (&y, weight)) in
                line.iter_mut().zip(eta).zip(rows.y().iter().zip(rows.weights()))
            {
                *value *= weight * link.observed_information_slope(eta, y) / 2.0;
            }
        });
        line
    }

    /// A `effects`.
    fn share_of_eta(&self, effects: &[f64]) -> Line {
        let mut line = vec![0.0; self.mode.eta.len()];
        self.slab.structure.add_product(&self.predictor.design, effects, &mut line);
        line
    }

    /// What a change in the predictor does to η while the random effects stay where they are.
    fn change_in_eta(&self, change: &Predictor) -> Line {
        let mut eta = change.offset.clone();
        self.slab.structure.add_product(&change.design, &self.mode.effects, &mut eta);
        eta
    }

    /// What a change in η does to the penalised loss's gradient.
    fn pull_on_mode(&self, change: &[f64]) -> Vec<f64> {
        let mut pull = vec![0.0; self.mode.effects.len()];
        let weighted = product(change, &self.mode.curvatures);
        self.slab.structure.add_transposed(&self.predictor.design, &weighted, &mut pull);
        pull
    }
}
