//! Passes: folds over the rows whose sums merge.
//!
//! Solvers see the data only through passes, so they serve rows in memory and rows elsewhere alike.

mod basis;
mod cross_table;
mod equations;
mod extents;
mod factorise;
mod gram;
mod hessian;
mod inverse;
mod likelihood;
mod margins;
mod moments;
mod movement;
mod observations;
mod products;
mod reader;
mod remote;
mod response;
mod sandwich;
mod survey;
mod tile;
mod uncertain;

pub(crate) use basis::{Basis, Separator};
pub(crate) use extents::Extents;
pub(crate) use factorise::ByColumn;
pub(crate) use gram::Gram;
pub(crate) use hessian::{Hessian, InformationProducts, Thresholds};
pub(crate) use inverse::Inverse;
pub(crate) use likelihood::{Likelihood, NullLikelihood, Remainder};
pub(crate) use margins::{Constraints, LIMIT_MARGIN, MarginProducts, Margins, ROUNDING};
pub(crate) use moments::{ColumnMoments, CrossProducts};
pub(crate) use movement::Movement;
pub use observations::Observations;
pub(crate) use products::{
    Evaluation, HessianProduct, Losses, Moments, Second, Spreads, gather, gather_moments, pairs,
    spread,
};
pub(crate) use reader::Reading;
pub use remote::{Transport, serve};
pub use sandwich::Sandwich;
pub(crate) use sandwich::{BiasAdjustment, Meat, hat_values};
pub(crate) use survey::Survey;
pub use survey::Totals;
pub(crate) use tile::{Scratch, Tile};
pub(crate) use uncertain::UncertainRows;

pub(crate) use crate::family::binomial::{Information, weigh_rows};

use crate::data::design::Layout;
use crate::runtime::pool::Workers;
use crate::{Error, Result};
pub(crate) use observations::Memory;

pub(crate) trait Pass: Sync {
    const READS_DESIGN: bool = true;
    type Sum: Send;

    fn zero(&self, basis: &Basis) -> Self::Sum;
    fn add(&self, tile: &Tile, scratch: &mut Scratch, sum: &mut Self::Sum);
    /// `later` is the sum of rows that come after those of `sum`.
    fn merge(sum: &mut Self::Sum, later: Self::Sum);

    /// Whether a row takes as long as it does for a [`Gram`], which decides how finely they are split.
    fn is_quadratic(&self) -> bool {
        false
    }

    /// About how many numbers the sum holds.
    fn size(&self, basis: &Basis) -> usize {
        if self.is_quadratic() {
            Hessian::size(basis)
        } else {
            basis.family.flat_len(basis.slots())
        }
    }

    /// Whether a quadratic pass's [`Pass::hessian`] can be shared among tasks on the same rows.
    const HAS_PARTS: bool = false;

    fn hessian(_: &mut Self::Sum) -> Option<&mut Hessian> {
        None
    }
}

/// The rows of a fit, wherever they are.
pub struct Rows<'a>(Place<'a>);

enum Place<'a> {
    Memory(Memory<'a>),
    Remote(&'a Layout, &'a dyn Transport, Option<Memory<'a>>),
}

impl<'a> Rows<'a> {
    pub fn in_memory(observations: Observations<'a>, workers: &'a Workers) -> Result<Self> {
        Ok(Self(Place::Memory(Memory::new(observations, workers)?)))
    }

    /// Rows in parts that all have this layout. A sample of them in memory, weighted to stand for
    /// all, saves a pass.
    pub fn remote(layout: &'a Layout, transport: &'a dyn Transport, sample: Option<Self>) -> Self {
        let sample = sample.and_then(|sample| sample.memory().map(|memory| memory.thinned(1)));
        let is_alike = |sample: &Memory| sample.observations.design.layout() == layout;
        Self(Place::Remote(layout, transport, sample.filter(is_alike)))
    }

    pub fn layout(&self) -> &'a Layout {
        match &self.0 {
            Place::Memory(memory) => memory.observations.design.layout(),
            Place::Remote(layout, ..) => layout,
        }
    }

    pub(crate) fn fold<P: remote::Remote>(&mut self, basis: &Basis, pass: &P) -> Result<P::Sum> {
        match &mut self.0 {
            Place::Memory(memory) => memory.fold(basis, pass),
            Place::Remote(_, transport, _) => remote::fold(*transport, basis, pass),
        }
    }

    /// For a pass that rows elsewhere cannot answer.
    pub(crate) fn fold_in_memory<P: Pass>(&mut self, basis: &Basis, pass: &P) -> Result<P::Sum> {
        match &mut self.0 {
            Place::Memory(memory) => memory.fold(basis, pass),
            Place::Remote(..) => Err(Error::Data("this needs the rows in memory".into())),
        }
    }

    pub(crate) fn memory(&self) -> Option<&Memory<'a>> {
        match &self.0 {
            Place::Memory(memory) => Some(memory),
            Place::Remote(..) => None,
        }
    }

    /// The cap on threads for the solver's own work.
    pub(crate) fn threads(&self) -> Option<usize> {
        self.memory().map_or(Some(1), |memory| memory.workers.cap())
    }

    /// About one row in `stride` or, of rows that are elsewhere, whatever sample is at hand.
    pub(crate) fn thinned(&self, stride: usize) -> Option<Self> {
        let memory = match &self.0 {
            Place::Memory(memory) => memory.thinned(stride),
            Place::Remote(.., sample) => sample.as_ref()?.thinned(1),
        };
        Some(Self(Place::Memory(memory)))
    }

    /// [`Rows::hessian_cost`] with the Hessian's factorisation, whose largest factor is nearly free.
    pub(crate) fn information_cost(&self, basis: &Basis) -> f64 {
        let Some(memory) = self.memory() else { return 1.0 };
        let levels = self.layout().largest_factor().len() as f64;
        let lead = if basis.family.equations() == 1 { levels } else { 0.0 };
        let rest = (basis.family.equations() * basis.width()) as f64 - lead;
        let pass = memory.observations.design.rows() as f64 * memory.cycles_per_row(basis, false);
        self.hessian_cost(basis) + rest * rest * (rest + 3.0 * lead) / 50.0 / pass
    }

    /// How many passes without a Hessian take as long as one with it.
    pub(crate) fn hessian_cost(&self, basis: &Basis) -> f64 {
        self.memory().map_or(1.0, |memory| {
            memory.cycles_per_row(basis, true) / memory.cycles_per_row(basis, false)
        })
    }
}
