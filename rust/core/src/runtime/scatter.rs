//! Numbers that threads write in scattered places, which never coincide.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

pub struct Scattered<'a, A>(&'a [A]);

impl<A> Scattered<'_, A> {
    /// For a prefetch, so the place need not exist.
    #[inline(always)]
    pub fn address(&self, at: usize) -> *const A {
        self.0.as_ptr().wrapping_add(at)
    }
}

impl<'a> Scattered<'a, AtomicU64> {
    pub fn floats(values: &'a mut [f64]) -> Self {
        assert!(values.is_empty() || values.as_ptr().cast::<AtomicU64>().is_aligned());
        // SAFETY: the borrow is exclusive, and the types agree in size and allow any bits.
        Self(unsafe { values.align_to_mut().1 })
    }

    #[inline(always)]
    pub fn set(&self, at: usize, value: f64) {
        self.0[at].store(value.to_bits(), Ordering::Relaxed);
    }
}

impl<'a> Scattered<'a, AtomicU32> {
    pub fn indices(values: &'a mut [u32]) -> Self {
        // SAFETY: as for floats.
        Self(unsafe { values.align_to_mut().1 })
    }

    #[inline(always)]
    pub fn set(&self, at: usize, value: u32) {
        self.0[at].store(value, Ordering::Relaxed);
    }
}
