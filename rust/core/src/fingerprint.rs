//! A checksum of rows, to notice a source that changes between reads.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use crate::plan::Kind;
use crate::pool::Workers;
use crate::table::{Encoding, JOB_ROWS, Numbers, Reader, Table, Value, ranges};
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
    let sums = workers.map(ranges(0..table.rows, JOB_ROWS), |job| {
        // A long run of one column at a time, which the processor can fetch ahead.
        let mut hashes = vec![0u64; job.len()];
        for ((_, column), reader) in table.columns.iter().zip(&readers) {
            match column.as_numbers().and_then(Numbers::floats) {
                Some(values) => absorb(&mut hashes, &values[job.clone()]),
                None => reader.blocks(job.clone(), |start, values| {
                    absorb(&mut hashes[start - job.start..], values)
                }),
            }
        }
        Ok(vectorized!(hashes.iter().fold(0u64, |sum, &hash| sum.wrapping_add(mix(hash)))))
    })?;
    Ok(sums.into_iter().fold(0, u64::wrapping_add))
}

fn absorb(hashes: &mut [u64], values: &[f64]) {
    vectorized!(for (hash, &value) in hashes.iter_mut().zip(values) {
        *hash = mix(*hash ^ if value.is_nan() { u64::MAX } else { value.to_bits() });
    });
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
