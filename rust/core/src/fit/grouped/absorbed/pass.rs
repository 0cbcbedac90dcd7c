//! One pass over the sorted rows: the loss, and its derivatives summed by column and by level.

use std::ops::Range;

use super::effects::{ByLevel, add_parts};
use super::rows::{LANES, SortedRows};
use crate::data::table::ranges;
use crate::family::binomial::{Information, margin, weigh_rows};
use crate::family::link::Link;
use crate::linalg::simd::linear::{Columns, GRAM_PANEL, PADDING};
use crate::linalg::simd::{Aligned, Level, Strided};
use crate::linalg::{add_to, dot};
use crate::pass::Movement;
use crate::runtime::chunks::split;
use crate::runtime::memory;
use crate::runtime::pool::Workers;
use crate::{Result, vectorized};

const TILE: usize = 256;
const STRIDE: usize = TILE + 8;

/// What is minimised.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Loss {
    Model(Link, Information),
    /// The logit's, without the weights or the offset. These have no say in separation.
    PlainLogit,
    /// Half the sum of the squares of η, without the weights or the offset.
    Squares,
}

/// Sums over the rows of each level.
pub(super) struct LevelSums {
    /// The score and the information.
    pub totals: Vec<[f64; 2]>,
    /// Each column times the information.
    pub columns: ByLevel,
}

/// Some levels' part of the [`LevelSums`].
struct SomeLevels<'a> {
    totals: &'a mut [[f64; 2]],
    columns: Vec<&'a mut [[f64; LANES]]>,
}

impl LevelSums {
    fn zeros(levels: usize, width: usize, workers: &Workers) -> Result<Self> {
        let blocks = (0..width.div_ceil(LANES)).map(|_| workers.filled([0.0; LANES], levels));
        Ok(Self {
            totals: workers.filled([0.0; 2], levels)?,
            columns: blocks.collect::<Result<_>>()?,
        })
    }

    /// The parts for consecutive ranges of the levels, from the first.
    fn split(&mut self, ranges: &[Range<usize>]) -> Vec<SomeLevels<'_>> {
        let lengths = || ranges.iter().map(Range::len);
        let totals = split(&mut self.totals, lengths()).into_iter();
        let mut parts = Vec::from_iter(totals.map(|totals| SomeLevels { totals, columns: vec![] }));
        for block in &mut self.columns {
            parts
                .iter_mut()
                .zip(split(block, lengths()))
                .for_each(|(to, own)| to.columns.push(own));
        }
        parts
    }
}

/// Lanes past the last column have summed whatever follows it in memory.
fn clear_spare_lanes(last_block: Option<&mut [[f64; LANES]]>, width: usize) {
    if let (Some(block), used @ 1..) = (last_block, width % LANES) {
        vectorized!(for own in block {
            *own = lanes!(|k| if k < used { own[k] } else { 0.0 });
        })
    }
}

/// Sums over all the rows.
pub(super) struct ColumnSums {
    pub loss: f64,
    pub movement: Movement,
    pub gradient: Vec<f64>,
    /// The upper triangle of `X'WX`.
    pub gram: Vec<f64>,
}

impl ColumnSums {
    fn zeros(width: usize) -> Result<Self> {
        let (gradient, gram) = (vec![0.0; width], memory::zeros(width * width)?);
        Ok(Self { loss: 0.0, movement: Movement::default(), gradient, gram })
    }
}

pub(super) struct Pass<'a> {
    pub rows: &'a SortedRows,
    /// The rows' numbers, with the working columns.
    pub values: &'a [f64],
    pub loss: Loss,
    /// The rows that are left out.
    pub separated: Option<&'a [bool]>,
    pub coefficients: &'a [f64],
    /// Each row's η before the step that led here, if there was one.
    pub before: Option<&'a [f64]>,
}

impl Pass<'_> {
    /// Also writes each row's η and information.
    pub fn run(
        &self,
        eta: &mut [f64],
        information: &mut [f64],
        workers: &Workers,
    ) -> Result<(ColumnSums, LevelSums)> {
        let rows = self.rows;
        let lengths = || rows.chunks.iter().map(|groups| rows.rows_of(groups).len());
        let outputs = split(eta, lengths()).into_iter().zip(split(information, lengths()));
        let mut by_level = LevelSums::zeros(rows.levels(), rows.width, workers)?;
        let jobs = rows.chunks.iter().zip(outputs).zip(by_level.split(&rows.chunks));
        let parts = workers.map(jobs, |((groups, (eta, information)), lead)| {
            self.chunk(groups.clone(), (eta, information), lead, workers)
        })?;
        let mut sums = ColumnSums::zeros(rows.width)?;
        for (part, _) in &parts {
            sums.loss += part.loss;
            sums.movement.merge(part.movement);
            add_to(&mut sums.gradient, &part.gradient);
            add_to(&mut sums.gram, &part.gram);
        }
        let totals = Vec::from_iter(parts.iter().map(|(_, others)| &others.totals));
        add_parts(&mut by_level.totals[rows.groups()..], &totals, workers);
        for (block, sums) in by_level.columns.iter_mut().enumerate() {
            let columns = Vec::from_iter(parts.iter().map(|(_, others)| &others.columns[block]));
            add_parts(&mut sums[rows.groups()..], &columns, workers);
        }
        Ok((sums, by_level))
    }

    /// Writes the sums of some of the lead's levels, and gives those of the other factors' levels.
    fn chunk(
        &self,
        groups: Range<usize>,
        (all_eta, all_information): (&mut [f64], &mut [f64]),
        mut lead: SomeLevels,
        workers: &Workers,
    ) -> Result<(ColumnSums, LevelSums)> {
        let Self { rows, values, .. } = *self;
        let (&SortedRows { width, line, .. }, level, count) =
            (rows, Level::current(), rows.others());
        let mut sums = ColumnSums::zeros(width)?;
        let mut others =
            LevelSums::zeros(rows.levels() - rows.groups(), width, &Workers::new(Some(1)))?;
        let (slopes, effects) = self.coefficients.split_at(width);
        let other_effects = &effects[rows.groups()..];
        let (mut tile, mut scratch) = (Aligned::zeros(line * STRIDE), Aligned::default());
        let (span, mut runs) = (rows.rows_of(&groups), vec![]);
        for (index, here) in ranges(span.clone(), TILE).enumerate() {
            if index % 64 == 63 {
                workers.checkpoint()?;
            }
            let (used, len) = (here.len(), here.len().next_multiple_of(PADDING));
            let lines = &values[here.start * line..];
            let to = Strided { values: &mut tile[..], stride: STRIDE };
            level.transpose(Strided { values: lines, stride: line }, to, (used, line), |_, x| x);
            let x = Columns { values: &tile, stride: STRIDE, rows: len };
            let (vectors, panel) = scratch.first((4 + GRAM_PANEL) * len).split_at_mut(4 * len);
            let [eta, weights, score, information] =
                <[_; 4]>::try_from(split(vectors, [len; 4])).unwrap_or_default();
            runs_in(&rows.starts, here.clone(), &mut runs);
            let codes = &rows.codes[here.start * count..here.end * count];

            level.combine(x, slopes, eta);
            for (group, run) in &runs {
                eta[run.clone()].iter_mut().for_each(|eta| *eta += effects[*group]);
            }
            for factor in 0..count {
                for (row, eta) in eta[..used].iter_mut().enumerate() {
                    *eta += other_effects[codes[row * count + factor] as usize];
                }
            }
            self.weights_and_offset(x, here.clone(), weights, eta);
            let (y, at) = (x.column(width), here.start - span.start);
            all_eta[at..][..used].copy_from_slice(&eta[..used]);
            if let Some(before) = self.before {
                let rows = weights.iter().zip(y).zip(&*eta).zip(&before[here.clone()]);
                sums.movement.merge(vectorized!(Movement::extremes(rows.map(
                    #[inline(always)]
                    |(((&weight, &y), &eta), &before)| {
                        [weight, margin(y, eta), margin(y, eta - before), margin(y, eta)]
                    }
                ))));
            }
            sums.loss += self.weigh((y, weights), eta, score, information);
            all_information[at..][..used].copy_from_slice(&information[..used]);
            level.add_dots(x, score, &mut sums.gradient);
            level.add_gram((x, width), information, panel, &mut sums.gram, &[]);

            let by_row = ByRow { lines, line, score, information };
            vectorized!(by_row.add_runs(&runs, groups.start, &mut lead));
            for factor in 0..count {
                vectorized!(by_row.add_coded(&codes[factor..], count, &mut others));
            }
        }
        clear_spare_lanes(lead.columns.pop(), width);
        clear_spare_lanes(others.columns.last_mut().map(Vec::as_mut_slice), width);
        Ok((sums, others))
    }

    /// Writes a tile's weights, which are 0 in its padding, and adds its offset to `eta`.
    fn weights_and_offset(
        &self,
        x: Columns,
        here: Range<usize>,
        weights: &mut [f64],
        eta: &mut [f64],
    ) {
        let own = |column: Option<usize>| column.filter(|_| matches!(self.loss, Loss::Model(..)));
        match own(self.rows.weight_column) {
            Some(column) => weights.copy_from_slice(x.column(column)),
            None => weights.fill(1.0),
        }
        weights[here.len()..].fill(0.0);
        eta[here.len()..].fill(0.0);
        let separated = self.separated.map_or(&[][..], |all| &all[here]);
        weights.iter_mut().zip(separated).for_each(|(weight, &out)| *weight *= f64::from(!out));
        if let Some(column) = own(self.rows.offset_column) {
            vectorized!(add_to(eta, x.column(column)));
        }
    }

    fn weigh(
        &self,
        (y, weights): (&[f64], &[f64]),
        eta: &mut [f64],
        score: &mut [f64],
        information: &mut [f64],
    ) -> f64 {
        let (link, kind) = match self.loss {
            Loss::Model(link, kind) => (link, kind),
            Loss::PlainLogit => (Link::Logit, Information::Observed),
            Loss::Squares => {
                information.copy_from_slice(weights);
                let pulls = weights.iter().zip(&*eta).map(|(weight, eta)| -weight * eta);
                score.iter_mut().zip(pulls).for_each(|(score, pull)| *score = pull);
                return -0.5 * dot(score, eta);
            }
        };
        weigh_rows(link, kind, (y, weights), eta, score, information)
    }
}

/// The lead's levels in a tile, each with its rows counted from the tile's first.
fn runs_in(starts: &[usize], tile: Range<usize>, runs: &mut Vec<(usize, Range<usize>)>) {
    let first = starts.partition_point(|&start| start <= tile.start) - 1;
    let within = |row: usize| row.clamp(tile.start, tile.end) - tile.start;
    let groups = (first..).take_while(|&group| starts[group] < tile.end);
    runs.clear();
    runs.extend(groups.map(|group| (group, within(starts[group])..within(starts[group + 1]))));
}

/// A tile's rows as they lie in memory, with their derivatives.
struct ByRow<'a> {
    lines: &'a [f64],
    line: usize,
    score: &'a [f64],
    information: &'a [f64],
}

impl ByRow<'_> {
    #[inline(always)]
    fn add_totals(&self, row: usize, totals: &mut [f64; 2]) {
        *totals = [totals[0] + self.score[row], totals[1] + self.information[row]];
    }

    #[inline(always)]
    fn add_block(&self, row: usize, block: usize, sum: &mut [f64; LANES]) {
        let (x, weight) =
            (&self.lines[row * self.line + block * LANES..][..LANES], self.information[row]);
        *sum = lanes!(|k| weight.mul_add(x[k], sum[k]));
    }

    #[inline(always)]
    fn add_runs(&self, runs: &[(usize, Range<usize>)], first: usize, sums: &mut SomeLevels) {
        for (group, run) in runs {
            let mut totals = sums.totals[group - first];
            for row in run.clone() {
                self.add_totals(row, &mut totals);
            }
            sums.totals[group - first] = totals;
            for (block, by_level) in sums.columns.iter_mut().enumerate() {
                let mut sum = by_level[group - first];
                for row in run.clone() {
                    self.add_block(row, block, &mut sum);
                }
                by_level[group - first] = sum;
            }
        }
    }

    #[inline(always)]
    fn add_coded(&self, codes: &[u32], apart: usize, sums: &mut LevelSums) {
        let rows = codes.len().div_ceil(apart);
        for row in 0..rows {
            self.add_totals(row, &mut sums.totals[codes[row * apart] as usize]);
        }
        for (block, by_level) in sums.columns.iter_mut().enumerate() {
            for row in 0..rows {
                self.add_block(row, block, &mut by_level[codes[row * apart] as usize]);
            }
        }
    }
}
