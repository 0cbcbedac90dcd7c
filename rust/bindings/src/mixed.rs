//! The marginal likelihood of a model with random effects.

use fastlogit::internals::fit::mixed::{self, Grouping, Node, Pattern};
use fastlogit::internals::runtime::pool::Workers;
use numpy::{IntoPyArray, PyArray3, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::arrays::{Matrix, Vector};
use crate::error::detached;
use crate::fit::Fit;
use crate::rows::Rows;

/// The codes, the number of levels and the columns.
type GroupingArrays<'py> = (PyReadonlyArray1<'py, u32>, usize, Vec<PyReadonlyArray1<'py, f64>>);

/// It remembers its last modes, so each fit has its own.
#[pyclass(module = "fastlogit._core")]
pub struct Marginal {
    inner: mixed::Marginal,
    nodes: Vec<Node>,
    workers: Workers,
}

#[pymethods]
impl Marginal {
    #[new]
    fn new(
        py: Python<'_>,
        rows: &Rows,
        fit: &Fit,
        groupings: Vec<GroupingArrays>,
        free: Vec<(usize, usize)>,
        held: Vec<(usize, usize, f64)>,
        threads: Option<usize>,
    ) -> PyResult<Self> {
        let groupings = groupings.iter().map(|(codes, levels, columns)| {
            let columns =
                columns.iter().map(|column| column.as_slice()).collect::<Result<_, _>>()?;
            Ok(Grouping { codes: codes.as_slice()?, levels: *levels, columns })
        });
        let groupings = groupings.collect::<PyResult<Vec<_>>>()?;
        let inner = rows.solve(py, threads, |problem| {
            mixed::Marginal::new(problem, &fit.0, &groupings, Pattern { free, held })
        })?;
        Ok(Self { inner, nodes: vec![], workers: Workers::new(threads) })
    }

    /// Sets the quadrature's positions and log weights. At first it is Laplace's approximation.
    fn use_nodes(&mut self, nodes: Vec<(f64, f64)>) {
        let node = |(position, log_weight)| Node { position, log_weight };
        self.nodes = nodes.into_iter().map(node).collect();
    }

    fn evaluate<'py>(&mut self, py: Python<'py>, at: Vec<f64>) -> PyResult<(f64, Vector<'py>)> {
        let (deviance, gradient) =
            detached(py, || self.inner.evaluate(&at, &self.nodes, &self.workers))?;
        Ok((deviance, gradient.into_pyarray(py)))
    }

    fn gradients_around<'py>(
        &mut self,
        py: Python<'py>,
        at: Vec<f64>,
        steps: PyReadonlyArray2<f64>,
    ) -> PyResult<(Vec<f64>, Matrix<'py>)> {
        let steps = steps.as_array();
        let work = || self.inner.gradients_around(&at, steps, &self.nodes, &self.workers);
        let (values, gradients) = detached(py, work)?;
        Ok((values, gradients.into_pyarray(py)))
    }

    fn average_information<'py>(&mut self, py: Python<'py>, at: Vec<f64>) -> PyResult<Matrix<'py>> {
        Ok(detached(py, || self.inner.average_information(&at, &self.workers))?.into_pyarray(py))
    }

    fn climb<'py>(
        &mut self,
        py: Python<'py>,
        start: PyReadonlyArray1<f64>,
        root: PyReadonlyArray2<f64>,
        most_steps: usize,
    ) -> PyResult<(Vector<'py>, usize)> {
        let (start, root) = (start.as_array(), root.as_array());
        let work = || self.inner.climb(start, root, &self.nodes, most_steps, &self.workers);
        let (reached, steps) = detached(py, work)?;
        Ok((reached.into_pyarray(py), steps))
    }

    fn effects<'py>(
        &mut self,
        py: Python<'py>,
        at: Vec<f64>,
    ) -> PyResult<Vec<(Matrix<'py>, Bound<'py, PyArray3<f64>>)>> {
        let all = detached(py, || self.inner.effects(&at, &self.workers))?.into_iter();
        Ok(all.map(|(modes, spread)| (modes.into_pyarray(py), spread.into_pyarray(py))).collect())
    }
}
