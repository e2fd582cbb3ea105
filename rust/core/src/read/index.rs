//! What orders need from an index, whether it lists frames or blocks.

use std::sync::Arc;

use super::blocks::{BlockIndex, Slot};
use crate::Result;
use crate::pipeline::Scheduler;
use crate::records::Records;
use crate::source::SourceFile;

/// Numbers the records of some files. A record id counts the listed records before it, across all the files.
pub trait Index: Send + Sync {
    /// How many records there are.
    fn records(&self) -> u64;

    /// The id of record `number` of the file at `place`.
    fn record_id(&self, place: usize, number: u64) -> u64;

    /// The files.
    fn files(&self) -> Vec<SourceFile>;

    /// The mean length of a frame, before any compression.
    fn mean_frame_len(&self) -> usize;

    /// Appends the records that have `ids`, in that order. After an error, it has appended none.
    fn gather(&self, ids: &[u64], records: &mut Records, scheduler: &Scheduler) -> Result<()>;

    /// The index itself, if it lists blocks.
    fn as_blocks(&self) -> Option<&BlockIndex> {
        None
    }

    /// Whether [`Self::fetch_ahead`] is of any use.
    fn downloads_blocks(&self) -> bool {
        false
    }

    /// Starts the downloads that gathering `ids` will begin with.
    fn fetch_ahead(&self, _ids: &[u64], _fetched: &mut Fetched) {}
}

/// The downloads that were started for one batch. Dropping it cancels those that nothing else needs.
#[derive(Default)]
pub struct Fetched {
    /// The inflated size of the blocks that no earlier batch had asked for.
    pub(super) bytes: usize,
    pub(super) slots: Vec<Arc<Slot>>,
}
