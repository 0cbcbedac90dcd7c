//! Threads and memory.

pub mod pool;
