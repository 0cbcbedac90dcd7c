//! Rows in groups: by their labels, or by the range that a number lies in.

use std::ops::Range;

use crate::data::numbering::{EXACT_INTEGERS, Level, NO_CODE, number};
use crate::data::table::{
    BLOCK_ROWS, Column, Encoding, JOB_ROWS, Reader, Symbols, Text, Value, ranges,
};
use crate::linalg::{add_to, dot};
use crate::metrics::ranking::{Index, LANES, key_of};
use crate::runtime::chunks::{Chunks, Cost};
use crate::runtime::memory;
use crate::runtime::pool::Workers;
use crate::{Error, Result, vectorized};

/// The code of a row that is in no group.
pub const NO_GROUP: u32 = NO_CODE;

/// Numbers the labels of the kept rows in order of first appearance, and counts them. A row that
/// is missing or not kept gets [`NO_GROUP`].
pub fn codes_of(
    labels: &Column,
    keep: Option<&[bool]>,
    workers: &Workers,
) -> Result<(Vec<u32>, usize)> {
    let (labels, mut symbols) = (labels.coded(workers)?, Symbols::default());
    for category in labels.categories() {
        if let Value::Text(text) = category {
            symbols.intern(Text::new(text));
        }
    }
    let mut values = memory::zeros(labels.rows())?;
    let reader = Reader::new(labels, Encoding::Symbols(&symbols));
    workers.map(values.chunks_mut(JOB_ROWS).enumerate(), |(job, values)| {
        reader.read(job * JOB_ROWS, values);
        let kept = (job * JOB_ROWS..).map(|row| keep.is_none_or(|all| all.get(row) == Some(&true)));
        values
            .iter_mut()
            .zip(kept)
            .for_each(|(x, is_kept)| *x = if is_kept { *x } else { f64::NAN });
        Ok(())
    })?;
    let by_appearance = |levels: &mut [Level]| levels.sort_unstable_by_key(|own| own.first_row);
    let (codes, levels) = number(&values, by_appearance, workers)?;
    let largest = levels.iter().fold(0.0, |most: f64, level| most.max(level.value.abs()));
    if largest >= EXACT_INTEGERS {
        return Err(Error::Data(format!(
            "a group's label is as large as {largest:e}, and such numbers cannot be told apart. \
             Convert the labels to text, or for a CSV file use fl.csv(path, text=...)."
        )));
    }
    Ok((codes, levels.len()))
}

/// For each bin of `x`, its weight and then the weighted sum of each column. A bin holds what is
/// above one of the rising `edges` and up to the next. A row where `x` is NaN is in none.
pub fn binned_sums(
    x: &[f64],
    edges: &[f64],
    weights: Option<&[f64]>,
    columns: &[&[f64]],
    workers: &Workers,
) -> Result<Vec<f64>> {
    if columns.iter().chain(&weights).any(|column| column.len() != x.len()) {
        return Err(Error::Data("the columns to be summed differ in length".into()));
    }
    let (width, bins) = (1 + columns.len(), edges.len() + 1);
    if !edges.is_sorted() || edges.iter().any(|edge| edge.is_nan()) {
        return Err(Error::Data("the edges of the bins do not rise".into()));
    }
    let keys: Vec<_> = edges.iter().map(|&edge| key_of(edge)).collect();
    let index = Index::new(&keys, x.len() / 256);
    let parts = workers.map(ranges(0..x.len(), (4 * JOB_ROWS).max(8 * bins)), |job| {
        let mut sums = vec![0.0; bins * width];
        for rows in ranges(job, LANES) {
            let keys = std::array::from_fn(|lane| key_of(x[(rows.start + lane).min(rows.end - 1)]));
            for (row, bin) in rows.zip(index.places(keys)).filter(|(row, _)| !x[*row].is_nan()) {
                let (weight, sums) =
                    (weights.map_or(1.0, |all| all[row]), &mut sums[bin * width..]);
                sums[0] += weight;
                sums[1..].iter_mut().zip(columns).for_each(|(sum, of)| *sum += weight * of[row]);
            }
        }
        Ok(sums)
    })?;
    let mut total = vec![0.0; bins * width];
    parts.iter().for_each(|part| add_to(&mut total, part));
    Ok(total)
}

/// The product of the `columns`, summed over each of `count` groups, or without them over all rows.
pub fn product_sums(
    columns: &[&[f64]],
    groups: Option<(&[u32], usize)>,
    workers: &Workers,
) -> Result<Vec<f64>> {
    let (rows, count) = (columns.first().map_or(0, |own| own.len()), groups.map_or(1, |own| own.1));
    let mut lengths = columns.iter().map(|own| own.len()).chain(groups.map(|own| own.0.len()));
    if lengths.any(|len| len != rows) {
        return Err(Error::Data("the columns to be summed differ in length".into()));
    }
    let sum = |rows: Range<usize>| {
        let (mut sums, mut buffer) = (vec![0.0; count], [0.0; BLOCK_ROWS]);
        for rows in ranges(rows, BLOCK_ROWS) {
            let products = &mut buffer[..rows.len()];
            products.copy_from_slice(&columns[0][rows.clone()]);
            vectorized!(for column in &columns[1..] {
                products.iter_mut().zip(&column[rows.clone()]).for_each(|(own, x)| *own *= x);
            });
            let Some((codes, _)) = groups else {
                sums[0] += dot(products, &[1.0; BLOCK_ROWS][..products.len()]);
                continue;
            };
            for (&code, product) in codes[rows].iter().zip(products) {
                sums.get_mut(code as usize).into_iter().for_each(|sum| *sum += *product);
            }
        }
        Ok(sums)
    };
    let cost = Cost { cycles: 10.0 * rows as f64, sum: count, room: 0.0 };
    Chunks::new(rows, cost).fold(workers, sum, |sums, later| add_to(sums, &later))
}

/// How many values are 1, if all the others are 0.
pub fn count_ones(values: &[f64]) -> Option<usize> {
    let add = |[zeros, ones]: [usize; 2], &x: &f64| {
        [zeros + usize::from(x == 0.0), ones + usize::from(x == 1.0)]
    };
    let [zeros, ones] = vectorized!(values.iter().fold([0, 0], add));
    (zeros + ones == values.len()).then_some(ones)
}

/// Sets of levels that can be joined (union-find). A set's root is its highest level.
pub(crate) struct DisjointSets {
    parents: Vec<usize>,
}

impl DisjointSets {
    pub fn new(levels: usize) -> Result<Self> {
        Ok(Self { parents: memory::collect(0..levels)? })
    }

    pub fn root(&mut self, mut level: usize) -> usize {
        while self.parents[level] != level {
            self.parents[level] = self.parents[self.parents[level]];
            level = self.parents[level];
        }
        level
    }

    /// Joins two levels' sets. If they were apart, gives the root that is lost and the one kept.
    pub fn join(&mut self, a: usize, b: usize) -> Option<(usize, usize)> {
        let (a, b) = (self.root(a), self.root(b));
        self.parents[a.min(b)] = a.max(b);
        (a != b).then_some((a.min(b), a.max(b)))
    }
}
