//! Indexes, and records by number.

use std::sync::Arc;
use std::task::Poll;
use std::time::Instant;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use rapidrec_core::pipeline::{Crew, Limits};
use rapidrec_core::read::{self, Indexer};
use rapidrec_core::records::Records;
use rapidrec_core::source::ReadOptions;

use crate::arrays::{into_vector, lend};
use crate::decoder::Decoder;
use crate::errors::{Lost, OrRaise, lost};
use crate::files::Files;
use crate::wait::wait_for;

/// Indexes, the file and number of each entry in them that stands for damage, and that damage.
type Built<'py> = (Vec<Bound<'py, PyAny>>, Vec<(usize, u64)>, Vec<Lost>);

/// The index of each file that `numbers` names: where each frame starts, then where the last one ends.
#[pyfunction]
pub fn build_indexes<'py>(
    py: Python<'py>,
    files: &Files,
    numbers: Vec<usize>,
    threads: usize,
) -> PyResult<Built<'py>> {
    let chosen = numbers.iter().filter_map(|number| files.files.get(*number).cloned()).collect();
    let mut indexer = Indexer::start(chosen, files.options, Limits::for_threads(threads)).or_raise()?;
    wait_for(py, |patience| {
        let start = Instant::now();
        while start.elapsed() < patience {
            match std::task::ready!(indexer.pipeline.poll(patience)) {
                Some(stretch) => indexer.add(stretch?)?,
                None => return Poll::Ready(Ok(())),
            }
        }
        Poll::Pending
    })?;
    let indexes = indexer.indexes.into_iter().map(|index| into_vector::<u64>(py, index));
    let gaps = indexer.lost.into_iter().map(|(place, number)| (numbers[place], number));
    Ok((indexes.collect::<PyResult<_>>()?, gaps.collect(), indexer.losses.into_iter().map(lost).collect()))
}

/// The records of some files, by number. A forked child needs one of its own.
#[pyclass(frozen, module = "rapidrec._native")]
pub struct Catalog(pub Arc<read::Catalog>);

#[pymethods]
impl Catalog {
    #[new]
    fn new(
        files: &Files,
        indexes: Vec<Bound<'_, PyAny>>,
        gaps: Vec<(usize, u64)>,
        mmap: bool,
    ) -> PyResult<Self> {
        let indexed = files.files.iter().zip(&indexes).map(|(file, index)| Ok((file.clone(), lend(index)?)));
        let options = ReadOptions { mmap: files.options.mmap && mmap, ..files.options };
        Ok(Self(Arc::new(read::Catalog::new(indexed.collect::<PyResult<_>>()?, &gaps, options))))
    }

    /// Decodes a few records on the calling thread.
    fn fetch<'py>(
        &self,
        py: Python<'py>,
        records: Vec<u64>,
        decoder: &Decoder,
    ) -> PyResult<Bound<'py, PyDict>> {
        let stage = &*decoder.stage;
        let batch = py.detach(|| {
            let (mut gathered, crew) = (Records::default(), Crew::solo());
            self.0.gather(records.into_iter(), &mut gathered, &crew)?;
            gathered.process(stage, &crew).map_err(|fault| fault.error)
        });
        decoder.present(py, batch.or_raise()?)
    }
}
