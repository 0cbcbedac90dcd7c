//! What further passes tell about a fit.

pub mod average;
pub mod clusters;
pub mod residuals;
pub mod robust;
