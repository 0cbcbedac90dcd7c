//! The matched sets, in batches of sets that have the same numbers of rows and of cases.
//!
//! The sets of a batch lie side by side in *lanes*, so that the work within a set is done for
//! many sets by each vector instruction. A set's cases come first. Its first row is subtracted from
//! all its rows, which the likelihood does not notice, and which removes a column's origin exactly.

use std::ops::Range;

use crate::data::members::Members;
use crate::fit::grouped::gather::{NOWHERE, Places, check_count, gather, width_of};
use crate::fit::grouped::{Factor, conditional::Matched};
use crate::linalg::add_to;
use crate::linalg::simd::linear::PADDING;
use crate::runtime::chunks::{Chunks, Cost, split};
use crate::runtime::memory;
use crate::runtime::pool::Workers;
use crate::{Error, Result};

/// The lanes of a batch that takes the recursion, if there are enough sets to fill half of them.
pub(super) const LANES: usize = 8;
/// With this many cases, a set is a batch by itself, and can take the Fourier sum.
pub(super) const MANY_CASES: usize = 16;
/// The recursion follows no more counts of cases than this, in a set that the sum leaves to it.
const WIDEST_BAND: f64 = 64.0;
/// About the rows of a batch of sets with one case.
const TILE: usize = 512;
/// The recursion's table for one set may have this many numbers.
const LARGEST_TABLE: f64 = 2e8;

#[derive(Debug, Clone)]
pub(super) struct Batch {
    pub size: usize,
    pub cases: usize,
    /// Its lanes, as a range of all the batches' lanes.
    pub lanes: Range<usize>,
    /// Its rows, as a range of all the batches' rows. They are in order of position, then lane.
    pub rows: Range<usize>,
}

impl Batch {
    /// Whether it holds sets with one case, by column, for the tile kernels.
    pub fn is_tile(&self) -> bool {
        self.lanes.len() > LANES
    }

    /// Where a position's lanes of a column begin, among the batch's numbers.
    #[inline(always)]
    pub fn place(&self, position: usize, column: usize, line: usize) -> usize {
        let index =
            if self.is_tile() { column * self.size + position } else { position * line + column };
        index * self.lanes.len()
    }
}

pub(super) struct Sets {
    pub width: usize,
    /// The columns, and then any offset.
    pub line: usize,
    pub values: Vec<f64>,
    pub batches: Vec<Batch>,
    /// For each lane, its set, or [`NOWHERE`] if it only fills a batch.
    pub sets: Vec<u32>,
    /// For each lane, its set's weight.
    pub weights: Vec<f64>,
    /// For each set, whether cases and controls have changed places, and its columns their signs.
    /// The recursion's work grows with the cases, so they are always the smaller class.
    pub is_flipped: Vec<bool>,
    pub places: Places,
    /// For each column, about what its sum of squares lost with the first rows.
    pub origins: Vec<f64>,
    /// Ranges of the batches, for the threads.
    pub chunks: Vec<Range<usize>>,
}

impl Sets {
    /// Of the rows that count and are not `separated`, in the sets that then have both outcomes.
    pub fn new(matched: Matched, separated: Option<&[bool]>, workers: &Workers) -> Result<Self> {
        let Matched { seen, sets: Factor { codes, levels }, set_weights } = matched;
        let outcomes = |row: usize| {
            let count = seen.weights.map_or(1.0, |counts| counts[row]);
            let count = if separated.is_some_and(|all| all[row]) { 0.0 } else { count };
            let cases = (count * seen.y[row] + 0.5) as u32;
            [(count as u32).saturating_sub(cases), cases]
        };
        check_count(2 * levels)?;
        // A set's controls and its cases are sorted as two groups.
        let group_of = |row: usize| match outcomes(row) {
            [0, 0] => NOWHERE,
            [_, cases] => codes[row].saturating_mul(2).saturating_add(cases),
        };
        let repeats = match seen.weights.is_some_and(|all| all.iter().any(|&count| count > 1.0)) {
            true => Some(Trials::new(matched.sets, outcomes)?),
            false => None,
        };
        let trials = repeats.as_ref().map_or(codes.len(), |own| own.groups.len());
        let group_of =
            |at: usize| repeats.as_ref().map_or_else(|| group_of(at), |own| own.groups[at]);
        let Members { starts, positions: mut places, .. } =
            Members::new((trials, 2 * levels), group_of, workers)?;
        let size = |group: usize| starts[group + 1] - starts[group];
        let counts = workers.collect(levels, 2.0, |set| [size(2 * set), size(2 * set + 1)])?;
        let is_flipped = memory::collect(counts.iter().map(|own| own[1] > own[0]))?;
        let (batches, sets) = batches_of(&counts)?;
        let rows = batches.last().map_or(0, |last| last.rows.end);
        check_count(rows)?;

        // For each set, the place of its first row, and the distance between its rows.
        let mut lanes = memory::filled([NOWHERE; 2], levels)?;
        for batch in &batches {
            for (&set, first) in sets[batch.lanes.clone()].iter().zip(batch.rows.start as u32..) {
                if let Some(own) = lanes.get_mut(set as usize) {
                    *own = [first, batch.lanes.len() as u32];
                }
            }
        }
        workers.map_runs(&mut places, 12.0, |trials, places| {
            for (at, place) in trials.zip(places).filter(|(_, place)| **place != NOWHERE) {
                let group = group_of(at) as usize;
                let ([first, apart], is_later) =
                    (lanes[group / 2], (group % 2 == 1) == is_flipped[group / 2]);
                let position = *place - starts[group] + u32::from(is_later) * size(group ^ 1);
                *place = if first == NOWHERE { NOWHERE } else { first + position * apart };
            }
        });
        let places = Places { places, starts: repeats.map(|own| own.starts) };

        let (width, extras) = (width_of(seen.design), seen.offset.as_slice());
        let weight = |&set: &u32| match set_weights {
            _ if set == NOWHERE => 0.0,
            Some(weights) => weights[set as usize],
            None => 1.0,
        };
        let mut all = Self {
            width,
            line: width + extras.len(),
            values: gather(seen.design, extras, &places, rows, workers)?,
            weights: memory::collect(sets.iter().map(weight))?,
            chunks: chunks_of(&batches, width),
            origins: vec![0.0; width],
            batches,
            sets,
            is_flipped,
            places,
        };
        all.arrange(workers)?;
        Ok(all)
    }

    /// Turns each batch from a matrix by rows into its own layout, less each set's first row.
    fn arrange(&mut self, workers: &Workers) -> Result<()> {
        let Self { line, ref batches, ref sets, ref weights, ref is_flipped, .. } = *self;
        let rows_of =
            |chunk: &Range<usize>| batches[chunk.clone()].iter().map(|own| own.rows.len());
        let lengths = self.chunks.iter().map(|chunk| line * rows_of(chunk).sum::<usize>());
        let jobs = self.chunks.iter().zip(split(&mut self.values, lengths));
        let parts = workers.map(jobs, |(chunk, values)| {
            let (mut origins, mut by_row) = (vec![0.0; line], vec![]);
            let parts = split(values, rows_of(chunk).map(|rows| rows * line));
            for (batch, values) in batches[chunk.clone()].iter().zip(parts) {
                memory::require::<f64>(values.len())?;
                by_row.clear();
                by_row.extend_from_slice(values);
                let (lanes, apart) = (batch.lanes.len(), batch.place(0, 1, line));
                for (lane, at) in batch.lanes.clone().enumerate() {
                    let is_flipped = is_flipped.get(sets[at] as usize) == Some(&true);
                    let (sign, first) =
                        (if is_flipped { -1.0 } else { 1.0 }, &by_row[lane * line..][..line]);
                    origins.iter_mut().zip(first).for_each(|(sum, x)| *sum += weights[at] * x * x);
                    for position in 0..batch.size {
                        let from = by_row[(position * lanes + lane) * line..].iter().zip(first);
                        let start = batch.place(position, 0, line) + lane;
                        for (column, (x, first)) in from.enumerate() {
                            values[start + column * apart] = sign * (x - first);
                        }
                    }
                }
            }
            Ok(origins)
        })?;
        parts.iter().for_each(|part| add_to(&mut self.origins, part));
        Ok(())
    }

    /// A batch's part of `values`, which has the shape of the sets' own.
    pub fn part<'v>(&self, values: &'v [f64], batch: &Batch) -> &'v [f64] {
        &values[batch.rows.start * self.line..batch.rows.end * self.line]
    }
}

/// The trials of the sets that have both outcomes, where a row can stand for several.
struct Trials {
    /// Where each row's begin, and then where the last one's end.
    starts: Vec<usize>,
    /// Twice each one's set, plus 1 for a case.
    groups: Vec<u32>,
}

impl Trials {
    fn new(Factor { codes, levels }: Factor, outcomes: impl Fn(usize) -> [u32; 2]) -> Result<Self> {
        let mut counts = memory::zeros::<[usize; 2]>(levels)?;
        for (row, &set) in codes.iter().enumerate() {
            let own = counts.get_mut(set as usize).into_iter().flatten();
            own.zip(outcomes(row)).for_each(|(own, more)| *own += more as usize);
        }
        let mut total = 0;
        for &[a, b] in counts.iter().filter(|own| !own.contains(&0)) {
            check_size(a + b, a.min(b))?;
            total += a + b;
        }
        check_count(total)?;
        let (mut starts, mut groups) =
            (memory::zeros(codes.len() + 1)?, memory::with_capacity(total)?);
        for (row, &set) in codes.iter().enumerate() {
            if counts.get(set as usize).is_some_and(|own| !own.contains(&0)) {
                for (group, count) in (2 * set..).zip(outcomes(row)) {
                    groups.resize(groups.len() + count as usize, group);
                }
            }
            starts[row + 1] = groups.len();
        }
        Ok(Self { starts, groups })
    }
}

fn check_size(size: usize, cases: usize) -> Result<()> {
    if size as f64 * band_of(cases) > LARGEST_TABLE {
        return Err(Error::Data(format!(
            "a set has {size} trials, which is too many for the exact conditional likelihood. \
             Sets so large bias no slope, so absorb them, as in fl.glm(\"y ~ x | set\", data)."
        )));
    }
    Ok(())
}

/// The batches of the sets that have both outcomes, and the set in each lane.
fn batches_of(counts: &[[u32; 2]]) -> Result<(Vec<Batch>, Vec<u32>)> {
    let mut shapes = memory::with_capacity(counts.len())?;
    for (set, &[a, b]) in counts.iter().enumerate().filter(|(_, own)| !own.contains(&0)) {
        shapes.push(((a + b, a.min(b)), set as u32));
    }
    shapes.sort_unstable();
    let (mut batches, mut sets) = (Vec::<Batch>::new(), memory::with_capacity(shapes.len())?);
    for mut alike in shapes.chunk_by(|a, b| a.0 == b.0) {
        let (size, cases) = (alike[0].0.0 as usize, alike[0].0.1 as usize);
        check_size(size, cases)?;
        while !alike.is_empty() {
            let lanes = match alike.len() {
                count @ PADDING.. if cases == 1 => {
                    count.min(TILE / (size - 1)).max(PADDING) / PADDING * PADDING
                }
                count if 2 * count >= LANES && size <= TILE && cases < MANY_CASES => LANES,
                _ => 1,
            };
            let (first, start) = (sets.len(), batches.last().map_or(0, |last| last.rows.end));
            sets.extend(alike.iter().take(lanes).map(|own| own.1));
            sets.resize(first + lanes, NOWHERE);
            alike = &alike[lanes.min(alike.len())..];
            batches.push(Batch {
                size,
                cases,
                lanes: first..sets.len(),
                rows: start..start + size * lanes,
            });
        }
    }
    Ok((batches, sets))
}

/// About how many counts of cases the recursion follows at once.
pub(super) fn band_of(cases: usize) -> f64 {
    (cases as f64 + 1.0).min(WIDEST_BAND)
}

/// Ranges of the batches that take about the same work.
fn chunks_of(batches: &[Batch], width: usize) -> Vec<Range<usize>> {
    let mut before = vec![0.0];
    for batch in batches {
        let (width, lanes) = (width as f64 + 2.0, batch.lanes.len().min(LANES) as f64);
        let each = match batch.is_tile() {
            true => 8.0 + width * (1.0 + width / 16.0),
            false if batch.cases >= MANY_CASES => 200.0 + width * (16.0 + width / 16.0),
            false => (100.0 + width * (4.0 * band_of(batch.cases) + width)) / lanes,
        };
        before.push(before[before.len() - 1] + each * batch.rows.len() as f64);
    }
    let cycles = before[batches.len()];
    let count = Chunks::new(batches.len(), Cost { cycles, sum: width * width, room: 0.0 }).count();
    let cut = |chunk: usize| match chunk == count {
        true => batches.len(),
        false => before.partition_point(|&done| done < cycles * chunk as f64 / count as f64),
    };
    (0..count).map(|chunk| cut(chunk)..cut(chunk + 1)).collect()
}
