//! A point in the space of coefficients, with the basis and the constraints that it is held in.

use super::{Options, Problem};
use crate::data::design::Standardisation;
use crate::pass::Basis;
use crate::{Error, Result};

/// A coefficient that is held because the data does not determine it.
#[derive(Debug, Clone)]
pub(crate) struct Dependence {
    /// An aliased design column, or else the flat position of a coefficient that has escaped.
    pub column: usize,
    /// By design slot, a direction that moves nothing that counts. Its last entry is that
    /// coefficient's, and is 1.
    pub combination: Vec<f64>,
}

/// Where a solver stands.
#[derive(Debug, Clone)]
pub(crate) struct Position {
    pub basis: Basis,
    /// A flat vector by working column.
    pub coefficients: Vec<f64>,
    /// The columns that are estimated in every equation, in ascending order. Only these can be
    /// mixed by a change of basis.
    pub free: Vec<usize>,
    /// The flat positions that are estimated besides those.
    pub also_free: Vec<usize>,
    pub rank_is_known: bool,
    pub aliased: Vec<Dependence>,
    /// The coefficients that nothing determines once the separated margins are left out.
    pub escaped: Vec<Dependence>,
    /// The positions that are held because only rows of negligible weight determine them,
    /// although nothing is separated.
    pub negligible: Vec<usize>,
}

impl Position {
    /// The position that `options` ask for, or else 0, in a basis that suits the data.
    pub fn new(problem: &Problem, options: &Options) -> Result<Self> {
        let (family, layout) = (problem.family, problem.rows.layout());
        let (width, hidden) = (layout.width(), family.hidden());
        let (mut original, mut is_free) =
            options.start_and_free(family.flat_len(width) - hidden)?;
        original.splice(..0, vec![0.0; hidden]);
        is_free.splice(..0, vec![true; hidden]);
        let first_extra = family.equations() * width;
        // The thresholds can take up a shift of the intercept only if all of them can move.
        if hidden > 0 {
            is_free[0] = is_free[first_extra..].iter().all(|&is_free| is_free);
        }
        let is_shared =
            |column: usize| is_free[column..first_extra].iter().step_by(width).all(|&f| f);
        let is_alone = |position: usize| position >= first_extra || !is_shared(position % width);
        let mut at = Self {
            basis: Basis::plain(layout).for_family(family),
            coefficients: vec![],
            free: (0..width).filter(|&column| is_shared(column)).collect(),
            also_free: (0..is_free.len()).filter(|&at| is_free[at] && is_alone(at)).collect(),
            rank_is_known: false,
            aliased: vec![],
            escaped: vec![],
            negligible: vec![],
        };

        let (can_centre, probe) = (at.has_free_intercept(), &problem.totals.probe);
        let mut values = Vec::with_capacity(probe.len());
        let dense = at.basis.standardisation.iter_mut().skip(usize::from(layout.has_intercept()));
        for (index, by) in dense.enumerate() {
            values.clear();
            values.extend(probe.iter().map(|row| row[index]));
            *by = rough_standardisation(&mut values, can_centre)?;
        }
        at.coefficients = family.map(&original, |equation| at.basis.to_working(equation));
        if hidden > 0 {
            let intercept = std::mem::take(&mut at.coefficients[0]);
            at.coefficients[first_extra..].iter_mut().for_each(|theta| *theta -= intercept);
        }
        Ok(at)
    }

    pub fn has_free_intercept(&self) -> bool {
        self.basis.layout().has_intercept() && self.free.first() == Some(&0)
    }

    /// The flat position of the first extra parameter.
    pub fn first_extra(&self) -> usize {
        self.basis.family.equations() * self.basis.width()
    }

    /// A design column's flat position in each equation.
    pub fn positions_of(&self, column: usize) -> impl Iterator<Item = usize> + use<> {
        (column..self.first_extra()).step_by(self.basis.width())
    }

    /// The flat positions that steps change, in ascending order.
    pub fn estimated(&self) -> Vec<usize> {
        let shared = self.free.iter().flat_map(|&column| self.positions_of(column));
        let mut all: Vec<usize> = shared.chain(self.also_free.iter().copied()).collect();
        all.retain(|&position| position >= self.basis.family.hidden());
        all.sort_unstable();
        all
    }

    /// Stops estimating one flat position.
    pub fn hold(&mut self, position: usize) {
        let column = position % self.basis.width();
        if let Ok(index) = self.free.binary_search(&column)
            && position < self.first_extra()
        {
            self.free.remove(index);
            self.also_free.extend(self.positions_of(column));
        }
        self.also_free.retain(|&other| other != position);
    }

    /// The same point, with the negligible positions estimated again.
    pub fn released(&self) -> Self {
        let mut at = self.clone();
        for position in std::mem::take(&mut at.negligible) {
            let column = position % at.basis.width();
            at.also_free.push(position);
            if position < at.first_extra()
                && at.positions_of(column).all(|j| at.also_free.contains(&j))
            {
                at.also_free.retain(|&j| !self.positions_of(column).any(|own| own == j));
                at.free.insert(at.free.partition_point(|&earlier| earlier < column), column);
            }
        }
        at
    }

    /// The flat form of [`Basis::spread`].
    pub fn spread(&self, flat: &[f64]) -> Vec<f64> {
        self.basis.family.map(flat, |equation| self.basis.spread(equation))
    }

    /// The flat form of [`Basis::gather`].
    pub fn gather(&self, flat: &[f64]) -> Vec<f64> {
        self.basis.family.map(flat, |equation| self.basis.gather(equation))
    }

    /// The flat form of [`Basis::combination`].
    pub fn combination(&self, flat: &[f64]) -> Vec<f64> {
        self.basis.family.map(flat, |equation| self.basis.combination(equation))
    }

    /// Where a flat position lies in a flat vector by design slot.
    pub fn design_slot(&self, position: usize) -> usize {
        let (width, slots) = (self.basis.width(), self.basis.layout().slots());
        match position.checked_sub(self.first_extra()) {
            Some(extra) => self.basis.family.equations() * slots + extra,
            None => position / width * slots + self.basis.design_slot(position % width),
        }
    }

    /// Each equation's part of a matrix that has `width` numbers for each flat position.
    pub fn equations_of<'m>(
        &self,
        matrix: &'m mut [f64],
        width: usize,
    ) -> impl Iterator<Item = &'m mut [f64]> + use<'m> {
        matrix[..self.first_extra() * width].chunks_exact_mut((self.basis.width() * width).max(1))
    }

    /// The same point, with no column replaced.
    pub fn unreplaced(&self) -> Self {
        let mut plain = self.clone();
        let equations = self.equations_of(&mut plain.coefficients, 1);
        equations.for_each(|equation| self.basis.unreplace(equation, 1));
        self.basis.replacements().keys().for_each(|&column| plain.basis.replace(column, None));
        plain
    }
}

/// A centre and a scale from a few of a column's values. They need only be rough, because any
/// ill-conditioning that remains is dealt with by replacing columns. But they must do no harm.
///
/// Subtracting a centre far larger than a value loses that value's digits. So the centre is one of
/// the smaller values, a repeated one such as a sentinel counts once, and in doubt there is none.
fn rough_standardisation(values: &mut Vec<f64>, can_centre: bool) -> Result<Standardisation> {
    if !values.iter().all(|value| value.is_finite()) {
        return Err(Error::NotFinite);
    }
    values.sort_unstable_by_key(|value| value.to_bits().rotate_left(1));
    values.dedup();
    let least = values.iter().find(|&&value| value != 0.0).map_or(0.0, |value| value.abs());
    let centre = values.get(values.len().saturating_sub(1) / 3).copied().unwrap_or(0.0);
    let is_harmless = values.len() > 1 && centre.abs() < 1e4 * least;
    let centre = if can_centre && is_harmless { centre } else { 0.0 };

    // The largest quarter of the values may be outliers.
    let spread = values.iter().take(values.len() - values.len() / 4);
    let spread = spread.fold(0.0, |most: f64, value| most.max((value - centre).abs()));
    let spread = if spread.is_normal() { spread } else { 1.0 };
    // Tiny values are scaled up no more than they need, in case other rows are far larger.
    let size = spread.max((1e120 * spread).min(1e-100));
    // A power of two scales without rounding.
    let power_of_two = f64::from_bits(size.to_bits() & f64::INFINITY.to_bits());
    Ok(Standardisation { centre, scale: 1.0 / power_of_two })
}
