//! What was observed in a tile's rows, as the families take it.

use std::ops::Range;

use super::Observations;
use crate::family::{Family, Outcomes};
use crate::linalg::simd::Aligned;
use crate::linalg::simd::linear::PADDING;
use crate::vectorized;

/// A row that does not count, the padding included, has weight 0 and nothing that is not finite.
#[derive(Default)]
pub(super) struct Response {
    family: Family,
    /// The number of rows, with the padding.
    len: usize,
    /// The lines of y, the offset and the weights. Then, but for the binomial, those of the
    /// margins' weights, and the multinomial's shares.
    lines: Aligned,
    codes: Vec<u32>,
}

impl Response {
    pub fn y(&self) -> &[f64] {
        &self.lines[..self.len]
    }

    pub fn offset(&self) -> &[f64] {
        &self.lines[self.len..][..self.len]
    }

    pub fn weights(&self) -> &[f64] {
        &self.lines[2 * self.len..][..self.len]
    }

    /// The binomial's one margin has the row's own weight.
    fn margin_lines(&self) -> Range<usize> {
        let first = if self.family == Family::Binomial { 2 } else { 3 };
        first * self.len..(first + self.family.margins_per_row()) * self.len
    }

    fn share_lines(&self) -> Range<usize> {
        let count = if let Family::Multinomial { classes } = self.family { classes } else { 0 };
        self.margin_lines().end..self.margin_lines().end + count * self.len
    }

    pub fn outcomes(&self) -> Outcomes<'_> {
        Outcomes {
            y: self.y(),
            weights: self.weights(),
            codes: &self.codes,
            shares: &self.lines[self.share_lines()],
            margin_weights: &self.lines[self.margin_lines()],
        }
    }

    /// With `is_bare`, every row that counts gets weight 1 and no offset.
    pub fn load(&mut self, from: Observations, rows: Range<usize>, family: Family, is_bare: bool) {
        (self.family, self.len) = (family, rows.len().next_multiple_of(PADDING));
        let (len, total) = (self.len, self.share_lines().end);
        let (y, rest) = self.lines.first(total).split_at_mut(len);
        let (offset, rest) = rest.split_at_mut(len);
        let weights = &mut rest[..len];
        match from.weights {
            Some(from) => weights[..rows.len()].copy_from_slice(&from[rows.clone()]),
            None => weights[..rows.len()].fill(1.0),
        }
        weights[rows.len()..].fill(0.0);
        if is_bare {
            weights.iter_mut().for_each(|weight| *weight = f64::from(*weight != 0.0));
        }
        let codes = Some(from.y).filter(|_| !from.has_shares());
        for (values, to) in [(codes, y), (from.offset.filter(|_| !is_bare), offset)] {
            let Some(values) = values else {
                to.fill(0.0);
                continue;
            };
            to[..rows.len()].copy_from_slice(&values[rows.clone()]);
            to[rows.len()..].fill(0.0);
            if from.weights.is_some() {
                clear_unweighted(to, weights);
            }
        }
        if family != Family::Binomial {
            self.load_classes(from, rows);
        }
    }

    fn load_classes(&mut self, from: Observations, rows: Range<usize>) {
        let (family, len, classes) = (self.family, self.len, self.family.classes());
        let (margins, shares) = (self.margin_lines(), self.share_lines());
        let (lines, shares) = self.lines[..shares.end].split_at_mut(shares.start);
        let (lines, margin_weights) = lines.split_at_mut(margins.start);
        let (y, lines) = lines.split_at_mut(len);
        let (weights, codes, last) = (&lines[len..], &mut self.codes, classes as u32 - 1);
        if from.has_shares() && !shares.is_empty() {
            shares.fill(0.0);
            let by_row = from.y[rows.start * classes..rows.end * classes].chunks_exact(classes);
            for (row, own) in by_row.enumerate().filter(|&(row, _)| weights[row] != 0.0) {
                (0..classes).for_each(|class| shares[class * len + row] = own[class]);
                let commonest = (0..classes).max_by(|&a, &b| own[a].total_cmp(&own[b]));
                y[row] = commonest.unwrap_or(0) as f64;
            }
        }
        codes.resize(len, 0);
        vectorized!({
            // Adding 2⁵² leaves a whole number in the low bits, and unlike a cast it vectorises.
            for (code, y) in codes.iter_mut().zip(&*y) {
                *code = ((y + (1u64 << 52) as f64).to_bits() as u32).min(last);
            }
            for (margin, line) in margin_weights.chunks_exact_mut(len).enumerate() {
                let lacking = family.class_without(margin) as u32;
                for ((to, &weight), &code) in line.iter_mut().zip(weights).zip(&*codes) {
                    *to = if code == lacking { 0.0 } else { weight };
                }
            }
            if !from.has_shares() {
                for (class, line) in (0..).zip(shares.chunks_exact_mut(len)) {
                    line.iter_mut()
                        .zip(&*codes)
                        .for_each(|(to, &code)| *to = f64::from(code == class));
                }
            }
        })
    }

    /// Leaves out the margins that exceed `threshold`.
    pub fn separate(&mut self, margins: &[f64], threshold: f64) {
        let lines = self.margin_lines();
        vectorized!(for (weight, &margin) in self.lines[lines].iter_mut().zip(margins) {
            *weight = if margin > threshold { 0.0 } else { *weight };
        })
    }
}

pub(super) fn clear_unweighted(values: &mut [f64], weights: &[f64]) {
    vectorized!({
        // A plain choice between a value and 0 becomes a branch, or a masked store. Both are slow.
        let all = std::hint::black_box(u64::MAX);
        let len = values.len().min(weights.len());
        let (values, weights) = (&mut values[..len], &weights[..len]);
        for row in 0..len {
            let mask = u64::from(weights[row] != 0.0).wrapping_neg() ^ !all;
            values[row] = f64::from_bits(values[row].to_bits() & mask);
        }
    })
}
