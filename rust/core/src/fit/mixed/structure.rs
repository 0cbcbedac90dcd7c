//! Which random effects each row of a part has.
//!
//! A part's vector of effects has those of the first grouping, column by column, and then the
//! later groupings' effects, level by level.

use foldhash::HashMap;

use super::Grouping;
use super::lines::{Line, Runs, add_gathered, add_product, add_scattered};
use crate::fit::MOST_COLUMNS;
use crate::{Error, Result};

/// A level of a later grouping.
pub struct LaterLevel {
    pub grouping: usize,
    pub level: usize,
    /// The position of its first effect among the later effects.
    pub start: usize,
}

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
    pub later_levels: Vec<LaterLevel>,
    pub later_columns: Vec<LaterColumn>,
    pub later_count: usize,
    /// Each group's cells. A cell pairs the group with a later effect that one of its rows has.
    pub cells: Runs,
    /// The later effect of each cell, ascending within a group.
    pub cell_effects: Vec<u32>,
}

impl Structure {
    pub fn new(groupings: &[Grouping], groups: &[(u32, usize)], rows: &[u32]) -> Result<Self> {
        let mut structure = Self {
            groups: Runs::default(),
            levels: groups.iter().map(|&(level, _)| level).collect(),
            width: groupings[0].columns.len(),
            later_levels: vec![],
            later_columns: vec![],
            later_count: 0,
            cells: Runs::default(),
            cell_effects: vec![],
        };
        groups.iter().for_each(|&(_, size)| structure.groups.push(size));
        for (index, grouping) in groupings.iter().enumerate().skip(1) {
            structure.add_grouping(index, grouping, rows);
        }
        if structure.later_count > MOST_COLUMNS {
            return Err(Error::Data(format!(
                "apart from the largest grouping, {} random effects are connected by shared rows, \
                 and the limit is {MOST_COLUMNS}. Merge rare levels, or absorb the groups as \
                 fixed effects.",
                structure.later_count
            )));
        }
        if structure.later_count > 0 {
            structure.find_cells();
        }
        Ok(structure)
    }

    fn add_grouping(&mut self, index: usize, grouping: &Grouping, rows: &[u32]) {
        let (mut starts, width) = (HashMap::default(), grouping.columns.len());
        let mut start_of = |level: u32| {
            *starts.entry(level).or_insert_with(|| {
                let start = self.later_count;
                self.later_count += width;
                self.later_levels.push(LaterLevel {
                    grouping: index,
                    level: level as usize,
                    start,
                });
                start as u32
            })
        };
        let firsts: Vec<u32> =
            rows.iter().map(|&row| start_of(grouping.codes[row as usize])).collect();
        for column in 0..width as u32 {
            let effects = firsts.iter().map(|first| first + column).collect();
            self.later_columns.push(LaterColumn { effects, cells: vec![] });
        }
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
