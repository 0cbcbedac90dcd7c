//! Supervised binning: counting rows in many small cells, and the best way to merge those.
//!
//! The search is exact, by dynamic programming over the last bin, the number of bins and the
//! direction of the last step in the event rate.

use std::ops::Range;

use crate::data::table::{BLOCK_ROWS, JOB_ROWS, ranges};
use crate::runtime::pool::Workers;
use crate::{Error, Result, vectorized};

/// Cells are found by bisecting a table of this fixed size, which needs no branch or bounds check.
const SLOTS: usize = 128;

/// The directions of a step from one bin's rate to the next.
const RISING: usize = 0;
const FALLING: usize = 1;

/// The cells of a variable: the intervals that end at `edges` and the one above them all, then each
/// special value, and then the missing rows.
#[derive(Debug, Clone, Copy)]
pub struct Cells<'a> {
    pub edges: &'a [f64],
    pub special: &'a [f64],
}

impl Cells<'_> {
    /// For each of `columns`, its sum over the rows whose `x` is in each cell.
    pub fn sums(&self, x: &[f64], columns: &[&[f64]], workers: &Workers) -> Result<Vec<Vec<f64>>> {
        let count = self.edges.len() + self.special.len() + 2;
        if count > SLOTS || columns.iter().any(|column| column.len() != x.len()) {
            return Err(Error::Data(
                "there are too many cells, or the columns differ in length".into(),
            ));
        }
        let mut edges = [f64::INFINITY; SLOTS];
        edges[..self.edges.len()].copy_from_slice(self.edges);
        let parts = workers.map(ranges(0..x.len(), 2 * JOB_ROWS), |job| {
            let (mut sums, mut cells) = (vec![[0.0; SLOTS]; columns.len()], [0; BLOCK_ROWS]);
            for rows in ranges(job, BLOCK_ROWS) {
                vectorized!(self.find(&edges, &x[rows.clone()], &mut cells));
                for (sums, column) in sums.iter_mut().zip(columns) {
                    for (cell, value) in cells.iter().zip(&column[rows.clone()]) {
                        sums[cell % SLOTS] += value;
                    }
                }
            }
            Ok(sums)
        })?;
        let total = |k: usize, cell: usize| parts.iter().fold(0.0, |sum, part| sum + part[k][cell]);
        Ok((0..columns.len()).map(|k| (0..count).map(|cell| total(k, cell)).collect()).collect())
    }

    #[inline(always)]
    fn find(&self, edges: &[f64; SLOTS], x: &[f64], cells: &mut [usize]) {
        cells.fill(0);
        // One step for all rows at a time, so that the rows' searches overlap.
        for step in (0..SLOTS.ilog2()).rev().map(|power| 1 << power) {
            for (cell, &x) in cells.iter_mut().zip(x) {
                *cell += step * usize::from(edges[(*cell + step - 1) % SLOTS] < x);
            }
        }
        let apart = self.special.iter().copied().chain([f64::NAN]);
        for (own, value) in (self.edges.len() + 1..).zip(apart) {
            for (cell, &x) in cells.iter_mut().zip(x) {
                *cell = if (x == value) | x.is_nan() { own } else { *cell };
            }
        }
    }
}

/// What the bins must satisfy, and what each complication costs in log likelihood.
#[derive(Debug, Clone, Copy)]
pub struct BinRules {
    pub most_bins: usize,
    /// The least total count of a bin.
    pub least_count: f64,
    /// Whether the rate may rise from a bin to the next, and whether it may fall.
    pub directions: [bool; 2],
    pub bin_cost: f64,
    /// Of each change of direction. Infinity allows only monotone trends.
    pub turn_cost: f64,
}

/// A run of cells as one bin.
#[derive(Clone, Copy)]
struct Bin {
    /// Minus infinity if the bin is too small, or lacks a class.
    log_likelihood: f64,
    /// The mean position of the class: for two classes, the event rate.
    rate: f64,
}

/// The cells at which the second and later bins start.
///
/// `counts` has each cell's count of each of so many `classes`. Of the ways to make two or more
/// bins that keep the rules and hold every class, this is the one with the highest log likelihood
/// less its costs. It is empty if there is no such way.
pub fn best_cuts(counts: &[f64], classes: usize, rules: BinRules) -> Vec<usize> {
    let mut search = Search::new(counts, classes, rules);
    for start in 0..search.cells {
        search.extend(start);
    }
    search.trace()
}

struct Search {
    rules: BinRules,
    cells: usize,
    /// By start and end.
    bins: Vec<Bin>,
    /// The best score of the cells up to a bin's end, by that bin, then by the number of bins
    /// before it, then by the direction of the step to it.
    best: Vec<[f64; 2]>,
}

impl Search {
    fn new(counts: &[f64], classes: usize, mut rules: BinRules) -> Self {
        let cells = counts.len() / classes.max(1);
        let room = (counts.iter().sum::<f64>() / rules.least_count).ceil() as usize;
        rules.most_bins = rules.most_bins.min(room).clamp(1, cells.max(1));
        let mut bins = vec![Bin { log_likelihood: -f64::INFINITY, rate: 0.0 }; cells * cells];
        for start in 0..cells {
            let mut sums = vec![0.0; classes];
            for last in start..cells {
                sums.iter_mut().zip(&counts[last * classes..]).for_each(|(sum, n)| *sum += n);
                let total: f64 = sums.iter().sum();
                if total >= rules.least_count && sums.iter().all(|&n| n > 0.0) {
                    bins[start * cells + last] = Bin {
                        log_likelihood: sums.iter().map(|n| n * (n / total).ln()).sum(),
                        rate: sums.iter().zip(0..).map(|(n, k)| n * f64::from(k)).sum::<f64>()
                            / total,
                    };
                }
            }
        }
        let best = vec![[-f64::INFINITY; 2]; bins.len() * rules.most_bins];
        Self { rules, cells, bins, best }
    }

    fn index(&self, cells: Range<usize>) -> usize {
        cells.start * self.cells + cells.end - 1
    }

    /// The allowed bins among these, in rising order of rate.
    fn by_rate(&self, bins: impl Iterator<Item = Range<usize>>) -> Vec<usize> {
        let indices = bins.map(|cells| self.index(cells));
        let mut allowed: Vec<_> =
            indices.filter(|&at| self.bins[at].log_likelihood.is_finite()).collect();
        allowed.sort_by(|&a, &b| self.bins[a].rate.total_cmp(&self.bins[b].rate));
        allowed
    }

    /// The score of a bin's best chain as the next step sees it, with the direction it came by.
    fn before_step(&self, bin: usize, earlier: usize, direction: usize) -> (f64, usize) {
        let scores = self.best[bin * self.rules.most_bins + earlier];
        let turned = scores[1 - direction] - self.rules.turn_cost;
        if turned > scores[direction] {
            (turned, 1 - direction)
        } else {
            (scores[direction], direction)
        }
    }

    /// Whether a step between two bins may count as going this way.
    fn goes(&self, from: usize, to: usize, direction: usize) -> bool {
        let (from, to) = (self.bins[from].rate, self.bins[to].rate);
        if direction == RISING { from <= to } else { from >= to }
    }

    /// Scores every bin that starts at this cell, from those that end just before it.
    fn extend(&mut self, start: usize) {
        let BinRules { most_bins, directions, bin_cost, .. } = self.rules;
        let mut after = self.by_rate((start + 1..=self.cells).map(|end| start..end));
        if start == 0 {
            for bin in after {
                self.best[bin * most_bins] = [self.bins[bin].log_likelihood; 2];
            }
            return;
        }
        let mut before = self.by_rate((0..start).map(|first| first..start));
        for direction in [RISING, FALLING] {
            // In order of rate, each bin may follow all that the last one could, and some more.
            let (mut leading, mut waiting) = (vec![-f64::INFINITY; most_bins - 1], &before[..]);
            for &bin in after.iter().filter(|_| directions[direction]) {
                while let [first, rest @ ..] = waiting
                    && self.goes(*first, bin, direction)
                {
                    for (earlier, score) in leading.iter_mut().enumerate() {
                        *score = score.max(self.before_step(*first, earlier, direction).0);
                    }
                    waiting = rest;
                }
                let gain = self.bins[bin].log_likelihood - bin_cost;
                for (own, score) in self.best[bin * most_bins + 1..].iter_mut().zip(&leading) {
                    own[direction] = score + gain;
                }
            }
            before.reverse();
            after.reverse();
        }
    }

    /// Follows the best chain back from the last cell.
    fn trace(&self) -> Vec<usize> {
        let most_bins = self.rules.most_bins;
        let mut endings = Vec::new();
        for earlier in 1..most_bins {
            for start in 1..self.cells {
                let scores = self.best[self.index(start..self.cells) * most_bins + earlier];
                endings.extend([RISING, FALLING].map(|way| (scores[way], (start, earlier, way))));
            }
        }
        let (mut cuts, mut end, mut state) = (Vec::new(), self.cells, highest(endings));
        while let Some((start, earlier @ 1.., direction)) = state {
            cuts.push(start);
            let bin = self.index(start..end);
            let previous = (0..start).filter_map(|first| {
                let previous = self.index(first..start);
                let (score, way) = self.before_step(previous, earlier - 1, direction);
                self.goes(previous, bin, direction).then_some((score, (first, earlier - 1, way)))
            });
            (end, state) = (start, highest(previous));
        }
        cuts.reverse();
        cuts
    }
}

/// The first of the candidates with the highest finite score.
fn highest<T>(candidates: impl IntoIterator<Item = (f64, T)>) -> Option<T> {
    let finite = candidates.into_iter().filter(|(score, _)| score.is_finite());
    finite.reduce(|best, next| if next.0 > best.0 { next } else { best }).map(|(_, chosen)| chosen)
}
