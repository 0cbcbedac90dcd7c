//! Blocks' short batches as long ones. A fit borrows a column that is in one piece.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_array::builder::{BooleanBuilder, StringBuilder};
use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{ArrayRef, Float64Array, RecordBatch};
use arrow_schema::DataType;

use crate::runtime::pool::Workers;
use crate::{Error, Result};

/// A batch ends early at this much text, since Arrow's offsets have 31 bits.
const MOST_TEXT: usize = 1 << 30;

/// The expected rows are a guess, and a failed allocation would end the process.
const MOST_RESERVED: usize = 1 << 24;

enum Column {
    Numbers(Vec<f64>),
    Logical(BooleanBuilder),
    Text(StringBuilder),
}

/// A batch that is being put together.
pub struct Gather {
    columns: Vec<Column>,
    pub rows: usize,
    most_rows: usize,
    text: usize,
}

impl Gather {
    /// For columns like these. Room that goes unused is never touched, so it takes no memory.
    pub fn new(like: &RecordBatch, most_rows: usize, expected_rows: usize) -> Self {
        let rows = most_rows.min(expected_rows + expected_rows / 4).min(MOST_RESERVED);
        let columns = like.columns().iter().map(|array| match array.data_type() {
            DataType::Float64 => Column::Numbers(Vec::with_capacity(rows)),
            DataType::Boolean => Column::Logical(BooleanBuilder::with_capacity(rows)),
            _ => {
                let each = text_of(array) / array.len().max(1) + 1;
                Column::Text(StringBuilder::with_capacity(rows, (each * rows).min(MOST_TEXT)))
            }
        });
        Self { columns: columns.collect(), rows: 0, most_rows, text: 0 }
    }

    pub fn is_full(&self) -> bool {
        self.rows == self.most_rows || self.text >= MOST_TEXT
    }

    /// Takes as many rows from the front of `batches` as there is room for.
    pub fn take(&mut self, batches: &mut VecDeque<RecordBatch>, workers: &Workers) -> Result<()> {
        let mut taken = Vec::new();
        while !self.is_full()
            && let Some(mut batch) = batches.pop_front()
        {
            let room = self.most_rows - self.rows;
            if batch.num_rows() > room {
                batches.push_front(batch.slice(room, batch.num_rows() - room));
                batch = batch.slice(0, room);
            }
            self.rows += batch.num_rows();
            self.text += batch.columns().iter().map(text_of).sum::<usize>();
            taken.push(batch);
        }
        workers.map(self.columns.iter_mut().enumerate(), |(at, column)| {
            taken.iter().try_for_each(|batch| column.append(batch.column(at)))
        })?;
        Ok(())
    }

    pub fn finish(self) -> RecordBatch {
        let arrays = self.columns.into_iter().map(|column| match column {
            Column::Numbers(values) => Arc::new(Float64Array::from(values)) as ArrayRef,
            Column::Logical(mut values) => Arc::new(values.finish()),
            Column::Text(mut values) => Arc::new(values.finish()),
        });
        super::rows::batch_of(arrays.collect(), self.rows)
    }
}

impl Column {
    fn append(&mut self, array: &ArrayRef) -> Result<()> {
        match self {
            Self::Numbers(values) => {
                values.extend_from_slice(array.as_primitive::<Float64Type>().values());
            }
            Self::Logical(values) => values.append_array(array.as_boolean()),
            Self::Text(values) => {
                values
                    .append_array(array.as_string())
                    .map_err(|why| Error::Data(why.to_string()))?;
            }
        }
        Ok(())
    }
}

fn text_of(array: &ArrayRef) -> usize {
    array.as_string_opt::<i32>().map_or(0, |text| text.value_data().len())
}
