//! Sums of the rows' scores by cluster, for clustered covariances.
//!
//! They are taken by slot of the fit's working basis. A cluster meets few of a large factor's
//! levels, so that part of its sum is sparse.

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use crate::data::table::ranges;
use crate::family::link::{Link, for_link};
use crate::fit::Fit;
use crate::linalg::simd::{Level, Strided, prefetch};
use crate::pass::{Basis, Observations, Scratch, Tile, add_scaled, add_to};
use crate::runtime::pool::Workers;
use crate::{Error, Result, vectorized};

const MOST_CHUNKS: usize = 16;
/// Up to this many indexed slots are summed as if they were dense.
const FEW_INDEXED: usize = 48;
/// More sums than this are fetched a few rows ahead.
const CACHED_SUMS: usize = 1 << 16;
const CLUSTERS_PER_JOB: usize = 4096;

/// All that a part of the rows needs to know of a fit to give its scores.
#[derive(Serialize, Deserialize)]
pub struct Request {
    link: Link,
    basis: Basis,
    /// By slot.
    coefficients: Vec<f64>,
}

/// A row for each cluster. The indexed slots, which come first, are in compressed sparse rows.
pub struct Scores {
    pub starts: Vec<i64>,
    pub slots: Vec<i64>,
    pub values: Vec<f64>,
    pub indexed_width: usize,
    pub dense: Array2<f64>,
}

impl Request {
    pub fn new(fit: &Fit, link: Link) -> Self {
        let basis = fit.at.basis.clone();
        Self { link, coefficients: basis.spread(&fit.at.coefficients), basis }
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
        let vectors = [Some(rows.y), rows.weights, rows.offset];
        let mut lengths = vectors.iter().flatten().map(|vector| vector.len()).chain([codes.len()]);
        if self.basis.layout() != rows.design.layout() || lengths.any(|n| n != rows.design.rows()) {
            return Err(Error::Data("these rows or clusters are not those of the fit".into()));
        }
        let mut by_row = vec![0.0; codes.len()];
        let dense = self.dense_sums(rows, codes, count, &mut by_row, workers)?;
        let indexed_width = self.sparse_width();
        let mut scores = Scores {
            starts: vec![0],
            slots: vec![],
            values: vec![],
            indexed_width,
            dense: Array2::from_shape_vec((count, self.basis.slots() - indexed_width), dense)
                .unwrap_or_default(),
        };
        if scores.indexed_width > 0 {
            self.indexed_sums(rows, &Members::of(codes, count), &by_row, &mut scores, workers)?;
        }
        scores.starts.resize(count + 1, 0);
        Ok(scores)
    }

    fn sparse_width(&self) -> usize {
        Some(self.basis.layout().first_dense()).filter(|&slots| slots > FEW_INDEXED).unwrap_or(0)
    }

    /// Also writes each row's own score to `by_row`.
    fn dense_sums(
        &self,
        rows: Observations,
        codes: &[u32],
        count: usize,
        by_row: &mut [f64],
        workers: &Workers,
    ) -> Result<Vec<f64>> {
        let (basis, width) = (&self.basis, self.basis.slots() - self.sparse_width());
        let (columns, indexed) = (basis.dense_width(), width - basis.dense_width());
        // Each chunk has sums of its own, so many clusters mean few chunks.
        let chunks = 1 << (codes.len() / (4 * count).max(8192)).clamp(1, MOST_CHUNKS).ilog2();
        let share = codes.len().div_ceil(chunks).max(1);
        let parts = workers.map(by_row.chunks_mut(share).enumerate(), |(chunk, by_row)| {
            let (mut tile, mut scratch) = (Tile::new(rows, basis), Scratch::default());
            let (mut sums, first) = (vec![0.0; count * width], chunk * share);
            for span in ranges(first..first + by_row.len(), Tile::capacity(basis)) {
                workers.checkpoint()?;
                tile.load(basis, span.clone(), 0..0, true, &mut scratch);
                let ([scores], panel) = scratch.lines(tile.len());
                tile.linear_predictor(&self.coefficients, scores);
                let outcomes = tile.y().iter().zip(tile.weights());
                for_link!(self.link, |link| for (eta, (&y, &weight)) in
                    scores.iter_mut().zip(outcomes)
                {
                    *eta = if weight == 0.0 { 0.0 } else { weight * link.at(*eta).score(y) };
                });
                by_row[span.start - first..][..span.len()].copy_from_slice(&scores[..span.len()]);
                let (x, by_rows) = (tile.dense().0, panel.first(span.len() * columns));
                let from = Strided { values: x.values, stride: x.stride };
                let to = Strided { values: &mut *by_rows, stride: columns };
                Level::current().transpose(
                    from,
                    to,
                    (columns, span.len()),
                    #[inline(always)]
                    |_, x| x,
                );
                let rows = codes[span.clone()].iter().zip(&*scores).enumerate();
                vectorized!(for (row, (&code, &score)) in rows {
                    if count * width > CACHED_SUMS {
                        let later = codes.get(span.start + row + 8).map_or(0, |&own| own as usize);
                        let line = sums.as_ptr().wrapping_add(later.wrapping_mul(width));
                        (0..width + 7).step_by(8).for_each(|at| prefetch(line.wrapping_add(at)));
                    }
                    if (code as usize) < count && score != 0.0 {
                        let sums = &mut sums[code as usize * width..][..width];
                        add_scaled(&mut sums[indexed..], score, &by_rows[row * columns..]);
                        if indexed > 0 {
                            tile.indexed_entries(row, |slot, value| sums[slot] += score * value);
                        }
                    }
                });
            }
            Ok(sums)
        })?;
        let total = parts.into_iter().reduce(|mut total, part| {
            add_to(&mut total, &part);
            total
        });
        Ok(total.unwrap_or_else(|| vec![0.0; count * width]))
    }

    fn indexed_sums(
        &self,
        rows: Observations,
        members: &Members,
        by_row: &[f64],
        scores: &mut Scores,
        workers: &Workers,
    ) -> Result<()> {
        let (count, width) = (members.starts.len() - 1, scores.indexed_width);
        let size = (count / MOST_CHUNKS).clamp(1, CLUSTERS_PER_JOB);
        let parts = workers.map(ranges(0..count, size), |clusters| {
            // A tile that was never loaded starts at row 0, and reads indexed entries in place.
            let tile = Tile::new(rows, &self.basis);
            let mut places: Vec<Option<usize>> = vec![None; width];
            let (mut ends, mut entries) = (vec![], Vec::<(usize, f64)>::new());
            for cluster in clusters {
                let first = entries.len();
                for &row in members.rows_of(cluster).iter().filter(|&&row| by_row[row] != 0.0) {
                    tile.indexed_entries(row, |slot, value| match places[slot] {
                        Some(place) if place >= first => entries[place].1 += by_row[row] * value,
                        _ => {
                            places[slot] = Some(entries.len());
                            entries.push((slot, by_row[row] * value));
                        }
                    });
                }
                ends.push(entries.len());
            }
            Ok((ends, entries))
        })?;
        for (ends, entries) in parts {
            let before = scores.slots.len();
            scores.starts.extend(ends.iter().map(|end| (before + end) as i64));
            scores.slots.extend(entries.iter().map(|&(slot, _)| slot as i64));
            scores.values.extend(entries.iter().map(|&(_, value)| value));
        }
        Ok(())
    }
}

/// The rows, sorted by cluster.
struct Members {
    starts: Vec<usize>,
    rows: Vec<usize>,
}

impl Members {
    fn of(codes: &[u32], count: usize) -> Self {
        let clustered =
            || codes.iter().map(|&code| code as usize).enumerate().filter(|&(_, at)| at < count);
        let mut starts = vec![0; count + 1];
        clustered().for_each(|(_, cluster)| starts[cluster + 1] += 1);
        (0..count).for_each(|cluster| starts[cluster + 1] += starts[cluster]);
        let (mut rows, mut next) = (vec![0; starts[count]], starts.clone());
        for (row, cluster) in clustered() {
            rows[next[cluster]] = row;
            next[cluster] += 1;
        }
        Self { starts, rows }
    }

    fn rows_of(&self, cluster: usize) -> &[usize] {
        &self.rows[self.starts[cluster]..self.starts[cluster + 1]]
    }
}

/// The fit's covariance root with a row for each slot, which takes scores to the root's own axes.
pub fn root_by_slot(fit: &Fit) -> Result<Array2<f64>> {
    let root = fit.factor.inverse_root_by_slot(&fit.at.basis)?;
    Ok(Array2::from_shape_fn((root.ncols(), root.nrows()), |(slot, axis)| root[(axis, slot)]))
}
