//! Limits and reserves the memory of values that can be much larger than their stored bytes.

use crate::pipeline::Scheduler;
use crate::records::Records;
use crate::{Error, Result};

/// A record may decode to this many bytes in one column, or to [`MAX_RATIO`] times its own size.
const MAX_RECORD_BYTES: usize = 2 << 30;
const MAX_RATIO: usize = 64;
/// Reserving takes a lock, so small values are reserved together.
const MIN_RESERVATION: usize = 1 << 20;

/// Counts the decoded bytes of one column, row by row.
pub(super) struct Growth<'a> {
    records: &'a Records,
    scheduler: &'a Scheduler,
    row: usize,
    row_bytes: usize,
    unreserved: usize,
    /// The bytes that the current row's tensors do not store, and that were filled in.
    pub filled: usize,
}

impl<'a> Growth<'a> {
    pub fn new(records: &'a Records, scheduler: &'a Scheduler) -> Self {
        Self { records, scheduler, row: 0, row_bytes: 0, unreserved: 0, filled: 0 }
    }

    /// Makes the following calls count for `row`.
    pub fn enter(&mut self, row: usize) {
        if row != self.row {
            (self.row, self.row_bytes, self.filled) = (row, 0, 0);
        }
    }

    /// Counts `bytes` more for the current row, and fails if that makes the row too large.
    pub fn add(&mut self, bytes: usize) -> Result<()> {
        self.row_bytes = self.row_bytes.saturating_add(bytes);
        self.unreserved = self.unreserved.saturating_add(bytes);
        let stored = self.records.items[self.row].len as usize;
        if self.row_bytes <= MAX_RECORD_BYTES.max(stored.saturating_mul(MAX_RATIO)) {
            return Ok(());
        }
        Err(Error::schema(format!(
            "the record's {stored} bytes would decode to more than 2 GiB, which is the limit for one record. \
             Read the feature as \"bytes\"."
        )))
    }

    /// Waits until the memory budget has room for what was counted.
    pub fn reserve(&mut self) {
        if let Some(item) = self.records.work_item
            && self.unreserved >= MIN_RESERVATION
        {
            self.scheduler.reserve(item, std::mem::take(&mut self.unreserved));
        }
    }
}
