//! Solvers: from passes over the rows to a fit.

mod curvature;
mod factorisation;
mod firth;
mod gradient;
pub mod grouped;
mod likelihood;
mod limit;
mod line_search;
pub mod mixed;
mod newton;
mod null;
mod objective;
mod path;
mod position;
mod problem;
mod rank;
mod relations;
mod result;
mod separation;
mod shortcut;
mod start;
mod stop;
mod thresholds;

pub use gradient::Descent;
pub use limit::Separation;
pub use path::{ElasticNet, Path, Penalties};
pub use problem::Problem;
pub use result::{Fit, TOO_FEW_DIGITS};

use crate::data::design::Layout;
use crate::family::Family;
use crate::{Error, Result};

/// A Hessian of this many columns takes 800 MB.
pub const MOST_COLUMNS: usize = 10_000;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Method {
    #[default]
    Irls,
    /// Accelerated gradient descent, whose answer Newton's method then checks.
    GradientDescent,
    Firth,
}

#[derive(Debug, Clone)]
pub struct Options {
    pub method: Method,
    pub start: Option<Vec<f64>>,
    /// Positions whose coefficients are held at these values.
    pub fixed: Vec<(usize, f64)>,
    /// Positions that are no part of the model. Only Firth's penalty tells this from fixing them at 0.
    pub omitted: Vec<usize>,
    /// R's bound on the relative change in deviance. The bounds on the error hold whatever it is.
    pub tolerance: f64,
    pub max_iterations: usize,
    /// Orthogonalise every column, not only those that need it.
    pub stable: bool,
}

impl Options {
    pub fn for_method(method: Method) -> Self {
        Self {
            method,
            start: None,
            fixed: vec![],
            omitted: vec![],
            tolerance: 1e-8,
            max_iterations: if method == Method::GradientDescent { 20_000 } else { 200 },
            stable: false,
        }
    }

    /// The `size` coefficients to start from, and whether each is estimated.
    fn start_and_free(&self, size: usize) -> Result<(Vec<f64>, Vec<bool>)> {
        let mut start = self.start.clone().unwrap_or_else(|| vec![0.0; size]);
        let omitted = self.omitted.iter().map(|&position| (position, 0.0));
        let held = self.fixed.iter().copied().chain(omitted);
        if start.len() != size
            || !start.iter().all(|value| value.is_finite())
            || !held.clone().all(|(position, value)| position < size && value.is_finite())
        {
            let message =
                format!("start must hold {size} finite numbers, one for each coefficient");
            return Err(Error::Data(message));
        }
        let mut is_free = vec![true; size];
        for (position, value) in held {
            (start[position], is_free[position]) = (value, false);
        }
        Ok((start, is_free))
    }
}

impl Default for Options {
    fn default() -> Self {
        Self::for_method(Method::Irls)
    }
}

/// Refuses a model whose information would not fit in memory. It reads no rows.
pub fn check_size(layout: &Layout, family: Family) -> Result<()> {
    let size = layout.width().saturating_mul(family.equations());
    if size > MOST_COLUMNS {
        return Err(Error::Data(format!(
            "the model has {size} coefficients, and a fit with standard errors is limited to \
             {MOST_COLUMNS}. Merge rare levels, or fit with a penalty."
        )));
    }
    Ok(())
}

impl Problem<'_> {
    pub fn fit(&mut self, options: &Options) -> Result<Fit> {
        check_size(self.rows.layout(), self.family)?;
        if options.method != Method::Irls && self.family != Family::Binomial {
            return Err(Error::Data("only Newton's method fits more than two classes".into()));
        }
        let at = self.first_position(options)?;
        let (optimum, log_determinant) = match options.method {
            Method::Irls => (likelihood::maximise(self, at, options)?, None),
            Method::Firth => {
                firth::maximise(self, at, options).map(|(optimum, log)| (optimum, Some(log)))?
            }
            Method::GradientDescent => {
                let (start, iterations) = gradient::accelerated(self, at, options)?;
                let check = Options {
                    start: Some(start),
                    max_iterations: Options::default().max_iterations,
                    ..options.clone()
                };
                let optimum = likelihood::maximise(self, self.first_position(&check)?, &check)?;
                (likelihood::Optimum { iterations, ..optimum }, None)
            }
        };
        Fit::new(self, optimum, log_determinant)
    }
}
