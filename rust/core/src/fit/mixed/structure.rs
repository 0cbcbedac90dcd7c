//! Which random effects each row of a slab has.
//!
//! A slab's vector of effects has its own of the first grouping, column by column, and then all of
//! its part's later effects, level by level. In a gradient, the later entries are only the slab's
//! share: the part's are their sums over the slabs.

use super::Grouping;
use super::lines::{Line, Runs, add_gathered, add_product, add_scattered};
use super::partition::{Cut, Partition};

/// A column of a later grouping's design.
pub struct LaterColumn {
    /// The position of each row's effect among the later effects.
    pub effects: Vec<u32>,
    /// Each row's cell.
    pub cells: Vec<u32>,
}

pub struct Structure {
    /// The rows of each group of the first grouping.
    pub groups: Runs,
    /// Those groups' levels.
    pub levels: Vec<u32>,
    /// The number of effects that each of those groups has.
    pub width: usize,
    pub later_columns: Vec<LaterColumn>,
    pub later_count: usize,
    /// A part's first slab takes the later effects' prior.
    pub leads_part: bool,
    /// Each group's cells. A cell pairs the group with a later effect that one of its rows has.
    pub cells: Runs,
    /// The later effect of each cell, ascending within a group.
    pub cell_effects: Vec<u32>,
    /// The number of pairs of cells within the groups.
    pub pairs_of_cells: usize,
}

impl Structure {
    pub fn new(groupings: &[Grouping], partition: &Partition, cut: &Cut) -> Self {
        let groups = &partition.groups[cut.groups.clone()];
        let mut structure = Self {
            groups: Runs::default(),
            levels: groups.iter().map(|&(level, _)| level).collect(),
            width: groupings[0].columns.len(),
            later_columns: vec![],
            later_count: partition.later[cut.part].1,
            leads_part: cut.leads_part,
            cells: Runs::default(),
            cell_effects: vec![],
            pairs_of_cells: 0,
        };
        groups.iter().for_each(|&(_, size)| structure.groups.push(size));
        for (grouping, starts) in groupings[1..].iter().zip(&partition.starts) {
            for column in 0..grouping.columns.len() as u32 {
                let effect = |&row: &u32| starts[grouping.codes[row as usize] as usize] + column;
                let effects = partition.rows[cut.rows.clone()].iter().map(effect).collect();
                structure.later_columns.push(LaterColumn { effects, cells: vec![] });
            }
        }
        if structure.later_count > 0 {
            structure.find_cells();
        }
        structure
    }

    fn find_cells(&mut self) {
        let (mut cell_of, mut effects) = (vec![0; self.later_count], vec![]);
        for group in 0..self.groups.count() {
            let rows = self.groups.range(group);
            effects.clear();
            self.later_columns.iter().for_each(|c| effects.extend(&c.effects[rows.clone()]));
            effects.sort_unstable();
            effects.dedup();
            for &effect in &effects {
                cell_of[effect as usize] = self.cell_effects.len() as u32;
                self.cell_effects.push(effect);
            }
            self.cells.push(effects.len());
            self.pairs_of_cells += effects.len().pow(2);
            for LaterColumn { effects, cells } in &mut self.later_columns {
                cells.extend(effects[rows.clone()].iter().map(|&effect| cell_of[effect as usize]));
            }
        }
    }

    /// The number of the first grouping's effects.
    pub fn first_count(&self) -> usize {
        self.width * self.groups.count()
    }

    /// The length of a vector of effects.
    pub fn count(&self) -> usize {
        self.first_count() + self.later_count
    }

    /// For each column of the design, a line with the effect that it multiplies in each row.
    pub fn by_row(&self, effects: &[f64]) -> Vec<Line> {
        let (first, later) = effects.split_at(self.first_count());
        let spread = first.chunks_exact(self.groups.count()).map(|own| self.groups.spread(own));
        let gathered = self.later_columns.iter().map(|column| {
            let mut line = Vec::with_capacity(self.groups.padded());
            line.extend(column.effects.iter().map(|&effect| later[effect as usize]));
            line.resize(self.groups.padded(), 0.0);
            line
        });
        spread.chain(gathered).collect()
    }

    /// `out += A effects`, where `design` has the columns of A in lines.
    pub fn add_product(&self, design: &[Line], effects: &[f64], out: &mut [f64]) {
        let (first, later) = effects.split_at(self.first_count());
        for (own, line) in first.chunks_exact(self.groups.count()).zip(design) {
            add_product(out, &self.groups.spread(own), line);
        }
        for (column, line) in self.later_columns.iter().zip(&design[self.width..]) {
            add_gathered(out, later, &column.effects, line);
        }
    }

    /// `effects += A' values`.
    pub fn add_transposed(&self, design: &[Line], values: &[f64], effects: &mut [f64]) {
        let (first, later) = effects.split_at_mut(self.first_count());
        for (own, line) in first.chunks_exact_mut(self.groups.count()).zip(design) {
            self.groups.add_sums(own, line, values);
        }
        for (column, line) in self.later_columns.iter().zip(&design[self.width..]) {
            add_scattered(later, &column.effects, line, values);
        }
    }
}
