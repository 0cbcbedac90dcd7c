//! The `L D L'` factor of a tridiagonal matrix, in time linear in its size.

use super::{UNDERFLOW, add_scaled};

/// Of the matrix whose quadratic form is Σ own[k] x[k]² + Σ links[k] (x[k] − x[k + 1])².
#[derive(Debug, Clone, Default)]
pub(crate) struct Tridiagonal {
    /// The inverse of each pivot, or 0 where the entry is held.
    pub inverse_pivots: Vec<f64>,
    /// Minus the entries of `L` below its diagonal.
    pub carries: Vec<f64>,
}

impl Tridiagonal {
    /// Solves hold at 0 the entries that are not free, and those that have no pivot.
    ///
    /// Each pivot is built up from its parts. The usual recurrence subtracts, and loses `own` when
    /// the links are far larger.
    pub fn new(own: &[f64], links: &[f64], is_free: &[bool]) -> Self {
        let (mut inverse_pivots, mut carries) = (vec![0.0; own.len()], vec![0.0; own.len()]);
        let mut from_earlier = 0.0;
        for k in 0..own.len() {
            let (rest, link) = (own[k] + from_earlier, links.get(k).copied().unwrap_or(0.0));
            from_earlier = link;
            if is_free[k] && rest + link > UNDERFLOW {
                inverse_pivots[k] = 1.0 / (rest + link);
                carries[k] = link * inverse_pivots[k];
                from_earlier = rest * carries[k];
            }
        }
        Self { inverse_pivots, carries }
    }

    /// Multiplies by the inverse a matrix that has `width` numbers for each entry.
    pub fn solve(&self, matrix: &mut [f64], width: usize) {
        let size = self.carries.len();
        for k in 0..size {
            let (own, later) = matrix[k * width..].split_at_mut(width);
            add_scaled(later, self.carries[k], own);
            own.iter_mut().for_each(|value| *value *= self.inverse_pivots[k]);
        }
        for k in (0..size).rev() {
            let (own, later) = matrix[k * width..].split_at_mut(width);
            add_scaled(own, self.carries[k], later);
        }
    }

    /// The diagonal of the inverse.
    pub fn variances(&self) -> Vec<f64> {
        let (mut variances, mut next) = (self.inverse_pivots.clone(), 0.0);
        for (variance, carry) in variances.iter_mut().zip(&self.carries).rev() {
            *variance += carry * carry * next;
            next = *variance;
        }
        variances
    }

    /// The entries that are not held.
    pub fn free(&self) -> impl Iterator<Item = usize> {
        (0..self.carries.len()).filter(|&k| self.inverse_pivots[k] > 0.0)
    }

    /// Calls `visit(row, column, value)` for the entries of `R`, where the inverse is `R R'`.
    pub fn inverse_root(&self, mut visit: impl FnMut(usize, usize, f64)) {
        for (column, last) in self.free().enumerate() {
            let mut value = self.inverse_pivots[last].sqrt();
            visit(last, column, value);
            for row in (0..last).rev() {
                value *= self.carries[row];
                // Subnormal numbers would slow every product that the root takes part in.
                if value.abs() < 1e-100 * self.inverse_pivots[last].sqrt() {
                    break;
                }
                visit(row, column, value);
            }
        }
    }
}
