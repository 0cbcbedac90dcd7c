//! Vector kernels and factorisations.

pub(crate) mod cholesky;
pub mod simd;
pub(crate) mod triangle;
