//! Builds indexes, and reads records through them.

use std::sync::Arc;
use std::task::Poll;
use std::time::Instant;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use rapidrec_core::pipeline::Limits;
use rapidrec_core::read::{self, BlockIndex, Index, IndexedFile, Layout, OpenIndex, Wanted, index_files};
use rapidrec_core::records::Records;
use rapidrec_core::source::ReadOptions;

use crate::arrays::{borrow_array, into_vector};
use crate::blocks::BlockTable;
use crate::decoder::Decoder;
use crate::errors::{OrRaise, SkippedRange, unknown};
use crate::files::Files;
use crate::wait::{run_interruptibly, wait_for};

/// The result of `find_offsets` for one file, as a dict. It has either offsets or a table.
#[derive(IntoPyObject)]
pub struct FoundRecords<'py> {
    /// A uint64 array of where each frame starts, then where the last one ends.
    offsets: Option<Bound<'py, PyAny>>,
    /// The record numbers whose entries in `offsets` stand for corrupt ranges.
    skipped_numbers: Vec<u64>,
    table: Option<BlockTable>,
    skipped: Vec<SkippedRange>,
}

/// Finds the offsets of the frames or of the blocks in the files at `places`, as `wanted` says.
#[pyfunction]
pub fn find_offsets<'py>(
    py: Python<'py>,
    files: &Files,
    places: Vec<usize>,
    threads: usize,
    wanted: &str,
) -> PyResult<Vec<FoundRecords<'py>>> {
    let wanted = match wanted {
        "frames" => Wanted::Offsets,
        "blocks if compressed" => Wanted::BlocksIfCompressed,
        "seekable blocks if compressed" => Wanted::SeekableBlocksIfCompressed,
        "blocks" => Wanted::Blocks,
        name => return Err(unknown("kind of offsets", name)),
    };
    let chosen = places.iter().map(|place| files.whole(*place)).collect::<PyResult<_>>()?;
    let pipeline =
        py.detach(|| index_files(chosen, wanted, files.options, Limits::for_threads(threads))).or_raise()?;
    let mut indexed = Vec::new();
    wait_for(py, |timeout| {
        let start = Instant::now();
        while start.elapsed() < timeout {
            match std::task::ready!(pipeline.poll(timeout)) {
                Some(file) => indexed.push(file??),
                None => return Poll::Ready(Ok(())),
            }
        }
        Poll::Pending
    })?;
    let convert = |IndexedFile { layout, skipped }| {
        let skipped = skipped.into_iter().map(Into::into).collect();
        Ok(match layout {
            Layout::Offsets { offsets, skipped_numbers } => FoundRecords {
                offsets: Some(into_vector::<u64>(py, offsets)?),
                skipped_numbers,
                table: None,
                skipped,
            },
            Layout::Blocks(table) => FoundRecords {
                offsets: None,
                skipped_numbers: Vec::new(),
                table: Some(table.into()),
                skipped,
            },
        })
    };
    indexed.into_iter().map(convert).collect()
}

enum Kind {
    Offsets(Arc<read::RecordIndex>),
    Blocks(Arc<BlockIndex>),
}

/// Random access to the records of some files. A forked child must make its own.
#[pyclass(frozen, module = "rapidrec._native")]
pub struct RecordIndex(Kind);

impl RecordIndex {
    pub fn open(&self) -> Arc<dyn Index> {
        match &self.0 {
            Kind::Offsets(index) => Arc::new(OpenIndex::new(Arc::clone(index))),
            Kind::Blocks(index) => index.clone(),
        }
    }
}

#[pymethods]
impl RecordIndex {
    #[staticmethod]
    fn of_offsets(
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
        let index = py.detach(|| read::RecordIndex::new(indexed, &skipped_entries, options));
        Ok(Self(Kind::Offsets(Arc::new(index))))
    }

    /// `files` must have tables. It keeps up to `cache_bytes` of the latest blocks.
    #[staticmethod]
    fn of_blocks(py: Python<'_>, files: &Files, mmap: bool, cache_bytes: usize) -> PyResult<Self> {
        let files = files.block_files(mmap)?;
        let files = py.detach(|| files.into_iter().map(read::BlockFile::between_passes).collect());
        Ok(Self(Kind::Blocks(Arc::new(BlockIndex::new(files, cache_bytes)))))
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
            self.open().gather(&record_ids, &mut records, scheduler)?;
            records.process(stage, scheduler).map_err(|fault| fault.error)
        })?;
        decoder.to_dict(py, batch)
    }
}
