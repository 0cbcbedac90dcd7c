//! Threads and memory.

pub mod chunks;
pub mod memory;
pub mod pool;
mod trace;
