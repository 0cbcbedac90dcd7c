//! The cone of separating directions, and what it makes of linear functions of the coefficients.

use fastlogit::internals::linalg::cone;
use fastlogit::internals::score::{self, Block, Cone, Direction};
use numpy::{IntoPyArray, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::arrays::Vector;
use crate::error::{data_error, detached};

/// Python's `Separation`, or the bare direction that a scorer pickled by release 0.1.0 holds.
pub struct Separation {
    direction: Vec<f64>,
    cone: Cone,
}

impl Separation {
    pub fn new(given: &Bound<'_, PyAny>) -> PyResult<Self> {
        type Sparse = (Vec<usize>, Vec<f64>);
        let vector = |array: PyReadonlyArray1<f64>| array.as_array().to_vec();
        if let Ok(direction) = given.extract() {
            return Ok(Self { direction: vector(direction), cone: Cone::default() });
        }
        let directions = |all: Vec<Sparse>| {
            all.into_iter().map(|(positions, weights)| Direction { positions, weights }).collect()
        };
        let blocks: Vec<(Vec<Sparse>, Vec<Vec<f64>>)> = given.getattr("blocks")?.extract()?;
        let block = |(axes, constraints)| Block { axes: directions(axes), constraints };
        let cone = Cone {
            rays: directions(given.getattr("rays")?.extract()?),
            blocks: blocks.into_iter().map(block).collect(),
        };
        Ok(Self { direction: vector(given.getattr("direction")?.extract()?), cone })
    }

    pub fn get(&self) -> (&[f64], &Cone) {
        (&self.direction, &self.cone)
    }
}

/// For each row of a CSR matrix: 0 if it has a finite estimate, ±inf, or NaN if undetermined.
#[pyfunction]
fn limits<'py>(
    separation: &Bound<'py, PyAny>,
    starts: PyReadonlyArray1<usize>,
    positions: PyReadonlyArray1<usize>,
    weights: PyReadonlyArray1<f64>,
    are_rows: bool,
) -> PyResult<Vector<'py>> {
    let (py, separation) = (separation.py(), Separation::new(separation)?);
    let (starts, positions, weights) =
        (starts.as_slice()?, positions.as_slice()?, weights.as_slice()?);
    if positions.iter().any(|&position| position >= separation.direction.len()) {
        return Err(data_error("there are more weights than coefficients"));
    }
    let rows = starts.windows(2).map(|ends| (ends[0]..ends[1]).map(|k| (positions[k], weights[k])));
    Ok(detached(py, || score::limits(separation.get(), rows, are_rows))?.into_pyarray(py))
}

/// The positions of the rows that are needed to generate the same cone as all of them.
#[pyfunction]
fn essential_generators(py: Python<'_>, rows: PyReadonlyArray2<f64>) -> PyResult<Vec<usize>> {
    let rows = rows.as_array();
    detached(py, || Ok(cone::essential(&Vec::from_iter(rows.iter().copied()), rows.ncols())))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("RAY_TOLERANCE", score::RAY_TOLERANCE)?;
    module.add_function(wrap_pyfunction!(limits, module)?)?;
    module.add_function(wrap_pyfunction!(essential_generators, module)?)
}
