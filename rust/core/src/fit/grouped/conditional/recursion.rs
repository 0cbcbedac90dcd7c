//! Sets whose total is not very uncertain, as that of a few cases never is.
//!
//! A backward sweep gives the distribution of the cases among each set's later rows. A forward
//! sweep carries that of the earlier rows, with the mean of their score. Together they give each
//! row's probability of being a case, and its covariance with the score of the rows before it.
//! That takes rows × cases × columns steps, where differentiating the recursion twice would take
//! another factor of the columns.

use std::ops::Range;

use super::Sums;
use super::independent::{Independent, Lanes, fused, negated, times};
use super::sets::band_of;
use crate::Result;
use crate::runtime::memory;

/// A count of cases that is less likely than this is not followed.
const NEGLIGIBLE: f64 = 1e-30;

/// For each position, the probability of each number of cases among the rows from there on.
struct Later<const L: usize> {
    table: Vec<Lanes<L>>,
    /// For each position, from the end: the numbers that are followed, and where they begin.
    bands: Vec<(Range<usize>, usize)>,
}

impl<const L: usize> Later<L> {
    #[inline(always)]
    fn new(trials: &[[Lanes<L>; 2]], cases: usize) -> Result<Self> {
        let table = memory::with_capacity((trials.len() as f64 * band_of(cases)) as usize)?;
        let mut later = Self { table, bands: Vec::with_capacity(trials.len() + 1) };
        later.table.push([1.0; L]);
        later.bands.push((0..1, 0));
        for (position, &[p, q]) in trials.iter().enumerate().rev() {
            let (next, start) = (later.bands.len() - 1, later.table.len());
            let Range { start: low, end } = later.bands[next].0;
            let counts = low.max(cases.saturating_sub(position))..(end + 1).min(cases + 1);
            for count in counts.clone() {
                let (fewer, same) =
                    (later.get(next, count.wrapping_sub(1)), later.get(next, count));
                later.table.push(fused(p, fewer, times(q, same)));
            }
            let matters = |own: &Lanes<L>| own.iter().any(|&x| x >= NEGLIGIBLE);
            let first = later.table[start..].iter().position(matters).unwrap_or(0);
            let end = later.table[start..].iter().rposition(matters).map_or(0, |last| last + 1);
            later.bands.push((counts.start + first..counts.start + end, start + first));
        }
        Ok(later)
    }

    /// The probability of `count` cases among the last `rows` rows.
    #[inline(always)]
    fn get(&self, rows: usize, count: usize) -> Lanes<L> {
        let (counts, start) = &self.bands[rows];
        if counts.contains(&count) { self.table[start + count - counts.start] } else { [0.0; L] }
    }
}

/// Adds a batch of `L` sets.
#[inline(always)]
pub(super) fn add<const L: usize>(batch: &Independent<L>, sums: &mut Sums) -> Result<()> {
    let &Independent { cases, weights, ref trials, loss, .. } = batch;
    let (size, width, later) = (trials.len(), sums.gradient.len(), Later::new(trials, cases)?);
    let of_total = later.get(size, cases);
    sums.loss += (0..L).map(|k| weights[k] * (loss[k] + of_total[k].ln())).sum::<f64>();

    // By the number of cases still to come: its probability, and that times the score so far.
    let mut mass = memory::filled([0.0; L], cases + 2)?;
    let mut moments = memory::filled([0.0; L], (cases + 2) * width)?;
    mass[cases] = lanes!(|k| 1.0 / of_total[k]);
    let [mut x, mut covariance] = [(); 2].map(|()| vec![[0.0; L]; width]);
    let scores = sums.scores.first(width * L).as_chunks_mut::<L>().0;
    let products = sums.scratch.first(width * width * L).as_chunks_mut::<L>().0;
    let probabilities = sums.probabilities.first(size * L).as_chunks_mut::<L>().0;
    scores.fill([0.0; L]);
    products.fill([0.0; L]);
    for (i, &[p, q]) in trials.iter().enumerate() {
        let (after, counts) = (size - i - 1, later.bands[size - i].0.clone());
        let branches = |count: usize| {
            (times(p, later.get(after, count.wrapping_sub(1))), times(q, later.get(after, count)))
        };
        let (mut case, mut control) = ([0.0; L], [0.0; L]);
        for count in counts.clone() {
            let (yes, no) = branches(count);
            (case, control) = (fused(mass[count], yes, case), fused(mass[count], no, control));
        }
        probabilities[i] = case;
        let residual = if i < cases { control } else { negated(case) };
        for (j, centred) in batch.centred(i).enumerate() {
            x[j] = centred;
            scores[j] = fused(residual, x[j], scores[j]);
            covariance[j] = times(times(case, control), times(x[j], [0.5; L]));
        }
        for count in counts.clone() {
            let (yes, no) = branches(count);
            let lean = fused(yes, control, negated(times(no, case)));
            for (sum, &moment) in covariance.iter_mut().zip(&moments[count * width..]) {
                *sum = fused(lean, moment, *sum);
            }
        }
        for (sums, &x) in products.chunks_exact_mut(width.max(1)).zip(&x) {
            for (sum, &covariance) in sums.iter_mut().zip(&covariance) {
                *sum = fused(x, covariance, *sum);
            }
        }
        let next = later.bands[after].0.clone();
        for count in next.clone() {
            let (stays, falls) = (times(q, mass[count]), times(p, mass[count + 1]));
            let lean = fused(falls, control, negated(times(stays, case)));
            let (own, above) = moments[count * width..].split_at_mut(width);
            for ((own, &above), &x) in own.iter_mut().zip(&*above).zip(&x) {
                *own = fused(q, *own, fused(p, above, times(lean, x)));
            }
            mass[count] = fused(stays, [1.0; L], falls);
        }
        let spent = next.end.min(counts.end)..counts.end;
        mass[spent.clone()].fill([0.0; L]);
        moments[spent.start * width..spent.end * width].fill([0.0; L]);
    }
    let weighted = |values: Lanes<L>| times(weights, values).iter().sum::<f64>();
    for a in 0..width {
        sums.gradient[a] += weighted(scores[a]);
        for b in a..width {
            let both = fused(products[a * width + b], [1.0; L], products[b * width + a]);
            sums.information[a * width + b] += weighted(both);
        }
    }
    Ok(())
}
