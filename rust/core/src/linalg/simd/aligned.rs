use std::ops::{Deref, DerefMut};

const LINE_BYTES: usize = 64;

/// Numbers that start on a cache line, so that no vector load straddles two.
#[derive(Debug, Default)]
pub struct Aligned {
    storage: Vec<f64>,
    start: usize,
}

impl Aligned {
    pub fn zeros(len: usize) -> Self {
        let mut storage = vec![0.0; len + LINE_BYTES / size_of::<f64>()];
        let start = storage.as_ptr().addr().wrapping_neg() % LINE_BYTES / size_of::<f64>();
        storage.truncate(start + len);
        Self { storage, start }
    }

    /// The first `len` numbers, after growing if need be. Their values are unspecified.
    pub fn first(&mut self, len: usize) -> &mut [f64] {
        if self.len() < len {
            *self = Self::zeros(len);
        }
        &mut self[..len]
    }
}

impl Deref for Aligned {
    type Target = [f64];

    #[inline(always)]
    fn deref(&self) -> &[f64] {
        &self.storage[self.start..]
    }
}

impl DerefMut for Aligned {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [f64] {
        &mut self.storage[self.start..]
    }
}
