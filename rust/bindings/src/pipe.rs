//! The end of a pipe that a Python thread feeds.

use std::sync::Arc;

use pyo3::prelude::*;
use rapidrec_core::source;

/// `rapidrec_core::source::Pipe`, which documents the methods.
#[pyclass(frozen, module = "rapidrec._native")]
pub struct Pipe(pub Arc<source::Pipe>);

#[pymethods]
impl Pipe {
    #[new]
    fn new() -> Self {
        Self(Arc::default())
    }

    fn wait_for_room(&self, py: Python<'_>) -> bool {
        py.detach(|| self.0.wait_for_room())
    }

    fn push(&self, py: Python<'_>, bytes: &[u8]) {
        py.detach(|| self.0.push(bytes));
    }

    fn end(&self, failure: Option<String>) {
        self.0.end(failure);
    }

    fn start_last_pass(&self) {
        self.0.start_last_pass();
    }
}
