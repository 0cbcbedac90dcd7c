//! Scores that take few values, as scorecards and models of factors give, are counted, not sorted.

use std::ops::Range;

use super::buckets::scattered;
use super::sorted::{Item, Weight};
use crate::Result;
use crate::runtime::pool::Workers;

const FEWEST_ROWS: usize = 1 << 17;
const CHUNK_ROWS: usize = 1 << 19;
const PROBES: usize = 1 << 12;
const TABLE_BITS: u32 = 15;

/// A class, and a score with the weight of all the rows that it stands for.
pub type Counted = (bool, Item<f64>);

/// Far fewer rows with the same weight for each class and score, if ties are that common.
pub fn condense<P: Weight, I: Iterator<Item = (bool, Item<P>)>>(
    rows: usize,
    read: &(impl Fn(Range<usize>) -> I + Sync),
    workers: &Workers,
) -> Result<Option<Vec<Counted>>> {
    if rows < FEWEST_ROWS {
        return Ok(None);
    }
    let sample = scattered(rows, PROBES).flat_map(|row| read(row..row + 1));
    let mut keys: Vec<_> = sample.map(|(_, item)| item.key).collect();
    keys.sort_unstable();
    // The share of the sample that is seen once estimates the share of the rows that it lacks.
    if keys.chunk_by(u64::eq).filter(|run| run.len() == 1).count() > PROBES / 8 {
        return Ok(None);
    }
    let chunks = (0..rows).step_by(CHUNK_ROWS);
    let counts =
        workers.map(chunks, |start| Ok(count(read(start..rows.min(start + CHUNK_ROWS)))))?;
    Ok(Some(counts.concat()))
}

/// A score that finds its slot taken moves the holder out, so a score may be listed many times.
fn count<P: Weight>(rows: impl Iterator<Item = (bool, Item<P>)>) -> Vec<Counted> {
    let mut table = vec![(u64::MAX, [0.0; 2]); 1 << TABLE_BITS];
    let mut counted = Vec::new();
    let mut move_out = |(key, weights): (u64, [f64; 2])| {
        let classes = [false, true].into_iter().zip(weights).filter(|&(_, weight)| weight > 0.0);
        counted.extend(classes.map(|(event, payload)| (event, Item { key, payload })));
    };
    for (event, Item { key, payload }) in rows {
        let hash = (key ^ key >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let slot = &mut table[(hash >> (64 - TABLE_BITS)) as usize];
        if slot.0 != key {
            move_out(std::mem::replace(slot, (key, [0.0; 2])));
        }
        slot.1[usize::from(event)] += payload.weight();
    }
    table.into_iter().for_each(move_out);
    counted
}
