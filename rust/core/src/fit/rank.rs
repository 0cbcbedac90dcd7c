//! The stable solve: aliased columns are dropped, and nearly aliased ones replaced.
//!
//! Normal equations lose half the digits, so they cannot tell the two apart. What earlier columns
//! leave of a suspect one is therefore computed from the rows, where nothing is lost.

use super::factorisation::Factorisation;
use super::problem::{Dependence, Position, Problem, View};
use crate::family::Family;
use crate::linalg::add_scaled;
use crate::linalg::cholesky::{Cholesky, Diagonal};
use crate::pass::{Basis, CrossProducts, Gram, MarginProducts};
use crate::{Error, Result};

/// A column is aliased if what remains of it is this small beside the raw columns that cancelled.
/// That is above what rounding leaves, even in a file with 15 digits, and ten times below R's limit.
pub(super) const ALIASED: f64 = 1e-12;
/// Each round gains at least six digits for one more column.
pub(super) const MOST_ROUNDS: usize = 50;

/// Factorises the Hessian of `view`, which `look` takes again whenever the basis has to change.
/// With `replace_all`, every column is made orthogonal to the earlier ones, suspect or not.
pub(crate) fn factorise(
    problem: &mut Problem,
    at: &mut Position,
    view: &mut View,
    mut replace_all: bool,
    look: &dyn Fn(&mut Problem, &Position) -> Result<View>,
) -> Result<Factorisation> {
    for _ in 0..MOST_ROUNDS {
        let Some(hessian) = &view.hessian else {
            *view = View { movement: view.movement, ..look(problem, at)? };
            continue;
        };
        let (gram, threads) = (hessian.pooled(), problem.rows.threads());
        let noise = (!at.rank_is_known).then(|| noise(&gram, &at.basis));
        let changes = Diagonal { noise: noise.as_deref(), ..Diagonal::default() };
        let factor = Cholesky::new(&gram, &at.basis, &at.free, changes, threads)?;
        if factor.is_sound() && !replace_all && (at.rank_is_known || factor.vanished.is_empty()) {
            let whole = match problem.family {
                Family::Binomial => factor.into(),
                _ => Factorisation::new(problem, hessian, at)?,
            };
            (at.rank_is_known, view.hessian) = (true, None);
            return Ok(whole);
        }
        let before = at.basis.replacements().clone();
        replace(at, &factor, std::mem::take(&mut replace_all));
        if !at.rank_is_known {
            let (_, dependences) = drop_dependent(problem, at)?;
            at.aliased.extend(dependences);
            at.rank_is_known = true;
        }
        if *at.basis.replacements() != before {
            view.hessian = None;
        }
    }
    Err(too_collinear())
}

/// Holds at 0 the coefficients that the margins which are not separated leave undetermined. Gives the
/// number of those margins, and the dependences, each after any that it involves.
pub(super) fn hold_undetermined(
    problem: &mut Problem,
    at: &mut Position,
) -> Result<(usize, Vec<Dependence>)> {
    // A binomial row has one margin, so these are the columns that the other rows alias.
    if problem.family == Family::Binomial {
        *at = at.unreplaced();
        return drop_dependent(problem, at);
    }
    let (margins, directions) = null_directions(problem, at)?;
    for (position, direction) in directions.iter().rev() {
        let distance = at.coefficients[*position];
        add_scaled(&mut at.coefficients, -distance, direction);
    }
    let dependences = directions.into_iter().map(|(column, direction)| {
        at.hold(column);
        Dependence { column, combination: at.combination(&direction) }
    });
    Ok((margins, dependences.collect()))
}

/// A flat position, and a direction by working column in which it moves by 1.
pub(super) type Direction = (usize, Vec<f64>);

/// The number of margins that are not separated, and the directions that move none of them.
pub(super) fn null_directions(
    problem: &mut Problem,
    at: &Position,
) -> Result<(usize, Vec<Direction>)> {
    let (products, margins) = problem.rows.fold(&at.basis, &MarginProducts)?;
    // With no margin left, each of any number of thresholds would be a direction.
    if margins == 0 && problem.family.extras() > 0 {
        return Ok((0, vec![]));
    }
    let noise = noise(&products.pooled(), &at.basis);
    let factor = Factorisation::of_margins(problem, &products, at, &noise)?;
    Ok((margins, factor.lost.iter().map(|&lost| (lost, factor.null_direction(lost, at))).collect()))
}

/// Drops the free columns that depend on earlier ones, in the rows that the basis leaves in.
/// Gives the number of those rows, and the dependences in ascending order.
pub(crate) fn drop_dependent(
    problem: &mut Problem,
    at: &mut Position,
) -> Result<(usize, Vec<Dependence>)> {
    let mut dependences = vec![];
    for _ in 0..MOST_ROUNDS {
        let (gram, rows) = problem.rows.fold(&at.basis, &CrossProducts)?;
        let noise = noise(&gram, &at.basis);
        let is_noise =
            |&&column: &&usize| gram.diagonal(at.basis.working_slot(column)) <= noise[column];
        let dependent: Vec<usize>;
        (dependent, at.free) = at.free.iter().partition(is_noise);
        let factor = Cholesky::new(
            &gram,
            &at.basis,
            &at.free,
            Diagonal { noise: Some(&noise), ..Diagonal::default() },
            problem.rows.threads(),
        )?;
        for column in dependent {
            let mut unit = vec![0.0; at.basis.width()];
            unit[column] = 1.0;
            dependences.push(Dependence { column, combination: at.basis.combination(&unit) });
            at.basis.replace(column, None);
            at.positions_of(column).for_each(|position| at.coefficients[position] = 0.0);
        }
        if factor.is_sound() {
            dependences.sort_by_key(|dependence| dependence.column);
            return Ok((rows as usize, dependences));
        }
        replace(at, &factor, false);
    }
    Err(too_collinear())
}

/// Replaces columns by their residuals, and moves the coefficients so that η stays as it is.
fn replace(at: &mut Position, factor: &Cholesky, all: bool) {
    let mut moved = at.coefficients.clone();
    let mut replacements = vec![];
    for (column, regression) in factor.regressions(all) {
        let mut residual: Vec<f64> = regression.iter().map(|coefficient| -coefficient).collect();
        residual[column] = 1.0;
        replacements.push((column, at.basis.combination(&residual)));
        // Later columns come first, so this coefficient has already received their shares.
        for equation in at.equations_of(&mut moved, 1) {
            add_scaled(equation, equation[column], &regression);
        }
    }
    at.coefficients = moved;
    replacements
        .into_iter()
        .for_each(|(column, combination)| at.basis.replace(column, Some(combination)));
}

/// For each working column, the sum of squares that rounding in the raw data could account for.
fn noise(gram: &Gram, basis: &Basis) -> Vec<f64> {
    let norm = |column: usize| gram.diagonal(basis.design_slot(column)).sqrt();
    let raw_norm = |column: usize| {
        let by = basis.standardisation_of(column);
        norm(column) + (by.centre * by.scale).abs() * norm(0)
    };
    let size = |column: usize| match basis.replacements().get(&column) {
        Some(combination) => {
            (0..=column).map(|i| combination[basis.design_slot(i)].abs() * raw_norm(i)).sum()
        }
        None => raw_norm(column),
    };
    (0..basis.width()).map(|column| (ALIASED * size(column)).powi(2)).collect()
}

pub(super) fn too_collinear() -> Error {
    Error::Convergence(
        "the predictors are too nearly collinear to fit: drop some, or add a penalty".into(),
    )
}
