//! File order, which needs no index.

use std::ops::Range;

use super::{Order, Position, RecordSource, Run};
use crate::pipeline::Scheduler;
use crate::read::scan::{FileRange, Scan, scanner};
use crate::records::Records;
use crate::source::{Block, ReadOptions, SourceFile};
use crate::{Result, Skipped};

/// One row for each record, file after file.
///
/// Restoring a position that has a cursor seeks to it. Without one, the earlier records are scanned again.
pub struct Sequential {
    ranges: Vec<FileRange>,
    options: ReadOptions,
    scanner: Box<dyn Scan>,
    /// How many rows come before the scanner's next block.
    scanned_rows: u64,
    /// The first row to yield.
    start: u64,
}

impl Sequential {
    /// Every record of `files`.
    pub fn new(files: Vec<SourceFile>, options: ReadOptions) -> Self {
        Self::of_ranges(files.into_iter().map(FileRange::whole).collect(), options)
    }

    /// The records in `ranges`.
    pub fn of_ranges(mut ranges: Vec<FileRange>, options: ReadOptions) -> Self {
        ranges.retain(|range| range.offset < range.end);
        ranges.iter_mut().for_each(|range| range.source.unmap_after_use());
        Self { scanner: scanner(ranges.clone(), options, 1), ranges, options, scanned_rows: 0, start: 0 }
    }
}

impl Order for Sequential {
    fn restore(&mut self, position: Position) {
        self.start = position.rows;
        if let Some(cursor) = position.cursor {
            self.scanner.seek(cursor);
            self.scanned_rows = position.rows;
        }
    }

    fn next_run(&mut self, scheduler: &Scheduler) -> Result<Option<Run>> {
        let Some(block) = self.scanner.next_block(scheduler)? else { return Ok(None) };
        let (first_row, len) = (self.scanned_rows, block.len() as u64);
        self.scanned_rows += len;
        Ok(Some(Run::starting_from(self.start, BlockSource { block, first_row }, len)))
    }

    fn reopened(&self) -> Box<dyn Order> {
        Box::new(Self::of_ranges(self.ranges.clone(), self.options))
    }

    fn files(&self) -> Vec<SourceFile> {
        self.ranges.iter().map(|range| range.source.clone()).collect()
    }

    fn take_skipped(&mut self) -> Vec<Skipped> {
        self.scanner.take_skipped()
    }
}

struct BlockSource {
    block: Block,
    first_row: u64,
}

impl RecordSource for BlockSource {
    fn gather(&self, rows: Range<u64>, records: &mut Records, _: &Scheduler) -> Result<()> {
        let chunk = self.block.add_chunk_to(records);
        self.block.push_records(rows.start as usize..rows.end as usize, chunk, records);
        records.add_row_ids(rows.map(|frame| self.first_row + frame));
        Ok(())
    }

    fn bytes(&self, rows: Range<u64>) -> usize {
        self.block.bytes(rows.start as usize..rows.end as usize)
    }

    fn position(&self, row: u64) -> Position {
        Position { rows: self.first_row + row, cursor: Some(self.block.cursor(row as usize)) }
    }

    fn shares_buffers(&self) -> bool {
        self.block.is_buffered()
    }
}
