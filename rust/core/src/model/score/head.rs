//! The last step of a prediction, for models whose output is not one event's probability.

use super::cone::Moves;
use super::support::{Judge, LIMIT, Support, Undetermined};
use crate::family::link::{Link, Term};
use crate::linalg::simd::math::exp;
use crate::{Error, Result, vectorized};

/// What a model makes of its linear predictors.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Head {
    /// The event's probability.
    #[default]
    Binary,
    /// Multinomial. With a reference, the first class has no equation and its predictor is 0.
    Softmax { classes: usize, has_reference: bool },
    /// Ordinal. Thresholds follow the slopes, and take the intercept's place.
    Cumulative { classes: usize },
    /// The linear predictor itself, with no intercept: that belongs to the row's set or group.
    Relative,
}

impl Head {
    /// The head of a family, by the name that model files give it.
    pub fn of(family: &str, classes: usize, is_penalised: bool) -> Result<Self> {
        match (family, classes) {
            ("binomial", 2) => Ok(Self::Binary),
            ("multinomial", 2..) => Ok(Self::Softmax { classes, has_reference: !is_penalised }),
            ("ordinal", 2..) => Ok(Self::Cumulative { classes }),
            ("conditional" | "absorbed", 2) => Ok(Self::Relative),
            _ => Err(Error::Format(format!("there is no {family} model of {classes} classes"))),
        }
    }

    pub fn equations(self) -> usize {
        match self {
            Self::Softmax { classes, has_reference } => classes - usize::from(has_reference),
            _ => 1,
        }
    }

    /// How many values a row gets: its linear predictors, or its probabilities.
    pub fn outputs(self, linear: bool) -> usize {
        match self {
            Self::Softmax { classes, .. } | Self::Cumulative { classes } if !linear => classes,
            _ => self.equations(),
        }
    }

    pub(super) fn thresholds(self) -> usize {
        if let Self::Cumulative { classes } = self { classes - 1 } else { 0 }
    }

    pub(super) fn has_intercept(self) -> bool {
        matches!(self, Self::Binary | Self::Softmax { .. })
    }
}

/// A head other than the binary one, with all that it needs beside the linear predictors.
#[derive(Debug, Clone)]
pub(super) struct LastStep {
    pub head: Head,
    pub link: Link,
    pub thresholds: Vec<f64>,
    /// The coefficients of one equation, and the design columns before those that have none.
    pub equation_size: usize,
    pub skipped: usize,
    /// The separating directions, over the flat vector of coefficients.
    pub separation: Option<Support>,
}

/// A row that the separating directions disagree on.
pub(super) type Disputed<'a> = (usize, Undetermined<'a>);

impl LastStep {
    /// Writes each row's outputs side by side. `eta` holds one equation after another, and a row
    /// is missing if it is NaN in the first. `entries` lists a row's design columns.
    pub fn write<E: Iterator<Item = (usize, f64)>>(
        &self,
        eta: &mut [f64],
        linear: bool,
        entries: impl Fn(usize) -> E,
        out: &mut [f64],
    ) -> Result<(), Disputed<'_>> {
        let (rows, width) = (eta.len() / self.head.equations(), self.head.outputs(linear));
        let is_missing: Vec<bool> = eta[..rows].iter().map(|eta| eta.is_nan()).collect();
        for line in eta.chunks_exact_mut(rows).skip(1) {
            line.iter_mut()
                .zip(&is_missing)
                .filter(|(_, is)| **is)
                .for_each(|(eta, _)| *eta = f64::NAN);
        }
        match self.head {
            Head::Softmax { has_reference, .. } if !linear => {
                let reference = std::iter::repeat_n(0.0, rows * usize::from(has_reference));
                let mut by_class: Vec<f64> = reference.chain(eta.iter().copied()).collect();
                if let Some(support) = &self.separation {
                    let mut judge = support.judge();
                    for row in (0..rows).filter(|&row| !is_missing[row]) {
                        self.rule_out_classes(&mut judge, &mut by_class, row, || entries(row))?;
                    }
                }
                softmax(&mut by_class, rows, out);
            }
            Head::Cumulative { .. } if !linear => self.cumulative(eta, entries, out)?,
            _ => {
                for (equation, line) in eta.chunks_exact_mut(rows).enumerate() {
                    self.take_limits(line, |row| self.flat(Some(equation), 1.0, entries(row)))?;
                    scatter(line, equation, out);
                }
            }
        }
        for values in out.chunks_exact_mut(width) {
            if values.iter().any(|value| value.is_nan()) {
                values.fill(f64::NAN);
            }
        }
        Ok(())
    }

    /// P(Y = k) is the difference of whichever two tails are the smaller, which keeps its digits.
    fn cumulative<E: Iterator<Item = (usize, f64)>>(
        &self,
        eta: &[f64],
        entries: impl Fn(usize) -> E,
        out: &mut [f64],
    ) -> Result<(), Disputed<'_>> {
        let (mut below, mut from) = (vec![0.0; eta.len()], vec![1.0; eta.len()]);
        for (k, threshold) in self.thresholds.iter().enumerate() {
            let mut at_most: Vec<f64> = eta.iter().map(|eta| threshold - eta).collect();
            let own = [(self.equation_size + k, 1.0)];
            self.take_limits(&mut at_most, |row| {
                self.flat(Some(0), -1.0, entries(row)).chain(own)
            })?;
            let mut above = at_most.clone();
            self.link.to_terms(Term::Probability, &mut at_most);
            self.link.to_terms(Term::Complement, &mut above);
            for (((low, high), at_most), above) in
                below.iter_mut().zip(&from).zip(&at_most).zip(&above)
            {
                // Two thresholds can be taken to their limits out of order.
                *low = if at_most < high { at_most - *low } else { high - above }.abs();
            }
            scatter(&below, k, out);
            (below, from) = (at_most, above);
        }
        scatter(&from, self.thresholds.len(), out);
        Ok(())
    }

    /// Sends a class to probability 0 if every separating direction favours some other class over
    /// it. The row is undetermined if the directions disagree about two of those that remain.
    fn rule_out_classes<'a, E: Iterator<Item = (usize, f64)>>(
        &self,
        judge: &mut Judge<'a>,
        by_class: &mut [f64],
        row: usize,
        entries: impl Fn() -> E,
    ) -> Result<(), Disputed<'a>> {
        let classes = self.head.outputs(false);
        let (rows, first) = (by_class.len() / classes, classes - self.head.equations());
        let (mut is_out, mut disputes) = (vec![false; classes], vec![]);
        for (j, k) in (0..classes).flat_map(|j| (0..j).map(move |k| (j, k))) {
            let side = |class: usize, sign| self.flat(class.checked_sub(first), sign, entries());
            match judge.verdict(side(j, 1.0).chain(side(k, -1.0))).moves {
                Moves { up: true, down: true } => disputes.push((j, k)),
                Moves { up, down } => (is_out[k], is_out[j]) = (is_out[k] | up, is_out[j] | down),
            }
        }
        let remaining = (0..classes).filter(|&class| !is_out[class]);
        let best = remaining.map(|class| by_class[class * rows + row]).fold(f64::NAN, f64::max);
        for class in (0..classes).filter(|&class| is_out[class]) {
            by_class[class * rows + row] = by_class[class * rows + row].min(best - LIMIT);
        }
        if disputes.iter().any(|&(j, k)| !is_out[j] && !is_out[k]) {
            by_class[row] = judge.dispute().map_err(|why| (row, why))?;
        }
        Ok(())
    }

    /// Takes a linear function of the coefficients, in each row, to its limit under separation.
    fn take_limits<E: Iterator<Item = (usize, f64)>>(
        &self,
        values: &mut [f64],
        weights: impl Fn(usize) -> E,
    ) -> Result<(), Disputed<'_>> {
        let Some(mut judge) = self.separation.as_ref().map(Support::judge) else { return Ok(()) };
        for (row, value) in values.iter_mut().enumerate() {
            judge.settle(value, weights(row)).map_err(|why| (row, why))?;
        }
        Ok(())
    }

    /// A row's design columns as weights on one equation's coefficients. The reference has none.
    fn flat(
        &self,
        equation: Option<usize>,
        sign: f64,
        entries: impl Iterator<Item = (usize, f64)>,
    ) -> impl Iterator<Item = (usize, f64)> {
        entries.filter_map(move |(column, x)| {
            Some((equation? * self.equation_size + column.checked_sub(self.skipped)?, sign * x))
        })
    }
}

/// `by_class` holds one class's rows after another.
fn softmax(by_class: &mut [f64], rows: usize, out: &mut [f64]) {
    let (mut best, mut total) = (vec![f64::NEG_INFINITY; rows], vec![0.0; rows]);
    vectorized!({
        for line in by_class.chunks_exact(rows) {
            best.iter_mut().zip(line).for_each(|(best, eta)| *best = best.max(*eta));
        }
        for line in by_class.chunks_exact_mut(rows) {
            for ((value, best), total) in line.iter_mut().zip(&best).zip(&mut total) {
                *value = if value.is_nan() { *value } else { exp(*value - best) };
                *total += *value;
            }
        }
        for (class, line) in by_class.chunks_exact_mut(rows).enumerate() {
            line.iter_mut().zip(&total).for_each(|(value, total)| *value /= total);
            scatter(line, class, out);
        }
    })
}

/// Makes `line` one column of a matrix that is stored by rows.
fn scatter(line: &[f64], column: usize, out: &mut [f64]) {
    let rows = out.chunks_exact_mut(out.len() / line.len());
    rows.zip(line).for_each(|(row, &value)| row[column] = value);
}
