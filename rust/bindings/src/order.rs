//! One constructor for each of the core's orders. `rapidrec._read.orders` decides which to call.

use std::sync::Mutex;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use rapidrec_core::pipeline::lock;
use rapidrec_core::read::{self, BufferShuffle, Indexed, Rows, Sequential};
use rapidrec_core::source::ReadOptions;

use crate::arrays::borrow_array;
use crate::files::Files;
use crate::index::RecordIndex;

/// `rapidrec._read.plan.FileRange`.
#[derive(FromPyObject)]
struct FileRange {
    file: usize,
    offset: u64,
    record: u64,
    end: u64,
}

/// `rapidrec._read.orders.Shuffle`.
#[derive(FromPyObject)]
struct Shuffle {
    seed: u64,
    epoch: u64,
    buffer: Option<u64>,
}

impl From<Shuffle> for read::Shuffle {
    fn from(Shuffle { seed, epoch, buffer }: Shuffle) -> Self {
        Self { seed, epoch, buffer }
    }
}

/// `rapidrec._read.plan.SelectedRows`.
#[derive(FromPyObject)]
struct SelectedRows<'py> {
    record_ids: Bound<'py, PyAny>,
    salts: Option<Bound<'py, PyAny>>,
}

fn rows_of(selected: Option<SelectedRows<'_>>) -> PyResult<Rows> {
    match selected {
        None => Ok(Rows::All),
        Some(SelectedRows { record_ids, salts }) => Ok(Rows::Selected {
            record_ids: borrow_array(&record_ids)?,
            salts: salts.as_ref().map(borrow_array).transpose()?,
        }),
    }
}

/// The rows of one pass. A `Reader` consumes it.
#[pyclass(frozen, module = "rapidrec._native")]
pub struct Order {
    order: Mutex<Option<Box<dyn read::Order>>>,
    pub options: ReadOptions,
}

impl Order {
    fn new(order: impl read::Order, options: ReadOptions) -> Self {
        Self { order: Mutex::new(Some(Box::new(order))), options }
    }

    pub fn take(&self) -> PyResult<Box<dyn read::Order>> {
        lock(&self.order).take().ok_or_else(|| PyValueError::new_err("an order can be read only once"))
    }
}

#[pymethods]
impl Order {
    /// The records in `ranges`, or in all the files.
    #[staticmethod]
    fn sequential(files: &Files, ranges: Option<Vec<FileRange>>, is_sharded: bool) -> PyResult<Self> {
        // A sharded reader leaves the checksums of other readers' records to those readers.
        let options = ReadOptions { defer_payload_checks: is_sharded, ..files.options };
        let Some(ranges) = ranges else {
            return Ok(Self::new(Sequential::new(files.files.clone(), options), options));
        };
        let resolve = |FileRange { file, offset, record, end }| {
            Ok(read::FileRange { source: files.with_id(file)?.clone(), offset, record, end })
        };
        let ranges = ranges.into_iter().map(resolve).collect::<PyResult<_>>()?;
        Ok(Self::new(Sequential::of_ranges(ranges, options), options))
    }

    #[staticmethod]
    fn indexed(
        files: &Files,
        index: &RecordIndex,
        rows: Option<SelectedRows<'_>>,
        shuffle: Option<Shuffle>,
    ) -> PyResult<Self> {
        Ok(Self::new(Indexed::new(index.0.clone(), rows_of(rows)?, shuffle.map(Into::into)), files.options))
    }

    #[staticmethod]
    fn buffer_shuffle(
        files: &Files,
        index: Option<&RecordIndex>,
        rows: Option<SelectedRows<'_>>,
        shuffle: Shuffle,
    ) -> PyResult<Self> {
        let (index, rows) = (index.map(|index| index.0.clone()), rows_of(rows)?);
        let order = BufferShuffle::new(files.files.clone(), files.options, shuffle.into(), index, rows);
        Ok(Self::new(order, files.options))
    }
}
