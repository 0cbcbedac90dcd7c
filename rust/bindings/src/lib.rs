//! The Python module `fastlogit._core`: conversion, and nothing else.

mod arrays;
mod average;
mod borrow;
mod cell;
mod clusters;
mod column;
mod design;
mod diagnostics;
mod error;
mod fingerprint;
mod fit;
mod grouped;
mod link;
mod mixed;
mod penalised;
mod ranking;
mod rows;
mod score;
mod table;

use pyo3::prelude::*;

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    fastlogit::internals::runtime::pool::set_interrupt_check(error::signal_is_pending);
    module.add("MOST_COLUMNS", fastlogit::internals::fit::MOST_COLUMNS)?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<design::Design>()?;
    clusters::register(module)?;
    diagnostics::register(module)?;
    average::register(module)?;
    score::register(module)?;
    table::register(module)?;
    module.add_class::<rows::Rows>()?;
    module.add_class::<fit::Fit>()?;
    module.add_class::<mixed::Marginal>()?;
    module.add_function(wrap_pyfunction!(fingerprint::fingerprint, module)?)?;
    module.add_function(wrap_pyfunction!(link::link_term, module)?)?;
    module.add_function(wrap_pyfunction!(link::simd_level, module)?)?;
    grouped::register(module)?;
    penalised::register(module)?;
    ranking::register(module)?;
    // The module is private: its stub lists its names.
    module.delattr("__all__")
}
