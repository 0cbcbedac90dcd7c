//! `X' W X`, kept as the blocks that can be non-zero.

use serde::{Deserialize, Serialize};

use super::cross_table::{CrossTable, Weighted, tabulate};
use super::{Basis, Tile};
use crate::data::design::Factor;
use crate::linalg::simd::linear::{GRAM_PANEL, gram_group};
use crate::linalg::simd::{Aligned, Level};
use crate::linalg::{add_scaled, add_to};
use crate::runtime::pool::Workers;
use crate::{Result, vectorized};

/// Dense rows are padded to a multiple of this, to be added to a level's sums as whole vectors.
pub(super) const GROUP: usize = 4;

/// One of the tasks that share the entries of a [`Gram`]. Each reads the same rows, so an entry has
/// the same bits however many there are.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Part {
    pub index: usize,
    pub count: usize,
}

impl Default for Part {
    fn default() -> Self {
        Self::WHOLE
    }
}

impl Part {
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    /// Groups of dense rows, sparse columns and factors are each dealt out in turn.
    fn owns(self, unit: usize) -> bool {
        self.count == 1 || unit % self.count == self.index
    }

    /// The same task's part of a later Gram, so that each task gets some of the longest rows.
    pub fn rotated(self, by: usize) -> Self {
        Self { index: (self.index + by) % self.count, ..self }
    }
}

/// The weighted cross-products of the slots.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Gram {
    dense_width: usize,
    /// Dense by dense: the upper triangle of a square.
    dense: Vec<f64>,
    /// For each slot that is not dense, its products with the dense ones.
    mixed: Vec<f64>,
    /// For each level, its product with itself. Its products with its factor's others are 0.
    levels: Vec<f64>,
    /// Each pair of factors, or the sparse block with itself.
    tables: Vec<CrossTable>,
    /// The tiles that the large tables lack, between [`Gram::postpone`] and [`Gram::complete`].
    #[serde(skip)]
    postponed: Option<Vec<Weighted>>,
}

/// The tables of the pairs of factors, with nothing in them.
fn factor_tables(basis: &Basis) -> impl Iterator<Item = CrossTable> {
    let factors = basis.layout().factors();
    pairs(factors).map(|[down, across]| CrossTable {
        down: down.clone(),
        across: across.clone(),
        sums: vec![],
    })
}

/// Each item with each of those before it.
fn pairs<T>(items: &[T]) -> impl Iterator<Item = [&T; 2]> {
    items
        .iter()
        .enumerate()
        .flat_map(|(index, later)| items[..index].iter().map(move |earlier| [later, earlier]))
}

impl Gram {
    pub fn zeros(basis: &Basis) -> Self {
        let (dense_width, layout) = (basis.dense_width(), basis.layout());
        let (mut tables, sparse) = (Vec::from_iter(factor_tables(basis)), layout.sparse_width());
        if sparse > 0 {
            let sums = vec![0.0; sparse * sparse];
            tables.push(CrossTable { down: 0..sparse, across: 0..sparse, sums });
        }
        Self {
            dense_width,
            dense: vec![0.0; dense_width * dense_width],
            mixed: vec![0.0; layout.first_dense() * dense_width.next_multiple_of(GROUP)],
            levels: vec![0.0; layout.first_dense()],
            tables,
            postponed: None,
        }
    }

    /// About how many numbers it holds.
    pub fn size(basis: &Basis) -> usize {
        let tables: usize = factor_tables(basis).map(|table| table.cells()).sum();
        basis.slots() * (basis.dense_width() + 1) + tables + basis.layout().sparse_width().pow(2)
    }

    /// How many of those are in the tables that can be postponed.
    pub fn large_size(basis: &Basis) -> usize {
        factor_tables(basis).filter(CrossTable::is_large).map(|table| table.cells()).sum()
    }

    /// From now on, keeps the rows' weights instead of adding to the large tables of factors.
    pub fn postpone(&mut self) {
        self.postponed = Some(vec![]);
    }

    /// Fills the tables that were postponed.
    pub fn complete(&mut self, factors: &[Factor], workers: &Workers) -> Result<()> {
        let Some(tiles) = self.postponed.take() else { return Ok(()) };
        let tables = self.tables.iter_mut().zip(pairs(factors));
        tabulate(tables.filter(|(table, _)| table.is_large()).collect(), &tiles, workers)
    }

    pub fn merge(&mut self, later: &Self) {
        add_to(&mut self.dense, &later.dense);
        add_to(&mut self.mixed, &later.mixed);
        add_to(&mut self.levels, &later.levels);
        self.tables.iter_mut().zip(&later.tables).for_each(|(table, later)| table.merge(later));
        for (tiles, later) in self.postponed.iter_mut().zip(&later.postponed) {
            tiles.extend_from_slice(later);
        }
    }

    /// Adds the entries of another part, whose others are 0.
    pub fn join(&mut self, other: &Self, part: Part, basis: &Basis) {
        let (width, line) = (self.dense_width, self.dense_width.next_multiple_of(GROUP));
        for row in (0..width).filter(|&row| part.owns(gram_group(row, width))) {
            add_to(&mut self.dense[row * width..][..width], &other.dense[row * width..]);
        }
        let factors = basis.layout().factors();
        for slot in 0..self.levels.len() {
            let factor = factors.partition_point(|slots| slots.end <= slot);
            if !part.owns(if factors.is_empty() { slot } else { factor }) {
                continue;
            }
            add_to(&mut self.mixed[slot * line..][..line], &other.mixed[slot * line..]);
            self.levels[slot] += other.levels[slot];
            let tables = self.tables.iter_mut().zip(&other.tables);
            let tables = tables.filter(|(_, other)| !other.sums.is_empty());
            for (table, other) in tables.filter(|(table, _)| table.down.contains(&slot)) {
                let (len, line) = (table.across.len(), slot - table.down.start);
                add_to(&mut table.sums_mut()[line * len..][..len], &other.sums[line * len..]);
            }
        }
    }

    /// Adds a tile's rows. `weights` is 0 in those that do not count.
    pub fn add(&mut self, tile: &Tile, weights: &[f64], scratch: &mut Aligned) {
        self.add_part(tile, weights, Part::WHOLE, scratch);
    }

    pub fn add_part(&mut self, tile: &Tile, weights: &[f64], part: Part, scratch: &mut Aligned) {
        let width = self.dense_width;
        // This is the one long stretch without reads from memory, so the next tile is fetched now.
        let panel = scratch.first(GRAM_PANEL * tile.len());
        Level::current().add_gram_rows(
            tile.dense(),
            weights,
            panel,
            &mut self.dense,
            &tile.upcoming_runs(),
            &|row| part.owns(gram_group(row, width)),
        );
        if !self.levels.is_empty() {
            self.add_indexed(tile, &weights[..tile.rows.len()], part, scratch);
        }
    }

    fn add_indexed(&mut self, tile: &Tile, weights: &[f64], part: Part, scratch: &mut Aligned) {
        let (width, rows) = (tile.dense().1, weights.len());
        let line = width.next_multiple_of(GROUP);
        let has_intercept = tile.observations.design.layout().has_intercept();
        let (dense_rows, own) = scratch.first(rows * (line + 1)).split_at_mut(rows * line);
        // Whatever lies in the padding is added to padding, which nothing reads.
        tile.transpose_dense(dense_rows, line);

        if let Some(tiles) = self.postponed.as_mut().filter(|_| part.index == 0) {
            tiles.push((tile.rows.clone(), weights.into()));
        }
        for (index, (factor, slots)) in tile.factors().enumerate().filter(|own| part.owns(own.0)) {
            let tables = &mut self.tables[index * index.saturating_sub(1) / 2..];
            for ((other, _), table) in tile.factors().take(index).zip(tables) {
                if self.postponed.is_none() || !table.is_large() {
                    table.add([factor, other], tile.rows.clone(), weights);
                }
            }
            let weights = match factor.multipliers(tile.rows.clone()) {
                None => weights,
                Some(values) => {
                    own.iter_mut()
                        .zip(weights.iter().zip(values))
                        .for_each(|(own, (w, x))| *own = w * x);
                    &*own
                }
            };
            let codes = factor.codes(tile.rows.clone());
            add_rows(&mut self.mixed[slots.start * line..], codes, weights, dense_rows, line);
            // An indicator's square is its product with the intercept.
            if has_intercept && factor.multipliers(0..0).is_none() && slots.len() <= rows {
                slots.for_each(|slot| self.levels[slot] = self.mixed[slot * line]);
            } else {
                factor.add_transposed(tile.rows.clone(), weights, &mut self.levels[slots]);
            }
        }
        let Some((sparse, table)) = tile.sparse().zip(self.tables.first_mut()) else { return };
        for row in tile.counted_rows() {
            let entries = sparse.row(tile.rows.start + row);
            for (slot, value) in entries.clone().filter(|entry| part.owns(entry.0)) {
                let weight = weights[row] * value;
                add_scaled(
                    &mut self.mixed[slot * line..][..width],
                    weight,
                    &dense_rows[row * line..],
                );
                let sums = &mut table.sums[slot * sparse.width()..][..sparse.width()];
                entries.clone().for_each(|(other, value)| sums[other] += weight * value);
            }
        }
    }

    pub fn diagonal(&self, slot: usize) -> f64 {
        match (slot.checked_sub(self.levels.len()), &self.tables[..]) {
            (Some(dense), _) => self.dense[dense * (self.dense_width + 1)],
            (None, [table]) if table.down == table.across => {
                table.sums[slot * (table.across.len() + 1)]
            }
            (None, _) => self.levels[slot],
        }
    }

    pub fn add_to_diagonal(&mut self, slot: usize, ridge: f64) {
        *match (slot.checked_sub(self.levels.len()), &mut self.tables[..]) {
            (Some(dense), _) => &mut self.dense[dense * (self.dense_width + 1)],
            (None, [table]) if table.down == table.across => {
                &mut table.sums[slot * (table.across.len() + 1)]
            }
            (None, _) => &mut self.levels[slot],
        } += ridge;
    }

    /// The product of two different slots.
    #[inline(always)]
    pub(super) fn entry(&self, a: Place, b: Place) -> f64 {
        let (later, earlier) = if a.slot > b.slot { (a, b) } else { (b, a) };
        let width = self.dense_width;
        let table = match [later, earlier].map(|place| place.slot.checked_sub(self.levels.len())) {
            [Some(j), Some(i)] => return self.dense[i * width + j],
            [Some(j), None] => return self.mixed[earlier.slot * width.next_multiple_of(GROUP) + j],
            _ if later.factor > earlier.factor => {
                Some(&self.tables[later.factor * (later.factor - 1) / 2 + earlier.factor])
            }
            _ => self.tables.first().filter(|sparse| sparse.down == sparse.across),
        };
        table.map_or(0.0, |table| table.get(later.slot, earlier.slot))
    }

    /// Calls `visit` once for each pair of different slots whose product can be non-zero.
    #[inline]
    pub fn off_diagonal(&self, mut visit: impl FnMut(usize, usize, f64)) {
        let (first, width) = (self.levels.len(), self.dense_width);
        for i in 0..width {
            (i + 1..width).for_each(|j| visit(first + i, first + j, self.dense[i * width + j]));
        }
        for (slot, sums) in
            self.mixed.chunks_exact(width.next_multiple_of(GROUP).max(1)).enumerate()
        {
            (0..width).for_each(|j| visit(slot, first + j, sums[j]));
        }
        for table in &self.tables {
            for (i, sums) in table.down.clone().zip(table.sums.chunks_exact(table.across.len())) {
                table
                    .across
                    .clone()
                    .zip(sums)
                    .take_while(|(j, _)| *j < i)
                    .for_each(|(j, &sum)| visit(i, j, sum));
            }
        }
    }

    /// The whole symmetric matrix of the working columns, row by row.
    pub fn to_matrix(&self, basis: &Basis) -> Vec<f64> {
        let (places, width) = (Place::of_columns(basis), basis.width());
        let mut matrix = vec![0.0; width * width];
        for (i, &place) in places.iter().enumerate() {
            matrix[i * (width + 1)] = self.diagonal(place.slot);
            for j in 0..i {
                let sum = self.entry(place, places[j]);
                (matrix[i * width + j], matrix[j * width + i]) = (sum, sum);
            }
        }
        matrix
    }
}

/// A slot, with the index of its factor if it is a level.
#[derive(Clone, Copy)]
pub(super) struct Place {
    slot: usize,
    factor: usize,
}

impl Place {
    pub fn of_columns(basis: &Basis) -> Vec<Self> {
        let slots = (0..basis.width()).map(|column| basis.working_slot(column));
        let factors = basis.layout().factors();
        let factor = |slot| factors.partition_point(|slots| slots.end <= slot);
        slots.map(|slot| Self { slot, factor: factor(slot) }).collect()
    }
}

/// Adds each weighted row of `line` numbers to the line of `sums` that its code picks.
pub(super) fn add_rows(
    sums: &mut [f64],
    codes: &[u32],
    weights: &[f64],
    rows: &[f64],
    line: usize,
) {
    #[inline(always)]
    fn add(sums: &mut [f64], codes: &[u32], weights: &[f64], rows: &[f64], line: usize) {
        for ((&code, &weight), row) in codes.iter().zip(weights).zip(rows.chunks_exact(line)) {
            let sums = sums[code as usize * line..][..line].as_chunks_mut::<GROUP>().0;
            for (sums, values) in sums.iter_mut().zip(row.as_chunks::<GROUP>().0) {
                let ([a, b, c, d], [x, y, z, w]) = (*sums, *values);
                *sums = [a + weight * x, b + weight * y, c + weight * z, d + weight * w];
            }
        }
    }
    // With its length known, the inner loop unrolls.
    vectorized!(match line {
        0 => (),
        4 => add(sums, codes, weights, rows, 4),
        8 => add(sums, codes, weights, rows, 8),
        12 => add(sums, codes, weights, rows, 12),
        16 => add(sums, codes, weights, rows, 16),
        20 => add(sums, codes, weights, rows, 20),
        24 => add(sums, codes, weights, rows, 24),
        _ => add(sums, codes, weights, rows, line),
    })
}
