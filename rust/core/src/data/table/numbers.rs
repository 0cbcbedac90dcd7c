//! Runs of numbers in any layout, read as `f64`.

use ndarray::{ArrayView1, s};
use num_traits::AsPrimitive;

use super::prefetch_after;
use crate::data::design::{Design, Element};
use crate::vectorized;

/// Numbers that stay where their owner put them.
pub trait Numbers: Send + Sync {
    fn count(&self) -> usize;

    /// Fills `out` from position `start` on, with NaN for a missing value.
    fn read(&self, start: usize, out: &mut [f64]);

    /// Whether the type alone shows that every value is present and finite.
    fn is_integral(&self) -> bool {
        false
    }

    /// The numbers themselves, if they are adjacent `f64`s and no mask hides any.
    fn floats(&self) -> Option<&[f64]> {
        None
    }

    /// Appends the numbers to `design` without copying them, if it can. What a missing value
    /// becomes is not specified.
    fn lend_to<'a>(&'a self, _design: &mut Design<'a>) -> bool {
        false
    }
}

/// A primitive type that columns hold.
pub trait Primitive: Element {
    const INTEGRAL: bool = true;

    fn as_floats(_: &[Self]) -> Option<&[f64]> {
        None
    }
}

impl Primitive for f64 {
    const INTEGRAL: bool = false;

    fn as_floats(items: &[f64]) -> Option<&[f64]> {
        Some(items)
    }
}

impl Primitive for f32 {
    const INTEGRAL: bool = false;
}

macro_rules! integers {
    ($($integer:ty)*) => { $(impl Primitive for $integer {})* };
}
integers!(i8 i16 i32 i64 u8 u16 u32 u64);

/// Whatever can lend a strided view of primitives is [`Numbers`].
pub trait Lender: Send + Sync {
    type Item: Primitive;

    fn items(&self) -> ArrayView1<'_, Self::Item>;
}

impl<T: Primitive> Lender for Vec<T> {
    type Item = T;

    fn items(&self) -> ArrayView1<'_, T> {
        self.into()
    }
}

impl<S: Lender> Numbers for S {
    fn count(&self) -> usize {
        self.items().len()
    }

    fn read(&self, start: usize, out: &mut [f64]) {
        let items = self.items();
        let rows = start..start + out.len();
        match items.as_slice() {
            Some(items) => {
                let items = &items[rows];
                vectorized!(for (x, item) in out.iter_mut().zip(items) {
                    *x = item.as_();
                });
                prefetch_after(items);
            }
            None => ndarray::azip!((x in out, item in items.slice(s![rows])) *x = item.as_()),
        }
    }

    fn is_integral(&self) -> bool {
        S::Item::INTEGRAL
    }

    fn floats(&self) -> Option<&[f64]> {
        S::Item::as_floats(self.items().to_slice()?)
    }

    fn lend_to<'a>(&'a self, design: &mut Design<'a>) -> bool {
        design.push_column(self.items()).is_ok()
    }
}

/// Numbers that are missing where `mask` is not zero.
pub struct Masked<M> {
    pub values: Box<dyn Numbers>,
    pub mask: M,
}

impl<M: Lender<Item = u8>> Numbers for Masked<M> {
    fn count(&self) -> usize {
        self.values.count()
    }

    fn lend_to<'a>(&'a self, design: &mut Design<'a>) -> bool {
        self.values.lend_to(design)
    }

    fn read(&self, start: usize, out: &mut [f64]) {
        self.values.read(start, out);
        let mask = self.mask.items().slice_move(s![start..start + out.len()]);
        ndarray::azip!((x in out, &hidden in mask) *x = if hidden == 0 { *x } else { f64::NAN });
    }
}

/// Adding this leaves a whole number in the low bits, at less cost than a saturating cast.
const SHIFT: f64 = (1u64 << 52) as f64;

/// A whole number as a position. NaN and negative numbers are beyond the end of any list.
#[inline(always)]
pub fn position(whole: f64) -> usize {
    usize::try_from((whole + SHIFT).to_bits().wrapping_sub(SHIFT.to_bits())).unwrap_or(usize::MAX)
}

/// [`position`] of any number: a fraction too is beyond the end of any list.
#[inline(always)]
pub fn exact_position(x: f64) -> usize {
    if x + SHIFT - SHIFT == x { position(x) } else { usize::MAX }
}

/// The entry at a whole number's position, or NaN.
#[inline(always)]
pub fn pick(entries: &[f64], whole: f64) -> f64 {
    entries.get(position(whole)).copied().unwrap_or(f64::NAN)
}
