//! A saved model, and its predictions.

pub(crate) mod file;
pub(crate) mod score;

pub use file::Model;
pub use score::Scorer;
