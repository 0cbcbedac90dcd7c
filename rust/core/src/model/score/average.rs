//! The probability averaged over random effects that a row does not have.

use super::equation::Equation;
use crate::data::plan::CompiledPlan;
use crate::data::plan::step::Register;
use crate::family::link::{Link, for_link};
use crate::linalg::simd::math::exp;

/// A known group's variance is 0, but for the rounding of terms that cancel.
const NEGLIGIBLE_VARIANCE: f64 = 1e-18;
/// Beyond this standard deviation, the link's own distribution is the narrower one to sum over.
const WIDE: f64 = 6.0;
const MOST_NODES: usize = 512;

/// Linear functions of a row whose squares sum to the variance of its unknown effects.
#[derive(Debug, Clone, Default)]
pub(super) struct Spread(Vec<Equation>);

impl Spread {
    /// `coefficients` has those of one function after another.
    pub fn new(plan: &CompiledPlan, coefficients: &[f64]) -> Self {
        let without_offset = |own| {
            let mut equation = Equation::new(plan, own);
            equation
                .summands
                .truncate(equation.summands.len() - usize::from(plan.offset.is_some()));
            equation
        };
        Self(coefficients.chunks_exact(plan.columns().max(1)).map(without_offset).collect())
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Replaces each η by the link of its average probability, unless separation has taken the
    /// row to its limit.
    pub fn average<'a>(
        &self,
        link: Link,
        eta: &mut [f64],
        is_unbounded: &[bool],
        read: impl Fn(Register) -> &'a [f64],
    ) {
        let (mut variances, mut part) = (vec![0.0; eta.len()], vec![0.0; eta.len()]);
        for equation in &self.0 {
            equation.sum(&mut part, &read);
            variances.iter_mut().zip(&part).for_each(|(variance, part)| *variance += part * part);
        }
        for (row, (eta, variance)) in eta.iter_mut().zip(variances).enumerate() {
            if variance > NEGLIGIBLE_VARIANCE && is_unbounded.get(row) != Some(&true) {
                *eta = averaged(link, *eta, variance);
            }
        }
    }
}

/// The link of the mean of F(η + ε), where ε is normal with this variance.
fn averaged(link: Link, eta: f64, variance: f64) -> f64 {
    if link == Link::Probit || eta.is_nan() {
        return eta / (1.0 + variance).sqrt();
    }
    let [event, other] = by_trapezoids(link, eta, variance.sqrt());
    let [event, other] = [event, other].map(|sum| (sum / (event + other)).max(f64::MIN_POSITIVE));
    match link {
        Link::Cloglog if event < 0.5 => (-(-event).ln_1p()).ln(),
        Link::Cloglog => (-other.ln()).ln(),
        _ => event.ln() - other.ln(),
    }
}

/// Multiples of both outcomes' average probabilities. The trapezoid rule converges geometrically
/// for a smooth integrand, and these steps leave an error of about 1e-12.
fn by_trapezoids(link: Link, eta: f64, sd: f64) -> [f64; 2] {
    let step = if link == Link::Logit { 0.65 } else { 0.32 };
    // A rare outcome's mass lies up to `sd` standard deviations from the centre.
    let (step, reach) = if sd > WIDE { (step, 40.0) } else { (f64::min(0.7, step / sd), 8.0 + sd) };
    let half = ((reach / step) as usize).min(MOST_NODES / 2 - 1);
    let mut terms = [[0.0; MOST_NODES]; 2];
    let [events, others] = terms.each_mut().map(|line| &mut line[..=2 * half]);
    let node = |k: usize| (k as f64 - half as f64) * step;
    for_link!(link, |link| if sd > WIDE {
        for (k, (event, other)) in events.iter_mut().zip(&mut *others).enumerate() {
            let (weight, at) = (link.at(node(k)).density(), Link::Probit.at((eta - node(k)) / sd));
            (*event, *other) = (weight * at.event.probability, weight * at.other.probability);
        }
    } else {
        for (k, (event, other)) in events.iter_mut().zip(&mut *others).enumerate() {
            let (weight, at) = (exp(-node(k) * node(k) / 2.0), link.at(eta + sd * node(k)));
            (*event, *other) = (weight * at.event.probability, weight * at.other.probability);
        }
    });
    [events.iter().sum(), others.iter().sum()]
}
