//! Raw columns, the plan that turns them into a model's columns, and the design that holds those.

pub mod design;
pub mod fingerprint;
pub mod groups;
pub(crate) mod members;
pub mod numbering;
pub mod plan;
pub mod table;
