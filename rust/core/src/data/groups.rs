//! Rows in groups: by their labels, or by the range that a number lies in.

use foldhash::HashMap;

use crate::data::table::{
    Column, Encoding, JOB_ROWS, Reader, Symbols, Text, Value, exact_position, ranges,
};
use crate::linalg::add_to;
use crate::metrics::ranking::{Index, LANES, key_of};
use crate::runtime::memory;
use crate::runtime::pool::Workers;
use crate::{Error, Result};

/// The code of a row that is in no group.
pub const NO_GROUP: u32 = u32::MAX;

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
    let mut codes = vec![NO_GROUP; labels.rows()];
    // Symbols, and most numeric labels, are small whole numbers, which need no hashing.
    let (mut small, mut others) = (vec![], HashMap::default());
    let (mut count, mut largest) = (0, 0f64);
    Reader::new(labels, Encoding::Symbols(&symbols)).blocks(0..codes.len(), |first, values| {
        for (row, &label) in (first..).zip(values) {
            if label.is_nan() || keep.is_some_and(|keep| keep.get(row) != Some(&true)) {
                continue;
            }
            // Adding 0 makes -0 the same label as 0.
            let (label, place) = (label + 0.0, exact_position(label + 0.0));
            let code = if place < codes.len() {
                if place >= small.len() {
                    small.resize(place + 1, NO_GROUP);
                }
                &mut small[place]
            } else {
                largest = largest.max(label.abs());
                others.entry(label.to_bits()).or_insert(NO_GROUP)
            };
            if *code == NO_GROUP {
                (*code, count) = (count, count + 1);
            }
            codes[row] = *code;
        }
    });
    if largest >= 2f64.powi(53) {
        return Err(Error::Data(format!(
            "a group's label is as large as {largest:e}, and such numbers cannot be told apart. \
             Convert the labels to text."
        )));
    }
    Ok((codes, count as usize))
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
