//! Sums over weighted rows, for `fastlogit.effects`.

use fastlogit::internals::infer::average::Weighted;
use fastlogit::internals::runtime::pool::Workers;
use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::arrays::Vector;
use crate::design::Design;
use crate::error::detached;

fn with_rows<T: Send>(
    design: &Design,
    weights: &PyReadonlyArray1<f64>,
    threads: Option<usize>,
    work: impl FnOnce(Weighted) -> fastlogit::Result<T> + Send,
) -> PyResult<T> {
    let (py, design, weights) = (weights.py(), design.get(), weights.as_slice()?);
    detached(py, || work(Weighted { design, weights, workers: &Workers::new(threads) }))
}

#[pyfunction]
fn design_product<'py>(
    design: &Design,
    weights: PyReadonlyArray1<'py, f64>,
    coefficients: PyReadonlyArray1<f64>,
    threads: Option<usize>,
) -> PyResult<Vector<'py>> {
    let coefficients = coefficients.as_array().to_vec();
    let product = with_rows(design, &weights, threads, |rows| rows.product(&coefficients))?;
    Ok(product.into_pyarray(weights.py()))
}

#[pyfunction]
fn column_sums<'py>(
    design: &Design,
    weights: PyReadonlyArray1<'py, f64>,
    threads: Option<usize>,
) -> PyResult<Vector<'py>> {
    Ok(with_rows(design, &weights, threads, |rows| rows.column_sums())?.into_pyarray(weights.py()))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(design_product, module)?)?;
    module.add_function(wrap_pyfunction!(column_sums, module)?)
}
