//! The likelihoods of rows in groups: with absorbed effects, and conditional on each set's cases.

use fastlogit::internals::fit::Options;
use fastlogit::internals::fit::grouped::{
    self, AbsorbedFit, ConditionalFit, Dependence, Factor, Matched,
};
use fastlogit::internals::pass::Observations;
use fastlogit::internals::runtime::memory;
use fastlogit::internals::runtime::pool::Workers;
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, ToPyArray};
use pyo3::prelude::*;

use crate::arrays::{Floats, Matrix, Vector};
use crate::design::Design;
use crate::error::{data_error, detached};
use crate::fit::{SeparationArrays, separation_arrays};
use crate::link::parse_link;

type Mask<'py> = Bound<'py, PyArray1<bool>>;
/// The codes and the number of levels.
type Coded<'py> = (PyReadonlyArray1<'py, u32>, usize);
/// The design, the response, the weights and the offset.
type Seen<'py> = (PyRef<'py, Design>, Floats<'py>, Option<Floats<'py>>, Option<Floats<'py>>);
/// The rows, their sets, and the sets' weights.
type InSets<'py> = (Seen<'py>, Coded<'py>, Option<Floats<'py>>);
/// The start, the tolerance, the most iterations, and the fixed and the omitted positions.
type Steering = (Option<Vec<f64>>, Option<f64>, Option<usize>, Vec<(usize, f64)>, Vec<usize>);

fn slice<'a>(values: &'a Option<Floats>) -> PyResult<Option<&'a [f64]>> {
    Ok(values.as_ref().map(Floats::as_slice).transpose()?)
}

fn observations<'a>((design, y, weights, offset): &'a Seen) -> PyResult<Observations<'a>> {
    let plain = Observations::new(design.get(), y.as_slice()?);
    Ok(Observations { weights: slice(weights)?, offset: slice(offset)?, ..plain })
}

fn factor<'a>((codes, levels): &'a Coded) -> PyResult<Factor<'a>> {
    Ok(Factor { codes: codes.as_slice()?, levels: *levels })
}

fn matched<'a>((seen, sets, weights): &'a InSets) -> PyResult<Matched<'a>> {
    Ok(Matched { seen: observations(seen)?, sets: factor(sets)?, set_weights: slice(weights)? })
}

fn options((start, tolerance, most, fixed, omitted): Steering) -> Options {
    let defaults = Options::default();
    let tolerance = tolerance.unwrap_or(defaults.tolerance);
    let max_iterations = most.unwrap_or(defaults.max_iterations);
    Options { start, fixed, omitted, tolerance, max_iterations, ..defaults }
}

enum Found {
    Absorbed(AbsorbedFit),
    Conditional(ConditionalFit),
}

/// The maximum of either likelihood.
#[pyclass(frozen, module = "fastlogit._core")]
pub struct GroupedFit(Found);

impl GroupedFit {
    fn slopes(&self) -> &grouped::Slopes {
        match &self.0 {
            Found::Absorbed(fit) => &fit.slopes,
            Found::Conditional(fit) => &fit.slopes,
        }
    }

    fn absorbed(&self) -> PyResult<&AbsorbedFit> {
        let Found::Absorbed(fit) = &self.0 else {
            return Err(data_error("no effects are absorbed"));
        };
        Ok(fit)
    }
}

#[pymethods]
impl GroupedFit {
    #[getter]
    fn coefficients<'py>(&self, py: Python<'py>) -> Vector<'py> {
        self.slopes().coefficients.to_pyarray(py)
    }

    #[getter]
    fn aliased(&self) -> Vec<usize> {
        self.slopes().aliased.iter().map(|own| own.column).collect()
    }

    #[getter]
    fn separation<'py>(&self, py: Python<'py>) -> Option<SeparationArrays<'py>> {
        self.slopes().separation.as_ref().map(|found| separation_arrays(py, found))
    }

    #[getter]
    fn deviance(&self) -> f64 {
        self.slopes().deviance
    }

    #[getter]
    fn objective(&self) -> f64 {
        self.deviance()
    }

    #[getter]
    fn iterations(&self) -> usize {
        self.slopes().iterations
    }

    fn covariance_root<'py>(&self, py: Python<'py>) -> Matrix<'py> {
        self.slopes().covariance_root.to_pyarray(py)
    }

    /// Each aliased or diverging position, with the weights of the columns and the effects that
    /// sum to 0 in every row that is not separated.
    fn dependences<'py>(&self, py: Python<'py>) -> Vec<(usize, Vector<'py>)> {
        let pair = |own: &Dependence| (own.column, own.weights.to_pyarray(py));
        self.slopes().aliased.iter().chain(&self.slopes().diverging).map(pair).collect()
    }

    fn effects<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py>> {
        Ok(self.absorbed()?.coefficients[self.slopes().coefficients.len()..].to_pyarray(py))
    }

    /// Of a conditional fit: each set's score, and each row's probability of being a case.
    fn by_set_and_row<'py>(
        &self,
        py: Python<'py>,
        codes: PyReadonlyArray1<u32>,
    ) -> PyResult<(Matrix<'py>, Vector<'py>)> {
        let Found::Conditional(fit) = &self.0 else { return Err(data_error("there are no sets")) };
        let codes = codes.as_slice()?;
        let (scores, probabilities) = detached(py, || fit.by_set_and_row(codes))?;
        Ok((scores.into_pyarray(py), probabilities.into_pyarray(py)))
    }
}

/// A copy of the rows, sorted by the largest of the absorbed factors.
#[pyclass(frozen, module = "fastlogit._core")]
pub struct Absorbed(grouped::Absorbed);

#[pymethods]
impl Absorbed {
    #[new]
    fn new(
        py: Python<'_>,
        seen: Seen,
        factors: Vec<Coded>,
        link: &str,
        threads: Option<usize>,
    ) -> PyResult<Self> {
        let (seen, link) = (observations(&seen)?, parse_link(link)?);
        let factors = factors.iter().map(factor).collect::<PyResult<Vec<_>>>()?;
        detached(py, || grouped::Absorbed::new(seen, &factors, link, &Workers::new(threads)))
            .map(Self)
    }

    fn fit(
        &self,
        py: Python<'_>,
        steering: Steering,
        threads: Option<usize>,
    ) -> PyResult<GroupedFit> {
        let fit = detached(py, || self.0.fit(&options(steering), &Workers::new(threads)))?;
        Ok(GroupedFit(Found::Absorbed(fit)))
    }

    fn kept<'py>(&self, py: Python<'py>) -> PyResult<Mask<'py>> {
        Ok(detached(py, || memory::collect(self.0.kept()))?.into_pyarray(py))
    }

    fn places_of_levels<'py>(&self, py: Python<'py>) -> Vec<Bound<'py, PyArray1<u32>>> {
        self.0.places_of_levels().iter().map(|places| places.to_pyarray(py)).collect()
    }

    fn rank(&self, py: Python<'_>) -> PyResult<usize> {
        detached(py, || self.0.rank())
    }

    fn linear_predictor<'py>(&self, py: Python<'py>, fit: &GroupedFit) -> PyResult<Vector<'py>> {
        let fit = fit.absorbed()?;
        Ok(detached(py, || self.0.linear_predictor(fit))?.into_pyarray(py))
    }

    fn remaining<'py>(&self, py: Python<'py>, fit: &GroupedFit) -> PyResult<(usize, Mask<'py>)> {
        let fit = fit.absorbed()?;
        let (separated, has_rows) = detached(py, || self.0.remaining(fit))?;
        Ok((separated, has_rows.into_pyarray(py)))
    }

    fn null_effects<'py>(
        &self,
        py: Python<'py>,
        fit: &GroupedFit,
        threads: Option<usize>,
    ) -> PyResult<Vector<'py>> {
        let fit = fit.absorbed()?;
        Ok(detached(py, || self.0.null_effects(fit, &Workers::new(threads)))?.into_pyarray(py))
    }

    fn scores<'py>(
        &self,
        py: Python<'py>,
        fit: &GroupedFit,
        clusters: Coded,
    ) -> PyResult<Matrix<'py>> {
        let (fit, Factor { codes, levels }) = (fit.absorbed()?, factor(&clusters)?);
        Ok(detached(py, || self.0.scores(fit, codes, levels))?.into_pyarray(py))
    }
}

/// A copy of the sets that have both outcomes.
#[pyclass(frozen, module = "fastlogit._core")]
pub struct Conditional(grouped::Conditional);

#[pymethods]
impl Conditional {
    #[new]
    fn new(py: Python<'_>, rows: InSets, threads: Option<usize>) -> PyResult<Self> {
        let rows = matched(&rows)?;
        detached(py, || grouped::Conditional::new(rows, &Workers::new(threads))).map(Self)
    }

    fn fit(
        &self,
        py: Python<'_>,
        rows: InSets,
        steering: Steering,
        threads: Option<usize>,
    ) -> PyResult<GroupedFit> {
        let rows = matched(&rows)?;
        let fit = detached(py, || self.0.fit(rows, &options(steering), &Workers::new(threads)))?;
        Ok(GroupedFit(Found::Conditional(fit)))
    }

    fn informative<'py>(&self, py: Python<'py>) -> PyResult<Mask<'py>> {
        Ok(detached(py, || self.0.informative())?.into_pyarray(py))
    }

    fn null_deviance(&self, py: Python<'_>, threads: Option<usize>) -> PyResult<f64> {
        detached(py, || self.0.null_deviance(&Workers::new(threads)))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Absorbed>()?;
    module.add_class::<Conditional>()?;
    module.add_class::<GroupedFit>()
}
