//! The cone of separating directions, as a model file holds it.
//!
//! Under quasi-complete separation the likelihood keeps rising along every direction of a convex
//! cone. A row that some of them move up and others down has no determined prediction.

use serde::Deserialize;

use crate::linalg::cone::{contains, normalise};

/// A sparse vector over the coefficients.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Direction {
    /// In ascending order.
    pub positions: Vec<usize>,
    pub weights: Vec<f64>,
}

/// A part of the cone that has too many edges to list. It holds the weighted sums of `axes` whose
/// weights have no negative product with any of the `constraints`.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Block {
    pub axes: Vec<Direction>,
    pub constraints: Vec<Vec<f64>>,
}

/// The sums of its edges, which are `rays`, and of the directions in its `blocks`.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cone {
    pub rays: Vec<Direction>,
    pub blocks: Vec<Block>,
}

/// Which ways the separating directions move a linear function of the coefficients.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Moves {
    pub up: bool,
    pub down: bool,
}

impl Moves {
    /// 0 if the function has a finite estimate, ±∞ if it diverges, and NaN if it is undetermined.
    pub fn limit(self) -> f64 {
        match (self.up, self.down) {
            (false, false) => 0.0,
            (true, false) => f64::INFINITY,
            (false, true) => f64::NEG_INFINITY,
            (true, true) => f64::NAN,
        }
    }

    pub(super) fn include(&mut self, change: f64) {
        self.up |= change > 0.0;
        self.down |= change < 0.0;
    }
}

/// A block's constraints, at unit length and end to end.
#[derive(Debug, Clone)]
pub(super) struct Constraints(Vec<f64>);

impl Constraints {
    /// `None` if they do not suit the block's axes.
    pub fn new(block: &Block) -> Option<Self> {
        let width = block.axes.len();
        let suits = |row: &Vec<f64>| row.len() == width && row.iter().all(|x| x.is_finite());
        (width > 0 && block.constraints.iter().all(suits)).then(|| {
            let mut values = block.constraints.concat();
            values.chunks_exact_mut(width).for_each(normalise);
            Self(values)
        })
    }

    /// Adds the moves of a function that changes by `changes` along the block's axes.
    ///
    /// By Farkas's lemma, no direction lowers it exactly if it is in the constraints' own cone.
    pub fn include(&self, changes: &mut [f64], tolerance: f64, moves: &mut Moves) {
        // The likelier sign is tried first, because a failure reads every constraint.
        let likely = changes.iter().sum::<f64>().signum();
        changes.iter_mut().for_each(|change| *change *= likely);
        if contains(&self.0, changes, tolerance) {
            return moves.include(likely);
        }
        moves.include(-likely);
        changes.iter_mut().for_each(|change| *change = -*change);
        if !contains(&self.0, changes, tolerance) {
            moves.include(likely);
        }
    }
}
