//! Logistic regression with R's answers.

pub mod data;
mod error;
pub mod family;
pub mod fit;
pub mod infer;
pub mod linalg;
pub mod metrics;
pub mod model;
pub mod pass;
pub mod runtime;

pub use error::{Error, Result};
