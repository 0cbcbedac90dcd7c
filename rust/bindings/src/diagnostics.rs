//! Residuals, robust covariances, and sums by group.

use fastlogit::internals::data::groups;
use fastlogit::internals::infer::{residuals, robust};
use fastlogit::internals::pass::Sandwich;
use fastlogit::internals::runtime::pool::Workers;
use numpy::{IntoPyArray, PyArray1, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;
use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};

use crate::arrays::{Floats, Matrix, Vector};
use crate::column::Column;
use crate::error::{data_error, detached};
use crate::fit::Fit;
use crate::rows::Rows;
use crate::table::Keep;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(row_values, module)?)?;
    module.add_function(wrap_pyfunction!(at_estimate, module)?)?;
    module.add_function(wrap_pyfunction!(row_meat, module)?)?;
    module.add_function(wrap_pyfunction!(leverage, module)?)?;
    module.add_function(wrap_pyfunction!(group_codes, module)?)?;
    module.add_function(wrap_pyfunction!(count_ones, module)?)?;
    module.add_function(wrap_pyfunction!(product_sums, module)?)?;
    module.add_function(wrap_pyfunction!(binned_sums, module)?)
}

#[pyfunction]
fn row_values<'py>(
    rows: &Rows,
    coefficients: Floats<'py>,
    kind: &str,
) -> PyResult<(Vector<'py>, f64)> {
    let kind = residuals::Kind::deserialize(StrDeserializer::<Error>::new(kind));
    let kind = kind.map_err(|error| data_error(error.to_string()))?;
    let (py, at) = (coefficients.py(), coefficients.as_array().to_vec());
    let (values, deviance) =
        rows.solve(py, None, |problem| residuals::by_row(problem, &at, kind))?;
    Ok((values.into_pyarray(py), deviance))
}

#[pyfunction]
fn at_estimate(py: Python<'_>, rows: &Rows, fit: &Fit) -> PyResult<(Fit, f64, f64)> {
    let (exact, deviance, distance) =
        rows.solve(py, None, |problem| robust::at_estimate(problem, &fit.0))?;
    Ok((Fit(exact), deviance, distance))
}

#[pyfunction]
fn row_meat<'py>(
    py: Python<'py>,
    rows: &Rows,
    fit: &Fit,
    leverage_power: i32,
    weights_are_frequencies: bool,
) -> PyResult<(Matrix<'py>, Option<usize>)> {
    let kind = Sandwich { leverage_power, weights_are_frequencies };
    let (meat, row) = rows.solve(py, None, |problem| robust::row_meat(problem, &fit.0, kind))?;
    Ok((meat.into_pyarray(py), row))
}

#[pyfunction]
fn leverage<'py>(py: Python<'py>, rows: &Rows, fit: &Fit) -> PyResult<Vector<'py>> {
    Ok(rows.solve(py, None, |problem| robust::leverage(problem, &fit.0))?.into_pyarray(py))
}

#[pyfunction]
fn group_codes<'py>(
    labels: &Bound<'py, Column>,
    keep: Keep<'py>,
    threads: Option<usize>,
) -> PyResult<(Bound<'py, PyArray1<u32>>, usize)> {
    let (py, labels) = (labels.py(), &labels.get().inner);
    let keep = keep.as_ref().map(|keep| keep.as_slice()).transpose()?;
    let (codes, count) = detached(py, || groups::codes_of(labels, keep, &Workers::new(threads)))?;
    Ok((codes.into_pyarray(py), count))
}

#[pyfunction]
fn count_ones(values: Floats<'_>) -> PyResult<Option<usize>> {
    Ok(groups::count_ones(values.as_slice()?))
}

#[pyfunction]
fn product_sums<'py>(
    py: Python<'py>,
    columns: Vec<Floats<'py>>,
    groups: Option<(PyReadonlyArray1<'py, u32>, usize)>,
    threads: Option<usize>,
) -> PyResult<Vector<'py>> {
    let columns = columns.iter().map(|column| column.as_slice()).collect::<Result<Vec<_>, _>>()?;
    let groups = groups.as_ref().map(|(codes, count)| codes.as_slice().map(|own| (own, *count)));
    let (groups, workers) = (groups.transpose()?, Workers::new(threads));
    Ok(detached(py, || groups::product_sums(&columns, groups, &workers))?.into_pyarray(py))
}

/// A row for each bin.
#[pyfunction]
fn binned_sums<'py>(
    x: Floats<'py>,
    edges: Vec<f64>,
    weights: Option<Floats<'py>>,
    columns: Vec<Floats<'py>>,
) -> PyResult<Matrix<'py>> {
    let (py, x) = (x.py(), x.as_slice()?);
    let weights = weights.as_ref().map(|weights| weights.as_slice()).transpose()?;
    let columns = columns.iter().map(|column| column.as_slice()).collect::<Result<Vec<_>, _>>()?;
    let sums =
        detached(py, || groups::binned_sums(x, &edges, weights, &columns, &Workers::default()))?;
    sums.into_pyarray(py).reshape([edges.len() + 1, columns.len() + 1])
}
