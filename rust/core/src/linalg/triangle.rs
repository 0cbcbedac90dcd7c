//! Dense factorisations in strips of columns, so that threads share them and Ctrl-C stops them.
//! The strips are fixed, so the result does not depend on the number of threads.

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::reborrow::ReborrowMut;
use faer::{Accum, Mat, MatMut, MatRef, Par};

use super::add_scaled;
use crate::runtime::pool::Workers;
use crate::{Result, vectorized};

const STRIP: usize = 128;
/// The columns that one task of a triangular solve takes.
const SOLVED_STRIP: usize = 64;
/// A pivot so large that the columns after it are factorised as if it were absent.
const IGNORED_PIVOT: f64 = 1e100;

/// Overwrites the lower triangle with the Cholesky factor of `matrix - border border'`.
/// A column whose pivot is at most `least_pivot` is skipped, and gets a huge one.
pub(crate) fn factorise(
    mut matrix: MatMut<f64>,
    border: MatRef<f64>,
    least_pivot: f64,
    workers: &Workers,
) -> Result<()> {
    if border.ncols() > 0 {
        add_square(matrix.rb_mut(), -1.0, border, workers)?;
    }
    while matrix.ncols() > 0 {
        let width = matrix.ncols().min(STRIP);
        let (mut corner, _, mut below, mut rest) = matrix.split_at_mut(width, width);
        factorise_corner(corner.rb_mut(), least_pivot);
        if below.nrows() > 0 {
            let tasks = strips(below.rb_mut().transpose_mut(), SOLVED_STRIP).into_iter();
            workers.map(tasks, |(_, strip)| {
                solve_lower_triangular_in_place(corner.as_ref(), strip, Par::Seq);
                Ok(())
            })?;
            add_square(rest.rb_mut(), -1.0, below.as_ref(), workers)?;
        }
        matrix = rest;
    }
    Ok(())
}

/// faer's regularised Cholesky cannot do this: it leaves a skipped column's old pivot in the factor.
fn factorise_corner(mut corner: MatMut<f64>, least_pivot: f64) {
    let size = corner.ncols();
    let mut done = vec![0.0; size * size];
    vectorized!(for j in 0..size {
        let (earlier, rest) = done.split_at_mut(j * size);
        let column = &mut rest[j..size];
        column.iter_mut().zip(j..).for_each(|(value, i)| *value = corner[(i, j)]);
        // Four columns at a time save most of the stores.
        let mut fours = earlier.chunks_exact(4 * size);
        for four in &mut fours {
            let [a, b, c, d] = [0, 1, 2, 3].map(|k| &four[k * size + j..][..column.len()]);
            for i in 0..column.len() {
                column[i] -= a[0] * a[i] + b[0] * b[i] + (c[0] * c[i] + d[0] * d[i]);
            }
        }
        for other in fours.remainder().chunks_exact(size) {
            add_scaled(column, -other[j], &other[j..]);
        }
        let pivot = if column[0] > least_pivot { column[0].sqrt() } else { IGNORED_PIVOT };
        column.iter_mut().for_each(|value| *value /= pivot);
        column[0] = pivot;
        column.iter().zip(j..).for_each(|(value, i)| corner[(i, j)] = *value);
    })
}

/// The lower rows of the inverse of `[I 0; border lower]`.
pub(crate) fn invert(
    lower: MatRef<f64>,
    border: MatRef<f64>,
    workers: &Workers,
) -> Result<Mat<f64>> {
    let (size, lead) = (lower.nrows(), border.ncols());
    let entry = |i, j: usize| if j < lead { -border[(i, j)] } else { f64::from(i + lead == j) };
    let mut inverse = workers.matrix(size, lead + size)?;
    workers.map(strips(inverse.as_mut(), SOLVED_STRIP).into_iter(), |(first, mut strip)| {
        for (j, column) in (first..).zip(strip.rb_mut().col_iter_mut()) {
            column.iter_mut().enumerate().for_each(|(i, value)| *value = entry(i, j));
        }
        let top = first.saturating_sub(lead);
        solve_lower_triangular_in_place(
            lower.get(top.., top..),
            strip.get_mut(top.., ..),
            Par::Seq,
        );
        Ok(())
    })?;
    Ok(inverse)
}

/// The inverse of `lower lower'`, with both of its triangles.
pub(crate) fn invert_product(lower: MatRef<f64>, workers: &Workers) -> Result<Mat<f64>> {
    let mut half = invert(lower, Mat::new().as_ref(), workers)?;
    workers.map(strips(half.as_mut(), SOLVED_STRIP).into_iter(), |(first, strip)| {
        let upper = lower.get(first.., first..).transpose();
        solve_upper_triangular_in_place(upper, strip.get_mut(first.., ..), Par::Seq);
        Ok(())
    })?;
    let mut whole = workers.matrix(lower.nrows(), lower.nrows())?;
    workers.map_all(strips(whole.as_mut(), SOLVED_STRIP).into_iter(), |(first, mut strip)| {
        for i in 0..strip.nrows() {
            for j in first..first + strip.ncols() {
                strip[(i, j - first)] = half[(i.max(j), i.min(j))];
            }
        }
    });
    Ok(whole)
}

/// `matrix += sign · panel panel'`, on and below the diagonal.
pub(crate) fn add_square(
    matrix: MatMut<f64>,
    sign: f64,
    panel: MatRef<f64>,
    workers: &Workers,
) -> Result<()> {
    let squares = strips(matrix, STRIP).into_iter().flat_map(|(left, strip)| {
        let squares = strips(strip.get_mut(left.., ..).transpose_mut(), STRIP).into_iter();
        squares.map(move |(down, square)| (left + down, left, square.transpose_mut()))
    });
    workers.map(Vec::from_iter(squares).into_iter(), |(top, left, square)| {
        let (down, across) =
            (panel.subrows(top, square.nrows()), panel.subrows(left, square.ncols()));
        let whole = BlockStructure::Rectangular;
        let part = if top == left { BlockStructure::TriangularLower } else { whole };
        matmul(square, part, Accum::Add, down, whole, across.transpose(), whole, sign, Par::Seq);
        Ok(())
    })?;
    Ok(())
}

/// Strips of at most `most` columns, each with its first column.
pub(crate) fn strips(mut matrix: MatMut<f64>, most: usize) -> Vec<(usize, MatMut<f64>)> {
    let mut strips = vec![];
    while matrix.ncols() > 0 {
        let (strip, width);
        width = matrix.ncols().min(most);
        (strip, matrix) = matrix.split_at_col_mut(width);
        strips.push((strips.len() * most, strip));
    }
    strips
}
