//! Allocation that fails with [`Error::Memory`] where Rust's own would abort the process.
//!
//! Use these for whatever grows with the data. Small allocations need no care, because a large
//! one succeeds only if it leaves room for them.

use bytemuck::Zeroable;

use crate::{Error, Result};

/// What must remain free after a large allocation, for the small ones that follow it.
const HEADROOM: usize = 16 << 20;
/// The headroom covers allocations below this size, so they are not worth a check.
const SMALL: usize = 1 << 18;

/// Checks that `len` values could be allocated now. This is for memory that is about to be taken
/// by code which cannot fail, such as `clone` or a library.
pub fn require<T>(len: usize) -> Result<()> {
    let bytes = len.saturating_mul(size_of::<T>());
    if bytes < SMALL {
        return Ok(());
    }
    let mut probe = Vec::<u8>::new();
    probe.try_reserve_exact(bytes.saturating_add(HEADROOM)).map_err(|_| lacking::<T>(len))?;
    // The compiler may remove an allocation that nothing uses, and take it to have succeeded.
    std::hint::black_box(&mut probe);
    Ok(())
}

/// `vec![0; len]`. Pages are not touched until they are used.
pub fn zeros<T: Zeroable>(len: usize) -> Result<Vec<T>> {
    require::<T>(len)?;
    bytemuck::try_zeroed_vec(len).map_err(|()| lacking::<T>(len))
}

/// `vec![value; len]`.
pub fn filled<T: Clone>(value: T, len: usize) -> Result<Vec<T>> {
    let mut values = with_capacity(len)?;
    values.resize(len, value);
    Ok(values)
}

/// `Vec::with_capacity(len)`.
pub fn with_capacity<T>(len: usize) -> Result<Vec<T>> {
    require::<T>(len)?;
    let mut values = Vec::new();
    values.try_reserve_exact(len).map_err(|_| lacking::<T>(len))?;
    Ok(values)
}

/// `items.collect()`.
pub fn collect<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut values = with_capacity(items.len())?;
    values.extend(items);
    Ok(values)
}

fn lacking<T>(len: usize) -> Error {
    Error::Memory { bytes: len.saturating_mul(size_of::<T>()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_than_any_machine_has_is_an_error() {
        assert_eq!(zeros::<f64>(1 << 58), Err(Error::Memory { bytes: 1 << 61 }));
        assert!(filled(1u32, usize::MAX).is_err());
    }
}
