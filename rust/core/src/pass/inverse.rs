//! The inverse information by slot, from which a pass takes each row's variance.

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use serde::{Deserialize, Serialize};

use super::{Basis, Tile};
use crate::linalg::cholesky::Cholesky;
use crate::linalg::dot;
use crate::linalg::simd::{Aligned, Level};
use crate::runtime::chunks::{Chunks, split};
use crate::{Result, vectorized};

/// No row has two levels of one factor, so the entries among the largest factor's levels are not
/// kept. The size is then linear in their number.
#[derive(Serialize, Deserialize)]
pub(crate) struct Inverse {
    levels: Range<usize>,
    /// For each slot, its entries with the `width` slots that are not those levels.
    lines: Vec<f64>,
    width: usize,
    /// Each level's entry with itself.
    diagonal: Vec<f64>,
}

impl Inverse {
    pub fn new(factor: &Cholesky, basis: &Basis) -> Result<Self> {
        let (slots, levels) = (basis.slots(), basis.layout().largest_factor());
        let ((by_column, rank), workers) = (factor.shared_root()?, factor.workers());
        let mut root = workers.filled(0.0, slots * rank)?;
        for (column, line) in by_column.chunks(rank.max(1)).enumerate() {
            root[basis.working_slot(column) * rank..][..rank].copy_from_slice(line);
        }
        let line = |slot: usize| &root[slot * rank..][..rank];
        let mut diagonal = Vec::from_iter(levels.clone().map(|slot| dot(line(slot), line(slot))));
        for (column, own) in factor.lead_root() {
            diagonal[basis.working_slot(column) - levels.start] += own * own;
        }

        let (root, width) =
            (MatRef::from_column_major_slice(&root, rank, slots), slots - levels.len());
        let mut lines = workers.filled(0.0, slots * width)?;
        let strips = Chunks::even(slots, (width * rank) as f64 / 4.0).ranges();
        let parts = split(&mut lines, strips.clone().map(|strip| strip.len() * width));
        workers.map(strips.zip(parts), |(strip, lines)| {
            let lines = MatMut::from_column_major_slice_mut(lines, width, strip.len());
            let (before, after) = lines.split_at_row_mut(levels.start);
            for (to, others) in [(before, 0..levels.start), (after, levels.end..slots)] {
                let (left, right) = (root.get(.., others), root.get(.., strip.clone()));
                matmul(to, Accum::Replace, left.transpose(), right, 1.0, Par::Seq);
            }
            Ok(())
        })?;
        Ok(Self { levels, lines, width, diagonal })
    }

    /// The entry of two slots that one row can have.
    #[inline(always)]
    fn entry(&self, a: usize, b: usize) -> f64 {
        let (line, slot) = if self.levels.contains(&b) { (b, a) } else { (a, b) };
        if self.levels.contains(&slot) {
            return self.diagonal[slot - self.levels.start];
        }
        let skipped = if slot < self.levels.start { 0 } else { self.levels.len() };
        self.lines[line * self.width + slot - skipped]
    }

    /// `out = x' inverse x` for each row `x` that counts.
    pub fn variances(&self, tile: &Tile, scratch: &mut Aligned, out: &mut [f64]) {
        let ((x, width), first) = (tile.dense(), tile.first_dense);
        let dense_part = |slot: usize| &self.lines[(slot + 1) * self.width - width..][..width];
        let earlier = scratch.first(x.rows);
        out.fill(0.0);
        for j in 0..width {
            let line = dense_part(first + j);
            Level::current().combine(x, &line[..j], earlier);
            vectorized!(
                for ((out, x), earlier) in out.iter_mut().zip(x.column(j)).zip(&*earlier) {
                    *out += x * (line[j] * x + 2.0 * earlier);
                }
            );
        }
        for row in tile.counted_rows().take_while(|_| first > 0) {
            tile.indexed_entries(row, |slot, value| {
                let with_dense =
                    dense_part(slot).iter().enumerate().map(|(j, entry)| entry * x.column(j)[row]);
                let mut sum = 2.0 * with_dense.sum::<f64>();
                tile.indexed_entries(row, |other, times| sum += self.entry(slot, other) * times);
                out[row] += value * sum;
            });
        }
    }
}
