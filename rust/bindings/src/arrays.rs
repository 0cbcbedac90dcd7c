//! Short names for NumPy's arrays of floats.

use numpy::{PyArray1, PyArray2, PyReadonlyArray1};
use pyo3::Bound;

pub type Vector<'py> = Bound<'py, PyArray1<f64>>;
pub type Matrix<'py> = Bound<'py, PyArray2<f64>>;
/// A vector that is borrowed for reading.
pub type Floats<'py> = PyReadonlyArray1<'py, f64>;
