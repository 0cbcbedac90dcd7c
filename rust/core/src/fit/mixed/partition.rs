//! Cuts the rows into parts that share no random effect, and so have independent likelihoods.

use std::ops::Range;

use super::Grouping;
use crate::Result;
use crate::data::groups::DisjointSets;
use crate::data::members::{Members, NOWHERE};
use crate::runtime::memory;
use crate::runtime::pool::Workers;

/// A part of this many rows stays in the cache while its modes are found.
const ROWS: usize = 2048;
/// The effects of the later groupings are factorised densely, so a part takes few if it can.
const LATER_EFFECTS: usize = 32;

pub struct Partition {
    /// The levels of the first grouping that have rows, with their numbers of rows.
    pub groups: Vec<(u32, usize)>,
    /// The rows that count, group by group.
    pub rows: Vec<u32>,
    /// Each part's ranges of `groups` and of `rows`.
    pub parts: Vec<(Range<usize>, Range<usize>)>,
}

impl Partition {
    pub fn new(groupings: &[Grouping], weights: Option<&[f64]>, workers: &Workers) -> Result<Self> {
        let first = &groupings[0];
        let is_counted = |row: usize| weights.is_none_or(|all| all[row] != 0.0);
        let level_of = |row: usize| if is_counted(row) { first.codes[row] } else { NOWHERE };
        let members = Members::new((first.codes.len(), first.levels), level_of, workers)?;

        let mut components = Components::new(groupings)?;
        if groupings.len() > 1 {
            members.rows.iter().for_each(|&row| components.join_row(groupings, row as usize));
        }
        // Groups of one size are neighbours, so that the processor predicts their loops.
        let mut keys = memory::with_capacity(first.levels)?;
        let sizes = (0..first.levels).map(|level| (level, members.rows_of(level).len()));
        for (level, size) in sizes.filter(|&(_, size)| size > 0) {
            let component = if groupings.len() > 1 { components.sets.root(level) } else { 0 };
            keys.push((component as u32, size as u32, level as u32));
        }
        keys.sort_unstable();

        let (mut parts, mut rows) = (vec![], memory::with_capacity(members.rows.len())?);
        let (mut group_start, mut row_start, mut row_end, mut effects) = (0, 0, 0, 0);
        for (position, &(component, size, level)) in keys.iter().enumerate() {
            rows.extend_from_slice(members.rows_of(level as usize));
            row_end += size as usize;
            let following = keys.get(position + 1);
            if groupings.len() > 1 && following.is_some_and(|key| key.0 == component) {
                continue;
            }
            effects += components.later_effects[component as usize];
            if following.is_none() || row_end - row_start >= ROWS || effects >= LATER_EFFECTS {
                parts.push((group_start..position + 1, row_start..row_end));
                (group_start, row_start, effects) = (position + 1, row_end, 0);
            }
        }

        let groups = memory::collect(keys.iter().map(|&(_, size, level)| (level, size as usize)))?;
        Ok(Self { groups, rows, parts })
    }
}

/// The sets of levels that rows connect, over the levels of all the groupings.
struct Components {
    sets: DisjointSets,
    /// At each root, the number of effects in its set that are not of the first grouping.
    later_effects: Vec<usize>,
}

impl Components {
    fn new(groupings: &[Grouping]) -> Result<Self> {
        let levels = groupings.iter().map(|grouping| grouping.levels).sum();
        let mut later_effects = memory::with_capacity(levels)?;
        for (index, grouping) in groupings.iter().enumerate() {
            let width = if index == 0 { 0 } else { grouping.columns.len() };
            later_effects.resize(later_effects.len() + grouping.levels, width);
        }
        Ok(Self { sets: DisjointSets::new(levels)?, later_effects })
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
