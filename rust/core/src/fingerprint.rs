//! A checksum of rows, to notice a source that changes between reads.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use crate::plan::Kind;
use crate::pool::Workers;
use crate::table::{BLOCK_ROWS, Encoding, JOB_ROWS, Reader, Table, Value, ranges};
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
        let (mut sum, mut values) = (0u64, [0.0; BLOCK_ROWS]);
        for block in ranges(job, BLOCK_ROWS) {
            let (mut hashes, values) = ([0u64; BLOCK_ROWS], &mut values[..block.len()]);
            for reader in &readers {
                reader.read(block.start, values);
                vectorized!(for (hash, &value) in hashes.iter_mut().zip(&*values) {
                    *hash = mix(*hash ^ if value.is_nan() { u64::MAX } else { value.to_bits() });
                });
            }
            sum = hashes[..block.len()].iter().fold(sum, |sum, &hash| sum.wrapping_add(mix(hash)));
        }
        Ok(sum)
    })?;
    Ok(sums.into_iter().fold(0, u64::wrapping_add))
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
