//! Predictions for the rows of a dense or sparse matrix.

use std::ops::Range;

use ndarray::{ArrayView2, Axis, s};

use super::{Estimates, Request, Support, Undetermined};
use crate::data::design::{Design, Element, of_type};
use crate::data::plan::Unseen;
use crate::data::plan::fault::too_large;
use crate::data::table::{BLOCK_ROWS, JOB_ROWS, all_finite, ranges};
use crate::family::link::Link;
use crate::linalg::simd::{Aligned, Level, Strided, prefetch};
use crate::runtime::pool::Workers;
use crate::{Error, Result, vectorized};

/// Rows, or columns, that are read side by side. Their sums hide each other's latency, and
/// several streams draw more from memory than one.
const LANES: usize = 8;
/// The rows of a column that are read between prefetches.
const GROUP: usize = 32;
const PREFETCH_BYTES: usize = 1024;
/// Long enough for streams to get going, and such that they do not share cache sets.
const MATRIX_BLOCK_ROWS: usize = 4136;

/// A model whose columns are used as they are. A row with a NaN gives NaN.
#[derive(Debug, Clone)]
pub struct MatrixScorer<'a> {
    intercept: Option<f64>,
    slopes: &'a [f64],
    link: Link,
    support: Option<Support>,
}

impl<'a> MatrixScorer<'a> {
    pub fn new(
        estimates: Estimates<'a>,
        intercept: bool,
        link: Link,
        unseen: Unseen,
    ) -> Result<Self> {
        let first = usize::from(intercept);
        let support = estimates.support(estimates.coefficients.len().max(first), unseen)?;
        let (intercept, slopes) = estimates.coefficients.split_at(first);
        Ok(Self { intercept: intercept.first().copied(), slopes, link, support })
    }

    /// Scores a matrix of any number type and strides, in place.
    pub fn dense<T: Element>(
        &self,
        matrix: ArrayView2<'_, T>,
        request: Request<'_>,
        workers: &Workers,
    ) -> Result<()> {
        let row = |row| matrix.row(row).into_iter().map(|x| x.as_()).enumerate();
        let first = usize::from(self.intercept.is_some());
        let checked = self.support.as_ref().map_or(vec![], |support| {
            (0..self.slopes.len()).filter(|column| support.reads(first + column)).collect()
        });
        let some = |row| checked.iter().map(move |&column| (column, matrix[[row, column]].as_()));
        self.run(matrix.dim(), request, workers, (row, some), |rows, eta| {
            let block = matrix.slice(s![rows, ..]);
            match *block.strides() {
                [_, 1] if block.ncols() > 1 => add_by_rows(block, self.slopes, eta),
                _ => add_by_columns(block, self.slopes, eta),
            }
        })
    }

    /// Scores the sparse block of a design.
    pub fn sparse(
        &self,
        design: &Design<'_>,
        request: Request<'_>,
        workers: &Workers,
    ) -> Result<()> {
        let matrix =
            design.sparse.as_ref().ok_or(Error::Data("the design is not sparse".into()))?;
        self.run(
            (matrix.rows(), matrix.width()),
            request,
            workers,
            (|row| matrix.row(row), |row| matrix.row(row)),
            |rows, eta| {
                for (row, eta) in rows.zip(eta) {
                    *eta = matrix
                        .row(row)
                        .fold(*eta, |sum, (column, x)| sum + self.slopes[column] * x);
                }
            },
        )
    }

    /// `row` lists a row's columns and values, and `checked` at least those that the support reads.
    /// `add` adds some rows' terms to their sums.
    fn run<E: Iterator<Item = (usize, f64)>, C: Iterator<Item = (usize, f64)>>(
        &self,
        (rows, width): (usize, usize),
        request: Request<'_>,
        workers: &Workers,
        (row, checked): (impl Fn(usize) -> E + Sync, impl Fn(usize) -> C + Sync),
        add: impl Fn(Range<usize>, &mut [f64]) + Sync,
    ) -> Result<()> {
        if width != self.slopes.len() {
            let slopes = self.slopes.len();
            return Err(Error::Data(format!("there are {width} columns for {slopes} slopes.")));
        }
        let first = usize::from(self.intercept.is_some());
        let size = (JOB_ROWS * 64 / width.max(1)).clamp(BLOCK_ROWS, JOB_ROWS);
        let requests = request.jobs(rows, first + width, size)?;
        workers.map(ranges(0..rows, size).zip(requests), |(job, mut request)| {
            let mut buffer = vec![0.0; job.len().min(MATRIX_BLOCK_ROWS)];
            for block in ranges(job.clone(), buffer.len()) {
                let (eta, start) = (&mut buffer[..block.len()], block.start);
                eta.fill(self.intercept.unwrap_or(0.0));
                add(block, eta);
                if !all_finite(eta) {
                    let mut suspects = (start..).zip(&*eta).filter(|(_, eta)| !eta.is_finite());
                    suspects.try_for_each(|(at, _)| excuse(at, || row(at)))?;
                }
                let refuse = |at: usize, broken: Undetermined| {
                    let name = |at: usize| Some(format!("column {}", at.checked_sub(first)?));
                    broken.refusal(&format!("row {}", start + at), name)
                };
                let some = |at| self.entries(checked(start + at));
                let (place, support) = (start - job.start, self.support.as_ref());
                let is_unbounded = request.complete(place, eta, support, some, refuse)?;
                let all = |at| self.entries(row(start + at));
                request.store(self.link, place, eta, &is_unbounded, all);
            }
            Ok(())
        })?;
        Ok(())
    }

    /// From the matrix's columns to the model's.
    fn entries(
        &self,
        row: impl Iterator<Item = (usize, f64)>,
    ) -> impl Iterator<Item = (usize, f64)> {
        let first = usize::from(self.intercept.is_some());
        let slopes = row.map(move |(column, x)| (first + column, x));
        self.intercept.map(|_| (0, 1.0)).into_iter().chain(slopes)
    }
}

/// Succeeds if a row whose sum is not finite has a missing value.
fn excuse<E: Iterator<Item = (usize, f64)>>(row: usize, entries: impl Fn() -> E) -> Result<()> {
    if entries().any(|(_, x)| x.is_nan()) {
        return Ok(());
    }
    Err(match entries().find(|(_, x)| x.is_infinite()) {
        None => too_large(Some(row)),
        Some((column, _)) => Error::Data(format!(
            "column {column} is infinite in row {row}. Correct the value, or make it NaN."
        )),
    })
}

/// Turns a row of each lane into vectors, which add up in the same order as a row alone. Gives how
/// many rows of each lane it has done.
fn add_transposed(values: &[f64], slopes: &[f64], eta: &mut [f64]) -> usize {
    let (share, width) = (eta.len() / LANES, slopes.len());
    let mut buffer = Aligned::zeros(share.min(1) * width * LANES);
    for at in 0..share {
        let from = Strided { values: &values[at * width..], stride: share * width };
        let to = Strided { values: &mut buffer[..], stride: LANES };
        Level::current().transpose(
            from,
            to,
            (LANES, width),
            #[inline(always)]
            |_, x| x,
        );
        vectorized!({
            let mut sums: [f64; LANES] = std::array::from_fn(|lane| eta[lane * share + at]);
            for (slope, x) in slopes.iter().zip(buffer.as_chunks::<LANES>().0) {
                sums = std::array::from_fn(|lane| sums[lane] + slope * x[lane]);
            }
            (0..LANES).for_each(|lane| eta[lane * share + at] = sums[lane]);
        });
    }
    share
}

/// For rows that are each contiguous.
fn add_by_rows<T: Element>(block: ArrayView2<'_, T>, slopes: &[f64], eta: &mut [f64]) {
    let (share, width) = (eta.len() / LANES, slopes.len());
    let whole = block.to_slice();
    let row = |at: usize| match whole {
        Some(values) => &values[at * width..][..width],
        None => &block.index_axis_move(Axis(0), at).to_slice().unwrap_or_default()[..width],
    };
    let done = whole
        .filter(|_| width >= 12)
        .and_then(of_type::<_, f64>)
        .map_or(0, |values| add_transposed(values, slopes, eta));
    for at in done..share {
        let (mut rows, mut sums) = ([&[][..]; LANES], [0.0; LANES]);
        for lane in 0..LANES {
            (rows[lane], sums[lane]) = (row(lane * share + at), eta[lane * share + at]);
        }
        for line in 0..(width * size_of::<T>()).min(PREFETCH_BYTES).div_ceil(64) {
            for row in rows {
                prefetch(row.as_ptr().wrapping_byte_add(PREFETCH_BYTES + 64 * line));
            }
        }
        for (column, slope) in slopes.iter().enumerate() {
            for lane in 0..LANES {
                sums[lane] += slope * rows[lane][column].as_();
            }
        }
        (0..LANES).for_each(|lane| eta[lane * share + at] = sums[lane]);
    }
    for (at, eta) in eta.iter_mut().enumerate().skip(share * LANES) {
        *eta = row(at).iter().zip(slopes).fold(*eta, |sum, (x, slope)| sum + slope * x.as_());
    }
}

fn add_by_columns<T: Element>(block: ArrayView2<'_, T>, slopes: &[f64], eta: &mut [f64]) {
    let (groups, _) = slopes.as_chunks::<LANES>();
    let contiguous = if block.strides()[0] == 1 { groups } else { &[] };
    for (group, slopes) in contiguous.iter().enumerate() {
        let column = |lane| block.column(group * LANES + lane).to_slice().unwrap_or_default();
        let columns: [&[T]; LANES] = std::array::from_fn(column);
        vectorized!(add_columns(columns, *slopes, eta));
    }
    for (column, &slope) in block.columns().into_iter().zip(slopes).skip(contiguous.len() * LANES) {
        match column.to_slice() {
            Some(column) => vectorized!(add_columns([column], [slope], eta)),
            None => eta.iter_mut().zip(column).for_each(|(eta, x)| *eta += slope * x.as_()),
        }
    }
}

#[inline(always)]
fn add_columns<T: Element, const N: usize>(
    mut columns: [&[T]; N],
    slopes: [f64; N],
    eta: &mut [f64],
) {
    for column in &mut columns {
        *column = &column[..eta.len()];
    }
    let (groups, rest) = eta.as_chunks_mut::<GROUP>();
    for (group, eta) in groups.iter_mut().enumerate() {
        let mut sums = *eta;
        for lane in 0..N {
            let values = &columns[lane][group * GROUP..][..GROUP];
            for line in 0..(GROUP * size_of::<T>()).div_ceil(64) {
                prefetch(values.as_ptr().wrapping_byte_add(PREFETCH_BYTES + 64 * line));
            }
            for at in 0..GROUP {
                sums[at] += slopes[lane] * values[at].as_();
            }
        }
        *eta = sums;
    }
    for (at, eta) in (groups.len() * GROUP..).zip(rest) {
        for lane in 0..N {
            *eta += slopes[lane] * columns[lane][at].as_();
        }
    }
}
