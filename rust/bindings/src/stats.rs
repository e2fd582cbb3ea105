//! Collects the statistics from which `rapidrec._schema.inference` infers a schema.

use std::sync::Arc;

use pyo3::prelude::*;
use rapidrec_core::example::{self, StatsCollector};
use rapidrec_core::read::{ReadPlan, Reader};
use rapidrec_core::records::Records;

use crate::errors::{OrRaise, exception};
use crate::order::Order;
use crate::strings::Strings;
use crate::wait::{drain, run_interruptibly};

/// The attributes of `rapidrec._schema.inference.FeatureStats`, as a dict.
#[derive(IntoPyObject)]
struct FeatureStats {
    key: String,
    is_list: bool,
    records: u64,
    kindless: u64,
    kind: Option<&'static str>,
    lengths: Option<(usize, usize)>,
    is_text: bool,
    conflict: Option<PyErr>,
}

/// What some records hold, as a dict.
#[derive(IntoPyObject)]
pub struct CollectedStats {
    records: u64,
    features: Vec<FeatureStats>,
    /// The error that stopped the reading. The other fields describe the records before it.
    failure: Option<PyErr>,
}

impl CollectedStats {
    fn new(stats: example::SchemaStats, failure: Option<PyErr>) -> Self {
        let features = stats.features.into_iter().map(|feature| FeatureStats {
            is_list: feature.is_list,
            records: feature.records,
            kindless: feature.kindless,
            kind: feature.kind.map(|kind| kind.name()),
            lengths: feature.lengths,
            is_text: feature.is_text,
            conflict: feature.conflict.as_ref().map(exception),
            key: feature.key,
        });
        Self { records: stats.records, features: features.collect(), failure }
    }
}

/// The statistics of the records in `order`.
#[pyfunction]
pub fn stats_of_order(py: Python<'_>, order: &Order, threads: usize) -> PyResult<CollectedStats> {
    let plan = ReadPlan::new(order.take()?, threads);
    let mut reader = py.detach(|| Reader::start(plan, Arc::new(StatsCollector))).or_raise()?;
    let mut whole = example::SchemaStats::default();
    let failure = drain(py, &mut reader, |delivery| whole.merge(delivery.output)).err();
    Ok(CollectedStats::new(whole, failure))
}

/// The statistics of payloads that are in memory.
#[pyfunction]
pub fn stats_of_payloads(py: Python<'_>, payloads: &Strings) -> PyResult<CollectedStats> {
    let stats = run_interruptibly(py, |scheduler| {
        Records::from(&payloads.0).process(&StatsCollector, scheduler).map_err(|fault| fault.error)
    })?;
    Ok(CollectedStats::new(stats, None))
}
