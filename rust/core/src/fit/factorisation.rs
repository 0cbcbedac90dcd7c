//! The factorised information of any family.
//!
//! A binomial model's is one Cholesky factor. An ordinal model's thresholds are eliminated first,
//! which takes linear time because their block is tridiagonal. What is left, or a multinomial
//! model's whole matrix, is factorised densely. Beside a large factor, its levels go first instead.
//!
//! A basis that all equations share cannot mend a near dependence *between* them, such as a huge
//! value makes when it ties two classes' slopes together. There a coefficient is replaced by a
//! direction that is free of the earlier ones. The information along it is computed
//! from the rows, where nothing has cancelled.

use std::collections::BTreeMap;

use faer::{Mat, RowRef};

use super::objective::Solve;
use super::problem::{Position, Problem};
use super::rank::{MOST_ROUNDS, too_collinear};
use super::thresholds::{Eliminated, WithThresholds};
use crate::Result;
use crate::linalg::cholesky::{Cholesky, Diagonal, SUSPECT_PIVOT};
use crate::linalg::tridiagonal::Tridiagonal;
use crate::linalg::{Symmetric, UNDERFLOW, Upper, add_scaled, dot, widened};
use crate::pass::{Basis, Hessian, InformationProducts, Inverse};
use crate::runtime::memory;

/// Information below this share of the gradient's scale gives steps that are only rounding error.
const SWAMPED: f64 = 1e-12;

#[derive(Debug, Clone)]
pub(crate) struct Factorisation {
    /// Of the equations' coefficients, and of any thresholds that were not eliminated.
    core: Cholesky,
    /// The directions that replace some of those.
    directions: BTreeMap<usize, Vec<f64>>,
    thresholds: Eliminated,
    /// The estimated positions that have no information of their own. Solves hold them at 0.
    pub lost: Vec<usize>,
    /// More columns for the root: directions of negligible information, each at a huge length.
    pub unbounded: Vec<Vec<f64>>,
}

impl From<Cholesky> for Factorisation {
    fn from(core: Cholesky) -> Self {
        Self {
            lost: core.vanished.clone(),
            core,
            directions: BTreeMap::new(),
            thresholds: Eliminated::default(),
            unbounded: vec![],
        }
    }
}

impl Factorisation {
    /// Of the information at `at`, for the estimated positions.
    pub fn new(problem: &mut Problem, hessian: &Hessian, at: &Position) -> Result<Self> {
        Self::refined(problem, hessian, at, None)
    }

    /// Of the margins' unit information. `noise` is, for each working column, the sum of squares
    /// that rounding in the data could account for.
    pub fn of_margins(
        problem: &mut Problem,
        products: &Hessian,
        at: &Position,
        noise: &[f64],
    ) -> Result<Self> {
        Self::refined(problem, products, at, Some(noise))
    }

    fn refined(
        problem: &mut Problem,
        hessian: &Hessian,
        at: &Position,
        noise: Option<&[f64]>,
    ) -> Result<Self> {
        let (width, size, threads) = (at.basis.width(), at.first_extra(), problem.rows.threads());
        if let Some(whole) = WithThresholds::new(hessian, &at.basis)
            && let Some(factor) = Self::if_sound(&whole, at, noise, threads)?
        {
            return Ok(factor);
        }
        let (mut free, mut lost): (Vec<usize>, _) = at.estimated().iter().partition(|&&j| j < size);
        let mut matrix = assemble(hessian, at)?;
        let sizes: Vec<f64> = matrix.iter().copied().step_by(size + 1).collect();
        let thresholds = Eliminated::new(hessian, at, &lost, &mut matrix)?;
        lost.retain(|position| thresholds.own.inverse_pivots[position - size] == 0.0);

        let noise_of = |position: usize| noise.map_or(0.0, |noise| noise[position % width]);
        let mut floors: Vec<f64> = (0..size).map(noise_of).collect();
        // The first suspects are the columns that the thresholds have all but explained.
        let explained = free.iter().filter(|&&j| matrix[j * (size + 1)] < SUSPECT_PIVOT * sizes[j]);
        let mut suspects: Vec<_> = explained.map(|&j| (j, vec![0.0; size])).collect();
        let mut directions = BTreeMap::new();
        for _ in 0..MOST_ROUNDS {
            for (position, residual) in &mut suspects {
                residual.iter_mut().for_each(|value| *value = -*value);
                residual[*position] = 1.0;
                undo_replacements(&directions, residual, 1);
            }
            directions.extend(suspects.iter().cloned());
            let rows = exact_products(problem, at, noise.is_none(), &thresholds, &suspects)?;
            for ((position, direction), mut row) in suspects.into_iter().zip(rows) {
                apply_replacements(&directions, &mut row);
                for (j, value) in row.into_iter().enumerate() {
                    matrix[j.min(position) * size + j.max(position)] = value;
                }
                let parts = direction.iter().enumerate();
                floors[position] = match noise {
                    Some(_) => parts.map(|(j, part)| part * part * noise_of(j)).sum(),
                    None => {
                        SWAMPED * parts.map(|(j, part)| part * part * sizes[j]).sum::<f64>().sqrt()
                    }
                };
            }
            lost.extend(
                free.extract_if(.., |j| matrix[*j * (size + 1)] <= floors[*j].max(UNDERFLOW)),
            );
            let changes = Diagonal { noise: Some(&floors), ..Diagonal::default() };
            let core =
                Cholesky::of(&Upper { values: &matrix, width: size }, &free, changes, threads)?;
            suspects = core.regressions(false).collect();
            if suspects.is_empty() {
                // A lost position comes after those that it depends on.
                lost.sort_unstable_by_key(|&position| (position < size, position));
                return Ok(Self { core, directions, thresholds, lost, unbounded: vec![] });
            }
        }
        Err(too_collinear())
    }

    /// One factor of the whole, unless a position nearly depends on others or a threshold is lost.
    fn if_sound(
        whole: &WithThresholds,
        at: &Position,
        noise: Option<&[f64]>,
        threads: Option<usize>,
    ) -> Result<Option<Self>> {
        let mut floors = noise.unwrap_or_default().to_vec();
        floors.resize(whole.width(), 0.0);
        let is_lost = |&&j: &&usize| whole.diagonal(j) <= floors[j].max(UNDERFLOW);
        let (lost, free): (Vec<usize>, Vec<usize>) = at.estimated().iter().partition(is_lost);
        let changes = Diagonal { noise: Some(&floors), ..Diagonal::default() };
        let core = Cholesky::of(whole, &free, changes, threads)?;
        let is_sound = core.is_sound() && lost.iter().all(|&j| j < at.first_extra());
        Ok(is_sound.then(|| Self { lost, ..core.into() }))
    }

    /// The inverse information times a flat vector.
    pub fn solve(&self, vector: &[f64]) -> Vec<f64> {
        let (mut pulls, mut own) = self.thresholds.split_pulls(vector.to_vec());
        apply_replacements(&self.directions, &mut pulls);
        let mut solution = self.core.solve(&pulls);
        undo_replacements(&self.directions, &mut solution, 1);
        self.thresholds.own.solve(&mut own, 1);
        let mut solution = self.thresholds.with_followers(solution);
        solution.iter_mut().rev().zip(own.iter().rev()).for_each(|(sum, own)| *sum += own);
        solution
    }

    /// The direction that has no information, in which a lost position moves by 1.
    pub fn null_direction(&self, position: usize, at: &Position) -> Vec<f64> {
        let replaced = self.directions.get(&position).cloned();
        let mut direction = replaced.unwrap_or_else(|| vec![0.0; at.first_extra()]);
        direction.get_mut(position).into_iter().for_each(|own| *own = 1.0);
        let mut direction = self.thresholds.with_followers(direction);
        direction.resize(at.coefficients.len(), 0.0);
        direction[position] = 1.0;
        direction
    }

    /// The thresholds' own block of the information. It is empty unless they were eliminated.
    pub fn thresholds(&self) -> &Tridiagonal {
        &self.thresholds.own
    }

    pub fn rank(&self) -> usize {
        self.core.rank() + self.unbounded.len() + self.thresholds().free().count()
    }

    /// The least that any coefficient adds to the information of those before it.
    pub fn least_information(&self) -> f64 {
        let least = if self.lost.is_empty() { self.core.least_information() } else { 0.0 };
        self.thresholds()
            .inverse_pivots
            .iter()
            .fold(least, |least, inverse| least.min(1.0 / inverse))
    }

    /// `R` such that the inverse is `R R'`: [`Factorisation::rank`] numbers for each flat position.
    pub fn inverse_root(&self) -> Result<Vec<f64>> {
        let ((partial, first), rank) = (self.partial_root()?, self.rank());
        let mut root = widened(partial, self.core.width() + self.thresholds().carries.len(), rank)?;
        for (axis, (position, value)) in (first..).zip(self.level_root()) {
            root[position * rank + axis] = value;
        }
        let (first_extra, first) = (self.thresholds.width, first + self.level_root().len());
        let place = |k: usize, column: usize| (first_extra + k) * rank + first + column;
        self.thresholds().inverse_root(|k, column, value| root[place(k, column)] = value);
        Ok(root)
    }

    /// The columns of the root that belong to a large factor's levels: see [`Cholesky::lead_root`].
    /// No change of basis touches them, because no level is ever added to another column.
    pub fn level_root(&self) -> impl ExactSizeIterator<Item = (usize, f64)> {
        self.core.lead_root()
    }

    /// The first columns of [`Factorisation::inverse_root`], and their number. They leave out the
    /// [`Factorisation::level_root`], and the inverse of [`Factorisation::thresholds`].
    pub fn partial_root(&self) -> Result<(Vec<f64>, usize)> {
        let (mut root, mut rank) = self.core.shared_root()?;
        undo_replacements(&self.directions, &mut root, rank);
        self.thresholds.append_followers(&mut root, rank)?;
        if let Some(size) = self.unbounded.first().map(Vec::len) {
            let line = |j: usize| {
                let added = self.unbounded.iter().map(move |direction| direction[j]);
                root[j * rank..][..rank].iter().copied().chain(added)
            };
            (root, rank) = ((0..size).flat_map(line).collect(), rank + self.unbounded.len());
        }
        Ok((root, rank))
    }

    /// A binomial model's [`Factorisation::inverse_root`], with a row for each slot.
    pub fn inverse_root_by_slot(&self, basis: &Basis) -> Result<Mat<f64>> {
        let (root, rank) = (self.inverse_root()?, self.rank());
        let mut by_slot = self.core.workers().matrix(basis.slots(), rank)?;
        for (column, line) in root.chunks_exact(rank.max(1)).enumerate() {
            by_slot.row_mut(basis.working_slot(column)).copy_from(RowRef::from_slice(line));
        }
        Ok(by_slot)
    }

    /// For a binomial model.
    pub fn inverse_by_slot(&self, basis: &Basis) -> Result<Inverse> {
        Inverse::new(&self.core, basis)
    }
}

impl Solve for Factorisation {
    fn solve(&self, vector: &[f64]) -> Result<Vec<f64>> {
        Ok(Self::solve(self, vector))
    }
}

/// The equations' part of the information. Only its upper triangle is right.
fn assemble(hessian: &Hessian, at: &Position) -> Result<Vec<f64>> {
    let (width, size) = (at.basis.width(), at.first_extra());
    let mut matrix = memory::zeros(size * size)?;
    memory::require::<f64>(width * width)?;
    for ((a, b), gram) in at.basis.family.pairs().zip(&hessian.grams) {
        let block = gram.to_matrix(&at.basis);
        let mut add = |top: usize, left: usize, sign: f64| {
            for (i, line) in block.chunks_exact(width.max(1)).enumerate() {
                add_scaled(&mut matrix[(top * width + i) * size + left * width..], sign, line);
            }
        };
        add(a, a, 1.0);
        if let Some(b) = b {
            add(b, b, 1.0);
            add(b, a, -1.0);
        }
    }
    Ok(matrix)
}

/// The rows of the matrix for some directions, from a pass if there are any.
fn exact_products(
    problem: &mut Problem,
    at: &Position,
    is_weighted: bool,
    thresholds: &Eliminated,
    directions: &[(usize, Vec<f64>)],
) -> Result<Vec<Vec<f64>>> {
    if directions.is_empty() {
        return Ok(vec![]);
    }
    let whole =
        directions.iter().map(|(_, own)| at.spread(&thresholds.with_followers(own.clone())));
    let pass = InformationProducts {
        at: is_weighted.then(|| (problem.link, at.spread(&at.coefficients))),
        directions: whole.collect(),
    };
    let products = problem.rows.fold(&at.basis, &pass)?;
    Ok(products.iter().map(|product| thresholds.split_pulls(at.gather(product)).0).collect())
}

/// Turns a gradient by coefficient into one along the directions.
fn apply_replacements(directions: &BTreeMap<usize, Vec<f64>>, gradient: &mut [f64]) {
    // A direction holds no later position, so those can be overwritten first.
    for (&position, direction) in directions.iter().rev() {
        gradient[position] = dot(direction, gradient);
    }
}

/// Turns steps along the directions into steps by coefficient, `width` at a time.
fn undo_replacements(directions: &BTreeMap<usize, Vec<f64>>, matrix: &mut [f64], width: usize) {
    for (&position, direction) in directions {
        let (earlier, own) = matrix.split_at_mut(position * width);
        for (line, &share) in earlier.chunks_exact_mut(width.max(1)).zip(direction) {
            if share != 0.0 {
                add_scaled(line, share, own);
            }
        }
    }
}
