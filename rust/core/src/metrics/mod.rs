//! How well scores predict.

pub mod ranking;
