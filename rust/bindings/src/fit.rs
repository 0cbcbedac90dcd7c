use fastlogit::internals::fit;
use numpy::{IntoPyArray, ToPyArray};
use pyo3::prelude::*;

use crate::arrays::{Matrix, Vector};
use crate::error::detached;

/// A separation's direction, its free directions and their constraints.
pub type SeparationArrays<'py> = (Vector<'py>, Matrix<'py>, Matrix<'py>);

pub fn separation_arrays<'py>(py: Python<'py>, found: &fit::Separation) -> SeparationArrays<'py> {
    let (free, constraints) = (&found.free_directions, &found.constraints);
    (found.direction.to_pyarray(py), free.to_pyarray(py), constraints.to_pyarray(py))
}

/// The solver's result.
#[pyclass(frozen, module = "fastlogit._core")]
pub struct Fit(pub fit::Fit);

#[pymethods]
impl Fit {
    #[getter]
    fn coefficients<'py>(&self, py: Python<'py>) -> Vector<'py> {
        self.0.coefficients.to_pyarray(py)
    }

    #[getter]
    fn aliased(&self) -> Vec<usize> {
        self.0.aliased.clone()
    }

    #[getter]
    fn separation<'py>(&self, py: Python<'py>) -> Option<SeparationArrays<'py>> {
        self.0.separation.as_ref().map(|found| separation_arrays(py, found))
    }

    #[getter]
    fn deviance(&self) -> f64 {
        self.0.deviance
    }

    /// What the solver minimised: the deviance, less twice the penalty of a Firth fit.
    #[getter]
    fn objective(&self) -> f64 {
        self.0.deviance - self.0.log_determinant.unwrap_or(0.0)
    }

    #[getter]
    fn iterations(&self) -> usize {
        self.0.iterations
    }

    /// Unless `whole`, it leaves out the columns that `level_root` and `threshold_root` describe.
    #[pyo3(signature = (whole=true))]
    fn covariance_root<'py>(&self, py: Python<'py>, whole: bool) -> PyResult<Matrix<'py>> {
        let root = || if whole { self.0.covariance_root() } else { self.0.partial_root() };
        Ok(detached(py, root)?.into_pyarray(py))
    }

    fn level_root<'py>(&self, py: Python<'py>) -> Option<(Vec<usize>, Vector<'py>)> {
        let (positions, scales) = self.0.level_root();
        (!positions.is_empty()).then(|| (positions, scales.into_pyarray(py)))
    }

    fn threshold_root<'py>(&self, py: Python<'py>) -> Option<(Vector<'py>, Vector<'py>)> {
        let (scales, carries) = self.0.threshold_root()?;
        Some((scales.into_pyarray(py), carries.into_pyarray(py)))
    }

    fn standard_errors<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py>> {
        Ok(detached(py, || self.0.standard_errors())?.into_pyarray(py))
    }
}
