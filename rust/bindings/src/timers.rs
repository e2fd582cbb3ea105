//! The time that readers' threads have spent, for `Loader.stats`.

use std::sync::Arc;

use pyo3::prelude::*;
use rapidrec_core::pipeline::{self, Phase};

/// Seconds in each phase, summed over the threads of every reader that was given this object.
#[pyclass(frozen, module = "rapidrec._native")]
#[derive(Default)]
pub struct Timers(pub Arc<pipeline::Timers>);

#[pymethods]
impl Timers {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    #[getter]
    fn reading(&self) -> f64 {
        self.0.total(Phase::Reading).as_secs_f64()
    }

    #[getter]
    fn inflating(&self) -> f64 {
        self.0.total(Phase::Inflating).as_secs_f64()
    }

    #[getter]
    fn decoding(&self) -> f64 {
        self.0.total(Phase::Decoding).as_secs_f64()
    }
}
