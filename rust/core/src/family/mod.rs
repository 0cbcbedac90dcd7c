//! Families: what differs between the kinds of model.

pub mod link;
