//! Predictions for the rows of a dense or sparse matrix.

use std::ops::Range;

use ndarray::{ArrayView2, Axis, s};

use super::{Arranged, Estimates, Head, Request, Undetermined};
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
    /// The intercept's columns: 1 or 0.
    first: usize,
    link: Link,
    head: Head,
    model: Arranged<'a>,
}

impl<'a> MatrixScorer<'a> {
    pub fn new(
        estimates: Estimates<'a>,
        intercept: bool,
        link: Link,
        unseen: Unseen,
    ) -> Result<Self> {
        let model = estimates.arrange((estimates.columns(intercept), intercept), link, unseen)?;
        Ok(Self { first: intercept.into(), link, head: estimates.head, model })
    }

    /// Scores a matrix of any number type and strides, in place.
    pub fn dense<T: Element>(
        &self,
        matrix: ArrayView2<'_, T>,
        request: Request<'_>,
        workers: &Workers,
    ) -> Result<()> {
        let row = |row| matrix.row(row).into_iter().map(|x| x.as_()).enumerate();
        let first = self.first;
        let checked = self.model.support.as_ref().map_or(vec![], |support| {
            (0..self.slopes()).filter(|column| support.reads(first + column)).collect()
        });
        let some = |row| checked.iter().map(move |&column| (column, matrix[[row, column]].as_()));
        self.run(matrix.dim(), request, workers, (row, some), |rows, slopes, eta| {
            let block = matrix.slice(s![rows, ..]);
            match *block.strides() {
                [_, 1] if block.ncols() > 1 => add_by_rows(block, slopes, eta),
                _ => add_by_columns(block, slopes, eta),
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
            |rows, slopes, eta| {
                for (row, eta) in rows.zip(eta) {
                    *eta = matrix.row(row).fold(*eta, |sum, (column, x)| sum + slopes[column] * x);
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
        add: impl Fn(Range<usize>, &[f64], &mut [f64]) + Sync,
    ) -> Result<()> {
        if width != self.slopes() {
            let slopes = self.slopes();
            return Err(Error::Data(format!("there are {width} columns for {slopes} slopes.")));
        }
        let first = self.first;
        let size = (JOB_ROWS * 64 / width.max(1)).clamp(BLOCK_ROWS, JOB_ROWS);
        let (equations, outputs) = (&self.model.equations, self.head.outputs(request.linear));
        let requests = request.jobs((rows, first + width), outputs, size)?;
        workers.map(ranges(0..rows, size).zip(requests), |(job, mut request)| {
            // Several equations read a block several times, so it must stay in the cache.
            let block_rows =
                job.len().min(if equations.len() > 1 { BLOCK_ROWS } else { MATRIX_BLOCK_ROWS });
            let mut buffer = vec![0.0; block_rows * equations.len()];
            for block in ranges(job.clone(), block_rows) {
                let (etas, start) = (&mut buffer[..block.len() * equations.len()], block.start);
                for (equation, eta) in equations.iter().zip(etas.chunks_exact_mut(block.len())) {
                    let (intercept, slopes) = equation.split_at(first);
                    eta.fill(intercept.first().copied().unwrap_or(0.0));
                    add(block.clone(), slopes, eta);
                }
                let eta = &mut etas[..block.len()];
                if !all_finite(eta) {
                    let mut suspects = (start..).zip(&*eta).filter(|(_, eta)| !eta.is_finite());
                    suspects.try_for_each(|(at, _)| excuse(at, || row(at)))?;
                }
                let refuse = |at: usize, broken: Undetermined| {
                    let name = |at: usize| Some(format!("column {}", at.checked_sub(first)?));
                    broken.refusal(&format!("row {}", start + at), name)
                };
                let some = |at| self.entries(checked(start + at));
                let (place, support) = (start - job.start, self.model.support.as_ref());
                let is_unbounded = request.complete(place, eta, support, some, refuse)?;
                let all = |at| self.entries(row(start + at));
                let Some(step) = &self.model.last_step else {
                    request.store(self.link, place, eta, &is_unbounded, all);
                    continue;
                };
                let (linear, out) = (request.linear, request.places(place, block.len(), outputs)?);
                step.write(etas, linear, all, out).map_err(|(at, why)| refuse(at, why))?;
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
        let first = self.first;
        let slopes = row.map(move |(column, x)| (first + column, x));
        std::iter::repeat_n((0, 1.0), first).chain(slopes)
    }

    fn slopes(&self) -> usize {
        self.model.equations[0].len() - self.first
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
