//! Which records are read, and in what order.

use std::ops::Range;
use std::sync::Arc;

use super::scan::Scanner;
use crate::Result;
use crate::pipeline::Crew;
use crate::records::Records;
use crate::source::{Block, ReadOptions, SourceFile};

/// A numbered list of records that workers can fetch from. The planner only cuts it into ranges.
pub trait Shelf: Send + Sync {
    /// Appends the records in `range`.
    fn gather(&self, range: Range<u64>, records: &mut Records, crew: &Crew) -> Result<()>;

    /// About how many bytes they take.
    fn bytes(&self, range: Range<u64>) -> usize;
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
}

impl Shelf for Block {
    fn gather(&self, range: Range<u64>, records: &mut Records, _: &Crew) -> Result<()> {
        self.gather(range.start as usize..range.end as usize, records);
        Ok(())
    }

    fn bytes(&self, range: Range<u64>) -> usize {
        self.bytes(range.start as usize..range.end as usize)
    }
}

/// Every record, file after file. It needs no index.
pub struct InFileOrder(Scanner);

impl InFileOrder {
    /// All of `files`.
    pub fn new(files: Vec<SourceFile>, options: ReadOptions) -> Self {
        Self::sample(files.into_iter().map(|file| (file, u64::MAX)).collect(), options)
    }

    /// Of each file, the records that start before the offset beside it.
    pub fn sample(files: Vec<(SourceFile, u64)>, options: ReadOptions) -> Self {
        Self(Scanner::new(files, options))
    }
}

impl Order for InFileOrder {
    fn next_run(&mut self, crew: &Crew) -> Result<Option<Run>> {
        Ok(self.0.next_block(crew)?.map(|block| Run { range: 0..block.len() as u64, shelf: Arc::new(block) }))
    }
}
