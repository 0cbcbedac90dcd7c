//! Families: what differs between the kinds of model.
//!
//! A family has some linear predictors (its *equations*) and perhaps some *extra* parameters. A
//! flat vector holds each equation's coefficients in turn, and then the extras. Families work on
//! *lines*: slices with a number for each row of a tile, several of which lie end to end.
//!
//! A *margin* is a difference that a row's likelihood rises with, such as its own class's linear
//! predictor less another's. The data is separated if some direction raises a margin and lowers none.

pub(crate) mod binomial;
pub mod link;
pub(crate) mod multinomial;
pub(crate) mod ordinal;
pub(crate) mod predictors;

use serde::{Deserialize, Serialize};

use crate::linalg::add_scaled;
use crate::vectorized;
use binomial::Information;
use link::Link;

/// The distribution of the response.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Family {
    /// The response is each row's share of events.
    #[default]
    Binomial,
    /// Unordered classes, with an equation for each but the first. The response is each row's
    /// class, counted from 0, or else a share for each class in each row.
    Multinomial { classes: usize },
    /// Ordered classes, with P(Y ≤ k) = F(θₖ − η). The response is each row's class, counted from
    /// 0. The design must have an intercept, whose place the thresholds θ take.
    Ordinal { classes: usize },
}

/// What was observed in a tile's rows.
#[derive(Clone, Copy)]
pub(crate) struct Outcomes<'a> {
    pub y: &'a [f64],
    pub weights: &'a [f64],
    /// Each row's class, or its commonest. Empty for the binomial.
    pub codes: &'a [u32],
    /// A line for each class. Only the multinomial has these.
    pub shares: &'a [f64],
    /// A line for each margin: the row's weight, or 0 if the row lacks it or it is separated.
    pub margin_weights: &'a [f64],
}

/// The derivatives of each row's weighted log likelihood.
pub(crate) struct Derivatives<'a> {
    /// Minus the log likelihood of all the rows.
    pub loss: f64,
    /// A line for each equation, then one for each of [`Family::extras_of`] if there are extras.
    pub scores: &'a mut [f64],
    /// Lines from which [`Family::pair_weights`] makes the information.
    pub information: &'a mut [f64],
}

/// One side of a margin.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Zero,
    Equation(usize),
    Extra(usize),
}

impl Family {
    pub fn classes(self) -> usize {
        match self {
            Self::Binomial => 2,
            Self::Multinomial { classes } | Self::Ordinal { classes } => classes,
        }
    }

    pub fn equations(self) -> usize {
        if let Self::Multinomial { classes } = self { classes - 1 } else { 1 }
    }

    pub fn extras(self) -> usize {
        if let Self::Ordinal { classes } = self { classes - 1 } else { 0 }
    }

    /// The length of a flat vector with `width` numbers for each equation.
    pub(crate) fn flat_len(self, width: usize) -> usize {
        self.equations() * width + self.extras()
    }

    /// A flat vector's equations, and its extras.
    pub(crate) fn split(self, flat: &[f64]) -> (impl Iterator<Item = &[f64]> + Clone, &[f64]) {
        let (equations, extras) = flat.split_at(flat.len() - self.extras());
        let width = equations.len() / self.equations();
        ((0..self.equations()).map(move |index| &equations[index * width..][..width]), extras)
    }

    /// A flat vector with each equation converted, and the extras as they are.
    pub(crate) fn map(self, flat: &[f64], convert: impl Fn(&[f64]) -> Vec<f64>) -> Vec<f64> {
        let (mut equations, extras) = self.split(flat);
        let mut converted = equations.next().map(&convert).unwrap_or_default();
        equations.for_each(|equation| converted.extend(convert(equation)));
        converted.extend(extras);
        converted
    }

    /// How many positions at the front of a flat vector are hidden from callers.
    pub(crate) fn hidden(self) -> usize {
        usize::from(self.extras() > 0)
    }

    /// Moves an ordinal model's intercept into its thresholds, in a matrix that has `width`
    /// numbers for each flat position.
    pub(crate) fn hide_intercept(self, matrix: &mut Vec<f64>, width: usize) {
        if self.hidden() > 0 && width > 0 {
            let intercept: Vec<f64> = matrix.drain(..width).collect();
            let thresholds = matrix.rchunks_exact_mut(width).take(self.extras());
            thresholds.for_each(|threshold| add_scaled(threshold, -1.0, &intercept));
        }
    }

    /// The extras that a row of this class depends on: the thresholds above and below it.
    pub(crate) fn extras_of(self, class: u32) -> [Option<usize>; 2] {
        let class = class as usize;
        [Some(class), class.checked_sub(1)].map(|extra| extra.filter(|&k| k < self.extras()))
    }

    /// The lines of [`Derivatives::scores`] and of [`Derivatives::information`].
    pub(crate) fn derivative_lines(self) -> [usize; 2] {
        match self {
            Self::Binomial => [1, 1],
            Self::Multinomial { classes } => [classes - 1, classes],
            Self::Ordinal { .. } => [3, 3],
        }
    }

    /// Fills `out` from the linear predictors `eta`, which may be overwritten.
    pub(crate) fn weigh(
        self,
        (link, kind): (Link, Information),
        rows: Outcomes,
        (eta, extras): (&mut [f64], &[f64]),
        out: &mut Derivatives,
    ) {
        out.loss = match self {
            Self::Binomial => {
                let observed = (rows.y, rows.weights);
                binomial::weigh_rows(link, kind, observed, eta, out.scores, out.information)
            }
            Self::Multinomial { .. } => multinomial::weigh(rows, eta, out),
            Self::Ordinal { .. } => ordinal::weigh(link, rows, eta, extras, out),
        };
    }

    /// The information is a weighted sum of squared differences. These are the pairs of equations,
    /// or of an equation and zero, whose difference is squared.
    pub(crate) fn pairs(self) -> impl Iterator<Item = (usize, Option<usize>)> {
        (0..self.equations()).flat_map(|a| (0..=a).map(move |b| (a, b.checked_sub(1))))
    }

    /// Each row's weight on one of [`Family::pairs`]. `spare` is a line to work in.
    pub(crate) fn pair_weights<'a>(
        self,
        pair: (usize, Option<usize>),
        information: &'a [f64],
        spare: &'a mut [f64],
    ) -> &'a [f64] {
        match self {
            Self::Binomial => return information,
            Self::Multinomial { .. } => multinomial::pair_weights(pair, information, spare),
            Self::Ordinal { .. } => ordinal::slope_weights(information, spare),
        }
        spare
    }

    /// Each row's information times a change in its linear predictors and extras, laid out as its
    /// scores are. Differences are taken first, so a change that cancels gives exactly that.
    pub(crate) fn times_information(
        self,
        rows: Outcomes,
        information: &[f64],
        (eta, extras): (&[f64], &[f64]),
        out: &mut [f64],
    ) {
        if let Self::Ordinal { .. } = self {
            return ordinal::times_information(rows.codes, information, eta, extras, out);
        }
        let len = rows.y.len();
        let (mut spare, mut pulls) = (vec![0.0; len], vec![0.0; len]);
        out.fill(0.0);
        for (a, b) in self.pairs() {
            let weights = self.pair_weights((a, b), information, &mut spare);
            pulls.copy_from_slice(&eta[a * len..][..len]);
            vectorized!({
                if let Some(b) = b {
                    add_scaled(&mut pulls, -1.0, &eta[b * len..]);
                }
                pulls.iter_mut().zip(weights).for_each(|(pull, weight)| *pull *= weight);
                add_scaled(&mut out[a * len..], 1.0, &pulls);
                if let Some(b) = b {
                    add_scaled(&mut out[b * len..], -1.0, &pulls);
                }
            })
        }
    }

    /// Information in which every margin that is not separated has the same say.
    pub(crate) fn unit_information(self, rows: Outcomes, information: &mut [f64]) {
        information.fill(0.0);
        let margins = information.iter_mut().zip(rows.margin_weights);
        margins.for_each(|(unit, &weight)| *unit = f64::from(weight != 0.0));
        if let Self::Multinomial { .. } = self {
            for (row, &class) in rows.codes.iter().enumerate() {
                information[class as usize * rows.codes.len() + row] = 1.0;
            }
        }
    }

    pub(crate) fn margins_per_row(self) -> usize {
        match self {
            Self::Binomial => 1,
            Self::Multinomial { classes } => classes,
            Self::Ordinal { .. } => 2,
        }
    }

    /// The class whose rows lack this margin, in a family other than the binomial.
    pub(crate) fn class_without(self, margin: usize) -> usize {
        if let Self::Ordinal { classes } = self { [classes - 1, 0][margin] } else { margin }
    }

    /// Whether a row's margin rises as the link's probability falls.
    pub(crate) fn is_lower_tail(self, y: f64, margin: usize) -> bool {
        if self == Self::Binomial { y == 0.0 } else { margin == 1 }
    }

    /// A margin of a row of this class is the first side less the second.
    pub(crate) fn sides(self, class: usize, margin: usize) -> [Side; 2] {
        let predictor = |class: usize| class.checked_sub(1).map_or(Side::Zero, Side::Equation);
        match (self, margin) {
            (Self::Binomial, _) => [predictor(class), predictor(1 - class)],
            (Self::Multinomial { .. }, other) => [predictor(class), predictor(other)],
            (Self::Ordinal { .. }, 0) => [Side::Extra(class), Side::Equation(0)],
            (Self::Ordinal { .. }, _) => [Side::Equation(0), Side::Extra(class - 1)],
        }
    }

    /// Writes a line for each margin. A row that holds several classes has no side to be on, so
    /// any difference between those counts against it.
    pub(crate) fn margins(self, rows: Outcomes, (eta, extras): (&[f64], &[f64]), out: &mut [f64]) {
        match self {
            Self::Binomial => binomial::margins(rows.y, eta, out),
            Self::Multinomial { .. } => multinomial::margins(rows, eta, out),
            Self::Ordinal { .. } => ordinal::margins(rows.codes, eta, extras, out),
        }
    }

    /// The intercepts, or else the thresholds, that fit classes of these total weights.
    pub(crate) fn null_estimates(self, link: Link, class_weights: &[f64]) -> Vec<f64> {
        match self {
            Self::Binomial => {
                vec![link.quantile(class_weights[1] / (class_weights[0] + class_weights[1]))]
            }
            Self::Multinomial { .. } => {
                class_weights[1..].iter().map(|weight| (weight / class_weights[0]).ln()).collect()
            }
            Self::Ordinal { .. } => ordinal::null_thresholds(link, class_weights),
        }
    }
}

/// A choice made with a mask. An `if` that keeps the old value compiles to a branch for each row.
#[inline(always)]
pub(crate) fn select(condition: bool, chosen: f64, otherwise: f64) -> f64 {
    let mask = u64::from(condition).wrapping_neg();
    f64::from_bits(chosen.to_bits() & mask | otherwise.to_bits() & !mask)
}
