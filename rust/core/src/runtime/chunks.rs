//! How a loop is cut into jobs for the threads.
//!
//! The cuts depend on the shape of the data and never on the number of threads, and the chunks'
//! sums are merged in a fixed order. So a result has the same bits on any machine.

use std::ops::Range;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Mutex, PoisonError};

use faer::Mat;

use super::memory;
use super::pool::Workers;
use crate::Result;

/// Less work than this, in cycles, does not repay waking a thread.
const SMALLEST_CHUNK: f64 = 2e5;
const MOST_CHUNKS: usize = 64;
/// Beyond this many, more chunks are not worth any extra work.
pub const ENOUGH_CHUNKS: usize = 32;
/// A loop that writes all over a large sum takes about this many times its cycles.
const SCATTERED_SLOWDOWN: f64 = 4.0;
/// A chunk must do this many cycles of work for each number that it has to clear and merge.
const CYCLES_PER_SUMMED_NUMBER: f64 = 32.0;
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

    /// For a loop that misses the cache, beside which a chunk's sum costs less.
    pub fn scattered(units: usize, cost: Cost) -> Self {
        let sum = (cost.sum as f64 / SCATTERED_SLOWDOWN) as usize;
        let (usual, finer) = (Self::new(units, cost), Self::new(units, Cost { sum, ..cost }));
        Self { count: usual.count.max(finer.count.min(ENOUGH_CHUNKS)), ..usual }
    }

    /// For units that each take about this many cycles, and no large sum.
    pub fn even(units: usize, cycles: f64) -> Self {
        Self::new(units, Cost { cycles: cycles * units as f64, ..Cost::default() })
    }

    /// No more chunks than threads, for a loop whose result does not depend on the cuts.
    pub fn one_each(self, workers: &Workers) -> Self {
        Self { count: self.count.min(workers.count()), ..self }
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
    #[track_caller]
    pub fn fold<S: Send>(
        self,
        workers: &Workers,
        work: impl Fn(Range<usize>) -> Result<S> + Sync,
        merge: impl Fn(&mut S, S) + Sync,
    ) -> Result<S> {
        self.fold_jobs(workers, self.ranges(), work, merge)
    }

    /// [`Chunks::fold`] with a job of any kind for each chunk.
    ///
    /// The sums are merged in fixed pairs, and those in pairs. The thread that completes a pair
    /// merges it at once, so few sums exist at a time and they are still in the cache. Their memory
    /// is checked here, so `work` may allocate its own plainly.
    #[track_caller]
    pub fn fold_jobs<J: Send, S: Send>(
        self,
        workers: &Workers,
        mut jobs: impl ExactSizeIterator<Item = J> + Send,
        work: impl Fn(J) -> Result<S> + Sync,
        merge: impl Fn(&mut S, S) + Sync,
    ) -> Result<S> {
        assert_eq!(jobs.len(), self.count, "there is a job for each chunk");
        if self.count == 1 {
            memory::require::<f64>(self.sum)?;
            workers.checkpoint()?;
            return work(jobs.next().expect("there is one job"));
        }
        let at_once = workers.count() * (self.count.ilog2() as usize + 1);
        memory::require::<f64>(self.sum.saturating_mul(self.count.min(at_once)))?;
        // The children of node `n` are `2n` and `2n + 1`, and the first to be done waits there.
        let waiting = Vec::from_iter((0..self.count).map(|_| Mutex::new(None)));
        let totals = workers.map(jobs.enumerate(), |(chunk, job)| {
            let (mut sum, mut node) = (work(job)?, self.count + chunk);
            while node > 1 {
                let mut place = waiting[node / 2].lock().unwrap_or_else(PoisonError::into_inner);
                let Some(mut other) = place.take() else {
                    *place = Some(sum);
                    return Ok(None);
                };
                if node % 2 == 1 {
                    std::mem::swap(&mut sum, &mut other);
                }
                merge(&mut sum, other);
                node /= 2;
            }
            Ok(Some(sum))
        })?;
        Ok(totals.into_iter().flatten().next().expect("one job completes the last pair"))
    }
}

impl Workers {
    /// Runs `work` on ranges that cover `0..len`, where each index takes about this many cycles.
    #[track_caller]
    pub fn map_ranges<T: Send>(
        &self,
        len: usize,
        cycles: f64,
        work: impl Fn(Range<usize>) -> T + Sync,
    ) -> Vec<T> {
        self.map_all(Chunks::even(len, cycles).ranges(), work)
    }

    /// [`Workers::map_ranges`] for work that writes each range's part of `values`.
    #[track_caller]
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
    #[track_caller]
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
    #[track_caller]
    pub fn filled<T: Copy + Send + Sync>(&self, value: T, len: usize) -> Result<Vec<T>> {
        self.collect(len, size_of::<T>() as f64 / 8.0, |_| value)
    }

    /// A matrix of zeros, which the threads clear.
    #[track_caller]
    pub fn matrix(&self, rows: usize, columns: usize) -> Result<Mat<f64>> {
        memory::require::<f64>(rows.next_multiple_of(8).saturating_mul(columns))?;
        let mut matrix = Mat::<f64>::with_capacity(rows, columns);
        let (start, stride) = (AtomicPtr::new(matrix.as_ptr_mut()), matrix.col_stride() as usize);
        self.map_ranges(columns, rows as f64, |columns| {
            let first = start.load(Ordering::Relaxed).wrapping_add(columns.start * stride);
            // SAFETY: these columns are within the capacity, and no other job writes them.
            unsafe { first.write_bytes(0, columns.len() * stride) };
        });
        // SAFETY: the jobs have cleared every column.
        unsafe { matrix.set_dims(rows, columns) };
        Ok(matrix)
    }
}

/// Cuts `values` into consecutive parts of these lengths, for jobs that each write their own.
pub fn split<T>(mut values: &mut [T], lengths: impl IntoIterator<Item = usize>) -> Vec<&mut [T]> {
    lengths.into_iter().map(|len| values.split_off_mut(..len).unwrap_or_default()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_are_merged_in_fixed_pairs_on_any_number_of_threads() {
        let name = |units: Range<usize>| Ok(units.start.to_string());
        let pair = |sum: &mut String, later: String| *sum = format!("({sum} {later})");
        for cap in [Some(1), None] {
            let merged = Chunks::even(8, 1e9).fold(&Workers::new(cap), name, pair).unwrap();
            assert_eq!(merged, "(((0 1) (2 3)) ((4 5) (6 7)))");
        }
    }

    #[test]
    fn a_matrix_is_cleared_or_refused() {
        for (rows, columns) in [(0, 0), (0, 5), (5, 0), (3, 2), (1001, 999)] {
            drop(std::hint::black_box(Mat::full(rows, columns, 1.0)));
            let matrix = Workers::default().matrix(rows, columns).unwrap();
            assert!(matrix == Mat::<f64>::zeros(rows, columns));
        }
        assert!(Workers::default().matrix(1 << 40, 1 << 40).is_err());
    }
}
