//! One Newton step: the minimum of the loss's quadratic model plus the penalty.
//!
//! Coordinate descent finds which coefficients are not 0, and their signs. On that *face* the
//! problem is a linear system, which is solved by conjugate gradients until those have cost as
//! much as a Cholesky factor, and from then on by the factor.

use faer::linalg::solvers::Llt;
use faer::{Mat, Side};

use super::orthant::{Orthant, solve};
use super::surface::{Lines, Penalty, Surface};
use crate::pass::add_scaled;
use crate::solver::curvature::dot;
use crate::{Error, Result};

/// This share of the diagonal is added to it, so that dependent columns still give a step.
const DAMPING: f64 = 1e-12;
/// Curvature is added to a column whose own step would move its rows' η further than this.
const LONGEST_MOVE: f64 = 3.0;
/// A pull within this share of the threshold is rounding, and leaves a coefficient at 0.
const THRESHOLD_SLACK: f64 = 1e-10;
/// In products.
const CHEAP_FACTOR: f64 = 8.0;
const WIDEST_FACTOR: usize = 4000;
/// Sweeps and products for one step. What is left undone falls to the next.
const MOST_WORK: f64 = 2000.0;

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
    pub negligible: f64,
    /// With this share left, the fit should be over.
    pub enough: f64,
    /// Whether to hold each column to [`LONGEST_MOVE`].
    pub is_cautious: bool,
}

/// `−pull' d + d' (H − border border' + extra) d / 2 + Σ l1 |origin + d|`. The border eliminates
/// the intercept, which centres every column without making it dense.
struct Quadratic<'a, 'p> {
    surface: &'a mut dyn Surface<'p>,
    columns: &'a [usize],
    origin: Vec<f64>,
    pull: Vec<f64>,
    border: Vec<f64>,
    extra: Vec<f64>,
    diagonal: Vec<f64>,
    l1: Vec<f64>,
    change: Vec<f64>,
    /// Sweeps and products so far.
    work: f64,
}

pub(super) fn step<'p>(
    surface: &mut dyn Surface<'p>,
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
    let mut model = Quadratic {
        origin: columns.iter().map(|&j| coefficients[j]).collect(),
        pull: each().map(|((&j, _), border)| pull_on(j) - border * first_pull).collect(),
        diagonal: (each().zip(&extra))
            .map(|(((_, (own, _)), border), extra)| (own - border * border).max(0.0) + extra)
            .collect(),
        l1: columns.iter().map(|&j| penalty.l1[j]).collect(),
        change: vec![0.0; columns.len()],
        surface,
        columns,
        border,
        extra,
        work: 0.0,
    };
    let (square, slack) = model.minimise(accuracy)?;
    let first = (first_pull - dot(&model.border, &model.change)) * over_root;
    let change = eliminates.then_some(first).into_iter().chain(model.change).collect();
    Ok(Step { change, length: (square.max(0.0) + first_pull * first_pull).sqrt(), slack })
}

/// Some of the model's coordinates, and their columns.
struct Face {
    members: Vec<usize>,
    columns: Vec<usize>,
}

impl Face {
    fn of(&self, values: &[f64]) -> Vec<f64> {
        self.members.iter().map(|&k| values[k]).collect()
    }
}

/// The change so far, as the Hessian and the border see it.
struct Image {
    values: Vec<f64>,
    along_border: f64,
}

impl Quadratic<'_, '_> {
    /// Gives the change's squared length, and its slack.
    fn minimise(&mut self, accuracy: Accuracy) -> Result<(f64, f64)> {
        let is_stored = self.surface.refresh_cost().is_some();
        let goal_from = |square: f64| {
            let share = (square.sqrt() / accuracy.far).sqrt().min(0.3).max(accuracy.enough);
            let share = if is_stored { 1e-4 } else { share };
            (share, (share * share * square).max(accuracy.negligible.powi(2)))
        };
        if self.l1.iter().all(|&l1| l1 == 0.0) {
            let face = self.face();
            let pull = face.of(&self.pull);
            let square = pull.iter().zip(face.of(&self.diagonal)).map(|(r, d)| r * r / d).sum();
            let (share, goal) = goal_from(square);
            let (mut change, mut is_solved) = match self.products_left(&face) > 0.0 {
                true => self.conjugate_gradients(&face, &pull, goal)?,
                false => (vec![0.0; pull.len()], false),
            };
            if !is_solved && let Some(factor) = self.factor(&face)? {
                (change, is_solved) = (solve(&factor, pull.clone()), true);
            }
            face.members.iter().zip(&change).for_each(|(&k, &value)| self.change[k] = value);
            return Ok((dot(&pull, &change), if is_solved { share } else { f64::INFINITY }));
        }
        let mut image = self.image()?;
        let mut last = self.sweep(&mut image)?.0;
        let (share, goal) = goal_from(last);
        let mut since_face = 0;
        // Small moves can hide a long valley, which a cheap factor rules out.
        if self.surface.direct_cost(&self.face().columns) < CHEAP_FACTOR {
            self.work += CHEAP_FACTOR;
            self.descend_face(&mut image, goal)?;
            last = f64::INFINITY;
        }
        while last > goal && self.work < MOST_WORK {
            let (gain, signs_changed) = self.sweep(&mut image)?;
            let is_settled = signs_changed * 200 <= self.columns.len() || since_face >= 6;
            since_face += 1;
            if gain > goal && gain > 0.3 * last && is_settled {
                self.descend_face(&mut image, goal.max(1e-3 * gain) / 4.0)?;
                since_face = 0;
            }
            last = gain;
        }
        let lines = self.lines()?;
        let moved = (0..self.columns.len()).filter(|&k| self.change[k] != 0.0);
        let square = moved.map(|k| self.change[k] * (self.pull[k] - self.rest(lines, k, &image)));
        Ok((square.sum(), if last <= goal { share } else { f64::INFINITY }))
    }

    fn lines(&self) -> Result<&dyn Lines> {
        let missing = || Error::Data("the lasso needs the Hessian or the columns".into());
        self.surface.lines().ok_or_else(missing)
    }

    fn image(&self) -> Result<Image> {
        let values = self.lines()?.image(self.columns, &self.change)?;
        Ok(Image { values, along_border: dot(&self.border, &self.change) })
    }

    /// What remains of the pull on a coordinate, before the lasso.
    #[inline]
    fn rest(&self, lines: &dyn Lines, k: usize, image: &Image) -> f64 {
        self.pull[k] - lines.read(self.columns[k], &image.values)
            + self.border[k] * image.along_border
            - self.extra[k] * self.change[k]
    }

    /// Minimises along each coordinate. Gives the moves' squared size, and how many changed a sign.
    fn sweep(&mut self, image: &mut Image) -> Result<(f64, usize)> {
        self.surface.workers().checkpoint()?;
        let (mut gain, mut signs_changed) = (0.0, 0);
        for k in 0..self.columns.len() {
            let (lines, diagonal) = (self.lines()?, self.diagonal[k]);
            let old = self.origin[k] + self.change[k];
            let aim = self.rest(lines, k, image) + diagonal * old;
            let is_held = aim.abs() <= self.l1[k] * (1.0 + THRESHOLD_SLACK) || diagonal <= 0.0;
            let new = if is_held { 0.0 } else { (aim - self.l1[k].copysign(aim)) / diagonal };
            if new != old {
                let amount = (new - self.origin[k]) - self.change[k];
                lines.add(self.columns[k], amount, &mut image.values);
                image.along_border += amount * self.border[k];
                self.change[k] = new - self.origin[k];
                gain += diagonal * amount * amount;
                signs_changed += usize::from(new * old <= 0.0);
            }
        }
        self.work += 1.0;
        Ok((gain, signs_changed))
    }

    fn face(&self) -> Face {
        let is_free = |&k: &usize| {
            self.diagonal[k] > 0.0 && (self.l1[k] == 0.0 || self.origin[k] + self.change[k] != 0.0)
        };
        let members: Vec<usize> = (0..self.columns.len()).filter(is_free).collect();
        Face { columns: members.iter().map(|&k| self.columns[k]).collect(), members }
    }

    /// Moves towards the minimum with the signs as they are. Coefficients that reach 0 stay there.
    fn descend_face(&mut self, image: &mut Image, goal: f64) -> Result<()> {
        let (face, lines) = (self.face(), self.lines()?);
        let now: Vec<f64> = face.members.iter().map(|&k| self.origin[k] + self.change[k]).collect();
        let rest =
            |(&k, &now): (&usize, &f64)| self.rest(lines, k, image) - self.l1[k].copysign(now);
        let pull: Vec<f64> = face.members.iter().zip(&now).map(rest).collect();
        let factor = self.factor(&face)?;
        let direction = match &factor {
            Some(factor) => solve(factor, pull.clone()),
            None => self.conjugate_gradients(&face, &pull, goal)?.0,
        };
        // Going as far as the first zero always gains. Going further drops many at once.
        let orthant = Orthant { now: &now, l1: &face.of(&self.l1) };
        let first = orthant.first_zero(&direction).map_or(1.0, |(_, share)| share);
        let sure_gain = first * (1.0 - first / 2.0) * dot(&pull, &direction);
        let mut best = orthant.clipped(&direction, first);
        let walked = factor.filter(|_| first < 1.0).map(|factor| orthant.walk(&factor, &direction));
        let further = [1.0, 0.5, 0.2, 0.05].into_iter().filter(|&share| share > first);
        for change in
            walked.into_iter().chain(further.map(|share| orthant.clipped(&direction, share)))
        {
            if dot(&pull, &change) - dot(&change, &self.product(&face, &change)?) / 2.0 > sure_gain
            {
                best = change;
                break;
            }
        }
        for ((&k, now), change) in face.members.iter().zip(&now).zip(best) {
            self.change[k] = (now + change) - self.origin[k];
        }
        *image = self.image()?;
        Ok(())
    }

    fn product(&mut self, face: &Face, values: &[f64]) -> Result<Vec<f64>> {
        self.work += 1.0;
        let mut product = self.surface.product(&face.columns, values)?;
        let along: f64 = face.members.iter().zip(values).map(|(&k, v)| self.border[k] * v).sum();
        for ((product, &k), value) in product.iter_mut().zip(&face.members).zip(values) {
            *product += self.extra[k] * value - self.border[k] * along;
        }
        Ok(product)
    }

    fn products_left(&self, face: &Face) -> f64 {
        let can_wait = face.members.len() > WIDEST_FACTOR;
        if can_wait { MOST_WORK } else { self.surface.direct_cost(&face.columns) - self.work }
    }

    /// The face's Cholesky factor, once products have cost as much.
    fn factor(&mut self, face: &Face) -> Result<Option<Llt<f64>>> {
        if self.products_left(face) > 0.0 || self.surface.lines().is_none() {
            return Ok(None);
        }
        self.work += 1.0;
        let (lines, size) = (self.lines()?, face.members.len());
        let (mut block, mut image) = (Mat::zeros(size, size), lines.image(&[], &[])?);
        let border = face.of(&self.border);
        for (at, (&k, &column)) in face.members.iter().zip(&face.columns).enumerate() {
            if at % 64 == 63 {
                self.surface.workers().checkpoint()?;
            }
            image.fill(0.0);
            lines.add(column, 1.0, &mut image);
            let line = block.col_as_slice_mut(at);
            for below in at + 1..size {
                line[below] = lines.read(face.columns[below], &image) - border[below] * border[at];
            }
            line[at] = self.diagonal[k];
        }
        // Rounding can leave the matrix of dependent columns just short of positive.
        for damping in [1e-10, 1e-8, 1e-6, 0.0] {
            if let Ok(factor) = block.llt(Side::Lower) {
                return Ok(Some(factor));
            }
            (0..size).for_each(|at| block[(at, at)] *= 1.0 + damping);
        }
        Ok(None)
    }

    /// The face's linear system, and whether the goal was reached.
    fn conjugate_gradients(
        &mut self,
        face: &Face,
        pull: &[f64],
        goal: f64,
    ) -> Result<(Vec<f64>, bool)> {
        let most = Some(self.products_left(face)).filter(|&left| left > 0.0).unwrap_or(MOST_WORK);
        let most = most.min(MOST_WORK).ceil() as usize;
        let inverse: Vec<f64> = face.members.iter().map(|&k| 1.0 / self.diagonal[k]).collect();
        let (mut solution, mut direction) = (vec![0.0; pull.len()], vec![0.0; pull.len()]);
        let (mut rest, mut earlier) = (pull.to_vec(), f64::INFINITY);
        for done in 0..=most {
            let square: f64 = rest.iter().zip(&inverse).map(|(r, inverse)| r * r * inverse).sum();
            if square <= goal || done == most {
                return Ok((solution, square <= goal));
            }
            self.surface.workers().checkpoint()?;
            let kept = square / earlier;
            for ((direction, rest), inverse) in direction.iter_mut().zip(&rest).zip(&inverse) {
                *direction = rest * inverse + kept * *direction;
            }
            let product = self.product(face, &direction)?;
            let share = square / dot(&direction, &product);
            if !(share > 0.0 && share.is_finite()) {
                break;
            }
            add_scaled(&mut solution, share, &direction);
            add_scaled(&mut rest, -share, &product);
            earlier = square;
        }
        Ok((solution, false))
    }
}
