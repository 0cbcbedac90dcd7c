//! Reading CSV, and writing CSV and JSON.

use std::collections::VecDeque;
use std::fs::File;
use std::path::PathBuf;

use arrow_array::cast::AsArray;
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{RecordBatch, RecordBatchIterator};
use arrow_schema::DataType;
use fastlogit::data::delimited::write::{self, Format, Template};
use fastlogit::data::delimited::{Fault, Gather, Layout, Scan, Spelling};
use fastlogit::runtime::pool::Workers;
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::column::read_arrow;
use crate::error::{data_error, detached};

pyo3::create_exception!(fastlogit._core, CsvFault, PyException, "A cause, and then its details.");

type Pieces<'py> = Vec<Bound<'py, PyArray1<u8>>>;

/// One read of a CSV file.
#[pyclass(module = "fastlogit._core")]
struct CsvScan {
    scan: Scan,
    /// Rows that have been read and not yet given.
    pending: VecDeque<RecordBatch>,
}

#[pymethods]
impl CsvScan {
    /// `text` is the path, whether it is gzipped, and the bytes before the rows. `spelling` is the
    /// decimal mark, the markers of missing values, and whether spaces follow separators.
    #[new]
    fn new(
        text: (PathBuf, bool, usize),
        sep: char,
        width: usize,
        spelling: (char, Vec<String>, bool),
        columns: Vec<(usize, String)>,
    ) -> PyResult<Self> {
        let ((path, gzipped, start), (decimal, missing, spaced)) = (text, spelling);
        let columns = columns.into_iter().map(|(at, reading)| {
            let reading = serde_json::from_value(reading.into()).ok().filter(|_| at < width);
            Ok((at, reading.ok_or_else(|| data_error("a column cannot be read in that way"))?))
        });
        let layout = Layout {
            sep: sep as u8,
            width: width.max(1),
            spelling: Spelling::new(decimal as u8, &missing, spaced),
            columns: columns.collect::<PyResult<_>>()?,
        };
        let scan = Scan::open(File::open(path)?, gzipped, start, layout)?;
        Ok(Self { scan, pending: VecDeque::new() })
    }

    /// The next few megabytes of rows, or `None` after the last.
    fn read(&mut self, py: Python<'_>, threads: Option<usize>) -> PyResult<Option<Batches>> {
        let has_rows = self.refill(py, &Workers::new(threads))?;
        Ok(has_rows.then(|| Batches(self.pending.drain(..).collect())))
    }

    /// As `read`, in one batch of at most `rows` rows. `advance` is told of rows as they come.
    fn gather(
        &mut self,
        rows: usize,
        expected_rows: usize,
        advance: &Bound<'_, PyAny>,
        threads: Option<usize>,
    ) -> PyResult<Option<Batches>> {
        let (py, workers) = (advance.py(), Workers::new(threads));
        if !self.refill(py, &workers)? {
            return Ok(None);
        }
        let mut batch = Gather::new(&self.pending[0], rows.max(1), expected_rows);
        while !batch.is_full() && self.refill(py, &workers)? {
            let before = batch.rows;
            detached(py, || batch.take(&mut self.pending, &workers))?;
            advance.call1((batch.rows - before,))?;
        }
        Ok(Some(Batches(vec![batch.finish()])))
    }
}

impl CsvScan {
    fn refill(&mut self, py: Python<'_>, workers: &Workers) -> PyResult<bool> {
        if self.pending.is_empty() {
            self.pending = detached(py, || self.scan.read(workers))?.map_err(raised)?.into();
        }
        Ok(!self.pending.is_empty())
    }
}

fn raised(fault: Fault) -> PyErr {
    match fault {
        Fault::Unreadable(why) => CsvFault::new_err(("unreadable", why)),
        Fault::NotUtf8 => CsvFault::new_err(("encoding",)),
        Fault::MoreCells { byte } => CsvFault::new_err(("more", byte)),
        Fault::FewerCells { byte } => CsvFault::new_err(("fewer", byte)),
        Fault::Quote { byte } => CsvFault::new_err(("quote", byte)),
        Fault::WrongKind { row, column, cell } => CsvFault::new_err(("kind", row, column, cell)),
    }
}

/// One batch or more, for any library that takes Arrow's C interface.
#[pyclass(frozen, module = "fastlogit._core")]
struct Batches(Vec<RecordBatch>);

#[pymethods]
impl Batches {
    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // The protocol lets a producer keep its own schema.
        drop(requested_schema);
        let reader =
            RecordBatchIterator::new(self.0.clone().into_iter().map(Ok), self.0[0].schema());
        let stream = FFI_ArrowArrayStream::new(Box::new(reader));
        PyCapsule::new_with_value(py, stream, c"arrow_array_stream")
    }
}

/// An Arrow table's rows as CSV with this separator and decimal mark, or else as JSON.
#[pyfunction]
fn text_of_rows<'py>(
    table: &Bound<'py, PyAny>,
    columns: Vec<(String, bool)>,
    end: String,
    csv: Option<(char, char)>,
) -> PyResult<Pieces<'py>> {
    let csv = csv.map(|(sep, decimal)| Format::Csv { sep: sep as u8, decimal: decimal as u8 });
    let template = Template { format: csv.unwrap_or(Format::Json), columns, end };
    let (_, batches) = read_arrow(table, |found| matches!(found, DataType::Struct(_)))?;
    let batches: Vec<_> = batches.iter().map(|batch| batch.as_struct().columns()).collect();
    let pieces = detached(table.py(), || template.fill(&batches, &Workers::default()))?;
    Ok(pieces.into_iter().map(|piece| piece.into_pyarray(table.py())).collect())
}

#[pyfunction]
fn gzip<'py>(py: Python<'py>, pieces: Vec<PyReadonlyArray1<'py, u8>>) -> PyResult<Pieces<'py>> {
    let pieces = pieces.iter().map(|piece| piece.as_slice()).collect::<Result<Vec<_>, _>>()?;
    let zipped = detached(py, || write::gzip(&pieces, &Workers::default()))?;
    Ok(zipped.into_iter().map(|piece| piece.into_pyarray(py)).collect())
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("CsvFault", module.py().get_type::<CsvFault>())?;
    module.add_class::<CsvScan>()?;
    module.add_function(wrap_pyfunction!(text_of_rows, module)?)?;
    module.add_function(wrap_pyfunction!(gzip, module)?)
}
