//! Numbering the distinct values of a long vector, of which there may be nearly as many as rows.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use foldhash::HashMap;

use crate::Result;
use crate::data::table::{JOB_ROWS, ranges};
use crate::runtime::memory;
use crate::runtime::pool::Workers;

/// The code of a row that has no value.
pub const NO_CODE: u32 = u32::MAX;
/// From here on, neighbouring integers become the same `f64`.
pub(crate) const EXACT_INTEGERS: f64 = (1u64 << 53) as f64;

/// A distinct value, and the first row that has it.
#[derive(Clone, Copy)]
pub(crate) struct Level {
    pub value: f64,
    pub first_row: usize,
    place: usize,
}

/// Each row's code, or [`NO_CODE`] for NaN, and each code's level. `arrange` puts the levels in the
/// order of their codes.
pub(crate) fn number(
    values: &[f64],
    arrange: impl FnOnce(&mut [Level]),
    workers: &Workers,
) -> Result<(Vec<u32>, Vec<Level>)> {
    let (mut codes, count) = places(values, workers)?;
    // The least row is the same in whichever order the threads come.
    let firsts = memory::collect((0..count).map(|_| AtomicU32::new(NO_CODE)))?;
    workers.map(ranges(0..values.len(), JOB_ROWS), |rows| {
        for (row, &place) in (rows.start as u32..).zip(&codes[rows]) {
            if let Some(first) = firsts.get(place as usize).filter(|own| row < own.load(Relaxed)) {
                first.fetch_min(row, Relaxed);
            }
        }
        Ok(())
    })?;
    let mut by_place: Vec<u32> = firsts.into_iter().map(AtomicU32::into_inner).collect();
    let mut used = memory::with_capacity(count)?;
    used.extend((0..count).filter(|&place| by_place[place] != NO_CODE));
    let mut levels = workers.collect(used.len(), 20.0, |index| {
        let (place, first_row) = (used[index], by_place[used[index]] as usize);
        // Adding 0 makes -0 the same value as 0.
        Level { value: values[first_row] + 0.0, first_row, place }
    })?;
    arrange(&mut levels);
    levels.iter().zip(0..).for_each(|(level, code)| by_place[level.place] = code);
    workers.map(codes.chunks_mut(JOB_ROWS), |codes| {
        codes.iter_mut().for_each(|own| *own = *by_place.get(*own as usize).unwrap_or(&NO_CODE));
        Ok(())
    })?;
    Ok((codes, levels))
}

/// A place for each row that only equal values share, and a bound on the places.
fn places(values: &[f64], workers: &Workers) -> Result<(Vec<u32>, usize)> {
    if values.len() >= NO_CODE as usize / 2 {
        return Err(crate::Error::Data(format!("{} rows are too many to group", values.len())));
    }
    let ends = workers.map(values.chunks(JOB_ROWS), |values| {
        let extend = |(least, most, are_whole): (f64, f64, bool), &x: &f64| {
            let (least, most) =
                (if x < least { x } else { least }, if x > most { x } else { most });
            (least, most, are_whole & (x.is_nan() | (x as i64 as f64 == x)))
        };
        Ok(values.iter().fold((f64::INFINITY, f64::NEG_INFINITY, true), extend))
    })?;
    let least = ends.iter().map(|own| own.0).fold(f64::INFINITY, f64::min);
    let span = ends.iter().map(|own| own.1).fold(least, f64::max) - least;
    let mut places = workers.filled(0, values.len())?;
    // Symbols, and most identifiers, are whole numbers in a narrow range, which need no hashing.
    if ends.iter().all(|own| own.2) && span < 2.0 * values.len() as f64 {
        workers.map(
            places.chunks_mut(JOB_ROWS).zip(values.chunks(JOB_ROWS)),
            |(places, values)| {
                for (place, x) in places.iter_mut().zip(values) {
                    *place = if x.is_nan() { NO_CODE } else { (x - least) as u32 };
                }
                Ok(())
            },
        )?;
        return Ok((places, span as usize + 1));
    }
    let mut known = HashMap::default();
    for (place, x) in places.iter_mut().zip(values) {
        let next = known.len() as u32;
        *place =
            if x.is_nan() { NO_CODE } else { *known.entry((x + 0.0).to_bits()).or_insert(next) };
    }
    Ok((places, known.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn near_and_far_values_get_the_same_codes() {
        for unit in [1.0, 0.25, 1e9] {
            let values = [3.0, f64::NAN, -0.0, 3.0, -2.0, 0.0].map(|x| x * unit);
            let rising = |all: &mut [Level]| all.sort_by(|a, b| a.value.total_cmp(&b.value));
            let (codes, levels) = number(&values, rising, &Workers::default()).unwrap();
            assert_eq!(codes, [2, NO_CODE, 1, 2, 0, 1]);
            assert_eq!(Vec::from_iter(levels.iter().map(|level| level.first_row)), [4, 2, 0]);
        }
    }
}
