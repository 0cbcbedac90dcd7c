//! Convex cones, each given by vectors that generate it: the cone holds their sums with
//! non-negative weights. Separation is described by such cones.

use std::collections::BTreeMap;

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::add_scaled;
use crate::Result;
use crate::runtime::memory;

/// A generator that the others reach to within this share of its length is redundant.
const REDUNDANT: f64 = 1e-12;
/// Redundancy is tested against at most this many generators, so that thinning takes linear time
/// even where none is redundant. A redundant generator that stays does no harm.
const MOST_TESTED: usize = 512;

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Scales a vector to unit length, unless it is 0.
pub(crate) fn normalise(vector: &mut [f64]) {
    let length = dot(vector, vector).sqrt().max(f64::MIN_POSITIVE);
    vector.iter_mut().for_each(|value| *value /= length);
}

/// Whether `target` is within `tolerance` of the cone of `generators`, which are of unit length
/// and lie end to end.
pub(crate) fn contains(generators: &[f64], target: &[f64], tolerance: f64) -> bool {
    miss_of(generators, target, tolerance).is_none()
}

/// A direction that has a positive product with some of the vectors, each of `width` numbers, and a
/// negative one with none, if there is one.
pub(crate) fn ascent(vectors: &[f64], width: usize) -> Option<Vec<f64>> {
    let (scaled, units) = equilibrated(vectors, width);
    // There is none exactly if a mix of all the vectors, with positive weights, is 0.
    let mut target = vec![0.0; width];
    scaled.chunks_exact(width).for_each(|vector| add_scaled(&mut target, -1.0, vector));
    let miss = miss_of(&scaled, &target, 1e-9 * (scaled.len() / width) as f64)?;
    let least = 1e-12 * dot(&miss, &miss).sqrt();
    let part = |(miss, unit): (&f64, f64)| if miss.abs() > least { -miss / unit } else { 0.0 };
    Some(miss.iter().zip(units).map(part).collect())
}

/// `target` less the nearest point of the cone, unless that is within `tolerance`. This is Lawson
/// and Hanson's non-negative least squares.
fn miss_of(generators: &[f64], target: &[f64], tolerance: f64) -> Option<Vec<f64>> {
    let (mut active, mut weights) = (Vec::<&[f64]>::new(), vec![]);
    let (mut residual, mut last_miss) = (target.to_vec(), f64::INFINITY);
    loop {
        let miss = dot(&residual, &residual).sqrt();
        if miss <= tolerance || miss >= last_miss {
            return (miss > tolerance).then_some(residual);
        }
        let Some(entering) = most_aligned(generators, &residual, miss) else {
            return Some(residual);
        };
        last_miss = miss;
        active.push(entering);
        weights.push(0.0);
        loop {
            let wanted;
            (wanted, residual) = least_squares(&active, target);
            // Go towards the unconstrained weights until one of them reaches 0, and drop that one.
            let blocked = (0..active.len()).filter(|&k| wanted[k] <= 0.0);
            let shares = blocked.map(|k| (k, weights[k] / (weights[k] - wanted[k]).max(1e-300)));
            let Some((leaving, share)) = shares.min_by(|a, b| a.1.total_cmp(&b.1)) else {
                weights = wanted;
                break;
            };
            weights.iter_mut().zip(wanted).for_each(|(now, to)| *now += share * (to - *now));
            active.remove(leaving);
            weights.remove(leaving);
        }
    }
}

/// The generator with the largest positive product with `residual`, or an early one that is good
/// enough. Most targets lie in the cone of the first few generators, and never read the rest.
fn most_aligned<'a>(generators: &'a [f64], residual: &[f64], length: f64) -> Option<&'a [f64]> {
    let (mut best, mut most) = (None, 1e-14 * length);
    for (index, generator) in generators.chunks_exact(residual.len()).enumerate() {
        if index >= 64 && index.is_power_of_two() && most > 1e-6 * length {
            break;
        }
        let product = dot(generator, residual);
        if product > most {
            (best, most) = (Some(generator), product);
        }
    }
    best
}

/// The weights of `columns` that come closest to `target`, and the residual, by Gram-Schmidt.
fn least_squares(columns: &[&[f64]], target: &[f64]) -> (Vec<f64>, Vec<f64>) {
    let (mut axes, mut triangle) = (Vec::<Vec<f64>>::new(), vec![]);
    let project = |axes: &[Vec<f64>], vector: &[f64]| {
        let (mut parts, mut rest) = (vec![0.0; axes.len()], vector.to_vec());
        // The second round restores the orthogonality that cancellation loses.
        for (k, axis) in axes.iter().enumerate().chain(axes.iter().enumerate()) {
            let part = dot(axis, &rest);
            parts[k] += part;
            add_scaled(&mut rest, -part, axis);
        }
        (parts, rest)
    };
    for column in columns {
        let (parts, mut rest) = project(&axes, column);
        let length = dot(&rest, &rest).sqrt();
        // A column that depends on the others gets the weight 0.
        let pivot = if length > 1e-14 { length } else { f64::INFINITY };
        rest.iter_mut().for_each(|value| *value /= pivot);
        triangle.push((parts, pivot));
        axes.push(rest);
    }
    let (mut weights, residual) = project(&axes, target);
    for (k, (parts, pivot)) in triangle.iter().enumerate().rev() {
        let weight = weights[k] / pivot;
        weights[k] = weight;
        add_scaled(&mut weights[..k], -weight, parts);
    }
    (weights, residual)
}

/// The positions of some of the vectors, each of `width` numbers, that generate the same cone as
/// all of them. None is redundant unless there are many hundreds.
pub fn essential(vectors: &[f64], width: usize) -> Vec<usize> {
    let scaled = equilibrated(vectors, width).0;
    // In sorted data each vector lies outside the cone of those before it, so they are scrambled.
    let mut order: Vec<usize> = (0..vectors.len() / width.max(1)).collect();
    order.sort_by_key(|&index| (index as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let (mut kept, mut tested) = (vec![], vec![]);
    let most_tested = MOST_TESTED.max(4 * width);
    for index in order {
        let vector = &scaled[index * width..][..width];
        if !contains(&tested, vector, REDUNDANT) {
            kept.push(index);
            if kept.len() <= most_tested {
                tested.extend_from_slice(vector);
            }
        }
    }
    if kept.len() <= most_tested {
        for at in (0..kept.len()).rev() {
            let vector: Vec<f64> = tested.drain(at * width..(at + 1) * width).collect();
            if contains(&tested, &vector, REDUNDANT) {
                kept.remove(at);
            } else {
                tested.extend(vector);
            }
        }
    }
    kept
}

/// The vectors at unit length, and the units, in which each coordinate's typical size is 1. The median
/// sets the unit, so that an outlier does not make all the other vectors look parallel.
fn equilibrated(vectors: &[f64], width: usize) -> (Vec<f64>, Vec<f64>) {
    let (mut scaled, mut units) = (vectors.to_vec(), vec![1.0; width]);
    for (coordinate, unit) in units.iter_mut().enumerate() {
        let sizes = vectors.iter().skip(coordinate).step_by(width).map(|value| value.abs());
        let mut sizes: Vec<f64> = sizes.filter(|&size| size > 0.0).collect();
        if let Some(middle) = sizes.len().checked_sub(1).map(|last| last / 2) {
            *unit = *sizes.select_nth_unstable_by(middle, f64::total_cmp).1;
            scaled.iter_mut().skip(coordinate).step_by(width).for_each(|value| *value /= *unit);
        }
    }
    scaled.chunks_exact_mut(width.max(1)).for_each(normalise);
    (scaled, units)
}

/// Collects a cone's generators one at a time, and drops redundant ones as it goes.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Generators {
    /// By the positions that are not 0, so that each test has few dimensions.
    groups: BTreeMap<Vec<usize>, Group>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Group {
    values: Vec<f64>,
    /// The length of `values` after it was last thinned.
    thinned: usize,
}

impl Group {
    fn extend(&mut self, values: impl IntoIterator<Item = f64>, width: usize) {
        self.values.extend(values);
        if self.values.len() > 2 * self.thinned + 256 * width {
            self.thin(width);
        }
    }

    fn thin(&mut self, width: usize) {
        let kept = essential(&self.values, width).into_iter();
        self.values = kept.flat_map(|at| &self.values[at * width..][..width]).copied().collect();
        self.thinned = self.values.len();
    }
}

impl Generators {
    /// Entries that are only rounding error must already be exactly 0.
    pub fn insert(&mut self, vector: &[f64]) {
        let support: Vec<usize> = (0..vector.len()).filter(|&at| vector[at] != 0.0).collect();
        if let width @ 1.. = support.len() {
            let values = vector.iter().copied().filter(|&value| value != 0.0);
            self.groups.entry(support).or_default().extend(values, width);
        }
    }

    pub fn merge(&mut self, later: Self) {
        for (support, group) in later.groups {
            let width = support.len();
            self.groups.entry(support).or_default().extend(group.values, width);
        }
    }

    /// A row for each generator.
    pub fn into_matrix(mut self, width: usize) -> Result<Array2<f64>> {
        let mut count = 0;
        for (support, group) in &mut self.groups {
            group.thin(support.len());
            count += group.values.len() / support.len();
        }
        memory::require::<f64>(count * width)?;
        let mut matrix = Array2::zeros((count, width));
        let mut rows = matrix.rows_mut().into_iter();
        for (support, group) in &self.groups {
            for (values, mut row) in group.values.chunks_exact(support.len()).zip(&mut rows) {
                support.iter().zip(values).for_each(|(&at, &value)| row[at] = value);
            }
        }
        Ok(matrix)
    }
}
