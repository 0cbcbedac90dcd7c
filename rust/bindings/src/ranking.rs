//! ROC curves and their areas.

use fastlogit::internals::metrics::ranking::{Scored, plain_events};
use fastlogit::internals::runtime::pool::Workers;
use numpy::{
    Element, IntoPyArray, PyArray1, PyArrayMethods, PyReadonlyArray1, PyUntypedArray,
    PyUntypedArrayMethods,
};
use pyo3::prelude::*;

use crate::arrays::Floats;
use crate::error::{detached, to_python};

type Flags<'py> = PyReadonlyArray1<'py, u8>;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(roc_area, module)?)?;
    module.add_function(wrap_pyfunction!(plain_roc_area, module)?)?;
    module.add_function(wrap_pyfunction!(roc_curve, module)?)?;
    module.add_function(wrap_pyfunction!(roc_points, module)?)
}

fn rank<T: Send>(
    events: &Flags<'_>,
    scores: &Floats<'_>,
    weights: Option<&Floats<'_>>,
    work: impl FnOnce(Scored<'_>, &Workers) -> fastlogit::Result<T> + Send,
) -> PyResult<T> {
    let weights = weights.map(|weights| weights.as_slice()).transpose()?;
    let scored = Scored::new(events.as_slice()?, scores.as_slice()?, weights).map_err(to_python)?;
    detached(events.py(), || work(scored, &Workers::default()))
}

#[pyfunction]
fn roc_area(events: Flags<'_>, scores: Floats<'_>, weights: Option<Floats<'_>>) -> PyResult<f64> {
    rank(&events, &scores, weights.as_ref(), |scored, workers| scored.auc(workers))
}

/// The area, given plain arrays of both 0 and 1 and of scores that are all there.
/// Anything else, faults included, gives `None`, and is for the general reader.
#[pyfunction]
fn plain_roc_area(labels: &Bound<'_, PyAny>, scores: &Bound<'_, PyAny>) -> PyResult<Option<f64>> {
    let Some(array) = vector::<f64>(scores) else { return Ok(None) };
    let Ok(scores) = array.as_slice() else { return Ok(None) };
    let area = plain_area(labels, [0.0, 1.0], scores)
        .or_else(|| plain_area(labels, [0i64, 1], scores))
        .or_else(|| plain_area(labels, [0u8, 1], scores));
    Ok(area.transpose()?.filter(|area| !area.is_nan()))
}

fn vector<'py, T: Element>(values: &Bound<'py, PyAny>) -> Option<PyReadonlyArray1<'py, T>> {
    // A subclass may hide some values, as a masked array does.
    let array = values.cast_exact::<PyUntypedArray>().ok().filter(|array| array.is_aligned())?;
    array.cast::<PyArray1<T>>().ok()?.try_readonly().ok()
}

/// `None` if the labels are of another type, and NaN if they or the scores are not plain.
fn plain_area<T: Element + Copy + PartialEq + Sync>(
    labels: &Bound<'_, PyAny>,
    classes: [T; 2],
    scores: &[f64],
) -> Option<PyResult<f64>> {
    let array = vector::<T>(labels)?;
    let (py, labels, workers) = (labels.py(), array.as_slice().ok()?, Workers::default());
    Some(detached(py, || match plain_events(labels, classes, scores, &workers)? {
        Some(events) => Scored::new(&events, scores, None)?.auc(&workers),
        None => Ok(f64::NAN),
    }))
}

#[pyfunction]
fn roc_curve<'py>(
    events: Flags<'py>,
    scores: Floats<'py>,
    weights: Option<Floats<'py>>,
) -> PyResult<[Bound<'py, PyArray1<f64>>; 3]> {
    let curve = rank(&events, &scores, weights.as_ref(), |scored, workers| scored.curve(workers))?;
    Ok([curve.thresholds, curve.events, curve.others].map(|part| part.into_pyarray(events.py())))
}

#[pyfunction]
fn roc_points<'py>(
    events: Flags<'py>,
    scores: Floats<'py>,
) -> PyResult<Bound<'py, PyArray1<usize>>> {
    let points = rank(&events, &scores, None, |scored, workers| scored.points(workers))?;
    Ok(points.into_pyarray(events.py()))
}
