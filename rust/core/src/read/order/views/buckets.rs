//! Puts rows of like length into the same global batch.

use std::ops::Range;

use super::sampler::{Drawn, Sampler};
use crate::memory::Shared;
use crate::random::hash;
use crate::read::order::lanes::Layout;
use crate::read::order::permutation::{Permutation, Shuffle};

/// Each lane sorts its rows of this many global batches.
const WINDOW: u64 = 64;

pub(super) struct Buckets {
    /// For each view, the length of each row.
    lengths: Vec<Shared<u32>>,
    layout: Layout,
    shuffle: Option<Shuffle>,
    /// For each lane, the number of its latest window, and that window's rows by length.
    sorted: Vec<(u64, Vec<Drawn>)>,
}

impl Buckets {
    pub fn new(lengths: Vec<Shared<u32>>, layout: Layout, shuffle: Option<Shuffle>) -> Self {
        Self { lengths, layout, shuffle, sorted: vec![(u64::MAX, Vec::new()); layout.lanes as usize] }
    }

    /// What takes the place of the lane's `rows`, which are in the global batch number `batch`.
    pub fn rows(&mut self, lane: u64, batch: u64, rows: Range<u64>, sampler: &mut Sampler) -> &[Drawn] {
        let (layout, window) = (self.layout, batch / WINDOW);
        let (first_batch, (known, sorted)) = (window * WINDOW, &mut self.sorted[lane as usize]);
        let first_row = layout.rows_in(lane, first_batch);
        if std::mem::replace(known, window) != window {
            sorted.clear();
            sorted.extend(
                (first_row..layout.rows_in(lane, first_batch + WINDOW)).map(|row| sampler.draw(lane, row)),
            );
            sorted.sort_by_cached_key(|Drawn { row, .. }| {
                (*self.lengths[row.view as usize]).as_ref().get(row.id as usize).copied().unwrap_or(0)
            });
        }
        // All lanes permute their batches alike, and a short one stays last.
        let full_batches = (layout.rows / layout.global_batch_size - first_batch).min(WINDOW);
        let source = match self.shuffle.filter(|_| batch - first_batch < full_batches) {
            Some(shuffle) => {
                first_batch
                    + Permutation::new(full_batches, hash(shuffle.key(u64::MAX), window))
                        .at(batch - first_batch)
            }
            None => batch,
        };
        let start = layout.rows_in(lane, source) - first_row + (rows.start - layout.rows_in(lane, batch));
        &sorted[start as usize..][..(rows.end - rows.start) as usize]
    }
}
