//! The plan: plain data that says how raw columns become a model's columns.

mod schema;

pub use schema::*;
