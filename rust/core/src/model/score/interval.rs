//! Standard errors and Wald intervals of predictions.

use crate::family::link::Link;
use crate::linalg::dot;
use crate::{Error, Result, vectorized};

/// A prediction, its standard error, and its lower and upper limits.
pub type Interval = [f64; 4];

#[derive(Debug, Clone, Copy)]
pub struct Uncertainty<'a> {
    /// A matrix R in row order, with a row for each coefficient, whose RR' is the covariance.
    pub root: &'a [f64],
    /// The columns of R.
    pub rank: usize,
    /// How many standard errors each limit lies from its estimate.
    pub quantile: f64,
}

impl Uncertainty<'_> {
    pub(super) fn check(&self, columns: usize) -> Result<()> {
        let fits = Some(self.root.len()) == columns.checked_mul(self.rank);
        let misfit = || Error::Format(format!("the covariance is not of {columns} coefficients"));
        fits.then_some(()).ok_or_else(misfit)
    }

    /// With a link, limits are mapped through it, so they stay between 0 and 1. A row that
    /// `is_unbounded` has no finite estimate, and so no Wald interval.
    pub(super) fn fill<E: Iterator<Item = (usize, f64)>>(
        &self,
        link: Option<Link>,
        eta: &[f64],
        is_unbounded: &[bool],
        entries: impl Fn(usize) -> E,
        out: &mut [Interval],
    ) {
        let z = self.quantile;
        let mut projection = vec![0.0; self.rank];
        vectorized!(for (at, (&eta, out)) in eta.iter().zip(out).enumerate() {
            let se = match eta.is_nan() || is_unbounded.get(at) == Some(&true) {
                true => f64::NAN,
                false => self.standard_error(entries(at), &mut projection),
            };
            let [lower, upper] = [eta - z * se, eta + z * se];
            *out = match link {
                None => [eta, se, lower, upper],
                Some(link) => {
                    let [lower, upper] = [lower, upper].map(|limit| link.probability(limit));
                    let point = link.at(eta);
                    [point.event.probability, se * point.density(), lower, upper]
                }
            };
        })
    }

    /// |R'x|.
    #[inline(always)]
    fn standard_error(
        &self,
        entries: impl Iterator<Item = (usize, f64)>,
        projection: &mut [f64],
    ) -> f64 {
        projection.fill(0.0);
        for (column, x) in entries {
            for (sum, r) in projection.iter_mut().zip(&self.root[column * self.rank..]) {
                *sum += x * r;
            }
        }
        dot(projection, projection).sqrt()
    }
}
