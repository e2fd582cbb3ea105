//! One constructor for each of the core's orders. `rapidrec._read.orders` decides which to call.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use rapidrec_core::pipeline::lock;
use rapidrec_core::read::{self, BufferShuffle, Indexed, Lanes, Rows, Sequential};
use rapidrec_core::source::ReadOptions;

use crate::arrays::borrow_array;
use crate::blocks::SeekRange;
use crate::errors::OrRaise;
use crate::files::Files;
use crate::index::RecordIndex;
use crate::plan::Sharding;

/// `rapidrec._storage.snapshots.FileRange`.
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
    /// The records in `ranges`, or in all the files. The keys of `seeks` are a range's file and offset.
    #[staticmethod]
    #[pyo3(signature = (files, ranges, is_sharded, seeks=None))]
    fn sequential(
        files: &Files,
        ranges: Option<Vec<FileRange>>,
        is_sharded: bool,
        seeks: Option<HashMap<(usize, u64), PyRef<'_, SeekRange>>>,
    ) -> PyResult<Self> {
        // A sharded reader leaves the checksums of other readers' records to those readers.
        let options = ReadOptions { defer_payload_checks: is_sharded, ..files.options };
        let Some(ranges) = ranges else {
            return Ok(Self::new(Sequential::of_ranges(files.all_whole()?, options), options));
        };
        let resolve = |FileRange { file, offset, record, end }| {
            let seek =
                seeks.as_ref().and_then(|seeks| seeks.get(&(file, offset))).map(|seek| Arc::clone(&seek.0));
            Ok(files.whole(files.place_of(file)?)?.part(offset, record, end, seek))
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
        Ok(Self::new(Indexed::new(index.open(), rows_of(rows)?, shuffle.map(Into::into)), files.options))
    }

    #[staticmethod]
    fn buffer_shuffle(
        files: &Files,
        index: Option<&RecordIndex>,
        rows: Option<SelectedRows<'_>>,
        shuffle: Shuffle,
    ) -> PyResult<Self> {
        let (index, rows) = (index.map(RecordIndex::open), rows_of(rows)?);
        let order = BufferShuffle::new(files.all_whole()?, files.options, shuffle.into(), index, rows);
        Ok(Self::new(order, files.options))
    }

    /// `files` must have tables.
    #[staticmethod]
    fn lanes(
        files: &Files,
        rows: Option<SelectedRows<'_>>,
        shuffle: Shuffle,
        lanes: u64,
        batch_size: u64,
        sharding: Sharding,
    ) -> PyResult<Self> {
        // A mapping would load more than the block, and keep it in this process's memory.
        let (block_files, rows) = (files.block_files(false)?, rows_of(rows)?);
        let order = Lanes::new(block_files, rows, shuffle.into(), lanes, batch_size, sharding.try_into()?)
            .or_raise()?;
        Ok(Self::new(order, files.options))
    }
}
