use fastlogit::internals::family::link::{Link, Term};
use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;
use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};

use crate::arrays::Vector;
use crate::error::data_error;

fn parse<'a, T: Deserialize<'a>>(name: &'a str) -> PyResult<T> {
    T::deserialize(StrDeserializer::<Error>::new(name))
        .map_err(|error| data_error(error.to_string()))
}

pub fn parse_link(name: &str) -> PyResult<Link> {
    parse(name)
}

/// One of the link's functions at each η.
#[pyfunction]
pub fn link_term<'py>(
    py: Python<'py>,
    link: &str,
    term: &str,
    eta: PyReadonlyArray1<f64>,
) -> PyResult<Vector<'py>> {
    let (link, term): (Link, Term) = (parse(link)?, parse(term)?);
    let mut values = eta.as_array().to_vec();
    py.detach(|| link.to_terms(term, &mut values));
    Ok(values.into_pyarray(py))
}

/// The instruction set that the kernels run on.
#[pyfunction]
pub fn simd_level() -> &'static str {
    fastlogit::internals::linalg::simd::Level::current().name()
}
