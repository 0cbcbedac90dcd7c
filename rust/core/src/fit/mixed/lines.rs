//! Arithmetic on lines, which hold a number for each row, and on their runs of one group's rows.

use crate::linalg::simd::linear::PADDING;
use crate::vectorized;

pub type Line = Vec<f64>;

/// A run is read and written in vectors of this length, so its last may reach into the next run.
const LANES: usize = 8;

/// `value` of the inputs' entries at each position.
#[inline(always)]
pub fn map<const N: usize>(inputs: [&[f64]; N], value: impl Fn([f64; N]) -> f64) -> Line {
    let mut out = vec![0.0; inputs[0].len()];
    add(&mut out, inputs, value);
    out
}

/// Adds `value` of the inputs' entries at each position.
#[inline(always)]
pub fn add<const N: usize>(out: &mut [f64], inputs: [&[f64]; N], value: impl Fn([f64; N]) -> f64) {
    vectorized!({
        let mut inputs = inputs;
        for input in &mut inputs {
            *input = &input[..out.len()];
        }
        for (i, out) in out.iter_mut().enumerate() {
            let mut entries = [0.0; N];
            for k in 0..N {
                entries[k] = inputs[k][i];
            }
            *out += value(entries);
        }
    })
}

pub fn product(a: &[f64], b: &[f64]) -> Line {
    map([a, b], |[a, b]| a * b)
}

pub fn add_product(out: &mut [f64], a: &[f64], b: &[f64]) {
    add(out, [a, b], |[a, b]| a * b);
}

pub fn subtract_product(out: &mut [f64], a: &[f64], b: &[f64]) {
    add(out, [a, b], |[a, b]| -a * b);
}

/// `out += values[places] * factors`.
pub fn add_gathered(out: &mut [f64], values: &[f64], places: &[u32], factors: &[f64]) {
    for ((out, &place), factor) in out.iter_mut().zip(places).zip(factors) {
        *out += values[place as usize] * factor;
    }
}

/// `out[places] += a * b`.
pub fn add_scattered(out: &mut [f64], places: &[u32], a: &[f64], b: &[f64]) {
    for ((&place, a), b) in places.iter().zip(a).zip(b) {
        out[place as usize] += a * b;
    }
}

/// A line cut into consecutive runs, one for each group, and followed by padding.
#[derive(Debug, Default)]
pub struct Runs {
    ends: Vec<usize>,
}

impl Runs {
    pub fn push(&mut self, len: usize) {
        self.ends.push(self.used() + len);
    }

    pub fn count(&self) -> usize {
        self.ends.len()
    }

    /// The length of a line without its padding.
    pub fn used(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    /// The length of a line.
    pub fn padded(&self) -> usize {
        (self.used() + LANES).next_multiple_of(PADDING)
    }

    #[inline(always)]
    pub fn range(&self, run: usize) -> std::ops::Range<usize> {
        (if run == 0 { 0 } else { self.ends[run - 1] })..self.ends[run]
    }

    /// A line with each run's value in all of its entries.
    pub fn spread(&self, values: &[f64]) -> Line {
        let mut line = vec![0.0; self.padded()];
        vectorized!({
            let mut start = 0;
            for (&end, &value) in self.ends.iter().zip(values) {
                while start < end {
                    line[start..start + LANES].copy_from_slice(&[value; LANES]);
                    start += LANES;
                }
                start = end;
            }
        });
        line[self.used()..].fill(0.0);
        line
    }

    /// Adds each run's sum of `a * b` to its entry of `out`.
    pub fn add_sums(&self, out: &mut [f64], a: &[f64], b: &[f64]) {
        const MASKS: [u64; 2 * LANES] = {
            let (mut masks, mut lane) = ([0; 2 * LANES], 0);
            while lane < LANES {
                masks[lane] = u64::MAX;
                lane += 1;
            }
            masks
        };
        let b = &b[..a.len()];
        vectorized!({
            let mut start = 0;
            for (&end, out) in self.ends.iter().zip(out) {
                let mut sums = [0.0; LANES];
                while start < end {
                    let (a, b) = (&a[start..start + LANES], &b[start..start + LANES]);
                    let mask = &MASKS[LANES - (end - start).min(LANES)..][..LANES];
                    for lane in 0..LANES {
                        sums[lane] += f64::from_bits((a[lane] * b[lane]).to_bits() & mask[lane]);
                    }
                    start += LANES;
                }
                let [a, b, c, d, e, f, g, h] = sums;
                *out += ((a + e) + (c + g)) + ((b + f) + (d + h));
                start = end;
            }
        })
    }

    /// Each run's sum of `a * b`.
    pub fn sums(&self, a: &[f64], b: &[f64]) -> Vec<f64> {
        let mut sums = vec![0.0; self.count()];
        self.add_sums(&mut sums, a, b);
        sums
    }
}

/// The sum of a padded line.
pub fn sum(line: &[f64]) -> f64 {
    let mut sums = [0.0; PADDING];
    vectorized!(for values in line.as_chunks::<PADDING>().0 {
        for lane in 0..PADDING {
            sums[lane] += values[lane];
        }
    });
    sums.iter().sum()
}
