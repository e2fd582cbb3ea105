//! Scans a list of files on several threads, and yields their blocks in order.
//!
//! An uncompressed file is cut into windows that are scanned in parallel. A compressed file must be inflated
//! serially unless it has independent segments, so the next few files are inflated at the same time, within the
//! memory limit.

use std::collections::VecDeque;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::scan::{FileRange, Scan};
use crate::framing::OVERHEAD;
use crate::pipeline::{Scheduler, TaskHandle};
use crate::records::past_the_end;
use crate::source::{Block, Cursor, Download, Inflater, Opened, PlainFile, ReadOptions, Scanned};
use crate::{Error, ErrorKind, Result, Skipped};

const MIN_WINDOW: u64 = 2 << 20;
const MAX_WINDOW: u64 = 32 << 20;
/// This is well under the usual limit on file descriptors.
const MAX_OPEN_FILES: usize = 64;
/// How many bytes are downloaded ahead at first. The amount grows with the bytes read, so that reading only a
/// few records is cheap.
const FIRST_DOWNLOAD_BYTES: u64 = 16 << 20;

/// An uncompressed file that is being scanned.
struct Windows {
    file: Arc<PlainFile>,
    /// Where the frames found so far end: the only offset known to be a boundary.
    reached: u64,
    /// Where the last posted window ends.
    posted: u64,
    window_len: u64,
    pending: VecDeque<(Range<u64>, TaskHandle<Scanned>)>,
}

impl Windows {
    fn post(&mut self, end: u64, scheduler: &Scheduler) -> bool {
        let start = self.posted.max(self.reached);
        if start >= end {
            return false;
        }
        self.posted = end.min(start + self.window_len);
        let (file, window, guess) = (Arc::clone(&self.file), start..self.posted, start != self.reached);
        self.pending.push_back((
            window.clone(),
            TaskHandle::post(scheduler, move |scheduler| file.scan(window, guess, scheduler)),
        ));
        true
    }

    /// The next window's frames, or `None` if an earlier frame covers the whole window.
    fn collect(&mut self, scheduler: &Scheduler) -> Result<Option<Scanned>> {
        let Some((window, task)) = self.pending.pop_front().filter(|(window, _)| window.end > self.reached)
        else {
            return Ok(None);
        };
        let scanned = match task.wait(scheduler) {
            Ok(scanned) if scanned.offsets.start == self.reached => scanned,
            // The guessed boundary was inside a payload, or came after a corrupt header.
            _ => self.file.scan(self.reached..window.end, false, scheduler)?,
        };
        self.advance_past(&scanned);
        Ok(Some(scanned))
    }

    fn advance_past(&mut self, scanned: &Scanned) {
        self.reached = scanned.offsets.end;
        if let Some(download) = self.file.download() {
            download.discard_before(self.reached);
        }
        // Guessing a boundary wastes a read of half a record on average, so long records get long windows.
        let frames = scanned.blocks.iter().map(Block::len).sum::<usize>().max(1) as u64;
        self.window_len =
            (32 * ((scanned.offsets.end - scanned.offsets.start) / frames)).clamp(MIN_WINDOW, MAX_WINDOW);
    }
}

/// The state of one file's scan, which says where its next blocks come from.
enum ScanState {
    /// A task that opens the file or inflates a block, and returns the next state.
    Busy(TaskHandle<(Scanned, ScanState)>),
    Windows(Windows),
    Stream(Box<Inflater>),
    Ended,
}

impl ScanState {
    fn open(
        FileRange { source, offset, end, seek, log, .. }: &FileRange,
        options: ReadOptions,
        scheduler: &Scheduler,
    ) -> Result<(Scanned, Self)> {
        let opened = match seek {
            Some(seek) => Opened::Compressed(Box::new(Inflater::resume(source, seek, options, scheduler)?)),
            None => Opened::new(source, options)?,
        };
        match opened {
            Opened::Compressed(mut inflater) => {
                if let Some(log) = log {
                    inflater.record_seek_points(Arc::clone(log));
                }
                inflater.skip_to(*offset, scheduler)?;
                Self::inflate(inflater, scheduler)
            }
            Opened::Plain(file) => {
                let from = *offset;
                if from > file.len {
                    return Err(past_the_end(from));
                }
                let scanned =
                    file.scan(from..(from + MIN_WINDOW).min(file.len).min(*end), false, scheduler)?;
                let mut windows = Windows {
                    file: Arc::new(file),
                    reached: 0,
                    posted: 0,
                    window_len: 0,
                    pending: VecDeque::new(),
                };
                windows.advance_past(&scanned);
                Ok((scanned, Self::Windows(windows)))
            }
        }
    }

    fn inflate(mut inflater: Box<Inflater>, scheduler: &Scheduler) -> Result<(Scanned, Self)> {
        let scanned = inflater.next_block(scheduler)?;
        Ok((scanned, if inflater.ended { Self::Ended } else { Self::Stream(inflater) }))
    }
}

/// One file's progress.
struct FileScan {
    path: Arc<Path>,
    download: Option<Arc<Download>>,
    /// Records that start at or after this offset are not wanted.
    end: u64,
    state: ScanState,
    ready: VecDeque<Block>,
    ready_bytes: usize,
    records: u64,
    /// That of the latest block, from which the records in a corrupt range are estimated.
    mean_frame_len: u64,
    skip: bool,
    /// The corrupt range that was skipped after the ready blocks.
    skipped: Option<Skipped>,
    /// The error to return after the ready blocks.
    failure: Option<Error>,
}

impl FileScan {
    fn open(range: FileRange, options: ReadOptions, scheduler: &Scheduler) -> Self {
        let (path, records, end) = (Arc::clone(&range.source.path), range.record, range.end);
        let download = range.source.download.clone();
        let state = ScanState::Busy(TaskHandle::post(scheduler, move |scheduler| {
            ScanState::open(&range, options, scheduler)
        }));
        Self {
            path,
            download,
            end,
            state,
            ready: VecDeque::new(),
            ready_bytes: 0,
            records,
            mean_frame_len: 0,
            skip: options.skip,
            skipped: None,
            failure: None,
        }
    }

    /// Posts one more task, if there is one to post. An inflating task may post `subtasks` more.
    fn post(&mut self, subtasks: usize, scheduler: &Scheduler) -> bool {
        match std::mem::replace(&mut self.state, ScanState::Ended) {
            ScanState::Stream(mut inflater) => {
                inflater.decompressor.set_segments_ahead(subtasks);
                self.state = ScanState::Busy(TaskHandle::post(scheduler, |scheduler| {
                    ScanState::inflate(inflater, scheduler)
                }));
                true
            }
            state => {
                self.state = state;
                let ScanState::Windows(windows) = &mut self.state else { return false };
                windows.post(self.end.min(windows.file.len), scheduler)
            }
        }
    }

    /// Waits for the oldest task and adds its blocks to the ready ones.
    fn collect(&mut self, scheduler: &Scheduler) {
        let found = match std::mem::replace(&mut self.state, ScanState::Ended) {
            ScanState::Busy(task) => task.wait(scheduler).map(|(scanned, state)| (Some(scanned), state)),
            ScanState::Windows(windows) if windows.pending.is_empty() => Ok((None, ScanState::Ended)),
            ScanState::Windows(mut windows) => {
                windows.collect(scheduler).map(|scanned| (scanned, ScanState::Windows(windows)))
            }
            state => Ok((None, state)),
        };
        match found {
            Ok((scanned, state)) => {
                self.state = state;
                if let Some(scanned) = scanned {
                    self.accept(scanned);
                }
            }
            Err(error) => self.failure = Some(error.in_file(&self.path)),
        }
    }

    fn accept(&mut self, scanned: Scanned) {
        for mut block in scanned.blocks {
            let wanted = block.bounds.partition_point(|bound| block.chunk.offset(*bound) < self.end);
            block.bounds.truncate(wanted + 1);
            self.mean_frame_len = (block.bytes(0..block.len()) / block.len().max(1)) as u64;
            self.add_skipped(block.skipped_before.take());
            (block.first_record, block.skipped_before) = (self.records, self.skipped.take());
            self.records += block.len() as u64;
            self.ready_bytes += block.bytes(0..block.len());
            self.ready.push_back(block);
        }
        self.add_skipped(scanned.skipped);
        match scanned.error {
            _ if scanned.offsets.end >= self.end => {}
            None => return,
            Some(error) if self.skip && matches!(error.kind, ErrorKind::Corrupt) => {
                self.add_skipped(Some(Skipped {
                    unframed_bytes: scanned.unread_bytes,
                    ..Skipped::new(error, None)
                }));
            }
            Some(error) => {
                let error = error.in_file(&self.path).at_record(self.records);
                self.failure = Some(match self.records {
                    0 => error,
                    1 => error.with_sentence("1 record comes before this point."),
                    count => error.with_sentence(&format!("{count} records come before this point.")),
                });
            }
        }
        self.state = ScanState::Ended;
    }

    fn add_skipped(&mut self, skipped: Option<Skipped>) {
        if let Some(skipped) = skipped {
            let error = skipped.error.in_file(&self.path).at_record(self.records);
            self.records += skipped.records;
            let frame_len = self.mean_frame_len.max(OVERHEAD as u64);
            let lost = skipped.records.max((skipped.unframed_bytes + frame_len / 2) / frame_len);
            self.skipped = Skipped::join(self.skipped.take(), Some(Skipped { error, lost, ..skipped }));
        }
    }

    /// How much of the look-ahead budget this file uses: the number of tasks, and the number of bytes.
    fn budget_used(&self) -> (usize, usize) {
        match &self.state {
            ScanState::Windows(windows) => {
                let posted: u64 = windows.pending.iter().map(|(window, _)| window.end - window.start).sum();
                (windows.pending.len() + self.ready.len().min(1), self.ready_bytes + posted as usize)
            }
            // An inflating file counts as two tasks, so that one file is inflated for each thread.
            ScanState::Busy(_) | ScanState::Stream(_) if self.records > 0 => (2, self.ready_bytes),
            _ => (1, self.ready_bytes),
        }
    }
}

/// Yields the blocks of some file ranges, in order.
pub(super) struct Scanner {
    unopened: VecDeque<FileRange>,
    open: VecDeque<FileScan>,
    options: ReadOptions,
    bytes_read: u64,
    concurrent_scanners: usize,
    skipped: Vec<Skipped>,
}

impl Scanner {
    pub fn new(mut ranges: Vec<FileRange>, options: ReadOptions, concurrent_scanners: usize) -> Self {
        for range in &mut ranges {
            range.plan_download();
        }
        let (unopened, open) = (ranges.into(), VecDeque::new());
        Self { unopened, open, options, bytes_read: 0, concurrent_scanners, skipped: Vec::new() }
    }

    fn max_tasks(&self, scheduler: &Scheduler) -> usize {
        (2 * scheduler.limits.threads / self.concurrent_scanners).max(2)
    }

    /// How many segments of the current file may be inflated at once. Each takes under 1 MiB.
    fn max_segments(&self, scheduler: &Scheduler) -> usize {
        self.max_tasks(scheduler).min(scheduler.limits.bytes >> 20).max(1)
    }

    /// Posts tasks, the earliest first, until there are enough pending tasks or the memory limit is reached.
    fn look_ahead(&mut self, scheduler: &Scheduler) {
        let (max_tasks, max_segments) = (self.max_tasks(scheduler), self.max_segments(scheduler));
        for file in
            self.open.iter_mut().filter(|file| matches!(&file.state, ScanState::Busy(task) if task.is_done()))
        {
            file.collect(scheduler);
        }
        let mut bytes: usize = self.open.iter().map(|file| file.budget_used().1).sum();
        let mut tasks = 0;
        for (place, file) in self.open.iter_mut().enumerate() {
            let may_post = |file: &FileScan, bytes| match file.state {
                ScanState::Stream(_) if place == 0 => file.ready.len() < 2,
                ScanState::Stream(_) => tasks < max_tasks && bytes < scheduler.limits.bytes,
                _ => tasks + file.budget_used().0 < max_tasks && bytes < scheduler.limits.bytes,
            };
            let others = bytes - file.budget_used().1;
            while may_post(file, bytes) && file.post(if place == 0 { max_segments } else { 1 }, scheduler) {
                bytes = others + file.budget_used().1;
            }
            tasks += file.budget_used().0;
        }
        while self.open.is_empty()
            || (tasks < max_tasks && bytes < scheduler.limits.bytes && self.open.len() < MAX_OPEN_FILES)
        {
            let Some(range) = self.unopened.pop_front() else { break };
            self.open.push_back(FileScan::open(range, self.options, scheduler));
            tasks += 1;
        }
    }
}

impl Scan for Scanner {
    fn seek(&mut self, cursor: Cursor) {
        while let Some(range) = self.unopened.front_mut() {
            if range.source.id == cursor.file && cursor.offset <= range.end {
                (range.offset, range.record) = (cursor.offset, cursor.record);
                range.plan_download();
                return;
            }
            self.unopened.pop_front();
        }
    }

    fn next_block(&mut self, scheduler: &Scheduler) -> Result<Option<Block>> {
        loop {
            scheduler.check_cancelled()?;
            self.download_ahead(scheduler);
            self.look_ahead(scheduler);
            let max_segments = self.max_segments(scheduler);
            let Some(file) = self.open.front_mut() else { return Ok(None) };
            if let Some(mut block) = file.ready.pop_front() {
                self.skipped.extend(block.skipped_before.take());
                file.ready_bytes -= block.bytes(0..block.len());
                self.bytes_read += block.bytes(0..block.len()) as u64;
                return Ok(Some(block));
            }
            if let ScanState::Ended = file.state {
                self.skipped.extend(file.skipped.take());
                if let Some(error) = self.open.pop_front().and_then(|file| file.failure) {
                    return Err(error);
                }
                continue;
            }
            // The current file must advance even if later files have used the whole look-ahead budget.
            if !matches!(&file.state, ScanState::Windows(windows) if !windows.pending.is_empty()) {
                file.post(max_segments, scheduler);
            }
            file.collect(scheduler);
        }
    }

    fn take_skipped(&mut self) -> Vec<Skipped> {
        std::mem::take(&mut self.skipped)
    }

    fn download_ahead(&mut self, scheduler: &Scheduler) {
        let mut room = (FIRST_DOWNLOAD_BYTES + self.bytes_read).min(scheduler.limits.bytes as u64)
            / self.concurrent_scanners as u64;
        let unopened = self.unopened.iter().map(|range| &range.source.download);
        for download in
            self.open.iter().map(|file| &file.download).chain(unopened).take(MAX_OPEN_FILES).flatten()
        {
            room = room.saturating_sub(download.fetch_ahead(room));
        }
    }
}
