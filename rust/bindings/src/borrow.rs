//! NumPy's memory, borrowed for as long as a Rust object lives.

use std::any::Any;

use ndarray::{ArrayView, Dimension};
use numpy::{Element, PyArray, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::error::data_error;

/// Keeps alive what `'static` views point into. Declare it after the views, so it is dropped last.
#[derive(Default)]
pub struct Owners(Vec<Box<dyn Any + Send + Sync>>);

impl Owners {
    pub fn keep(&mut self, owner: impl Any + Send + Sync) {
        self.0.push(Box::new(owner));
    }

    /// A view that the caller must not let outlive `self`.
    pub fn view<T: Element + 'static, D: Dimension>(
        &mut self,
        array: &Bound<'_, PyArray<T, D>>,
    ) -> PyResult<ArrayView<'static, T, D>> {
        if !array.is_aligned() {
            return Err(data_error("the array is not aligned in memory: pass a copy of it"));
        }
        self.keep(array.clone().into_any().unbind());
        // SAFETY: the reference kept above stops NumPy from freeing or resizing the memory. The
        // view is only read, as plain numbers, so a write from Python can change only the answer.
        Ok(unsafe { array.as_raw_array().deref_into_view() })
    }

    pub fn slice<T: Element + 'static>(
        &mut self,
        array: &Bound<'_, numpy::PyArray1<T>>,
    ) -> PyResult<&'static [T]> {
        self.view(array)?.to_slice().ok_or_else(|| data_error("the array is not contiguous"))
    }
}
