//! Logistic regression with R's answers.

pub mod average;
pub mod clusters;
pub mod delimited;
pub mod design;
mod error;
pub mod fingerprint;
pub mod groups;
pub mod link;
pub mod model;
pub mod pass;
pub mod plan;
pub mod pool;
pub mod ranking;
pub mod residuals;
pub mod robust;
pub mod score;
pub mod simd;
pub mod solver;
pub mod table;

pub use error::{Error, Result};
