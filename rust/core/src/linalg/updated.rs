//! A Cholesky factor that columns can join and leave, each for about the cost of a solve.

use faer::{Mat, MatMut};

use super::{add_scaled, dot, triangle};
use crate::runtime::memory;
use crate::runtime::pool::Workers;
use crate::{Result, vectorized};

/// A column with no more than this left of its diagonal is ignored, and solves hold it at 0.
const LOST_PIVOT: f64 = 1e-12;

/// `L L'` for a matrix with a unit diagonal.
pub(crate) struct UpdatedCholesky {
    /// Each column of `L`, from the diagonal down.
    columns: Vec<Vec<f64>>,
}

impl UpdatedCholesky {
    /// Reads and overwrites the lower triangle.
    pub fn new(mut matrix: MatMut<f64>, workers: &Workers) -> Result<Self> {
        let size = matrix.nrows();
        triangle::factorise(matrix.as_mut(), Mat::new().as_ref(), LOST_PIVOT, workers)?;
        let column = |j| memory::collect((j..size).map(|i| matrix[(i, j)]));
        Ok(Self { columns: (0..size).map(column).collect::<Result<_>>()? })
    }

    /// Overwrites a vector with the inverse times it.
    pub fn solve(&self, vector: &mut [f64]) {
        self.forward(vector);
        for (at, column) in self.columns.iter().enumerate().rev() {
            vector[at] = (vector[at] - dot(&column[1..], &vector[at + 1..])) / column[0];
        }
    }

    fn forward(&self, vector: &mut [f64]) {
        vectorized!(for (at, column) in self.columns.iter().enumerate() {
            let value = vector[at] / column[0];
            vector[at] = value;
            add_scaled(&mut vector[at + 1..], -value, &column[1..]);
        })
    }

    /// Appends a column that has these entries with the others, if its pivot is above `least`.
    /// Returns whether it was.
    pub fn push(&mut self, mut entries: Vec<f64>, least: f64) -> bool {
        self.forward(&mut entries);
        let pivot = 1.0 - dot(&entries, &entries);
        if pivot > least {
            self.columns.iter_mut().zip(entries).for_each(|(column, entry)| column.push(entry));
            self.columns.push(vec![pivot.sqrt()]);
        }
        pivot > least
    }

    /// Takes out the column at this place, by Givens rotations of the later ones.
    pub fn remove(&mut self, place: usize) {
        let mut removed = self.columns.remove(place);
        let (earlier, later) = self.columns.split_at_mut(place);
        for (at, column) in earlier.iter_mut().enumerate() {
            column.remove(place - at);
        }
        vectorized!(for (at, column) in later.iter_mut().enumerate() {
            let removed = &mut removed[at + 1..];
            let length = (column[0] * column[0] + removed[0] * removed[0]).sqrt();
            let (cosine, sine) = (column[0] / length, removed[0] / length);
            for (a, b) in column.iter_mut().zip(removed) {
                (*a, *b) = (cosine * *a + sine * *b, cosine * *b - sine * *a);
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_solves_for_the_columns_that_remain_after_some_join_and_leave() {
        let entry = |i: usize, j: usize| 0.5f64.powi(i.abs_diff(j) as i32);
        let mut matrix = Mat::from_fn(5, 5, entry);
        let mut factor = UpdatedCholesky::new(matrix.as_mut(), &Workers::default()).unwrap();
        factor.remove(1);
        assert!(factor.push([0, 2, 3, 4].map(|j| entry(7, j)).into(), 1e-3));
        assert!(!factor.push([0, 2, 3, 4, 7].map(|j| entry(3, j)).into(), 1e-3));
        factor.remove(0);
        let left = [2, 3, 4, 7];
        let mut vector = left.map(|i| left.iter().map(|&j| entry(i, j) * j as f64).sum());
        factor.solve(&mut vector);
        assert!(vector.iter().zip(left).all(|(x, j)| (x - j as f64).abs() < 1e-12));
    }
}
