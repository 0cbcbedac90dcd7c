//! One linear predictor, as a sum over a plan's registers.

use crate::data::plan::CompiledPlan;
use crate::data::plan::step::Register;
use crate::data::table::pick;

#[derive(Debug, Clone)]
pub(super) struct Equation {
    pub intercept: f64,
    /// One for each strand, then the offset's.
    pub summands: Vec<Summand>,
}

impl Equation {
    pub fn new(plan: &CompiledPlan, coefficients: &[f64]) -> Self {
        let summands = plan.strands.iter().filter_map(|strand| {
            let by_cell =
                [0.0].into_iter().chain(strand.columns.iter().map(|&at| coefficients[at]));
            match (strand.cell, strand.multiplier) {
                (Some(cell), None) => Some(Summand::Effects(cell, by_cell.collect())),
                (Some(cell), Some(multiplier)) => {
                    Some(Summand::Slopes { cell, multiplier, slopes: by_cell.collect() })
                }
                (None, x) => x.map(|x| Summand::Slope(x, coefficients[strand.columns[0]])),
            }
        });
        let offset = plan.offset.map(|offset| Summand::Slope(offset, 1.0));
        let intercept = if plan.intercept { coefficients[0] } else { 0.0 };
        Self { intercept, summands: summands.chain(offset).collect() }
    }

    #[inline(always)]
    pub fn sum<'a>(&self, eta: &mut [f64], read: impl Fn(Register) -> &'a [f64]) {
        eta.fill(self.intercept);
        for summand in &self.summands {
            summand.add_to(eta, &read);
        }
    }
}

/// A strand of the plan with its coefficients.
#[derive(Debug, Clone)]
pub(super) enum Summand {
    Slope(Register, f64),
    /// An effect for each cell.
    Effects(Register, Box<[f64]>),
    Slopes {
        cell: Register,
        multiplier: Register,
        slopes: Box<[f64]>,
    },
}

impl Summand {
    #[inline(always)]
    pub fn add_to<'a>(&self, eta: &mut [f64], read: impl Fn(Register) -> &'a [f64]) {
        match *self {
            Self::Slope(register, slope) => {
                for (eta, x) in eta.iter_mut().zip(read(register)) {
                    *eta += slope * x;
                }
            }
            Self::Effects(cell, ref effects) => {
                let effects = &**effects;
                for (eta, &cell) in eta.iter_mut().zip(read(cell)) {
                    *eta += pick(effects, cell);
                }
            }
            Self::Slopes { cell, multiplier, ref slopes } => {
                let slopes = &**slopes;
                for ((eta, &cell), x) in eta.iter_mut().zip(read(cell)).zip(read(multiplier)) {
                    *eta += pick(slopes, cell) * x;
                }
            }
        }
    }
}
