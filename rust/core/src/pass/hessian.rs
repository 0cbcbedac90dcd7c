//! The information of any family, as weighted cross-products of the columns.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::gram::{GROUP, Part, add_rows};
use super::{Basis, Gram, Pass, Scratch, Tile};
use crate::family::link::Link;
use crate::family::select;
use crate::linalg::add_to;
use crate::linalg::simd::linear::Columns;
use crate::linalg::simd::{Aligned, Level, Strided};
use crate::vectorized;

/// Up to this many thresholds, a product with every row for each is quicker than adding each row
/// to the sums of its own two.
const FEW_THRESHOLDS: usize = 10;

/// Minus the Hessian of the log likelihood.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Hessian {
    /// One for each of the family's pairs.
    pub grams: Vec<Gram>,
    pub thresholds: Option<Thresholds>,
    /// The entries that are being summed.
    #[serde(skip)]
    pub part: Part,
}

/// An ordinal model's sums by threshold. Each table has a spare entry at both ends, for the
/// bounds that the lowest and highest classes lack.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Thresholds {
    /// The weighted sums of the dense columns, padded as in a [`Gram`].
    dense: Vec<f64>,
    /// Those of the other slots.
    indexed: Vec<f64>,
    /// For each class, the weight on the gap between its two thresholds.
    pub gaps: Vec<f64>,
}

impl Hessian {
    pub fn zeros(basis: &Basis) -> Self {
        let (family, line) = (basis.family, basis.dense_width().next_multiple_of(GROUP));
        let thresholds = (family.extras() > 0).then(|| Thresholds {
            dense: vec![0.0; (family.extras() + 2) * line],
            indexed: vec![0.0; (family.extras() + 2) * basis.layout().first_dense()],
            gaps: vec![0.0; family.classes()],
        });
        Self {
            grams: family.pairs().map(|_| Gram::zeros(basis)).collect(),
            thresholds,
            part: Part::WHOLE,
        }
    }

    /// About how many numbers it holds.
    pub fn size(basis: &Basis) -> usize {
        basis.family.pairs().count() * Gram::size(basis) + basis.family.extras() * basis.slots()
    }

    /// The whole information of a binomial model.
    pub fn gram(&self) -> &Gram {
        &self.grams[0]
    }

    /// The cross-products under one weight for each row, by which the columns' rank is judged.
    pub fn pooled(&self) -> Cow<'_, Gram> {
        let mut pooled = Cow::Borrowed(self.gram());
        self.grams[1..].iter().for_each(|gram| pooled.to_mut().merge(gram));
        pooled
    }

    /// Adds a tile's rows, from the family's lines of `information`. `spare` is one more line.
    pub fn add(
        &mut self,
        tile: &Tile,
        information: &[f64],
        spare: &mut [f64],
        panel: &mut Aligned,
    ) {
        for (index, (pair, gram)) in tile.family.pairs().zip(&mut self.grams).enumerate() {
            let weights = tile.family.pair_weights(pair, information, spare);
            gram.add_part(tile, weights, self.part.rotated(index), panel);
        }
        if self.part.index == 0 {
            self.thresholds.iter_mut().for_each(|sums| sums.add(tile, information, panel));
        }
    }

    /// Adds to the first part another part of the same rows.
    pub fn join(&mut self, other: &Self, basis: &Basis) {
        for (index, (gram, more)) in self.grams.iter_mut().zip(&other.grams).enumerate() {
            gram.join(more, other.part.rotated(index), basis);
        }
    }

    pub fn merge(&mut self, later: &Self) {
        self.grams.iter_mut().zip(&later.grams).for_each(|(gram, later)| gram.merge(later));
        for (sums, later) in self.thresholds.iter_mut().zip(&later.thresholds) {
            add_to(&mut sums.dense, &later.dense);
            add_to(&mut sums.indexed, &later.indexed);
            add_to(&mut sums.gaps, &later.gaps);
        }
    }
}

impl Thresholds {
    fn add(&mut self, tile: &Tile, information: &[f64], panel: &mut Aligned) {
        let (len, line) = (tile.len(), tile.dense().1.next_multiple_of(GROUP));
        let [upper, lower, gap] = [0, 1, 2].map(|at| &information[at * len..][..len]);
        let (codes, count) = (&tile.codes()[..tile.rows.len()], self.gaps.len() - 1);
        if count <= FEW_THRESHOLDS {
            let values = panel.first(count * len);
            for (threshold, weights) in (0..).zip(values.chunks_exact_mut(len)) {
                weights_on(threshold, tile.codes(), upper, lower, weights);
            }
            let weights = Columns { values, stride: len, rows: len };
            let sums = Strided { values: &mut self.dense[line..], stride: line };
            Level::current().add_cross(tile.dense(), (weights, count), sums);
        } else {
            let by_row = panel.first(codes.len() * line);
            tile.transpose_dense(by_row, line);
            add_rows(&mut self.dense[line..], codes, upper, by_row, line);
            add_rows(&mut self.dense, codes, lower, by_row, line);
        }
        codes.iter().zip(gap).for_each(|(&code, weight)| self.gaps[code as usize] += weight);

        let width = self.indexed.len() / (self.gaps.len() + 1);
        for row in tile.counted_rows().take_while(|_| width > 0) {
            let sums = &mut self.indexed[codes[row] as usize * width..];
            tile.indexed_entries(row, |slot, value| {
                sums[slot] += lower[row] * value;
                sums[width + slot] += upper[row] * value;
            });
        }
    }

    /// The weighted sum of a slot over the rows that a threshold bounds.
    pub fn sum(&self, threshold: usize, slot: usize) -> f64 {
        let [width, line] =
            [&self.indexed, &self.dense].map(|all| all.len() / (self.gaps.len() + 1));
        match slot.checked_sub(width) {
            Some(dense) => self.dense[(threshold + 1) * line + dense],
            None => self.indexed[(threshold + 1) * width + slot],
        }
    }
}

/// Each row's weight on a threshold, which is 0 unless that bounds the row's class.
fn weights_on(threshold: u32, codes: &[u32], upper: &[f64], lower: &[f64], out: &mut [f64]) {
    vectorized!({
        let len = out.len();
        let (codes, upper, lower) = (&codes[..len], &upper[..len], &lower[..len]);
        for row in 0..len {
            out[row] = select(codes[row] == threshold, upper[row], 0.0)
                + select(codes[row] == threshold + 1, lower[row], 0.0);
        }
    })
}

/// The information times each of some directions. It is computed row by row, and so keeps the
/// digits that a product with a [`Hessian`] loses where the direction nearly cancels.
#[derive(Serialize, Deserialize)]
pub(crate) struct InformationProducts {
    /// The link and the coefficients, or `None` for the margins' unit information.
    pub at: Option<(Link, Vec<f64>)>,
    /// Flat vectors by slot, as are the coefficients and the sums.
    pub directions: Vec<Vec<f64>>,
}

impl Pass for InformationProducts {
    type Sum = Vec<Vec<f64>>;

    fn zero(&self, _: &Basis) -> Self::Sum {
        self.directions.iter().map(|direction| vec![0.0; direction.len()]).collect()
    }

    fn add(&self, tile: &Tile, scratch: &mut Scratch, sums: &mut Self::Sum) {
        let (family, [scores, lines]) = (tile.family, tile.family.derivative_lines());
        let mut information = vec![0.0; lines * tile.len()];
        match &self.at {
            Some((link, at)) => {
                information.copy_from_slice(tile.derivatives(*link, at, scratch).0.information)
            }
            None => family.unit_information(tile.outcomes(), &mut information),
        }
        let ([eta, pulls], _) = scratch.blocks([family.equations(), scores], tile.len());
        for (direction, sum) in self.directions.iter().zip(sums) {
            let extras = tile.predictors(direction, false, eta);
            family.times_information(tile.outcomes(), &information, (eta, extras), pulls);
            tile.add_scores(pulls, sum);
        }
    }

    fn merge(sums: &mut Self::Sum, later: Self::Sum) {
        sums.iter_mut().zip(&later).for_each(|(sum, later)| add_to(sum, later));
    }

    fn is_quadratic(&self) -> bool {
        true
    }

    fn size(&self, _: &Basis) -> usize {
        self.directions.iter().map(Vec::len).sum()
    }
}
