//! The rows of an absorbed fit, without the levels that have one outcome, sorted by the *lead*:
//! the factor with the most levels.
//!
//! A coefficient vector holds the slopes, the lead's effects, and then those of the other factors.

use std::ops::Range;

use super::Factor;
use crate::data::members::Members;
use crate::fit::grouped::gather::{NOWHERE, Places, check_count, gather, width_of};
use crate::pass::Observations;
use crate::runtime::chunks::{Chunks, Cost, split};
use crate::runtime::memory;
use crate::runtime::pool::Workers;
use crate::{Error, Result};

/// Columns are summed by level, and solved for, this many at a time.
pub(super) const LANES: usize = 8;
const MOST_CHUNKS: usize = 32;

pub(super) struct SortedRows {
    pub width: usize,
    /// The numbers for each row: its columns, its response, then any weight and any offset.
    pub line: usize,
    pub weight_column: Option<usize>,
    pub offset_column: Option<usize>,
    /// With spare lines at the end, so that a row's last lanes can always be read.
    pub values: Vec<f64>,
    /// Where each of the lead's levels begins, and then where the last one ends.
    pub starts: Vec<usize>,
    /// For each row, its level of each other factor, counted across all of those.
    pub codes: Vec<u32>,
    /// For each factor as it was given, each of its levels' place among all the effects.
    pub effects_of: Vec<Vec<u32>>,
    /// Each factor's range of the effects, the lead first.
    pub factors: Vec<Range<usize>>,
    /// Ranges of the lead's levels, for the threads.
    pub chunks: Vec<Range<usize>>,
    pub places: Places,
}

/// A level's rows: how many have an event, how many have a non-event, and how many there are.
type Counts = [u32; 3];

impl SortedRows {
    pub fn new(seen: Observations, given: &[Factor], workers: &Workers) -> Result<Self> {
        let (is_kept, counts) = informative_rows(seen, given, workers)?;
        let kept = |factor: usize| counts[factor].iter().filter(|own| own[2] > 0).count();
        let mut order: Vec<usize> = (0..given.len()).collect();
        order.sort_by_key(|&factor| std::cmp::Reverse(kept(factor)));

        let (mut effects_of, mut factors) = (vec![vec![]; given.len()], Vec::<Range<usize>>::new());
        let mut starts = vec![0];
        for &factor in &order {
            let sizes =
                counts[factor].iter().enumerate().map(|(level, own)| (own[2], level as u32));
            let mut levels = memory::collect(sizes)?;
            levels.retain(|&(size, _)| size > 0);
            if factors.is_empty() {
                // Levels of one size are neighbours, so that the processor predicts their loops.
                levels.sort_unstable();
                levels
                    .iter()
                    .for_each(|own| starts.push(starts[starts.len() - 1] + own.0 as usize));
            }
            let first = factors.last().map_or(0, |earlier| earlier.end);
            factors.push(first..first + levels.len());
            check_count(first + levels.len())?;
            effects_of[factor] = memory::filled(NOWHERE, given[factor].levels)?;
            for (&(_, level), place) in levels.iter().zip(first as u32..) {
                effects_of[factor][level as usize] = place;
            }
        }

        let (groups, rows) = (factors[0].len(), starts[starts.len() - 1]);
        let others = factors[factors.len() - 1].end - groups;
        let cost =
            Cost { cycles: 40.0 * rows as f64, sum: LANES * others, room: 4.0 * rows as f64 };
        let count = Chunks::new(groups.min(MOST_CHUNKS), cost).count();
        let cut = |chunk: usize| starts.partition_point(|&start| start < chunk * rows / count);
        let chunks = Vec::from_iter((0..count).map(|chunk| cut(chunk)..cut(chunk + 1)));

        let effect_of = |rank: usize, row: usize| {
            effects_of[order[rank]][given[order[rank]].codes[row] as usize]
        };
        let group_of = |row: usize| if is_kept[row] { effect_of(0, row) } else { NOWHERE };
        let members = Members::new((is_kept.len(), groups), group_of, workers)?;
        let apart = given.len() - 1;
        let mut codes = workers.filled(0, rows * apart)?;
        let spans = chunks.iter().map(|own| starts[own.start]..starts[own.end]);
        let parts = split(&mut codes, spans.clone().map(|span| span.len() * apart));
        workers.map_all(spans.zip(parts), |(span, codes)| {
            for rank in 1..given.len() {
                let codes = codes.iter_mut().skip(rank - 1).step_by(apart);
                for (code, &row) in codes.zip(&members.rows[span.clone()]) {
                    *code = effect_of(rank, row as usize) - groups as u32;
                }
            }
        });

        let (width, places) =
            (width_of(seen.design), Places { places: members.positions, starts: None });
        let extras: Vec<_> =
            [Some(seen.y), seen.weights, seen.offset].into_iter().flatten().collect();
        let line = width + extras.len();
        Ok(Self {
            width,
            line,
            weight_column: seen.weights.map(|_| width + 1),
            offset_column: seen.offset.map(|_| line - 1),
            values: gather(seen.design, &extras, &places, rows + LANES, workers)?,
            chunks,
            starts,
            codes,
            effects_of,
            factors,
            places,
        })
    }

    pub fn len(&self) -> usize {
        self.starts[self.groups()]
    }

    /// The number of the lead's levels.
    pub fn groups(&self) -> usize {
        self.starts.len() - 1
    }

    /// The number of effects.
    pub fn levels(&self) -> usize {
        self.factors[self.factors.len() - 1].end
    }

    /// The number of factors besides the lead.
    pub fn others(&self) -> usize {
        self.factors.len() - 1
    }

    /// The rows of some of the lead's levels.
    pub fn rows_of(&self, groups: &Range<usize>) -> Range<usize> {
        self.starts[groups.start]..self.starts[groups.end]
    }

    /// Each row of some of the lead's levels, with its level.
    pub fn each(&self, groups: Range<usize>) -> impl Iterator<Item = (usize, usize)> + Clone {
        groups.flat_map(|group| self.rows_of(&(group..group + 1)).map(move |row| (row, group)))
    }

    pub fn all(&self) -> impl Iterator<Item = (usize, usize)> + Clone {
        self.each(0..self.groups())
    }

    pub fn y(&self, row: usize) -> f64 {
        self.values[row * self.line + self.width]
    }

    pub fn weight(&self, row: usize) -> f64 {
        self.weight_column.map_or(1.0, |column| self.values[row * self.line + column])
    }

    /// The places of a row's effects.
    pub fn effects(&self, (row, group): (usize, usize)) -> impl Iterator<Item = usize> {
        let codes = &self.codes[row * self.others()..][..self.others()];
        [group].into_iter().chain(codes.iter().map(|&code| self.groups() + code as usize))
    }

    /// A row's linear predictor, without its offset.
    pub fn product(&self, row: (usize, usize), coefficients: &[f64]) -> f64 {
        let (slopes, effects) = coefficients.split_at(self.width);
        let columns = slopes.iter().zip(&self.values[row.0 * self.line..]);
        let sum: f64 = columns.map(|(slope, x)| slope * x).sum();
        self.effects(row).fold(sum, |sum, place| sum + effects[place])
    }
}

/// Leaves out the rows of levels that have one outcome, whose effects are infinite, until there
/// are none. Gives whether each row is kept, and what remains of each factor's levels.
fn informative_rows(
    seen: Observations,
    factors: &[Factor],
    workers: &Workers,
) -> Result<(Vec<bool>, Vec<Vec<Counts>>)> {
    let rows = seen.design.rows();
    check_count(rows)?;
    let vectors = [Some(seen.y), seen.weights, seen.offset].into_iter().flatten().map(<[_]>::len);
    if factors.is_empty() || vectors.chain(factors.iter().map(|f| f.codes.len())).any(|n| n != rows)
    {
        return Err(Error::Data("the response and each factor need a value for every row".into()));
    }
    let mut is_kept =
        workers.collect(rows, 0.5, |row| seen.weights.is_none_or(|w| w[row] != 0.0))?;
    let counts_of = |row: usize| [u32::from(seen.y[row] > 0.0), u32::from(seen.y[row] < 1.0), 1];
    let count = |factor: &Factor| {
        let cost = Cost { cycles: 20.0 * rows as f64, sum: 2 * factor.levels, room: 0.0 };
        let count = |rows: Range<usize>| {
            let mut counts = memory::zeros::<Counts>(factor.levels)?;
            for row in rows.filter(|&row| is_kept[row]) {
                let unknown = || Error::Data("a row that counts is in no group".into());
                let own = counts.get_mut(factor.codes[row] as usize).ok_or_else(unknown)?;
                own.iter_mut().zip(counts_of(row)).for_each(|(own, more)| *own += more);
            }
            Ok(counts)
        };
        Chunks::new(rows, cost).fold(workers, count, |counts, later| {
            let each = counts.as_flattened_mut().iter_mut().zip(later.as_flattened());
            each.for_each(|(own, more)| *own += more);
        })
    };
    let mut counts = factors.iter().map(count).collect::<Result<Vec<_>>>()?;
    let has_one_outcome = |own: &Counts| (own[0] == 0) != (own[1] == 0);
    while let Some(worst) = counts.iter().position(|all| all.iter().any(has_one_outcome)) {
        workers.checkpoint()?;
        let is_dropped = memory::collect(counts[worst].iter().map(has_one_outcome))?;
        let dropped = workers.map_runs(&mut is_kept, 3.0, |rows, is_kept| {
            let mut dropped = vec![];
            for (row, is_kept) in rows.zip(is_kept) {
                if *is_kept && is_dropped[factors[worst].codes[row] as usize] {
                    *is_kept = false;
                    dropped.push(row);
                }
            }
            dropped
        });
        for (counts, factor) in counts.iter_mut().zip(factors) {
            for &row in dropped.iter().flatten() {
                let own = &mut counts[factor.codes[row] as usize];
                own.iter_mut().zip(counts_of(row)).for_each(|(own, less)| *own -= less);
            }
        }
    }
    Ok((is_kept, counts))
}
