//! The quadratic model on a *face*: the coefficients that are not 0, with their signs held.
//!
//! There it is a linear system, which is solved by conjugate gradients until those have cost as
//! much as a Cholesky factor. The factor is kept, and guides them at later steps and penalties.

use super::factor::Factor;
use super::orthant::Orthant;
use super::quadratic::{Image, MOST_WORK, Quadratic};
use crate::Result;
use crate::fit::curvature::dot;
use crate::pass::add_scaled;

/// In products.
const CHEAP_FACTOR: f64 = 8.0;
const WIDEST_FACTOR: usize = 4000;

/// What one step leaves to the next.
#[derive(Default)]
pub(super) struct Kept {
    factor: Option<Factor>,
    /// The products that a new factor would have saved.
    pub rent: f64,
}

impl Kept {
    pub fn has_factor(&self) -> bool {
        self.factor.is_some()
    }
}

/// Some of the model's coordinates, and their columns.
pub(super) struct Face {
    pub members: Vec<usize>,
    pub columns: Vec<usize>,
}

impl Face {
    pub fn of(&self, values: &[f64]) -> Vec<f64> {
        self.members.iter().map(|&k| values[k]).collect()
    }
}

impl Quadratic<'_, '_> {
    /// In ascending order.
    pub(super) fn face(&self) -> Face {
        let is_free = |&k: &usize| {
            self.diagonal[k] > 0.0 && (self.l1[k] == 0.0 || self.origin[k] + self.change[k] != 0.0)
        };
        let members: Vec<usize> = (0..self.columns.len()).filter(is_free).collect();
        Face { columns: members.iter().map(|&k| self.columns[k]).collect(), members }
    }

    pub(super) fn has_cheap_factor(&self, face: &Face) -> bool {
        self.surface.lines().is_some() && self.surface.direct_cost(&face.columns) < CHEAP_FACTOR
    }

    /// The face, in the order of the kept factor, which is made to hold just its columns.
    pub(super) fn factored_face(&mut self) -> Result<Face> {
        let face = self.face();
        let Some(mut factor) = self.kept.factor.take() else { return Ok(face) };
        let mut is_new = vec![true; face.columns.len()];
        let mut leaving = vec![];
        for (place, column) in factor.columns.iter().enumerate() {
            match face.columns.binary_search(column) {
                Ok(at) => is_new[at] = false,
                Err(_) => leaving.push(place),
            }
        }
        let joining = face.columns.len() + leaving.len() - factor.columns.len();
        let changes = (joining + leaving.len()) as f64 / 2.0;
        if changes >= self.products_left(&face) {
            self.kept.rent += changes;
            return Ok(face);
        }
        leaving.into_iter().rev().for_each(|place| factor.remove(place));
        let member = |column| self.columns.binary_search(column).unwrap_or_default();
        let mut members: Vec<usize> = factor.columns.iter().map(member).collect();
        for (&k, _) in face.members.iter().zip(is_new).filter(|(_, is_new)| *is_new) {
            let image = self.lines()?.image(&self.columns[k..=k], &[1.0])?;
            let mut products = self.lines()?.read_all(&factor.columns, &image)?;
            let others = products.iter_mut().zip(&members);
            others.for_each(|(product, &other)| *product -= self.border[k] * self.border[other]);
            if !factor.push(self.columns[k], products, self.diagonal[k]) {
                return Ok(face);
            }
            members.push(k);
        }
        Ok(Face { members, columns: self.kept.factor.insert(factor).columns.clone() })
    }

    /// The face's linear system, and whether the goal was reached.
    pub(super) fn solve(
        &mut self,
        face: &Face,
        pull: &[f64],
        goal: f64,
    ) -> Result<(Vec<f64>, bool)> {
        let (left, can_factor) = (self.products_left(face), self.surface.lines().is_some());
        if left > 0.0 {
            let found = self.conjugate_gradients(face, pull, goal, left)?;
            let can_wait = !self.is_keeping && self.l1.iter().any(|&l1| l1 > 0.0);
            if found.1 || can_wait || !can_factor || face.members.len() > WIDEST_FACTOR {
                return Ok(found);
            }
        }
        self.factorise(face)?;
        match &self.kept.factor {
            Some(factor) => Ok((factor.solve(pull.to_vec()), true)),
            None => self.conjugate_gradients(face, pull, goal, MOST_WORK),
        }
    }

    /// Moves towards the minimum with the signs as they are. Coefficients that reach 0 stay there.
    pub(super) fn descend_face(&mut self, image: &mut Image, goal: f64) -> Result<()> {
        let face = self.factored_face()?;
        let now: Vec<f64> = face.members.iter().map(|&k| self.origin[k] + self.change[k]).collect();
        let mut pull = self.rests(&face, image)?;
        for ((pull, &k), now) in pull.iter_mut().zip(&face.members).zip(&now) {
            *pull -= self.l1[k].copysign(*now);
        }
        let direction = self.solve(&face, &pull, goal)?.0;
        // Going as far as the first zero always gains. Going further drops many at once.
        let orthant = Orthant { now: &now, l1: &face.of(&self.l1) };
        let first = orthant.first_zero(&direction).map_or(1.0, |(_, share)| share);
        let sure_gain = first * (1.0 - first / 2.0) * dot(&pull, &direction);
        let mut best = orthant.clipped(&direction, first);
        let factor = self.kept.factor.as_mut().filter(|_| first < 1.0);
        let walked = factor.map(|factor| orthant.walk(factor, &direction));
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
        self.kept.factor.take_if(|_| !self.is_keeping);
        for ((&k, now), change) in face.members.iter().zip(&now).zip(best) {
            self.change[k] = (now + change) - self.origin[k];
        }
        *image = self.image()?;
        Ok(())
    }

    fn product(&mut self, face: &Face, values: &[f64]) -> Result<Vec<f64>> {
        (self.work, self.kept.rent) = (self.work + 1.0, self.kept.rent + 1.0);
        let mut product = self.surface.product(&face.columns, values)?;
        let along: f64 = face.members.iter().zip(values).map(|(&k, v)| self.border[k] * v).sum();
        for ((product, &k), value) in product.iter_mut().zip(&face.members).zip(values) {
            *product += self.extra[k] * value - self.border[k] * along;
        }
        Ok(product)
    }

    fn products_left(&self, face: &Face) -> f64 {
        match (face.members.len() > WIDEST_FACTOR, self.has_cheap_factor(face)) {
            (true, _) => MOST_WORK,
            (_, true) => 0.0,
            _ => self.surface.direct_cost(&face.columns) - self.kept.rent,
        }
    }

    fn factorise(&mut self, face: &Face) -> Result<()> {
        (self.work, self.kept.factor) = (self.work + 1.0, None);
        let Some(lines) = self.surface.lines() else { return Ok(()) };
        let (mut block, border) = (lines.block(&face.columns)?, face.of(&self.border));
        for (at, &k) in face.members.iter().enumerate() {
            let line = &mut block.col_as_slice_mut(at)[at..];
            add_scaled(line, -border[at], &border[at..]);
            line[0] = self.diagonal[k];
        }
        self.kept.factor = Factor::new(block, &face.columns);
        self.kept.rent = if self.is_keeping { 0.0 } else { f64::INFINITY };
        Ok(())
    }

    fn conjugate_gradients(
        &mut self,
        face: &Face,
        pull: &[f64],
        goal: f64,
        most: f64,
    ) -> Result<(Vec<f64>, bool)> {
        let most = most.min(MOST_WORK).ceil() as usize;
        let inverse: Vec<f64> = face.members.iter().map(|&k| 1.0 / self.diagonal[k]).collect();
        let (mut solution, mut direction) = (vec![0.0; pull.len()], vec![0.0; pull.len()]);
        let (mut rest, mut earlier) = (pull.to_vec(), f64::INFINITY);
        for done in 0..=most {
            let mut guess: Vec<f64> = rest.iter().zip(&inverse).map(|(r, by)| r * by).collect();
            let square = dot(&rest, &guess);
            if square <= goal || done == most {
                return Ok((solution, square <= goal));
            }
            self.surface.workers().checkpoint()?;
            if let Some(factor) = &self.kept.factor {
                guess = factor.solve(rest.clone());
            }
            let square = dot(&rest, &guess);
            add_scaled(&mut guess, square / earlier, &direction);
            (direction, earlier) = (guess, square);
            let product = self.product(face, &direction)?;
            let share = square / dot(&direction, &product);
            if !(share > 0.0 && share.is_finite()) {
                break;
            }
            add_scaled(&mut solution, share, &direction);
            add_scaled(&mut rest, -share, &product);
        }
        Ok((solution, false))
    }
}
