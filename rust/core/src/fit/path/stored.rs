//! A Hessian that is stored whole, and corrected between refreshes.

use faer::Mat;

use super::surface::Lines;
use crate::fit::curvature::dot;
use crate::{Result, vectorized};

/// A whole symmetric matrix. Its images are its products.
pub(super) struct Stored {
    pub values: Vec<f64>,
    pub width: usize,
}

impl Stored {
    pub fn row(&self, column: usize) -> &[f64] {
        &self.values[column * self.width..][..self.width]
    }

    /// The BFGS update, by which the matrix maps this step to the fall in the gradient it caused.
    pub fn learn(&mut self, step: &[f64], fall: &[f64]) {
        let expected: Vec<f64> = (0..self.width).map(|j| dot(self.row(j), step)).collect();
        let (before, after) = (dot(step, &expected), dot(step, fall));
        // Anything further from what was expected is rounding, or calls for a new Hessian.
        if !(before > 0.0 && (0.2..5.0).contains(&(after / before))) {
            return;
        }
        vectorized!(for (j, line) in self.values.chunks_exact_mut(self.width).enumerate() {
            let (gained, lost) = (fall[j] / after, expected[j] / before);
            for ((value, fall), expected) in line.iter_mut().zip(fall).zip(&expected) {
                *value += gained * fall - lost * expected;
            }
        });
    }
}

impl Lines for Stored {
    fn image(&self, columns: &[usize], values: &[f64]) -> Result<Vec<f64>> {
        let mut image = vec![0.0; self.width];
        for (&column, &value) in columns.iter().zip(values).filter(|(_, value)| **value != 0.0) {
            self.add(column, value, &mut image);
        }
        Ok(image)
    }

    fn add(&self, column: usize, amount: f64, image: &mut [f64]) {
        vectorized!(for (to, value) in image.iter_mut().zip(self.row(column)) {
            *to += amount * value;
        });
    }

    fn read(&self, column: usize, image: &[f64]) -> f64 {
        image[column]
    }

    fn square(&self, columns: &[usize], values: &[f64], image: &[f64]) -> f64 {
        columns.iter().zip(values).map(|(&j, value)| value * image[j]).sum()
    }

    fn block(&self, columns: &[usize]) -> Result<Mat<f64>> {
        Ok(Mat::from_fn(columns.len(), columns.len(), |i, j| self.row(columns[j])[columns[i]]))
    }

    fn suits_updates(&self, _: &[usize]) -> bool {
        true
    }
}
