//! ROC curves and their areas.

use fastlogit::pool::Workers;
use fastlogit::ranking::Scored;
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::error::{detached, to_python};

type Floats<'py> = PyReadonlyArray1<'py, f64>;
type Flags<'py> = PyReadonlyArray1<'py, u8>;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(roc_area, module)?)?;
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
