//! The rows of sets with any number of cases, as independent logit trials.
//!
//! The conditional likelihood is the probability of the outcomes under such trials, divided by the
//! probability of their total. Any intercept gives the same ratio, so one is chosen that makes the
//! observed total likely. Everything is then a probability, and nothing overflows.

use super::sets::Batch;
use crate::Result;
use crate::family::link::Link;
use crate::pass::Movement;
use crate::runtime::memory;

/// A number for each of `L` sets.
pub(super) type Lanes<const L: usize> = [f64; L];

#[inline(always)]
pub(super) fn times<const L: usize>(a: Lanes<L>, b: Lanes<L>) -> Lanes<L> {
    lanes!(|k| a[k] * b[k])
}

/// `a * b + c`.
#[inline(always)]
pub(super) fn fused<const L: usize>(a: Lanes<L>, b: Lanes<L>, c: Lanes<L>) -> Lanes<L> {
    lanes!(|k| a[k].mul_add(b[k], c[k]))
}

#[inline(always)]
pub(super) fn negated<const L: usize>(a: Lanes<L>) -> Lanes<L> {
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

/// A batch of `L` sets at some coefficients.
pub(super) struct Independent<'a, const L: usize> {
    /// Row by row, with `line` numbers in each.
    values: &'a [Lanes<L>],
    line: usize,
    pub cases: usize,
    pub weights: Lanes<L>,
    eta: Vec<Lanes<L>>,
    intercept: Lanes<L>,
    /// Each row's probabilities of being a case and a control.
    pub trials: Vec<[Lanes<L>; 2]>,
    /// Minus the log probability of the outcomes, and the variance of their total.
    pub loss: Lanes<L>,
    pub variance: Lanes<L>,
    /// The rows are centred where the information lies, so that an outlier cancels nowhere.
    centre: Vec<Lanes<L>>,
}

impl<'a, const L: usize> Independent<'a, L> {
    #[inline(always)]
    pub fn new(
        &Batch { size, cases, .. }: &Batch,
        (values, weights): (&'a [f64], &[f64]),
        coefficients: &[f64],
        width: usize,
    ) -> Result<Self> {
        let (values, line) = (values.as_chunks::<L>().0, coefficients.len());
        let (row, weights) = (|i: usize| &values[i * line..][..line], lanes!(|k| weights[k]));
        let mut eta = memory::with_capacity(size)?;
        for i in 0..size {
            eta.push(combination(row(i), coefficients));
        }
        let intercept = intercept_for(&eta, cases);
        let (mut trials, mut loss) = (memory::with_capacity(size)?, [0.0; L]);
        let (mut centre, mut variance) = (vec![[0.0; L]; width], [f64::MIN_POSITIVE; L]);
        for (i, &eta) in eta.iter().enumerate() {
            let [p, q, if_case, if_control] = trial(eta, intercept);
            loss = fused(if i < cases { if_case } else { if_control }, [1.0; L], loss);
            variance = fused(p, q, variance);
            for (sum, &x) in centre.iter_mut().zip(row(i)) {
                *sum = fused(times(p, q), x, *sum);
            }
            trials.push([p, q]);
        }
        centre.iter_mut().for_each(|sum| *sum = lanes!(|k| sum[k] / variance[k]));
        Ok(Self { values, line, cases, weights, eta, intercept, trials, loss, variance, centre })
    }

    #[inline(always)]
    pub fn centred(&self, row: usize) -> impl Iterator<Item = Lanes<L>> {
        self.values[row * self.line..].iter().zip(&self.centre).map(
            #[inline(always)]
            |(x, centre)| lanes!(|k| x[k] - centre[k]),
        )
    }

    /// How the step that led here moved the rows.
    #[inline(always)]
    pub fn movement(&self, step: &[f64]) -> Movement {
        let mut movement = Movement::default();
        for (i, eta) in self.eta.iter().enumerate() {
            let (sign, mut change) = (if i < self.cases { 1.0 } else { -1.0 }, [0.0; L]);
            for (x, &step) in self.centred(i).zip(step) {
                change = fused(x, [step; L], change);
            }
            let margin = |k: usize| sign * (eta[k] + self.intercept[k]);
            let moves = (0..L).map(|k| [self.weights[k], margin(k), sign * change[k], margin(k)]);
            movement.merge(Movement::extremes(moves));
        }
        movement
    }
}
