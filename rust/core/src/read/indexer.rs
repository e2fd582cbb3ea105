//! Scans files for the offsets of their frames, or for their blocks. Each thread takes a file at a time.

use std::collections::VecDeque;
use std::sync::Arc;

use super::blocks::{BlockTable, TableBuilder, WindowStore, check_ranges, no_seek_points};
use super::scan::{FileRange, Scan, scanner};
use crate::memory::Buffer;
use crate::pipeline::{Limits, Pipeline, Producer, Scheduler, WorkItem, lock};
use crate::source::{Block, Compression, ReadOptions, SeekLog, SourceFile};
use crate::{Result, Skipped};

/// Small remote files are downloaded ahead, up to this many.
const MAX_FILES_AHEAD: usize = 64;
/// The length of a whole ArrayRecord file is a multiple of this, so other files need not be opened to tell.
const ARRAY_RECORD_ALIGNMENT: u64 = 64 << 10;

/// What to find in each file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wanted {
    /// The offsets of the frames.
    Offsets,
    /// The blocks of a compressed file, and the offsets of any other.
    BlocksIfCompressed,
    /// The same, but it fails as soon as a file turns out to be a stream.
    SeekableBlocksIfCompressed,
    /// Blocks that can be saved, and used with a copy of the file.
    Blocks,
}

/// Where the records of one file are.
pub enum Layout {
    /// What a [`super::RecordIndex`] is made from.
    Offsets {
        /// A `u64` for the start of each frame, and one for the end of the last.
        offsets: Buffer,
        /// The record numbers whose entries in `offsets` stand for corrupt ranges.
        skipped_numbers: Vec<u64>,
    },
    /// What a [`super::BlockIndex`] is made from.
    Blocks(BlockTable),
}

/// The result for one file.
pub struct IndexedFile {
    /// Where its records are.
    pub layout: Layout,
    /// The corrupt ranges that were skipped.
    pub skipped: Vec<Skipped>,
}

/// Starts the threads. The pipeline gives a result for each of `files`, which must be whole.
pub fn index_files(
    files: Vec<FileRange>,
    wanted: Wanted,
    options: ReadOptions,
    limits: Limits,
) -> Result<Pipeline<Result<IndexedFile>>> {
    for file in &files {
        file.source.allow_appending();
        if wanted == Wanted::SeekableBlocksIfCompressed {
            check_ranges(&file.source)?;
        }
    }
    let producer = FileProducer {
        concurrent_scanners: files.len().clamp(1, limits.threads),
        unstarted: files.into(),
        downloading: VecDeque::new(),
        wanted,
        options: ReadOptions { defer_payload_checks: true, ..options },
        store: WindowStore::default(),
    };
    // The results are kept anyway, so one long file need not hold up the threads that do later ones.
    Pipeline::start(producer, Limits { items: usize::MAX, ..limits }, Arc::default())
}

struct FileProducer {
    unstarted: VecDeque<FileRange>,
    downloading: VecDeque<FileTask>,
    concurrent_scanners: usize,
    wanted: Wanted,
    options: ReadOptions,
    store: WindowStore,
}

struct FileTask {
    source: SourceFile,
    scanner: Box<dyn Scan>,
    log: SeekLog,
    may_use_footer: bool,
}

impl Producer<Result<IndexedFile>> for FileProducer {
    fn next_item(&mut self, scheduler: &Scheduler) -> Option<WorkItem<Result<IndexedFile>>> {
        let has_room = |downloading: &VecDeque<FileTask>| {
            let bytes: u64 = downloading.iter().map(|task| task.source.identity().len).sum();
            downloading.back().is_none_or(|last| last.source.is_remote())
                && downloading.len() < MAX_FILES_AHEAD
                && bytes <= scheduler.limits.bytes as u64
        };
        while has_room(&self.downloading)
            && let Some(mut range) = self.unstarted.pop_front()
        {
            let (source, log) = (range.source.clone(), SeekLog::default());
            range.log = (self.wanted != Wanted::Offsets).then(|| Arc::clone(&log));
            let mut scanner = scanner(vec![range], self.options, self.concurrent_scanners);
            // Skipping must find the damage, and a table that is saved needs digests. Both take a scan.
            let may_use_footer = !self.options.skip
                && matches!(self.wanted, Wanted::BlocksIfCompressed | Wanted::SeekableBlocksIfCompressed)
                && self.options.compression.is_none_or(|each| each == Compression::ArrayRecord)
                && source.has_ranges()
                && source.identity().len.is_multiple_of(ARRAY_RECORD_ALIGNMENT);
            if !may_use_footer {
                scanner.download_ahead(scheduler);
            }
            self.downloading.push_back(FileTask { source, scanner, log, may_use_footer });
        }
        let (task, wanted, store) = (self.downloading.pop_front()?, self.wanted, self.store.clone());
        Some(WorkItem { bytes: 0, work: Box::new(move |scheduler| task.run(wanted, &store, scheduler)) })
    }
}

impl FileTask {
    fn run(mut self, wanted: Wanted, store: &WindowStore, scheduler: &Scheduler) -> Result<IndexedFile> {
        if self.may_use_footer
            && self.source.compression()? == Compression::ArrayRecord
            && let Some(table) =
                BlockTable::of_footer(&self.source).map_err(|error| error.in_file(&self.source.path))?
        {
            return Ok(IndexedFile { layout: Layout::Blocks(table), skipped: Vec::new() });
        }
        // The compression is known once the file has been opened.
        let mut next = self.scanner.next_block(scheduler)?;
        let layout = if wanted == Wanted::Blocks || lock(&self.log).compression.is_some() {
            let mut builder = TableBuilder::new(self.log, store);
            while let Some(block) = next.take() {
                builder.add(&block)?;
                drop(block);
                if let (Wanted::SeekableBlocksIfCompressed, Some(compression)) =
                    (wanted, builder.stream_compression())
                {
                    return Err(no_seek_points(compression).in_file(&self.source.path));
                }
                next = self.scanner.next_block(scheduler)?;
            }
            Layout::Blocks(builder.finish((wanted == Wanted::Blocks).then_some(&self.source))?)
        } else {
            let (mut offsets, mut skipped_numbers) = (Buffer::with_capacity(8)?, Vec::new());
            offsets.push(0_u64)?;
            while let Some(block) = next.take() {
                add_offsets(block, &mut offsets, &mut skipped_numbers)?;
                next = self.scanner.next_block(scheduler)?;
            }
            Layout::Offsets { offsets, skipped_numbers }
        };
        Ok(IndexedFile { layout, skipped: self.scanner.take_skipped() })
    }
}

fn add_offsets(block: Block, offsets: &mut Buffer, skipped_numbers: &mut Vec<u64>) -> Result<()> {
    for number in offsets.values::<u64>().len() as u64 - 1..block.first_record {
        skipped_numbers.push(number);
        offsets.push(block.offset(0))?;
    }
    for (offset, frame) in offsets.spare::<u64>(block.len())?.iter_mut().zip(1..) {
        *offset = block.offset(frame);
    }
    offsets.advance::<u64>(block.len());
    Ok(())
}
