//! Each group's rows, by a counting sort that threads share.

use crate::runtime::chunks::{Chunks, split};
use crate::runtime::memory;
use crate::runtime::pool::Workers;
use crate::{Error, Result};

const CYCLES_PER_ROW: f64 = 12.0;

/// The position of a row that is left out.
pub(crate) const NOWHERE: u32 = u32::MAX;

/// The rows, sorted by group. Those of one group keep their order.
pub(crate) struct Members {
    /// Where each group's rows start, and then where the last one's end.
    pub starts: Vec<u32>,
    pub rows: Vec<u32>,
    /// Where each row is among those.
    pub positions: Vec<u32>,
}

impl Members {
    /// A row whose group is `groups` or more is left out.
    ///
    /// A count of every group for every thread could dwarf the rows. So each chunk of the rows is
    /// dealt into a few bands of groups, and each band is then sorted by itself.
    pub fn new(
        (rows, groups): (usize, usize),
        group_of: impl Fn(usize) -> u32 + Sync,
        workers: &Workers,
    ) -> Result<Self> {
        if rows >= NOWHERE as usize {
            return Err(Error::Data(format!("{rows} rows are too many to group")));
        }
        let chunks = Chunks::even(rows, CYCLES_PER_ROW);
        let shift = groups.div_ceil(chunks.count()).next_power_of_two().ilog2();
        let bands = groups.div_ceil(1 << shift);
        let mut dealt = workers.map(chunks.ranges(), |rows| {
            let pairs = rows.map(|row| (group_of(row), row as u32));
            let pairs = pairs.filter(|&(group, _)| (group as usize) < groups);
            let mut sizes = vec![0; bands];
            pairs.clone().for_each(|(group, _)| sizes[group as usize >> shift] += 1);
            let mut next = sizes.clone();
            let mut by_band = memory::zeros(to_starts(&mut next, 0) as usize)?;
            pairs.for_each(|own| by_band[take(&mut next[own.0 as usize >> shift]) as usize] = own);
            Ok((sizes, by_band))
        })?;
        let (mut parts, mut sizes) = (Vec::from_iter((0..bands).map(|_| vec![])), vec![0; bands]);
        for (own, by_band) in &mut dealt {
            for (band, part) in
                split(by_band, own.iter().map(|&n| n as usize)).into_iter().enumerate()
            {
                sizes[band] += part.len();
                parts[band].push(part);
            }
        }

        let mut starts = memory::zeros(groups + 1)?;
        let mut sorted = workers.filled(0, sizes.iter().sum())?;
        let outputs = starts[1..].chunks_mut(1 << shift).zip(split(&mut sorted, sizes.clone()));
        workers.map_all(
            parts.into_iter().zip(outputs).enumerate(),
            |(band, (mut parts, (next, sorted)))| {
                let (first, before) = (band << shift, sizes[..band].iter().sum::<usize>() as u32);
                parts
                    .iter()
                    .flat_map(|part| &**part)
                    .for_each(|own| next[own.0 as usize - first] += 1);
                to_starts(next, before);
                // Each row's group gives way to its position, and each group's start to the next's.
                for part in &mut parts {
                    for (own, row) in &mut **part {
                        *own = take(&mut next[*own as usize - first]);
                        sorted[(*own - before) as usize] = *row;
                    }
                }
            },
        );

        let mut positions = workers.filled(NOWHERE, rows)?;
        let runs = split(&mut positions, chunks.ranges().map(|rows| rows.len()));
        workers.map_all(chunks.ranges().zip(runs).zip(dealt), |((rows, run), (_, placed))| {
            placed.iter().for_each(|&(position, row)| run[row as usize - rows.start] = position);
        });
        Ok(Self { starts, rows: sorted, positions })
    }

    pub fn groups(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline]
    pub fn rows_of(&self, group: usize) -> &[u32] {
        &self.rows[self.starts[group] as usize..self.starts[group + 1] as usize]
    }
}

/// Turns counts into the starts of runs of those lengths, and gives the last one's end.
fn to_starts(counts: &mut [u32], first: u32) -> u32 {
    counts.iter_mut().fold(first, |start, count| start + std::mem::replace(count, start))
}

fn take(next: &mut u32) -> u32 {
    std::mem::replace(next, *next + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_group_gets_its_own_rows_in_order() {
        for (rows, groups) in [(0, 0), (5, 0), (40, 7), (100_000, 3), (100_000, 1001)] {
            let group_of = |row: usize| (row * row % (groups + 2)) as u32;
            let members = Members::new((rows, groups), group_of, &Workers::default()).unwrap();
            let mut expected = vec![vec![]; groups + 2];
            (0..rows).for_each(|row| expected[group_of(row) as usize].push(row as u32));
            assert!((0..groups).all(|group| members.rows_of(group) == expected[group]));
            for (row, &position) in members.positions.iter().enumerate() {
                let is_in = (group_of(row) as usize) < groups;
                assert_eq!(members.rows.get(position as usize), is_in.then_some(&(row as u32)));
            }
        }
    }
}
