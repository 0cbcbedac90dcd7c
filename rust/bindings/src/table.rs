//! What `fastlogit.data.table.Table` asks of the core.

use std::borrow::Cow;
use std::sync::Arc;

use fastlogit::internals::data::plan::{
    self, BinRules, Cells, CompiledPlan, Expr, Literal, Unseen, from_json,
};
use fastlogit::internals::data::table::{self, Table};
use fastlogit::internals::runtime::pool::Workers;
use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray1};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

use crate::arrays::Vector;
use crate::borrow::Owners;
use crate::cell::to_object;
use crate::column::Column;
use crate::design::Design;
use crate::error::{data_error, detached, to_python};

pub type Keep<'py> = Option<PyReadonlyArray1<'py, bool>>;

/// Some columns of a Python `Table`, and what else the core needs of it.
pub struct Fetched<'a> {
    names: Vec<&'a str>,
    columns: Vec<Arc<table::Column>>,
    rows: usize,
    first_row: usize,
    keep: Option<Cow<'a, [bool]>>,
    threads: Option<usize>,
}

impl<'a> Fetched<'a> {
    pub fn new(
        table: &Bound<'_, PyAny>,
        names: Vec<&'a str>,
        keep: &'a Keep<'_>,
    ) -> PyResult<Self> {
        let py = table.py();
        let fetch = |name: &&str| {
            let column = table.call_method1(intern!(py, "column"), (name,))?;
            Ok(column.cast::<Column>()?.get().inner.clone())
        };
        let keep = keep.as_ref().map(|keep| keep.as_array());
        Ok(Self {
            columns: names.iter().map(fetch).collect::<PyResult<_>>()?,
            names,
            rows: table.getattr(intern!(py, "n_rows"))?.extract()?,
            first_row: table.getattr(intern!(py, "first_row"))?.extract()?,
            keep: keep.map(|keep| keep.to_slice().map_or_else(|| keep.to_vec().into(), Cow::from)),
            threads: table.getattr(intern!(py, "threads"))?.extract()?,
        })
    }

    pub fn for_inputs(
        table: &Bound<'_, PyAny>,
        inputs: &'a [plan::Input],
        keep: &'a Keep<'_>,
    ) -> PyResult<Self> {
        Self::new(table, inputs.iter().map(|input| input.name.as_str()).collect(), keep)
    }

    /// Runs `work` on the columns, with the GIL released.
    pub fn with<'s, T: Send>(
        &'s self,
        py: Python<'_>,
        work: impl FnOnce(Table<'_, 's>, &Workers) -> fastlogit::Result<T> + Send,
    ) -> PyResult<T> {
        let columns: Vec<_> =
            self.names.iter().copied().zip(self.columns.iter().map(Arc::as_ref)).collect();
        let Self { rows, first_row, threads, .. } = *self;
        let table = Table { columns: &columns, rows, first_row, keep: self.keep.as_deref() };
        detached(py, || work(table, &Workers::new(threads)))
    }
}

fn expression(expr: &Bound<'_, PyDict>) -> PyResult<Expr> {
    let py = expr.py();
    if let Some(name) = expr.get_item(intern!(py, "column"))? {
        return Ok(Expr::Column(name.extract()?));
    }
    let text: String =
        py.import(intern!(py, "json"))?.call_method1(intern!(py, "dumps"), (expr,))?.extract()?;
    from_json(&text).map_err(|why| data_error(format!("the expression is not valid: {why}")))
}

#[pyfunction]
fn complete_rows<'py>(
    table: &Bound<'py, PyAny>,
    names: Vec<String>,
    keep: Keep<'py>,
) -> PyResult<Option<Bound<'py, PyArray1<bool>>>> {
    let fetched = Fetched::new(table, names.iter().map(String::as_str).collect(), &keep)?;
    let mask = fetched.with(table.py(), |table, workers| table.complete_rows(workers))?;
    Ok(mask.map(|mask| PyArray1::from_vec(table.py(), mask)))
}

#[pyfunction]
fn evaluate_numbers(
    table: &Bound<'_, PyAny>,
    expr: &Bound<'_, PyDict>,
    keep: Keep<'_>,
    label: &str,
    mut out: PyReadwriteArray1<'_, f64>,
) -> PyResult<()> {
    let (expr, out) = (expression(expr)?, out.as_slice_mut()?);
    let fetched = Fetched::new(table, expr.columns(), &keep)?;
    fetched.with(table.py(), |table, workers| table.numbers(&expr, label, out, workers))
}

#[pyfunction]
fn distinct_values<'py>(
    table: &Bound<'py, PyAny>,
    expr: &Bound<'py, PyDict>,
    keep: Keep<'py>,
    label: &str,
) -> PyResult<(Bound<'py, PyList>, Vec<usize>, Vec<usize>)> {
    let (py, expr) = (table.py(), expression(expr)?);
    let fetched = Fetched::new(table, expr.columns(), &keep)?;
    let found = fetched.with(py, |table, workers| table.distinct(&expr, label, workers))?;
    let values = found.iter().map(|entry| to_object(py, Literal::as_value(&entry.value)));
    let (counts, first_rows) = found.iter().map(|entry| (entry.count, entry.first_row)).unzip();
    Ok((PyList::new(py, values)?, counts, first_rows))
}

/// Each row's code, and the codes' values: an array of numbers, or a list of strings.
#[pyfunction]
fn value_codes<'py>(
    table: &Bound<'py, PyAny>,
    expr: &Bound<'py, PyDict>,
    keep: Keep<'py>,
    label: &str,
) -> PyResult<(Bound<'py, PyArray1<u32>>, Bound<'py, PyAny>)> {
    let (py, expr) = (table.py(), expression(expr)?);
    let fetched = Fetched::new(table, expr.columns(), &keep)?;
    let (codes, values) = fetched.with(py, |table, workers| table.codes(&expr, label, workers))?;
    let number = |value: &Literal| if let &Literal::Number(x) = value { Some(x) } else { None };
    let values = match values.iter().map(number).collect() {
        Some(numbers) => PyArray1::from_vec(py, numbers).into_any(),
        None => PyList::new(py, values.iter().map(|x| to_object(py, x.as_value())))?.into_any(),
    };
    Ok((PyArray1::from_vec(py, codes), values))
}

/// For each column, its sums between the edges, at each special value, and where `x` is NaN.
#[pyfunction]
fn cell_sums(
    x: PyReadonlyArray1<'_, f64>,
    edges: Vec<f64>,
    special: Vec<f64>,
    columns: Vec<PyReadonlyArray1<'_, f64>>,
    threads: Option<usize>,
) -> PyResult<Vec<Vec<f64>>> {
    let (py, x, cells) = (x.py(), x.as_slice()?, Cells { edges: &edges, special: &special });
    let columns = columns.iter().map(|column| column.as_slice()).collect::<Result<Vec<_>, _>>()?;
    detached(py, || cells.sums(x, &columns, &Workers::new(threads)))
}

/// Where to cut a table of cells by classes into bins. `costs` are of a bin and of a turn.
#[pyfunction]
fn best_cuts(
    counts: PyReadonlyArray2<'_, f64>,
    most_bins: usize,
    least_count: f64,
    directions: [bool; 2],
    costs: (f64, f64),
) -> Vec<usize> {
    let rules =
        BinRules { most_bins, least_count, directions, bin_cost: costs.0, turn_cost: costs.1 };
    let counts = counts.as_array();
    let cells: Vec<f64> = counts.iter().copied().collect();
    plan::best_cuts(&cells, counts.ncols(), rules)
}

/// A plan that is known to be valid.
#[pyclass(frozen, module = "fastlogit._core")]
pub struct Plan {
    pub plan: plan::Plan,
    pub compiled: CompiledPlan,
}

#[pymethods]
impl Plan {
    #[new]
    fn new(json_text: &str) -> PyResult<Self> {
        let invalid = |why| fastlogit::Error::Format(format!("the plan is not valid: {why}"));
        let plan = from_json(json_text).map_err(invalid).map_err(to_python)?;
        Ok(Self { compiled: CompiledPlan::new(&plan, Unseen::Raise).map_err(to_python)?, plan })
    }

    fn __getnewargs__(&self) -> PyResult<(String,)> {
        Ok((serde_json::to_string(&self.plan).map_err(|why| data_error(why.to_string()))?,))
    }

    fn design<'py>(
        &self,
        table: &Bound<'py, PyAny>,
        keep: Keep<'py>,
    ) -> PyResult<(Design, Option<Vector<'py>>)> {
        let py = table.py();
        let fetched = Fetched::for_inputs(table, self.compiled.inputs(), &keep)?;
        let (design, offset) =
            fetched.with(py, |table, workers| self.compiled.design(table, workers))?;
        let mut owners = Owners::default();
        owners.keep(fetched.columns.clone());
        // SAFETY: the design borrows only the columns, which `owners` keeps alive and in place.
        let design = unsafe {
            std::mem::transmute::<
                fastlogit::internals::data::design::Design<'_>,
                fastlogit::internals::data::design::Design<'static>,
            >(design)
        };
        Ok((Design::new(design, owners), offset.map(|offset| PyArray1::from_vec(py, offset))))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Column>()?;
    module.add_class::<Plan>()?;
    module.add_function(wrap_pyfunction!(complete_rows, module)?)?;
    module.add_function(wrap_pyfunction!(evaluate_numbers, module)?)?;
    module.add_function(wrap_pyfunction!(cell_sums, module)?)?;
    module.add_function(wrap_pyfunction!(best_cuts, module)?)?;
    module.add_function(wrap_pyfunction!(value_codes, module)?)?;
    module.add_function(wrap_pyfunction!(distinct_values, module)?)
}
