//! Yields the blocks of files that have tables, in order. Any number of threads can inflate one file.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::file::{BlockFile, Fetch};
use crate::pipeline::{Scheduler, TaskHandle};
use crate::read::scan::Scan;
use crate::records::past_the_end;
use crate::source::{Block, Cursor, Decompressor};
use crate::{Error, Result, Skipped};

/// How many bytes are fetched ahead at first. It grows with the bytes read, so that reading few is cheap.
const FIRST_BYTES_AHEAD: u64 = 4 << 20;
const MAX_BLOCKS_AHEAD: usize = 128;

/// Some blocks of a file, of which only the frames that start in `offsets` are wanted.
#[derive(Clone)]
struct Blocks {
    file: Arc<BlockFile>,
    numbers: Range<usize>,
    offsets: Range<u64>,
    is_stream: bool,
}

enum Progress {
    Fetching(Box<Fetch>),
    Loading(TaskHandle<Block>),
}

pub(in crate::read) struct BlockScanner {
    unstarted: VecDeque<Blocks>,
    /// Each has one block.
    started: VecDeque<(Blocks, Option<Progress>)>,
    started_bytes: u64,
    bytes_read: u64,
    /// The decompressor of the current file, if that is a stream.
    stream: Option<Decompressor>,
    concurrent_scanners: usize,
    failure: Option<Error>,
}

impl BlockScanner {
    /// Reads the frames that start in each range of offsets.
    pub fn new(ranges: impl Iterator<Item = (BlockFile, Range<u64>)>, concurrent_scanners: usize) -> Self {
        let blocks = |(file, offsets): (BlockFile, Range<u64>)| Blocks {
            numbers: file.table.blocks_in(offsets.clone()),
            is_stream: file.is_faster_as_stream(),
            file: Arc::new(file),
            offsets,
        };
        let (unstarted, started) = (ranges.map(blocks).collect(), VecDeque::new());
        Self {
            unstarted,
            started,
            started_bytes: 0,
            bytes_read: 0,
            stream: None,
            concurrent_scanners,
            failure: None,
        }
    }

    /// The next block that has not been started, unless it is of a stream and `with_streams` is false.
    fn take_unstarted(&mut self, with_streams: bool) -> Option<Blocks> {
        while self.unstarted.front()?.numbers.is_empty() {
            self.unstarted.pop_front();
            self.stream = None;
        }
        let blocks = self.unstarted.front_mut().filter(|blocks| with_streams || !blocks.is_stream)?;
        let number = blocks.numbers.next()?;
        Some(Blocks { numbers: number..number + 1, ..blocks.clone() })
    }

    fn post_tasks(&mut self, scheduler: &Scheduler) {
        let count = (2 * scheduler.limits.threads / self.concurrent_scanners).max(2);
        for (blocks, progress) in self.started.iter_mut().take(count) {
            if let Some(Progress::Fetching(fetch)) =
                progress.take_if(|each| matches!(each, Progress::Fetching(_)))
            {
                let (file, number) = (Arc::clone(&blocks.file), blocks.numbers.start);
                let task = TaskHandle::post(scheduler, move |scheduler| file.load(number, *fetch, scheduler));
                *progress = Some(Progress::Loading(task));
            }
        }
    }
}

impl Blocks {
    fn first_len(&self) -> u64 {
        self.file.entry(self.numbers.start).len()
    }

    /// Removes the frames that are not wanted.
    fn trim(&self, mut block: Block) -> Block {
        let before = |offset: u64| {
            block.bounds[..block.len()].partition_point(|bound| block.chunk.offset(*bound) < offset)
        };
        let (first, end) = (before(self.offsets.start), before(self.offsets.end));
        block.bounds.truncate(end.max(first) + 1);
        block.bounds.drain(..first);
        block.first_record += first as u64;
        block
    }
}

impl Scan for BlockScanner {
    fn seek(&mut self, cursor: Cursor) {
        while let Some(blocks) = self.unstarted.front_mut() {
            if blocks.file.source.id == cursor.file && cursor.offset <= blocks.offsets.end {
                if cursor.offset > blocks.file.table.inflated_len() {
                    self.failure = Some(past_the_end(cursor.offset).in_file(&blocks.file.source.path));
                }
                blocks.offsets.start = cursor.offset;
                blocks.numbers = blocks.file.table.blocks_in(blocks.offsets.clone());
                return;
            }
            self.unstarted.pop_front();
        }
    }

    fn next_block(&mut self, scheduler: &Scheduler) -> Result<Option<Block>> {
        self.failure.take().map_or_else(|| scheduler.check_cancelled(), Err)?;
        self.download_ahead(scheduler);
        self.post_tasks(scheduler);
        let (blocks, block) = if let Some((blocks, Some(Progress::Loading(task)))) = self.started.pop_front()
        {
            self.started_bytes -= blocks.first_len();
            (blocks, task.wait(scheduler)?)
        } else if let Some(blocks) = self.take_unstarted(true) {
            let block = blocks.file.load_next(blocks.numbers.start, &mut self.stream, scheduler)?;
            (blocks, block)
        } else {
            return Ok(None);
        };
        self.bytes_read += blocks.first_len();
        Ok(Some(blocks.trim(block)))
    }

    fn download_ahead(&mut self, scheduler: &Scheduler) {
        let room = (FIRST_BYTES_AHEAD + self.bytes_read)
            .min((scheduler.limits.bytes / self.concurrent_scanners) as u64);
        while self.started_bytes < room.max(1)
            && self.started.len() < MAX_BLOCKS_AHEAD
            && let Some(blocks) = self.take_unstarted(false)
        {
            self.started_bytes += blocks.first_len();
            let fetch = Box::new(blocks.file.fetch(blocks.numbers.start));
            self.started.push_back((blocks, Some(Progress::Fetching(fetch))));
        }
    }

    fn take_skipped(&mut self) -> Vec<Skipped> {
        Vec::new()
    }
}
