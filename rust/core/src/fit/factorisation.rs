//! The factorised information of any family.
//!
//! A binomial model's is one Cholesky factor. An ordinal model's thresholds are eliminated first,
//! which takes linear time because their block is tridiagonal. What is left, or a multinomial
//! model's whole matrix, is factorised densely.
//!
//! A basis that all equations share cannot mend a near dependence *between* them, such as a huge
//! value makes when it ties two classes' slopes together. There a coefficient is replaced by a
//! direction that is free of the earlier ones. The information along it is computed from each
//! pair's own cross-products, in which nothing has cancelled.

use std::collections::BTreeMap;

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef, Par};

use super::curvature::dot;
use super::objective::Solve;
use super::problem::Position;
use super::rank::{MOST_ROUNDS, too_collinear};
use crate::Result;
use crate::linalg::cholesky::{Cholesky, Diagonal};
use crate::linalg::tridiagonal::Tridiagonal;
use crate::linalg::{Upper, add_scaled, add_to};
use crate::pass::{Basis, Hessian, Thresholds};
use crate::runtime::memory;

/// A sum of cross-products this small beside its addends is rounding error.
const CANCELLED: f64 = 1e-12;

#[derive(Debug, Clone)]
pub(crate) struct Factorisation {
    /// Of the equations' coefficients.
    core: Cholesky,
    /// The directions that replace some of those.
    directions: BTreeMap<usize, Vec<f64>>,
    /// The thresholds' own block, and how each threshold follows each coefficient.
    thresholds: Option<(Tridiagonal, Vec<f64>)>,
    /// The estimated positions that have no information of their own. Solves hold them at 0.
    pub lost: Vec<usize>,
}

/// One pair's part of the information: a quadratic form in the difference of two equations.
struct Block {
    pair: (usize, Option<usize>),
    matrix: Vec<f64>,
    /// The diagonal, before any thresholds were eliminated.
    sizes: Vec<f64>,
}

impl From<Cholesky> for Factorisation {
    fn from(core: Cholesky) -> Self {
        Self { lost: core.vanished.clone(), core, directions: BTreeMap::new(), thresholds: None }
    }
}

impl Factorisation {
    /// For the estimated positions. `noise` is, for each working column, a sum of squares that
    /// counts as none.
    pub fn new(
        hessian: &Hessian,
        at: &Position,
        noise: Option<&[f64]>,
        threads: Option<usize>,
    ) -> Result<Self> {
        let (width, size) = (at.basis.width(), at.first_extra());
        let (mut free, extras): (Vec<usize>, _) = at.estimated().iter().partition(|&&j| j < size);
        memory::require::<f64>(hessian.grams.len() * width * width)?;
        let blocks = at.basis.family.pairs().zip(&hessian.grams).map(|(pair, gram)| {
            let matrix = gram.to_matrix(&at.basis);
            Block { pair, sizes: matrix.iter().copied().step_by(width + 1).collect(), matrix }
        });
        let mut blocks: Vec<Block> = blocks.collect();
        let sums = hessian.thresholds.as_ref();
        let thresholds =
            sums.map(|sums| eliminate(sums, at, &extras, &mut blocks[0])).transpose()?;
        let mut lost = extras;
        lost.retain(|j| thresholds.iter().any(|(own, _)| own.inverse_pivots[j - size] == 0.0));

        let (mut matrix, mut floors) = assemble(&blocks, size)?;
        let noise_of = |position: usize| noise.map_or(0.0, |noise| noise[position % width]);
        (0..size).for_each(|position| floors[position] += noise_of(position));
        let mut directions = BTreeMap::new();
        for _ in 0..MOST_ROUNDS {
            let is_lost = |&j: &usize| matrix[j * (size + 1)] <= floors[j].max(1e-290);
            lost.extend(free.extract_if(.., |position| is_lost(position)));
            let changes = Diagonal { noise: Some(&floors), ..Diagonal::default() };
            let core =
                Cholesky::of(&Upper { values: &matrix, width: size }, &free, changes, threads)?;
            if core.is_sound() {
                // A lost position comes after those that it depends on.
                lost.sort_unstable_by_key(|&position| (position < size, position));
                return Ok(Self { core, directions, thresholds, lost });
            }
            let residuals = core.regressions(false).map(|(position, mut regression)| {
                regression.iter_mut().for_each(|value| *value = -*value);
                regression[position] = 1.0;
                undo_replacements(&directions, &mut regression, 1);
                (position, regression)
            });
            let residuals: Vec<_> = residuals.collect();
            directions.extend(residuals.iter().cloned());
            for (position, direction) in residuals {
                let (mut row, addends) = product(&blocks, &direction);
                apply_replacements(&directions, &mut row);
                let rounding = direction.iter().enumerate().map(|(j, d)| d * d * noise_of(j));
                floors[position] = CANCELLED * addends + rounding.sum::<f64>();
                for (j, value) in row.into_iter().enumerate() {
                    matrix[j.min(position) * size + j.max(position)] = value;
                }
            }
        }
        Err(too_collinear())
    }

    /// The inverse information times a flat vector.
    pub fn solve(&self, vector: &[f64]) -> Vec<f64> {
        let count = self.thresholds.as_ref().map_or(0, |(own, _)| own.carries.len());
        let (pulls, of_thresholds) = vector.split_at(vector.len() - count);
        let mut pulls = pulls.to_vec();
        for (follows, &pull) in self.followers().zip(of_thresholds) {
            add_scaled(&mut pulls, pull, follows);
        }
        apply_replacements(&self.directions, &mut pulls);
        let mut solution = self.core.solve(&pulls);
        undo_replacements(&self.directions, &mut solution, 1);
        let mut own = of_thresholds.to_vec();
        self.thresholds.iter().for_each(|(block, _)| block.solve(&mut own, 1));
        own.iter_mut().zip(self.followers()).for_each(|(own, by)| *own += dot(by, &solution));
        solution.extend(own);
        solution
    }

    /// For each threshold, how far it goes when each coefficient moves by 1.
    fn followers(&self) -> impl Iterator<Item = &[f64]> {
        let each = self.thresholds.iter();
        each.flat_map(|(own, follows)| follows.chunks_exact(follows.len() / own.carries.len()))
    }

    /// The direction that has no information, in which a lost position moves by 1.
    pub fn null_direction(&self, position: usize, at: &Position) -> Vec<f64> {
        let replaced = self.directions.get(&position).cloned();
        let mut direction = replaced.unwrap_or_else(|| vec![0.0; at.first_extra()]);
        direction.get_mut(position).into_iter().for_each(|own| *own = 1.0);
        let thresholds: Vec<f64> = self.followers().map(|by| dot(by, &direction)).collect();
        direction.extend(thresholds);
        direction[position] = 1.0;
        direction
    }

    /// The thresholds' own block of the information.
    pub fn thresholds(&self) -> Option<&Tridiagonal> {
        self.thresholds.as_ref().map(|(own, _)| own)
    }

    pub fn rank(&self) -> usize {
        self.core.rank() + self.thresholds().map_or(0, |own| own.free().count())
    }

    /// The least that any coefficient adds to the information of those before it.
    pub fn least_information(&self) -> f64 {
        let inverse_pivots = self.thresholds().into_iter().flat_map(|own| &own.inverse_pivots);
        let least = if self.lost.is_empty() { self.core.least_information() } else { 0.0 };
        inverse_pivots.fold(least, |least, inverse| least.min(1.0 / inverse))
    }

    /// `R` such that the inverse is `R R'`: [`Factorisation::rank`] numbers for each flat position.
    pub fn inverse_root(&self) -> Result<Vec<f64>> {
        let (partial, first) = self.partial_root()?;
        let Some((own, follows)) = &self.thresholds else { return Ok(partial) };
        let (count, rank) = (own.carries.len(), self.rank());
        let first_extra = follows.len() / count;
        let mut root = memory::zeros((first_extra + count) * rank)?;
        for (line, part) in root.chunks_mut(rank.max(1)).zip(partial.chunks(first.max(1))) {
            line[..first].copy_from_slice(part);
        }
        own.inverse_root(|k, column, value| {
            root[(first_extra + k) * rank + first + column] = value
        });
        Ok(root)
    }

    /// The first columns of [`Factorisation::inverse_root`], and their number. What they leave out
    /// is the inverse of [`Factorisation::thresholds`].
    pub fn partial_root(&self) -> Result<(Vec<f64>, usize)> {
        let (mut root, rank) = (self.core.inverse_root()?, self.core.rank());
        undo_replacements(&self.directions, &mut root, rank);
        if let Some((own, follows)) = &self.thresholds {
            let (count, size) = (own.carries.len(), follows.len() / own.carries.len());
            let mut below = memory::zeros(count * rank)?;
            matmul(
                MatMut::from_column_major_slice_mut(&mut below, rank, count),
                Accum::Replace,
                MatRef::from_column_major_slice(&root, rank, size),
                MatRef::from_column_major_slice(follows, size, count),
                1.0,
                Par::Seq,
            );
            root.extend(below);
        }
        Ok((root, rank))
    }

    /// For a binomial model: see [`Cholesky::inverse_root_by_slot`].
    pub fn inverse_root_by_slot(&self, basis: &Basis) -> Result<Mat<f64>> {
        self.core.inverse_root_by_slot(basis)
    }

    /// For a binomial model: see [`Cholesky::inverse_by_slot`].
    pub fn inverse_by_slot(&self, basis: &Basis) -> Result<Vec<f64>> {
        self.core.inverse_by_slot(basis)
    }
}

impl Solve for Factorisation {
    fn solve(&self, vector: &[f64]) -> Result<Vec<f64>> {
        Ok(Self::solve(self, vector))
    }
}

/// Factorises the block of the `free` thresholds, and turns the slopes' into its Schur complement.
fn eliminate(
    sums: &Thresholds,
    at: &Position,
    free: &[usize],
    slopes: &mut Block,
) -> Result<(Tridiagonal, Vec<f64>)> {
    let (basis, width, count) = (&at.basis, at.basis.width(), at.basis.family.extras());
    let mut is_free = vec![false; count];
    free.iter().for_each(|position| is_free[position - width] = true);
    let weights: Vec<f64> = (0..count).map(|k| sums.sum(k, basis.design_slot(0))).collect();
    let own = Tridiagonal::new(&weights, &sums.gaps[1..count], &is_free);

    let entry = |index: usize| sums.sum(index / width, basis.working_slot(index % width));
    let border = memory::collect((0..count * width).map(entry))?;
    let mut follows = memory::collect(border.iter().copied())?;
    own.solve(&mut follows, width);
    matmul(
        MatMut::from_column_major_slice_mut(&mut slopes.matrix, width, width),
        Accum::Add,
        MatRef::from_column_major_slice(&border, width, count),
        MatRef::from_row_major_slice(&follows, count, width),
        -1.0,
        Par::Seq,
    );
    Ok((own, follows))
}

/// The whole matrix, of which the upper triangle is right, and each diagonal entry's rounding error.
fn assemble(blocks: &[Block], size: usize) -> Result<(Vec<f64>, Vec<f64>)> {
    let (mut matrix, mut floors) = (memory::zeros(size * size)?, vec![0.0; size]);
    for Block { pair: (a, b), matrix: block, sizes } in blocks {
        let width = sizes.len();
        let mut add = |top: usize, left: usize, sign: f64| {
            for (i, line) in block.chunks_exact(width.max(1)).enumerate() {
                add_scaled(&mut matrix[(top * width + i) * size + left * width..], sign, line);
            }
        };
        for equation in [Some(*a), *b].into_iter().flatten() {
            add(equation, equation, 1.0);
            add_scaled(&mut floors[equation * width..], CANCELLED, sizes);
        }
        b.iter().for_each(|&b| add(b, *a, -1.0));
    }
    Ok((matrix, floors))
}

/// The information times a direction, and the size of the addends in its quadratic form.
fn product(blocks: &[Block], direction: &[f64]) -> (Vec<f64>, f64) {
    let (mut product, mut addends) = (vec![0.0; direction.len()], 0.0);
    for Block { pair: (a, b), matrix, sizes } in blocks {
        let (width, mut image) = (sizes.len(), vec![0.0; sizes.len()]);
        for (j, line) in matrix.chunks_exact(width).enumerate() {
            let difference = direction[a * width + j] - b.map_or(0.0, |b| direction[b * width + j]);
            if difference != 0.0 {
                add_scaled(&mut image, difference, line);
                addends += difference * difference * sizes[j];
            }
        }
        add_to(&mut product[a * width..], &image);
        b.iter().for_each(|b| add_scaled(&mut product[b * width..], -1.0, &image));
    }
    (product, addends)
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
