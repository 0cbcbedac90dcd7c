//! What a step did to the rows, by which steps are controlled and separation is suspected.

use serde::{Deserialize, Serialize};

use super::Tile;
use super::margins::ROUNDING;
use crate::family::Family;
use crate::family::binomial::margin;
use crate::linalg::simd::Aligned;
use crate::vectorized;

/// A margin this large leaves no weight to change.
const OUT_OF_REACH: f64 = 700.0;
/// A move that any margin can take. One that is far out can come most of the way in.
const SAFE_MOVE: f64 = 4.0;

/// The extremes of a step's effect on the rows' margins.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Movement {
    /// The largest change in a margin whose weight could notice it.
    pub largest: f64,
    /// The largest rise of a margin.
    pub right_way: f64,
    /// The largest fall.
    pub wrong_way: f64,
    /// The largest fall, as a multiple of what its margin could safely have taken.
    pub overshoot: f64,
    /// How far below 0 the least margin now lies, without its offset.
    pub worst_misfit: f64,
    /// The largest margin now.
    pub farthest: f64,
}

impl Movement {
    /// From the linear predictors and extras after a step, and their changes.
    pub(super) fn of(
        tile: &Tile,
        now: (&[f64], &[f64]),
        change: (&[f64], &[f64]),
        panel: &mut Aligned,
    ) -> Self {
        let (family, rows) = (tile.family, tile.outcomes());
        if family == Family::Binomial {
            let rows = rows.y.iter().zip(rows.weights).zip(tile.offset()).zip(now.0).zip(change.0);
            return vectorized!(Self::extremes(rows.map(
                #[inline(always)]
                |((((&y, &weight), offset), &eta), &change)| {
                    [weight, margin(y, eta), margin(y, change), margin(y, eta - offset)]
                }
            )));
        }
        let len = rows.margin_weights.len();
        let (margins, rises) = panel.first(2 * len).split_at_mut(len);
        family.margins(rows, now, margins);
        family.margins(rows, change, rises);
        let mut movement = vectorized!({
            let weights = rows.margin_weights;
            let (margins, rises) = (&margins[..weights.len()], &rises[..weights.len()]);
            Self::extremes((0..weights.len()).map(
                #[inline(always)]
                |at| [weights[at], margins[at], rises[at], margins[at]],
            ))
        });
        // These margins hold the offset, so they cannot show that the fit is perfect without it.
        if tile.observations.offset.is_some() {
            movement.worst_misfit = f64::INFINITY;
        }
        movement
    }

    /// From each margin's weight, its value, its rise, and its value without the offset.
    #[inline(always)]
    pub fn extremes(margins: impl Iterator<Item = [f64; 4]>) -> Self {
        // Positive floats order as their bits do, and a maximum of integers vectorises.
        let mut most = [0; 6];
        for [weight, margin, rise, without_offset] in margins {
            let noticed = (margin < OUT_OF_REACH) | (margin - rise < OUT_OF_REACH);
            let room = 0.9 * (margin - rise).abs();
            let overshoot = -rise / if room > SAFE_MOVE { room } else { SAFE_MOVE };
            // A row exactly on the boundary is not separated, so it must register.
            let misfit = f64::MIN_POSITIVE - without_offset;
            let values =
                [if noticed { rise.abs() } else { 0.0 }, rise, -rise, overshoot, misfit, margin];
            let counts = -i64::from(weight != 0.0);
            for k in 0..values.len() {
                most[k] = i64::max(most[k], values[k].to_bits() as i64 & counts);
            }
        }
        let [largest, right_way, wrong_way, overshoot, worst_misfit, farthest] =
            most.map(|bits| f64::from_bits(bits as u64));
        Self { largest, right_way, wrong_way, overshoot, worst_misfit, farthest }
    }

    /// Whether some rows moved towards their class and hardly any away, as under separation.
    pub fn is_creeping(self) -> bool {
        self.largest > 0.01 && self.wrong_way < 0.02 * self.right_way.min(1.0)
    }

    /// A margin that such a step raised by more than this is taken to be separated.
    pub fn separating_rise(self) -> f64 {
        (10.0 * self.wrong_way).max(ROUNDING)
    }

    /// Whether a few rows were thrown far out, which the deviance of many others can hide.
    pub fn is_reckless(self) -> bool {
        self.overshoot > 8.0
    }

    /// By how much to shorten a step that did this and made the fit worse. Where weights have all
    /// but vanished, a step can be too long by many powers of two.
    pub fn shortening(self) -> f64 {
        // After a move this long, where the rows were is lost in rounding: look again from nearer.
        let multiple = if self.overshoot > 1e12 { self.overshoot / 1e9 } else { self.overshoot };
        multiple.max(2.0).recip().max(1e-40)
    }

    pub fn merge(&mut self, other: Self) {
        self.largest = self.largest.max(other.largest);
        self.right_way = self.right_way.max(other.right_way);
        self.wrong_way = self.wrong_way.max(other.wrong_way);
        self.overshoot = self.overshoot.max(other.overshoot);
        self.farthest = self.farthest.max(other.farthest);
        self.worst_misfit = self.worst_misfit.max(other.worst_misfit);
    }
}
