//! Sums of the rows' scores by cluster, for clustered covariances.
//!
//! They are taken by slot of the fit's working basis. A cluster meets few of a large factor's
//! levels, and few of many thresholds, so those parts of its sum are sparse.

use std::ops::Range;

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use crate::data::members::Members;
use crate::data::table::ranges;
use crate::family::Family;
use crate::family::link::Link;
use crate::fit::Fit;
use crate::linalg::simd::prefetch;
use crate::linalg::{add_scaled, add_to};
use crate::pass::{Basis, Observations, Scratch, Tile};
use crate::runtime::chunks::{Chunks, Cost, split};
use crate::runtime::memory;
use crate::runtime::pool::Workers;
use crate::{Error, Result, vectorized};

/// Up to this many levels, or thresholds, are summed as if they were dense.
const FEW_SPARSE: usize = 48;
/// More sums than this are fetched a few rows ahead.
const CACHED_SUMS: usize = 1 << 16;

/// The columns of the scores: first the sparse part, then the dense. Each part has some slots of
/// each equation in turn, and one of them ends with the extras.
#[derive(Clone, Copy)]
pub(super) struct ScoreColumns {
    family: Family,
    slots: usize,
    sparse_slots: usize,
    sparse_extras: usize,
}

impl ScoreColumns {
    pub fn of(basis: &Basis) -> Self {
        let if_many = |count: usize| if count > FEW_SPARSE { count } else { 0 };
        Self {
            family: basis.family,
            slots: basis.slots(),
            sparse_slots: if_many(basis.layout().first_dense()),
            sparse_extras: if_many(basis.family.extras()),
        }
    }

    fn sparse_width(self) -> usize {
        self.family.equations() * self.sparse_slots + self.sparse_extras
    }

    fn dense_width(self) -> usize {
        self.family.flat_len(self.slots) - self.sparse_width()
    }

    /// The column of each flat slot.
    pub fn places(self) -> Vec<usize> {
        let (mut sparse, mut dense) = (0.., self.sparse_width()..);
        let of_slots = (0..self.slots).map(|slot| slot < self.sparse_slots);
        let of_extras = (0..self.family.extras()).map(|_| self.sparse_extras > 0);
        let are_sparse = (0..self.family.equations()).flat_map(|_| of_slots.clone());
        let next = |is_sparse| if is_sparse { sparse.next() } else { dense.next() };
        are_sparse.chain(of_extras).filter_map(next).collect()
    }
}

/// All that a part of the rows needs to know of a fit to give its scores.
#[derive(Serialize, Deserialize)]
pub struct Request {
    link: Link,
    basis: Basis,
    /// A flat vector by slot.
    coefficients: Vec<f64>,
}

/// A row for each cluster. The sparse columns, which come first, are in compressed sparse rows.
pub struct Scores {
    pub starts: Vec<i64>,
    pub columns: Vec<i64>,
    pub values: Vec<f64>,
    pub sparse_width: usize,
    pub dense: Array2<f64>,
}

impl Request {
    pub fn new(fit: &Fit, link: Link) -> Self {
        Self {
            link,
            coefficients: fit.at.spread(&fit.at.coefficients),
            basis: fit.at.basis.clone(),
        }
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        postcard::to_stdvec(self).map_err(|why| Error::Format(why.to_string()))
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        postcard::from_bytes(bytes).map_err(|why| Error::Format(why.to_string()))
    }

    /// `codes` gives each row's cluster, from 0 up to `count`. Any other code leaves the row out.
    pub fn scores(
        &self,
        rows: Observations,
        codes: &[u32],
        count: usize,
        workers: &Workers,
    ) -> Result<Scores> {
        let (family, n) = (self.basis.family, rows.design.rows());
        let mut lengths = [rows.weights, rows.offset].into_iter().flatten().map(<[f64]>::len);
        let is_whole = codes.len() == n && [n, n * family.classes()].contains(&rows.y.len());
        if self.basis.layout() != rows.design.layout() || !is_whole || lengths.any(|len| len != n) {
            return Err(Error::Data("these rows or clusters are not those of the fit".into()));
        }
        let columns = ScoreColumns::of(&self.basis);
        let lines = if columns.sparse_width() > 0 { family.derivative_lines()[0] } else { 0 };
        let mut by_row = memory::zeros(n * lines)?;
        let dense = self.dense_sums(rows, (codes, count), &mut by_row, workers)?;
        let mut scores = Scores {
            starts: vec![0],
            columns: vec![],
            values: vec![],
            sparse_width: columns.sparse_width(),
            dense: Array2::from_shape_vec((count, columns.dense_width()), dense)
                .expect("the shape is that of the vector"),
        };
        if !by_row.is_empty() {
            let members = Members::new((n, count), |row| codes[row], workers)?;
            self.sparse_sums(rows, &members, &by_row, &mut scores, workers)?;
        }
        scores.starts.resize(count + 1, 0);
        Ok(scores)
    }

    /// Unless `by_row` is empty, also writes each row's derivatives there, a row after a row.
    fn dense_sums(
        &self,
        rows: Observations,
        (codes, count): (&[u32], usize),
        by_row: &mut [f64],
        workers: &Workers,
    ) -> Result<Vec<f64>> {
        let (basis, columns) = (&self.basis, ScoreColumns::of(&self.basis));
        let (width, kept) = (columns.dense_width(), by_row.len() / codes.len().max(1));
        let cycles = (codes.len() * (40 + 8 * width)) as f64;
        let chunks = Chunks::new(codes.len(), Cost { cycles, sum: count * width, room: 0.0 });
        let jobs = chunks.ranges().zip(split(by_row, chunks.ranges().map(|own| own.len() * kept)));
        let sum = |(chunk, by_row): (Range<usize>, &mut [f64])| {
            let (mut tile, mut scratch) = (Tile::new(rows, basis), Scratch::default());
            let mut sums = vec![0.0; count * width];
            for span in ranges(chunk.clone(), Tile::capacity(basis)) {
                workers.checkpoint()?;
                tile.load(basis, span.clone(), 0..0, true, &mut scratch);
                let (found, panel) = tile.derivatives(self.link, &self.coefficients, &mut scratch);
                for (index, line) in found.scores.chunks(tile.len()).take(kept).enumerate() {
                    let places = by_row[(span.start - chunk.start) * kept + index..].iter_mut();
                    places.step_by(kept).zip(&line[..span.len()]).for_each(|(to, s)| *to = *s);
                }
                let dense_rows = panel.first(tile.len() * basis.dense_width());
                tile.transpose_dense(dense_rows, basis.dense_width());
                add_rows(
                    columns,
                    &tile,
                    (found.scores, dense_rows),
                    &codes[span.start..],
                    &mut sums,
                );
            }
            Ok(sums)
        };
        chunks.fold_jobs(workers, jobs, sum, |sum, later| add_to(sum, &later))
    }

    fn sparse_sums(
        &self,
        rows: Observations,
        members: &Members,
        by_row: &[f64],
        scores: &mut Scores,
        workers: &Workers,
    ) -> Result<()> {
        let (family, columns) = (self.basis.family, ScoreColumns::of(&self.basis));
        let (lines, equations) = (family.derivative_lines()[0], family.equations());
        let cost = Cost { cycles: 50.0 * by_row.len() as f64, sum: scores.sparse_width, room: 0.0 };
        let parts = workers.map(Chunks::new(members.groups(), cost).ranges(), |clusters| {
            // A tile that was never loaded starts at row 0, and reads indexed entries in place.
            let tile = Tile::new(rows, &self.basis);
            let mut places: Vec<Option<usize>> = vec![None; columns.sparse_width()];
            let (mut ends, mut entries) = (vec![], Vec::<(usize, f64)>::new());
            for cluster in clusters {
                let first = entries.len();
                let mut add = |column: usize, value: f64| match places[column] {
                    Some(place) if place >= first => entries[place].1 += value,
                    _ => {
                        places[column] = Some(entries.len());
                        entries.push((column, value));
                    }
                };
                for row in members.rows_of(cluster).iter().map(|&row| row as usize) {
                    let (of_equations, of_extras) =
                        by_row[row * lines..][..lines].split_at(equations);
                    for (equation, &score) in of_equations.iter().enumerate() {
                        if columns.sparse_slots > 0 && score != 0.0 {
                            let first = equation * columns.sparse_slots;
                            tile.indexed_entries(row, |slot, x| add(first + slot, score * x));
                        }
                    }
                    for (side, &score) in of_extras.iter().enumerate() {
                        let extra = family.extras_of(rows.y[row] as u32)[side];
                        if let Some(extra) = extra.filter(|_| columns.sparse_extras > 0) {
                            add(columns.sparse_slots + extra, score);
                        }
                    }
                }
                ends.push(entries.len());
            }
            Ok((ends, entries))
        })?;
        for (ends, entries) in parts {
            let before = scores.columns.len();
            scores.starts.extend(ends.iter().map(|end| (before + end) as i64));
            scores.columns.extend(entries.iter().map(|&(column, _)| column as i64));
            scores.values.extend(entries.iter().map(|&(_, value)| value));
        }
        Ok(())
    }
}

/// Adds the dense part of each of a tile's scores to its cluster's. `codes` starts with the tile.
fn add_rows(
    columns: ScoreColumns,
    tile: &Tile,
    (scores, dense_rows): (&[f64], &[f64]),
    codes: &[u32],
    sums: &mut [f64],
) {
    let (family, width, dense) = (columns.family, columns.dense_width(), tile.dense().1);
    let (own_width, len) = (columns.slots - columns.sparse_slots, tile.len());
    let (indexed, is_large) = (own_width - dense, sums.len() > CACHED_SUMS);
    vectorized!(for row in tile.counted_rows() {
        if is_large {
            let later = codes.get(row + 8).map_or(0, |&code| code as usize);
            let line = sums.as_ptr().wrapping_add(later.wrapping_mul(width));
            (0..width + 7).step_by(8).for_each(|at| prefetch(line.wrapping_add(at)));
        }
        let first = codes[row] as usize * width;
        let Some(sums) = sums.get_mut(first..first + width) else { continue };
        for equation in 0..family.equations() {
            let (sums, score) = (&mut sums[equation * own_width..], scores[equation * len + row]);
            add_scaled(&mut sums[indexed..own_width], score, &dense_rows[row * dense..]);
            if indexed > 0 {
                tile.indexed_entries(row, |slot, value| sums[slot] += score * value);
            }
        }
        if family.extras() > columns.sparse_extras {
            for (side, extra) in family.extras_of(tile.codes()[row]).into_iter().enumerate() {
                if let Some(extra) = extra {
                    sums[own_width + extra] += scores[(1 + side) * len + row];
                }
            }
        }
    });
}

/// The fit's covariance root with a row for each column of the scores.
pub fn score_axes(fit: &Fit) -> Result<Array2<f64>> {
    let (at, rank, root) = (&fit.at, fit.factor.rank(), fit.factor.inverse_root()?);
    let places = ScoreColumns::of(&at.basis).places();
    let places = at.gather(&places.iter().map(|&place| place as f64).collect::<Vec<_>>());
    let columns = at.basis.family.flat_len(at.basis.slots());
    let mut axes = memory::zeros(columns * rank)?;
    for (place, line) in places.into_iter().zip(root.chunks_exact(rank.max(1))) {
        axes[place as usize * rank..][..rank].copy_from_slice(line);
    }
    Ok(Array2::from_shape_vec((columns, rank), axes).expect("the shape is that of the vector"))
}
