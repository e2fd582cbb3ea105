//! What records hold, for `rapidrec._infer`.

use std::sync::Arc;

use pyo3::prelude::*;
use rapidrec_core::example::{Survey, Surveyor};
use rapidrec_core::pipeline::{Crew, Limits};
use rapidrec_core::read::{Batching, Cursor, InFileOrder, Reader};
use rapidrec_core::records::Records;

use crate::errors::{OrRaise, exception};
use crate::files::Files;
use crate::strings::Strings;
use crate::wait::drain;

/// The attributes of `rapidrec._infer.FeatureStats`.
type Stats = (String, bool, u64, u64, Option<&'static str>, Option<(usize, usize)>, bool, Option<PyErr>);

/// The number of records, and what they hold.
type Seen = (u64, Vec<Stats>);

fn present(survey: Survey) -> Seen {
    let features = survey.features.into_iter().map(|stats| {
        let (kind, conflict) = (stats.kind.map(|kind| kind.name()), stats.conflict.as_ref().map(exception));
        (
            stats.key,
            stats.is_list,
            stats.records,
            stats.kindless,
            kind,
            stats.lengths,
            stats.is_text,
            conflict,
        )
    });
    (survey.records, features.collect())
}

/// Surveys each file up to its offset in `ends`. Gives what was seen, and the error that cut it short.
#[pyfunction]
pub fn survey_files(
    py: Python<'_>,
    files: &Files,
    ends: Vec<u64>,
    threads: usize,
) -> PyResult<(Seen, Option<PyErr>)> {
    let starts = (0..).map(|file| Cursor { file, ..Cursor::default() });
    let order =
        Box::new(InFileOrder::stretches(&files.files, &starts.zip(ends).collect::<Vec<_>>(), files.options));
    let limits = Limits::for_threads(threads);
    let mut reader = Reader::start(order, Batching::new(None), Arc::new(Surveyor), limits).or_raise()?;
    let mut whole = Survey::default();
    let failure = drain(py, &mut reader, |survey| whole.merge(survey)).err();
    Ok((present(whole), failure))
}

/// Surveys payloads that are in memory.
#[pyfunction]
pub fn survey_records(py: Python<'_>, records: &Strings) -> PyResult<Seen> {
    let survey = py.detach(|| Records::from(&records.0).process(&Surveyor, &Crew::solo()));
    survey.map(present).map_err(|fault| exception(&fault.error))
}
