//! What every solver works with: the rows, a position in coefficient space, and the view from it.

use super::Options;
use super::objective::Point;
use crate::data::design::Standardisation;
use crate::family::link::Link;
use crate::pass::{
    Basis, ColumnMoments, Extents, Gram, Information, Likelihood, Movement, NullLikelihood, Rows,
    Survey, Totals,
};
use crate::{Error, Result};

/// A likelihood to maximise.
pub struct Problem<'a> {
    pub(crate) rows: Rows<'a>,
    pub(crate) link: Link,
    pub(crate) totals: Totals,
}

/// A column that is held at 0 because this combination of design slots, in which it is the last
/// column and has the factor 1, is 0 in every row that counts.
#[derive(Debug, Clone)]
pub(crate) struct Dependence {
    pub column: usize,
    pub combination: Vec<f64>,
}

/// Where a solver stands.
#[derive(Debug, Clone)]
pub(crate) struct Position {
    pub basis: Basis,
    /// By working column.
    pub coefficients: Vec<f64>,
    /// The columns that are being estimated, in ascending order.
    pub free: Vec<usize>,
    pub rank_is_known: bool,
    pub aliased: Vec<Dependence>,
    /// Columns that are dependent once the separated rows are left out.
    pub escaped: Vec<Dependence>,
}

impl Position {
    pub fn has_free_intercept(&self) -> bool {
        self.basis.layout().has_intercept() && self.free.first() == Some(&0)
    }

    /// The same point, with no column replaced.
    pub fn unreplaced(&self) -> Self {
        let mut plain = self.clone();
        self.basis.unreplace(&mut plain.coefficients, 1);
        self.basis.replacements().keys().for_each(|&column| plain.basis.replace(column, None));
        plain
    }
}

/// The likelihood as seen from a position.
#[derive(Default)]
pub(crate) struct View {
    pub deviance: f64,
    /// Of the log likelihood, by working column.
    pub gradient: Vec<f64>,
    pub hessian: Option<Gram>,
    /// The effect of the step that led here, if there was one.
    pub movement: Option<Movement>,
    pub extents: Option<Extents>,
}

impl<'a> Problem<'a> {
    pub fn new(mut rows: Rows<'a>, link: Link) -> Result<Self> {
        let totals = rows.fold(&Basis::plain(rows.layout()), &Survey)?;
        Self::with_totals(rows, link, totals)
    }

    /// Saves a pass where the totals of these rows are already known.
    pub fn with_totals(rows: Rows<'a>, link: Link, totals: Totals) -> Result<Self> {
        let refuse = |message: &str| Err(Error::Data(message.into()));
        if totals.invalid_rows > 0 {
            return refuse("responses must be from 0 to 1, weights not negative, and all finite");
        }
        if totals.rows_with_events == 0
            || totals.rows_with_events - totals.mixed_rows == totals.rows
        {
            return refuse("the rows that count must hold both outcomes");
        }
        Ok(Self { rows, link, totals })
    }

    pub fn totals(&self) -> &Totals {
        &self.totals
    }

    pub fn log_likelihood(&self, deviance: f64) -> f64 {
        self.totals.log_arrangements - self.totals.saturated_loss - deviance / 2.0
    }

    fn deviance(&self, loss: f64) -> f64 {
        2.0 * (loss - self.totals.saturated_loss)
    }

    /// The η that fits the share of events.
    pub(crate) fn base_rate(&self) -> f64 {
        self.link.quantile(self.totals.events / self.totals.weight)
    }

    /// The deviance if every row had this η.
    pub(crate) fn flat_deviance(&self, eta: f64) -> f64 {
        let Totals { weight, events, .. } = self.totals;
        self.deviance(weight * self.link.at(eta).loss(events / weight))
    }

    /// The intercept, if the design has one, and the deviance of a model with only that and the
    /// offset.
    pub fn null_fit(&mut self) -> Result<(f64, f64)> {
        let has_intercept = self.rows.layout().has_intercept();
        let mut intercept = if has_intercept { self.base_rate() } else { 0.0 };
        if !self.totals.has_offset {
            return Ok((intercept, self.flat_deviance(intercept)));
        }
        if self.rows.memory().is_none()
            && let Some(mut sample) = self.sample(1)?
        {
            intercept = sample.null_fit()?.0;
        }
        // Newton's method, kept inside a bracket, and within a reach that doubles until it has one.
        let basis = Basis::plain(self.rows.layout());
        let (mut low, mut high, mut reach) = (f64::NEG_INFINITY, f64::INFINITY, 2.0);
        for _ in 0..2000 {
            let [loss, score, information] =
                self.rows.fold(&basis, &NullLikelihood { link: self.link, intercept })?;
            let step = score / information;
            if !has_intercept || score == 0.0 || high - low < 1e-7 * (1.0 + 1e-6 * intercept.abs())
            {
                return Ok((intercept, self.deviance(loss)));
            }
            // So short a step needs no pass: its error is its square, and that of the loss its cube.
            if step.abs() < 1e-4 {
                return Ok((intercept + step, self.deviance(loss - score * step / 2.0)));
            }
            *(if score > 0.0 { &mut low } else { &mut high }) = intercept;
            let (next, width) = (intercept + step.clamp(-reach, reach), high - low);
            let is_creeping = step.abs() > 0.5;
            intercept = match (is_creeping, width.is_finite()) {
                (true, false) => intercept + reach.copysign(step),
                (false, _) if low < next && next < high => next,
                _ => (low + high) / 2.0,
            };
            reach *= 2.0;
        }
        Err(Error::Convergence("the model with only the offset could not be fitted".into()))
    }

    /// The position that `options` ask for, or else 0, in a basis that suits the data.
    pub(crate) fn first_position(&self, options: &Options) -> Result<Position> {
        let mut basis = Basis::plain(self.rows.layout());
        let mut coefficients = options.start.clone().unwrap_or_else(|| vec![0.0; basis.width()]);
        let mut is_free = vec![true; basis.width()];
        let held = || {
            options.fixed.iter().copied().chain(options.omitted.iter().map(|&column| (column, 0.0)))
        };
        let fixed_exist = held().all(|(column, value)| column < basis.width() && value.is_finite());
        if coefficients.len() != basis.width()
            || !coefficients.iter().all(|c| c.is_finite())
            || !fixed_exist
        {
            let width = basis.width();
            return Err(Error::Data(format!(
                "start must hold {width} finite numbers, one for each coefficient"
            )));
        }
        for (column, value) in held() {
            (coefficients[column], is_free[column]) = (value, false);
        }
        let intercept = usize::from(basis.layout().has_intercept());
        let can_centre = intercept == 1 && is_free[0];
        let mut values = Vec::with_capacity(self.totals.probe.len());
        for (dense, by) in basis.standardisation[intercept..].iter_mut().enumerate() {
            values.clear();
            values.extend(self.totals.probe.iter().map(|row| row[dense]));
            *by = rough_standardisation(&mut values, can_centre)?;
        }
        Ok(Position {
            coefficients: basis.to_working(&coefficients),
            free: (0..basis.width()).filter(|&column| is_free[column]).collect(),
            basis,
            rank_is_known: false,
            aliased: vec![],
            escaped: vec![],
        })
    }

    /// Each column's weighted mean and population standard deviation.
    pub fn column_moments(&mut self) -> Result<Vec<(f64, f64)>> {
        let basis = self.first_position(&Options::default())?.basis;
        let [sums, squares] = self.rows.fold(&basis, &ColumnMoments)?;
        if !squares.iter().all(|square| square.is_finite()) {
            return Err(Error::NotFinite);
        }
        let moments = (0..basis.width()).map(|column| {
            let (slot, by) = (basis.design_slot(column), basis.standardisation_of(column));
            by.undo((sums[slot] / self.totals.weight, squares[slot] / self.totals.weight))
        });
        Ok(moments.collect())
    }

    /// One fused pass. `step` is the one that led to the position.
    pub(crate) fn view(
        &mut self,
        at: &Position,
        step: Option<&[f64]>,
        hessian: Option<Information>,
    ) -> Result<View> {
        self.run(at, self.pass(at, step, hessian))
    }

    /// A view as Newton's method takes it.
    pub(crate) fn point(&self, at: &Position, view: &View) -> Point {
        Point {
            coefficients: at.coefficients.clone(),
            deviance: view.deviance,
            gradient: view.gradient.clone(),
            movement: view.movement.unwrap_or_default(),
            cancelled: 2.0 * self.totals.saturated_loss,
        }
    }

    /// The mean weight of a row.
    pub(crate) fn row_weight(&self) -> f64 {
        self.totals.weight / self.totals.rows as f64
    }

    /// The view from R's first guess for each row, as a quadratic in the step from the position.
    pub(crate) fn view_about_responses(&mut self, at: &Position) -> Result<View> {
        let pass = self.pass(at, None, Some(Information::Expected));
        self.run(at, Likelihood { about_responses: true, ..pass })
    }

    pub(crate) fn pass(
        &self,
        at: &Position,
        step: Option<&[f64]>,
        hessian: Option<Information>,
    ) -> Likelihood {
        Likelihood {
            link: self.link,
            coefficients: at.basis.spread(&at.coefficients),
            step: step.map(|step| at.basis.spread(step)),
            hessian,
            about_responses: false,
            with_extents: false,
        }
    }

    pub(crate) fn run(&mut self, at: &Position, pass: Likelihood) -> Result<View> {
        let sum = self.rows.fold(&at.basis, &pass)?;
        // A step can overflow. Without one, only the data can be at fault.
        if pass.step.is_none() && !sum.gradient.iter().all(|value| value.is_finite()) {
            return Err(Error::NotFinite);
        }
        Ok(View {
            deviance: self.deviance(sum.loss),
            gradient: at.basis.gather(&sum.gradient),
            hessian: sum.hessian,
            movement: pass.step.map(|_| sum.movement),
            extents: sum.extents,
        })
    }
}

/// The median, and a power of two near the spread, which scales without rounding. They need only
/// be rough: what conditioning remains is dealt with by replacing columns.
fn rough_standardisation(values: &mut [f64], can_centre: bool) -> Result<Standardisation> {
    if !values.iter().all(|value| value.is_finite()) {
        return Err(Error::NotFinite);
    }
    values.sort_unstable_by(f64::total_cmp);
    let centre = if can_centre { values[values.len() / 2] } else { 0.0 };
    let spread = (values[0] - centre).abs().max((values[values.len() - 1] - centre).abs());
    let size = [spread, centre.abs(), 1.0].into_iter().find(|size| size.is_normal()).unwrap_or(1.0);
    let power_of_two = f64::from_bits(size.to_bits() & f64::INFINITY.to_bits());
    Ok(Standardisation { centre, scale: 1.0 / power_of_two })
}
