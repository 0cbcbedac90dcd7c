//! Sets with any number of cases.
//!
//! The conditional likelihood is the probability of the outcomes under independent logit trials,
//! divided by the probability of their total. Any intercept gives the same ratio, so one is chosen
//! that makes the observed total likely. Everything is then a probability, and nothing overflows.
//!
//! A backward sweep gives the distribution of the cases among each set's later rows. A forward
//! sweep carries that of the earlier rows, with the mean of their score. Together they give each
//! row's probability of being a case, and its covariance with the score of the rows before it.
//! That takes rows × cases × columns steps, where differentiating the recursion twice would take
//! another factor of the columns.

use std::ops::Range;

use super::sets::{Batch, band_of};
use super::{At, Sums};
use crate::Result;
use crate::family::link::Link;
use crate::pass::Movement;
use crate::runtime::memory;

/// A count of cases that is less likely than this is not followed.
const NEGLIGIBLE: f64 = 1e-30;

/// A number for each of `L` sets.
type Lanes<const L: usize> = [f64; L];

#[inline(always)]
fn times<const L: usize>(a: Lanes<L>, b: Lanes<L>) -> Lanes<L> {
    lanes!(|k| a[k] * b[k])
}

/// `a * b + c`.
#[inline(always)]
fn fused<const L: usize>(a: Lanes<L>, b: Lanes<L>, c: Lanes<L>) -> Lanes<L> {
    lanes!(|k| a[k].mul_add(b[k], c[k]))
}

#[inline(always)]
fn negated<const L: usize>(a: Lanes<L>) -> Lanes<L> {
    lanes!(|k| -a[k])
}

#[inline(always)]
fn combination<const L: usize>(row: &[Lanes<L>], coefficients: &[f64]) -> Lanes<L> {
    let mut sum = [0.0; L];
    for (&x, &coefficient) in row.iter().zip(coefficients) {
        sum = fused(x, [coefficient; L], sum);
    }
    sum
}

/// Each row's probabilities of being a case and a control, and their loss if it is a case and if
/// it is a control.
#[inline(always)]
fn trial<const L: usize>(eta: Lanes<L>, intercept: Lanes<L>) -> [Lanes<L>; 4] {
    let mut parts = [[0.0; L]; 4];
    for k in 0..L {
        let at = Link::Logit.at(eta[k] + intercept[k]);
        (parts[0][k], parts[1][k]) = (at.event.probability, at.other.probability);
        (parts[2][k], parts[3][k]) = (at.event.loss, at.other.loss);
    }
    parts
}

/// An intercept at which the expected number of cases is within ½ of `cases`, by Newton's method
/// inside a bracket.
#[inline(always)]
fn intercept_for<const L: usize>(eta: &[Lanes<L>], cases: usize) -> Lanes<L> {
    let (size, cases) = (eta.len() as f64, cases as f64);
    let (mut low, mut high, mut sum) = ([f64::INFINITY; L], [f64::NEG_INFINITY; L], [0.0; L]);
    for eta in eta {
        (low, high) = (lanes!(|k| low[k].min(-eta[k])), lanes!(|k| high[k].max(-eta[k])));
        sum = lanes!(|k| sum[k] + eta[k]);
    }
    let odds = (cases / (size - cases)).ln();
    let (mut low, mut high) = (low.map(|x| x + odds), high.map(|x| x + odds));
    let mut intercept = sum.map(|sum| odds - sum / size);
    // Halving the widest bracket of floats takes about this many steps.
    for _ in 0..2000 {
        let (mut excess, mut slope) = ([-cases; L], [0.0; L]);
        for &eta in eta {
            let [p, q, ..] = trial(eta, intercept);
            (excess, slope) = (lanes!(|k| excess[k] + p[k]), fused(p, q, slope));
        }
        if !excess.iter().any(|excess| excess.abs() > 0.5) {
            break;
        }
        for k in (0..L).filter(|&k| excess[k].abs() > 0.5) {
            *(if excess[k] > 0.0 { &mut high[k] } else { &mut low[k] }) = intercept[k];
            let next = intercept[k] - excess[k] / slope[k];
            intercept[k] =
                if low[k] < next && next < high[k] { next } else { (low[k] + high[k]) / 2.0 };
        }
    }
    intercept
}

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
pub(super) fn add<const L: usize>(
    batch: &Batch,
    values: &[f64],
    weights: &[f64],
    at: At,
    sums: &mut Sums,
) -> Result<()> {
    let (&Batch { size, cases, .. }, width) = (batch, sums.gradient.len());
    let (values, line) = (values.as_chunks::<L>().0, at.coefficients.len());
    let (row, weights) = (|i: usize| &values[i * line..][..line], lanes!(|k| weights[k]));
    let mut eta = memory::with_capacity(size)?;
    for i in 0..size {
        eta.push(combination(row(i), at.coefficients));
    }
    let intercept = intercept_for(&eta, cases);

    // The rows are centred where the information lies, so that an outlier cancels nowhere.
    let (mut trials, mut loss) = (memory::with_capacity(size)?, [0.0; L]);
    let (mut centre, mut total) = (vec![[0.0; L]; width], [f64::MIN_POSITIVE; L]);
    for (i, &eta) in eta.iter().enumerate() {
        let [p, q, if_case, if_control] = trial(eta, intercept);
        loss = fused(if i < cases { if_case } else { if_control }, [1.0; L], loss);
        total = fused(p, q, total);
        for (sum, &x) in centre.iter_mut().zip(row(i)) {
            *sum = fused(times(p, q), x, *sum);
        }
        trials.push([p, q]);
    }
    centre.iter_mut().for_each(|sum| *sum = lanes!(|k| sum[k] / total[k]));
    let later = Later::new(&trials, cases)?;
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
        for j in 0..width {
            x[j] = lanes!(|k| row(i)[j][k] - centre[j][k]);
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

        if let Some(step) = at.step {
            let (sign, change) = (if i < cases { 1.0 } else { -1.0 }, combination(&x, step));
            let margin = |k: usize| sign * (eta[i][k] + intercept[k]);
            let moves = (0..L).map(|k| [weights[k], margin(k), sign * change[k], margin(k)]);
            sums.movement.merge(Movement::extremes(moves));
        }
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
