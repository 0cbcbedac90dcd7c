//! Logistic regression with R's answers.
//!
//! [`Glm`] fits an `ndarray`. Its [`Fit`] has the coefficients and their standard errors, and saves
//! the file that Python's `fastlogit.load` opens. [`Model`] reads such a file from either language,
//! and its [`Scorer`] predicts for records and for Arrow columns.
//!
//! ```
//! use fastlogit::{Glm, Unseen};
//!
//! // One event in four where x is 0, and three in four where it is 1.
//! let x = ndarray::array![[0.0], [0.0], [0.0], [0.0], [1.0], [1.0], [1.0], [1.0]];
//! let y = [1.0, 0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 0.0];
//! let fit = Glm::new().names(&["x"]).fit(x.view(), &y)?;
//! assert!((fit.coefficients()[1] - 9f64.ln()).abs() < 1e-6);
//!
//! let scorer = fit.model()?.scorer(Unseen::Raise)?;
//! assert!((scorer.score(&[("x", 1.0.into())])? - 0.75).abs() < 1e-6);
//! # Ok::<(), fastlogit::Error>(())
//! ```

// Much of the crate serves only the Python package. Its builds check for dead code.
#![cfg_attr(not(feature = "internals"), allow(dead_code, unused_imports))]

mod data;
mod error;
mod family;
mod fit;
mod glm;
mod infer;
mod linalg;
mod metrics;
pub mod model;
mod pass;
mod runtime;

pub use data::plan::Unseen;
pub use data::table::Value;
pub use error::{Error, Result};
pub use family::link::Link;
pub use glm::{Fit, Glm};
use linalg::simd::vectorized;
pub use model::{Model, Scorer};

/// The raw columns that a model reads, and what it does with a level that it has not seen.
pub mod plan {
    pub use crate::data::plan::{Input, Kind, Unseen};
}

/// Arrow columns, for [`Scorer::score_table`].
pub mod table {
    pub use crate::data::table::{Column, Table, Value};
}

/// What the Python bindings use. Any release may change it.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    macro_rules! expose {
        ($($name:ident = $($path:ident)::+),*) => {$(
            pub mod $name { pub use crate::$($path)::+::*; }
        )*};
    }
    expose!(data = data, family = family, fit = fit, infer = infer, linalg = linalg);
    expose!(metrics = metrics, pass = pass, runtime = runtime);
    expose!(file = model::file, score = model::score);
}
