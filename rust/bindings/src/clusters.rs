//! Scores by cluster.

use fastlogit::internals::infer::clusters::{self, Request};
use fastlogit::internals::pass::Observations;
use fastlogit::internals::runtime::pool::Workers;
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArrayDyn};
use pyo3::prelude::*;

use crate::arrays::{Floats, Matrix, Vector};
use crate::design::Design;
use crate::error::{detached, to_python};
use crate::fit::Fit;
use crate::link::parse_link;

type Positions<'py> = Bound<'py, PyArray1<i64>>;
type Compressed<'py> = (Vector<'py>, Positions<'py>, Positions<'py>);

#[pyfunction]
fn cluster_request(fit: &Fit, link: &str) -> PyResult<Vec<u8>> {
    Request::new(&fit.0, parse_link(link)?).to_bytes().map_err(to_python)
}

/// The sparse columns as SciPy's `(data, indices, indptr)`, how many they are, and the dense ones.
#[pyfunction]
fn cluster_scores<'py>(
    request: &[u8],
    design: &Bound<'py, Design>,
    outcomes: (PyReadonlyArrayDyn<'py, f64>, Option<Floats<'py>>, Option<Floats<'py>>),
    codes: PyReadonlyArray1<'py, u32>,
    count: usize,
    threads: Option<usize>,
) -> PyResult<(Compressed<'py>, usize, Matrix<'py>)> {
    let (py, codes, (y, weights, offset)) = (design.py(), codes.as_slice()?, &outcomes);
    let rows = Observations {
        weights: weights.as_ref().map(|weights| weights.as_slice()).transpose()?,
        offset: offset.as_ref().map(|offset| offset.as_slice()).transpose()?,
        ..Observations::new(design.get().get(), y.as_slice()?)
    };
    let sums = detached(py, || {
        Request::from_bytes(request)?.scores(rows, codes, count, &Workers::new(threads))
    })?;
    let indexed =
        (sums.values.into_pyarray(py), sums.columns.into_pyarray(py), sums.starts.into_pyarray(py));
    Ok((indexed, sums.sparse_width, sums.dense.into_pyarray(py)))
}

#[pyfunction]
fn score_axes<'py>(py: Python<'py>, fit: &Fit) -> PyResult<Matrix<'py>> {
    Ok(detached(py, || clusters::score_axes(&fit.0))?.into_pyarray(py))
}

/// How many threads a call with this cap would use.
#[pyfunction]
fn thread_count(cap: Option<usize>) -> usize {
    Workers::new(cap).count()
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(cluster_request, module)?)?;
    module.add_function(wrap_pyfunction!(cluster_scores, module)?)?;
    module.add_function(wrap_pyfunction!(score_axes, module)?)?;
    module.add_function(wrap_pyfunction!(thread_count, module)?)
}
