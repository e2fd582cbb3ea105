//! Runs a read plan, and gives its batches to Python.

use std::sync::{Arc, Mutex, PoisonError};

use pyo3::prelude::*;
use rapidrec_core::column::{Batch, Values};
use rapidrec_core::memory::Buffer;
use rapidrec_core::pipeline::Scheduler;
use rapidrec_core::read::{self, Delivery, Payloads};
use rapidrec_core::records::{Records, Stage};

use crate::arrays::{ReusableArray, into_vector};
use crate::decoder::Decoder;
use crate::errors::{OrRaise, SkippedRange};
use crate::order::Order;
use crate::plan::ReadPlan;
use crate::position::Position;
use crate::strings::Strings;
use crate::timers::Timers;
use crate::views;
use crate::wait::{drain, wait_for};

/// One batch, as a `Reader` gives it.
#[pyclass(frozen, get_all, module = "rapidrec._native")]
pub struct ReadBatch {
    /// The number of rows.
    rows: usize,
    /// A dict of columns or, if the reader has no decoder, the payloads as `Strings`.
    data: Py<PyAny>,
    /// The id of each row as int64, or -1 for padding, if the plan asks for them.
    row_ids: Option<Py<PyAny>>,
    /// The size of the records' frames, before any compression.
    bytes: u64,
    /// The memory that the decoded columns take, apart from the records that strings point into.
    decoded_bytes: usize,
    /// Where to resume after this batch.
    position: Position,
}

/// One pass over a read plan.
#[pyclass(module = "rapidrec._native")]
pub struct Reader {
    reader: Mutex<read::Reader<Batch>>,
    stage: Arc<dyn Stage<Output = Batch>>,
    decoder: Option<Py<Decoder>>,
    /// The small arrays of the latest batches, the oldest first. A loop still holds one batch when it asks for
    /// the next, so only an older one can be reused.
    earlier: [Vec<Option<ReusableArray>>; 3],
    /// For each column, whether any record so far had its key.
    #[pyo3(get)]
    seen: Vec<bool>,
}

impl Reader {
    fn convert(&mut self, py: Python<'_>, delivery: Delivery<Batch>) -> PyResult<ReadBatch> {
        let Delivery { output: mut batch, row_ids, bytes, output_bytes: decoded_bytes, position } = delivery;
        self.seen.resize(batch.columns.len(), false);
        for (seen, column) in self.seen.iter_mut().zip(&batch.columns) {
            *seen |= column.seen;
        }
        let rows = batch.rows;
        let data = match &self.decoder {
            Some(decoder) => {
                self.earlier.rotate_left(1);
                let [.., slots] = &mut self.earlier;
                slots.resize_with(batch.columns.len(), || None);
                decoder.get().to_dict_reusing(py, batch, slots)?.into_any()
            }
            None => match batch.columns.remove(0).values {
                Values::Strings(payloads) => Bound::new(py, Strings(payloads))?.into_any(),
                Values::Numbers(_) => unreachable!("payloads are strings"),
            },
        };
        let row_ids = row_ids.map(|ids| to_array(py, &ids)).transpose()?;
        Ok(ReadBatch {
            rows,
            data: data.unbind(),
            row_ids,
            bytes,
            decoded_bytes,
            position: Position(position),
        })
    }

    fn reader(&mut self) -> &mut read::Reader<Batch> {
        self.reader.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

fn to_array(py: Python<'_>, values: &[i64]) -> PyResult<Py<PyAny>> {
    let mut buffer = Buffer::with_capacity(size_of_val(values)).or_raise()?;
    buffer.extend(bytemuck::cast_slice(values)).or_raise()?;
    Ok(into_vector::<i64>(py, buffer)?.unbind())
}

#[pymethods]
impl Reader {
    /// With a `stage`, `decoder` only converts the columns that the stage gives.
    #[new]
    fn new(
        order: &Order,
        plan: &Bound<'_, PyAny>,
        decoder: Option<Py<Decoder>>,
        timers: Option<&Timers>,
        stage: Option<&views::Stage>,
    ) -> PyResult<Self> {
        let stage: Arc<dyn Stage<Output = Batch>> = match (stage, &decoder) {
            (Some(stage), _) => Arc::clone(&stage.0),
            (None, Some(decoder)) => decoder.get().stage.clone(),
            (None, None) => Arc::new(Payloads),
        };
        let timers = timers.map(|timers| Arc::clone(&timers.0)).unwrap_or_default();
        let py = plan.py();
        let plan = plan.extract::<ReadPlan>()?;
        let plan = plan.with_order(order.take()?, order.options, timers)?;
        let reader = py.detach(|| read::Reader::start(plan, stage.clone()));
        Ok(Self {
            reader: reader.or_raise()?.into(),
            stage,
            decoder,
            earlier: Default::default(),
            seen: Vec::new(),
        })
    }

    fn __iter__(slf: PyRef<'_, Self>) -> PyRef<'_, Self> {
        slf
    }

    fn __next__(&mut self, py: Python<'_>) -> PyResult<Option<ReadBatch>> {
        let reader = self.reader();
        let delivery = match reader.next_ready() {
            None => wait_for(py, |timeout| reader.poll(timeout))?,
            ready => ready,
        };
        delivery.map(|delivery| self.convert(py, delivery)).transpose()
    }

    /// All the remaining rows as one batch, without row ids.
    fn rest(&mut self, py: Python<'_>) -> PyResult<ReadBatch> {
        let empty = self.stage.process(&Records::default(), &Scheduler::inline());
        let output = empty.map_err(|fault| fault.error).or_raise()?;
        let mut whole = Delivery {
            output,
            row_ids: None,
            bytes: 0,
            output_bytes: 0,
            position: read::Position::default(),
        };
        drain(py, self.reader(), |delivery| {
            whole.bytes += delivery.bytes;
            whole.output_bytes += delivery.output_bytes;
            whole.position = delivery.position;
            whole.output.append(delivery.output)
        })?;
        self.convert(py, whole)
    }

    /// The corrupt ranges that were skipped since the last call.
    fn take_skipped(&mut self) -> Vec<SkippedRange> {
        self.reader().skipped.drain(..).map(Into::into).collect()
    }

    /// Stops the threads.
    fn close(&mut self) {
        self.reader().close();
    }
}
