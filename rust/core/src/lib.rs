//! Logistic regression with R's answers.

pub mod data;
mod error;
pub mod family;
pub mod fit;
mod glm;
pub mod infer;
pub mod linalg;
pub mod metrics;
pub mod model;
pub mod pass;
pub mod runtime;

pub use data::plan::Unseen;
pub use data::table::Value;
pub use error::{Error, Result};
pub use family::link::Link;
pub use glm::{Fit, Glm};
pub use model::file::Model;
pub use model::score::Scorer;
