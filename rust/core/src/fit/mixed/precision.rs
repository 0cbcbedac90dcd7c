//! The precision H of a part's random effects given its rows.
//!
//! Once each slab has [eliminated](super::elimination) its own effects, what remains is the dense
//! Schur complement of the later groupings' effects.

use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::{Mat, MatMut, Par};

use super::elimination::Elimination;
use super::lines::Line;
use super::slab::{PenalisedLoss, Predictor, Slab};
use super::structure::Structure;
use crate::Result;
use crate::linalg::{add_to, triangle};
use crate::runtime::chunks::{Chunks, Cost};
use crate::runtime::pool::Workers;

pub struct Precision {
    pub slabs: Vec<Elimination>,
    /// The lower Cholesky factor of the Schur complement.
    later_factor: Mat<f64>,
    pub log_determinant: f64,
}

impl Precision {
    pub fn new(
        slabs: &[Slab],
        predictors: &[Predictor],
        at: &[PenalisedLoss],
        workers: &Workers,
    ) -> Result<Self> {
        let rows = |k: usize| (&slabs[k].structure, &predictors[k].design, &at[k].curvatures);
        let eliminated = workers
            .map_all((0..slabs.len()).map(rows), |(structure, design, weights)| {
                Elimination::new(structure, design, weights)
            });
        let size = slabs[0].structure.later_count;
        let mut schur = workers.matrix(size, size)?;
        if size > 0 {
            let mut diagonal = vec![1.0; size];
            for (k, own) in eliminated.iter().enumerate() {
                let (structure, design, weights) = rows(k);
                add_to(&mut diagonal, &own.later_diagonal);
                add_crossings(structure, design, weights, &mut schur);
            }
            diagonal.iter().enumerate().for_each(|(j, &value)| schur[(j, j)] = value);
            subtract_eliminated(slabs, &eliminated, &mut schur, workers)?;
            triangle::factorise(schur.as_mut(), Mat::new().as_ref(), 0.0, workers)?;
        }
        let later = (0..size).map(|j| 2.0 * schur[(j, j)].ln());
        let log_determinant = eliminated.iter().map(|own| own.log_determinant).chain(later).sum();
        Ok(Self { slabs: eliminated, later_factor: schur, log_determinant })
    }

    /// H⁻¹ times a gradient, of which `share` gives each slab's, as effects for each slab.
    pub fn solve<'v>(
        &self,
        slabs: &[Slab],
        share: impl Fn(usize) -> &'v [f64] + Sync,
        workers: &Workers,
    ) -> Vec<Vec<f64>> {
        let each = || self.slabs.iter().zip(slabs.iter().map(|slab| &slab.structure));
        let mut solutions = workers
            .map_all(each().enumerate(), |(k, (own, structure))| own.forward(structure, share(k)));
        let size = self.later_factor.nrows();
        if size > 0 {
            let mut later = vec![0.0; size];
            solutions.iter().for_each(|own| add_to(&mut later, &own[own.len() - size..]));
            let mut column = MatMut::from_column_major_slice_mut(&mut later, size, 1);
            solve_lower_triangular_in_place(self.later_factor.as_ref(), column.as_mut(), Par::Seq);
            solve_upper_triangular_in_place(self.later_factor.transpose(), column, Par::Seq);
            workers.map_all(each().zip(&mut solutions), |((own, structure), solution)| {
                own.backward(structure, solution, &later);
            });
        }
        solutions
    }

    /// The entries of H⁻¹ among the later effects.
    pub fn later_covariance(&self, workers: &Workers) -> Result<Mat<f64>> {
        triangle::invert_product(self.later_factor.as_ref(), workers)
    }
}

/// Adds the rows' share of H between different later columns, below the diagonal.
fn add_crossings(structure: &Structure, design: &[Line], weights: &[f64], to: &mut Mat<f64>) {
    let columns = structure.later_columns.iter().zip(&design[structure.width..]);
    for (c, (column, line)) in columns.clone().enumerate() {
        for (other, other_line) in columns.clone().skip(c + 1) {
            for (row, (&j, &i)) in column.effects.iter().zip(&other.effects).enumerate() {
                to[(i as usize, j as usize)] += line[row] * other_line[row] * weights[row];
            }
        }
    }
}

fn subtract_eliminated(
    slabs: &[Slab],
    eliminated: &[Elimination],
    schur: &mut Mat<f64>,
    workers: &Workers,
) -> Result<()> {
    let cycles = slabs.iter().map(|slab| slab.structure.pairs_of_cells as f64).sum();
    // Each job owns some columns, so an entry's sum has the same order however many there are.
    let most = if workers.count() > 1 { 4 * workers.count() } else { 1 };
    let jobs = Chunks::new(schur.ncols(), Cost { cycles, ..Cost::default() }).count().min(most);
    let width = schur.ncols().div_ceil(jobs);
    workers.map(triangle::strips(schur.as_mut(), width).into_iter(), |(first, mut strip)| {
        for (own, slab) in eliminated.iter().zip(slabs) {
            own.subtract_from(&slab.structure, first, strip.as_mut());
        }
        Ok(())
    })?;
    Ok(())
}
