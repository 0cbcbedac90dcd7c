//! Ridge, lasso and elastic net, by the proximal Newton method.
//!
//! The objective is glmnet's: the weighted mean loss, plus for each column
//! `λ · factor · (α |b| + (1 − α) b² / 2)`, where `b` is the standardised coefficient.
//!
//! [`newton`] steps from one [`quadratic`] model to the next. It sees the loss as a [`surface`]:
//! through [`passes`], or through a copy of the [`columns`] where coordinate descent needs one.
//! A ridge first tries steps by [`secants`], which need only gradients.

mod columns;
mod face;
mod factor;
mod in_place;
mod kernels;
mod newton;
mod orthant;
mod passes;
mod quadratic;
mod secants;
mod sketch;
mod store;
mod stored;
mod surface;

use super::problem::Position;
use super::{Options, Problem};
use crate::linalg::cholesky::{Cholesky, Diagonal};
use crate::pass::{Basis, CrossProducts, Losses};
use crate::runtime::pool::Workers;
use crate::{Error, Result};
use newton::{Newton, Solution, Stop};
use surface::Penalty;

/// The ridge zeroes nothing at any penalty, so its sequence starts where this share's would.
const LEAST_L1_RATIO: f64 = 1e-3;
/// A sequence of at least this many penalties ends once the share of the deviance that is
/// explained is this high, or has risen this little. These are glmnet's defaults.
const FEWEST_PENALTIES: usize = 5;
const MOST_EXPLAINED: f64 = 0.999;
const LEAST_GAIN: f64 = 1e-5;
const WIDEST_RANK_CHECK: usize = 1000;

#[derive(Debug, Clone)]
pub enum Penalties {
    /// Fitted in this order, each from the solution before it.
    Given(Vec<f64>),
    /// At most `count`, falling geometrically from the least that zeroes every penalised
    /// coefficient to `ratio` times that.
    Sequence { count: usize, ratio: f64 },
}

#[derive(Debug, Clone)]
pub struct ElasticNet {
    pub penalties: Penalties,
    pub l1_ratio: f64,
    /// For each column, the intercept too: 0 leaves it unpenalised, and infinity leaves it out.
    pub factors: Vec<f64>,
    pub standardize: bool,
    pub start: Option<Vec<f64>>,
    /// Bounds the error that remains: the objective is within about its square, as a share.
    pub tolerance: f64,
    /// If above 0, it is also enough that no slope of the objective exceeds this.
    pub slope_tolerance: f64,
    /// For each penalty.
    pub max_iterations: usize,
}

/// The solution at each penalty.
#[derive(Debug, Clone, Default)]
pub struct Path {
    pub penalties: Vec<f64>,
    /// Those of each penalty in turn.
    pub coefficients: Vec<f64>,
    pub deviances: Vec<f64>,
    pub iterations: Vec<usize>,
    pub converged: Vec<bool>,
}

impl Problem<'_> {
    /// Fails with [`Error::Separation`] if the unpenalised columns separate any rows.
    pub fn elastic_net(&mut self, net: &ElasticNet, workers: &Workers) -> Result<Path> {
        let has_intercept = self.rows.layout().has_intercept();
        if net.factors.len() != self.rows.layout().width() {
            return Err(Error::Data("the design needs one penalty factor for each column".into()));
        }
        // Centring moves the intercept, which would change a penalty on it.
        let uncentred = (has_intercept && net.factors[0] != 0.0).then_some((0, 0.0));
        let fixed = uncentred.into_iter().collect();
        let mut at = self.first_position(&Options { fixed, ..Options::default() })?;
        let unit = self.unit_penalty(net, &at.basis)?;
        let (intercept, null_deviance) = self.null_fit()?;
        if has_intercept && uncentred.is_none() {
            at.coefficients[0] = intercept;
        }
        let start = match &net.start {
            Some(start) => {
                self.first_position(&Options { start: Some(start.clone()), ..Options::default() })?;
                Some(at.basis.to_working(start))
            }
            None => None,
        };
        let (totals, basis) = (self.totals.clone(), at.basis.clone());
        let is_packed =
            self.rows.memory().is_some_and(|rows| rows.observations.design.packed().is_some());
        let surface = surface::choose(self, at.clone(), net.l1_ratio > 0.0, workers)?;
        let mut newton = Newton::new(surface, at.coefficients.clone(), has_intercept, &totals);

        let has_unpenalised =
            unit.used.iter().any(|&j| j >= usize::from(has_intercept) && unit.is_free(j));
        let is_sequence = matches!(net.penalties, Penalties::Sequence { .. });
        let null = match is_sequence || has_unpenalised {
            true => Some(fit_unpenalised(&mut newton, &unit, has_unpenalised)?),
            false => None,
        };
        if let Some((earlier, null)) = &null
            && has_unpenalised
        {
            refuse_separation(newton.problem(), &at, earlier, null)?;
        }
        let penalties = match net.penalties {
            Penalties::Given(ref penalties) => penalties.clone(),
            Penalties::Sequence { count, ratio } => {
                let largest = unit.least_to_zero(newton.gradient()?);
                sequence(largest / net.l1_ratio.max(LEAST_L1_RATIO), count, ratio)?
            }
        };

        let &ElasticNet { tolerance, slope_tolerance, max_iterations, .. } = net;
        // For many digits, conjugate gradients do better unless dense rows are plentiful.
        let is_tall = is_packed && totals.rows > 2 * basis.width();
        let may_glide = net.l1_ratio == 0.0 && (is_tall || slope_tolerance > 0.0);
        let stop = Stop { tolerance, slope_tolerance, max_iterations, may_glide };
        let mut path = Path::default();
        let mut null = null.filter(|_| is_sequence && net.l1_ratio >= LEAST_L1_RATIO);
        for (index, &size) in penalties.iter().enumerate() {
            let penalty = unit.times(size * net.l1_ratio, size * (1.0 - net.l1_ratio));
            if let Some(start) = start.as_ref().filter(|_| index == 0) {
                newton.try_start(start, &penalty, null_deviance / 2.0 + totals.saturated_loss)?;
            }
            let solution = match null.take() {
                Some((_, null)) => null,
                None => newton.approach(&penalty)?.minimise(&penalty, stop)?,
            };
            let deviance = (2.0 * (solution.loss - totals.saturated_loss)).max(0.0);
            let gain = path.deviances.last().map_or(1.0, |last| (last - deviance) / null_deviance);
            path.penalties.push(size);
            path.coefficients.extend(basis.to_original(&basis.spread(&solution.coefficients)));
            path.deviances.push(deviance);
            path.iterations.push(solution.iterations);
            path.converged.push(solution.converged);
            let is_spent = gain < LEAST_GAIN || 1.0 - deviance / null_deviance > MOST_EXPLAINED;
            if is_sequence && is_spent && index + 1 >= FEWEST_PENALTIES {
                break;
            }
        }
        Ok(path)
    }

    /// The deviance at each vector of coefficients.
    pub fn deviances<'c>(&mut self, each: impl Iterator<Item = &'c [f64]>) -> Result<Vec<f64>> {
        let basis = Basis::plain(self.rows.layout());
        let coefficients = each.map(|coefficients| basis.spread(coefficients)).collect();
        let losses = self.rows.fold(&basis, &Losses { link: self.link, coefficients })?;
        Ok(losses.iter().map(|loss| 2.0 * (loss - self.totals.saturated_loss)).collect())
    }

    /// The rank of these columns, which are in ascending order. Where a design is too wide for
    /// that to be cheap, it is their number.
    pub fn rank_of(&mut self, columns: &[usize]) -> Result<usize> {
        let width = self.rows.layout().width();
        if width > WIDEST_RANK_CHECK || columns.iter().any(|&column| column >= width) {
            return Ok(columns.len());
        }
        let basis = self.first_position(&Options::default())?.basis;
        let (gram, _) = self.rows.fold(&basis, &CrossProducts)?;
        let lenient = Diagonal { lenient: true, ..Diagonal::default() };
        Ok(Cholesky::new(&gram, &basis, columns, lenient, self.rows.threads())?.sound_columns())
    }

    /// The lasso's and the ridge's penalties at λ = 1, on the working columns and the summed loss.
    fn unit_penalty(&mut self, net: &ElasticNet, basis: &Basis) -> Result<Penalty> {
        let moments = net.standardize.then(|| self.column_moments()).transpose()?;
        let (mut unit, mut has_constant) = (Penalty::default(), false);
        for (column, &factor) in net.factors.iter().enumerate() {
            let (mean, deviation) = moments.as_ref().map_or((0.0, 1.0), |moments| moments[column]);
            // A constant column costs nothing, so the first serves as the intercept.
            let is_redundant = deviation == 0.0 && (has_constant || mean == 0.0);
            let is_used = factor.is_finite() && !is_redundant;
            has_constant |= is_used && deviation == 0.0;
            let size = deviation * basis.standardisation_of(column).scale;
            let l1 = if is_used { self.totals.weight * factor * size } else { 0.0 };
            unit.l1.push(l1);
            unit.l2.push(l1 * size);
            unit.used.extend(is_used.then_some(column));
        }
        Ok(unit)
    }
}

fn sequence(largest: f64, count: usize, ratio: f64) -> Result<Vec<f64>> {
    if largest.is_nan() || largest <= 0.0 {
        let message = "no penalised column varies with the response, so there is no path";
        return Err(Error::Data(message.into()));
    }
    let steps = count.saturating_sub(1).max(1) as f64;
    Ok((0..count).map(|k| largest * ratio.powf(k as f64 / steps)).collect())
}

/// The fit of the unpenalised columns alone: roughly, and then exactly.
fn fit_unpenalised(
    newton: &mut Newton,
    unit: &Penalty,
    may_diverge: bool,
) -> Result<(Solution, Solution)> {
    let used = unit.used.iter().copied().filter(|&column| unit.is_free(column)).collect();
    let penalty = Penalty { used, ..unit.clone() };
    let stop =
        |tolerance| Stop { tolerance, slope_tolerance: 0.0, max_iterations: 50, may_glide: false };
    let rough = newton.minimise(&penalty, stop(if may_diverge { 1e-5 } else { 1e-9 }))?;
    let exact = newton.minimise(&penalty, stop(1e-9))?;
    Ok((rough, exact))
}

/// Near a true minimum, more accuracy moves no row. Here it moves some, all towards their class.
fn refuse_separation(
    problem: &mut Problem,
    at: &Position,
    rough: &Solution,
    exact: &Solution,
) -> Result<()> {
    let step: Vec<f64> =
        exact.coefficients.iter().zip(&rough.coefficients).map(|(to, from)| to - from).collect();
    let at = Position { coefficients: exact.coefficients.clone(), ..at.clone() };
    let moved = problem.view(&at, Some(&step), None)?.movement.unwrap_or_default();
    let is_perfect = exact.loss < 1e-12 * problem.totals.weight;
    if is_perfect || (moved.right_way > 0.05 && moved.wrong_way < 0.01 * moved.right_way) {
        let direction = if is_perfect { &at.coefficients } else { &step };
        return Err(Error::Separation { influence: direction.iter().map(|d| d.abs()).collect() });
    }
    Ok(())
}
