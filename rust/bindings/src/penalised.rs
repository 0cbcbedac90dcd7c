use fastlogit::internals::fit::{ElasticNet, Penalties};
use fastlogit::internals::runtime::pool::Workers;
use numpy::{IntoPyArray, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::arrays::Vector;
use crate::rows::Rows;

/// The penalties, all their coefficients in turn, the deviances, the iterations, and which converged.
type Path<'py> = (Vector<'py>, Vector<'py>, Vector<'py>, Vec<usize>, Vec<bool>);

/// `penalties` are the values, or a count and the ratio of the last to the first. `standardize` is
/// a bool or "numeric".
#[pyfunction]
#[pyo3(signature = (rows, penalties, l1_ratio, factors, *, standardize, tol, max_iter, start=None, bounds=None, gradient_tol=None, threads=None))]
#[expect(clippy::too_many_arguments, reason = "they are keywords in Python")]
fn elastic_net<'py>(
    py: Python<'py>,
    rows: &Rows,
    penalties: &Bound<'py, PyAny>,
    l1_ratio: f64,
    factors: PyReadonlyArray1<f64>,
    standardize: &Bound<'py, PyAny>,
    tol: f64,
    max_iter: usize,
    start: Option<PyReadonlyArray1<f64>>,
    bounds: Option<PyReadonlyArray2<f64>>,
    gradient_tol: Option<f64>,
    threads: Option<usize>,
) -> PyResult<Path<'py>> {
    let bounds = bounds.as_ref().map(|bounds| bounds.as_slice()).transpose()?.unwrap_or_default();
    let net = ElasticNet {
        penalties: match penalties.extract() {
            Ok((count, ratio)) => Penalties::Sequence { count, ratio },
            Err(_) => Penalties::Given(penalties.extract()?),
        },
        l1_ratio,
        factors: factors.as_array().to_vec(),
        bounds: bounds.chunks_exact(2).map(|pair| (pair[0], pair[1])).collect(),
        scales_indicators: standardize.extract().unwrap_or(false),
        scales_numbers: standardize.extract().unwrap_or(true),
        start: start.map(|start| start.as_array().to_vec()),
        tolerance: tol,
        gradient_tolerance: gradient_tol,
        max_iterations: max_iter,
    };
    let path =
        rows.solve(py, threads, |problem| problem.elastic_net(&net, &Workers::new(threads)))?;
    let [penalties, coefficients, deviances] =
        [path.penalties, path.coefficients, path.deviances].map(|values| values.into_pyarray(py));
    Ok((penalties, coefficients, deviances, path.iterations, path.converged))
}

/// The deviance at each row of `coefficients`.
#[pyfunction]
fn deviances<'py>(
    py: Python<'py>,
    rows: &Rows,
    coefficients: PyReadonlyArray2<f64>,
) -> PyResult<Vector<'py>> {
    let (path, family, link) = (coefficients.as_slice()?, rows.family, rows.link);
    Ok(rows.with_rows(py, None, |mut rows| rows.deviances(family, link, path))?.into_pyarray(py))
}

#[pyfunction]
fn rank_of(py: Python<'_>, rows: &Rows, columns: Vec<usize>) -> PyResult<usize> {
    rows.solve(py, None, |problem| problem.rank_of(&columns))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(rank_of, module)?)?;
    module.add_function(wrap_pyfunction!(elastic_net, module)?)?;
    module.add_function(wrap_pyfunction!(deviances, module)?)
}
