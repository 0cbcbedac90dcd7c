//! NumPy's memory, borrowed for as long as a Rust object lives.

use std::any::Any;

use ndarray::{ArrayView, Dimension};
use numpy::{Element, PyArray, PyArrayMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyWeakrefReference;

use crate::error::data_error;

/// Keeps alive what `'static` views point into. Declare it after the views, so it is dropped last.
#[derive(Default)]
pub struct Owners(Vec<Box<dyn Any + Send + Sync>>);

impl Owners {
    pub fn keep(&mut self, owner: impl Any + Send + Sync) {
        self.0.push(Box::new(owner));
    }

    /// A view of the array, which `self` keeps in place.
    ///
    /// # Safety
    ///
    /// The lifetime is not really `'static`: the view must not be used after `self` is dropped.
    pub unsafe fn view<T: Element + 'static, D: Dimension>(
        &mut self,
        array: &Bound<'_, PyArray<T, D>>,
    ) -> PyResult<ArrayView<'static, T, D>> {
        if !array.is_aligned() {
            return Err(data_error("the array is not aligned in memory: pass a copy of it"));
        }
        self.pin(array.as_untyped())?;
        // SAFETY: the memory is pinned for as long as the caller may use the view. NumPy cannot
        // forbid writes from Python, so the view is only read, as plain numbers, and every index
        // that is read from it is checked: a write can change the answer and nothing else.
        Ok(unsafe { array.as_raw_array().deref_into_view() })
    }

    /// [`Owners::view`] of a contiguous vector.
    ///
    /// # Safety
    ///
    /// The slice must not be used after `self` is dropped.
    pub unsafe fn slice<T: Element + 'static>(
        &mut self,
        array: &Bound<'_, numpy::PyArray1<T>>,
    ) -> PyResult<&'static [T]> {
        // SAFETY: the caller gives the same promise.
        let view = unsafe { self.view(array)? };
        view.to_slice().ok_or_else(|| data_error("the array is not contiguous"))
    }

    /// A reference stops NumPy from freeing the memory, but `resize(refcheck=False)` ignores it.
    /// NumPy never resizes an array that has a weak reference, so the memory's owner gets one.
    fn pin(&mut self, array: &Bound<'_, PyUntypedArray>) -> PyResult<()> {
        let mut owner = array.clone();
        while let Ok(base) = owner.getattr(intern!(array.py(), "base"))?.cast_into() {
            owner = base;
        }
        self.keep((array.clone().unbind(), PyWeakrefReference::new(&owner)?.unbind()));
        Ok(())
    }
}
