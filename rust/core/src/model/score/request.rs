//! What is asked of a batch of rows, and where the results go.

use super::interval::{Interval, Uncertainty};
use super::support::{Support, Undetermined};
use crate::data::table::ranges;
use crate::family::link::Link;
use crate::{Error, Result};

/// Where a batch's results go: a place for each row, or one for each row and class.
pub enum Output<'a> {
    Predictions(&'a mut [f64]),
    Intervals(&'a mut [Interval], Uncertainty<'a>),
}

/// What to compute for a batch of rows.
pub struct Request<'a> {
    pub output: Output<'a>,
    /// Whether to stop at the linear predictor, short of the probability.
    pub linear: bool,
    /// Added to each row's linear predictor. NaN is missing.
    pub offset: Option<&'a [f64]>,
}

impl<'a> Request<'a> {
    pub fn probabilities(out: &'a mut [f64]) -> Self {
        Self { output: Output::Predictions(out), linear: false, offset: None }
    }

    /// Splits the request into jobs of `size` rows, each of which gets `width` values.
    pub(super) fn jobs(
        self,
        (rows, columns): (usize, usize),
        width: usize,
        size: usize,
    ) -> Result<Vec<Request<'a>>> {
        let Self { output, linear, offset } = self;
        let (places, outputs): (_, Vec<_>) = match output {
            Output::Predictions(out) => {
                (out.len() / width, out.chunks_mut(size * width).map(Output::Predictions).collect())
            }
            Output::Intervals(out, uncertainty) => {
                uncertainty.check(columns)?;
                (
                    out.len(),
                    out.chunks_mut(size).map(|out| Output::Intervals(out, uncertainty)).collect(),
                )
            }
        };
        if let Some(found) =
            [Some(places), offset.map(<[f64]>::len)].into_iter().flatten().find(|&n| n != rows)
        {
            return Err(Error::Data(format!("there are {found} values for {rows} rows.")));
        }
        let job = |(output, rows)| Request { output, linear, offset: offset.map(|all| &all[rows]) };
        Ok(outputs.into_iter().zip(ranges(0..rows, size)).map(job).collect())
    }

    /// Completes the linear predictors of the rows from `start` on, and says which are unbounded,
    /// if any can be. `entries` lists a row's columns, and `refuse` words a row's fault.
    pub(super) fn complete<E: Iterator<Item = (usize, f64)>>(
        &self,
        start: usize,
        eta: &mut [f64],
        support: Option<&Support>,
        entries: impl Fn(usize) -> E,
        refuse: impl Fn(usize, Undetermined) -> Error,
    ) -> Result<Vec<bool>> {
        if let Some(offset) = self.offset {
            eta.iter_mut().zip(&offset[start..]).for_each(|(eta, offset)| *eta += offset);
        }
        let Some(mut judge) = support.map(Support::judge) else { return Ok(vec![]) };
        let mut is_unbounded = vec![false; eta.len()];
        for (at, (eta, is_unbounded)) in eta.iter_mut().zip(&mut is_unbounded).enumerate() {
            let moved = judge.settle(eta, entries(at)).map_err(|broken| refuse(at, broken))?;
            *is_unbounded = moved != 0.0;
        }
        Ok(is_unbounded)
    }

    /// The places of some rows that each get `width` values.
    pub(super) fn places(&mut self, start: usize, rows: usize, width: usize) -> Result<&mut [f64]> {
        match &mut self.output {
            Output::Predictions(out) => Ok(&mut out[start * width..][..rows * width]),
            Output::Intervals(..) => {
                Err(Error::Data("only a binary model has these intervals".into()))
            }
        }
    }

    /// Stores a binary model's results for those rows.
    pub(super) fn store<E: Iterator<Item = (usize, f64)>>(
        &mut self,
        link: Link,
        start: usize,
        eta: &mut [f64],
        is_unbounded: &[bool],
        entries: impl Fn(usize) -> E,
    ) {
        let rows = start..start + eta.len();
        let link = (!self.linear).then_some(link);
        match &mut self.output {
            Output::Predictions(out) => {
                link.inspect(|link| link.to_probabilities(eta));
                out[rows].copy_from_slice(eta);
            }
            Output::Intervals(out, uncertainty) => {
                uncertainty.fill(link, eta, is_unbounded, entries, &mut out[rows])
            }
        }
    }
}
