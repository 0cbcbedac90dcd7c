//! Rows that finite coefficients do not speak for: those that break a relation which every
//! training row kept, and those that separation sends to a limit.

use serde::Deserialize;

use crate::data::plan::Unseen;
use crate::data::plan::fault::listing;
use crate::{Error, Result};

/// A row that separation moves has its η at least this far out, within 5e-18 of every link's limit.
/// The fit puts its own separated rows further out, so they keep their η.
pub const LIMIT: f64 = 40.0;
/// The `share` and `slack` of the separating direction, which moves a separated row by 50 or more.
pub const DIRECTION_TOLERANCE: (f64, f64) = (1e-6, 0.01);
const MOST_COLUMNS_SHOWN: usize = 5;

/// A weighted sum of columns that is 0 in every training row, which aliases the last of them.
///
/// A row keeps it if the sum is within `slack`, plus `share` of its addends' sizes.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Relation {
    /// In ascending order.
    pub columns: Vec<usize>,
    pub weights: Vec<f64>,
    pub share: f64,
    pub slack: f64,
}

impl Relation {
    fn of_direction(direction: &[f64]) -> Self {
        let moving = direction.iter().copied().enumerate().filter(|&(_, weight)| weight != 0.0);
        let ((columns, weights), (share, slack)) = (moving.unzip(), DIRECTION_TOLERANCE);
        Self { columns, weights, share, slack }
    }

    fn suits(&self, width: usize) -> bool {
        self.columns.len() == self.weights.len()
            && self.columns.is_sorted_by(|a, b| a < b)
            && self.columns.last().is_some_and(|&last| last < width)
            && self.weights.iter().all(|weight| weight.is_finite())
            && self.share.min(self.slack) >= 0.0
    }

    /// The error for a `row` that breaks it. `name` gives `None` for the intercept.
    pub(super) fn refusal(&self, row: &str, name: impl Fn(usize) -> Option<String>) -> Error {
        let mut others: Vec<_> = self.columns.iter().filter_map(|&column| name(column)).collect();
        let own = others.pop().unwrap_or_default();
        let how = match self.columns.len() {
            1 => "was 0".into(),
            _ if others.is_empty() => "was constant".into(),
            _ => format!("followed from {}", listing(others.into_iter(), MOST_COLUMNS_SHOWN)),
        };
        Error::Data(format!(
            "the training data does not determine a prediction for {row}.\nIn every training row \
             {own} {how}, so it has no coefficient, and this row differs. \
             Pass unseen=\"nan\" to score such rows as missing."
        ))
    }
}

/// A model's relations and its separating direction, arranged to check rows by.
#[derive(Debug, Clone)]
pub(crate) struct Support {
    /// The relations, then any direction.
    sums: Vec<Relation>,
    relations: usize,
    /// For each column, the sums that it is in and its weights there.
    by_column: Vec<Vec<(usize, f64)>>,
    unseen: Unseen,
}

impl Support {
    /// `None` if the coefficients of these `width` columns speak for every row.
    pub fn new(
        relations: &[Relation],
        direction: Option<&[f64]>,
        width: usize,
        unseen: Unseen,
    ) -> Result<Option<Self>> {
        let mut sums = if unseen == Unseen::Reference { vec![] } else { relations.to_vec() };
        let relations = sums.len();
        sums.extend(direction.map(Relation::of_direction));
        if let Some(misfit) = sums.iter().position(|sum| !sum.suits(width)) {
            let what = if misfit < relations { "an aliased column" } else { "the direction" };
            return Err(Error::Format(format!("{what} does not suit {width} coefficients")));
        }
        if sums.is_empty() {
            return Ok(None);
        }
        let mut by_column = vec![vec![]; width];
        for (index, sum) in sums.iter().enumerate() {
            for (&column, &weight) in sum.columns.iter().zip(&sum.weights) {
                by_column[column].push((index, weight));
            }
        }
        Ok(Some(Self { sums, relations, by_column, unseen }))
    }

    pub(super) fn reads(&self, column: usize) -> bool {
        !self.by_column[column].is_empty()
    }

    /// A column's part in the separating direction.
    pub(super) fn direction(&self, column: usize) -> f64 {
        let last = self.by_column[column].last();
        last.filter(|&&(index, _)| index == self.relations).map_or(0.0, |&(_, weight)| weight)
    }

    pub(super) fn judge(&self) -> Judge<'_> {
        Judge { support: self, totals: vec![[0.0; 2]; self.sums.len()], touched: vec![] }
    }
}

/// Checks one row after another, in time that follows a row's entries and not the relations.
pub(super) struct Judge<'a> {
    support: &'a Support,
    /// Each sum, and its addends' sizes. All are 0 between rows.
    totals: Vec<[f64; 2]>,
    touched: Vec<usize>,
}

impl<'a> Judge<'a> {
    /// Corrects a row's η, and gives how far the separating direction moves it, or 0.
    /// `entries` need hold only the columns that the support reads.
    #[inline(always)]
    pub fn settle(
        &mut self,
        eta: &mut f64,
        entries: impl Iterator<Item = (usize, f64)>,
    ) -> std::result::Result<f64, &'a Relation> {
        if eta.is_nan() {
            return Ok(0.0);
        }
        let Support { sums, relations, by_column, unseen } = self.support;
        entries.for_each(|(column, x)| {
            for &(index, weight) in &by_column[column] {
                let ([sum, size], addend) = (self.totals[index], weight * x);
                if size == 0.0 {
                    self.touched.push(index);
                }
                self.totals[index] = [sum + addend, size + addend.abs()];
            }
        });
        let (mut broken, mut moved) = (None, 0.0);
        while let Some(index) = self.touched.pop() {
            let ([sum, size], relation) = (std::mem::take(&mut self.totals[index]), &sums[index]);
            if sum.abs() > relation.slack + relation.share * size {
                match index < *relations {
                    true => broken = Some(relation),
                    false => moved = sum,
                }
            }
        }
        *eta = match broken {
            Some(relation) if *unseen == Unseen::Raise => return Err(relation),
            Some(_) => f64::NAN,
            None if moved > 0.0 => eta.max(LIMIT),
            None if moved < 0.0 => eta.min(-LIMIT),
            None => *eta,
        };
        Ok(moved)
    }
}
