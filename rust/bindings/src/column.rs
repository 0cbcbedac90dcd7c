//! NumPy and Arrow arrays as the core's columns.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi};
use arrow_array::ffi_stream::ArrayStreamReader;
use arrow_array::{Array, ArrayReader, ArrayRef, make_array};
use arrow_schema::{ArrowError, Field};
use fastlogit::internals::data::plan::Kind;
use fastlogit::internals::data::table::{
    self, Coder, Lender, Masked, Numbers, Primitive, Text, Value,
};
use fastlogit::internals::linalg::simd::prefetch;
use fastlogit::internals::runtime::pool::Workers;
use ndarray::{ArrayView1, Axis};
use numpy::{PyArray1, PyArrayDescrMethods, PyArrayMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::borrow::Owners;
use crate::cell::{cell, to_object, unusable};
use crate::error::data_error;

/// One raw column, borrowed where it can be.
#[pyclass(frozen, module = "fastlogit._core")]
pub struct Column {
    pub inner: Arc<table::Column>,
}

impl From<table::Column> for Column {
    fn from(column: table::Column) -> Self {
        Self { inner: Arc::new(column) }
    }
}

#[pymethods]
impl Column {
    /// `None` unless the array is one-dimensional, of a plain number type and aligned.
    /// `mask` is a uint8 array, not zero where a value is missing.
    #[staticmethod]
    #[pyo3(signature = (array, mask=None))]
    fn from_numpy(
        array: &Bound<'_, PyUntypedArray>,
        mask: Option<&Bound<'_, PyArray1<u8>>>,
    ) -> PyResult<Option<Self>> {
        let Some(mut values) = numbers(array)? else { return Ok(None) };
        if let Some(mask) = mask {
            if mask.len() != array.len() {
                return Err(data_error("an array and its mask differ in length"));
            }
            values = Box::new(Masked { values, mask: Borrowed::new(mask)? });
        }
        Ok(Some(match array.dtype().kind() {
            b'b' => table::Column::logical(values).into(),
            _ => table::Column::numbers(values).into(),
        }))
    }

    #[staticmethod]
    fn from_objects(
        array: &Bound<'_, PyArray1<Py<PyAny>>>,
        name: &str,
        first_row: usize,
        threads: Option<usize>,
    ) -> PyResult<Self> {
        let objects = array.try_readonly()?;
        Objects { py: array.py(), objects: objects.as_array(), name, first_row }
            .column(&Workers::new(threads))
            .map(Self::from)
    }

    /// From anything that offers Arrow's C interface. `None` if its type is unusable.
    #[staticmethod]
    fn from_arrow(source: &Bound<'_, PyAny>, name: &str) -> PyResult<Option<Self>> {
        let (field, arrays) = read_arrow(source)?;
        if !is_usable(&field) {
            return Ok(None);
        }
        // The interface vouches for no contents. Plain strings are checked as they are coded.
        for dictionary in arrays.iter().filter_map(|array| array.as_any_dictionary_opt()) {
            dictionary.values().to_data().validate_full().map_err(|why| {
                data_error(format!(
                    "column '{name}' has categories that are not valid ({why}). Read the data \
                     again in its own encoding."
                ))
            })?;
        }
        Ok(table::Column::from_arrow(field.data_type(), &arrays).map(Self::from))
    }

    /// The values at these positions. A negative one gives a missing value.
    fn take(&self, positions: &Bound<'_, PyUntypedArray>) -> PyResult<Self> {
        let codes = numbers(positions)?.ok_or_else(|| data_error("the codes are not integers"))?;
        Ok(table::Column::categorical(codes, self.inner.clone()).into())
    }

    #[getter]
    fn kind<'py>(&self, py: Python<'py>) -> &Bound<'py, pyo3::types::PyString> {
        match self.inner.kind() {
            Kind::Number => intern!(py, "number"),
            Kind::Logical => intern!(py, "logical"),
            Kind::Text => intern!(py, "text"),
        }
    }

    /// The dictionaries' entries, which may repeat.
    fn categories<'py>(&self, py: Python<'py>) -> Vec<Bound<'py, PyAny>> {
        self.inner.categories().into_iter().map(|value| to_object(py, value)).collect()
    }

    fn __len__(&self) -> usize {
        self.inner.rows()
    }
}

/// The values of an extension type do not mean what those of its storage type do.
fn is_usable(field: &Field) -> bool {
    Kind::of_arrow(field.data_type()).is_some() && field.extension_type_name().is_none()
}

/// The arrays are read only if their type is usable.
fn read_arrow(source: &Bound<'_, PyAny>) -> PyResult<(Field, Vec<ArrayRef>)> {
    let py = source.py();
    let failed = |error: ArrowError| data_error(format!("the Arrow data cannot be read: {error}"));
    if let Some(export) = source.getattr_opt(intern!(py, "__arrow_c_stream__"))? {
        let capsule = export.call0()?.cast_into::<PyCapsule>()?;
        let stream = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
        // SAFETY: the protocol gives this name only to a capsule that holds a stream.
        let reader =
            unsafe { ArrayStreamReader::from_raw(stream.as_ptr().cast()) }.map_err(failed)?;
        let field = Field::clone(reader.field());
        let arrays = reader.take(if is_usable(&field) { usize::MAX } else { 0 });
        // A stream may need the GIL on threads of its own.
        return Ok((field, py.detach(|| arrays.collect::<Result<_, _>>()).map_err(failed)?));
    }
    let (schema, array): (Bound<'_, PyCapsule>, Bound<'_, PyCapsule>) =
        source.call_method0(intern!(py, "__arrow_c_array__"))?.extract()?;
    let pointers = (
        schema.pointer_checked(Some(c"arrow_schema"))?,
        array.pointer_checked(Some(c"arrow_array"))?,
    );
    // SAFETY: the protocol gives this name only to a capsule that holds a schema.
    let schema = unsafe { pointers.0.cast::<FFI_ArrowSchema>().as_ref() };
    let field = Field::try_from(schema).map_err(failed)?;
    if !is_usable(&field) {
        return Ok((field, Vec::new()));
    }
    // SAFETY: likewise this capsule holds an array, which that schema describes.
    let data = unsafe { from_ffi(FFI_ArrowArray::from_raw(pointers.1.as_ptr().cast()), schema) };
    Ok((field, vec![make_array(data.map_err(failed)?)]))
}

struct Borrowed<T: 'static> {
    items: ArrayView1<'static, T>,
    _owners: Owners,
}

impl<T: numpy::Element> Borrowed<T> {
    fn new(array: &Bound<'_, PyArray1<T>>) -> PyResult<Self> {
        let mut owners = Owners::default();
        // SAFETY: the view is stored with its owners.
        Ok(Self { items: unsafe { owners.view(array)? }, _owners: owners })
    }
}

impl<T: Primitive> Lender for Borrowed<T> {
    type Item = T;

    fn items(&self) -> ArrayView1<'_, T> {
        self.items.view()
    }
}

fn numbers(array: &Bound<'_, PyUntypedArray>) -> PyResult<Option<Box<dyn Numbers>>> {
    fn typed<T: Primitive + numpy::Element>(array: &Bound<'_, PyAny>) -> Option<Box<dyn Numbers>> {
        Some(Box::new(Borrowed::new(array.cast::<PyArray1<T>>().ok()?).ok()?))
    }
    let dtype = array.dtype();
    Ok(match (dtype.kind(), dtype.itemsize()) {
        (b'f', 8) => typed::<f64>(array),
        (b'f', 4) => typed::<f32>(array),
        (b'i', 8) => typed::<i64>(array),
        (b'i', 4) => typed::<i32>(array),
        (b'i', 2) => typed::<i16>(array),
        (b'i', 1) => typed::<i8>(array),
        (b'u', 8) => typed::<u64>(array),
        (b'u', 4) => typed::<u32>(array),
        (b'u', 2) => typed::<u16>(array),
        (b'u', 1) => typed::<u8>(array),
        (b'b', 1) => typed::<u8>(&array.call_method1(intern!(array.py(), "view"), ("u1",))?),
        _ => None,
    })
}

/// Each row's place in a list of rows, and that list: those whose objects had not been seen lately.
fn by_address(objects: ArrayView1<Py<PyAny>>) -> (Vec<u16>, Vec<u16>) {
    let bits = objects.len().next_power_of_two().ilog2().clamp(4, 13);
    let (mut recent, mut firsts) = (vec![(0, 0); 1 << bits], vec![]);
    let mut places = vec![0; objects.len()];
    for (row, place) in places.iter_mut().enumerate() {
        let address = objects[row].as_ptr() as u64;
        let slot =
            &mut recent[(address.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - bits)) as usize];
        if slot.0 != address {
            *slot = (address, firsts.len() as u16);
            firsts.push(row as u16);
        }
        *place = slot.1;
    }
    (places, firsts)
}

/// An array of Python objects, which must all be of one kind or missing.
struct Objects<'a, 'py> {
    py: Python<'py>,
    objects: ArrayView1<'a, Py<PyAny>>,
    name: &'a str,
    first_row: usize,
}

impl Objects<'_, '_> {
    fn column(&self, workers: &Workers) -> PyResult<table::Column> {
        let mut values =
            (0..self.objects.len()).map(|row| self.value(row).map(|value| (row, value)));
        let first = values.find(|found| !matches!(found, Ok((_, value)) if value.is_missing()));
        let (example, value) = first.transpose()?.unwrap_or((0, Value::Missing));
        let is_logical = matches!(value, Value::Logical(_));
        if matches!(value, Value::Text(_)) {
            return self.text(example, workers);
        }
        let numbers = (0..self.objects.len()).map(|row| match self.value(row)? {
            value if value.is_missing() => Ok(f64::NAN),
            Value::Number(x) if !is_logical => Ok(x),
            Value::Logical(truth) if is_logical => Ok(truth.into()),
            _ => Err(self.mixed(example, row)),
        });
        let numbers = Box::new(numbers.collect::<PyResult<Vec<f64>>>()?);
        Ok(if is_logical {
            table::Column::logical(numbers)
        } else {
            table::Column::numbers(numbers)
        })
    }

    /// Readers make each distinct string once, so its address nearly always tells its code. Threads
    /// match the addresses, and only this one, which holds the GIL, looks at the strings.
    fn text(&self, example: usize, workers: &Workers) -> PyResult<table::Column> {
        let pieces = self.objects.axis_chunks_iter(Axis(0), Coder::MOST_ROWS);
        let sorted = self.share(workers, pieces, by_address);
        let mut coded = vec![];
        for (start, (places, firsts)) in (0..).step_by(Coder::MOST_ROWS).zip(sorted) {
            let (mut coder, mut codes) = (Coder::default(), firsts);
            for at in 0..codes.len() {
                // Strings that are separate objects lie anywhere, each with its text at its end.
                if let Some(&later) = codes.get(at + 24) {
                    let later = self.objects[start + usize::from(later)].as_ptr();
                    prefetch(later);
                    prefetch(later.wrapping_byte_add(56));
                }
                let row = start + usize::from(codes[at]);
                codes[at] = match cell(self.objects[row].bind(self.py)) {
                    Some(Value::Text(text)) => coder.code(Text::new(text)),
                    _ if self.value(row)?.is_missing() => Coder::MISSING,
                    _ => return Err(self.mixed(example, row)),
                };
            }
            coded.push((coder, codes, places));
            self.py.check_signals()?;
        }
        Ok(table::Column::text(self.share(
            workers,
            coded.into_iter(),
            |(coder, codes, mut places)| {
                places.iter_mut().for_each(|place| *place = codes[usize::from(*place)]);
                coder.finish(places)
            },
        )))
    }

    /// The pool may be busy with another call, and other Python threads must not wait for that.
    fn share<J: Send, T: Send>(
        &self,
        workers: &Workers,
        jobs: impl ExactSizeIterator<Item = J> + Send,
        work: fn(J) -> T,
    ) -> Vec<T> {
        match jobs.len() {
            1 => jobs.map(work).collect(),
            _ => self.py.detach(|| workers.map_all(jobs, work)),
        }
    }

    #[inline]
    fn value(&self, row: usize) -> PyResult<Value<'_>> {
        let object = self.objects[row].bind(self.py);
        cell(object).ok_or_else(|| unusable(object, self.name, Some(self.first_row + row)))
    }

    fn mixed(&self, one: usize, other: usize) -> PyErr {
        let [one, other] = [one, other].map(|row| {
            format!("{} in row {}", self.value(row).unwrap_or(Value::Missing), self.first_row + row)
        });
        data_error(format!(
            "column '{}' mixes kinds of value: it has {one} and {other}. \
             Convert it all to numbers, or all to text.",
            self.name
        ))
    }
}
