use pyo3::prelude::*;

use crate::table::Fetched;

/// A checksum of these columns that adds up over chunks, modulo 2^64.
#[pyfunction]
pub fn fingerprint(table: &Bound<'_, PyAny>, names: Vec<String>) -> PyResult<u64> {
    let fetched = Fetched::new(table, names.iter().map(String::as_str).collect(), &None)?;
    fetched.with(table.py(), fastlogit::internals::data::fingerprint::fingerprint)
}
