//! How a loop is cut into jobs for the threads.
//!
//! The cuts depend on the shape of the data and never on the number of threads, and the chunks'
//! sums are merged in a fixed order. So a result has the same bits on any machine.

use std::ops::Range;

use super::memory;
use super::pool::Workers;
use crate::Result;

/// Less work than this, in cycles, does not repay waking a thread.
const SMALLEST_CHUNK: f64 = 2e5;
const MOST_CHUNKS: usize = 64;
/// A chunk must do this many cycles of work for each number that it has to clear and merge.
const CYCLES_PER_SUMMED_NUMBER: f64 = 32.0;
/// Merging fewer numbers does not repay waking a thread.
const SMALLEST_SHARED_MERGE: usize = 1 << 16;
/// The chunks' sums may always hold this many numbers between them.
const LEAST_ROOM: f64 = 4e6;

/// A rough description of a whole loop. A factor of two either way does not matter.
#[derive(Debug, Clone, Copy, Default)]
pub struct Cost {
    /// The processor cycles that it takes on one thread.
    pub cycles: f64,
    /// The numbers in the sum that each chunk keeps for itself, or 0 if it has none.
    pub sum: usize,
    /// The numbers that all the chunks' sums may hold, if the data justifies more than 32 MB.
    pub room: f64,
}

/// The units of a loop (rows, tiles, columns or groups), cut into runs of equal length.
#[derive(Debug, Clone, Copy)]
pub struct Chunks {
    units: usize,
    count: usize,
    sum: usize,
}

impl Chunks {
    /// The count is a power of two, which divides evenly among the usual numbers of threads.
    pub fn new(units: usize, Cost { cycles, sum, room }: Cost) -> Self {
        let affordable = (cycles / CYCLES_PER_SUMMED_NUMBER).min(room.max(LEAST_ROOM));
        let most = (cycles / SMALLEST_CHUNK).min(affordable / sum.max(1) as f64) as usize;
        Self { units, count: 1 << most.min(units).clamp(1, MOST_CHUNKS).ilog2(), sum }
    }

    /// For units that each take about this many cycles, and no large sum.
    pub fn even(units: usize, cycles: f64) -> Self {
        Self::new(units, Cost { cycles: cycles * units as f64, ..Cost::default() })
    }

    pub fn count(self) -> usize {
        self.count
    }

    /// Each chunk's units.
    pub fn ranges(self) -> impl ExactSizeIterator<Item = Range<usize>> + Clone + Send {
        let start = move |chunk: usize| chunk * self.units / self.count;
        (0..self.count).map(move |chunk| start(chunk)..start(chunk + 1))
    }

    /// Runs `work` on each chunk's units, and merges their sums. `merge` gets the later second.
    /// The sums' memory is checked here, so `work` may allocate its own plainly.
    pub fn fold<S: Send>(
        self,
        workers: &Workers,
        work: impl Fn(Range<usize>) -> Result<S> + Sync,
        merge: impl Fn(&mut S, S) + Sync,
    ) -> Result<S> {
        memory::require::<f64>(self.sum.saturating_mul(self.count))?;
        self.merge(workers, workers.map(self.ranges(), work)?, merge)
    }

    /// Merges the chunks' sums in pairs, and then those in pairs, so that threads can share that.
    pub fn merge<S: Send>(
        self,
        workers: &Workers,
        mut sums: Vec<S>,
        merge: impl Fn(&mut S, S) + Sync,
    ) -> Result<S> {
        assert_eq!(sums.len(), self.count, "there is a sum for each chunk");
        while sums.len() > 1 {
            let mut each = sums.into_iter();
            let pairs = Vec::from_iter(std::iter::from_fn(|| each.next().zip(each.next())));
            let join = |(mut sum, later)| {
                merge(&mut sum, later);
                Ok(sum)
            };
            sums = match pairs.len() * self.sum >= SMALLEST_SHARED_MERGE {
                true => workers.map(pairs.into_iter(), join)?,
                false => pairs.into_iter().map(join).collect::<Result<_>>()?,
            };
        }
        Ok(sums.remove(0))
    }
}

impl Workers {
    /// Runs `work` on ranges that cover `0..len`, where each index takes about this many cycles.
    pub fn map_ranges<T: Send>(
        &self,
        len: usize,
        cycles: f64,
        work: impl Fn(Range<usize>) -> T + Sync,
    ) -> Vec<T> {
        self.map_all(Chunks::even(len, cycles).ranges(), work)
    }

    /// [`Workers::map_ranges`] for work that writes each range's part of `values`.
    pub fn map_runs<V: Send, T: Send>(
        &self,
        values: &mut [V],
        cycles: f64,
        work: impl Fn(Range<usize>, &mut [V]) -> T + Sync,
    ) -> Vec<T> {
        let ranges = Chunks::even(values.len(), cycles).ranges();
        let runs = split(values, ranges.clone().map(|range| range.len()));
        self.map_all(ranges.zip(runs), |(range, run)| work(range, run))
    }

    /// A vector that the threads write, for one so long that even clearing it would hold them up.
    pub fn collect<T: Send>(
        &self,
        len: usize,
        cycles: f64,
        value: impl Fn(usize) -> T + Sync,
    ) -> Result<Vec<T>> {
        let mut values = memory::with_capacity(len)?;
        self.map_runs(&mut values.spare_capacity_mut()[..len], cycles, |range, run| {
            run.iter_mut().zip(range).for_each(|(place, at)| _ = place.write(value(at)));
        });
        // SAFETY: the runs cover the first `len` places, and each has written all of its own.
        unsafe { values.set_len(len) };
        Ok(values)
    }

    /// [`Workers::collect`] for one value.
    pub fn filled<T: Copy + Send + Sync>(&self, value: T, len: usize) -> Result<Vec<T>> {
        self.collect(len, size_of::<T>() as f64 / 8.0, |_| value)
    }
}

/// Cuts `values` into consecutive parts of these lengths, for jobs that each write their own.
pub fn split<T>(mut values: &mut [T], lengths: impl IntoIterator<Item = usize>) -> Vec<&mut [T]> {
    lengths.into_iter().map(|len| values.split_off_mut(..len).unwrap_or_default()).collect()
}
