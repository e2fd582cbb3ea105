//! One constructor for each of the core's orders. `rapidrec._read.orders` decides which to call.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use rapidrec_core::pipeline::lock;
use rapidrec_core::read::{self, BufferShuffle, Indexed, Lanes, MixOrigin, Sequential, ViewOrder};
use rapidrec_core::source::ReadOptions;

use crate::arrays::borrow_array;
use crate::blocks::SeekRange;
use crate::decoder::Decoder;
use crate::errors::{OrRaise, SkippedRange};
use crate::files::Files;
use crate::index::RecordIndex;
use crate::plan::Sharding;
use crate::selection::{Selection, rows_of};
use crate::views::View;
use crate::wait::run_on_thread;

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

/// `rapidrec._read.orders.ViewOptions`.
#[derive(FromPyObject)]
pub struct ViewOptions<'py> {
    epoch: u64,
    shuffle: Option<Shuffle>,
    lanes: Option<u64>,
    batch_size: Option<u64>,
    sharding: Sharding,
    bucket_lengths: Option<Vec<Bound<'py, PyAny>>>,
    origin: Option<(u64, u64, Vec<Vec<u64>>)>,
    positions: Option<Bound<'py, PyAny>>,
}

impl TryFrom<ViewOptions<'_>> for read::ViewOptions {
    type Error = PyErr;

    fn try_from(options: ViewOptions<'_>) -> PyResult<Self> {
        Ok(Self {
            epoch: options.epoch,
            shuffle: options.shuffle.map(Into::into),
            lanes: options.lanes,
            batch_size: options.batch_size,
            sharding: options.sharding.try_into()?,
            bucket_lengths: options
                .bucket_lengths
                .map(|all| all.iter().map(borrow_array).collect())
                .transpose()?,
            origin: options.origin.map(|(epoch, position, draws)| MixOrigin { epoch, position, draws }),
            positions: options.positions.as_ref().map(borrow_array).transpose()?,
        })
    }
}

/// For each lane, how many rows each source of a mix has given before `position`.
#[pyfunction]
pub fn mix_draws(
    weights: Vec<u64>,
    length: u64,
    options: ViewOptions<'_>,
    position: u64,
) -> PyResult<Vec<Vec<u64>>> {
    Ok(read::mix_draws(&weights, length, &options.try_into()?, position))
}

/// Makes the rows at `options.positions` on one other thread. A row that would be skipped is an error.
#[pyfunction]
pub fn fetch_rows<'py>(
    py: Python<'py>,
    view: &View,
    options: ViewOptions<'_>,
    seed: u64,
    decoder: &Decoder,
) -> PyResult<(Bound<'py, PyDict>, Vec<SkippedRange>)> {
    let order = ViewOrder::new(view.0.clone(), options.try_into()?).or_raise()?;
    let (batch, skipped) = run_on_thread(py, move |scheduler| order.make_all(seed, scheduler))?;
    Ok((decoder.to_dict(py, batch)?, skipped.into_iter().map(Into::into).collect()))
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
        rows: Option<Selection<'_>>,
        shuffle: Option<Shuffle>,
    ) -> PyResult<Self> {
        Ok(Self::new(Indexed::new(index.open(), rows_of(rows)?, shuffle.map(Into::into)), files.options))
    }

    #[staticmethod]
    fn buffer_shuffle(
        files: &Files,
        index: Option<&RecordIndex>,
        rows: Option<Selection<'_>>,
        shuffle: Shuffle,
    ) -> PyResult<Self> {
        let (index, rows) = (index.map(RecordIndex::open), rows_of(rows)?);
        let order = BufferShuffle::new(files.all_whole()?, files.options, shuffle.into(), index, rows);
        Ok(Self::new(order, files.options))
    }

    /// The reader's stage must be that of `view`.
    #[staticmethod]
    fn of_view(view: &View, options: ViewOptions<'_>) -> PyResult<Self> {
        let order = ViewOrder::new(view.0.clone(), options.try_into()?).or_raise()?;
        // Each source of a view says itself whether its failures may be skipped.
        Ok(Self::new(order, ReadOptions { skip: true, ..ReadOptions::default() }))
    }

    /// `files` must have tables.
    #[staticmethod]
    fn lanes(
        files: &Files,
        rows: Option<Selection<'_>>,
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
