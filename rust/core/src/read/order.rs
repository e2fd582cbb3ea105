//! Which records are read, and in what order.

use std::ops::Range;
use std::sync::Arc;

use super::scan::{Scanner, Stretch};
use crate::pipeline::Crew;
use crate::records::Records;
use crate::source::{Block, ReadOptions, SourceFile};
use crate::{Loss, Result};

/// A frame boundary in a list of files.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cursor {
    /// The file's number.
    pub file: usize,
    /// The offset in it.
    pub offset: u64,
    /// How many of its records come before.
    pub record: u64,
}

/// A numbered list of records that workers can fetch from. The planner only cuts it into ranges.
pub trait Shelf: Send + Sync {
    /// Appends the records in `range`.
    fn gather(&self, range: Range<u64>, records: &mut Records, crew: &Crew) -> Result<()>;

    /// About how many bytes they take.
    fn bytes(&self, range: Range<u64>) -> usize;

    /// Where in the files `position` is, if all before it there has been read and nothing after.
    fn cursor(&self, _position: u64) -> Option<Cursor> {
        None
    }
}

/// Consecutive records of a shelf.
#[derive(Clone)]
pub struct Run {
    pub(super) shelf: Arc<dyn Shelf>,
    pub(super) range: Range<u64>,
}

impl Run {
    pub(super) fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    pub(super) fn bytes(&self) -> usize {
        self.shelf.bytes(self.range.clone())
    }

    /// Splits off the first `count` records, or all if there are fewer.
    pub(super) fn take_front(&mut self, count: u64) -> Self {
        let start = self.range.start;
        self.range.start += count.min(self.len());
        Self { shelf: Arc::clone(&self.shelf), range: start..self.range.start }
    }
}

/// The records of one pass. What it yields may not depend on the number of threads.
pub trait Order: Send + 'static {
    /// The next records, or `None` at the end.
    fn next_run(&mut self, crew: &Crew) -> Result<Option<Run>>;

    /// How many records of the pass it leaves out at its start.
    fn start(&self) -> u64 {
        0
    }

    /// The damage that it has passed over since it was last asked.
    fn take_losses(&mut self) -> Vec<Loss> {
        Vec::new()
    }
}

/// A block, and the row number of its first record.
struct BlockShelf(Block, u64);

impl Shelf for BlockShelf {
    fn gather(&self, range: Range<u64>, records: &mut Records, _: &Crew) -> Result<()> {
        let chunk = self.0.lend_chunk(records);
        records.items.extend(range.clone().map(|frame| self.0.record(frame as usize, chunk)));
        records.note_rows(range.map(|frame| self.1 + frame));
        Ok(())
    }

    fn bytes(&self, range: Range<u64>) -> usize {
        self.0.bytes(range.start as usize..range.end as usize)
    }

    fn cursor(&self, position: u64) -> Option<Cursor> {
        Some(Cursor {
            file: self.0.file,
            offset: self.0.offset(position as usize),
            record: self.0.first_record + position,
        })
    }
}

/// Every record, file after file. It needs no index.
pub struct InFileOrder {
    scanner: Scanner,
    position: u64,
}

impl InFileOrder {
    /// All of `files`.
    pub fn new(files: Vec<SourceFile>, options: ReadOptions) -> Self {
        Self { scanner: Scanner::whole(files, options), position: 0 }
    }

    /// What comes after `cursor`, before which there are `position` records.
    pub fn resume(files: Vec<SourceFile>, options: ReadOptions, cursor: Cursor, position: u64) -> Self {
        let mut stretches: Vec<Stretch> = Stretch::whole(files).skip(cursor.file).collect();
        stretches.iter_mut().take(1).for_each(|first| first.start = cursor);
        Self { scanner: Scanner::new(stretches, options), position }
    }

    /// The records that start from each cursor up to the offset beside it, in that cursor's file.
    pub fn stretches(files: &[SourceFile], stretches: &[(Cursor, u64)], options: ReadOptions) -> Self {
        let stretch = |&(start, end): &(Cursor, u64)| {
            Some(Stretch { source: files.get(start.file)?.clone(), start, end })
        };
        let stretches = stretches.iter().filter(|(start, end)| start.offset < *end).filter_map(stretch);
        Self { scanner: Scanner::new(stretches.collect(), options), position: 0 }
    }
}

impl Order for InFileOrder {
    fn next_run(&mut self, crew: &Crew) -> Result<Option<Run>> {
        let Some(block) = self.scanner.next_block(crew)? else { return Ok(None) };
        let (first_row, len) = (self.position, block.len() as u64);
        self.position += len;
        Ok(Some(Run { range: 0..len, shelf: Arc::new(BlockShelf(block, first_row)) }))
    }

    fn start(&self) -> u64 {
        self.position
    }

    fn take_losses(&mut self) -> Vec<Loss> {
        std::mem::take(&mut self.scanner.losses)
    }
}
