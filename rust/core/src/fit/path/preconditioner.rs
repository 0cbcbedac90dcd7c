//! An approximate inverse of a ridge's Hessian.
//!
//! If every row's Hessian were a multiple of one matrix `M`, the whole would be the Kronecker
//! product of `M` and `G = X' T X`, where `T` holds the rows' traces. In the eigenvectors of `M`
//! that falls into one system for each equation, with the matrix `eigenvalue · G + ridge`.

use faer::{MatRef, Side};

use super::penalty::Penalty;
use crate::linalg::cholesky::{Cholesky, Diagonal};
use crate::linalg::{Upper, add_scaled, dot};
use crate::pass::{Basis, Evaluation, Moments, Rows, Second, gather_moments};
use crate::runtime::memory;
use crate::runtime::pool::Workers;
use crate::{Error, Result};

/// This share of the diagonal is added to it, so that dependent columns leave it invertible.
const JITTER: f64 = 1e-10;
/// The classes' coefficients can all move together, so `M` has an eigenvalue of 0.
const LEAST_EIGENVALUE: f64 = 1e-6;

/// `G` scaled to a unit diagonal. It changes slowly, and so serves for many steps.
pub(super) struct Correlations(Vec<f64>);

impl Correlations {
    pub fn new(rows: &mut Rows, basis: &Basis, at: &Evaluation) -> Result<Self> {
        let sum = at.with(Second::Traces).run(rows, basis)?;
        memory::require::<f64>(basis.width().pow(2))?;
        let (mut values, width) = (sum.grams[0].to_matrix(basis), basis.width());
        let scales: Vec<f64> =
            values.iter().step_by(width + 1).map(|g| g.max(1e-300).sqrt().recip()).collect();
        for (i, row) in values.chunks_exact_mut(width).enumerate() {
            row.iter_mut()
                .zip(&scales)
                .for_each(|(value, scale)| *value = *value * scales[i] * scale);
            row[i] = 1.0;
        }
        Ok(Self(values))
    }

    fn factorise(
        &self,
        diagonal: &[f64],
        ridge: &Penalty,
        threads: Option<usize>,
    ) -> Result<Factor> {
        let used: Vec<usize> = (0..diagonal.len()).filter(|&j| !ridge.0[j].is_fixed()).collect();
        let ridge: Vec<f64> = relative_ridge(diagonal, ridge).collect();
        let changes = Diagonal { ridge: Some(&ridge), lenient: true, ..Diagonal::default() };
        let matrix = Upper { values: &self.0, width: ridge.len() };
        let cholesky = Cholesky::of(&matrix, &used, changes, threads)?;
        Ok(Factor(cholesky, ridge.iter().map(|own| 1.0 + own).collect()))
    }
}

/// Each column's ridge, as a share of its entry of the diagonal.
fn relative_ridge(diagonal: &[f64], penalty: &Penalty) -> impl Iterator<Item = f64> {
    diagonal.iter().zip(&penalty.0).map(|(own, term)| (term.l2 / own).clamp(JITTER, 1e300))
}

pub(super) struct Preconditioner {
    /// The diagonals of `G` and of `M`.
    by_column: Vec<f64>,
    by_equation: Vec<f64>,
    /// Each eigenvector of `M`, and its system.
    systems: Vec<(Vec<f64>, System)>,
}

enum System {
    /// Takes the columns to be uncorrelated once they are centred on their `means`.
    Centred { inverses: Vec<f64>, means: Vec<f64> },
    /// The factor is that of the matrix divided on both sides by `roots`.
    Correlated { factor: Box<Factor>, roots: Vec<f64> },
}

/// The factor of the correlations plus a ridge, and that matrix's diagonal.
struct Factor(Cholesky, Vec<f64>);

impl Preconditioner {
    /// Any factors that `earlier` has are rescaled to the new diagonal, and not made again.
    pub fn new(
        Moments { by_slot, row_hessians }: &Moments,
        basis: &Basis,
        correlations: Option<&Correlations>,
        penalty: &Penalty,
        earlier: Option<Self>,
        threads: Option<usize>,
    ) -> Result<Self> {
        let [sums, squares] = gather_moments(basis, by_slot);
        let by_column: Vec<f64> = squares.iter().map(|square| square.max(1e-300)).collect();
        if !by_column.iter().all(|square| square.is_finite()) {
            return Err(Error::Data("a predictor is too large to square: rescale it".into()));
        }
        let count = row_hessians.len().isqrt();
        let trace = row_hessians.iter().step_by(count + 1).sum::<f64>().max(1e-300);
        let eigen = MatRef::from_column_major_slice(row_hessians, count, count)
            .self_adjoint_eigen(Side::Lower)
            .map_err(|_| Error::NotFinite)?;
        let with_ones = basis.layout().has_intercept().then_some(sums);
        let threads_of_each = if count > 1 { Some(1) } else { threads };
        let mut earlier = earlier.into_iter().flat_map(|own| own.systems);
        let earlier = Vec::from_iter((0..count).map(|k| (k, earlier.next())));
        let system = |(k, earlier): (usize, Option<(_, System)>)| {
            let eigenvalue = (eigen.S()[k] / trace).max(LEAST_EIGENVALUE);
            let diagonal = by_column.iter().map(|square| eigenvalue * square).collect();
            let system = match (earlier, correlations) {
                (Some((_, System::Correlated { factor, .. })), _) => {
                    System::correlated(diagonal, factor, penalty)
                }
                (_, Some(of)) => {
                    let factor = of.factorise(&diagonal, penalty, threads_of_each)?;
                    System::correlated(diagonal, Box::new(factor), penalty)
                }
                _ => System::centred(diagonal, with_ones.as_deref(), eigenvalue, penalty),
            };
            Ok((eigen.U().col(k).iter().copied().collect(), system))
        };
        let systems = Workers::new(threads).map(earlier.into_iter(), system)?;
        let by_equation = row_hessians.iter().step_by(count + 1).map(|m| m / trace).collect();
        Ok(Self { by_column, by_equation, systems })
    }

    /// The approximate inverse times a vector. It is 0 for the columns that are left out.
    pub fn times(&self, vector: &[f64]) -> Vec<f64> {
        if let [(_, system)] = &self.systems[..] {
            return system.solve(vector.to_vec());
        }
        let (width, mut solution) = (self.by_column.len(), vec![0.0; vector.len()]);
        for (eigenvector, system) in &self.systems {
            let mut part = vec![0.0; width];
            vector.chunks(width).zip(eigenvector).for_each(|(v, &q)| add_scaled(&mut part, q, v));
            let part = system.solve(part);
            solution
                .chunks_mut(width)
                .zip(eigenvector)
                .for_each(|(to, &q)| add_scaled(to, q, &part));
        }
        solution
    }

    pub fn hessian_diagonal(&self, position: usize) -> f64 {
        let width = self.by_column.len();
        self.by_equation[position / width] * self.by_column[position % width]
    }
}

impl System {
    fn centred(
        diagonal: Vec<f64>,
        with_ones: Option<&[f64]>,
        eigenvalue: f64,
        penalty: &Penalty,
    ) -> Self {
        let (mut means, pivot) = (vec![0.0; diagonal.len()], diagonal[0] + penalty.0[0].l2);
        if let Some(with_ones) = with_ones.filter(|_| !penalty.0[0].is_fixed()) {
            add_scaled(&mut means[1..], eigenvalue / pivot, &with_ones[1..]);
        }
        let inverses = diagonal.iter().zip(&means).zip(&penalty.0).map(|((own, mean), term)| {
            let centred = (own - mean * mean * pivot).max(JITTER * own);
            if term.is_fixed() { 0.0 } else { 1.0 / (centred + term.l2) }
        });
        Self::Centred { inverses: inverses.collect(), means }
    }

    fn correlated(diagonal: Vec<f64>, factor: Box<Factor>, penalty: &Penalty) -> Self {
        let each = diagonal.iter().zip(relative_ridge(&diagonal, penalty)).zip(&factor.1);
        let roots = each.map(|((own, ridge), then)| (own * ((1.0 + ridge) / then)).sqrt());
        Self::Correlated { roots: roots.collect(), factor }
    }

    fn solve(&self, mut vector: Vec<f64>) -> Vec<f64> {
        match self {
            Self::Centred { inverses, means } => {
                let first = vector[0];
                for ((value, mean), inverse) in vector.iter_mut().zip(means).zip(inverses) {
                    *value = (*value - mean * first) * inverse;
                }
                vector[0] -= dot(&vector, means);
                vector
            }
            Self::Correlated { factor, roots } => {
                let divide = |values: &[f64]| {
                    values.iter().zip(roots).map(|(v, root)| v / root).collect::<Vec<f64>>()
                };
                divide(&factor.0.solve(&divide(&vector)))
            }
        }
    }
}
