use fastlogit::internals::data::design::{self, Sparse};
use numpy::{PyArray1, PyArray2, PyReadonlyArray1, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::borrow::Owners;
use crate::error::{data_error, to_python};

/// A model's columns, borrowed from the user's data where they can be.
#[pyclass(frozen, module = "fastlogit._core")]
pub struct Design {
    design: design::Design<'static>,
    _owners: Owners,
}

impl Design {
    /// `owners` keeps alive everything that `design` borrows.
    pub fn new(design: design::Design<'static>, owners: Owners) -> Self {
        Self { design, _owners: owners }
    }

    pub fn get(&self) -> &design::Design<'_> {
        &self.design
    }
}

#[pymethods]
impl Design {
    #[staticmethod]
    fn from_matrix(matrix: &Bound<'_, PyUntypedArray>, intercept: bool) -> PyResult<Self> {
        let mut owners = Owners::default();
        let mut design =
            design::Design::new(matrix.shape().first().copied().unwrap_or(0), intercept);
        macro_rules! push_as {
            ($($element:ty),*) => {$(
                if let Ok(typed) = matrix.cast::<PyArray2<$element>>() {
                    // SAFETY: the design is stored with its owners.
                    design.push_matrix(unsafe { owners.view(typed)? }).map_err(to_python)?;
                    return Ok(Self::new(design, owners));
                }
            )*};
        }
        push_as!(f64, f32, i64, i32, i16, i8, u8);
        if matrix.cast::<PyArray2<bool>>().is_ok() {
            return Self::from_matrix(matrix.call_method1("view", ("uint8",))?.cast()?, intercept);
        }
        Err(data_error(format!("a matrix of {} cannot be read in place", matrix.dtype())))
    }

    /// `indptr` is int64, `indices` int32 and `data` float64.
    #[staticmethod]
    fn from_csr(
        indptr: PyReadonlyArray1<i64>,
        indices: &Bound<'_, PyArray1<i32>>,
        data: &Bound<'_, PyArray1<f64>>,
        n_columns: usize,
        intercept: bool,
    ) -> PyResult<Self> {
        let mut owners = Owners::default();
        let starts = indptr.as_array().iter().map(|&start| start as usize).collect();
        // SAFETY: the design is stored with its owners.
        let (columns, values) = unsafe { (owners.slice(indices)?, owners.slice(data)?) };
        let sparse = Sparse::new(starts, bytemuck::cast_slice(columns), values, n_columns)
            .map_err(to_python)?;
        let mut design = design::Design::new(sparse.rows(), intercept);
        design.push_sparse(sparse).map_err(to_python)?;
        Ok(Self::new(design, owners))
    }

    #[getter]
    fn n_rows(&self) -> usize {
        self.design.rows()
    }

    #[getter]
    fn n_columns(&self) -> usize {
        self.design.width()
    }
}
