//! Products with a few lines at once, which need not be neighbours, aligned or padded.
//!
//! Lines have at least [`LANES`] numbers, and
//! the last read of each overlaps the one before it. Call these inside `vectorized!`.

use std::array::from_fn;
use std::hint::black_box;

use crate::data::design::Element;

pub(super) const LANES: usize = 8;
/// Lines that are read side by side, so that their sums hide each other's latency.
pub(super) const GROUP: usize = 4;

pub(super) type Lanes = [f64; LANES];

/// A group of lines.
pub(super) trait Read {
    /// Whether each has this many whole vectors. Asserting it spares the loops their own checks.
    fn spans(&self, vectors: usize) -> bool;

    /// One of a line's whole vectors or, for `None`, its last numbers.
    fn read(&self, line: usize, index: Option<usize>) -> Lanes;
}

impl<T: Element> Read for [&[T]; GROUP] {
    #[inline(always)]
    fn spans(&self, vectors: usize) -> bool {
        self.iter().all(|line| line.as_chunks::<LANES>().0.len() == vectors)
    }

    #[inline(always)]
    fn read(&self, line: usize, index: Option<usize>) -> Lanes {
        lanes(self[line], index)
    }
}

#[inline(always)]
pub(super) fn lanes<T: Element>(line: &[T], index: Option<usize>) -> Lanes {
    let values: &[T] = match index {
        Some(index) => &line.as_chunks::<LANES>().0[index],
        None => &line[line.len() - LANES..],
    };
    from_fn(|k| values[k].as_())
}

#[inline(always)]
fn plus_product(sum: Lanes, a: Lanes, b: Lanes) -> Lanes {
    from_fn(|k| sum[k] + a[k] * b[k])
}

/// The lanes of a last read that the one before it has not covered. The others are 0.
#[inline(always)]
fn tail(values: Lanes, len: usize) -> Lanes {
    from_fn(|k| if k + len % LANES >= LANES { values[k] } else { 0.0 })
}

/// Each line's product with the vector.
#[inline(always)]
pub(super) fn dots(lines: impl Read, vector: &[f64]) -> [f64; GROUP] {
    let (mut sums, len) = ([[0.0; LANES]; GROUP], vector.len());
    assert!(lines.spans(len / LANES));
    for (index, &values) in vector.as_chunks().0.iter().enumerate() {
        for (line, sum) in sums.iter_mut().enumerate() {
            *sum = plus_product(*sum, lines.read(line, Some(index)), values);
        }
    }
    if len % LANES > 0 {
        let values = tail(lanes(vector, None), len);
        for (line, sum) in sums.iter_mut().enumerate() {
            *sum = plus_product(*sum, lines.read(line, None), values);
        }
    }
    // Seeing the totals, the compiler would vectorise across the lines and not along them.
    let sums = black_box(sums);
    from_fn(|line| (0..LANES / 2).map(|k| sums[line][k] + sums[line][k + LANES / 2]).sum())
}

/// `out += Σ factor × line`.
#[inline(always)]
pub(super) fn combine(lines: impl Read, factors: [f64; GROUP], out: &mut [f64]) {
    let len = out.len();
    assert!(lines.spans(len / LANES));
    for (index, out) in out.as_chunks_mut().0.iter_mut().enumerate() {
        *out = plus_lines(*out, &lines, factors, Some(index));
        // This keeps the compiler from vectorising again, across turns of the loop, with gathers.
        black_box(());
    }
    if let Some(out) = out.last_chunk_mut::<LANES>().filter(|_| !len.is_multiple_of(LANES)) {
        let more = tail(plus_lines([0.0; LANES], &lines, factors, None), len);
        *out = from_fn(|k| out[k] + more[k]);
    }
}

#[inline(always)]
fn plus_lines(
    mut sum: Lanes,
    lines: &impl Read,
    factors: [f64; GROUP],
    index: Option<usize>,
) -> Lanes {
    for (line, factor) in factors.into_iter().enumerate() {
        sum = plus_product(sum, lines.read(line, index), [factor; LANES]);
    }
    sum
}

/// A whole group from what may be its start: the last item stands in for the rest.
#[inline(always)]
pub(super) fn filled<T: Copy>(items: &[T]) -> [T; GROUP] {
    from_fn(|k| items[k.min(items.len() - 1)])
}

/// A whole group's factors, which are 0 for the lines that only fill it.
#[inline(always)]
pub(super) fn padded(factors: &[f64]) -> [f64; GROUP] {
    from_fn(|k| factors.get(k).copied().unwrap_or(0.0))
}
