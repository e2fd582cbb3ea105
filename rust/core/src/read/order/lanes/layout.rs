//! The arithmetic of lanes: which lane a position is in, and how many rows each lane has.

use std::ops::Range;

/// Which places of the global batches belong to which lane.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub rows: u64,
    pub global_batch_size: u64,
    pub lanes: u64,
}

impl Layout {
    /// The first place of `lane` in a global batch of `len` rows. Ranks divide a short one by the same rule.
    fn first_place(self, lane: u64, len: u64) -> u64 {
        (u128::from(len) * u128::from(lane)).div_ceil(self.lanes.into()) as u64
    }

    fn width(self, lane: u64, len: u64) -> u64 {
        self.first_place(lane + 1, len) - self.first_place(lane, len)
    }

    /// How many rows `lane` has in the first `batches` global batches.
    pub fn rows_in(self, lane: u64, batches: u64) -> u64 {
        let (full, left) = (self.rows / self.global_batch_size, self.rows % self.global_batch_size);
        self.width(lane, self.global_batch_size) * batches.min(full)
            + if batches > full { self.width(lane, left) } else { 0 }
    }

    /// The lane that has `position`, and its rows from there to the end of its places in that global batch.
    pub fn locate(self, position: u64) -> (usize, Range<u64>) {
        let (batch, place) = (position / self.global_batch_size, position % self.global_batch_size);
        let len = self.global_batch_size.min(self.rows - (position - place));
        let lane = (u128::from(place) * u128::from(self.lanes) / u128::from(len)) as u64;
        let (before, first_place) = (self.rows_in(lane, batch), self.first_place(lane, len));
        (lane as usize, before + place - first_place..before + self.width(lane, len))
    }
}
