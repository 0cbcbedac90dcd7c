//! Rows whose prediction is not simply `x'β`. A row that breaks a relation which every training row
//! kept is undetermined. Under separation, a row goes to its limit if the separating directions
//! agree on it, and is undetermined if they do not.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::cone::{Cone, Constraints, Direction, Moves};
use crate::data::plan::Unseen;
use crate::data::plan::fault::listing;
use crate::{Error, Result};

/// A row that separation moves has its η at least this far out, within 5e-18 of every link's limit.
/// The fit puts its own separated rows further out, so they keep their η.
pub const LIMIT: f64 = 40.0;
/// The `share` and `slack` of the separating direction, which moves a separated row by 50 or more.
pub const DIRECTION_TOLERANCE: (f64, f64) = (1e-6, 0.01);
/// Those of the cone's edges. The share is small so that a column's origin, which inflates the
/// addends, does not hide a disagreement.
pub const RAY_TOLERANCE: (f64, f64) = (1e-10, 0.01);
/// Those of a function that is not a row, and so has no unit in which to give a slack.
const FUNCTION_TOLERANCE: (f64, f64) = (1e-7, 0.0);
const MOST_COLUMNS_SHOWN: usize = 5;

/// A weighted sum of columns that is 0 in every training row, which aliases the last of them.
///
/// A row keeps it if the sum is within `slack`, plus `share` of its addends' sizes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Relation {
    /// In ascending order.
    pub columns: Vec<usize>,
    pub weights: Vec<f64>,
    pub share: f64,
    pub slack: f64,
}

impl Relation {
    fn suits(&self, width: usize) -> bool {
        self.columns.len() == self.weights.len()
            && self.columns.is_sorted_by(|a, b| a < b)
            && self.columns.last().is_none_or(|&last| last < width)
            && self.weights.iter().all(|weight| weight.is_finite())
            && self.share.min(self.slack) >= 0.0
    }
}

/// Why the training data does not determine a row's prediction.
#[derive(Debug, Clone, Copy)]
pub(super) enum Undetermined<'a> {
    Breaks(&'a Relation),
    /// The separating directions disagree. This holds the one inside their cone.
    Disputed(&'a Relation),
}

impl Undetermined<'_> {
    pub fn involves(self, column: usize) -> bool {
        let (Self::Breaks(sum) | Self::Disputed(sum)) = self;
        sum.columns.binary_search(&column).is_ok()
    }

    /// The error for `row`. `name` gives `None` for the intercept.
    pub fn refusal(self, row: &str, name: impl Fn(usize) -> Option<String>) -> Error {
        let (why, remedy) = match self {
            Self::Breaks(relation) => {
                let mut others: Vec<_> =
                    relation.columns.iter().copied().filter_map(name).collect();
                // The levels of an absorbed factor all bear its name.
                let count = others.len();
                others.dedup();
                if others.len() < count {
                    return Error::Undetermined(format!(
                        "the training data does not determine a prediction for {row}.\nThe \
                         training rows do not tell apart the effects of {}, as this row needs.",
                        listing(others.into_iter(), MOST_COLUMNS_SHOWN)
                    ));
                }
                let own = others.pop().unwrap_or_default();
                let how = match relation.columns.len() {
                    1 => "was 0".into(),
                    _ if others.is_empty() => "was constant".into(),
                    _ => {
                        format!("followed from {}", listing(others.into_iter(), MOST_COLUMNS_SHOWN))
                    }
                };
                let so = "so it has no coefficient, and this row differs";
                (format!("In every training row {own} {how}, {so}"), "")
            }
            Self::Disputed(_) => (
                "Some coefficients are infinite because of separation, and the training rows fit \
                 equally well whichever class they send this row to"
                    .into(),
                " A penalised fit determines every row.",
            ),
        };
        Error::Undetermined(format!(
            "the training data does not determine a prediction for {row}.\n{why}.{remedy}"
        ))
    }
}

/// A model's relations and separating directions, arranged to check rows by.
#[derive(Debug, Clone)]
pub(crate) struct Support {
    /// The relations, then any separating direction, the cone's rays, and its blocks' axes.
    sums: Vec<Relation>,
    relations: usize,
    /// Each block's axes, as a range of `sums`.
    blocks: Vec<(Range<usize>, Constraints)>,
    /// For each column, the sums that it is in and its weights there.
    by_column: Vec<Vec<(usize, f64)>>,
    unseen: Unseen,
}

impl Support {
    /// `None` if every row of these `width` columns is predicted by the coefficients alone.
    pub fn new(
        relations: &[Relation],
        separation: Option<(&[f64], &Cone)>,
        width: usize,
        unseen: Unseen,
    ) -> Result<Option<Self>> {
        let misfit = |what| Error::Format(format!("{what} does not suit {width} coefficients"));
        // To score every row, as R does, is to ask neither the relations nor the cone.
        let is_strict = unseen != Unseen::Reference;
        let mut sums = if is_strict { relations.to_vec() } else { vec![] };
        let (relations, mut blocks) = (sums.len(), vec![]);
        if !sums.iter().all(|sum| sum.suits(width) && !sum.columns.is_empty()) {
            return Err(misfit("an aliased column"));
        }
        let along = |Direction { positions, weights }, (share, slack)| Relation {
            columns: positions,
            weights,
            share,
            slack,
        };
        if let Some((direction, cone)) = separation {
            let moving = direction.iter().copied().enumerate().filter(|&(_, weight)| weight != 0.0);
            let (positions, weights) = moving.unzip();
            sums.push(along(Direction { positions, weights }, DIRECTION_TOLERANCE));
            if is_strict {
                sums.extend(cone.rays.iter().map(|ray| along(ray.clone(), RAY_TOLERANCE)));
                for block in &cone.blocks {
                    let constraints = Constraints::new(block).ok_or(misfit("the direction"))?;
                    blocks.push((sums.len()..sums.len() + block.axes.len(), constraints));
                    sums.extend(block.axes.iter().map(|axis| along(axis.clone(), RAY_TOLERANCE)));
                }
            }
            if direction.len() != width || !sums.iter().all(|sum| sum.suits(width)) {
                return Err(misfit("the direction"));
            }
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
        Ok(Some(Self { sums, relations, blocks, by_column, unseen }))
    }

    pub(super) fn reads(&self, column: usize) -> bool {
        !self.by_column[column].is_empty()
    }

    /// A column's part in the separating direction.
    pub(super) fn direction(&self, column: usize) -> f64 {
        let own = self.by_column[column].iter().find(|&&(index, _)| index == self.relations);
        own.map_or(0.0, |&(_, weight)| weight)
    }

    pub(super) fn judge(&self) -> Judge<'_> {
        Judge { support: self, totals: vec![[0.0; 2]; self.sums.len()], touched: vec![] }
    }
}

/// The [`Moves::limit`] of linear functions of the coefficients, each given as its positions and
/// weights. With `are_rows`, they are allowed the rounding that a prediction is.
pub fn limits<E: Iterator<Item = (usize, f64)>>(
    (direction, cone): (&[f64], &Cone),
    functions: impl Iterator<Item = E>,
    are_rows: bool,
) -> Result<Vec<f64>> {
    let support = Support::new(&[], Some((direction, cone)), direction.len(), Unseen::Raise)?;
    let Some(mut support) = support else { return Ok(vec![]) };
    if !are_rows {
        support.sums.iter_mut().for_each(|sum| (sum.share, sum.slack) = FUNCTION_TOLERANCE);
    }
    let mut judge = support.judge();
    Ok(functions.map(|entries| judge.verdict(entries).moves.limit()).collect())
}

/// What the sums say of one row.
#[derive(Default)]
pub(super) struct Verdict<'a> {
    pub broken: Option<&'a Relation>,
    pub moves: Moves,
    /// How far the direction inside the cone moves the row.
    pub distance: f64,
}

/// Checks one row after another, in time that follows a row's entries and not the model's size.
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
    ) -> Result<f64, Undetermined<'a>> {
        if eta.is_nan() {
            return Ok(0.0);
        }
        let Verdict { broken, moves, distance } = self.verdict(entries);
        *eta = match (broken, moves.up, moves.down) {
            (Some(relation), ..) if self.support.unseen == Unseen::Raise => {
                return Err(Undetermined::Breaks(relation));
            }
            (Some(_), ..) => f64::NAN,
            (None, true, true) => self.dispute()?,
            (None, true, false) => eta.max(LIMIT),
            (None, false, true) => eta.min(-LIMIT),
            (None, false, false) => return Ok(0.0),
        };
        Ok(distance)
    }

    /// What a row that the directions disagree on gets: an error, or else NaN.
    pub fn dispute(&self) -> Result<f64, Undetermined<'a>> {
        let Support { sums, relations, unseen, .. } = self.support;
        if *unseen == Unseen::Raise {
            Err(Undetermined::Disputed(&sums[*relations]))
        } else {
            Ok(f64::NAN)
        }
    }

    #[inline(always)]
    pub fn verdict(&mut self, entries: impl Iterator<Item = (usize, f64)>) -> Verdict<'a> {
        let Support { sums, relations, blocks, by_column, .. } = self.support;
        entries.for_each(|(column, x)| {
            for &(index, weight) in &by_column[column] {
                let ([sum, size], addend) = (self.totals[index], weight * x);
                if size == 0.0 {
                    self.touched.push(index);
                }
                self.totals[index] = [sum + addend, size + addend.abs()];
            }
        });
        let first_axis = blocks.first().map_or(sums.len(), |(axes, _)| axes.start);
        let mut verdict = Verdict::default();
        while let Some(index) = self.touched.pop() {
            if index >= first_axis {
                self.judge_block(index, &mut verdict.moves);
                continue;
            }
            let ([sum, size], relation) = (std::mem::take(&mut self.totals[index]), &sums[index]);
            if index == *relations {
                verdict.distance += sum;
            }
            if sum.abs() > relation.slack + relation.share * size {
                match index < *relations {
                    true => verdict.broken = Some(relation),
                    false => verdict.moves.include(sum),
                }
            }
        }
        verdict
    }

    /// Judges, and clears the totals of, the block that has this axis.
    #[cold]
    fn judge_block(&mut self, axis: usize, moves: &mut Moves) {
        let Support { sums, blocks, .. } = self.support;
        let (axes, constraints) = &blocks[blocks.partition_point(|(axes, _)| axes.end <= axis)];
        let totals = &mut self.totals[axes.clone()];
        let size: f64 = totals.iter().map(|[_, size]| size).sum();
        let tolerance = sums[axis].slack + sums[axis].share * size;
        let mut changes: Vec<f64> = totals.iter_mut().map(|own| std::mem::take(own)[0]).collect();
        if changes.iter().any(|change| change.abs() > tolerance) {
            constraints.include(&mut changes, tolerance, moves);
        }
    }
}
