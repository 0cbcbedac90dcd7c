//! The marginal likelihood of a model with random effects.
//!
//! The linear predictor is Xβ + ZΛu, where u is standard normal and Λ is a triangular root of the
//! effects' covariance, as in lme4 (Bates and others, 2015). The likelihood integrates over u, by
//! Laplace's approximation or by quadrature.
//!
//! The model starts from a fit without random effects, and so inherits its held, aliased and
//! separated columns. The parameters are δ, where β is that fit's estimate plus its covariance
//! root times δ, and then the free entries of Λ. Those have no bounds: a variance of 0 is an
//! ordinary maximum.

mod conditional;
mod derivatives;
mod elimination;
mod fixed;
mod lines;
mod maximise;
mod partition;
mod precision;
mod quadrature;
mod slab;
mod structure;

use std::ops::Range;

use faer::Mat;
use ndarray::{Array2, Array3, ArrayView2};

use super::{Fit, Problem};
use crate::linalg::{add_scaled, dot};
use crate::runtime::chunks::{Chunks, Cost, split};
use crate::runtime::memory;
use crate::runtime::pool::Workers;
use crate::{Error, Result};
use conditional::{Part, Search};
use derivatives::{Expansion, Term, add_term};
use elimination::Blocks;
use fixed::Records;
use partition::{LaterLevel, Partition};
pub use quadrature::Node;
use slab::Slab;
use structure::Structure;

/// A factor whose levels have random effects.
pub struct Grouping<'a> {
    /// Each row's level. That of a row with no weight is not read.
    pub codes: &'a [u32],
    pub levels: usize,
    /// What each of a level's effects multiplies, in every row.
    pub columns: Vec<&'a [f64]>,
}

/// The nonzero entries of Λ. Rows and columns count through the columns of all the groupings.
pub struct Pattern {
    pub free: Vec<(usize, usize)>,
    pub held: Vec<(usize, usize, f64)>,
}

/// One grouping's u given the data: the modes by level, and each level's covariance.
pub type Effects = (Array2<f64>, Array3<f64>);

/// The parameters, or a step in them, as a part reads them.
struct Parameters {
    /// By slot.
    coefficients: Vec<f64>,
    /// The entries of Λ.
    factor: Vec<(usize, usize, f64)>,
}

impl Parameters {
    fn changes_factor(&self) -> bool {
        self.factor.iter().any(|&(.., value)| value != 0.0)
    }
}

/// A model's rows, sorted into independent parts, with the modes that were found last.
pub struct Marginal {
    parts: Vec<Part>,
    searches: Vec<Search>,
    /// Takes δ to a change in the coefficients by slot.
    root: Mat<f64>,
    pattern: Pattern,
    /// Each grouping's numbers of levels and of columns.
    shapes: Vec<(usize, usize)>,
    saturated_loss: f64,
}

impl Marginal {
    /// The first grouping should have the most effects, since it is eliminated at little cost.
    pub fn new(
        problem: &Problem,
        fit: &Fit,
        groupings: &[Grouping],
        pattern: Pattern,
    ) -> Result<Self> {
        let memory = problem.rows.memory();
        let memory = memory.ok_or_else(|| Error::Data("the rows must be in memory".into()))?;
        let (observations, workers, at) =
            (memory.observations, memory.workers, problem.position_of(fit)?);
        let records =
            Records::new(observations, &at.basis, &at.basis.spread(&at.coefficients), workers)?;
        let (partition, link) =
            (Partition::new(groupings, observations.weights, workers)?, problem.link);
        let slabs = workers.map(partition.slabs.iter(), |cut| {
            let structure = Structure::new(groupings, &partition, cut);
            let (rows, padded) = (&partition.rows[cut.rows.clone()], structure.groups.padded());
            let columns = groupings.iter().flat_map(|grouping| &grouping.columns).map(|column| {
                let mut line = memory::zeros(padded)?;
                line.iter_mut().zip(rows).for_each(|(to, &row)| *to = column[row as usize]);
                Ok(line)
            });
            let (columns, rows) = (columns.collect::<Result<_>>()?, records.take(rows, padded)?);
            Ok(Slab { link, rows, structure, columns })
        })?;
        let part = |(later_levels, _)| Part { slabs: vec![], later_levels };
        let mut parts: Vec<Part> = partition.later.into_iter().map(part).collect();
        partition.slabs.iter().zip(slabs).for_each(|(cut, slab)| parts[cut.part].slabs.push(slab));
        Ok(Self {
            searches: parts.iter().map(|_| Search::default()).collect(),
            parts,
            root: fit.factor.inverse_root_by_slot(&at.basis)?,
            pattern,
            shapes: groupings.iter().map(|each| (each.levels, each.columns.len())).collect(),
            saturated_loss: problem.totals.saturated_loss,
        })
    }

    /// The deviance, and the gradient of minus the log likelihood. More than one node is only for
    /// a single grouping with a single column.
    pub fn evaluate(
        &mut self,
        at: &[f64],
        nodes: &[Node],
        workers: &Workers,
    ) -> Result<(f64, Vec<f64>)> {
        let sums = self.sum(at, 1, workers, |part, _, workers| part.marginal(nodes, workers));
        let (loss, gradient) = sums?.remove(0);
        Ok((2.0 * (loss - self.saturated_loss), gradient))
    }

    /// A row with the gradient after each of these small `steps`, and then one with the gradient
    /// itself. Differences of the rows give the Hessian. Each step also gets the sum of w Δη³ over
    /// the rows, and the last row gets the deviance.
    pub fn gradients_around(
        &mut self,
        at: &[f64],
        steps: ArrayView2<f64>,
        nodes: &[Node],
        workers: &Workers,
    ) -> Result<(Vec<f64>, Array2<f64>)> {
        let steps = self.steps(steps);
        let sums = self.sum(at, steps.len() + 1, workers, |part, index, workers| {
            match steps.get(index) {
                Some(step) => part.gradient_after(step, nodes, workers),
                None => part.marginal(nodes, workers),
            }
        })?;
        let mut values: Vec<f64> = sums.iter().map(|(value, _)| *value).collect();
        values[steps.len()] = 2.0 * (values[steps.len()] - self.saturated_loss);
        Ok((values, gradients(&sums)))
    }

    /// A cheap stand-in for the information, which is positive semidefinite everywhere.
    pub fn average_information(&mut self, at: &[f64], workers: &Workers) -> Result<Array2<f64>> {
        let steps = self.steps(Array2::eye(at.len()).view());
        let sums = self.sum(at, steps.len(), workers, |part, index, workers| {
            Ok(part.rough_change_after(&steps[index], workers))
        })?;
        Ok(gradients(&sums))
    }

    /// Each grouping's effects. A level with no rows has NaN.
    pub fn effects(&mut self, at: &[f64], workers: &Workers) -> Result<Vec<Effects>> {
        let mut all = vec![];
        for &(levels, width) in &self.shapes {
            memory::require::<f64>(2 * levels * width * (width + 1))?;
            let covariances = Array3::from_elem((levels, width, width), f64::NAN);
            all.push((Array2::from_elem((levels, width), f64::NAN), covariances));
        }
        let (parameters, workers) = (self.parameters(at), self.share(workers));
        let (jobs, within) = (self.parts.iter().zip(&mut self.searches), &workers.within_part);
        let found = workers.among_parts.map(jobs, |(part, search)| {
            let (_, mode, precision) = part.mode(&parameters, search, within)?;
            let later = precision.later_covariance(within)?;
            let slabs = part.each(within, |k, slab| {
                let covariance = precision.slabs[k].covariance(&slab.structure, &later);
                (mode[k].effects.clone(), covariance.blocks)
            });
            Ok((slabs, later))
        })?;
        for (part, (slabs, later)) in self.parts.iter().zip(found) {
            write_effects(part, &slabs, &later, &mut all);
        }
        Ok(all)
    }

    /// For each index below `count`, sums a value and its gradient over the parts at their modes.
    fn sum(
        &mut self,
        at: &[f64],
        count: usize,
        workers: &Workers,
        term: impl Fn(&Expansion, usize, &Workers) -> Result<Term> + Sync,
    ) -> Result<Vec<(f64, Vec<f64>)>> {
        let (parameters, workers) = (self.parameters(at), self.share(workers));
        let (slots, free) = (self.root.nrows(), &self.pattern.free);
        let (len, within) = (slots + free.len(), &workers.within_part);
        let within_term = Workers::new(Some(within.count().div_ceil(count.max(1))));
        let cycles = 100.0 * (count * self.parts.iter().map(Part::len).sum::<usize>()) as f64;
        let chunks = Chunks::new(self.parts.len(), Cost { cycles, sum: count * len, room: 0.0 });
        let searches = split(&mut self.searches, chunks.ranges().map(|parts| parts.len()));
        let sum = |(parts, searches): (Range<usize>, &mut [Search])| {
            let mut sums = vec![(0.0, vec![0.0; len]); count];
            for (part, search) in self.parts[parts].iter().zip(searches) {
                let (predictors, mode, precision) = &part.mode(&parameters, search, within)?;
                let expansion = Expansion { part, predictors, mode, precision, slots, free };
                within.map(sums.iter_mut().enumerate(), |(index, sum)| {
                    term(&expansion, index, &within_term).map(|own| add_term(sum, &own))
                })?;
            }
            Ok(sums)
        };
        let jobs = chunks.ranges().zip(searches);
        let total = chunks.fold_jobs(&workers.among_parts, jobs, sum, |sums, later| {
            sums.iter_mut().zip(&later).for_each(|(sum, later)| add_term(sum, later));
        })?;
        let by_parameter = |(value, gradient): Term| {
            let (by_slot, entries) = gradient.split_at(slots);
            let fixed = (0..self.root.ncols()).map(|j| dot(self.root.col_as_slice(j), by_slot));
            (value, fixed.chain(entries.iter().copied()).collect())
        };
        Ok(total.into_iter().map(by_parameter).collect())
    }

    /// Threads take a part each, unless one part has most of the rows, as crossed effects make it.
    fn share(&self, workers: &Workers) -> Sharing {
        let sizes = || self.parts.iter().map(Part::len);
        let (all, one) = (Workers::new(workers.cap()), Workers::new(Some(1)));
        match 2 * sizes().max().unwrap_or(0) > sizes().sum() {
            true => Sharing { among_parts: one, within_part: all },
            false => Sharing { among_parts: all, within_part: one },
        }
    }

    fn parameters(&self, values: &[f64]) -> Parameters {
        let mut parameters = self.step(values);
        parameters.factor.extend(&self.pattern.held);
        parameters
    }

    fn step(&self, values: &[f64]) -> Parameters {
        let (fixed, entries) = values.split_at(self.root.ncols());
        let mut coefficients = vec![0.0; self.root.nrows()];
        for (j, &value) in fixed.iter().enumerate().filter(|(_, value)| **value != 0.0) {
            add_scaled(&mut coefficients, value, self.root.col_as_slice(j));
        }
        let factor = self.pattern.free.iter().zip(entries).map(|(&(i, j), &value)| (i, j, value));
        Parameters { coefficients, factor: factor.collect() }
    }

    fn steps(&self, rows: ArrayView2<f64>) -> Vec<Parameters> {
        rows.outer_iter().map(|row| self.step(&row.to_vec())).collect()
    }
}

/// Copies each level's modes and covariance into its grouping's tables.
fn write_effects(
    part: &Part,
    slabs: &[(Vec<f64>, Blocks)],
    later: &Mat<f64>,
    tables: &mut [Effects],
) {
    let (to_modes, to_covariances) = &mut tables[0];
    for (Slab { structure, .. }, (modes, blocks)) in part.slabs.iter().zip(slabs) {
        for (j, (own, blocks)) in modes.chunks(structure.groups.count()).zip(blocks).enumerate() {
            for (group, &level) in structure.levels.iter().enumerate() {
                to_modes[[level as usize, j]] = own[group];
                for (k, block) in blocks.iter().enumerate() {
                    to_covariances[[level as usize, j, k]] = block[group];
                }
            }
        }
    }
    let modes = &slabs[0].0[part.slabs[0].structure.first_count()..];
    for &LaterLevel { grouping, level, start } in &part.later_levels {
        let (to_modes, to_covariances) = &mut tables[grouping];
        for j in 0..to_modes.ncols() {
            to_modes[[level, j]] = modes[start + j];
            for k in 0..to_modes.ncols() {
                to_covariances[[level, j, k]] = later[(start + j, start + k)];
            }
        }
    }
}

fn gradients(sums: &[(f64, Vec<f64>)]) -> Array2<f64> {
    let width = sums.first().map_or(0, |(_, gradient)| gradient.len());
    Array2::from_shape_fn((sums.len(), width), |(i, j)| sums[i].1[j])
}

struct Sharing {
    among_parts: Workers,
    within_part: Workers,
}
