//! A Cholesky factor that columns can join and leave.

use faer::{Mat, Side};

use crate::fit::curvature::dot;
use crate::pass::add_scaled;
use crate::vectorized;

/// A newcomer that the others explain this well would make an outdated factor a poor guide.
const LEAST_PIVOT: f64 = 1e-3;

pub(super) struct Factor {
    pub columns: Vec<usize>,
    /// The lower triangle's columns, each from the diagonal down.
    lines: Vec<Vec<f64>>,
}

impl Factor {
    /// From the lower triangle of these columns' block.
    pub fn new(mut block: Mat<f64>, columns: &[usize]) -> Option<Self> {
        // Rounding can leave the matrix of dependent columns just short of positive.
        for damping in [1e-10, 1e-8, 1e-6, 0.0] {
            if let Ok(factor) = block.llt(Side::Lower) {
                let line = |(at, line): (usize, faer::ColRef<f64>)| {
                    line.iter().skip(at).copied().collect()
                };
                let lines = factor.L().col_iter().enumerate().map(line).collect();
                return Some(Self { columns: columns.to_vec(), lines });
            }
            (0..columns.len()).for_each(|at| block[(at, at)] *= 1.0 + damping);
        }
        None
    }

    pub fn solve(&self, mut vector: Vec<f64>) -> Vec<f64> {
        self.forward(&mut vector);
        for (at, line) in self.lines.iter().enumerate().rev() {
            vector[at] = (vector[at] - dot(&line[1..], &vector[at + 1..])) / line[0];
        }
        vector
    }

    fn forward(&self, vector: &mut [f64]) {
        vectorized!(for (at, line) in self.lines.iter().enumerate() {
            let value = vector[at] / line[0];
            vector[at] = value;
            add_scaled(&mut vector[at + 1..], -value, &line[1..]);
        })
    }

    /// Appends a column, given its products with the others and with itself, if that is safe.
    pub fn push(&mut self, column: usize, mut products: Vec<f64>, own: f64) -> bool {
        self.forward(&mut products);
        let pivot = own - dot(&products, &products);
        let is_safe = pivot > LEAST_PIVOT * own;
        if is_safe {
            self.lines.iter_mut().zip(products).for_each(|(line, value)| line.push(value));
            self.lines.push(vec![pivot.sqrt()]);
            self.columns.push(column);
        }
        is_safe
    }

    /// Takes out the column in this place, and rotates its line into the later ones.
    pub fn remove(&mut self, place: usize) {
        self.columns.remove(place);
        let mut spare = self.lines.remove(place);
        let (earlier, later) = self.lines.split_at_mut(place);
        for (at, line) in earlier.iter_mut().enumerate() {
            line.remove(place - at);
        }
        vectorized!(for (at, line) in later.iter_mut().enumerate() {
            let spare = &mut spare[at + 1..];
            let length = line[0].hypot(spare[0]);
            let (cosine, sine) = (line[0] / length, spare[0] / length);
            for (a, b) in line.iter_mut().zip(spare) {
                (*a, *b) = (cosine * *a + sine * *b, cosine * *b - sine * *a);
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_solves_for_the_columns_that_are_left_after_some_join_and_leave() {
        let entry = |i: usize, j: usize| 0.5f64.powi(i.abs_diff(j) as i32);
        let mut factor = Factor::new(Mat::from_fn(5, 5, entry), &[0, 1, 2, 3, 4]).unwrap();
        factor.remove(1);
        assert!(factor.push(7, factor.columns.iter().map(|&j| entry(7, j)).collect(), 1.0));
        assert!(!factor.push(8, factor.columns.iter().map(|&j| entry(3, j)).collect(), 1.0));
        factor.remove(0);
        assert_eq!(factor.columns, [2, 3, 4, 7]);
        let product = |&i: &usize| factor.columns.iter().map(|&j| entry(i, j) * j as f64).sum();
        let solution = factor.solve(factor.columns.iter().map(product).collect());
        assert!(solution.iter().zip(&factor.columns).all(|(x, &j)| (x - j as f64).abs() < 1e-12));
    }
}
