//! The working columns: the same span as the design's, but well conditioned.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::data::design::{Layout, Standardisation};
use crate::family::Family;
use crate::linalg::add_scaled;

/// Marks the margins that a direction raises by more than `threshold`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Separator {
    /// A flat vector by design slot.
    pub direction: Vec<f64>,
    pub threshold: f64,
    /// Set if the direction is really a position, whose margins include the offset. A margin in the
    /// link's lower tail is then multiplied by this, so that one threshold suits both tails.
    pub lower_tail: Option<f64>,
}

/// How passes read the rows. All of a family's equations share the working columns.
///
/// Dense columns are centred and scaled. A column that is nearly a combination of earlier ones is
/// replaced by what remains of it, which is computed row by row into an extra dense slot. This is
/// the Q of a QR factorisation, formed only for the columns that need it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Basis {
    pub family: Family,
    layout: Layout,
    design_slots: Vec<usize>,
    working_slots: Vec<usize>,
    /// For each dense column.
    pub standardisation: Vec<Standardisation>,
    /// Columns that are replaced, each by a combination of design slots.
    replacements: BTreeMap<usize, Vec<f64>>,
    /// The margins that these mark are left out: their fit is already perfect in the limit.
    pub separated: Vec<Separator>,
    /// Whether every row that counts is read with weight 1 and no offset.
    pub is_bare: bool,
}

impl Basis {
    /// The design as it is, for the binomial family.
    pub fn plain(layout: &Layout) -> Self {
        let design_slots = layout.column_slots();
        Self {
            family: Family::Binomial,
            layout: layout.clone(),
            working_slots: design_slots.clone(),
            design_slots,
            standardisation: vec![Standardisation::NONE; layout.dense_width()],
            replacements: BTreeMap::new(),
            separated: vec![],
            is_bare: false,
        }
    }

    pub fn for_family(self, family: Family) -> Self {
        Self { family, ..self }
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn width(&self) -> usize {
        self.design_slots.len()
    }

    pub fn slots(&self) -> usize {
        self.layout.slots() + self.replacements.len()
    }

    pub fn dense_width(&self) -> usize {
        self.layout.dense_width() + self.replacements.len()
    }

    pub fn working_slot(&self, column: usize) -> usize {
        self.working_slots[column]
    }

    pub fn design_slot(&self, column: usize) -> usize {
        self.design_slots[column]
    }

    pub fn standardisation_of(&self, column: usize) -> Standardisation {
        let dense = self.design_slots[column].checked_sub(self.layout.first_dense());
        dense.map_or(Standardisation::NONE, |dense| self.standardisation[dense])
    }

    pub fn replacements(&self) -> &BTreeMap<usize, Vec<f64>> {
        &self.replacements
    }

    /// Replaces a column or, with `None`, restores it.
    pub fn replace(&mut self, column: usize, combination: Option<Vec<f64>>) {
        match combination {
            Some(combination) => self.replacements.insert(column, combination),
            None => self.replacements.remove(&column),
        };
        self.working_slots[column] = self.design_slots[column];
        for (extra, &column) in self.replacements.keys().enumerate() {
            self.working_slots[column] = self.layout.slots() + extra;
        }
    }

    /// From a value for each working column to one for each slot.
    pub fn spread(&self, by_column: &[f64]) -> Vec<f64> {
        let mut by_slot = vec![0.0; self.slots()];
        self.working_slots.iter().zip(by_column).for_each(|(&slot, &value)| by_slot[slot] = value);
        by_slot
    }

    /// The reverse of [`Basis::spread`].
    pub fn gather(&self, by_slot: &[f64]) -> Vec<f64> {
        self.working_slots.iter().map(|&slot| by_slot[slot]).collect()
    }

    /// A combination of working columns as one of design slots, which outlasts replacements.
    pub fn combination(&self, by_column: &[f64]) -> Vec<f64> {
        let mut by_slot = self.spread(by_column);
        let extras = by_slot.split_off(self.layout.slots());
        for (combination, factor) in self.replacements.values().zip(extras) {
            add_scaled(&mut by_slot, factor, combination);
        }
        by_slot
    }

    /// Working coefficients from the design's own. No column has been replaced.
    pub fn to_working(&self, coefficients: &[f64]) -> Vec<f64> {
        let mut working = coefficients.to_vec();
        for (column, coefficient) in coefficients.iter().enumerate() {
            let Standardisation { centre, scale } = self.standardisation_of(column);
            working[column] /= scale;
            working[0] += coefficient * centre;
        }
        working
    }

    /// The design's own coefficients for a combination of design slots.
    pub fn to_original(&self, combination: &[f64]) -> Vec<f64> {
        let mut values: Vec<f64> =
            self.design_slots.iter().map(|&slot| combination[slot]).collect();
        self.unstandardise(&mut values, 1);
        values
    }

    /// Undoes the replacements in a matrix that has `width` numbers for each column.
    pub fn unreplace(&self, matrix: &mut [f64], width: usize) {
        for (&column, combination) in &self.replacements {
            self.add_to_earlier(matrix, width, column, 1.0, combination);
        }
    }

    /// Adds `column`'s part of the matrix, times `factor * combination`, to earlier columns' parts.
    pub fn add_to_earlier(
        &self,
        matrix: &mut [f64],
        width: usize,
        column: usize,
        factor: f64,
        combination: &[f64],
    ) {
        let (earlier, own) = matrix.split_at_mut(column * width);
        for (part, &slot) in earlier.chunks_exact_mut(width.max(1)).zip(&self.design_slots) {
            if combination[slot] != 0.0 {
                add_scaled(part, factor * combination[slot], own);
            }
        }
    }

    /// Undoes the centring and scaling in a matrix that has `width` numbers for each column.
    pub fn unstandardise(&self, matrix: &mut [f64], width: usize) {
        for column in 0..self.width() {
            let by = self.standardisation_of(column);
            if by != Standardisation::NONE {
                let (earlier, own) = matrix.split_at_mut(column * width);
                own[..width].iter_mut().for_each(|value| *value *= by.scale);
                // Only a design with an intercept, which comes first, is ever centred.
                add_scaled(earlier, -by.centre, &own[..width]);
            }
        }
    }
}
