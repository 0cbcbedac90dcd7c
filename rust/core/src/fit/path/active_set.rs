//! The minimum of a quadratic model over the coefficients that are free to move.
//!
//! That is a linear system, which conjugate gradients solve. Their preconditioner is the system's
//! own factor at some earlier step, so a path needs few factorisations. With a new factor, the
//! first iteration is Newton's step.

use super::quadratic::{Costs, Hessian, Iterate, Quadratic};
use crate::Result;
use crate::linalg::updated::UpdatedCholesky;
use crate::linalg::{add_scaled, dot};

/// An old factor cannot be trusted with a newcomer that the others explain all but this share of.
const LEAST_PIVOT: f64 = 1e-3;
/// A factorisation does about this many multiplications in the time of one with a sparse entry.
const FACTORISING_SPEED: usize = 12;

/// What one step leaves to the next.
#[derive(Default)]
pub(super) struct Kept {
    factor: Option<Factor>,
    /// The work that a new factor would have saved. One is made once this would have paid for it,
    /// so neither factorising nor the lack of it can waste more than half of the time.
    wasted: usize,
}

/// The factor of some coefficients' system, scaled to a unit diagonal, where it changes slowly.
struct Factor {
    /// The coefficients' positions among all, in the factor's order.
    positions: Vec<usize>,
    cholesky: UpdatedCholesky,
}

impl Factor {
    fn remove(&mut self, place: usize) {
        self.positions.remove(place);
        self.cholesky.remove(place);
    }
}

/// A point nearer to the free coefficients' minimum.
pub(super) struct Solved {
    pub at: Iterate,
    /// The squared size of the move there.
    pub size: f64,
    /// Whether it is as near as was asked.
    pub is_done: bool,
}

/// About how long things take for the free coefficients, in units of one sparse entry.
pub(super) struct Prices {
    pub product: usize,
    solve: usize,
    factor: usize,
}

impl Prices {
    /// Sparse columns can be so quick to sweep that even solving with a factor is slow beside them.
    pub fn repay_keeping(&self) -> bool {
        self.solve <= 2 * self.product
    }
}

impl Kept {
    pub fn has_factor(&self) -> bool {
        self.factor.is_some()
    }

    pub fn waste(&mut self, work: usize) {
        self.wasted = self.wasted.saturating_add(work);
    }
}

impl<H: Hessian> Quadratic<'_, H> {
    pub(super) fn prices(&self, free: &[usize]) -> Prices {
        let (Costs { image, reading, block, .. }, size) = (self.hessian.costs(free), free.len());
        let factor = block + 2 * size * size + size.saturating_pow(3) / (6 * FACTORISING_SPEED);
        Prices { product: image + reading, solve: size * size / 4, factor }
    }

    /// Does nothing unless there is a factor or one is due. `goal` gives the squared residual to
    /// reach from the first.
    pub(super) fn solve_active_set(
        &self,
        at: &Iterate,
        kept: &mut Kept,
        goal: impl Fn(f64) -> f64,
    ) -> Result<Option<Solved>> {
        // Finding the exact price at every sweep would slow down those over sparse columns.
        if !kept.has_factor() && kept.wasted < self.swept.len().pow(2) {
            return Ok(None);
        }
        let is_free = |&k: &usize| self.terms[k].is_smooth_at(at.values[k]);
        let free: Vec<usize> = self.swept.iter().copied().filter(is_free).collect();
        let prices = self.prices(&free);
        if kept.wasted >= prices.factor {
            *kept = Kept::default();
            kept.factor = Some(self.factorise(&free)?);
        }
        let factor = kept.factor.take().and_then(|old| self.update(old, &free, &prices));
        let Some(mut factor) = factor else { return Ok(None) };
        let iteration = (prices.product + prices.solve).max(1);
        let most = 2 + (prices.factor - kept.wasted) / iteration;
        let (solved, iterations) = self.conjugate_gradients(at.clone(), &mut factor, goal, most)?;
        kept.waste(iterations.saturating_sub(1) * iteration);
        kept.factor = Some(factor).filter(|_| prices.repay_keeping());
        Ok(Some(solved))
    }

    fn factorise(&self, free: &[usize]) -> Result<Factor> {
        let mut block = self.hessian.block(free, self.workers)?;
        let (scales, borders) = (self.scales(free), self.borders_of(free));
        for j in 0..free.len() {
            let column = &mut block.col_as_slice_mut(j)[j..];
            borders.iter().for_each(|border| add_scaled(column, -border[j], &border[j..]));
            column.iter_mut().zip(&scales[j..]).for_each(|(entry, own)| *entry *= own * scales[j]);
            column[0] = 1.0;
        }
        let positions = free.iter().map(|&k| self.working[k]).collect();
        Ok(Factor { positions, cholesky: UpdatedCholesky::new(block.as_mut(), self.workers)? })
    }

    /// Makes a factor hold just the free coefficients, unless that is unsafe or slow.
    fn update(&self, mut factor: Factor, free: &[usize], prices: &Prices) -> Option<Factor> {
        let (mut members, mut leaving, mut is_new) = (vec![], vec![], vec![true; free.len()]);
        for (place, position) in factor.positions.iter().enumerate() {
            match free.binary_search_by_key(position, |&k| self.working[k]) {
                Ok(index) => {
                    is_new[index] = false;
                    members.push(free[index]);
                }
                Err(_) => leaving.push(place),
            }
        }
        let changes = leaving.len() + free.len() - members.len();
        if changes * (prices.product + prices.solve) / 2 > prices.factor {
            return None;
        }
        leaving.into_iter().rev().for_each(|place| factor.remove(place));
        let mut scales = self.scales(&members);
        for (&k, _) in free.iter().zip(is_new).filter(|(_, is_new)| *is_new) {
            let (unit, scale) = (self.images(&[k], &[1.0]), self.curvature(k).sqrt().recip());
            let mut entries = self.products(&members, &unit);
            entries.iter_mut().zip(&scales).for_each(|(entry, own)| *entry *= own * scale);
            factor.cholesky.push(entries, LEAST_PIVOT).then_some(())?;
            factor.positions.push(self.working[k]);
            members.push(k);
            scales.push(scale);
        }
        Some(factor)
    }

    fn scales(&self, members: &[usize]) -> Vec<f64> {
        members.iter().map(|&k| self.curvature(k).sqrt().recip()).collect()
    }

    /// A coefficient that reaches 0 or a bound is held there, and the others start again. Also
    /// gives the iterations that met no such end.
    fn conjugate_gradients(
        &self,
        mut at: Iterate,
        factor: &mut Factor,
        goal: impl Fn(f64) -> f64,
        most: usize,
    ) -> Result<(Solved, usize)> {
        let member = |position| self.working.partition_point(|other| other < position);
        let mut members: Vec<usize> = factor.positions.iter().map(member).collect();
        let (mut scales, mut residual) = (self.scales(&members), self.residuals(&members, &at));
        let (mut direction, mut last_size) = (vec![], f64::INFINITY);
        let (mut moved, mut iterations, mut enough) = (0.0, 0, None);
        while iterations < most {
            self.workers.checkpoint()?;
            let mut next: Vec<f64> = residual.iter().zip(&scales).map(|(r, s)| r * s).collect();
            factor.cholesky.solve(&mut next);
            next.iter_mut().zip(&scales).for_each(|(value, scale)| *value *= scale);
            let size = dot(&residual, &next);
            if size <= enough.unwrap_or(0.0) {
                return Ok((Solved { at, size: moved, is_done: true }, iterations));
            }
            enough.get_or_insert_with(|| goal(size));
            add_scaled(&mut next, size / last_size, &direction);
            (direction, last_size) = (next, size);

            let images = self.images(&members, &direction);
            let mut fall = self.products(&members, &images);
            for ((fall, &k), step) in fall.iter_mut().zip(&members).zip(&direction) {
                *fall += self.ridge(k) * step;
            }
            let length = size / dot(&direction, &fall);
            if !(length > 0.0 && length.is_finite()) {
                break;
            }
            let (share, blocker) = self.advance(&mut at, &members, (&direction, &images), length);
            add_scaled(&mut residual, -share, &fall);
            moved += share * size;
            match blocker {
                None => iterations += 1,
                Some(place) => {
                    factor.remove(place);
                    members.remove(place);
                    scales.remove(place);
                    residual.remove(place);
                    direction.clear();
                }
            }
        }
        Ok((Solved { at, size: moved, is_done: false }, iterations))
    }

    /// Goes `length` times a direction, or until a coefficient leaves its smooth range. Gives the
    /// multiple that it went, and that coefficient's place.
    fn advance(
        &self,
        at: &mut Iterate,
        members: &[usize],
        (direction, images): (&[f64], &Iterate),
        length: f64,
    ) -> (f64, Option<usize>) {
        let ranges = members.iter().map(|&k| self.terms[k].smooth_range(at.values[k]));
        let ranges: Vec<(f64, f64)> = ranges.collect();
        let end = |i: usize| if direction[i] > 0.0 { ranges[i].1 } else { ranges[i].0 };
        let (mut share, mut blocker) = (length, None);
        for (i, &k) in members.iter().enumerate().filter(|&(i, _)| direction[i] != 0.0) {
            let reach = (end(i) - at.values[k]) / direction[i];
            if reach < share {
                (share, blocker) = (reach, Some(i));
            }
        }
        for ((&k, step), &(low, high)) in members.iter().zip(direction).zip(&ranges) {
            at.values[k] = (at.values[k] + share * step).clamp(low, high);
        }
        blocker.inspect(|&i| at.values[members[i]] = end(i));
        at.add_images(share, images);
        (share, blocker)
    }
}
