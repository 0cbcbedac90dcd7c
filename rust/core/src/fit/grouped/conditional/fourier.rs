//! Sets with many cases, by a discrete Fourier transform of the distribution of their total.
//!
//! With `e = exp(it)` and `f = q + p e` for each row, the probability of a total `m` is the mean of
//! `e⁻ᵐ Π f` over `N` evenly spaced `t`, apart from the totals `m ± N`. So `N` need only span the
//! likely totals, and the product vanishes at all but some dozen `t`, however large the set.
//!
//! Each term is that of independent trials with the complex probabilities `p e / f`. The score and
//! the information are those of a mixture of them, in which a term's share is its weight.

use std::f64::consts::TAU;

use faer::c64;

use super::Sums;
use super::independent::Independent;
use crate::linalg::add_scaled;
use crate::linalg::simd::Level;
use crate::linalg::simd::linear::{Columns, GRAM_PANEL, PADDING};

/// In a set whose total varies less than this, the information would be lost to cancellation.
pub(super) const LEAST_VARIANCE: f64 = 1.0;
/// Totals and terms that are left out are smaller than e to minus this power.
const NEGLIGIBLE: f64 = 45.0;
/// The rows that stay in the cache while every term reads them.
const TILE: usize = 256;

/// A term, which also stands for its conjugate at `−t`.
struct Term {
    /// `e − 1`.
    turn: c64,
    weight: c64,
}

/// The terms, and the probability of the total.
#[inline(always)]
fn terms_of(set: &Independent<1>) -> (Vec<Term>, f64) {
    let (variance, cases) = (set.variance[0], set.cases);
    // Bernstein's inequality bounds the distant totals. An odd count keeps every `f` from 0.
    let reach = NEGLIGIBLE / 3.0 + (NEGLIGIBLE * (NEGLIGIBLE / 9.0 + 2.0 * variance)).sqrt();
    let count = (reach as usize + 2).min(set.trials.len() - cases + 1) | 1;
    let mut chances = Vec::from_iter(set.trials.iter().map(|[p, _]| p[0]));
    chances.resize(chances.len().next_multiple_of(PADDING), 0.0);

    let (mut terms, mut total) = (vec![], 0.0);
    for k in 0..=count / 2 {
        let half = c64::cis(TAU / 2.0 * k as f64 / count as f64);
        let turn = c64::new(0.0, 2.0 * half.im) * half;
        // The product is at most exp(variance (cos t − 1)).
        if variance * turn.re < -NEGLIGIBLE {
            break;
        }
        let (mut re, mut im) = ([1.0; PADDING], [0.0; PADDING]);
        for p in chances.as_chunks::<PADDING>().0 {
            for j in 0..PADDING {
                let (a, b) = (1.0 + p[j] * turn.re, p[j] * turn.im);
                (re[j], im[j]) = (re[j] * a - im[j] * b, re[j] * b + im[j] * a);
            }
        }
        let back = c64::cis(-TAU * (k * cases % count) as f64 / count as f64);
        let product = re.iter().zip(im).fold(back, |product, (&re, im)| product * c64::new(re, im));
        let weight = product * if k == 0 { 1.0 } else { 2.0 };
        total += weight.re;
        terms.push(Term { turn, weight });
    }
    terms.iter_mut().for_each(|term| term.weight /= total);
    (terms, total / count as f64)
}

/// Adds one set.
#[inline(always)]
pub(super) fn add(set: &Independent<1>, sums: &mut Sums) {
    let (width, level, [weight]) = (sums.gradient.len(), Level::current(), set.weights);
    let (terms, of_total) = terms_of(set);
    sums.loss += weight * (set.loss[0] + of_total.ln());

    // For each term, the real and the imaginary part of what it adds to the mean of the score.
    let mut shifts = vec![0.0; 2 * terms.len() * width];
    let (scores, probabilities) =
        (sums.scores.first(width), sums.probabilities.first(set.trials.len()));
    scores.fill(0.0);
    for (tile, trials) in set.trials.chunks(TILE).enumerate() {
        let (first, rows) = (tile * TILE, trials.len().next_multiple_of(PADDING));
        let scratch = sums.scratch.first((width + 6 + GRAM_PANEL) * rows);
        scratch[..(width + 6) * rows].fill(0.0);
        let (columns, mut panel) = scratch.split_at_mut(width * rows);
        let [chances, spreads, re, im, rises, variances] =
            [(); 6].map(|()| panel.split_off_mut(..rows).unwrap_or_default());
        for (i, &[[p], [q]]) in trials.iter().enumerate() {
            (chances[i], spreads[i]) = (p, p * q);
            set.centred(first + i).enumerate().for_each(|(j, [x])| columns[j * rows + i] = x);
        }
        let x = Columns { values: columns, stride: rows, rows };
        for (k, term) in terms.iter().enumerate() {
            let (turn, turned) = (term.turn, term.weight * (term.turn + 1.0));
            for i in 0..rows {
                let f = turn * chances[i] + 1.0;
                let inverse = f.conj() * f.norm_sqr().recip();
                // The complex probability less p, in a form that keeps a certain row's digits.
                let rise = turn * inverse * spreads[i];
                (re[i], im[i]) = (rise.re, rise.im);
                rises[i] += (term.weight * rise).re;
                variances[i] += weight * spreads[i] * (turned * inverse * inverse).re;
            }
            level.add_dots(x, re, &mut shifts[2 * k * width..][..width]);
            level.add_dots(x, im, &mut shifts[(2 * k + 1) * width..][..width]);
        }
        for (i, &[[p], [q]]) in trials.iter().enumerate() {
            probabilities[first + i] = p + rises[i];
            rises[i] = if first + i < set.cases { q } else { -p } - rises[i];
        }
        level.add_dots(x, rises, scores);
        level.add_gram((x, width), variances, panel, &mut sums.information, &[]);
    }
    add_scaled(&mut sums.gradient, weight, scores);
    add_covariance(&terms, &shifts, weight, &mut sums.information);
}

/// Adds `multiple` times the covariance of the terms' shifts, under their weights.
#[inline(always)]
fn add_covariance(terms: &[Term], shifts: &[f64], multiple: f64, to: &mut [f64]) {
    let (width, mut mean) = (to.len().isqrt(), vec![0.0; to.len().isqrt()]);
    for (term, shifts) in terms.iter().zip(shifts.chunks_exact(2 * width.max(1))) {
        let (re, im) = shifts.split_at(width);
        for (j, row) in to.chunks_exact_mut(width).enumerate() {
            let weighted = term.weight * c64::new(re[j], im[j]);
            mean[j] += weighted.re;
            add_scaled(&mut row[j..], multiple * weighted.re, &re[j..]);
            add_scaled(&mut row[j..], -multiple * weighted.im, &im[j..]);
        }
    }
    for (j, row) in to.chunks_exact_mut(width.max(1)).enumerate() {
        add_scaled(&mut row[j..], -multiple * mean[j], &mean[j..]);
    }
}
