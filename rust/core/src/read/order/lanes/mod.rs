//! Shuffles by blocks, so that each rank reads only its share and the global batches suit any world size.
//!
//! The blocks are permuted, and the resulting list of rows is cut into lanes. A lane owns the same consecutive
//! places in every global batch, and has as many rows as that takes. It permutes a group of a few blocks at a
//! time. A rank loads only the groups that its places are in. The position of any row follows from the blocks'
//! sizes, so resuming loads nothing that was finished.
//!
//! Saved loader state depends on this order, so it must never change.

mod groups;
mod layout;
mod source;

use std::sync::Arc;

pub(super) use groups::{Group, Lane, Piece, cut_into_lanes};
pub(super) use layout::Layout;
use source::LaneRows;

use super::{Order, Position, Run, Shuffle};
use crate::Result;
use crate::pipeline::Scheduler;
use crate::read::rows::RowsByRecord;
use crate::read::{BlockFile, BlockIndex, Index, Rows, Sharding};
use crate::source::SourceFile;

/// The cache has room for a lane's group twice, because it frees the oldest block and not the least used.
pub(super) const CACHE_BYTES_PER_LANE: usize = 6 << 20;
/// A run has about this many bytes, and at least one global batch.
const RUN_BYTES: u64 = 4 << 20;

/// What all the runs of a pass share.
struct Shared {
    index: Arc<BlockIndex>,
    rows: Rows,
    rows_by_record: RowsByRecord,
    layout: Layout,
    shuffle: Shuffle,
    holding: Holding,
}

/// What keeps a loaded block in memory. It depends on how much of its blocks a reader uses.
#[derive(Clone, Copy, PartialEq)]
enum Holding {
    /// Its group, and the batches that point into it.
    Batches,
    /// Its group alone, because batches copy their frames.
    Groups,
    /// The index's cache alone, because one batch may have rows of more groups than memory holds.
    Cache,
}

/// The order of `shuffle="blocks"`.
pub struct Lanes {
    shared: Arc<Shared>,
    /// They are made on the first thread that reads.
    lanes: Vec<Lane>,
    /// The next row to yield.
    position: u64,
}

impl Lanes {
    /// The order depends on the global batch size and on `lanes`, and on nothing else in `sharding`.
    pub fn new(
        files: Vec<BlockFile>,
        rows: Rows,
        shuffle: Shuffle,
        lanes: u64,
        batch_size: u64,
        sharding: Sharding,
    ) -> Result<Self> {
        let index = Arc::new(BlockIndex::new(files, 0));
        index.check_seekable()?;
        let global_batch_size = sharding.global_batch_size(batch_size).max(1);
        let lanes = lanes.clamp(1, global_batch_size);
        let layout = Layout { rows: rows.len(&*index), global_batch_size, lanes };
        index.set_cache_bytes(layout.lanes_of_a_rank(sharding) * CACHE_BYTES_PER_LANE);
        let holding = if layout.rows < index.records() / 8 {
            Holding::Cache
        } else if sharding.world_size > lanes || sharding.workers > 1 || layout.rows < index.records() / 2 {
            Holding::Groups
        } else {
            Holding::Batches
        };
        let shared = Shared { index, rows_by_record: rows.by_record(), rows, layout, shuffle, holding };
        Ok(Self { shared: Arc::new(shared), lanes: Vec::new(), position: 0 })
    }

    fn deal(&self) -> Vec<Lane> {
        let Shared { index, rows_by_record, layout, shuffle, .. } = &*self.shared;
        let whole = index.blocks().map(|(block, first, entry)| {
            let record_ids = first..first + entry.records;
            let places = rows_by_record.places_of(record_ids.clone());
            Piece { block, bytes: entry.len(), record_ids, part: 0..places.end - places.start, places }
        });
        let blocks: Vec<Piece> = whole.filter(|piece| !piece.part.is_empty()).collect();
        cut_into_lanes(&blocks, (0..layout.lanes).map(|lane| layout.rows_in(lane, u64::MAX)), *shuffle)
    }
}

impl Order for Lanes {
    fn restore(&mut self, position: Position) {
        self.position = position.rows;
    }

    fn next_run(&mut self, _: &Scheduler) -> Result<Option<Run>> {
        let layout = self.shared.layout;
        if self.position >= layout.rows {
            return Ok(None);
        }
        if self.lanes.is_empty() {
            self.lanes = self.deal();
        }
        // A selection may have one row in each block, so a run's length follows from the blocks' bytes.
        let records_per_row = (self.shared.index.records() / layout.rows).max(1);
        let row_bytes = (self.shared.index.mean_frame_len() as u64).saturating_mul(records_per_row).max(1);
        let first = self.position / layout.global_batch_size;
        let end = first + (RUN_BYTES / row_bytes / layout.global_batch_size).max(1);
        let Shared { index, shuffle, holding, .. } = &*self.shared;
        let slots_of = |piece: &Piece| {
            if *holding == Holding::Cache { Vec::new() } else { vec![index.slot(piece.block)] }
        };
        let groups = self.lanes.iter_mut().map(|lane| {
            lane.groups_of(
                layout.rows_in(lane.number, first)..layout.rows_in(lane.number, end),
                *shuffle,
                slots_of,
            )
        });
        let source = Arc::new(LaneRows { groups: groups.collect(), shared: Arc::clone(&self.shared) });
        let rows = self.position..end.saturating_mul(layout.global_batch_size).min(layout.rows);
        self.position = rows.end;
        Ok(Some(Run { source, rows }))
    }

    fn reopened(&self) -> Box<dyn Order> {
        Box::new(Self { shared: Arc::clone(&self.shared), lanes: Vec::new(), position: 0 })
    }

    fn files(&self) -> Vec<SourceFile> {
        self.shared.index.files()
    }

    fn downloads_blocks(&self) -> bool {
        self.shared.index.downloads_blocks()
    }
}
