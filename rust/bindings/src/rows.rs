//! The rows of a fit, in memory or behind a Python function, and the solvers on them.

use std::sync::OnceLock;

use fastlogit::internals::data::design::Layout;
use fastlogit::internals::family::Family;
use fastlogit::internals::family::link::Link;
use fastlogit::internals::fit::{Method, Options, Problem, check_size};
use fastlogit::internals::pass::{self, Observations, Totals, Transport};
use fastlogit::internals::runtime::pool::Workers;
use numpy::{IntoPyArray, PyArrayDyn, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::arrays::Vector;
use crate::borrow::Owners;
use crate::design::Design;
use crate::error::{data_error, detached, interrupt_with, to_python};
use crate::fit::Fit;
use crate::link::parse_link;
use crate::score::RelationFields;

#[pyclass(frozen, module = "fastlogit._core")]
pub struct Rows {
    place: Place,
    pub family: Family,
    pub link: Link,
    threads: Option<usize>,
    totals: OnceLock<Totals>,
}

enum Place {
    Memory {
        design: Py<Design>,
        y: &'static [f64],
        others: [Option<&'static [f64]>; 3],
        _owners: Owners,
    },
    /// With a sample of the rows, if there is one.
    Remote(Layout, Broadcast, Option<Py<Rows>>),
}

/// A Python function from a request to an iterable of every part's answer.
struct Broadcast(Py<PyAny>);

impl Transport for Broadcast {
    fn broadcast(
        &self,
        request: &[u8],
        receive: &mut dyn FnMut(&[u8]) -> fastlogit::Result<()>,
    ) -> fastlogit::Result<()> {
        let mut send = |py: Python<'_>| {
            for answer in self.0.bind(py).call1((PyBytes::new(py, request),))?.try_iter()? {
                receive(answer?.extract()?).map_err(to_python)?;
            }
            Ok(())
        };
        Python::attach(|py| send(py).map_err(interrupt_with))
    }
}

fn parse_family(name: &str, classes: usize) -> PyResult<Family> {
    match (name, classes) {
        ("binomial", 2) => Ok(Family::Binomial),
        ("multinomial", 2..) => Ok(Family::Multinomial { classes }),
        ("ordinal", 2..) => Ok(Family::Ordinal { classes }),
        _ => Err(data_error(format!("there is no family '{name}' of {classes} classes"))),
    }
}

impl Rows {
    fn layout(&self) -> &Layout {
        match &self.place {
            Place::Memory { design, .. } => design.get().get().layout(),
            Place::Remote(layout, ..) => layout,
        }
    }

    pub fn with_rows<T: Send>(
        &self,
        py: Python<'_>,
        threads: Option<usize>,
        work: impl FnOnce(pass::Rows) -> fastlogit::Result<T> + Send,
    ) -> PyResult<T> {
        detached(py, || work(self.rows(&Workers::new(threads.or(self.threads)))?))
    }

    fn rows<'a>(&'a self, workers: &'a Workers) -> fastlogit::Result<pass::Rows<'a>> {
        match &self.place {
            &Place::Memory { ref design, y, others: [weights, offset, trials], .. } => {
                let design = design.get().get();
                pass::Rows::in_memory(Observations { design, y, weights, offset, trials }, workers)
            }
            Place::Remote(layout, broadcast, sample) => {
                let sample = sample.as_ref().map(|sample| sample.get().rows(workers));
                Ok(pass::Rows::remote(layout, broadcast, sample.transpose()?))
            }
        }
    }

    /// Runs `work` without the GIL, on at most `threads` threads or else the rows' own cap.
    pub fn solve<T: Send>(
        &self,
        py: Python<'_>,
        threads: Option<usize>,
        work: impl FnOnce(&mut Problem) -> fastlogit::Result<T> + Send,
    ) -> PyResult<T> {
        self.with_rows(py, threads, |rows| {
            let mut problem =
                Problem::of(rows, self.family, self.link, self.totals.get().cloned())?;
            self.totals.get_or_init(|| problem.totals().clone());
            work(&mut problem)
        })
    }
}

#[pymethods]
impl Rows {
    #[new]
    #[pyo3(signature = (design, y, weights, offset, trials, link, threads, family="binomial", classes=2))]
    #[expect(clippy::too_many_arguments, reason = "they are keywords in Python")]
    fn new(
        design: Py<Design>,
        y: &Bound<'_, PyArrayDyn<f64>>,
        weights: Option<Vector>,
        offset: Option<Vector>,
        trials: Option<Vector>,
        link: &str,
        threads: Option<usize>,
        family: &str,
        classes: usize,
    ) -> PyResult<Self> {
        let mut owners = Owners::default();
        // SAFETY: the slices are stored with their owners.
        let y = unsafe { owners.view(y) }?.to_slice();
        let y = y.ok_or_else(|| data_error("the response is not contiguous"))?;
        // SAFETY: as above.
        let mut borrow = |vector: &Vector| unsafe { owners.slice(vector) };
        let mut borrow = |vector: Option<Vector>| vector.as_ref().map(&mut borrow).transpose();
        let others = [borrow(weights)?, borrow(offset)?, borrow(trials)?];
        let place = Place::Memory { design, y, others, _owners: owners };
        let family = parse_family(family, classes)?;
        Ok(Self { place, family, link: parse_link(link)?, threads, totals: OnceLock::new() })
    }

    /// Rows in parts, each with the columns of `like`. `broadcast(request)` gives what `serve`
    /// answers for each part, always in the same order. `sample` is weighted to stand for all.
    #[staticmethod]
    #[pyo3(signature = (like, broadcast, link, sample=None, family="binomial", classes=2))]
    fn remote(
        like: &Design,
        broadcast: Py<PyAny>,
        link: &str,
        sample: Option<Py<Self>>,
        family: &str,
        classes: usize,
    ) -> PyResult<Self> {
        let threads = sample.as_ref().and_then(|sample| sample.get().threads);
        let place = Place::Remote(like.get().layout().clone(), Broadcast(broadcast), sample);
        let family = parse_family(family, classes)?;
        Ok(Self { place, family, link: parse_link(link)?, threads, totals: OnceLock::new() })
    }

    fn serve(&self, py: Python<'_>, request: &[u8]) -> PyResult<Vec<u8>> {
        self.with_rows(py, None, |mut rows| pass::serve(&mut rows, request))
    }

    #[pyo3(signature = (method="irls", start=None, tol=None, max_iter=None, *, fixed=None, omitted=None, stable=false, threads=None))]
    #[expect(clippy::too_many_arguments, reason = "they are keywords in Python")]
    fn fit(
        &self,
        py: Python<'_>,
        method: &str,
        start: Option<PyReadonlyArray1<f64>>,
        tol: Option<f64>,
        max_iter: Option<usize>,
        fixed: Option<Vec<(usize, f64)>>,
        omitted: Option<Vec<usize>>,
        stable: bool,
        threads: Option<usize>,
    ) -> PyResult<Fit> {
        let method = match method {
            "irls" => Method::Irls,
            "gd" => Method::GradientDescent,
            "firth" => Method::Firth,
            _ => return Err(data_error(format!("there is no method '{method}'"))),
        };
        let defaults = Options::for_method(method);
        let options = Options {
            method,
            start: start.map(|start| start.as_array().to_vec()),
            fixed: fixed.unwrap_or_default(),
            omitted: omitted.unwrap_or_default(),
            tolerance: tol.unwrap_or(defaults.tolerance),
            max_iterations: max_iter.unwrap_or(defaults.max_iterations),
            stable,
        };
        check_size(self.layout(), self.family).map_err(to_python)?;
        self.solve(py, threads, |problem| problem.fit(&options)).map(Fit)
    }

    /// The null deviance, the log likelihood at a deviance of 0, the number of rows that count,
    /// and that number with their frequencies.
    fn baseline(&self, py: Python<'_>) -> PyResult<(f64, f64, usize, f64)> {
        self.solve(py, None, |problem| {
            let (null_deviance, totals) = (problem.null_deviance()?, problem.totals());
            Ok((null_deviance, problem.log_likelihood(0.0), totals.rows, totals.frequency))
        })
    }

    fn deviance_at(&self, py: Python<'_>, coefficients: PyReadonlyArray1<f64>) -> PyResult<f64> {
        let coefficients = coefficients.as_array().to_vec();
        self.solve(py, None, |problem| problem.deviance_at(coefficients))
    }

    fn recheck(&self, py: Python<'_>, fit: &Fit) -> PyResult<(f64, f64)> {
        self.solve(py, None, |problem| problem.recheck(&fit.0))
    }

    fn descend<'py>(
        &self,
        py: Python<'py>,
        start: Vec<f64>,
        rate: f64,
        steps: usize,
        standardize: bool,
    ) -> PyResult<(Vector<'py>, Vector<'py>)> {
        let descent =
            self.solve(py, None, |problem| problem.descend(start, rate, steps, standardize))?;
        Ok((descent.coefficients.into_pyarray(py), descent.costs.into_pyarray(py)))
    }

    /// What aliases each of a fit's aliased columns.
    fn relations(&self, py: Python<'_>, fit: &Fit) -> PyResult<Vec<RelationFields>> {
        let found = self.solve(py, None, |problem| problem.relations(&fit.0))?;
        Ok(found.into_iter().map(|r| (r.columns, r.weights, r.share, r.slack)).collect())
    }
}
