//! Cuts the rows into parts that share no random effect, and so have independent likelihoods, and
//! each part into slabs, which share only the effects of the later groupings.

use std::cmp::Reverse;
use std::ops::Range;

use super::Grouping;
use crate::data::groups::DisjointSets;
use crate::data::members::{Members, NOWHERE};
use crate::fit::MOST_COLUMNS;
use crate::runtime::memory;
use crate::runtime::pool::Workers;
use crate::{Error, Result};

/// A slab of this many rows stays in the cache.
const ROWS: usize = 2048;
/// Each slab has its own copy of its part's later effects, and needs this many rows to repay one.
const ROWS_PER_LATER_EFFECT: usize = 4;
/// The effects of the later groupings are factorised densely, so a part takes few if it can.
const LATER_EFFECTS: usize = 32;

pub struct Partition {
    /// The levels of the first grouping that have rows, with their numbers of rows.
    pub groups: Vec<(u32, usize)>,
    /// The rows that count, group by group.
    pub rows: Vec<u32>,
    pub slabs: Vec<Cut>,
    /// Each part's levels of the later groupings, and the number of their effects.
    pub later: Vec<(Vec<LaterLevel>, usize)>,
    /// For each later grouping, each level's [`LaterLevel::start`].
    pub starts: Vec<Vec<u32>>,
}

/// Where a slab lies in a [`Partition`].
pub struct Cut {
    pub part: usize,
    pub leads_part: bool,
    pub groups: Range<usize>,
    pub rows: Range<usize>,
}

/// A level of a later grouping.
pub struct LaterLevel {
    pub grouping: usize,
    pub level: usize,
    /// The position of its first effect among its part's later effects.
    pub start: usize,
}

impl Partition {
    pub fn new(groupings: &[Grouping], weights: Option<&[f64]>, workers: &Workers) -> Result<Self> {
        let (first, is_alone) = (&groupings[0], groupings.len() == 1);
        let is_counted = |row: usize| weights.is_none_or(|all| all[row] != 0.0);
        let level_of = |row: usize| if is_counted(row) { first.codes[row] } else { NOWHERE };
        let members = Members::new((first.codes.len(), first.levels), level_of, workers)?;

        let mut components = Components::new(groupings)?;
        if !is_alone {
            let counted = (0..first.codes.len()).filter(|&row| is_counted(row));
            counted.for_each(|row| components.join_row(groupings, row));
        }
        // Groups of one size are neighbours, so that the processor predicts their loops. The largest
        // come first, so that no thread starts on them last.
        let mut keys = memory::with_capacity(first.levels)?;
        let sizes = (0..first.levels).map(|level| (level, members.rows_of(level).len()));
        for (level, size) in sizes.filter(|&(_, size)| size > 0) {
            let component = if is_alone { 0 } else { components.sets.root(level) };
            keys.push((component as u32, Reverse(size as u32), level as u32));
        }
        keys.sort_unstable();

        let (mut slabs, mut rows) = (vec![], memory::with_capacity(members.rows.len())?);
        let (mut part, mut part_start, mut effects) = (0, 0, 0);
        let (mut group_start, mut row_start) = (0, 0);
        for (position, &(component, _, level)) in keys.iter().enumerate() {
            rows.extend_from_slice(members.rows_of(level as usize));
            components.parts[component as usize] = part as u32;
            let later = effects + components.later_effects[component as usize];
            let following = keys.get(position + 1);
            let is_free = is_alone || following.is_none_or(|key| key.0 != component);
            let is_full = rows.len() - part_start >= ROWS || later >= LATER_EFFECTS;
            let ends_part = following.is_none() || (is_free && is_full);
            if ends_part || rows.len() - row_start >= ROWS.max(ROWS_PER_LATER_EFFECT * later) {
                let (groups, leads_part) = (group_start..position + 1, row_start == part_start);
                slabs.push(Cut { part, leads_part, groups, rows: row_start..rows.len() });
                (group_start, row_start) = (position + 1, rows.len());
            }
            if ends_part {
                (part, part_start, effects) = (part + 1, rows.len(), 0);
            } else if is_free {
                effects = later;
            }
        }

        let groups = memory::collect(keys.iter().map(|key| (key.2, key.1.0 as usize)))?;
        let later = memory::collect((0..part).map(|_| (vec![], 0)))?;
        let mut partition = Self { groups, rows, slabs, later, starts: vec![] };
        partition.number_later_effects(groupings, components)?;
        Ok(partition)
    }

    fn number_later_effects(&mut self, groupings: &[Grouping], mut of: Components) -> Result<()> {
        let mut first_level = groupings[0].levels;
        for (grouping, Grouping { levels, columns, .. }) in groupings.iter().enumerate().skip(1) {
            let mut starts = memory::zeros(*levels)?;
            for (level, start) in starts.iter_mut().enumerate() {
                let part = of.parts[of.sets.root(first_level + level)];
                if let Some((own, count)) = self.later.get_mut(part as usize) {
                    own.push(LaterLevel { grouping, level, start: *count });
                    (*start, *count) = (*count as u32, *count + columns.len());
                }
            }
            self.starts.push(starts);
            first_level += levels;
        }
        match self.later.iter().find(|(_, count)| *count > MOST_COLUMNS) {
            Some((_, count)) => Err(Error::Data(format!(
                "apart from the largest grouping, {count} random effects are connected by shared \
                 rows, and the limit is {MOST_COLUMNS}. Merge rare levels, or absorb the groups \
                 as fixed effects."
            ))),
            None => Ok(()),
        }
    }
}

/// The sets of levels that rows connect, over the levels of all the groupings.
struct Components {
    sets: DisjointSets,
    /// At each root, the number of effects in its set that are not of the first grouping.
    later_effects: Vec<usize>,
    /// At each root, the part that has its set, if that has any rows.
    parts: Vec<u32>,
}

impl Components {
    fn new(groupings: &[Grouping]) -> Result<Self> {
        let levels = groupings.iter().map(|grouping| grouping.levels).sum();
        let mut later_effects = memory::with_capacity(levels)?;
        for (index, grouping) in groupings.iter().enumerate() {
            let width = if index == 0 { 0 } else { grouping.columns.len() };
            later_effects.resize(later_effects.len() + grouping.levels, width);
        }
        let parts = memory::filled(NOWHERE, levels)?;
        Ok(Self { sets: DisjointSets::new(levels)?, later_effects, parts })
    }

    fn join_row(&mut self, groupings: &[Grouping], row: usize) {
        let (own, mut first_level) = (groupings[0].codes[row] as usize, groupings[0].levels);
        for grouping in &groupings[1..] {
            let other = first_level + grouping.codes[row] as usize;
            if let Some((lost, kept)) = self.sets.join(own, other) {
                self.later_effects[kept] += self.later_effects[lost];
            }
            first_level += grouping.levels;
        }
    }
}
