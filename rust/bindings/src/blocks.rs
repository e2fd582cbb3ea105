//! The tables of blocks that indexes are made of.

use std::fs::OpenOptions;
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use rapidrec_core::{read, source};

use crate::arrays::borrow_array;
use crate::errors::OrRaise;
use crate::files::{Files, compression};
use crate::wait::run_on_thread;

/// The blocks of one file. `rapidrec_core::read::BlockTable` documents the methods.
#[pyclass(frozen, module = "rapidrec._native")]
pub struct BlockTable(pub Arc<read::BlockTable>);

impl From<read::BlockTable> for BlockTable {
    fn from(table: read::BlockTable) -> Self {
        Self(Arc::new(table))
    }
}

#[pymethods]
impl BlockTable {
    #[staticmethod]
    fn of_offsets(py: Python<'_>, offsets: &Bound<'_, PyAny>, skipped_numbers: Vec<u64>) -> PyResult<Self> {
        let offsets = borrow_array(offsets)?;
        py.detach(|| read::BlockTable::of_offsets((*offsets).as_ref(), &skipped_numbers))
            .map(Into::into)
            .or_raise()
    }

    /// `index` has only the index file.
    #[staticmethod]
    fn load(py: Python<'_>, stored: &[u8], index: &Files, windows_start: u64) -> PyResult<Self> {
        let index = index.whole(0)?.source;
        py.detach(|| read::BlockTable::load(stored, index, windows_start)).map(Into::into).or_raise()
    }

    /// Appends the windows to the file `path`.
    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<Vec<u8>> {
        let table = Arc::clone(&self.0);
        run_on_thread(py, move |_| {
            let mut output = BufWriter::new(OpenOptions::new().append(true).open(path)?);
            let stored = table.save(&mut output)?;
            output.flush()?;
            Ok(stored)
        })
    }

    fn detached(&self, py: Python<'_>, store: &WindowStore) -> PyResult<Self> {
        py.detach(|| self.0.detached(&store.0)).map(Into::into).or_raise()
    }

    #[getter]
    fn is_from_footer(&self) -> bool {
        self.0.is_from_footer()
    }

    #[getter]
    fn records(&self) -> u64 {
        self.0.records()
    }

    #[getter]
    fn compression(&self) -> &'static str {
        self.0.compression().name()
    }

    #[getter]
    fn inflated_len(&self) -> u64 {
        self.0.inflated_len()
    }
}

/// Holds the windows of detached tables.
#[pyclass(frozen, module = "rapidrec._native")]
pub struct WindowStore(read::WindowStore);

#[pymethods]
impl WindowStore {
    #[new]
    fn new() -> Self {
        Self(read::WindowStore::default())
    }
}

/// A piece of a compressed file that can be inflated alone. It is pickled with a job's task.
#[pyclass(frozen, module = "rapidrec._native")]
pub struct SeekRange(pub Arc<source::SeekRange>);

#[pymethods]
impl SeekRange {
    #[new]
    fn new(name: &str, bit: u64, offset: u64, window: PyBackedBytes, stored_end: u64) -> PyResult<Self> {
        let start = source::SeekPoint { bit, offset, window: window.to_vec() };
        Ok(Self(Arc::new(source::SeekRange { compression: compression(name)?, start, stored_end })))
    }

    fn __getnewargs__(&self) -> (&'static str, u64, u64, &[u8], u64) {
        let source::SeekRange { compression, start, stored_end } = &*self.0;
        (compression.name(), start.bit, start.offset, &start.window, *stored_end)
    }
}
