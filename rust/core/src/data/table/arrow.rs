//! Arrow arrays as columns.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, BooleanArray, PrimitiveArray};
use arrow_schema::DataType;
use ndarray::ArrayView1;
use num_traits::ToPrimitive;

use super::strings::Strings;
use super::{Chunk, Column, Kind, Lender, Numbers, Primitive};
use crate::data::design::Design;

impl Kind {
    /// `None` for the types that a model cannot use: dates, lists and the like.
    pub fn of_arrow(data_type: &DataType) -> Option<Self> {
        match data_type {
            DataType::Boolean => Some(Self::Logical),
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Some(Self::Text),
            DataType::Dictionary(_, values) => Self::of_arrow(values),
            other => (other.is_numeric() || other.is_null()).then_some(Self::Number),
        }
    }
}

impl Column {
    /// The arrays end to end, uncopied. `None` unless all have the one usable type.
    pub fn from_arrow(data_type: &DataType, arrays: &[ArrayRef]) -> Option<Self> {
        let kind = Kind::of_arrow(data_type)?;
        let mut last_dictionary: Option<(&ArrayRef, Arc<Column>)> = None;
        let mut chunks = Vec::with_capacity(arrays.len());
        for array in arrays {
            if array.data_type() != data_type {
                return None;
            }
            let Some(dictionary) = array.as_any_dictionary_opt() else {
                chunks.push(
                    strings(array)
                        .map(Chunk::Strings)
                        .or_else(|| numbers(array).map(Chunk::Numbers))?,
                );
                continue;
            };
            let entries = dictionary.values();
            let values = match last_dictionary {
                Some((last, values)) if last.to_data().ptr_eq(&entries.to_data()) => values,
                _ => {
                    Arc::new(Self::from_arrow(entries.data_type(), std::slice::from_ref(entries))?)
                }
            };
            last_dictionary = Some((entries, values.clone()));
            let complete = kind == Kind::Text && array.null_count() + entries.null_count() == 0;
            chunks.push(Chunk::Coded { codes: numbers(dictionary.keys())?, values, complete });
        }
        Some(Self::new(kind, chunks))
    }
}

fn strings(array: &dyn Array) -> Option<Strings> {
    Some(match array.data_type() {
        DataType::Utf8 => Strings::Small(array.as_string().clone()),
        DataType::LargeUtf8 => Strings::Large(array.as_string().clone()),
        DataType::Utf8View => Strings::Views(array.as_string_view().clone()),
        _ => return None,
    })
}

fn numbers(array: &dyn Array) -> Option<Box<dyn Numbers>> {
    let values = match *array.data_type() {
        DataType::Float64 => plain::<Float64Type>(array),
        DataType::Float32 => plain::<Float32Type>(array),
        DataType::Int8 => plain::<Int8Type>(array),
        DataType::Int16 => plain::<Int16Type>(array),
        DataType::Int32 => plain::<Int32Type>(array),
        DataType::Int64 => plain::<Int64Type>(array),
        DataType::UInt8 => plain::<UInt8Type>(array),
        DataType::UInt16 => plain::<UInt16Type>(array),
        DataType::UInt32 => plain::<UInt32Type>(array),
        DataType::UInt64 => plain::<UInt64Type>(array),
        DataType::Float16 => converted::<Float16Type>(array, |half| half.to_f64()),
        DataType::Decimal32(_, scale) => decimals::<Decimal32Type>(array, scale),
        DataType::Decimal64(_, scale) => decimals::<Decimal64Type>(array, scale),
        DataType::Decimal128(_, scale) => decimals::<Decimal128Type>(array, scale),
        DataType::Decimal256(_, scale) => decimals::<Decimal256Type>(array, scale),
        DataType::Boolean => {
            let bits: BooleanArray = array.as_boolean().clone();
            Box::new(Computed(array.len(), move |row| f64::from(bits.value(row))))
        }
        DataType::Null => Box::new(Computed(array.len(), |_| f64::NAN)),
        _ => return None,
    };
    Some(match array.null_count() {
        0 => values,
        _ => Box::new(Nullable { values, array: array.slice(0, array.len()) }),
    })
}

fn plain<T: ArrowPrimitiveType<Native: Primitive>>(array: &dyn Array) -> Box<dyn Numbers> {
    Box::new(Plain(array.as_primitive::<T>().clone()))
}

fn converted<T: ArrowPrimitiveType>(
    array: &dyn Array,
    convert: impl Fn(T::Native) -> f64 + Send + Sync + 'static,
) -> Box<dyn Numbers> {
    let values = array.as_primitive::<T>().values().clone();
    Box::new(Computed(array.len(), move |row| convert(values[row])))
}

/// Each is the nearest `f64`, so that 0.1 is the same number as a decimal and as a float.
fn decimals<T>(array: &dyn Array, scale: i8) -> Box<dyn Numbers>
where
    T: ArrowPrimitiveType<Native: ToPrimitive + std::fmt::Display>,
{
    let divisor = (0..=22).contains(&scale).then(|| 10u128.pow(scale as u32) as f64);
    converted::<T>(array, move |digits| match (digits.to_i64(), divisor) {
        (Some(exact), Some(divisor)) if exact.unsigned_abs() < 1 << 53 => exact as f64 / divisor,
        _ => format!("{digits}e{}", -i32::from(scale)).parse().unwrap_or(f64::NAN),
    })
}

struct Plain<T: ArrowPrimitiveType>(PrimitiveArray<T>);

impl<T: ArrowPrimitiveType<Native: Primitive>> Lender for Plain<T> {
    type Item = T::Native;

    fn items(&self) -> ArrayView1<'_, T::Native> {
        self.0.values()[..].into()
    }
}

struct Computed<F>(usize, F);

impl<F: Fn(usize) -> f64 + Send + Sync> Numbers for Computed<F> {
    fn count(&self) -> usize {
        self.0
    }

    fn read(&self, start: usize, out: &mut [f64]) {
        out.iter_mut().zip(start..).for_each(|(x, row)| *x = self.1(row));
    }
}

struct Nullable {
    values: Box<dyn Numbers>,
    array: ArrayRef,
}

impl Numbers for Nullable {
    fn count(&self) -> usize {
        self.values.count()
    }

    fn lend_to<'a>(&'a self, design: &mut Design<'a>) -> bool {
        self.values.lend_to(design)
    }

    fn read(&self, start: usize, out: &mut [f64]) {
        self.values.read(start, out);
        hide_nulls(&self.array, start, out);
    }
}

/// Puts NaN wherever the array, from `start` on, is null.
pub(super) fn hide_nulls(array: &dyn Array, start: usize, out: &mut [f64]) {
    let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) else { return };
    let valid = nulls.inner().slice(start, out.len());
    for (run, word) in out.chunks_mut(64).zip(valid.bit_chunks().iter_padded()) {
        let mut nulls = !word & u64::MAX >> (64 - run.len());
        while nulls != 0 {
            run[nulls.trailing_zeros() as usize] = f64::NAN;
            nulls &= nulls - 1;
        }
    }
}
