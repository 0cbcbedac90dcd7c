//! One Newton step: the minimum of the loss's quadratic model plus the penalty.
//!
//! Coordinate descent finds which coefficients are not 0, and their signs. What remains is a
//! linear system on that [`Face`].

use super::face::{Face, Kept};
use super::surface::{Lines, Penalty, Surface};
use crate::fit::curvature::dot;
use crate::{Error, Result};

/// This share of the diagonal is added to it, so that dependent columns still give a step.
const DAMPING: f64 = 1e-12;
/// Curvature is added to a column whose own step would move its rows' η further than this.
const LONGEST_MOVE: f64 = 3.0;
/// A pull within this share of the threshold is rounding, and leaves a coefficient at 0.
const THRESHOLD_SLACK: f64 = 1e-10;
/// A pull is negligible if it would be so along a direction with this share of the curvature.
const FLATTEST: f64 = 1e-4;
/// Sweeps and products for one step. What is left undone falls to the next.
pub(super) const MOST_WORK: f64 = 2000.0;

#[derive(Default)]
pub(super) struct Step {
    /// For each of the columns.
    pub change: Vec<f64>,
    /// In the norm of the Hessian and the ridge: about its length in standard errors.
    pub length: f64,
    /// The share of it that may be wrong because the model was not solved exactly.
    pub slack: f64,
}

/// How exactly to solve: in the diagonal's norm, what may remain of the pull.
#[derive(Clone, Copy)]
pub(super) struct Accuracy {
    /// A pull of this size is far from the minimum, where an exact step is wasted.
    pub far: f64,
    /// The length of the error that the fit may be left with.
    pub allowed: f64,
    /// With this share left, the fit should be over.
    pub enough: f64,
    /// Whether to hold each column to [`LONGEST_MOVE`].
    pub is_cautious: bool,
}

/// `−pull' d + d' (H − border border' + extra) d / 2 + Σ l1 |origin + d|`. The border eliminates
/// the intercept, which centres every column without making it dense.
pub(super) struct Quadratic<'a, 'p> {
    pub surface: &'a mut dyn Surface<'p>,
    pub kept: &'a mut Kept,
    /// Whether a factor outlives the solve that it was made for.
    pub is_keeping: bool,
    pub columns: &'a [usize],
    pub origin: Vec<f64>,
    pull: Vec<f64>,
    pub border: Vec<f64>,
    pub extra: Vec<f64>,
    pub diagonal: Vec<f64>,
    pub l1: Vec<f64>,
    pub change: Vec<f64>,
    /// Sweeps and products so far.
    pub work: f64,
}

pub(super) fn step<'p>(
    (surface, kept): (&mut dyn Surface<'p>, &mut Kept),
    (columns, has_intercept): (&[usize], bool),
    (coefficients, gradient): (&[f64], &[f64]),
    penalty: &Penalty,
    accuracy: Accuracy,
) -> Result<Step> {
    let mut profile = &surface.profile(columns)?[..];
    if !profile.iter().all(|(square, _)| square.is_finite()) {
        return Err(Error::Data("a predictor is too large to square: rescale it".into()));
    }
    let pull_on = |j: usize| gradient[j] - penalty.l2[j] * coefficients[j];
    let eliminates = has_intercept && columns.first() == Some(&0) && penalty.l1[0] == 0.0;
    let root = if eliminates { (profile[0].0 + penalty.l2[0]).sqrt() } else { 0.0 };
    let over_root = if root > 0.0 { 1.0 / root } else { 0.0 };
    let first_pull = if eliminates { pull_on(0) * over_root } else { 0.0 };
    let columns = &columns[usize::from(eliminates)..];
    profile = &profile[usize::from(eliminates)..];

    let border: Vec<f64> = profile.iter().map(|(_, with_ones)| with_ones * over_root).collect();
    let each = || columns.iter().zip(profile).zip(&border);
    let extra_for = |j: usize, (own, with_ones): (f64, f64)| {
        // A rare level can overshoot unnoticed in the total, to where it has no curvature left.
        let size = if accuracy.is_cautious { (own / with_ones.abs()).min(1.0) } else { 0.0 };
        let least = penalty.violation(j, coefficients[j], gradient[j]) * size / LONGEST_MOVE;
        (penalty.l2[j] + DAMPING * own).max(least - own)
    };
    let extra: Vec<f64> = each().map(|((&j, &entries), _)| extra_for(j, entries)).collect();
    let is_keeping = surface.lines().is_some_and(|lines| lines.suits_updates(columns));
    if !is_keeping {
        *kept = Kept::default();
    }
    let mut model = Quadratic {
        is_keeping,
        origin: columns.iter().map(|&j| coefficients[j]).collect(),
        pull: each().map(|((&j, _), border)| pull_on(j) - border * first_pull).collect(),
        diagonal: (each().zip(&extra))
            .map(|(((_, (own, _)), border), extra)| (own - border * border).max(0.0) + extra)
            .collect(),
        l1: columns.iter().map(|&j| penalty.l1[j]).collect(),
        change: vec![0.0; columns.len()],
        surface,
        kept,
        columns,
        border,
        extra,
        work: 0.0,
    };
    // No direction is flatter than the ridge alone makes it.
    let by_ridge = columns.iter().zip(&model.diagonal).map(|(&j, own)| penalty.l2[j] / own);
    let flattest = by_ridge.fold(1.0, f64::min).max(FLATTEST);
    let (square, slack) = model.minimise(accuracy, flattest * accuracy.allowed.powi(2))?;
    let first = (first_pull - dot(&model.border, &model.change)) * over_root;
    let change = eliminates.then_some(first).into_iter().chain(model.change).collect();
    Ok(Step { change, length: (square.max(0.0) + first_pull * first_pull).sqrt(), slack })
}

/// The change so far, as the Hessian and the border see it.
pub(super) struct Image {
    values: Vec<f64>,
    along_border: f64,
}

impl Quadratic<'_, '_> {
    /// Gives the change's squared length, and its slack. `negligible` is a squared pull.
    fn minimise(&mut self, accuracy: Accuracy, negligible: f64) -> Result<(f64, f64)> {
        let is_stored = self.surface.refresh_cost().is_some();
        // With a factor, a digit costs much less than another step.
        let roughest = if self.kept.has_factor() { 0.01 } else { 0.3 };
        let goal_from = |square: f64| {
            let share = (square.sqrt() / accuracy.far).sqrt().min(roughest).max(accuracy.enough);
            let share = if is_stored { 1e-4 } else { share };
            (share, (share * share * square).max(negligible))
        };
        if self.l1.iter().all(|&l1| l1 == 0.0) {
            let face = self.factored_face()?;
            let pull = face.of(&self.pull);
            let square = pull.iter().zip(face.of(&self.diagonal)).map(|(r, d)| r * r / d).sum();
            let (share, goal) = goal_from(square);
            let (change, is_solved) = self.solve(&face, &pull, goal)?;
            face.members.iter().zip(&change).for_each(|(&k, &value)| self.change[k] = value);
            return Ok((dot(&pull, &change), if is_solved { share } else { f64::INFINITY }));
        }
        let mut image = self.image()?;
        let mut last = match self.kept.has_factor() {
            true => (0..self.columns.len()).map(|k| self.move_for(k, self.pull[k]).1).sum(),
            false => self.sweep(&mut image)?.0,
        };
        let (share, goal) = goal_from(last);
        let mut since_face = 0;
        // Small moves can hide a long valley, which a factor rules out.
        if self.kept.has_factor() || self.has_cheap_factor(&self.face()) {
            self.descend_face(&mut image, goal / 4.0)?;
            last = f64::INFINITY;
        }
        while last > goal && self.work < MOST_WORK {
            let (gain, signs_changed) = self.sweep(&mut image)?;
            let is_settled = signs_changed * 200 <= self.columns.len() || since_face >= 6;
            since_face += 1;
            if gain > goal && self.kept.has_factor() {
                self.descend_face(&mut image, goal / 4.0)?;
            } else if gain > goal && gain > 0.3 * last && is_settled {
                self.descend_face(&mut image, goal.max(1e-3 * gain) / 4.0)?;
                since_face = 0;
            }
            last = gain;
        }
        let extra: f64 = self.change.iter().zip(&self.extra).map(|(d, extra)| extra * d * d).sum();
        let own = self.lines()?.square(self.columns, &self.change, &image.values);
        let square = own - image.along_border.powi(2) + extra;
        Ok((square, if last <= goal { share } else { f64::INFINITY }))
    }

    pub(super) fn lines(&self) -> Result<&dyn Lines> {
        let missing = || Error::Data("the lasso needs the Hessian or the columns".into());
        self.surface.lines().ok_or_else(missing)
    }

    pub(super) fn image(&self) -> Result<Image> {
        let values = self.lines()?.image(self.columns, &self.change)?;
        Ok(Image { values, along_border: dot(&self.border, &self.change) })
    }

    /// What remains of the pull on a coordinate, before the lasso, given its entry of the image.
    #[inline]
    fn rest(&self, k: usize, entry: f64, image: &Image) -> f64 {
        self.pull[k] - entry + self.border[k] * image.along_border - self.extra[k] * self.change[k]
    }

    pub(super) fn rests(&self, face: &Face, image: &Image) -> Result<Vec<f64>> {
        let entries = self.lines()?.read_all(&face.columns, &image.values)?;
        Ok(face.members.iter().zip(entries).map(|(&k, entry)| self.rest(k, entry, image)).collect())
    }

    /// Where this pull takes a coordinate on its own, and that move's squared size.
    #[inline]
    fn move_for(&self, k: usize, rest: f64) -> (f64, f64) {
        let (old, diagonal) = (self.origin[k] + self.change[k], self.diagonal[k]);
        let aim = rest + diagonal * old;
        let is_held = aim.abs() <= self.l1[k] * (1.0 + THRESHOLD_SLACK) || diagonal <= 0.0;
        let new = if is_held { 0.0 } else { (aim - self.l1[k].copysign(aim)) / diagonal };
        (new, diagonal * (new - old) * (new - old))
    }

    /// Minimises along each coordinate. Gives the moves' squared size, and how many changed a sign.
    fn sweep(&mut self, image: &mut Image) -> Result<(f64, usize)> {
        self.surface.workers().checkpoint()?;
        let (mut gain, mut signs_changed) = (0.0, 0);
        for k in 0..self.columns.len() {
            let (lines, old) = (self.lines()?, self.origin[k] + self.change[k]);
            let rest = self.rest(k, lines.read(self.columns[k], &image.values), image);
            let (new, square) = self.move_for(k, rest);
            if new != old {
                let amount = (new - self.origin[k]) - self.change[k];
                lines.add(self.columns[k], amount, &mut image.values);
                image.along_border += amount * self.border[k];
                self.change[k] = new - self.origin[k];
                gain += square;
                signs_changed += usize::from(new * old <= 0.0);
            }
        }
        self.work += 1.0;
        self.kept.rent += f64::from(!self.kept.has_factor());
        Ok((gain, signs_changed))
    }
}
