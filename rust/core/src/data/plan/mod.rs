//! The plan: plain data that says how raw columns become a model's columns, and its evaluator.

mod binning;
mod compiled;
mod design;
pub(crate) mod fault;
mod json;
mod learn;
pub(crate) mod program;
pub(crate) mod scan;
mod schema;
pub(crate) mod step;
mod terms;

pub use binning::{BinRules, Cells, best_cuts};
pub(crate) use compiled::Strand;
pub use compiled::{CompiledPlan, Unseen};
pub use fault::in_row;
pub use json::from_json;
pub use learn::Distinct;
pub use schema::*;
