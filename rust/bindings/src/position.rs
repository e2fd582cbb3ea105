//! Places in an order, from which reading can resume.

use pyo3::prelude::*;
use rapidrec_core::{read, source};

/// A frame boundary: a file's id, an offset in the file, and how many of its records come before.
#[pyclass(frozen, eq, hash, from_py_object, module = "rapidrec._native")]
#[derive(Clone, Copy, PartialEq, Hash)]
pub struct Cursor(pub source::Cursor);

#[pymethods]
impl Cursor {
    #[new]
    fn new(file: usize, offset: u64, record: u64) -> Self {
        Self(source::Cursor { file, offset, record })
    }

    #[getter]
    fn file(&self) -> usize {
        self.0.file
    }

    #[getter]
    fn offset(&self) -> u64 {
        self.0.offset
    }

    #[getter]
    fn record(&self) -> u64 {
        self.0.record
    }

    fn __getnewargs__(&self) -> (usize, u64, u64) {
        (self.0.file, self.0.offset, self.0.record)
    }
}

/// How many rows of an order all ranks together have consumed. In file order it also has a cursor.
#[pyclass(frozen, eq, hash, from_py_object, module = "rapidrec._native")]
#[derive(Clone, Copy, PartialEq, Hash)]
pub struct Position(pub read::Position);

#[pymethods]
impl Position {
    #[new]
    #[pyo3(signature = (rows=0, cursor=None))]
    fn new(rows: u64, cursor: Option<Cursor>) -> Self {
        Self(read::Position { rows, cursor: cursor.map(|cursor| cursor.0) })
    }

    #[getter]
    fn rows(&self) -> u64 {
        self.0.rows
    }

    #[getter]
    fn cursor(&self) -> Option<Cursor> {
        self.0.cursor.map(Cursor)
    }

    fn __getnewargs__(&self) -> (u64, Option<Cursor>) {
        (self.rows(), self.cursor())
    }
}
