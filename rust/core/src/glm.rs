//! Fitting a matrix from Rust.

use std::fs;
use std::path::Path;

use ndarray::{Array1, Array2, ArrayView2};
use serde_json::json;

use crate::data::design::Design;
use crate::family::link::Link;
use crate::fit::{Method, Options, Problem};
use crate::model::file::{FORMAT_VERSION, Model};
use crate::model::score::Relation;
use crate::pass::{Observations, Rows};
use crate::runtime::pool::Workers;
use crate::{Error, Result};

/// The settings of a binomial regression. By default it is a logit with an intercept.
///
/// ```
/// use fastlogit::{Glm, Link};
///
/// let dose = ndarray::array![[1.0], [2.0], [3.0]];
/// let (responded, treated) = ([0.1, 0.35, 0.6], [20.0; 3]);
/// let fit = Glm::new().link(Link::Probit).trials(&treated).fit(dose.view(), &responded)?;
/// assert!(fit.coefficients()[1] > 2.0 * fit.standard_errors()[1]);
/// # Ok::<(), fastlogit::Error>(())
/// ```
#[derive(Debug, Clone, Default)]
pub struct Glm<'a> {
    link: Link,
    omits_intercept: bool,
    firth: bool,
    weights: Option<&'a [f64]>,
    weights_are_trials: bool,
    names: Option<&'a [&'a str]>,
    max_iter: Option<usize>,
    threads: Option<usize>,
}

impl<'a> Glm<'a> {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// The link: logit, probit or complementary log-log.
    pub fn link(self, link: Link) -> Self {
        Self { link, ..self }
    }

    /// Whether to add an intercept, which is then the first coefficient.
    pub fn intercept(self, intercept: bool) -> Self {
        Self { omits_intercept: !intercept, ..self }
    }

    /// Whether to add Firth's penalty, which reduces bias and is finite under separation.
    pub fn firth(self, firth: bool) -> Self {
        Self { firth, ..self }
    }

    /// How many times each row was observed. A row of weight 0 is left out.
    pub fn weights(self, frequencies: &'a [f64]) -> Self {
        Self { weights: Some(frequencies), weights_are_trials: false, ..self }
    }

    /// Each row's number of trials, in place of weights. The response is then the share of events.
    pub fn trials(self, trials: &'a [f64]) -> Self {
        Self { weights: Some(trials), weights_are_trials: true, ..self }
    }

    /// The columns' names, by which the model reads records. By default `x1`, `x2` and so on.
    pub fn names(self, names: &'a [&'a str]) -> Self {
        Self { names: Some(names), ..self }
    }

    /// The most Newton steps to take. By default 200.
    pub fn max_iter(self, steps: usize) -> Self {
        Self { max_iter: Some(steps), ..self }
    }

    /// The most threads to use. The result is the same for any number.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Fits the rows of `x`, in any memory order, to a response of 0 and 1.
    ///
    /// Separation, whether complete or not, is [`Error::Separation`].
    pub fn fit(&self, x: ArrayView2<'_, f64>, y: &[f64]) -> Result<Fit> {
        self.check(x.ncols(), y)?;
        let mut design = Design::new(x.nrows(), !self.omits_intercept);
        design.push_matrix(x)?;
        let trials = self.weights.filter(|_| self.weights_are_trials);
        let rows = Observations { weights: self.weights, trials, ..Observations::new(&design, y) };
        let workers = Workers::new(self.threads);
        let mut problem = Problem::new(Rows::in_memory(rows, &workers)?, self.link)?;
        let mut options =
            Options::for_method(if self.firth { Method::Firth } else { Method::Irls });
        options.max_iterations = self.max_iter.unwrap_or(options.max_iterations);
        let fit = problem.fit(&options)?;
        if let Some(separation) = fit.separation {
            let influence = separation.direction.iter().map(|step| step.abs()).collect();
            return Err(Error::Separation { influence });
        }
        let null_deviance = if self.firth && !self.omits_intercept {
            problem.fit(&Options { omitted: (1..design.width()).collect(), ..options })?.deviance
        } else {
            problem.null_deviance()?
        };
        Ok(Fit {
            root: fit.covariance_root()?,
            relations: if fit.aliased.is_empty() { vec![] } else { problem.relations(&fit)? },
            log_likelihood: problem.log_likelihood(fit.deviance),
            deviance: fit.deviance,
            null_deviance,
            rows: problem.totals().rows,
            sample_size: problem.totals().frequency,
            iterations: fit.iterations,
            coefficients: fit.coefficients,
            description: self.description(x.ncols()),
        })
    }

    fn check(&self, columns: usize, y: &[f64]) -> Result<()> {
        let names = self.names.map(|names| names.iter().collect::<std::collections::HashSet<_>>());
        let fault = if names.is_some_and(|distinct| distinct.len() != columns) {
            "each column needs a name of its own"
        } else if !self.weights_are_trials && y.iter().any(|&y| y != 0.0 && y != 1.0) {
            "the response must be 0 or 1, unless the trials of its shares are given"
        } else if !self.weights_are_trials && self.weights.is_some_and(has_fractions) {
            "weights are frequencies, and must be whole numbers"
        } else {
            return Ok(());
        };
        Err(Error::Data(fault.into()))
    }

    /// The parts of the model file that the settings decide.
    fn description(&self, width: usize) -> serde_json::Value {
        let has_frequencies = self.weights.is_some() && !self.weights_are_trials;
        json!({
            "format": "fastlogit",
            "version": FORMAT_VERSION,
            "written_by": env!("CARGO_PKG_VERSION"),
            "formula": null,
            "response": {
                "name": "y", "classes": [0, 1], "grouped": self.weights_are_trials,
                "exprs": [{"column": "y"}], "values": [[0.0], [1.0]], "trials_column": null,
                "distribution": "binomial",
            },
            "settings": {
                "link": self.link, "firth": self.firth, "labelled": self.names.is_some(),
                "weight_type": has_frequencies.then_some("frequency"),
            },
            "columns": {
                "matrix": {"width": width, "intercept": !self.omits_intercept, "labels": self.names},
            },
            "diverging": [],
            "direction": null,
        })
    }
}

fn has_fractions(values: &[f64]) -> bool {
    values.iter().any(|value| value.fract() != 0.0)
}

/// A fitted binomial regression.
#[derive(Debug, Clone)]
pub struct Fit {
    /// The residual deviance: −2 times the log likelihood, relative to the saturated model.
    pub deviance: f64,
    /// The deviance of the model with only the intercept.
    pub null_deviance: f64,
    /// The log likelihood at the estimate, without any penalty.
    pub log_likelihood: f64,
    /// The number of Newton steps on the whole data.
    pub iterations: usize,
    coefficients: Vec<f64>,
    root: Array2<f64>,
    relations: Vec<Relation>,
    rows: usize,
    sample_size: f64,
    description: serde_json::Value,
}

impl Fit {
    /// The intercept first, if there is one. A column that earlier ones determine has NaN.
    pub fn coefficients(&self) -> Array1<f64> {
        self.without_aliased(self.coefficients.iter().copied())
    }

    /// The coefficients' standard errors.
    pub fn standard_errors(&self) -> Array1<f64> {
        self.without_aliased(self.root.rows().into_iter().map(|row| row.dot(&row).sqrt()))
    }

    /// The coefficients' covariance.
    pub fn covariance(&self) -> Array2<f64> {
        let known = self.without_aliased(self.coefficients.iter().map(|_| 1.0));
        self.root.dot(&self.root.t()) * &known * known.insert_axis(ndarray::Axis(1))
    }

    /// The model, ready to score.
    pub fn model(&self) -> Result<Model> {
        Model::from_json(&self.to_json())
    }

    /// Writes the file that [`Model::from_json`] and Python's `fastlogit.load` read.
    pub fn save(&self, path: impl AsRef<Path>) -> std::io::Result<()> {
        fs::write(path, self.to_json())
    }

    /// The text of that file.
    pub fn to_json(&self) -> String {
        let mut file = self.description.clone();
        file["statistics"] = json!({
            "deviance": self.deviance, "null_deviance": self.null_deviance,
            "log_likelihood": self.log_likelihood, "rows": self.rows,
            "sample_size": self.sample_size, "missing": 0, "iterations": self.iterations,
            "rank": self.coefficients.len() - self.relations.len(),
        });
        file["coefficients"] = json!(self.coefficients);
        file["aliased"] = json!(self.relations);
        file["covariance_root"] = self.root.rows().into_iter().map(|row| row.to_vec()).collect();
        file.to_string()
    }

    fn without_aliased(&self, values: impl Iterator<Item = f64>) -> Array1<f64> {
        let mut values: Array1<f64> = values.collect();
        for &column in self.relations.iter().filter_map(|relation| relation.columns.last()) {
            values[column] = f64::NAN;
        }
        values
    }
}
