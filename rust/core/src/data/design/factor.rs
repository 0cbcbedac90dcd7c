//! A factor, kept as codes and never expanded into indicator columns.

use std::ops::Range;
use std::sync::Arc;

use crate::{Error, Result, vectorized};

const FEW_LEVELS: usize = 32;

/// A column for each level, which holds 1, or the row's multiplier, in that level's rows.
#[derive(Debug, Clone)]
pub struct Factor {
    codes: Arc<Vec<u32>>,
    levels: usize,
    has_reference: bool,
    multipliers: Option<Vec<f64>>,
}

impl Factor {
    /// Every code is below `levels`. With `has_reference`, code 0 has no column.
    pub fn new(
        codes: impl Into<Arc<Vec<u32>>>,
        levels: usize,
        has_reference: bool,
    ) -> Result<Self> {
        let codes = codes.into();
        let highest = vectorized!(codes.iter().fold(0, |highest, &code| code.max(highest)));
        if highest as usize >= levels {
            return Err(Error::Data(format!("a factor of {levels} levels has the code {highest}")));
        }
        Ok(Self { codes, levels, has_reference, multipliers: None })
    }

    /// The factor's interaction with a number, which is finite in every row that counts.
    pub fn times(self, mut multipliers: Vec<f64>) -> Result<Self> {
        if multipliers.len() != self.rows() {
            return Err(Error::Data("a factor and its multipliers differ in length".into()));
        }
        // A weight of 0 does not silence a NaN.
        multipliers
            .iter_mut()
            .for_each(|value| *value = if value.is_finite() { *value } else { 0.0 });
        Ok(Self { multipliers: Some(multipliers), ..self })
    }

    pub fn rows(&self) -> usize {
        self.codes.len()
    }

    pub fn levels(&self) -> usize {
        self.levels
    }

    pub fn has_reference(&self) -> bool {
        self.has_reference
    }

    pub(crate) fn codes(&self, rows: Range<usize>) -> &[u32] {
        &self.codes[rows]
    }

    pub(crate) fn multipliers(&self, rows: Range<usize>) -> Option<&[f64]> {
        self.multipliers.as_ref().map(|values| &values[rows])
    }

    /// `out += X by_level`.
    pub(crate) fn add_product(&self, rows: Range<usize>, by_level: &[f64], out: &mut [f64]) {
        let pairs = out.iter_mut().zip(self.codes(rows.clone()));
        match self.multipliers(rows) {
            None => pairs.for_each(|(out, &code)| *out += by_level[code as usize]),
            Some(values) => {
                pairs.zip(values).for_each(|((out, &code), x)| *out += x * by_level[code as usize])
            }
        }
    }

    /// `by_level += X' weights`.
    pub(crate) fn add_transposed(&self, rows: Range<usize>, weights: &[f64], by_level: &mut [f64]) {
        let codes = self.codes(rows.clone());
        let pairs = weights.iter().zip(codes);
        match self.multipliers(rows) {
            None if self.levels <= FEW_LEVELS => add_in_turns(codes, weights, by_level),
            None => pairs.for_each(|(weight, &code)| by_level[code as usize] += weight),
            Some(values) => pairs
                .zip(values)
                .for_each(|((weight, &code), x)| by_level[code as usize] += x * weight),
        }
    }
}

/// Where neighbouring rows often share a level, each addition would wait for the one before it. So
/// rows take turns among four sums for each level.
fn add_in_turns(codes: &[u32], weights: &[f64], by_level: &mut [f64]) {
    let mut sums = [[0.0; 4]; FEW_LEVELS];
    let (codes, weights) = (codes.as_chunks::<4>(), weights[..codes.len()].as_chunks::<4>());
    for (codes, weights) in codes.0.iter().zip(weights.0) {
        (0..4).for_each(|turn| sums[codes[turn] as usize % FEW_LEVELS][turn] += weights[turn]);
    }
    codes.1.iter().zip(weights.1).for_each(|(&code, weight)| sums[code as usize][0] += weight);
    by_level.iter_mut().zip(sums).for_each(|(sum, [a, b, c, d])| *sum += (a + b) + (c + d));
}
