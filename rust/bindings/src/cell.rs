//! Python objects as cells.

use fastlogit::internals::data::plan::in_row;
use fastlogit::internals::data::table::Value;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyFloat, PyInt, PyString, PyType};

use crate::error::data_error;

/// `None` for an object that is neither a number, a logical value, text nor missing.
#[inline(always)]
pub fn cell<'a>(object: &'a Bound<'_, PyAny>) -> Option<Value<'a>> {
    if let Ok(number) = object.cast_exact::<PyFloat>() {
        Some(Value::Number(number.value()))
    } else if let Ok(text) = object.cast_exact::<PyString>() {
        text.to_str().ok().map(Value::Text)
    } else if object.is_exact_instance_of::<PyInt>() {
        Some(Value::Number(object.extract::<i64>().map_or_else(|_| huge(object), |n| n as f64)))
    } else if let Ok(truth) = object.cast_exact::<PyBool>() {
        Some(Value::Logical(truth.is_true()))
    } else if object.is_none() {
        Some(Value::Missing)
    } else {
        uncommon(object)
    }
}

#[cold]
fn huge(integer: &Bound<'_, PyAny>) -> f64 {
    integer.extract().unwrap_or(f64::INFINITY)
}

#[cold]
fn uncommon<'a>(object: &'a Bound<'_, PyAny>) -> Option<Value<'a>> {
    static REAL: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    if let Ok(text) = object.cast::<PyString>() {
        return text.to_str().ok().map(Value::Text);
    }
    // Names tell these apart without importing their packages.
    let is_number = match object.get_type().name().ok()?.to_str().ok()? {
        "NAType" | "NaTType" | "MaskedConstant" => return Some(Value::Missing),
        "bool" | "bool_" => return object.extract().ok().map(Value::Logical),
        "timedelta64" => false,
        "float64" | "float32" | "int64" | "int32" | "Decimal" => true,
        _ => object.is_instance(REAL.import(object.py(), "numbers", "Real").ok()?).ok()?,
    };
    is_number.then(|| object.extract().ok().map(Value::Number))?
}

/// The error for an object that is no cell.
#[cold]
pub fn unusable(object: &Bound<'_, PyAny>, column: &str, row: Option<usize>) -> PyErr {
    let (what, advice) = match object.get_type().name() {
        Ok(name) if !object.is_instance_of::<PyString>() => (
            format!("a value of type {name}"),
            "Convert it to a number (for a date, the days since some start, say) or to text.",
        ),
        _ => ("text that is not valid Unicode".into(), "Read the data again in its own encoding."),
    };
    let place = in_row(row);
    data_error(format!("column '{column}' has {what}{place}, which a model cannot use. {advice}"))
}

pub fn to_object<'py>(py: Python<'py>, value: Value<'_>) -> Bound<'py, PyAny> {
    match value {
        Value::Missing => py.None().into_bound(py),
        Value::Number(x) => PyFloat::new(py, x).into_any(),
        Value::Logical(truth) => PyBool::new(py, truth).to_owned().into_any(),
        Value::Text(text) => PyString::new(py, text).into_any(),
    }
}
