//! The limit that a separated fit approaches, and the directions in which it does so.

use ndarray::Array2;

use super::problem::{Position, Problem};
use crate::Result;
use crate::linalg::add_scaled;
use crate::pass::{Basis, ColumnMoments, Constraints, Margins, Separator};

/// How a quasi-completely separated fit diverges.
#[derive(Debug, Clone)]
pub struct Separation {
    /// Moves every separated row far towards its class, and no other row.
    pub direction: Vec<f64>,
    /// Its columns span the directions that move only separated rows. A coefficient has a finite
    /// estimate exactly if its row is 0.
    pub free_directions: Array2<f64>,
    /// A mix of the free directions separates if its product with every row of this is positive.
    pub constraints: Array2<f64>,
}

/// Moves `combination`, the fit of the remaining rows, until the separated rows are at their limit.
pub(crate) fn go_to_limit(
    problem: &mut Problem,
    at: &Position,
    combination: &mut [f64],
) -> Result<Separation> {
    let mut basis = at.unreplaced().basis;
    // A later direction can push an earlier one's rows back, but not the reverse.
    let mut direction = vec![0.0; combination.len()];
    while let Some(separator) = basis.separated.pop() {
        // The direction must take every separated row to its limit by itself, with no offset.
        for (is_bare, moving) in [(true, &mut direction[..]), (false, &mut *combination)] {
            basis.is_bare = is_bare;
            let pass =
                Margins { separator: separator.clone(), coefficients: Some(moving.to_vec()) };
            let distance = problem.rows.fold(&basis, &pass)?.distance_to_limit;
            add_scaled(moving, distance, &separator.direction);
        }
    }
    let mut free: Vec<_> = at.escaped.iter().map(|free| free.combination.clone()).collect();
    for (largest, free) in clean(problem, at, &mut free)?.into_iter().zip(&mut free) {
        free.iter_mut().for_each(|value| *value /= largest);
    }
    let constraints = constraints(problem, &basis, at.basis.separated.clone(), &free)?;
    let free_directions: Vec<_> =
        free.iter().map(|free| original_direction(&basis, free)).collect();
    for (slot, value) in direction.iter_mut().enumerate() {
        *value = if free.iter().all(|free| free[slot] == 0.0) { 0.0 } else { *value };
    }
    let direction = original_direction(&basis, &direction);
    let shape = (direction.len(), free.len());
    Ok(Separation {
        direction,
        free_directions: Array2::from_shape_fn(shape, |(i, k)| free_directions[k][i]),
        constraints,
    })
}

/// Sets to 0 the entries of directions that are only rounding, and gives each one's largest part.
/// Slots differ in size by any factor, so an entry is judged by how far it moves the rows.
pub(super) fn clean(
    problem: &mut Problem,
    at: &Position,
    directions: &mut [Vec<f64>],
) -> Result<Vec<f64>> {
    let mut basis = at.unreplaced().basis;
    (basis.separated, basis.is_bare) = (vec![], true);
    let [_, squares] = problem.rows.fold(&basis, &ColumnMoments)?;
    let mut sizes = squares.repeat(basis.family.equations());
    sizes.resize(sizes.len() + basis.family.extras(), problem.totals.rows as f64);
    let largest = directions.iter_mut().map(|direction| {
        let parts: Vec<f64> =
            direction.iter().zip(&sizes).map(|(d, size)| d.abs() * size.sqrt()).collect();
        let largest = parts.iter().copied().fold(0.0, f64::max);
        let negligible = direction.iter_mut().zip(parts).filter(|(_, part)| *part < 1e-9 * largest);
        negligible.for_each(|(value, _)| *value = 0.0);
        largest
    });
    Ok(largest.collect())
}

/// The margins that the separators mark, along each direction: a row for each that matters.
pub(super) fn constraints(
    problem: &mut Problem,
    basis: &Basis,
    separators: Vec<Separator>,
    directions: &[Vec<f64>],
) -> Result<Array2<f64>> {
    let by_slot =
        (0..directions[0].len()).map(|slot| directions.iter().map(|own| own[slot]).collect());
    let pass = Constraints { separators, directions: by_slot.collect() };
    problem.rows.fold(basis, &pass)?.into_matrix(directions.len())
}

/// In the design's own coefficients.
fn original_direction(basis: &Basis, combination: &[f64]) -> Vec<f64> {
    let family = basis.family;
    let mut direction = family.map(combination, |equation| basis.to_original(equation));
    // An intercept or a threshold takes up the columns' centres, which may cancel it exactly.
    let addends = family.map(&direction, |equation| {
        let shift = |(j, value): (usize, &f64)| (value * basis.standardisation_of(j).centre).abs();
        let mut addends = vec![0.0; equation.len()];
        addends[0] = equation[0].abs() + equation.iter().enumerate().map(shift).sum::<f64>();
        addends
    });
    family.hide_intercept(&mut direction, 1);
    let first_extra = direction.len() - family.extras();
    for (position, value) in direction.iter_mut().enumerate() {
        let own = if position < first_extra { position + family.hidden() } else { 0 };
        *value = if value.abs() < 1e-9 * addends[own] { 0.0 } else { *value };
    }
    direction
}
