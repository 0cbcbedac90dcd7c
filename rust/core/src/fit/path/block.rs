//! A working set's block of the Hessian, as a matrix.

use faer::{Mat, MatMut};

use super::columns::WorkingSet;
use super::store::Column;
use crate::Result;
use crate::linalg::triangle::add_square;
use crate::runtime::memory;
use crate::runtime::pool::Workers;

const ROWS_AT_A_TIME: usize = 256;
/// A matrix product does about this many multiplications in the time of one with a sparse entry.
const DENSE_SPEED: usize = 20;

/// About how long [`working_block`] takes, in the units of [`Column::cost`].
pub(super) fn block_cost(set: &WorkingSet) -> usize {
    let size = set.columns.len();
    let entries: usize = set.columns.iter().map(|(column, _)| column.entries()).sum();
    let products = (set.rows * size * size / DENSE_SPEED).min(entries * (entries / set.rows + 1));
    products / 2 + 2 * entries
}

/// Only the lower triangle is filled.
pub(super) fn working_block(set: &WorkingSet, workers: &Workers) -> Result<Mat<f64>> {
    let size = set.columns.len();
    let mut lower = workers.matrix(size, size)?;
    let mut start = 0;
    for equation in set.columns.chunk_by(|a, b| a.1 == b.1) {
        let roots: Vec<f64> = set.own(equation[0].1).iter().map(|own| own.sqrt()).collect();
        let columns: Vec<_> = equation.iter().map(|&(column, _)| (column, &roots[..])).collect();
        let part = lower.as_mut().submatrix_mut(start, start, columns.len(), columns.len());
        add_cross_products(part, 1.0, &columns, workers)?;
        start += columns.len();
    }
    let shared = set.columns.iter().map(|&(column, first)| Some((column, set.shared(first)?)));
    if let Some(columns) = shared.collect::<Option<Vec<_>>>().filter(|_| size > 0) {
        add_cross_products(lower.as_mut(), -1.0, &columns, workers)?;
    }
    Ok(lower)
}

/// Adds `sign Z'Z` to a lower triangle, where each column of `Z` is a column times its multipliers.
fn add_cross_products(
    mut lower: MatMut<f64>,
    sign: f64,
    columns: &[(Column, &[f64])],
    workers: &Workers,
) -> Result<()> {
    let rows = columns[0].1.len();
    let entries: usize = columns.iter().map(|(column, _)| column.entries()).sum();
    if (entries / rows).pow(2) * DENSE_SPEED < columns.len().pow(2) {
        return add_row_by_row(lower, sign, columns, workers);
    }
    let mut panel = workers.matrix(ROWS_AT_A_TIME, columns.len())?;
    for start in (0..rows).step_by(ROWS_AT_A_TIME) {
        workers.checkpoint()?;
        let end = rows.min(start + ROWS_AT_A_TIME);
        for (at, &(column, multipliers)) in columns.iter().enumerate() {
            let to = panel.col_as_slice_mut(at);
            to.fill(0.0);
            match column {
                Column::Dense(x) => {
                    Column::Dense(&x[start..end]).add_weighted_to(1.0, &multipliers[start..], to)
                }
                Column::Sparse(rows, x) => {
                    let [a, b] =
                        [start, end].map(|row| rows.partition_point(|&i| (i as usize) < row));
                    Column::Sparse(&rows[a..b], &x[a..b])
                        .for_each(|i, x| to[i - start] += x * multipliers[i]);
                }
            }
        }
        add_square(lower.as_mut(), sign, panel.subrows(0, end - start).transpose(), workers)?;
    }
    Ok(())
}

/// For sparse columns, which are first regrouped by row.
fn add_row_by_row(
    mut lower: MatMut<f64>,
    sign: f64,
    columns: &[(Column, &[f64])],
    workers: &Workers,
) -> Result<()> {
    let rows = columns[0].1.len();
    let mut ends: Vec<usize> = memory::zeros(rows + 1)?;
    columns.iter().for_each(|(column, _)| column.for_each(|row, _| ends[row + 1] += 1));
    (0..rows).for_each(|row| ends[row + 1] += ends[row]);
    let mut entries = memory::filled((0, 0.0), ends[rows])?;
    for (at, (column, multipliers)) in columns.iter().enumerate() {
        column.for_each(|row, x| {
            entries[ends[row]] = (at, x * multipliers[row]);
            ends[row] += 1;
        });
    }
    let mut start = 0;
    for (row, &end) in ends[..rows].iter().enumerate() {
        if row.is_multiple_of(16 * ROWS_AT_A_TIME) {
            workers.checkpoint()?;
        }
        for (first, &(j, z)) in entries[start..end].iter().enumerate() {
            entries[start + first..end].iter().for_each(|&(i, x)| lower[(i, j)] += sign * z * x);
        }
        start = end;
    }
    Ok(())
}
