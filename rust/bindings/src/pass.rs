//! What one pass reads, as Python describes it.

use pyo3::prelude::*;
use rapidrec_core::pipeline::Limits;
use rapidrec_core::read::{Batching, Cursor, InFileOrder, Indexed, Mixed, Order, Remainder, Share, Shuffle};
use rapidrec_core::source::ReadOptions;

use crate::arrays::lend;
use crate::catalog::Catalog;
use crate::decoder::unknown;
use crate::files::Files;

/// `rapidrec._passes.Pass`, which documents each attribute.
#[derive(FromPyObject)]
pub struct Pass<'py> {
    threads: usize,
    batch_size: Option<u64>,
    seed: u64,
    epoch: u64,
    shuffle: bool,
    shuffle_buffer: Option<u64>,
    rank: u64,
    world_size: u64,
    remainder: String,
    worker: u64,
    workers: u64,
    number_rows: bool,
    prefetch: Option<usize>,
    position: u64,
    cursor: Option<(usize, u64, u64)>,
    stretches: Option<Vec<(usize, u64, u64, u64)>>,
    streams: bool,
    catalog: Option<Bound<'py, Catalog>>,
    selection: Option<Bound<'py, PyAny>>,
}

impl Pass<'_> {
    pub fn order(&self, files: &Files) -> PyResult<Box<dyn Order>> {
        let shuffle = self.shuffle.then_some(Shuffle {
            seed: self.seed,
            epoch: self.epoch,
            buffer: self.shuffle_buffer,
        });
        let catalog = self.catalog.as_ref().map(|catalog| catalog.get().0.clone());
        let selection = self.selection.as_ref().map(lend::<u64>).transpose()?;
        // A reader that takes only some records leaves the others' checksums to those who take them.
        let options =
            ReadOptions { payloads_later: self.world_size > 1 || self.workers > 1, ..files.options };
        if let Some(stretches) = &self.stretches {
            let stretches: Vec<_> = stretches
                .iter()
                .map(|&(file, offset, record, end)| (Cursor { file, offset, record }, end))
                .collect();
            return Ok(Box::new(InFileOrder::stretches(&files.files, &stretches, options)));
        }
        Ok(match (catalog, shuffle) {
            (Some(catalog), _) if !self.streams => Box::new(Indexed::new(catalog, selection, shuffle)),
            (catalog, Some(shuffle)) => Box::new(Mixed::new(
                files.files.clone(),
                options,
                shuffle,
                catalog,
                selection.as_deref().map(AsRef::as_ref),
            )),
            (_, None) => Box::new(match self.cursor {
                Some((file, offset, record)) => InFileOrder::resume(
                    files.files.clone(),
                    options,
                    Cursor { file, offset, record },
                    self.position,
                ),
                None => InFileOrder::new(files.files.clone(), options),
            }),
        })
    }

    pub fn batching(&self, files: &Files) -> PyResult<Batching> {
        let remainder = match self.remainder.as_str() {
            "keep" => Remainder::Keep,
            "drop" => Remainder::Drop,
            "pad" => Remainder::Pad,
            name => return Err(unknown("remainder", name)),
        };
        let Self { rank, world_size, worker, workers, .. } = *self;
        let usual = Batching::new(self.batch_size.map(|batch_size| Share {
            batch_size,
            rank,
            world_size,
            remainder,
            worker,
            workers,
        }));
        let most_in_job = if self.prefetch.is_some() { 1 } else { usual.most_in_job };
        Ok(Batching {
            resume_at: self.position,
            number_rows: self.number_rows,
            most_in_job,
            randomness: (self.seed, self.epoch),
            skip: files.options.skip,
            ..usual
        })
    }

    pub fn limits(&self) -> Limits {
        let usual = Limits::for_threads(self.threads);
        Limits { jobs: self.prefetch.unwrap_or(usual.jobs).max(1), ..usual }
    }
}
