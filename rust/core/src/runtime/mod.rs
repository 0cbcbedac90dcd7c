//! Threads and memory.

pub mod chunks;
pub mod memory;
pub mod pool;
pub mod scatter;
mod trace;
