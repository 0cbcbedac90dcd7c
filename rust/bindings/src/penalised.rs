use fastlogit::pool::Workers;
use fastlogit::solver::{ElasticNet, Penalties};
use ndarray::ArrayView2;
use numpy::{
    Element, IntoPyArray, PyArray2, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods,
};
use pyo3::prelude::*;

use crate::borrow::Owners;
use crate::rows::{Rows, Vector};

/// The penalties, all their coefficients in turn, the deviances, the iterations, and which converged.
type Path<'py> = (Vector<'py>, Vector<'py>, Vector<'py>, Vec<usize>, Vec<bool>);

/// `penalties` are the values, or a count and the ratio of the last to the first. `matrix` is
/// what the design was made from: an array of floats is read in place, which is quicker.
#[pyfunction]
#[pyo3(signature = (rows, penalties, l1_ratio, factors, *, standardize, tol, max_iter, start=None, slope_tol=0.0, matrix=None, threads=None))]
#[expect(clippy::too_many_arguments, reason = "they are keywords in Python")]
fn elastic_net<'py>(
    py: Python<'py>,
    rows: &Rows,
    penalties: &Bound<'py, PyAny>,
    l1_ratio: f64,
    factors: PyReadonlyArray1<f64>,
    standardize: bool,
    tol: f64,
    max_iter: usize,
    start: Option<PyReadonlyArray1<f64>>,
    slope_tol: f64,
    matrix: Option<&Bound<'py, PyAny>>,
    threads: Option<usize>,
) -> PyResult<Path<'py>> {
    let net = ElasticNet {
        penalties: match penalties.extract() {
            Ok((count, ratio)) => Penalties::Sequence { count, ratio },
            Err(_) => Penalties::Given(penalties.extract()?),
        },
        l1_ratio,
        factors: factors.as_array().to_vec(),
        standardize,
        start: start.map(|start| start.as_array().to_vec()),
        tolerance: tol,
        slope_tolerance: slope_tol,
        max_iterations: max_iter,
    };
    let mut owners = Owners::default();
    let matrix = (view_of(matrix, &mut owners), view_of(matrix, &mut owners));
    let path = rows
        .solve(py, threads, |problem| problem.elastic_net(&net, matrix, &Workers::new(threads)))?;
    let [penalties, coefficients, deviances] =
        [path.penalties, path.coefficients, path.deviances].map(|values| values.into_pyarray(py));
    Ok((penalties, coefficients, deviances, path.iterations, path.converged))
}

fn view_of<T: Element + 'static>(
    matrix: Option<&Bound<'_, PyAny>>,
    owners: &mut Owners,
) -> Option<ArrayView2<'static, T>> {
    owners.view(matrix?.cast::<PyArray2<T>>().ok()?).ok()
}

/// The deviance at each row of `coefficients`.
#[pyfunction]
fn deviances<'py>(
    py: Python<'py>,
    rows: &Rows,
    coefficients: PyReadonlyArray2<f64>,
) -> PyResult<Vector<'py>> {
    let (values, width) = (coefficients.as_slice()?, coefficients.shape()[1].max(1));
    Ok(rows.solve(py, None, |problem| problem.deviances(values.chunks(width)))?.into_pyarray(py))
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
