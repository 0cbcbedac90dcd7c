//! Models in which each group of rows has an intercept of its own, which is no part of the result:
//! it is estimated and absorbed, or conditioned away.
//!
//! Both kinds copy the rows that count into an order that keeps each group together. Positions are
//! those of the design's columns without its intercept.

/// An array of floats by their index. The compiler may decline to inline `array::from_fn`, and a
/// kernel then loses its instruction set.
macro_rules! lanes {
    (|$k:ident| $value:expr) => {
        $crate::fit::grouped::by_lane(
            #[inline(always)]
            |$k: usize| $value,
        )
    };
}

mod absorbed;
mod columns;
mod conditional;
mod gather;

use ndarray::Array2;

pub use absorbed::{Absorbed, AbsorbedFit, Factor};
pub use conditional::{Conditional, ConditionalFit, Matched};

use super::newton::Newton;
use super::objective::Objective;
use super::stop::{Rule, Stop};
use super::{Options, Separation};
use crate::linalg::add_to;
use crate::{Error, Result};

/// What a fit found about the slopes.
#[derive(Debug, Clone)]
pub struct Slopes {
    /// Always finite: 0 for an aliased column, and at the predictions' limit under separation.
    pub coefficients: Vec<f64>,
    /// `R`, with a row for each coefficient, such that the covariance is `R R'`.
    pub covariance_root: Array2<f64>,
    /// The columns that earlier ones and the groups explain.
    pub aliased: Vec<Dependence>,
    /// The columns that they explain once the separated rows are left out.
    pub diverging: Vec<Dependence>,
    pub separation: Option<Separation>,
    pub deviance: f64,
    pub iterations: usize,
}

/// A combination of the columns, and of any absorbed effects, that is 0 in every row.
#[derive(Debug, Clone)]
pub struct Dependence {
    /// The last column in the combination, whose weight is 1.
    pub column: usize,
    /// For each column, and then for each level.
    pub weights: Vec<f64>,
}

#[inline(always)]
fn by_lane<const N: usize>(value: impl Fn(usize) -> f64) -> [f64; N] {
    let (mut lanes, mut k) = ([0.0; N], 0);
    while k < N {
        lanes[k] = value(k);
        k += 1;
    }
    lanes
}

/// The starting slopes, and the columns that are free.
fn start_of(options: &Options, width: usize) -> Result<(Vec<f64>, Vec<usize>)> {
    let (start, is_free) = options.start_and_free(width)?;
    Ok((start, (0..width).filter(|&column| is_free[column]).collect()))
}

fn stop_for(options: &Options, row_weight: f64) -> Stop {
    let rule = Rule::LookAhead { information_is_cheap: true };
    Stop::new(rule, options.tolerance, row_weight, options.max_iterations)
}

/// The coefficients at the maximum, where the objective has yet to be evaluated, and the number
/// of steps to it.
fn maximise(
    objective: &mut impl Objective,
    start: Vec<f64>,
    stop: Stop,
) -> Result<(Vec<f64>, usize)> {
    let Newton { mut point, curvature, iterations, .. } =
        Newton::start(objective, start, stop)?.maximise(objective)?;
    add_to(&mut point.coefficients, &curvature.solve(&point.gradient)?);
    Ok((point.coefficients, iterations + 1))
}

/// What an objective fails with when its steps look like those of a separation.
fn suspicion() -> Error {
    Error::Convergence("the steps do not shrink".into())
}
