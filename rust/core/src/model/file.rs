//! A model as Python saves it, ready to score.
//!
//! ```
//! use fastlogit::{Model, Unseen};
//!
//! let json = r#"{
//!     "format": "fastlogit", "version": 1, "settings": {"link": "logit"},
//!     "coefficients": [-1.0, 0.5],
//!     "columns": {"matrix": {"width": 1, "intercept": true, "labels": ["dose"]}}
//! }"#;
//! let scorer = Model::from_json(json)?.scorer(Unseen::Raise)?;
//! assert_eq!(scorer.score(&[("dose", 2.0.into())])?, 0.5);
//! # Ok::<(), fastlogit::Error>(())
//! ```

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::data::plan::{CompiledPlan, Plan, Unseen, from_json};
use crate::family::link::Link;
use crate::model::score::{Cone, Estimates, Head, Relation, Scorer};
use crate::{Error, Result};

/// The newest version of the file format, and the one that is written.
pub const FORMAT_VERSION: u64 = 2;

/// A fitted model, read from the JSON that Python's `save` or [`crate::Fit::save`] writes.
#[derive(Debug, Clone)]
pub struct Model {
    file: File,
    head: Head,
}

/// Every key is listed, so that a model with a part that this release lacks is never scored
/// without it. Those that prediction does not need are skipped.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "the skipped keys are never read")]
struct File {
    columns: Columns,
    coefficients: Vec<f64>,
    #[serde(default)]
    aliased: Vec<Relation>,
    direction: Option<Vec<f64>>,
    cone: Option<Cone>,
    settings: Settings,
    response: Option<Response>,
    groups: Skipped,
    sets: Skipped,
    format: Skipped,
    version: Skipped,
    written_by: Skipped,
    formula: Skipped,
    statistics: Skipped,
    diverging: Skipped,
    at_bound: Skipped,
    covariance_root: Skipped,
    level_root: Skipped,
    threshold_root: Skipped,
}

type Skipped = Option<IgnoredAny>;

#[derive(Debug, Clone, Deserialize)]
struct Response {
    /// Version 1 has two, under other keys.
    classes: Option<Vec<IgnoredAny>>,
}

#[derive(Deserialize)]
struct Header {
    format: Option<serde_json::Value>,
    version: Option<serde_json::Value>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum Columns {
    Plan(Plan),
    Matrix { width: usize, intercept: bool, labels: Option<Vec<String>> },
}

#[derive(Debug, Clone, Deserialize)]
struct Settings {
    link: Link,
    #[serde(default)]
    external_offset: bool,
    family: Option<String>,
    #[serde(default)]
    penalty: f64,
}

impl Model {
    /// The error says whether the text is cut short, damaged, no model, or of a newer format.
    pub fn from_json(text: &str) -> Result<Self> {
        check_header(text)?;
        let file: File = from_json(text).map_err(damaged)?;
        let classes = file.response.as_ref().and_then(|response| response.classes.as_ref());
        let family = file.settings.family.as_deref().unwrap_or("binomial");
        let head = Head::of(family, classes.map_or(2, Vec::len), file.settings.penalty != 0.0);
        let model = Self { file, head: head.map_err(damaged)? };
        let design = match &model.file.columns {
            Columns::Plan(plan) => {
                (CompiledPlan::new(plan, Unseen::Raise).map_err(damaged)?.columns(), plan.intercept)
            }
            Columns::Matrix { width, labels: Some(labels), .. } if labels.len() != *width => {
                return Err(damaged(format!(
                    "there are {} labels for {width} columns",
                    labels.len()
                )));
            }
            &Columns::Matrix { width, intercept, .. } => {
                (width.saturating_add(intercept.into()), intercept)
            }
        };
        model.estimates().arrange(design, model.link(), Unseen::Raise).map_err(damaged)?;
        Ok(model)
    }

    /// In the order of Python's `coef`. All are finite: an aliased column's is 0.
    pub fn coefficients(&self) -> &[f64] {
        &self.file.coefficients
    }

    fn estimates(&self) -> Estimates<'_> {
        static ONE_RAY: Cone = Cone { rays: vec![], blocks: vec![] };
        let cone = self.file.cone.as_ref().unwrap_or(&ONE_RAY);
        let separation = self.file.direction.as_deref().map(|direction| (direction, cone));
        // In a matched set, no row is undetermined or at a limit by itself.
        let is_alone = self.file.sets.is_none();
        Estimates {
            coefficients: &self.file.coefficients,
            relations: if is_alone { &self.file.aliased } else { &[] },
            separation: separation.filter(|_| is_alone),
            head: self.head,
        }
    }

    /// The link between the linear predictor and the probability.
    pub fn link(&self) -> Link {
        self.file.settings.link
    }

    /// The columns of a matrix that had no labels are called `x1`, `x2` and so on.
    pub fn scorer(&self, unseen: Unseen) -> Result<Scorer> {
        if self.file.settings.external_offset {
            let advice = "Fit it again with the offset as a column.";
            return Err(Error::Data(format!(
                "the model's offset was an array, which records lack. {advice}"
            )));
        }
        if self.file.groups.is_some() {
            return Err(Error::Data(
                "this crate cannot score a model with the effects of groups".into(),
            ));
        }
        let plan = match &self.file.columns {
            Columns::Plan(plan) => plan,
            Columns::Matrix { width, intercept, labels } => {
                let numbered = || (1..=*width).map(|j| format!("x{j}")).collect();
                &Plan::for_matrix(labels.clone().unwrap_or_else(numbered), *intercept)
            }
        };
        Scorer::new(plan, self.estimates(), self.file.settings.link, unseen)
    }
}

fn check_header(text: &str) -> Result<()> {
    let foreign =
        || "this is not a fastlogit model file. It must be one that a fitted model saved.";
    let ends_inside_a_number =
        || from_json::<Header>(&format!("{text}0")).is_err_and(|error| error.is_eof());
    let message = match from_json::<Header>(text) {
        Err(error) if error.is_eof() || ends_inside_a_number() => {
            "the model file is cut short. Copy or save it again.".into()
        }
        Err(error) if text.trim_start().starts_with('{') => return Err(damaged(error)),
        Ok(Header { format: Some(format), version }) if format == "fastlogit" => {
            match version.and_then(|version| version.as_u64()) {
                Some(1..=FORMAT_VERSION) => return Ok(()),
                None | Some(0) => return Err(damaged("it has no valid version")),
                Some(newer) => format!(
                    "the model file is of a newer format (version {newer}) than this release \
                     reads ({FORMAT_VERSION}). Upgrade fastlogit."
                ),
            }
        }
        _ => foreign().into(),
    };
    Err(Error::Format(message))
}

/// The error for a file that is whole, but makes no sense.
pub fn damaged(why: impl std::fmt::Display) -> Error {
    Error::Format(format!("the model file is damaged: {why}. Restore it, or save the model again."))
}
