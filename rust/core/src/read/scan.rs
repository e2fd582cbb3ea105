//! Ranges of files, and the two ways to get their blocks in order: with tables, or by searching for frames.

use std::sync::Arc;

use super::blocks::{BlockFile, BlockScanner, BlockTable};
use super::scanner::Scanner;
use crate::framing::HEADER_LEN;
use crate::pipeline::Scheduler;
use crate::source::{Block, Cursor, ReadOptions, SeekLog, SeekRange, SourceFile};
use crate::{Result, Skipped};

/// The records of one file whose frames start in `offset..end`.
#[derive(Clone)]
pub struct FileRange {
    /// The file.
    pub source: SourceFile,
    /// The offset of the first frame.
    pub offset: u64,
    /// The first record's number in the file.
    pub record: u64,
    /// Any offset. It need not be a frame boundary, and may be past the end of the file.
    pub end: u64,
    /// The file's blocks. They are used if every range of a pass has them.
    pub table: Option<Arc<BlockTable>>,
    /// The piece of a compressed file that holds the range, so that the rest need not be inflated.
    pub seek: Option<Arc<SeekRange>>,
    /// Where to record the file's seek points.
    pub(super) log: Option<SeekLog>,
}

impl FileRange {
    /// Every record of `source`.
    pub fn whole(source: SourceFile) -> Self {
        Self { source, offset: 0, record: 0, end: u64::MAX, table: None, seek: None, log: None }
    }

    /// The records of the same file whose frames start in `offset..end`.
    pub fn part(self, offset: u64, record: u64, end: u64, seek: Option<Arc<SeekRange>>) -> Self {
        Self { offset, record, end, seek, ..self }
    }

    /// Tells a remote file which bytes to download ahead.
    pub(super) fn plan_download(&mut self) {
        let frames = self.offset..self.end.saturating_add(HEADER_LEN as u64);
        self.source.plan_download(self.seek.as_ref().map_or(frames, |seek| seek.stored()));
    }
}

/// Yields the blocks of some file ranges, in order.
pub(super) trait Scan: Send {
    /// Drops everything before `cursor`. It must be called before anything else.
    fn seek(&mut self, cursor: Cursor);

    /// The next block, which may be empty.
    fn next_block(&mut self, scheduler: &Scheduler) -> Result<Option<Block>>;

    /// Starts downloading the bytes that will be read next, including those of later files.
    fn download_ahead(&mut self, scheduler: &Scheduler);

    /// The corrupt ranges that were skipped since the last call.
    fn take_skipped(&mut self) -> Vec<Skipped>;
}

/// `concurrent_scanners` is how many divide the threads and the memory, including this one.
pub(super) fn scanner(
    ranges: Vec<FileRange>,
    options: ReadOptions,
    concurrent_scanners: usize,
) -> Box<dyn Scan> {
    if ranges.iter().any(|range| range.table.is_none()) {
        return Box::new(Scanner::new(ranges, options, concurrent_scanners));
    }
    let with_table = |FileRange { source, offset, end, table, .. }| {
        Some((BlockFile { source, table: table?, options }, offset..end))
    };
    Box::new(BlockScanner::new(ranges.into_iter().filter_map(with_table), concurrent_scanners))
}
