//! Cuts the rows into ranges of scores that each fit in cache, without comparing any two rows.

use std::ops::Range;

use super::sorted::Item;
use crate::Result;
use crate::pool::Workers;

const CHUNK_ROWS: usize = 1 << 18;
const BUCKET_ROWS: usize = 1 << 14;
const MOST_BUCKETS: usize = 1 << 11;
/// A bucket larger than this is cut again, unless it is mostly ties.
const CROWDED_ROWS: usize = 1 << 18;
/// A bucket of any size gives the right answer, so cutting may stop anywhere.
const MOST_CUTS: usize = 4;
const SAMPLE_ROWS: usize = 1 << 13;
const CELL_BITS: u32 = 12;
const FRACTION_BITS: u32 = 16;

/// The non-events and the events whose scores lie in one range, in no order.
pub type Bucket<P> = [Vec<Item<P>>; 2];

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
        return Ok(vec![work(by_class(read(0..rows), rows))]);
    }
    finish(cut(rows, read, workers)?, MOST_CUTS - 1, workers, &work)
}

/// Each row is written to both classes and kept by one, since a branch on its class would misfire.
fn by_class<P: Copy + Default>(
    items: impl Iterator<Item = (bool, Item<P>)>,
    rows: usize,
) -> Bucket<P> {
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

fn cut<P, I>(
    rows: usize,
    read: impl Fn(Range<usize>) -> I + Sync,
    workers: &Workers,
) -> Result<Vec<Chunk<P>>>
where
    P: Copy + Default + Send,
    I: Iterator<Item = (bool, Item<P>)>,
{
    let buckets = rows.div_ceil(BUCKET_ROWS).min(MOST_BUCKETS);
    let sample = scattered(rows, SAMPLE_ROWS.min(rows / 32)).flat_map(|row| read(row..row + 1));
    let quantiles = Quantiles::new(&sample.map(|(_, item)| item.key).collect::<Vec<_>>(), buckets);
    let chunk_rows = CHUNK_ROWS.min(rows.div_ceil(4));
    workers.map((0..rows).step_by(chunk_rows), |start| {
        let range = start..rows.min(start + chunk_rows);
        Ok(Chunk::sort(|| read(range.clone()), range.len(), buckets, |key| quantiles.bucket(key)))
    })
}

fn finish<P: Copy + Default + Send + Sync, T: Send>(
    chunks: Vec<Chunk<P>>,
    cuts_left: usize,
    workers: &Workers,
    work: &(impl Fn(Bucket<P>) -> T + Sync),
) -> Result<Vec<T>> {
    let outcomes = workers.map(0..chunks[0].bounds.len() / 2, |index| {
        let bucket = gather(&chunks, index);
        Ok(if cuts_left > 0 && is_crowded(&bucket) { Err(bucket) } else { Ok(work(bucket)) })
    })?;
    drop(chunks);
    let mut results = Vec::with_capacity(outcomes.len());
    for outcome in outcomes {
        match outcome {
            Ok(result) => results.push(result),
            Err(crowded) => {
                let read = |range: Range<usize>| range.map(|row| row_of(&crowded, row));
                let chunks = cut(crowded[0].len() + crowded[1].len(), read, workers)?;
                drop(crowded);
                results.extend(finish(chunks, cuts_left - 1, workers, work)?);
            }
        }
    }
    Ok(results)
}

fn row_of<P: Copy>([others, events]: &Bucket<P>, row: usize) -> (bool, Item<P>) {
    others.get(row).map_or_else(|| (true, events[row - others.len()]), |&item| (false, item))
}

fn is_crowded<P: Copy>(bucket: &Bucket<P>) -> bool {
    const PROBES: usize = 256;
    let rows = bucket[0].len() + bucket[1].len();
    rows > CROWDED_ROWS && {
        let mut keys: Vec<_> = scattered(rows, PROBES).map(|at| row_of(bucket, at).1.key).collect();
        keys.sort_unstable();
        keys.dedup();
        keys.len() > PROBES / 2
    }
}

/// Rows spread by the golden ratio, which no period in the data can follow.
pub fn scattered(rows: usize, count: usize) -> impl Iterator<Item = usize> {
    (0..count as u64).map(move |step| {
        ((u128::from(step.wrapping_mul(0x9E37_79B9_7F4A_7C15)) * rows as u128) >> 64) as usize
    })
}

/// A sample's distribution function, as a broken line: it never falls, so neither do the buckets.
struct Quantiles {
    lowest: u64,
    span: u64,
    /// Shifts `span` up to the top bit.
    stretch: u32,
    /// The bucket at the start of each cell of keys, with `FRACTION_BITS` after the point.
    knots: Box<[u32; (1 << CELL_BITS) + 1]>,
}

impl Quantiles {
    fn new(sample: &[u64], buckets: usize) -> Self {
        let lowest = sample.iter().copied().min().unwrap_or(0);
        let span = sample.iter().map(|key| key - lowest).max().unwrap_or(0);
        let stretch = (span | 1).leading_zeros();
        let mut knots = Box::new([0; (1 << CELL_BITS) + 1]);
        for key in sample {
            knots[((key - lowest) << stretch >> (64 - CELL_BITS)) as usize + 1] += 1;
        }
        let top = ((buckets as u64) << FRACTION_BITS) - 1;
        let mut below = 0;
        for knot in knots.iter_mut() {
            below += u64::from(*knot);
            *knot = (below * top / sample.len() as u64) as u32;
        }
        Self { lowest, span, stretch, knots }
    }

    #[inline]
    fn bucket(&self, key: u64) -> usize {
        let place = key.saturating_sub(self.lowest).min(self.span) << self.stretch;
        let cell = (place >> (64 - CELL_BITS)) as usize;
        let (start, end) = (u64::from(self.knots[cell]), u64::from(self.knots[cell + 1]));
        let along = place << CELL_BITS >> 32;
        ((start + (((end - start) * along) >> 32)) >> FRACTION_BITS) as usize
    }
}

/// Some rows, in order of bucket and then of class.
struct Chunk<P> {
    items: Vec<Item<P>>,
    bounds: Vec<u32>,
}

impl<P: Copy + Default> Chunk<P> {
    fn sort<I: Iterator<Item = (bool, Item<P>)>>(
        read: impl Fn() -> I,
        rows: usize,
        buckets: usize,
        bucket: impl Fn(u64) -> usize,
    ) -> Self {
        let bins: Vec<u16> = read()
            .map(|(event, item)| (2 * bucket(item.key) + usize::from(event)) as u16)
            .collect();
        let mut bounds = vec![0; 2 * buckets + 1];
        let mut items = vec![Item::default(); rows];
        super::sorted::distribute(read().map(|(_, item)| item), &bins, &mut bounds, &mut items);
        Self { items, bounds }
    }
}

fn gather<P: Copy>(chunks: &[Chunk<P>], bucket: usize) -> Bucket<P> {
    [2 * bucket, 2 * bucket + 1].map(|bin| {
        let parts = chunks
            .iter()
            .map(|Chunk { items, bounds }| &items[bounds[bin] as usize..bounds[bin + 1] as usize]);
        parts.collect::<Vec<_>>().concat()
    })
}
