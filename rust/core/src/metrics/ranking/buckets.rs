//! Cuts the rows into ranges of scores that each fit in cache, at the quantiles of a sample.

use std::ops::Range;

use super::sorted::{Index, Item, LANES, distribute};
use crate::data::table::ranges;
use crate::runtime::pool::Workers;
use crate::{Result, vectorized};

const CHUNK_ROWS: usize = 1 << 18;
/// Few enough that reading goes on while the last block is searched.
const BLOCK_ROWS: usize = 64;
const BUCKET_ROWS: usize = 1 << 15;
const MOST_BUCKETS: usize = 1 << 11;
const SAMPLE_PER_BUCKET: usize = 16;

/// The non-events and the events whose scores lie in one range, in pieces and in no order.
pub type Bucket<'a, P> = [&'a [&'a [Item<P>]]; 2];

/// Runs `work` on every bucket, and gives the results from the lowest scores to the highest.
/// `read` gives each row's class and item. The buckets do not depend on the number of threads.
pub fn map_buckets<P, T, I>(
    rows: usize,
    read: impl Fn(Range<usize>) -> I + Sync,
    workers: &Workers,
    work: impl Fn(Bucket<P>) -> T + Sync,
) -> Result<Vec<T>>
where
    P: Copy + Default + Send + Sync,
    T: Send,
    I: Iterator<Item = (bool, Item<P>)>,
{
    if rows <= BUCKET_ROWS {
        let [others, events] = by_class(read(0..rows), rows);
        return Ok(vec![work([&[&others], &[&events]])]);
    }
    let size = SAMPLE_PER_BUCKET * rows.div_ceil(BUCKET_ROWS).min(MOST_BUCKETS);
    let sample = scattered(rows, size).flat_map(|row| read(row..row + 1));
    let edges = edges_of(sample.map(|(_, item)| item.key).collect());
    let (index, buckets) = (Index::new(&edges, rows / 256), edges.len() + 1);
    let chunk_rows = CHUNK_ROWS.min(rows.div_ceil(4));
    let chunks = workers
        .map(ranges(0..rows, chunk_rows), |rows| Ok(Chunk::sort(&read, rows, buckets, &index)))?;
    workers.map(0..buckets, |bucket| {
        let pieces = |bin| chunks.iter().map(|chunk| chunk.bin(bin)).collect::<Vec<_>>();
        Ok(work([&pieces(2 * bucket), &pieces(2 * bucket + 1)]))
    })
}

/// The highest key of each bucket but the last. A key that many rows share gets one to itself.
fn edges_of(mut sample: Vec<u64>) -> Vec<u64> {
    sample.sort_unstable();
    let mut edges = vec![];
    for run in sample.chunks_exact(SAMPLE_PER_BUCKET) {
        let last = run[SAMPLE_PER_BUCKET - 1];
        edges.extend((run[0] == last).then(|| last.saturating_sub(1)));
        edges.push(last);
    }
    edges.sort_unstable();
    edges.dedup();
    edges
}

/// Each row is written to both classes and kept by one, since a branch on its class would misfire.
fn by_class<P: Copy + Default>(
    items: impl Iterator<Item = (bool, Item<P>)>,
    rows: usize,
) -> [Vec<Item<P>>; 2] {
    let [mut others, mut events] = [(); 2].map(|()| vec![Item::default(); rows]);
    let mut found = 0;
    for (row, (event, item)) in items.enumerate() {
        (others[row - found], events[found]) = (item, item);
        found += usize::from(event);
    }
    others.truncate(rows - found);
    events.truncate(found);
    [others, events]
}

/// Rows spread by the golden ratio, which no period in the data can follow.
pub fn scattered(rows: usize, count: usize) -> impl Iterator<Item = usize> {
    (0..count as u64).map(move |step| {
        ((u128::from(step.wrapping_mul(0x9E37_79B9_7F4A_7C15)) * rows as u128) >> 64) as usize
    })
}

/// Some rows, in order of bucket and then of class.
struct Chunk<P> {
    items: Vec<Item<P>>,
    bounds: Vec<u32>,
}

impl<P: Copy + Default> Chunk<P> {
    fn sort<I: Iterator<Item = (bool, Item<P>)>>(
        read: impl Fn(Range<usize>) -> I,
        rows: Range<usize>,
        buckets: usize,
        index: &Index,
    ) -> Self {
        let mut bins = vec![0; rows.len().next_multiple_of(BLOCK_ROWS)];
        let mut keys = [0; BLOCK_ROWS];
        for (block, bins) in ranges(rows.clone(), BLOCK_ROWS).zip(bins.chunks_mut(BLOCK_ROWS)) {
            vectorized!(for ((key, bin), (event, item)) in
                keys.iter_mut().zip(&mut *bins).zip(read(block))
            {
                (*key, *bin) = (item.key, u16::from(event));
            });
            for (bins, &keys) in bins.as_chunks_mut::<LANES>().0.iter_mut().zip(keys.as_chunks().0)
            {
                bins.iter_mut().zip(index.places(keys)).for_each(|(bin, at)| *bin += 2 * at as u16);
            }
        }
        let mut bounds = vec![0; 2 * buckets + 1];
        let mut items = vec![Item::default(); rows.len()];
        distribute(read(rows).map(|(_, item)| item), &bins[..items.len()], &mut bounds, &mut items);
        Self { items, bounds }
    }

    fn bin(&self, bin: usize) -> &[Item<P>] {
        &self.items[self.bounds[bin] as usize..self.bounds[bin + 1] as usize]
    }
}
