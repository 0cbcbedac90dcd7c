//! A checksum of rows, to notice a source that changes between reads.

use std::hash::BuildHasher;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::quality::FixedState;

use crate::data::plan::Kind;
use crate::data::table::{Encoding, JOB_ROWS, Numbers, Reader, Table, Value, ranges};
use crate::linalg::simd::prefetch;
use crate::runtime::pool::Workers;
use crate::{Result, vectorized};

/// The wrapping sum of a hash of each row, so neither the rows' order nor their chunks matter.
pub fn fingerprint(table: Table, workers: &Workers) -> Result<u64> {
    table.check_lengths()?;
    let mut readers = Vec::new();
    for (_, column) in table.columns {
        readers.push(match column.kind() {
            Kind::Text => Reader::new(column.coded(workers)?, Encoding::Convert(&hash_of_text)),
            _ => Reader::new(column, Encoding::Plain),
        });
    }
    let clean: Vec<_> = readers.iter().map(|_| AtomicBool::new(true)).collect();
    let sums = workers.map(ranges(0..table.rows, JOB_ROWS), |job| {
        // A long run of one column at a time, which the processor can fetch ahead.
        let mut hashes = vec![0u64; job.len()];
        for (((_, column), reader), clean) in table.columns.iter().zip(&readers).zip(&clean) {
            let mut absorb = |start: usize, values: &[f64]| {
                if !absorb(&mut hashes[start - job.start..], values) {
                    clean.store(false, Relaxed);
                }
            };
            match column.as_numbers().and_then(Numbers::floats) {
                Some(values) => absorb(job.start, &values[job.clone()]),
                None => reader.blocks(job.clone(), absorb),
            }
        }
        Ok(vectorized!(hashes.iter().fold(0u64, |sum, &hash| sum.wrapping_add(mix(hash)))))
    })?;
    // This saves the read that would look for missing values.
    for ((_, column), clean) in table.columns.iter().zip(clean) {
        column.note_clean(clean.into_inner());
    }
    Ok(sums.into_iter().fold(0, u64::wrapping_add))
}

/// Gives whether all the values are finite.
fn absorb(hashes: &mut [u64], values: &[f64]) -> bool {
    vectorized!({
        let mut faults = 0;
        for (hashes, values) in hashes.chunks_mut(128).zip(values.chunks(128)) {
            // The hashes' own traffic keeps the processor from fetching far enough ahead.
            (512..640).step_by(8).for_each(|ahead| prefetch(values.as_ptr().wrapping_add(ahead)));
            for (hash, &value) in hashes.iter_mut().zip(values) {
                *hash = mix(*hash ^ if value.is_nan() { u64::MAX } else { value.to_bits() });
                faults |= u64::from(!value.is_finite());
            }
        }
        faults == 0
    })
}

#[inline(always)]
fn mix(bits: u64) -> u64 {
    (bits ^ (bits >> 32)).wrapping_mul(0x9E37_79B9_7F4A_7C15).wrapping_add(1)
}

fn hash_of_text(value: Value<'_>) -> f64 {
    match value {
        Value::Text(text) => (FixedState::default().hash_one(text) >> 11) as f64,
        _ => f64::NAN,
    }
}
