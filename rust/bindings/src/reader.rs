//! One pass over some files.

use std::sync::Arc;

use pyo3::prelude::*;
use rapidrec_core::column::{Batch, Values};
use rapidrec_core::memory::Buffer;
use rapidrec_core::pipeline::Crew;
use rapidrec_core::read::{self, Delivery, Payloads};
use rapidrec_core::records::{Records, Stage};

use crate::arrays::into_vector;
use crate::decoder::Decoder;
use crate::errors::{Lost, OrRaise, lost};
use crate::files::Files;
use crate::pass::Pass;
use crate::strings::Strings;
use crate::wait::{drain, wait_for};

/// The number of rows, the batch, its row numbers, and the position and cursor after it.
type Step<'py> = (usize, Bound<'py, PyAny>, Option<Bound<'py, PyAny>>, u64, Option<(usize, u64, u64)>);

/// Yields a tuple for each batch. A batch is a dict of columns or, with no decoder, the payloads as `Strings`.
#[pyclass(module = "rapidrec._native")]
pub struct Reader {
    reader: std::sync::Mutex<read::Reader<Batch>>,
    stage: Arc<dyn Stage<Output = Batch>>,
    decoder: Option<Py<Decoder>>,
    /// For each column, whether any record so far had its key.
    #[pyo3(get)]
    seen: Vec<bool>,
}

impl Reader {
    fn present<'py>(&mut self, py: Python<'py>, mut batch: Batch) -> PyResult<(usize, Bound<'py, PyAny>)> {
        self.seen.resize(batch.columns.len(), false);
        self.seen.iter_mut().zip(&batch.columns).for_each(|(seen, column)| *seen |= column.seen);
        let rows = batch.rows;
        let presented = match &self.decoder {
            Some(decoder) => decoder.get().present(py, batch)?.into_any(),
            None => match batch.columns.remove(0).values {
                Values::Strings(payloads) => Bound::new(py, Strings(payloads))?.into_any(),
                Values::Numbers(_) => unreachable!("payloads are strings"),
            },
        };
        Ok((rows, presented))
    }

    fn reader(&mut self) -> &mut read::Reader<Batch> {
        self.reader.get_mut().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}

#[pymethods]
impl Reader {
    #[new]
    fn new(files: &Files, decoder: Option<Py<Decoder>>, description: Pass<'_>) -> PyResult<Self> {
        let stage: Arc<dyn Stage<Output = Batch>> = match &decoder {
            Some(decoder) => decoder.get().stage.clone(),
            None => Arc::new(Payloads),
        };
        let reader = read::Reader::start(
            description.order(files)?,
            description.batching(files)?,
            stage.clone(),
            description.limits(),
        );
        Ok(Self { reader: reader.or_raise()?.into(), stage, decoder, seen: Vec::new() })
    }

    fn __iter__(slf: PyRef<'_, Self>) -> PyRef<'_, Self> {
        slf
    }

    fn __next__<'py>(&mut self, py: Python<'py>) -> PyResult<Option<Step<'py>>> {
        let reader = self.reader();
        let Some(Delivery { output, rows, progress }) = wait_for(py, |patience| reader.poll(patience))?
        else {
            return Ok(None);
        };
        let (count, batch) = self.present(py, output)?;
        let numbers = rows.map(|rows| {
            let mut numbers = Buffer::with_capacity(8 * rows.len()).or_raise()?;
            rows.into_iter().try_for_each(|row| numbers.push(row)).or_raise()?;
            into_vector::<i64>(py, numbers)
        });
        let cursor = progress.cursor.map(|cursor| (cursor.file, cursor.offset, cursor.record));
        Ok(Some((count, batch, numbers.transpose()?, progress.position, cursor)))
    }

    /// All that is left, as one batch.
    fn rest<'py>(&mut self, py: Python<'py>) -> PyResult<(usize, Bound<'py, PyAny>)> {
        let mut whole =
            self.stage.process(&Records::default(), &Crew::solo()).map_err(|fault| fault.error).or_raise()?;
        drain(py, self.reader(), |batch| whole.append(batch))?;
        self.present(py, whole)
    }

    /// The damage that was passed over since this was last called.
    fn take_losses(&mut self) -> Vec<Lost> {
        self.reader().losses.drain(..).map(lost).collect()
    }

    /// Stops the workers.
    fn close(&mut self) {
        self.reader().close();
    }
}
