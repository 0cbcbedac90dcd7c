//! Ridge, lasso, elastic net and bounds on coefficients, by the proximal Newton method.
//!
//! The objective is glmnet's: the weighted mean loss, plus for each coefficient
//! `λ · factor · (α |b| + (1 − α) b² / 2)`, where `b` is the standardised coefficient. A
//! multinomial model has an equation for every class.
//!
//! [`newton`] minimises one quadratic model of the [`loss`] after another, in one of three ways:
//!
//! | design | the Hessian is | the model is solved by |
//! | --- | --- | --- |
//! | narrow | [`stored`] | coordinate descent ([`quadratic`]) and the [`active_set`] method |
//! | wide, with a lasso or bounds | read from [`columns`] | the same, on a working set |
//! | wide ridge | known by its products | [`guesses`], or [`conjugate`] gradients |
//!
//! A ridge with far more columns than rows is first reduced to its [`row_space`].

mod active_set;
mod block;
mod columns;
mod conjugate;
mod guesses;
mod loss;
mod newton;
mod penalty;
mod preconditioner;
mod quadratic;
mod row_space;
mod scaling;
mod store;
mod stored;

use super::{Options, Problem};
use crate::family::Family;
use crate::family::link::Link;
use crate::family::predictors::{Damping, Predictors};
use crate::linalg::cholesky::{Cholesky, Diagonal};
use crate::pass::{
    Basis, CrossProducts, Evaluation, Losses, Memory, Observations, Reading, Rows, Second, Survey,
    Totals,
};
use crate::runtime::memory;
use crate::runtime::pool::Workers;
use crate::{Error, Result};
use newton::{GradientTolerance, Newton, Solution, Stop};
use penalty::Penalty;
use row_space::RowSpace;
use scaling::Frame;

/// The ridge zeroes nothing at any penalty, so its sequence starts where this share's would.
const LEAST_L1_RATIO: f64 = 1e-3;
/// A sequence of at least this many penalties ends once the share of the deviance that is
/// explained is this high, or has risen this little. These are glmnet's defaults.
const FEWEST_PENALTIES: usize = 5;
const MOST_EXPLAINED: f64 = 0.999;
const LEAST_GAIN: f64 = 1e-5;
/// This many penalties repay a Hessian that one would not.
const LONG_PATH: usize = 8;
/// A design of this many numbers is fitted in about a millisecond.
const SMALL: usize = 20_000;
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
    /// Empty, or each coefficient's least and greatest value. Only for the binomial.
    pub bounds: Vec<(f64, f64)>,
    /// Whether columns of 0 and 1, and whether the others, are penalised as if their variance were 1.
    pub scales_indicators: bool,
    pub scales_numbers: bool,
    pub start: Option<Vec<f64>>,
    /// The objective is minimised to within about the square of this, as a share.
    pub tolerance: f64,
    /// If given, it is also enough that this bounds the violations of the optimality conditions:
    /// the largest for a ridge, and their sum for a lasso or an elastic net.
    pub gradient_tolerance: Option<f64>,
    /// For each penalty.
    pub max_iterations: usize,
}

impl ElasticNet {
    fn bounds_of(&self, column: usize) -> (f64, f64) {
        self.bounds.get(column).copied().unwrap_or((f64::NEG_INFINITY, f64::INFINITY))
    }
}

/// The solution at each penalty.
#[derive(Debug, Clone, Default)]
pub struct Path {
    pub penalties: Vec<f64>,
    /// Those of each penalty in turn, equation by equation.
    pub coefficients: Vec<f64>,
    pub deviances: Vec<f64>,
    pub iterations: Vec<usize>,
    pub converged: Vec<bool>,
}

impl Problem<'_> {
    /// Fails with [`Error::Separation`] if the columns whose factor is 0 separate any rows.
    pub fn elastic_net(&mut self, net: &ElasticNet, workers: &Workers) -> Result<Path> {
        let predictors = predictors_of(self.family, self.link)?;
        let (width, has_intercept) =
            (self.rows.layout().width(), self.rows.layout().has_intercept());
        let size = predictors.count() * width;
        let fits = |start: &Vec<f64>| start.len() == size && start.iter().all(|b| b.is_finite());
        let has_bounds = !net.bounds.is_empty();
        if net.factors.len() != width
            || width == 0
            || !net.start.iter().all(fits)
            || (has_bounds && net.bounds.len() != size)
        {
            return Err(Error::Data(
                "the penalty factors, bounds or start do not fit the design".into(),
            ));
        }
        // The solver keeps about this many vectors, which it allocates plainly.
        memory::require::<f64>(80 * size)?;
        let frame = Frame::new(self, predictors, net)?;
        let (totals, null_deviance) = (self.totals.clone(), self.null_deviance()?);
        let (unit, null) = (frame.unit_penalty(net, totals.weight), self.null_coefficients(size)?);
        let is_smooth = net.l1_ratio == 0.0 && !has_bounds;
        let is_small = (1..=SMALL).contains(&(predictors.count() * loss::entries(self)));
        let is_path = !matches!(&net.penalties, Penalties::Given(few) if few.len() < LONG_PATH);
        let (source, entries) = (self.rows.memory().map(|own| own.thinned(1)), loss::entries(self));
        let (reading, model) = ((&frame.basis, frame.reading.clone()), (self.family, self.link));
        let loss = loss::choose(self, reading, (is_smooth, is_path), workers)?;
        // Where more digits cost next to nothing, a fit goes well past a loose tolerance.
        let (tolerance, strictness) = match (net.gradient_tolerance, is_small, loss.is_exact()) {
            (Some(_), true, _) => (1e-3 * net.tolerance, 1e-10),
            (.., true) => (net.tolerance, 1e-5),
            _ => (net.tolerance, 1.0),
        };
        let mut newton = Newton::new(loss, &frame.scales, has_intercept, &totals, workers);

        let is_sequence = matches!(net.penalties, Penalties::Sequence { .. });
        let has_unpenalised = unit
            .0
            .iter()
            .skip(usize::from(has_intercept))
            .any(|term| !term.is_penalised() && !term.is_fixed());
        let mut unpenalised = None;
        if is_sequence || has_unpenalised {
            newton.move_to(&null, &unit.infinite(), 0.0)?;
            unpenalised = Some(fit_unpenalised(&mut newton, &unit, &frame)?);
        }
        let penalties = match net.penalties {
            Penalties::Given(ref penalties) => penalties.clone(),
            Penalties::Sequence { count, ratio } => {
                let largest = unit.least_to_zero(newton.score()?);
                sequence(largest / net.l1_ratio.max(LEAST_L1_RATIO), count, ratio)?
            }
        };

        let norm =
            if net.l1_ratio > 0.0 { GradientTolerance::Sum } else { GradientTolerance::Largest };
        let gradient = net.gradient_tolerance.map(|bound| norm(strictness * bound));
        let (mut path, stop) =
            (Path::default(), Stop { tolerance, gradient, max_iterations: net.max_iterations });
        memory::require::<f64>(penalties.len().saturating_mul(size))?;
        let is_plain = is_smooth && net.start.is_none() && penalties.iter().all(|&own| own > 0.0);
        let source = source.filter(|own| {
            let shape = (own.observations.design.rows(), width);
            is_plain && row_space::repays(shape, entries, penalties.len())
        });
        let given = ElasticNet { penalties: Penalties::Given(penalties.clone()), ..net.clone() };
        let reduced =
            source.map(|own| in_row_space(&own, (model, &totals), (&frame, &unit), given));
        let mut reduced = reduced.transpose()?.unwrap_or_default().into_iter();
        for (index, &lambda) in penalties.iter().enumerate() {
            let penalty = unit.times(lambda * net.l1_ratio, lambda * (1.0 - net.l1_ratio));
            if index == 0 && !is_sequence && reduced.len() == 0 {
                let null_loss = null_deviance / 2.0 + totals.saturated_loss;
                let start = net.start.as_ref().map(|start| frame.to_working(start));
                let at_start =
                    start.map(|start| newton.move_to(&start, &penalty, 0.0)).transpose()?;
                if !at_start.is_some_and(|objective| objective <= null_loss) {
                    let cold = unpenalised.as_ref().map_or(&null, |fit| &fit.coefficients);
                    newton.move_to(cold, &penalty, null_loss)?;
                }
            }
            // At the head of a lasso's sequence, rounding must not free a coefficient.
            let solution = match unpenalised.take() {
                Some(fit) if is_sequence && net.l1_ratio >= LEAST_L1_RATIO => fit,
                _ => reduced.next().map_or_else(|| newton.minimise(&penalty, stop), Ok)?,
            };
            let deviance = (2.0 * (solution.loss - totals.saturated_loss)).max(0.0);
            let gain = path.deviances.last().map_or(1.0, |last| (last - deviance) / null_deviance);
            path.penalties.push(lambda);
            path.coefficients.extend(frame.to_original(&solution.coefficients));
            path.deviances.push(deviance);
            path.iterations.push(solution.iterations);
            path.converged.push(solution.converged);
            let is_spent = gain < LEAST_GAIN || 1.0 - deviance / null_deviance > MOST_EXPLAINED;
            if is_sequence && is_spent && index + 1 >= FEWEST_PENALTIES {
                break;
            }
        }
        // No probability depends on the sum of the intercepts, so it is 0, as in glmnet.
        if has_intercept && size > width && net.factors[0] == 0.0 {
            for row in path.coefficients.chunks_mut(size) {
                let mean = row.iter().step_by(width).sum::<f64>() / predictors.count() as f64;
                row.iter_mut().step_by(width).for_each(|intercept| *intercept -= mean);
            }
        }
        Ok(path)
    }

    /// The fit with only the intercepts.
    fn null_coefficients(&mut self, size: usize) -> Result<Vec<f64>> {
        let (layout, mut null) = (self.rows.layout(), vec![0.0; size]);
        if self.family == Family::Binomial {
            null[0] = self.null_fit()?.0;
        } else if layout.has_intercept() {
            let intercepts = null.iter_mut().step_by(layout.width());
            let even = self.totals.weight / self.family.classes() as f64;
            intercepts.zip(&self.totals.class_weights).for_each(|(to, w)| *to = (w / even).ln());
        }
        Ok(null)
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
}

impl Rows<'_> {
    /// The deviance at each of a path's vectors of coefficients. The rows need not hold every class.
    pub fn deviances(&mut self, family: Family, link: Link, path: &[f64]) -> Result<Vec<f64>> {
        let basis = Basis::plain(self.layout()).for_family(family);
        let reading = Reading::by_tiles(predictors_of(family, link)?);
        let points = path.chunks_exact((reading.predictors.count() * basis.width()).max(1));
        let points =
            points.map(|at| Evaluation::new(&reading, &basis, at, Damping::NONE, Second::Nothing));
        memory::require::<f64>(path.len())?;
        let saturated = self.fold(&basis, &Survey)?.saturated_loss;
        let losses = self.fold(&basis, &Losses(points.collect()))?;
        Ok(losses.iter().map(|loss| (2.0 * (loss - saturated)).max(0.0)).collect())
    }
}

/// A ridge's solutions by way of its row space, or none if that cannot find them all exactly.
fn in_row_space(
    source: &Memory,
    ((family, link), totals): ((Family, Link), &Totals),
    (frame, unit): (&Frame, &Penalty),
    net: ElasticNet,
) -> Result<Vec<Solution>> {
    let Some(space) = RowSpace::new(source, &frame.basis, (unit, totals.weight))? else {
        return Ok(vec![]);
    };
    let design =
        &space.design(frame.basis.layout().has_intercept() && space.free.first() == Some(&0))?;
    let Observations { y, weights, offset, trials, .. } = source.observations;
    let rows =
        Rows::in_memory(Observations { design, y, weights, offset, trials }, source.workers)?;
    // A column's gradient is at most this many times the largest in the row space.
    let stretch = space.penalised.iter().map(|&(j, by)| 1.0 / (by * frame.scales[j].multiplier));
    let stretch = stretch.fold(1.0, f64::max) * (design.rows() as f64).sqrt();
    let net = ElasticNet {
        factors: (0..design.width()).map(|j| f64::from(j >= space.free.len())).collect(),
        scales_indicators: false,
        scales_numbers: false,
        gradient_tolerance: net.gradient_tolerance.map(|bound| bound / stretch),
        ..net
    };
    let path = Problem::of(rows, family, link, None)?.elastic_net(&net, source.workers)?;
    let all = space.expand(&path.coefficients)?.filter(|_| !path.converged.contains(&false));
    let solution = |(index, coefficients): (usize, &[f64])| Solution {
        coefficients: coefficients.to_vec(),
        loss: path.deviances[index] / 2.0 + totals.saturated_loss,
        iterations: path.iterations[index],
        converged: true,
    };
    let size = predictors_of(family, link)?.count() * frame.basis.width();
    Ok(all.unwrap_or_default().chunks(size).enumerate().map(solution).collect())
}

fn predictors_of(family: Family, link: Link) -> Result<Predictors> {
    match family {
        Family::Binomial => Ok(Predictors::Binomial(link)),
        Family::Multinomial { classes } => Ok(Predictors::Multinomial(classes)),
        Family::Ordinal { .. } => Err(Error::Data("an ordinal model takes no penalty".into())),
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

/// The fit of the unpenalised columns alone.
///
/// Near a minimum, Newton's method gains three digits in two or three steps. Under separation each
/// step only divides what remains of the loss by e, and the same three digits take fourteen.
fn fit_unpenalised(newton: &mut Newton, unit: &Penalty, frame: &Frame) -> Result<Solution> {
    let (penalty, width) = (unit.infinite(), unit.0.len());
    let stop = |tolerance, max_iterations| Stop { tolerance, gradient: None, max_iterations };
    let rough = newton.minimise(&penalty, stop(1e-3, 100))?;
    let close = newton.minimise(&penalty, stop(1e-6, 8))?;
    if rough.converged && close.converged {
        return newton.minimise(&penalty, stop(1e-9, 8));
    }
    let mut influence = vec![0.0; width];
    for (position, (to, from)) in close.coefficients.iter().zip(&rough.coefficients).enumerate() {
        let moved = if rough.converged { to - from } else { *to };
        influence[position % width] += moved.abs() * frame.scales[position % width].spread;
    }
    Err(Error::Separation { influence })
}
