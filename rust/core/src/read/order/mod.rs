//! The orders in which rows can be read.
//!
//! An order yields [`Run`]s of rows without touching their records, which other threads gather later. It
//! also owns its resume logic: its [`RecordSource`] says which [`Position`] each row has, and
//! [`Order::restore`] continues from such a position.

mod buffer_shuffle;
mod copied;
mod indexed;
mod lanes;
mod permutation;
mod sequential;
mod views;

use std::ops::Range;
use std::sync::Arc;

pub use buffer_shuffle::BufferShuffle;
pub use indexed::Indexed;
pub use lanes::Lanes;
pub use permutation::Shuffle;
pub use sequential::Sequential;
pub use views::{MixOrigin, ViewOptions, ViewOrder, mix_draws};

use super::index::Fetched;
use crate::pipeline::Scheduler;
use crate::records::Records;
use crate::source::{Cursor, SourceFile};
use crate::{Result, Skipped};

/// A place in an order, from which reading can resume. It is the same for all ranks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Position {
    /// How many rows of the order come before it.
    pub rows: u64,
    /// The same place in the files. Only [`Sequential`] saves and uses it.
    pub cursor: Option<Cursor>,
}

impl Position {
    /// The position after `rows` rows, without a cursor. Every order can restore it.
    pub fn after(rows: u64) -> Self {
        Self { rows, cursor: None }
    }
}

/// The rows of one pass. They must not depend on the number of threads.
pub trait Order: Send + 'static {
    /// Makes the order start at `position`. It is called once, before [`Self::next_run`].
    fn restore(&mut self, position: Position);

    /// The next rows, or `None` at the end. A run may be empty.
    fn next_run(&mut self, scheduler: &Scheduler) -> Result<Option<Run>>;

    /// The same order, unread.
    fn reopened(&self) -> Box<dyn Order>;

    /// The files that it reads.
    fn files(&self) -> Vec<SourceFile>;

    /// The corrupt ranges that were skipped since the last call.
    fn take_skipped(&mut self) -> Vec<Skipped> {
        Vec::new()
    }

    /// Whether gathering waits for downloads, which `fetch_ahead` can start earlier.
    fn downloads_blocks(&self) -> bool {
        false
    }
}

/// Some consecutive rows of an order, numbered from 0, whose records any thread can gather.
pub trait RecordSource: Send + Sync {
    /// Appends the records of `rows` to `records`.
    fn gather(&self, rows: Range<u64>, records: &mut Records, scheduler: &Scheduler) -> Result<()>;

    /// The same rows in a form that is quicker to gather, if finding them is quicker in order. It is called for this
    /// reader's rows, in order.
    fn resolved(&self, _rows: Range<u64>) -> Option<Run> {
        None
    }

    /// Starts the downloads that `rows` need.
    fn fetch_ahead(&self, _rows: Range<u64>, _fetched: &mut Fetched) {}

    /// About how many stored bytes `rows` take.
    fn bytes(&self, rows: Range<u64>) -> usize;

    /// The position in the order just before `row`.
    fn position(&self, row: u64) -> Position;

    /// Whether holding any of its rows keeps other rows in memory.
    fn shares_buffers(&self) -> bool;
}

/// A range of the rows of a [`RecordSource`].
#[derive(Clone)]
pub struct Run {
    source: Arc<dyn RecordSource>,
    rows: Range<u64>,
}

impl Run {
    /// The rows of `source`, of which there are `len`, without those before the position `start`.
    fn starting_from(start: u64, source: impl RecordSource + 'static, len: u64) -> Self {
        let consumed = start.saturating_sub(source.position(0).rows).min(len);
        Self { source: Arc::new(source), rows: consumed..len }
    }

    pub(super) fn len(&self) -> u64 {
        self.rows.end - self.rows.start
    }

    pub(super) fn bytes(&self) -> usize {
        self.source.bytes(self.rows.clone())
    }

    pub(super) fn shares_buffers(&self) -> bool {
        self.source.shares_buffers()
    }

    pub(super) fn start(&self) -> Position {
        self.source.position(self.rows.start)
    }

    pub(super) fn end(&self) -> Position {
        self.source.position(self.rows.end)
    }

    pub(super) fn gather(self, records: &mut Records, scheduler: &Scheduler) -> Result<()> {
        self.source.gather(self.rows, records, scheduler)
    }

    pub(super) fn resolve(&mut self) {
        if let Some(resolved) = self.source.resolved(self.rows.clone()) {
            *self = resolved;
        }
    }

    pub(super) fn fetch_ahead(&self, fetched: &mut Fetched) {
        self.source.fetch_ahead(self.rows.clone(), fetched);
    }

    /// Splits off the first `count` rows, or all if there are fewer.
    pub(super) fn take_front(&mut self, count: u64) -> Self {
        let start = self.rows.start;
        self.rows.start += count.min(self.len());
        Self { source: Arc::clone(&self.source), rows: start..self.rows.start }
    }
}
