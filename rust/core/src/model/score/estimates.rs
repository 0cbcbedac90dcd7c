//! What a fit found, as far as predictions need it.

use std::borrow::Cow;

use super::cone::Cone;
use super::head::{Head, LastStep};
use super::support::{Relation, Support};
use crate::data::plan::Unseen;
use crate::family::link::Link;
use crate::{Error, Result};

#[derive(Debug, Clone, Copy, Default)]
pub struct Estimates<'a> {
    /// Each equation's in turn, then any thresholds. All are finite: an aliased column's is 0.
    pub coefficients: &'a [f64],
    /// One for each aliased column of the design.
    pub relations: &'a [Relation],
    /// Under separation, the cone of directions in which the coefficients have no bound, and one
    /// direction inside it.
    pub separation: Option<(&'a [f64], &'a Cone)>,
    pub head: Head,
}

/// Estimates that have been checked, and arranged for scoring.
#[derive(Debug, Clone)]
pub(crate) struct Arranged<'a> {
    /// For each equation, a coefficient for every column of the design.
    pub(super) equations: Vec<Cow<'a, [f64]>>,
    /// The relations and, for a binary model, the separating directions.
    pub(super) support: Option<Support>,
    /// `None` for a binary model.
    pub(super) last_step: Option<LastStep>,
}

impl<'a> Estimates<'a> {
    /// The number of design columns that these are the estimates of.
    pub(super) fn columns(self, intercept: bool) -> usize {
        let slopes = self.coefficients.len().saturating_sub(self.head.thresholds());
        let skipped = usize::from(intercept && !self.head.has_intercept());
        (slopes / self.head.equations() + skipped).max(intercept.into())
    }

    pub(crate) fn arrange(
        self,
        (columns, intercept): (usize, bool),
        link: Link,
        unseen: Unseen,
    ) -> Result<Arranged<'a>> {
        let Self { coefficients, relations, separation, head } = self;
        let skipped = usize::from(intercept && !head.has_intercept());
        let (count, equation_size) = (coefficients.len(), columns - skipped);
        let slopes = equation_size.saturating_mul(head.equations());
        if count.checked_sub(head.thresholds()) != Some(slopes) {
            let message = format!("there are {count} coefficients for {columns} columns");
            return Err(Error::Format(message));
        }
        if !coefficients.iter().all(|x| x.is_finite()) {
            return Err(Error::Format("a coefficient is not finite".into()));
        }
        let thresholds = coefficients[slopes..].to_vec();
        if !thresholds.is_sorted() {
            return Err(Error::Format("the thresholds do not rise".into()));
        }
        let equations = (0..head.equations()).map(|equation| {
            let own = &coefficients[equation * equation_size..][..equation_size];
            if skipped == 0 { own.into() } else { [&[0.0], own].concat().into() }
        });
        let (equations, is_binary) = (equations.collect(), head == Head::Binary);
        let support = Support::new(relations, separation.filter(|_| is_binary), columns, unseen)?;
        if is_binary {
            return Ok(Arranged { equations, support, last_step: None });
        }
        let separation = Support::new(&[], separation, count, unseen)?;
        let last_step = LastStep { head, link, thresholds, equation_size, skipped, separation };
        Ok(Arranged { equations, support, last_step: Some(last_step) })
    }
}
