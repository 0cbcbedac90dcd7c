//! ROC curves and their areas.

use fastlogit::pool::Workers;
use fastlogit::ranking::Scored;
use numpy::{
    Element, IntoPyArray, PyArray1, PyArrayMethods, PyReadonlyArray1, PyUntypedArray,
    PyUntypedArrayMethods,
};
use pyo3::prelude::*;

use crate::error::{detached, to_python};

type Floats<'py> = PyReadonlyArray1<'py, f64>;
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
    let events = events_of(labels, [0.0, 1.0]).or_else(|| events_of(labels, [0i64, 1]));
    let Some(events) = events.or_else(|| events_of(labels, [0u8, 1])) else { return Ok(None) };
    let has_gap = scores.iter().fold(false, |found, score| found | score.is_nan());
    let (Ok(scored), false) = (Scored::new(&events, scores, None), has_gap) else {
        return Ok(None);
    };
    let area = detached(labels.py(), || scored.auc(&Workers::default()))?;
    Ok(Some(area).filter(|area| !area.is_nan()))
}

fn vector<'py, T: Element>(values: &Bound<'py, PyAny>) -> Option<PyReadonlyArray1<'py, T>> {
    // A subclass may hide some values, as a masked array does.
    let array = values.cast_exact::<PyUntypedArray>().ok().filter(|array| array.is_aligned())?;
    array.cast::<PyArray1<T>>().ok()?.try_readonly().ok()
}

fn events_of<T: Element + Copy + PartialEq>(
    labels: &Bound<'_, PyAny>,
    [other, event]: [T; 2],
) -> Option<Vec<u8>> {
    let array = vector::<T>(labels)?;
    let labels = array.as_slice().ok()?;
    let are_known = labels.iter().fold(true, |all, &own| all & ((own == other) | (own == event)));
    are_known.then(|| labels.iter().map(|&own| u8::from(own == event)).collect())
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
