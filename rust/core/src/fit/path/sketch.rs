//! Dense columns in 16 bits each. A quarter of the reading shows that most of them stay at 0.

use std::array::from_fn;

use crate::linalg::simd::linear::PADDING;
use crate::vectorized;

const STEPS: f64 = i16::MAX as f64;
/// Single-precision sums run over this many rows, which keeps their rounding under a step.
const RUN: usize = 1024;

pub(super) struct Sketch {
    rows: usize,
    values: Vec<i16>,
    /// What a step is worth in each column.
    units: Vec<f64>,
}

/// A vector in single precision, whose largest entry is 1.
pub(super) struct Probe {
    values: Vec<f32>,
    unit: f64,
    /// The most that a column's rounding, and the sum's, add to a product, in steps.
    error: f64,
}

impl Probe {
    pub fn new(vector: &[f64]) -> Self {
        let unit = largest(vector).max(f64::MIN_POSITIVE);
        let values = vector.iter().map(|value| (value / unit) as f32).collect();
        Self { values, unit, error: vector.iter().map(|value| value.abs() / unit).sum() }
    }
}

impl Sketch {
    /// `columns` are finite, and each has `rows` numbers, with the padding.
    pub fn new(columns: &[f64], rows: usize) -> Self {
        let (mut values, mut units) = (vec![0; columns.len()], vec![]);
        for (to, column) in values.chunks_exact_mut(rows).zip(columns.chunks_exact(rows)) {
            let unit = (largest(column) / STEPS).max(f64::MIN_POSITIVE);
            let per_unit = 1.0 / unit;
            // Adding this leaves the nearest whole number in the low bits.
            let rounding = 1.5 * 2f64.powi(52);
            vectorized!(for (to, value) in to.iter_mut().zip(column) {
                *to = (value * per_unit + rounding).to_bits() as i16;
            });
            units.push(unit);
        }
        Self { rows, values, units }
    }

    /// At least the size of the column's product with the vector, and hardly more.
    pub fn bound(&self, column: usize, probe: &Probe) -> f64 {
        let values = &self.values[column * self.rows..][..self.rows];
        let mut total = 0.0;
        vectorized!(for (values, vector) in values.chunks(RUN).zip(probe.values.chunks(RUN)) {
            let mut sums = [0f32; PADDING];
            let pairs = values.as_chunks::<PADDING>().0.iter().zip(vector.as_chunks::<PADDING>().0);
            for (x, r) in pairs {
                sums = from_fn(|k| sums[k] + f32::from(x[k]) * r[k]);
            }
            let sums = std::hint::black_box(sums);
            let quarter = |k: usize| (sums[k] + sums[k + 8]) + (sums[k + 4] + sums[k + 12]);
            total += f64::from((quarter(0) + quarter(2)) + (quarter(1) + quarter(3)));
        });
        (total.abs() + probe.error) * probe.unit * self.units[column]
    }
}

/// Positive floats order as their bits do, and a maximum of integers vectorises.
fn largest(values: &[f64]) -> f64 {
    let bits = vectorized!(values.iter().fold(0, |most, x| most.max(x.abs().to_bits() as i64)));
    f64::from_bits(bits as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_is_just_above_the_product() {
        let rows = 3 * RUN + PADDING;
        let wave = |pace: f64| (0..rows).map(move |row| (row as f64 * pace).sin());
        let vector: Vec<f64> = wave(0.7).map(|value| 1e-60 * value).collect();
        let columns: Vec<f64> = [0.7, -0.7, 0.0, 1.9].into_iter().flat_map(wave).collect();
        let (sketch, probe) = (Sketch::new(&columns, rows), Probe::new(&vector));
        for (index, column) in columns.chunks(rows).enumerate() {
            let exact = column.iter().zip(&vector).map(|(x, r)| x * r).sum::<f64>().abs();
            assert!((exact..exact + 1e-64 * rows as f64).contains(&sketch.bound(index, &probe)));
        }
    }
}
