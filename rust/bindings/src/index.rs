//! Builds indexes, and reads records through them.

use std::sync::Arc;
use std::task::Poll;
use std::time::Instant;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use rapidrec_core::pipeline::Limits;
use rapidrec_core::read::{self, Indexer, OpenIndex};
use rapidrec_core::records::Records;
use rapidrec_core::source::ReadOptions;

use crate::arrays::{borrow_array, into_vector};
use crate::decoder::Decoder;
use crate::errors::{OrRaise, SkippedRange};
use crate::files::Files;
use crate::wait::{run_interruptibly, wait_for};

/// The result of `find_offsets`, as a dict.
#[derive(IntoPyObject)]
pub struct FoundOffsets<'py> {
    /// For each file, a uint64 array of where each frame starts, then where the last one ends.
    offsets: Vec<Bound<'py, PyAny>>,
    /// The file's place in `files` and the record number of each entry that stands for a corrupt range.
    skipped_entries: Vec<(usize, u64)>,
    skipped: Vec<SkippedRange>,
}

/// Reads the frame headers of the files at `places` in `files`.
#[pyfunction]
pub fn find_offsets<'py>(
    py: Python<'py>,
    files: &Files,
    places: Vec<usize>,
    threads: usize,
) -> PyResult<FoundOffsets<'py>> {
    let chosen = places.iter().filter_map(|place| files.files.get(*place).cloned()).collect();
    let mut indexer =
        py.detach(|| Indexer::start(chosen, files.options, Limits::for_threads(threads))).or_raise()?;
    wait_for(py, |timeout| {
        let start = Instant::now();
        while start.elapsed() < timeout {
            match std::task::ready!(indexer.pipeline.poll(timeout)) {
                Some(block) => indexer.add(block?)?,
                None => return Poll::Ready(Ok(())),
            }
        }
        Poll::Pending
    })?;
    let offsets = indexer.offsets.into_iter().map(|offsets| into_vector::<u64>(py, offsets));
    let skipped_entries = indexer.skipped_entries.into_iter().map(|(file, number)| (places[file], number));
    Ok(FoundOffsets {
        offsets: offsets.collect::<PyResult<_>>()?,
        skipped_entries: skipped_entries.collect(),
        skipped: indexer.skipped.into_iter().map(Into::into).collect(),
    })
}

/// Random access to the records of some files. A forked child must make its own.
#[pyclass(frozen, module = "rapidrec._native")]
pub struct RecordIndex(pub Arc<read::RecordIndex>);

#[pymethods]
impl RecordIndex {
    #[new]
    fn new(
        py: Python<'_>,
        files: &Files,
        offsets: Vec<Bound<'_, PyAny>>,
        skipped_entries: Vec<(usize, u64)>,
        mmap: bool,
    ) -> PyResult<Self> {
        let indexed = files
            .files
            .iter()
            .zip(&offsets)
            .map(|(file, offsets)| Ok((file.clone(), borrow_array(offsets)?)));
        let options = ReadOptions { mmap: files.options.mmap && mmap, ..files.options };
        let indexed = indexed.collect::<PyResult<_>>()?;
        Ok(Self(Arc::new(py.detach(|| read::RecordIndex::new(indexed, &skipped_entries, options)))))
    }

    /// Decodes a few records on the calling thread. `Records` documents `salts` and `seed`.
    fn fetch<'py>(
        &self,
        py: Python<'py>,
        record_ids: Vec<u64>,
        salts: Vec<u64>,
        seed: u64,
        decoder: &Decoder,
    ) -> PyResult<Bound<'py, PyDict>> {
        let stage = &*decoder.stage;
        let batch = run_interruptibly(py, |scheduler| {
            let mut records = Records { seed, salts, ..Records::default() };
            OpenIndex::new(Arc::clone(&self.0)).gather(record_ids.into_iter(), &mut records, scheduler)?;
            records.process(stage, scheduler).map_err(|fault| fault.error)
        })?;
        decoder.to_dict(py, batch)
    }
}
