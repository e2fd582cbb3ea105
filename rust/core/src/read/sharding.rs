//! Which rows of each global batch a reader takes.

use std::ops::Range;

use super::batch::PlannedBatch;
use super::global_batches::GlobalBatch;
use super::index::Fetched;

/// What happens to a last global batch that is not full.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remainder {
    /// Its rows are divided among the ranks as evenly as possible, in short batches.
    Keep,
    /// Its rows are left out.
    Drop,
    /// Its rows are repeated until every rank has a full batch.
    Pad,
}

/// A global batch has `batch_size * world_size` rows, of which each rank takes `batch_size` consecutive ones.
#[derive(Clone, Copy, Debug)]
pub struct Sharding {
    /// This reader's rank.
    pub rank: u64,
    /// The number of ranks.
    pub world_size: u64,
    /// What happens to a last global batch that is not full.
    pub remainder: Remainder,
    /// DataLoader worker id. A rank's workers take global batches in turn.
    pub worker: u64,
    /// The number of DataLoader workers in each rank.
    pub workers: u64,
}

impl Default for Sharding {
    /// One reader, which takes every row.
    fn default() -> Self {
        Self { rank: 0, world_size: 1, remainder: Remainder::Keep, worker: 0, workers: 1 }
    }
}

impl Sharding {
    pub(super) fn global_batch_size(self, batch_size: u64) -> u64 {
        batch_size.saturating_mul(self.world_size)
    }

    /// Whether this reader gets only some of the rows.
    pub(super) fn has_other_readers(self) -> bool {
        self.world_size > 1 || self.workers > 1
    }

    /// This reader's places in the global batch that starts at row `start`, if that turns out to be full.
    pub(super) fn places_in_full(self, start: u64, batch_size: u64) -> Range<u64> {
        let is_our_turn = start / self.global_batch_size(batch_size) % self.workers == self.worker;
        if is_our_turn { self.rank * batch_size..(self.rank + 1) * batch_size } else { 0..0 }
    }

    /// The places of the rows that this reader needs from `global`, sorted and disjoint.
    pub(super) fn needed_from(self, global: &GlobalBatch, batch_size: u64) -> [Range<u64>; 2] {
        let (places, len) = (self.places_in(global, batch_size), global.len());
        let start = places.start % len;
        let end = start + (places.end - places.start).min(len);
        [0..end.saturating_sub(len), start..end.min(len)]
    }

    /// This reader's batch, or `None` if it gets no rows of `global`.
    pub(super) fn batch_of(self, global: &GlobalBatch, batch_size: u64) -> Option<PlannedBatch> {
        let (places, len) = (self.places_in(global, batch_size), global.len());
        if places.is_empty() {
            return None;
        }
        // Places past the end are padding, which starts again at the first row.
        let (mut runs, mut place) = (Vec::new(), places.start);
        while place < places.end {
            let start = place % len;
            let count = (places.end - place).min(len - start);
            runs.extend(global.slice(start..start + count));
            place += count;
        }
        Some(PlannedBatch {
            runs,
            unpadded_rows: places.end.min(len).saturating_sub(places.start),
            start: global.start.rows,
            end: global.end,
            is_global: self.world_size == 1,
            fetched: Fetched::default(),
        })
    }

    /// The places in `global` of this rank's rows.
    fn places_in(self, global: &GlobalBatch, batch_size: u64) -> Range<u64> {
        let full = self.places_in_full(global.start.rows, batch_size);
        match self.remainder {
            _ if full.is_empty() || global.len() == self.global_batch_size(batch_size) => full,
            Remainder::Drop => 0..0,
            Remainder::Pad if !global.is_cut_by_error => full,
            Remainder::Pad | Remainder::Keep => {
                let len = u128::from(global.len());
                let bound = |rank: u64| (len * u128::from(rank)).div_ceil(self.world_size.into()) as u64;
                bound(self.rank)..bound(self.rank + 1)
            }
        }
    }
}
