//! The weighted counts of two factors' pairs of levels.
//!
//! Each chunk of a pass has small tables of its own. A large one would allow few chunks, so the
//! pass keeps the rows' weights instead, and threads then fill a range of its cells each.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::data::design::Factor;
use crate::linalg::add_to;
use crate::runtime::chunks::split;
use crate::runtime::pool::Workers;

/// A table of more cells than this may be left until the pass is over.
const LARGE: usize = 4096;
/// The cells of about this many rows show how to share a table evenly.
const SAMPLED_ROWS: usize = 1024;

/// A tile's rows and their weights.
pub(super) type Weighted = (Range<usize>, Arc<[f64]>);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct CrossTable {
    pub down: Range<usize>,
    pub across: Range<usize>,
    /// Line by line. It is empty until something is added.
    pub sums: Vec<f64>,
}

impl CrossTable {
    pub fn cells(&self) -> usize {
        self.down.len() * self.across.len()
    }

    pub fn is_large(&self) -> bool {
        self.cells() > LARGE
    }

    /// The sum for one of the `down` slots and one of the `across` slots.
    #[inline(always)]
    pub fn get(&self, down: usize, across: usize) -> f64 {
        let cell = (down - self.down.start) * self.across.len() + across - self.across.start;
        self.sums.get(cell).copied().unwrap_or(0.0)
    }

    pub fn sums_mut(&mut self) -> &mut [f64] {
        if self.sums.is_empty() {
            self.sums = vec![0.0; self.cells()];
        }
        &mut self.sums
    }

    pub fn merge(&mut self, later: &Self) {
        if !later.sums.is_empty() {
            add_to(self.sums_mut(), &later.sums);
        }
    }

    pub fn add(&mut self, factors: [&Factor; 2], rows: Range<usize>, weights: &[f64]) {
        let sums = self.sums_mut();
        for_each_cell(factors, rows, weights, |cell, weight| sums[cell] += weight);
    }
}

/// Calls `visit` with each row's cell, and its weight times the factors' multipliers.
#[inline(always)]
fn for_each_cell(
    [down, across]: [&Factor; 2],
    rows: Range<usize>,
    weights: &[f64],
    mut visit: impl FnMut(usize, f64),
) {
    let codes = down.codes(rows.clone()).iter().zip(across.codes(rows.clone()));
    let width = across.levels();
    let cells = codes.map(|(&i, &j)| i as usize * width + j as usize).zip(weights);
    match [down, across].map(|factor| factor.multipliers(rows.clone())) {
        [None, None] => cells.for_each(|(cell, &weight)| visit(cell, weight)),
        [Some(x), None] | [None, Some(x)] => {
            cells.zip(x).for_each(|((cell, weight), x)| visit(cell, weight * x))
        }
        [Some(x), Some(y)] => {
            cells.zip(x).zip(y).for_each(|(((cell, weight), x), y)| visit(cell, weight * x * y))
        }
    }
}

/// Adds the tiles to each table, which comes with its factors. Every cell gets its rows in their
/// order, so the bits do not depend on the number of threads.
pub(super) fn tabulate(
    tables: Vec<(&mut CrossTable, [&Factor; 2])>,
    tiles: &[Weighted],
    workers: &Workers,
) -> Result<()> {
    // Every share of a table reads all the rows, so there are only as many as the threads need.
    let shares = workers.count().div_ceil(tables.len().max(1));
    let mut tasks = vec![];
    for (table, factors) in tables {
        let cuts = even_cuts(factors, tiles, shares, table.cells());
        let parts = split(table.sums_mut(), cuts.windows(2).map(|ends| ends[1] - ends[0]));
        tasks.extend(cuts.into_iter().zip(parts).map(|(first, sums)| (factors, first, sums)));
    }
    workers.map(tasks.into_iter(), |(factors, first, sums)| {
        let mut own = vec![];
        for (rows, weights) in tiles {
            if shares == 1 {
                for_each_cell(factors, rows.clone(), weights, |cell, weight| sums[cell] += weight);
                continue;
            }
            // Picking out the task's own rows first avoids a branch that cannot be predicted.
            own.resize(rows.len(), (0, 0.0));
            let mut count = 0;
            for_each_cell(factors, rows.clone(), weights, |cell, weight| {
                own[count] = (cell.wrapping_sub(first), weight);
                count += usize::from(cell.wrapping_sub(first) < sums.len());
            });
            own[..count].iter().for_each(|&(cell, weight)| sums[cell] += weight);
        }
        Ok(())
    })?;
    Ok(())
}

/// The ends of `count` ranges of cells that hold about as many rows each.
fn even_cuts(factors: [&Factor; 2], tiles: &[Weighted], count: usize, cells: usize) -> Vec<usize> {
    let (mut sampled, each) = (vec![0], SAMPLED_ROWS.div_ceil(tiles.len().max(1)));
    for (rows, weights) in tiles.iter().take_while(|_| count > 1) {
        let some = &weights[..each.min(weights.len())];
        for_each_cell(factors, rows.clone(), some, |cell, _| sampled.push(cell));
    }
    sampled.sort_unstable();
    (0..count).map(|share| sampled[share * sampled.len() / count]).chain([cells]).collect()
}
