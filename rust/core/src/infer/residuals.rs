//! A fit's value in each row: the linear predictor, the probability, or a residual.

use std::sync::{Mutex, PoisonError};

use serde::Deserialize;

use crate::family::link::{Link, Point, for_link};
use crate::fit::Problem;
use crate::linalg::dot;
use crate::linalg::simd::math::{ln, ln_1p};
use crate::model::score::Order;
use crate::pass::{Basis, Tile};
use crate::{Error, Result, vectorized};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Link,
    Fitted,
    Response,
    Working,
    Pearson,
    Deviance,
}

/// The value in each row, which means nothing in one that does not count, and the deviance.
pub fn by_row(problem: &Problem, coefficients: &[f64], kind: Kind) -> Result<(Vec<f64>, f64)> {
    let (basis, link) = (Basis::plain(problem.rows.layout()), problem.link);
    let memory = problem.rows.memory().filter(|_| coefficients.len() == basis.width());
    let misfit =
        || Error::Data("this needs rows in memory, and a coefficient for each column".into());
    let (by_slot, loss) = (basis.spread(coefficients), Mutex::new(0.0));
    let (has_shares, order) = (problem.totals.has_mixed_rows(), Order::of(basis.layout()));
    let values = memory.ok_or_else(misfit)?.map(&basis, |tile, scratch, out| {
        let ([losses], _) = scratch.lines(tile.len());
        order.sum(tile, &by_slot, out);
        convert(link, kind, tile, out, losses);
        let own = dot(losses, tile.weights());
        if kind == Kind::Deviance {
            size_by_deviance(tile, has_shares, losses, out);
        }
        *loss.lock().unwrap_or_else(PoisonError::into_inner) += own;
    })?;
    let loss = loss.into_inner().unwrap_or_else(PoisonError::into_inner);
    Ok((values, 2.0 * (loss - problem.totals.saturated_loss)))
}

/// Replaces each η by its value, or for a deviance residual by one of its sign.
fn convert(link: Link, kind: Kind, tile: &Tile, values: &mut [f64], losses: &mut [f64]) {
    let rows = values.iter_mut().zip(losses).zip(tile.y()).zip(tile.weights());
    macro_rules! each {
        (|$eta:pat_param, $at:ident, $y:ident, $weight:pat_param| $value:expr) => {
            for_link!(link, |link| for (((value, loss), &$y), &$weight) in rows {
                let ($eta, $at) = (*value, link.at(*value));
                (*value, *loss) = ($value, $at.loss($y));
            })
        };
    }
    match kind {
        Kind::Link => each!(|eta, at, y, _| eta),
        Kind::Fitted => each!(|_, at, y, _| at.event.probability),
        Kind::Response | Kind::Deviance => each!(|_, at, y, _| gap(at, y)),
        Kind::Working => {
            let limit = f64::from(link == Link::Logit);
            each!(|_, at, y, _| scaled(gap(at, y), at.density(), limit * (2.0 * y - 1.0)))
        }
        Kind::Pearson => each!(|_, at, y, weight| {
            scaled(gap(at, y), (at.event.probability * at.other.probability / weight).sqrt(), 0.0)
        }),
    }
}

/// Observed less fitted, with all its digits where the probability is near 1.
#[inline(always)]
fn gap(at: Point, y: f64) -> f64 {
    y * at.other.probability - (1.0 - y) * at.event.probability
}

/// Where the probability has reached the row's own class, both are 0.
#[inline(always)]
fn scaled(gap: f64, unit: f64, limit: f64) -> f64 {
    if (gap == 0.0) & (unit == 0.0) { limit } else { gap / unit }
}

fn size_by_deviance(tile: &Tile, has_shares: bool, losses: &mut [f64], values: &mut [f64]) {
    if has_shares {
        vectorized!(for (loss, &y) in losses.iter_mut().zip(tile.y()) {
            let log = |share: f64| ln(share.max(f64::MIN_POSITIVE));
            *loss += y * log(y) + (1.0 - y) * if y < 0.5 { ln_1p(-y) } else { log(1.0 - y) };
        });
    }
    vectorized!(
        for ((value, loss), weight) in values.iter_mut().zip(&*losses).zip(tile.weights()) {
            *value = (2.0 * weight * loss.max(0.0)).sqrt().copysign(*value);
        }
    );
}
