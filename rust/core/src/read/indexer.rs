//! Finds the offset of every frame in some files, by reading their headers.

use std::sync::Arc;

use super::scan::{FileRange, Scanner};
use crate::memory::Buffer;
use crate::pipeline::{Limits, Pipeline, Producer, Scheduler, WorkItem};
use crate::source::{Block, ReadOptions, SourceFile};
use crate::{Result, Skipped};

/// The frame offsets of one block.
struct BlockOffsets {
    file_id: usize,
    first_record: u64,
    /// Where each frame starts, then where the last one ends.
    offsets: Vec<u64>,
}

/// One result of an [`Indexer`]'s pipeline.
pub struct IndexedBlock {
    skipped_before: Vec<Skipped>,
    /// `Ok(None)` after the last block.
    block: Result<Option<BlockOffsets>>,
}

/// Holds `None` once the scanner has ended or failed.
struct OffsetProducer(Option<Scanner>);

impl Producer<IndexedBlock> for OffsetProducer {
    fn next_item(&mut self, scheduler: &Scheduler) -> Option<WorkItem<IndexedBlock>> {
        let scanner = self.0.as_mut()?;
        let (block, skipped_before) = (scanner.next_block(scheduler), std::mem::take(&mut scanner.skipped));
        let bytes = match &block {
            Ok(Some(block)) => block.bytes(0..block.len()),
            _ => {
                self.0 = None;
                0
            }
        };
        let offsets_of = |block: Block| BlockOffsets {
            file_id: block.chunk.file,
            first_record: block.first_record,
            offsets: (0..=block.len()).map(|frame| block.offset(frame)).collect(),
        };
        let work = move |_: &Scheduler| IndexedBlock {
            skipped_before,
            block: block.map(|block| block.map(offsets_of)),
        };
        Some(WorkItem { bytes, work: Box::new(work) })
    }
}

/// Collects what a [`super::RecordIndex`] is made from. Pass each result of `pipeline` to [`Self::add`].
pub struct Indexer {
    /// Scans the files.
    pub pipeline: Pipeline<IndexedBlock>,
    /// For each file, a `u64` for the start of each frame found so far, and one for the end of the last.
    pub offsets: Vec<Buffer>,
    /// The file's place and the record number of each entry in `offsets` that stands for a corrupt range.
    pub skipped_entries: Vec<(usize, u64)>,
    /// The corrupt ranges that were skipped.
    pub skipped: Vec<Skipped>,
    /// The place of each file, by its id.
    places: foldhash::HashMap<usize, usize>,
}

impl Indexer {
    /// Starts the threads.
    pub fn start(files: Vec<SourceFile>, options: ReadOptions, limits: Limits) -> Result<Self> {
        let mut offsets = Vec::new();
        for file in &files {
            file.allow_appending();
            let mut first = Buffer::with_capacity(8)?;
            first.push(0_u64)?;
            offsets.push(first);
        }
        let places = files.iter().map(|file| file.id).zip(0..).collect();
        let ranges = files.into_iter().map(FileRange::whole).collect();
        let scanner = Scanner::new(ranges, ReadOptions { defer_payload_checks: true, ..options });
        let pipeline = Pipeline::start(OffsetProducer(Some(scanner)), limits, Arc::default())?;
        Ok(Self { pipeline, offsets, skipped_entries: Vec::new(), skipped: Vec::new(), places })
    }

    /// Records the pipeline's next result.
    pub fn add(&mut self, result: IndexedBlock) -> Result<()> {
        self.skipped.extend(result.skipped_before);
        let Some(block) = result.block? else { return Ok(()) };
        let place = self.places[&block.file_id];
        let offsets = &mut self.offsets[place];
        for number in offsets.values::<u64>().len() as u64 - 1..block.first_record {
            self.skipped_entries.push((place, number));
            offsets.push(block.offsets[0])?;
        }
        offsets.extend(bytemuck::cast_slice(&block.offsets[1..]))
    }
}
