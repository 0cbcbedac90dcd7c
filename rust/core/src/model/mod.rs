//! A saved model, and its predictions.

pub mod file;
pub mod score;
