//! Orders that look rows up in an index. Saved loader state depends on them, so they must never change.

use std::ops::Range;
use std::sync::Arc;

use super::permutation::Shuffle;
use super::{Order, Position, RecordSource, Run};
use crate::Result;
use crate::pipeline::Scheduler;
use crate::read::{Fetched, Index, Rows};
use crate::records::Records;
use crate::source::SourceFile;

/// Rows in their own order, or permuted. Any position is restored at once, without reading anything.
pub struct Indexed {
    source: IndexedSource,
    /// `None` once the only run has been yielded.
    start: Option<u64>,
}

impl Indexed {
    /// The `rows` of `index`, permuted if there is a `shuffle`.
    pub fn new(index: Arc<dyn Index>, rows: Rows, shuffle: Option<Shuffle>) -> Self {
        let len = rows.len(&*index);
        Self { source: IndexedSource { len, index, rows: Arc::new(rows), shuffle }, start: Some(0) }
    }
}

impl Order for Indexed {
    fn restore(&mut self, position: Position) {
        self.start = Some(position.rows);
    }

    fn next_run(&mut self, _: &Scheduler) -> Result<Option<Run>> {
        Ok(self.start.take().map(|start| Run::starting_from(start, self.source.clone(), self.source.len)))
    }

    fn reopened(&self) -> Box<dyn Order> {
        Box::new(Self { source: self.source.clone(), start: Some(0) })
    }

    fn files(&self) -> Vec<SourceFile> {
        self.source.index.files()
    }

    fn downloads_blocks(&self) -> bool {
        self.source.index.downloads_blocks()
    }
}

#[derive(Clone)]
struct IndexedSource {
    index: Arc<dyn Index>,
    rows: Arc<Rows>,
    shuffle: Option<Shuffle>,
    len: u64,
}

impl IndexedSource {
    /// The id of the row at each of `positions`.
    fn row_ids(&self, positions: Range<u64>) -> Vec<u64> {
        match self.shuffle {
            Some(shuffle) => shuffle.permute(self.len, positions),
            None => positions.collect(),
        }
    }
}

impl RecordSource for IndexedSource {
    fn gather(&self, rows: Range<u64>, records: &mut Records, scheduler: &Scheduler) -> Result<()> {
        self.rows.gather(self.row_ids(rows), &*self.index, records, scheduler)
    }

    fn fetch_ahead(&self, rows: Range<u64>, fetched: &mut Fetched) {
        self.index.fetch_ahead(&self.rows.record_ids(&self.row_ids(rows)), fetched);
    }

    fn bytes(&self, rows: Range<u64>) -> usize {
        self.index.mean_frame_len().saturating_mul((rows.end - rows.start) as usize)
    }

    fn position(&self, row: u64) -> Position {
        Position::after(row)
    }

    fn shares_buffers(&self) -> bool {
        false
    }
}
