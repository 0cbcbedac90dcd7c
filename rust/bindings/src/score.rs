//! Predictions for records, tables and matrices, and the check of a model file.

mod separation;

use fastlogit::internals::data::plan::{Kind, Unseen};
use fastlogit::internals::data::table::Value;
use fastlogit::internals::file::{self, Model};
use fastlogit::internals::runtime::pool::Workers;
use fastlogit::internals::score::{
    self, Estimates, Head, MatrixScorer, Output, Relation, Request, Uncertainty,
};
use numpy::{
    IntoPyArray, PyArray2, PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray1,
    PyUntypedArrayMethods,
};
use pyo3::exceptions::{PyIndexError, PyKeyError};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyFloat, PyList, PyString, PyTuple};

use self::separation::Separation;
use crate::arrays::{Floats, Vector};
use crate::borrow::Owners;
use crate::cell::{cell, unusable};
use crate::design::Design;
use crate::error::{data_error, detached, to_python};
use crate::link::parse_link;
use crate::table::{Fetched, Plan};

type Object<'py> = Bound<'py, PyAny>;
type Arguments = (Py<Plan>, Py<PyTuple>, String, String, Vec<f64>);
pub type RelationFields = (Vec<usize>, Vec<f64>, f64, f64);

/// A family's name, its classes, and whether it is penalised.
type Family<'py> = (String, Vec<Object<'py>>, bool);

/// A binary model's estimates need not name their family.
fn family_of<'py>(estimates: &Bound<'py, PyTuple>) -> PyResult<Option<Family<'py>>> {
    (estimates.len() > 3).then(|| estimates.get_item(3)?.extract()).transpose()
}

/// Runs `work` on a tuple of the coefficients, the relations, any separation and the family.
fn with_estimates<T>(
    given: &Bound<'_, PyTuple>,
    work: impl FnOnce(Estimates<'_>) -> PyResult<T>,
) -> PyResult<T> {
    let (coefficients, fields, separation): (Floats, Vec<RelationFields>, Option<Object>) =
        given.get_slice(0, 3).extract()?;
    let head = family_of(given)?
        .map(|(name, classes, is_penalised)| Head::of(&name, classes.len(), is_penalised));
    let separation = separation.as_ref().map(Separation::new).transpose()?;
    let relation = |(columns, weights, share, slack)| Relation { columns, weights, share, slack };
    work(Estimates {
        coefficients: coefficients.as_slice()?,
        relations: &Vec::from_iter(fields.into_iter().map(relation)),
        separation: separation.as_ref().map(Separation::get),
        head: head.transpose().map_err(to_python)?.unwrap_or_default(),
    })
}

/// Scores records. It never changes, so threads can share it.
#[pyclass(frozen, module = "fastlogit._core")]
pub struct Scorer {
    scorer: score::Scorer,
    /// Interned, so that a record's own keys usually match by address.
    keys: Vec<Py<PyString>>,
    contribution_names: Vec<Py<PyString>>,
    classes: Vec<Py<PyAny>>,
    arguments: Arguments,
}

#[pymethods]
impl Scorer {
    #[new]
    #[pyo3(signature = (plan, estimates, link, unseen, spread=vec![]))]
    fn new(
        py: Python<'_>,
        plan: Py<Plan>,
        estimates: Py<PyTuple>,
        link: String,
        unseen: String,
        spread: Vec<f64>,
    ) -> PyResult<Self> {
        let scorer = with_estimates(estimates.bind(py), |estimates| {
            let (link, unseen) = (parse_link(&link)?, parse_unseen(&unseen)?);
            score::Scorer::new(&plan.get().plan, estimates, link, unseen).map_err(to_python)
        })?;
        let scorer = scorer.averaging(&spread);
        let key = |name: &str| PyString::intern(py, name).unbind();
        let classes = family_of(estimates.bind(py))?.map_or(vec![], |(_, classes, _)| classes);
        Ok(Self {
            classes: classes.into_iter().map(Bound::unbind).collect(),
            keys: scorer.inputs().iter().map(|input| key(&input.name)).collect(),
            contribution_names: scorer.contribution_names().map(key).collect(),
            scorer,
            arguments: (plan, estimates, link, unseen, spread),
        })
    }

    /// Score one record, or a list of them.
    ///
    /// Args:
    ///     record: A dict of raw values, or a list of dicts. Other keys are ignored.
    ///
    /// Returns:
    ///     The event's probability, or NaN if a value is missing. A multinomial or an ordinal
    ///     model gives a dict by class, and a conditional model its linear predictor.
    ///
    /// Examples:
    ///     >>> model = fl.glm("y ~ x", {"x": [0, 0, 1, 1, 1, 1], "y": [0, 1, 0, 1, 1, 1]})
    ///     >>> round(model.scorer().score({"x": 1}), 6)
    ///     0.75
    fn score<'py>(&self, record: &Object<'py>) -> PyResult<Object<'py>> {
        let py = record.py();
        each(record, |record, row| {
            if self.scorer.head() == Head::Binary {
                let eta = self.linear_predictor(record, row)?;
                return Ok(PyFloat::new(py, self.scorer.link().probability(eta)).into_any());
            }
            match self.with_values(record, row, |values| self.scorer.score_values(values, row))?[..]
            {
                [score] => Ok(PyFloat::new(py, score).into_any()),
                ref scores => Ok(self.classes.iter().zip(scores).into_py_dict(py)?.into_any()),
            }
        })
    }

    /// Each term's part of the linear predictor, which for the logit link is the log odds.
    ///
    /// Args:
    ///     record: A dict of raw values, or a list of dicts.
    ///
    /// Returns:
    ///     A dict by term, in which a reference level's part is 0. A multinomial model gives one
    ///     such dict for each class that has an equation.
    ///
    /// Examples:
    ///     >>> model = fl.glm("y ~ x", {"x": [0, 0, 1, 1, 1, 1], "y": [0, 1, 0, 1, 1, 1]})
    ///     >>> round(model.scorer().contributions({"x": 1})["x"], 4)
    ///     1.0986
    fn contributions<'py>(&self, record: &Object<'py>) -> PyResult<Object<'py>> {
        let (py, head) = (record.py(), self.scorer.head());
        each(record, |record, row| {
            let by_term = |equation| {
                let parts = self.with_values(record, row, |values| {
                    self.scorer.contributions(values, row, equation)
                })?;
                Ok(self.contribution_names.iter().zip(parts).into_py_dict(py)?.into_any())
            };
            let Head::Softmax { classes, .. } = head else { return by_term(0) };
            let by_class = PyDict::new(py);
            for (equation, class) in self.classes[classes - head.equations()..].iter().enumerate() {
                by_class.set_item(class, by_term(equation)?)?;
            }
            Ok(by_class.into_any())
        })
    }

    /// The keys that a record needs.
    #[getter]
    fn inputs<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.keys)
    }

    fn __getnewargs__(&self) -> (&Py<Plan>, &Py<PyTuple>, &str, &str, &[f64]) {
        let (plan, estimates, link, unseen, spread) = &self.arguments;
        (plan, estimates, link, unseen, spread)
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(format!("<Scorer of {}>", self.inputs(py)?))
    }
}

impl Scorer {
    #[inline]
    fn linear_predictor(&self, record: &Object<'_>, row: Option<usize>) -> PyResult<f64> {
        match self.try_linear_predictor(record) {
            Some(eta) => Ok(eta),
            None => {
                self.with_values(record, row, |values| self.scorer.linear_predictor(values, row))
            }
        }
    }

    #[inline]
    fn try_linear_predictor(&self, record: &Object<'_>) -> Option<f64> {
        let record = record.cast_exact::<PyDict>().ok()?;
        self.scorer.try_linear_predictor(|input| {
            let object = record.get_item(&self.keys[input]).ok()??;
            self.scorer.encode(input, cell(&object)?)
        })
    }

    fn with_values<T>(
        &self,
        record: &Object<'_>,
        row: Option<usize>,
        work: impl FnOnce(&[Value<'_>]) -> fastlogit::Result<T>,
    ) -> PyResult<T> {
        let py = record.py();
        let has = |name| record.hasattr(name);
        if !record.is_instance_of::<PyDict>() && (!has("keys")? || has("columns")?) {
            return Err(data_error(format!(
                "a record must be a dict, not {}. Score a table with model.predict.",
                record.get_type().name()?
            )));
        }
        let inputs = self.scorer.inputs();
        let objects = self.keys.iter().zip(inputs).map(|(key, input)| {
            field(record, key.bind(py))?
                .ok_or_else(|| to_python(score::Scorer::no_such_key(&input.name, row)))
        });
        let objects = objects.zip(inputs).map(|(object, input)| name_category(object?, input.kind));
        let objects = objects.collect::<PyResult<Vec<_>>>()?;
        let values = objects
            .iter()
            .zip(inputs)
            .map(|(object, input)| cell(object).ok_or_else(|| unusable(object, &input.name, row)));
        work(&values.collect::<PyResult<Vec<_>>>()?).map_err(to_python)
    }
}

/// A record's value for a column, if it has one.
fn field<'py>(record: &Object<'py>, name: &Bound<'py, PyString>) -> PyResult<Option<Object<'py>>> {
    let py = record.py();
    // A defaultdict would make the value up.
    if !record.is_instance_of::<PyDict>() || record.contains(name)? {
        match record.get_item(name) {
            Err(error) if error.is_instance_of::<PyKeyError>(py) => {}
            Err(error) if error.is_instance_of::<PyIndexError>(py) => {}
            found => return found.map(Some),
        }
    }
    // A column labelled 0 is named "0", and a row of the same table has the key 0.
    for key in record.call_method0("keys")?.try_iter()? {
        let key = key?;
        if key.str()?.to_str()? == name.to_str()? {
            return record.get_item(key).map(Some);
        }
    }
    Ok(None)
}

/// Intervals, as `pandas.cut` makes, and dates can be categories, which are levels by their text.
fn name_category(object: Object<'_>, kind: Kind) -> PyResult<Object<'_>> {
    const NAMED: [&str; 6] = ["Interval", "Timestamp", "Period", "Timedelta", "date", "datetime"];
    let is_named = kind == Kind::Text
        && cell(&object).is_none()
        && NAMED.contains(&object.get_type().name()?.to_str()?);
    if is_named { Ok(object.str()?.into_any()) } else { Ok(object) }
}

/// Applies `work` to one record, or to each of a list or tuple.
#[inline]
fn each<'py>(
    records: &Object<'py>,
    work: impl Fn(&Object<'py>, Option<usize>) -> PyResult<Object<'py>>,
) -> PyResult<Object<'py>> {
    let is_one = records.is_exact_instance_of::<PyDict>()
        || !(records.is_instance_of::<PyList>() || records.is_exact_instance_of::<PyTuple>());
    if is_one {
        return work(records, None);
    }
    let results = PyList::empty(records.py());
    for (row, record) in records.try_iter()?.enumerate() {
        results.append(work(&record?, Some(row))?)?;
        check_signals(records.py(), row)?;
    }
    Ok(results.into_any())
}

fn check_signals(py: Python<'_>, row: usize) -> PyResult<()> {
    if row % 4096 == 4095 { py.check_signals() } else { Ok(()) }
}

fn parse_unseen(name: &str) -> PyResult<Unseen> {
    match name {
        "raise" => Ok(Unseen::Raise),
        "nan" => Ok(Unseen::Nan),
        "reference" => Ok(Unseen::Reference),
        "zero" => Ok(Unseen::Zero),
        _ => Err(data_error(format!("unseen cannot be '{name}'"))),
    }
}

/// The output, whether to stop at the linear predictor, the offset, what intervals need (the
/// covariance's root and the quantile), and the cap on threads.
#[derive(FromPyObject)]
struct Asked<'py>(
    PyReadwriteArray1<'py, f64>,
    bool,
    Option<PyReadonlyArray1<'py, f64>>,
    Option<(PyReadonlyArray2<'py, f64>, f64)>,
    Option<usize>,
);

impl Asked<'_> {
    fn request(&mut self) -> PyResult<(Request<'_>, Workers)> {
        let Self(out, linear, offset, uncertainty, threads) = self;
        let output = match uncertainty {
            None => Output::Predictions(out.as_slice_mut()?),
            Some((root, quantile)) if root.is_c_contiguous() => {
                let uncertainty = Uncertainty {
                    root: root.as_slice()?,
                    rank: root.shape()[1],
                    quantile: *quantile,
                };
                Output::Intervals(out.as_slice_mut()?.as_chunks_mut().0, uncertainty)
            }
            Some(_) => return Err(data_error("the covariance's root is not in row order")),
        };
        let offset = offset.as_ref().map(|values| values.as_slice()).transpose()?;
        Ok((Request { output, linear: *linear, offset }, Workers::new(*threads)))
    }
}

#[pyfunction]
fn predict_table(scorer: &Scorer, table: &Object<'_>, mut request: Asked<'_>) -> PyResult<()> {
    let (request, workers) = request.request()?;
    let fetched = Fetched::for_inputs(table, scorer.scorer.inputs(), &None)?;
    fetched.with(table.py(), |table, _| scorer.scorer.predict(table, request, &workers))
}

/// For a binary model. One visit to each record is quicker than gathering their values into columns.
#[pyfunction]
fn predict_records<'py>(
    scorer: &Scorer,
    records: &Bound<'py, PyList>,
    linear: bool,
) -> PyResult<Vector<'py>> {
    let mut values = Vec::with_capacity(records.len());
    for (row, record) in records.iter().enumerate() {
        values.push(scorer.linear_predictor(&record, Some(row))?);
        check_signals(records.py(), row)?;
    }
    if !linear {
        scorer.scorer.link().to_probabilities(&mut values);
    }
    Ok(values.into_pyarray(records.py()))
}

/// `matrix` is an aligned array of a plain number type, or a sparse design.
#[pyfunction]
fn predict_matrix(
    estimates: &Bound<'_, PyTuple>,
    intercept: bool,
    link: &str,
    unseen: &str,
    matrix: &Object<'_>,
    mut request: Asked<'_>,
) -> PyResult<()> {
    let (link, unseen, (request, workers)) =
        (parse_link(link)?, parse_unseen(unseen)?, request.request()?);
    with_estimates(estimates, |estimates| {
        let scorer = MatrixScorer::new(estimates, intercept, link, unseen).map_err(to_python)?;
        score_matrix(&scorer, matrix, request, &workers)
    })
}

fn score_matrix(
    scorer: &MatrixScorer<'_>,
    matrix: &Object<'_>,
    request: Request<'_>,
    workers: &Workers,
) -> PyResult<()> {
    let (py, mut owners) = (matrix.py(), Owners::default());
    macro_rules! score_as {
        ($($element:ty),*) => {$(
            if let Ok(typed) = matrix.cast::<PyArray2<$element>>() {
                // SAFETY: `owners` lives to the end of this function.
                let view = unsafe { owners.view(typed)? };
                return detached(py, || scorer.dense(view, request, workers));
            }
        )*};
    }
    score_as!(f64, f32, i64, i32, i16, i8, u8);
    let design = Design::get(matrix.cast::<Design>()?.get());
    detached(py, || scorer.sparse(design, request, workers))
}

/// Raises `FormatError` unless this is a model file whose plan and coefficients can score.
#[pyfunction]
fn check_model(py: Python<'_>, text: &str) -> PyResult<()> {
    detached(py, || Model::from_json(text).map(drop))
}

#[pyfunction]
fn damaged_model(why: &str) -> PyErr {
    to_python(file::damaged(why))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("FORMAT_VERSION", file::FORMAT_VERSION)?;
    module.add("TOO_FEW_DIGITS", fastlogit::internals::fit::TOO_FEW_DIGITS)?;
    module.add("LIMIT", score::LIMIT)?;
    module.add("DIRECTION_TOLERANCE", score::DIRECTION_TOLERANCE)?;
    separation::register(module)?;
    module.add_class::<Scorer>()?;
    module.add_function(wrap_pyfunction!(predict_table, module)?)?;
    module.add_function(wrap_pyfunction!(predict_records, module)?)?;
    module.add_function(wrap_pyfunction!(predict_matrix, module)?)?;
    module.add_function(wrap_pyfunction!(check_model, module)?)?;
    module.add_function(wrap_pyfunction!(damaged_model, module)?)
}
