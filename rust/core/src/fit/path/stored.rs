//! The loss of a design with few columns for its rows, whose whole Hessian one pass can sum.

use faer::Mat;

use super::active_set::Kept;
use super::loss::{Loss, Proposal, Subproblem};
use super::quadratic::{self, Costs, Hessian};
use crate::family::predictors::Damping;
use crate::linalg::{add_scaled, dot};
use crate::pass::{Basis, Evaluation, Reading, Rows, Second, gather, pairs};
use crate::runtime::chunks::{Chunks, split};
use crate::runtime::memory;
use crate::runtime::pool::Workers;
use crate::{Result, vectorized};

/// A Hessian that takes as long as this many passes is kept even far from the minimum.
const DEAR_HESSIAN: f64 = 8.0;
/// Along a step with less than this share of the diagonal's curvature, a correction would magnify
/// the matrix's rounding until it was no longer positive.
const LEAST_CORRECTED: f64 = 1e-5;

/// A symmetric matrix, with both its triangles.
#[derive(Default)]
struct Matrix {
    values: Vec<f64>,
    width: usize,
}

impl Matrix {
    fn zeros(width: usize) -> Result<Self> {
        Ok(Self { values: memory::zeros(width * width)?, width })
    }

    #[inline(always)]
    fn row(&self, at: usize) -> &[f64] {
        &self.values[at * self.width..][..self.width]
    }

    /// Corrects the matrix so that it takes `step` to `fall`. This is the BFGS update of the
    /// matrix itself, which coordinate descent needs, rather than of its inverse.
    fn correct(&mut self, step: &[f64], fall: &[f64]) {
        let image: Vec<f64> = (0..self.width).map(|at| dot(self.row(at), step)).collect();
        let (predicted, found) = (dot(&image, step), dot(fall, step));
        let uncancelled: f64 =
            step.iter().enumerate().map(|(at, d)| self.row(at)[at] * d * d).sum();
        let has_digits = predicted > LEAST_CORRECTED * uncancelled;
        if has_digits && found > 0.1 * predicted && predicted > 0.1 * found {
            for (at, row) in self.values.chunks_exact_mut(self.width).enumerate() {
                let (gained, lost) = (fall[at] / found, image[at] / predicted);
                vectorized!(for ((entry, fall), image) in row.iter_mut().zip(fall).zip(&image) {
                    *entry += gained * fall - lost * image;
                });
            }
        }
    }
}

/// A working set's part of the matrix. An image is the product with all of the matrix's rows.
struct Part<'a> {
    matrix: &'a Matrix,
    working: &'a [usize],
}

impl Hessian for Part<'_> {
    const IS_MATRIX: bool = true;

    fn zero(&self) -> Vec<f64> {
        vec![0.0; self.matrix.width]
    }

    fn add(&self, at: usize, amount: f64, image: &mut [f64]) {
        vectorized!(add_scaled(image, amount, self.matrix.row(self.working[at])));
    }

    fn image(&self, members: &[usize], amounts: &[f64], workers: &Workers) -> Vec<f64> {
        let mut image = self.zero();
        let chunks = Chunks::even(image.len(), members.len() as f64 / 2.0).one_each(workers);
        let runs = split(&mut image, chunks.ranges().map(|own| own.len()));
        workers.map_all(chunks.ranges().zip(runs), |(own, run)| {
            vectorized!(for (&at, &amount) in members.iter().zip(amounts) {
                add_scaled(run, amount, &self.matrix.row(self.working[at])[own.clone()]);
            })
        });
        image
    }

    fn read(&self, at: usize, image: &[f64]) -> f64 {
        image[self.working[at]]
    }

    fn diagonal(&self, at: usize) -> f64 {
        self.read(at, self.matrix.row(self.working[at]))
    }

    fn square(&self, vector: &[f64], image: &[f64]) -> f64 {
        vector.iter().enumerate().map(|(at, value)| value * self.read(at, image)).sum()
    }

    fn block(&self, members: &[usize], workers: &Workers) -> Result<Mat<f64>> {
        let mut block = workers.matrix(members.len(), members.len())?;
        for (j, &own) in members.iter().enumerate() {
            let row = self.matrix.row(self.working[own]);
            let below = block.col_as_slice_mut(j)[j..].iter_mut().zip(&members[j..]);
            below.for_each(|(entry, &other)| *entry = self.read(other, row));
        }
        Ok(block)
    }

    fn costs(&self, members: &[usize]) -> Costs {
        let product = members.len() * (6 + self.matrix.width / 4);
        Costs { image: product, reading: members.len(), block: 0, is_sparse: false }
    }
}

pub(super) struct ByHessian<'s, 'p> {
    rows: &'s mut Rows<'p>,
    basis: &'s Basis,
    reading: Reading,
    coefficients: Vec<f64>,
    score: Vec<f64>,
    hessian: Matrix,
    kept: Kept,
    /// How many passes without the Hessian take as long as one with it.
    hessian_cost: f64,
    /// Whether the next evaluation must take the Hessian anew, rather than correct it.
    is_stale: bool,
    was_damped: bool,
    last_length: f64,
}

impl<'s, 'p> ByHessian<'s, 'p> {
    pub fn new(rows: &'s mut Rows<'p>, basis: &'s Basis, reading: Reading) -> Self {
        let grams = (reading.predictors.count() + 1) as f64 / 2.0;
        Self {
            hessian_cost: 1.0 + 2.0 * grams * (rows.hessian_cost(basis) - 1.0),
            rows,
            basis,
            reading,
            coefficients: vec![],
            score: vec![],
            hessian: Matrix::default(),
            kept: Kept::default(),
            is_stale: true,
            was_damped: false,
            last_length: f64::INFINITY,
        }
    }
}

impl Loss for ByHessian<'_, '_> {
    fn evaluate(&mut self, coefficients: &[f64], damping: Damping) -> Result<f64> {
        let (basis, is_damped) = (self.basis, damping != Damping::NONE);
        // Damping overstates the curvature, so a damped Hessian must not judge the last steps.
        let is_overstated = self.was_damped && !(is_damped && self.hessian_cost > DEAR_HESSIAN);
        let is_stale = std::mem::replace(&mut self.is_stale, true) || is_overstated;
        let second = if is_stale { Second::Hessian } else { Second::Nothing };
        let pass = Evaluation::new(&self.reading, basis, coefficients, damping, second);
        let sum = pass.run(self.rows, basis)?;
        let mut step = std::mem::replace(&mut self.coefficients, coefficients.to_vec());
        let mut fall = std::mem::replace(&mut self.score, gather(basis, &sum.score));
        if !is_stale {
            step.iter_mut().zip(coefficients).for_each(|(from, to)| *from = to - *from);
            add_scaled(&mut fall, -1.0, &self.score);
            self.hessian.correct(&step, &fall);
            return Ok(sum.loss);
        }
        let (width, size) = (basis.width(), coefficients.len());
        (self.hessian, self.was_damped) = (Matrix::zeros(size)?, is_damped);
        for (gram, (k, l)) in sum.grams.iter().zip(pairs(size / width)) {
            memory::require::<f64>(width * width)?;
            for (i, row) in gram.to_matrix(basis).chunks_exact(width).enumerate() {
                for (k, l) in [(k, l), (l, k)] {
                    let first = (k * width + i) * size + l * width;
                    self.hessian.values[first..][..width].copy_from_slice(row);
                }
            }
        }
        Ok(sum.loss)
    }

    fn score(&mut self, _: Option<&[usize]>, _: bool, score: &mut [f64]) -> Result<bool> {
        score.copy_from_slice(&self.score);
        Ok(true)
    }

    fn solve(&mut self, problem: &Subproblem) -> Result<Proposal> {
        let part = Part { matrix: &self.hessian, working: problem.working };
        let workers = Workers::new(self.rows.threads());
        let (proposal, _) = quadratic::minimise(&part, problem, &mut self.kept, &workers)?;

        // The Hessian is kept while steps are short and shrink quickly, the more so if it is dear.
        let each = problem.working.iter().zip(&proposal.values);
        let step: Vec<f64> = each.map(|(&at, to)| to - problem.origin[at]).collect();
        let image = part.image(&Vec::from_iter(0..step.len()), &step, &workers);
        let square = part.square(&step, &image);
        let (length, cost) = ((square / problem.objective).sqrt(), self.hessian_cost);
        let rate = length / std::mem::replace(&mut self.last_length, length);
        let is_slow = rate > (0.01 * cost * cost).min(0.5) && rate < 10.0;
        let is_far = length > 0.01 * cost && cost <= DEAR_HESSIAN;
        self.is_stale = cost < 1.5 || is_slow || is_far || problem.is_volatile(&proposal);
        Ok(proposal)
    }

    fn is_exact(&self) -> bool {
        true
    }
}
