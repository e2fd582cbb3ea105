//! Orders that look rows up in an index. Saved loader state depends on them, so they must never change.

use std::ops::Range;
use std::sync::Arc;

use super::permutation::{Permutation, Shuffle};
use super::{Order, Position, RecordSource, Run};
use crate::Result;
use crate::pipeline::Scheduler;
use crate::read::{Fetched, Index, Rows};
use crate::records::Records;
use crate::source::SourceFile;

/// With a shuffle buffer, the rows in one buffer come from about this many groups of consecutive rows.
const GROUPS_IN_BUFFER: u64 = 64;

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
        let Some(shuffle) = self.shuffle else { return positions.collect() };
        let Some(buffer) = shuffle.buffer else {
            return Permutation::new(self.len, shuffle.key(0)).all_at(positions);
        };
        // Groups of consecutive rows are permuted, and then the rows within each buffer.
        let group_len = buffer.div_ceil(GROUPS_IN_BUFFER);
        let whole_groups = self.len / group_len;
        let groups = Permutation::new(whole_groups, shuffle.key(0));
        let row_id = |position: u64| {
            let start = position - position % buffer;
            let place = start
                + Permutation::new(buffer.min(self.len - start), shuffle.key(2 + start)).at(position - start);
            let group =
                if place / group_len < whole_groups { groups.at(place / group_len) } else { whole_groups };
            // The rotation moves the group boundaries in each epoch, and so changes which rows come last.
            (group * group_len + place % group_len + shuffle.key(1) % self.len) % self.len
        };
        positions.map(row_id).collect()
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
