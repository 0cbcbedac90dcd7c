//! The core's errors as Python's exceptions.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use fastlogit::Error;
use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError};
use pyo3::import_exception;
use pyo3::prelude::*;

import_exception!(fastlogit.util.errors, ConvergenceError);
import_exception!(fastlogit.util.errors, DataError);
import_exception!(fastlogit.util.errors, FormatError);
import_exception!(fastlogit.util.errors, NotFiniteError);
import_exception!(fastlogit.util.errors, SeparationError);

mod base {
    pyo3::import_exception!(fastlogit.util.errors, Error);
}

thread_local! {
    /// A Python exception on its way through the core, which knows it only as an interruption.
    static PENDING: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

/// Stops the core's work on this thread, to raise `error` when it has returned.
pub fn interrupt_with(error: PyErr) -> Error {
    PENDING.set(Some(error));
    Error::Interrupted
}

pub fn signal_is_pending() -> bool {
    Python::try_attach(|py| py.check_signals().map_err(interrupt_with).is_err()).unwrap_or(false)
}

pub fn to_python(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::Data(_) => DataError::new_err(message),
        Error::Undetermined(_) => {
            DataError::new_err(message + " Pass unseen=\"nan\" to score such rows as missing.")
        }
        Error::Format(_) => FormatError::new_err(message),
        Error::Convergence(_) => ConvergenceError::new_err(message),
        Error::NotFinite => NotFiniteError::new_err(message),
        Error::Separation { influence } => SeparationError::new_err((message, influence)),
        Error::Memory { .. } => PyMemoryError::new_err(message),
        Error::Interrupted => PENDING.take().unwrap_or_else(|| PyKeyboardInterrupt::new_err(())),
    }
}

/// Runs `work` with the GIL released.
///
/// A panic becomes `fastlogit.Error`. PyO3's own exception for one escapes `except Exception`,
/// and so would end a server that should only have failed one request.
pub fn detached<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> fastlogit::Result<T> + Send,
) -> PyResult<T> {
    let outcome = py.detach(|| catch_unwind(AssertUnwindSafe(work))).map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        base::Error::new_err(format!("an internal check failed ({text}). Please report this bug."))
    })?;
    outcome.map_err(to_python)
}

pub fn data_error(message: impl Into<String>) -> PyErr {
    DataError::new_err(message.into())
}
