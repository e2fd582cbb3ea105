//! Which rows of each global batch a reader takes.

use std::ops::Range;

use super::batch::PlannedBatch;
use super::global_batches::GlobalBatch;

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

    /// This reader's batch, or `None` if it gets no rows of `global`.
    pub(super) fn batch_of(self, global: &GlobalBatch, batch_size: u64) -> Option<PlannedBatch> {
        let number = global.start / self.global_batch_size(batch_size);
        let (places, len) = (self.places_in(global, batch_size), global.len());
        if number % self.workers != self.worker || places.is_empty() {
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
            start: global.start,
            end: global.end,
            is_global: self.world_size == 1,
        })
    }

    /// The places in `global` of this rank's rows.
    fn places_in(self, global: &GlobalBatch, batch_size: u64) -> Range<u64> {
        let full = self.rank * batch_size..(self.rank + 1) * batch_size;
        match self.remainder {
            _ if global.len() == self.global_batch_size(batch_size) => full,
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
