//! Dense columns of any number type and any strides.

use std::any::TypeId;
use std::ops::Range;

use ndarray::{ArrayView1, CowArray, Ix2, s};
use num_traits::AsPrimitive;

use crate::linalg::simd::{Aligned, Level, Strided};
use crate::vectorized;

/// A number type that a dense block can hold. Booleans are bytes.
pub trait Element: AsPrimitive<f64> + bytemuck::Pod + Send + Sync {}

impl<T: AsPrimitive<f64> + bytemuck::Pod + Send + Sync> Element for T {}

/// Columns are read as `(x - centre) * scale`.
#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Standardisation {
    pub centre: f64,
    pub scale: f64,
}

impl Standardisation {
    pub const NONE: Self = Self { centre: 0.0, scale: 1.0 };

    #[inline(always)]
    fn apply(self, value: f64) -> f64 {
        (value - self.centre) * self.scale
    }

    /// A column's mean and standard deviation, from its standardised mean and mean square.
    pub fn undo(self, (mean, square): (f64, f64)) -> (f64, f64) {
        let variance = square - mean * mean;
        let deviation = if variance > 1e-14 * square { variance.sqrt() } else { 0.0 };
        (self.centre + mean / self.scale, deviation / self.scale)
    }
}

/// A matrix of float64 with no gaps in memory.
#[derive(Clone, Copy)]
pub(crate) struct Packed<'a> {
    pub values: &'a [f64],
    /// Whether the rows are contiguous, or else the columns.
    pub is_by_rows: bool,
}

pub(crate) trait Dense: Send + Sync {
    fn width(&self) -> usize;

    fn packed(&self) -> Option<Packed<'_>>;

    fn part(&self, columns: Range<usize>) -> Box<dyn Dense + '_>;

    /// Appends one row's values to `to`.
    fn read_row(&self, row: usize, to: &mut Vec<f64>);

    /// Copies `rows` to the columns `to`, as standardised float64.
    fn load(
        &self,
        rows: Range<usize>,
        by: &[Standardisation],
        to: Strided<&mut [f64]>,
        scratch: &mut Aligned,
    );

    /// Appends where `rows` lie in memory, in runs of up to 8 bytes for each row.
    fn locate(&self, rows: Range<usize>, runs: &mut Vec<*const u8>);
}

/// Rows that are not float64 are converted this many at a time, which stays in the L1 cache.
const CONVERTED_ROWS: usize = 16;

impl<T: Element> Dense for CowArray<'_, T, Ix2> {
    fn width(&self) -> usize {
        self.ncols()
    }

    fn packed(&self) -> Option<Packed<'_>> {
        let values = self.as_slice().or_else(|| self.t().to_slice())?;
        let values = of_type(values)?;
        Some(Packed { values, is_by_rows: self.is_standard_layout() })
    }

    fn part(&self, columns: Range<usize>) -> Box<dyn Dense + '_> {
        Box::new(CowArray::from(self.slice(s![.., columns])))
    }

    fn read_row(&self, row: usize, to: &mut Vec<f64>) {
        to.extend(self.row(row).iter().map(|value| value.as_()));
    }

    fn load(
        &self,
        rows: Range<usize>,
        by: &[Standardisation],
        to: Strided<&mut [f64]>,
        scratch: &mut Aligned,
    ) {
        // A table lends each of its columns as a block, and slicing one takes as long as copying.
        if let (1, Some(values)) = (self.ncols(), self.as_slice()) {
            return convert(values[rows].into(), to.values, by[0]);
        }
        let (part, width, stride) = (self.slice(s![rows, ..]), self.ncols(), to.stride);
        if width < 2 || part.strides()[1] != 1 {
            for ((column, to), &by) in
                part.columns().into_iter().zip(to.values.chunks_mut(stride)).zip(by)
            {
                convert(column, to, by);
            }
            return;
        }
        let transpose = |values: &[f64], to: &mut [f64]| {
            let (from, to) = (Strided { values, stride: width }, Strided { values: to, stride });
            let size = (values.len() / width, width);
            Level::current().transpose(
                from,
                to,
                size,
                #[inline(always)]
                |j, value| by[j].apply(value),
            );
        };
        if let Some(values) = part.as_slice().and_then(of_type::<T, f64>) {
            return transpose(values, to.values);
        }
        for (index, group) in part.axis_chunks_iter(ndarray::Axis(0), CONVERTED_ROWS).enumerate() {
            let converted = scratch.first(group.len());
            if let Some(values) = group.as_slice() {
                convert(values.into(), converted, Standardisation::NONE);
            } else {
                for (row, to) in group.rows().into_iter().zip(converted.chunks_mut(width)) {
                    convert(row, to, Standardisation::NONE);
                }
            }
            transpose(converted, &mut to.values[index * CONVERTED_ROWS..]);
        }
    }

    fn locate(&self, rows: Range<usize>, runs: &mut Vec<*const u8>) {
        let (start, width) = (rows.start as isize, self.ncols());
        let (first, apart, count) = match *self.strides() {
            [1, across] => (start, across, width),
            [down, 1] if down == width as isize => {
                let each = 8 / size_of::<T>();
                (start * down, (each * rows.len()) as isize, width.div_ceil(each))
            }
            _ => return,
        };
        let place = |run: usize| self.as_ptr().wrapping_offset(first + run as isize * apart);
        runs.extend((0..count).map(|run| place(run).cast::<u8>()));
    }
}

/// The values, if they are of type `U`.
pub(crate) fn of_type<T: Element, U: Element>(values: &[T]) -> Option<&[U]> {
    (TypeId::of::<T>() == TypeId::of::<U>()).then(|| bytemuck::cast_slice(values))
}

fn convert<T: Element>(from: ArrayView1<T>, to: &mut [f64], by: Standardisation) {
    match from.as_slice() {
        Some(values) => vectorized!(for (to, value) in to.iter_mut().zip(values) {
            *to = by.apply(value.as_());
        }),
        None => to.iter_mut().zip(from).for_each(|(to, value)| *to = by.apply(value.as_())),
    }
}
