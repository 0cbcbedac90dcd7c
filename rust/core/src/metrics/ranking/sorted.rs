//! Sorting and searching scores: quickest where they are spread evenly over their range.

use std::hint::select_unpredictable;

use crate::linalg::simd::prefetch;
use crate::vectorized;

/// Up to this many items are sorted by comparison alone.
const FEW: usize = 24;
/// Searches that run side by side, to hide each other's latency.
pub const LANES: usize = 8;

/// A row: its score as an integer of the same order, and whatever must travel with it.
#[derive(Clone, Copy, Default)]
pub struct Item<P> {
    pub key: u64,
    pub payload: P,
}

/// A payload that says how much its row counts.
pub trait Weight: Copy + Default + Send + Sync {
    fn weight(self) -> f64;

    fn total(items: &[Item<Self>]) -> f64 {
        items.iter().map(|item| item.payload.weight()).sum()
    }
}

impl Weight for () {
    fn weight(self) -> f64 {
        1.0
    }

    fn total(items: &[Item<Self>]) -> f64 {
        items.len() as f64
    }
}

impl Weight for f64 {
    fn weight(self) -> f64 {
        self
    }
}

#[inline]
pub fn key_of(score: f64) -> u64 {
    // Adding zero turns -0 into 0, with which it ties.
    let bits = (score + 0.0).to_bits();
    // No key is `u64::MAX`, which marks the end of a tally; only a NaN would be.
    (bits ^ (((bits as i64) >> 63) as u64 | 1 << 63)).min(u64::MAX - 1)
}

pub fn score_of(key: u64) -> f64 {
    f64::from_bits(key ^ (((!key as i64) >> 63) as u64 | 1 << 63))
}

/// A counting sort of `items` by their `bins`. `bounds` starts as zeros, one more than there are
/// bins, and ends as the place in `sorted` where each bin starts.
#[inline]
pub fn distribute<T>(
    items: impl Iterator<Item = T>,
    bins: &[u16],
    bounds: &mut [u32],
    sorted: &mut [T],
) {
    let next = &mut bounds[1..];
    bins.iter().for_each(|&bin| next[usize::from(bin)] += 1);
    counts_to_starts(next);
    for (item, &bin) in items.zip(bins) {
        let place = &mut next[usize::from(bin)];
        sorted[*place as usize] = item;
        *place += 1;
    }
}

fn counts_to_starts(counts: &mut [u32]) {
    counts.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
}

/// Equal slices of a range of keys.
struct Slots {
    lowest: u64,
    span: u64,
    shift: u32,
}

impl Slots {
    fn new(lowest: u64, highest: u64, keys: usize) -> Self {
        let bits = (keys.max(1).ilog2() + 2).min(u16::BITS);
        let span = highest - lowest;
        Self { lowest, span, shift: (u64::BITS - span.leading_zeros()).saturating_sub(bits) }
    }

    fn count(&self) -> usize {
        (self.span >> self.shift) as usize + 1
    }

    #[inline]
    fn of(&self, key: u64) -> usize {
        (key.saturating_sub(self.lowest).min(self.span) >> self.shift) as usize
    }
}

pub fn sort<P: Copy + Default>(mut items: Vec<Item<P>>) -> Vec<Item<P>> {
    if items.len() <= FEW || u32::try_from(items.len()).is_err() {
        items.sort_unstable_by_key(|item| item.key);
        return items;
    }
    let widen = |(low, high): (u64, u64), item: &Item<P>| (low.min(item.key), high.max(item.key));
    let (lowest, highest) = vectorized!(items.iter().fold((u64::MAX, 0), widen));
    if lowest == highest {
        return items;
    }
    let slots = Slots::new(lowest, highest, items.len());
    let mut bins = vec![0; items.len()];
    vectorized!(for (bin, item) in bins.iter_mut().zip(&items) {
        *bin = slots.of(item.key) as u16;
    });
    let mut bounds = vec![0; slots.count() + 1];
    let mut sorted = vec![Item::default(); items.len()];
    distribute(items.into_iter(), &bins, &mut bounds, &mut sorted);
    let sizes = bounds.iter().zip(&bounds[1..]).map(|(start, end)| end - start);
    let is_crowded = vectorized!(sizes.fold(0, u32::max)) as usize > FEW;
    let slots = bounds.windows(2).take_while(|_| is_crowded);
    for slot in slots.filter(|slot| (slot[1] - slot[0]) as usize > FEW) {
        let crowd = &mut sorted[slot[0] as usize..slot[1] as usize];
        crowd.copy_from_slice(&sort(crowd.to_vec()));
    }
    insertion_sort(&mut sorted);
    sorted
}

/// Quick where every item is within a few places of its own.
fn insertion_sort<P: Copy>(items: &mut [Item<P>]) {
    // Most disorder is between neighbours, and settling that without a branch saves mispredictions.
    let mut highest = items[0];
    for next in 1..items.len() {
        let item = items[next];
        let swap = item.key < highest.key;
        let lower = select_unpredictable(swap, item, highest);
        highest = select_unpredictable(swap, highest, item);
        let mut place = next - 1;
        while place > 0 && lower.key < items[place - 1].key {
            items[place] = items[place - 1];
            place -= 1;
        }
        items[place] = lower;
    }
    items[items.len() - 1] = highest;
}

/// Finds keys' places among sorted ones: a table gives the slot, and a bisection without branches
/// takes as many steps as the fullest slot needs.
pub struct Index {
    slots: Slots,
    starts: Vec<u32>,
    /// Followed by `u64::MAX` for as far as a search can reach.
    keys: Vec<u64>,
    reach: usize,
}

impl Index {
    /// The table has some `room` slots.
    pub fn new(keys: &[u64], room: usize) -> Self {
        let ends = [keys.first(), keys.last()].map(|key| key.copied().unwrap_or(0));
        let slots = Slots::new(ends[0], ends[1], room);
        let mut starts = vec![0; slots.count()];
        keys.iter().for_each(|&key| starts[slots.of(key)] += 1);
        let reach =
            (starts.iter().fold(0, |all, count| all | count) as usize + 1).next_power_of_two();
        counts_to_starts(&mut starts);
        let mut padded = Vec::with_capacity(keys.len() + reach);
        padded.extend_from_slice(keys);
        padded.resize(keys.len() + reach, u64::MAX);
        Self { slots, starts, keys: padded, reach }
    }

    /// How many of the sorted keys are below each of these.
    #[inline(always)]
    pub fn places(&self, keys: [u64; LANES]) -> [usize; LANES] {
        let mut places = [0; LANES];
        for (place, key) in places.iter_mut().zip(keys) {
            *place = self.starts[self.slots.of(key)] as usize;
        }
        let mut step = self.reach / 2;
        while step > 0 {
            let ahead = &self.keys[step - 1..];
            for (place, key) in places.iter_mut().zip(keys) {
                // SAFETY: no start is past the padding's, and the steps add up to less than its
                // length. A check here would nearly double the cost.
                let own = unsafe { *ahead.get_unchecked(*place) };
                *place = select_unpredictable(own < key, *place + step, *place);
            }
            step /= 2;
        }
        places
    }
}

/// The distinct keys of one class, rising, with the weight below each.
pub struct Tally {
    /// Followed by `u64::MAX`, so that searches and merges need not test for the end.
    pub keys: Vec<u64>,
    /// One longer than the distinct keys: the last is the total.
    pub below: Vec<f64>,
}

impl Tally {
    pub fn new<P: Weight>(pieces: &[&[Item<P>]]) -> Self {
        pieces.iter().for_each(|piece| fetch(piece));
        let items = pieces.concat();
        let mut keys = vec![u64::MAX; items.len() + 1];
        let mut below = vec![0.0; items.len() + 1];
        let (mut distinct, mut total, mut previous) = (0, 0.0, u64::MAX);
        for Item { key, payload } in sort(items) {
            distinct += usize::from(key != previous);
            total += payload.weight();
            (keys[distinct - 1], below[distinct], previous) = (key, total, key);
        }
        keys.truncate(distinct + 1);
        below.truncate(distinct + 1);
        Self { keys, below }
    }

    pub fn distinct(&self) -> usize {
        self.below.len() - 1
    }

    pub fn total(&self) -> f64 {
        self.below[self.distinct()]
    }

    /// The weight of the pairs in which one of `rivals` is above one of these. Ties count half.
    pub fn outranked_by<P: Weight>(&self, rivals: &[&[Item<P>]]) -> f64 {
        let (index, mut twice) = (Index::new(&self.keys[..self.distinct()], self.distinct()), 0.0);
        let beaten = |item: &Item<P>, place: usize| {
            let tied = usize::from(self.keys[place] == item.key);
            item.payload.weight() * (self.below[place] + self.below[place + tied])
        };
        for (at, piece) in rivals.iter().enumerate() {
            rivals.get(at + 1).inspect(|next| fetch(next));
            let (groups, rest) = piece.as_chunks::<LANES>();
            for group in groups {
                let places = index.places(std::array::from_fn(|at| group[at].key));
                twice += group.iter().zip(places).map(|(item, at)| beaten(item, at)).sum::<f64>();
            }
            let places = index.places(std::array::from_fn(|at| rest.get(at).map_or(0, |i| i.key)));
            twice += rest.iter().zip(places).map(|(item, at)| beaten(item, at)).sum::<f64>();
        }
        twice / 2.0
    }
}

/// Pieces lie far apart, and are too short for the processor to fetch ahead by itself.
fn fetch<T>(piece: &[T]) {
    let lines = (0..size_of_val(piece).min(4096)).step_by(64);
    lines.for_each(|at| prefetch(piece.as_ptr().wrapping_byte_add(at)));
}
