//! Sorting and searching the scores of one bucket, which are spread about evenly over their range.

/// Up to this many items are sorted by comparison alone.
const FEW: usize = 24;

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
    let (lowest, highest) = items.iter().fold((u64::MAX, 0), widen);
    if lowest == highest {
        return items;
    }
    let slots = Slots::new(lowest, highest, items.len());
    let bins: Vec<u16> = items.iter().map(|item| slots.of(item.key) as u16).collect();
    let mut bounds = vec![0; slots.count() + 1];
    let mut sorted = vec![Item::default(); items.len()];
    distribute(items.into_iter(), &bins, &mut bounds, &mut sorted);
    for slot in bounds.windows(2).filter(|slot| (slot[1] - slot[0]) as usize > FEW) {
        sorted[slot[0] as usize..slot[1] as usize].sort_unstable_by_key(|item| item.key);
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
        let lower = std::hint::select_unpredictable(swap, item, highest);
        highest = std::hint::select_unpredictable(swap, highest, item);
        let mut place = next - 1;
        while place > 0 && lower.key < items[place - 1].key {
            items[place] = items[place - 1];
            place -= 1;
        }
        items[place] = lower;
    }
    items[items.len() - 1] = highest;
}

/// The distinct keys of one class, rising, with the weight below each.
pub struct Tally {
    /// Followed by `PADDING` times `u64::MAX`, so that searches and merges need not test for the end.
    pub keys: Vec<u64>,
    /// One longer than the distinct keys: the last is the total.
    pub below: Vec<f64>,
}

const PADDING: usize = 2;

impl Tally {
    pub fn new<P: Weight>(items: Vec<Item<P>>) -> Self {
        let mut keys = vec![u64::MAX; items.len() + PADDING];
        let mut below = vec![0.0; items.len() + 1];
        let (mut distinct, mut total, mut previous) = (0, 0.0, u64::MAX);
        for Item { key, payload } in sort(items) {
            distinct += usize::from(key != previous);
            total += payload.weight();
            (keys[distinct - 1], below[distinct], previous) = (key, total, key);
        }
        keys.truncate(distinct + PADDING);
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
    /// The rivals need no sorting: a table takes each to within a key or two of its place.
    pub fn outranked_by<P: Weight>(&self, rivals: &[Item<P>]) -> f64 {
        let distinct = &self.keys[..self.distinct()];
        let (Some(&lowest), Some(&highest)) = (distinct.first(), distinct.last()) else {
            return 0.0;
        };
        let slots = Slots::new(lowest, highest, distinct.len());
        let mut starts = vec![0; slots.count() + 1];
        distinct.iter().for_each(|&key| starts[slots.of(key)] += 1);
        counts_to_starts(&mut starts);
        let twice = rivals.iter().map(|&Item { key, payload }| {
            let slot = slots.of(key);
            let start = starts[slot] as usize;
            let near = &self.keys[start..start + PADDING];
            let mut place = start + near.iter().map(|&own| usize::from(own < key)).sum::<usize>();
            if self.keys[place] < key {
                place +=
                    self.keys[place..starts[slot + 1] as usize].partition_point(|&own| own < key);
            }
            let tied = usize::from(self.keys[place] == key);
            payload.weight() * (self.below[place] + self.below[place + tied])
        });
        twice.sum::<f64>() / 2.0
    }
}
