//! The linear predictor of a fit's own rows, to the bits that a scorer gives them.

use crate::data::design::Layout;
use crate::linalg::add_to;
use crate::pass::Tile;
use crate::vectorized;

enum Block {
    Dense(usize),
    Factor(usize),
    Sparse,
}

/// A design's blocks by their first columns, which is how a scorer adds them up. Passes go by storage.
pub(crate) struct Order {
    blocks: Vec<Block>,
    first_dense: usize,
}

impl Order {
    pub fn of(layout: &Layout) -> Self {
        let (first_dense, factors) = (layout.first_dense(), layout.factors());
        let mut is_listed = vec![false; factors.len() + 1];
        let blocks = layout.column_slots().into_iter().filter_map(|slot| {
            if let Some(dense) = slot.checked_sub(first_dense) {
                return Some(Block::Dense(dense));
            }
            let factor = factors.partition_point(|slots| slots.end <= slot);
            let block = if factors.is_empty() { Block::Sparse } else { Block::Factor(factor) };
            (!std::mem::replace(&mut is_listed[factor], true)).then_some(block)
        });
        Self { blocks: blocks.collect(), first_dense }
    }

    /// `eta = X by_slot + offset`, for a tile that is not standardised.
    pub fn sum(&self, tile: &Tile, by_slot: &[f64], eta: &mut [f64]) {
        let (design, (dense, _)) = (tile.observations.design, tile.dense());
        eta.fill(0.0);
        for block in &self.blocks {
            match *block {
                Block::Dense(column) => {
                    let slope = by_slot[self.first_dense + column];
                    vectorized!(for (eta, x) in eta.iter_mut().zip(dense.column(column)) {
                        *eta += slope * x;
                    })
                }
                Block::Factor(factor) => {
                    let by_level = &by_slot[design.layout().factors()[factor].clone()];
                    design.factors[factor].add_product(tile.rows.clone(), by_level, eta);
                }
                Block::Sparse => {
                    let Some(sparse) = tile.sparse() else { continue };
                    for at in tile.counted_rows() {
                        let entries = sparse.row(tile.rows.start + at);
                        eta[at] = entries.fold(eta[at], |sum, (slot, x)| sum + by_slot[slot] * x);
                    }
                }
            }
        }
        add_to(eta, tile.offset());
    }
}
