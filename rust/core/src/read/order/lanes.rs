//! Shuffles by blocks, so that each rank reads only its share and the global batches suit any world size.
//!
//! The blocks are permuted, and the resulting list of rows is cut into lanes. A lane owns the same consecutive
//! places in every global batch, and has as many rows as that takes. It permutes a group of a few blocks at a
//! time. A rank loads only the groups that its places are in. The position of any row follows from the blocks'
//! sizes, so resuming loads nothing that was finished.
//!
//! Saved loader state depends on this order, so it must never change.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::permutation::{Permutation, Shuffle};
use super::{Order, Position, RecordSource, Run};
use crate::Result;
use crate::pipeline::Scheduler;
use crate::random::hash;
use crate::read::blocks::{BlockId, BlockIndex, Slot, load_all};
use crate::read::index::{Fetched, Index};
use crate::read::rows::RowsByRecord;
use crate::read::{Rows, Sharding};
use crate::records::Records;
use crate::source::SourceFile;

/// A group ends when its blocks have this many MiB. The first groups are shorter, so that the lanes do not all
/// load their next group at once.
const GROUP_MIB: u64 = 3;
const MAX_BLOCKS_IN_GROUP: usize = 64;
/// A run has about this many bytes, and at least one global batch.
const RUN_BYTES: u64 = 4 << 20;

/// Which places of the global batches belong to which lane.
#[derive(Clone, Copy)]
struct Layout {
    rows: u64,
    global_batch_size: u64,
    lanes: u64,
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
    fn rows_in(self, lane: u64, batches: u64) -> u64 {
        let (full, left) = (self.rows / self.global_batch_size, self.rows % self.global_batch_size);
        self.width(lane, self.global_batch_size) * batches.min(full)
            + if batches > full { self.width(lane, left) } else { 0 }
    }

    /// The lane that has `position`, and its rows from there to the end of its places in that global batch.
    fn locate(self, position: u64) -> (usize, Range<u64>) {
        let (batch, place) = (position / self.global_batch_size, position % self.global_batch_size);
        let len = self.global_batch_size.min(self.rows - (position - place));
        let lane = (u128::from(place) * u128::from(self.lanes) / u128::from(len)) as u64;
        let (before, first_place) = (self.rows_in(lane, batch), self.first_place(lane, len));
        (lane as usize, before + place - first_place..before + self.width(lane, len))
    }
}

/// What all the runs of a pass share.
struct Shared {
    index: Arc<BlockIndex>,
    rows: Rows,
    rows_by_record: RowsByRecord,
    layout: Layout,
    shuffle: Shuffle,
    /// Whether this reader uses so few rows of its blocks that its batches must not keep those alive.
    copies_frames: bool,
}

/// The rows of a block that belong to one lane.
#[derive(Clone)]
struct Piece {
    block: BlockId,
    bytes: u64,
    first_record_id: u64,
    /// The places of all the block's rows in [`RowsByRecord`].
    places: Range<u64>,
    /// Which of those rows. If it is not all, they are counted in a random order.
    part: Range<u64>,
}

/// The pieces that a lane permutes together.
struct Group {
    /// Its rows, counted within the lane.
    rows: Range<u64>,
    key: u64,
    pieces: Vec<(Piece, Arc<Slot>)>,
    /// The piece of each row, and the row's place among those of its block.
    order: OnceLock<Vec<(u32, u32)>>,
}

impl Group {
    fn order(&self, shuffle: Shuffle) -> &[(u32, u32)] {
        self.order.get_or_init(|| {
            let mut rows = Vec::new();
            for (number, (Piece { places, part, .. }, _)) in (0..).zip(&self.pieces) {
                let len = places.end - places.start;
                if *part == (0..len) {
                    rows.extend((0..len as u32).map(|row| (number, row)));
                } else {
                    let permutation = Permutation::new(len, hash(shuffle.key(1), places.start));
                    rows.extend(permutation.all_at(part.clone()).into_iter().map(|row| (number, row as u32)));
                }
            }
            let len = rows.len() as u64;
            Permutation::new(len, self.key)
                .all_at(0..len)
                .into_iter()
                .map(|place| rows[place as usize])
                .collect()
        })
    }
}

struct Lane {
    number: u64,
    ungrouped: VecDeque<Piece>,
    grouped_rows: u64,
    /// The groups of the latest run.
    groups: Vec<Arc<Group>>,
}

impl Lane {
    /// The groups that have `rows` of the lane. Later calls must not ask for earlier rows.
    fn groups_of(&mut self, rows: Range<u64>, shared: &Shared) -> Vec<Arc<Group>> {
        self.groups.retain(|group| group.rows.end > rows.start);
        while self.grouped_rows < rows.end {
            let first = self.grouped_rows;
            let max_bytes = if first == 0 { 1 + self.number % GROUP_MIB } else { GROUP_MIB } << 20;
            let (mut pieces, mut bytes) = (Vec::new(), 0);
            while bytes < max_bytes
                && pieces.len() < MAX_BLOCKS_IN_GROUP
                && let Some(piece) = self.ungrouped.pop_front()
            {
                bytes += piece.bytes;
                self.grouped_rows += piece.part.end - piece.part.start;
                pieces.push(piece);
            }
            if self.grouped_rows > rows.start {
                let with_slot = |piece: Piece| (piece.clone(), shared.index.slot(piece.block));
                self.groups.push(Arc::new(Group {
                    rows: first..self.grouped_rows,
                    key: hash(shared.shuffle.key(2 + self.number), first),
                    pieces: pieces.into_iter().map(with_slot).collect(),
                    order: OnceLock::new(),
                }));
            }
        }
        self.groups.clone()
    }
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
        index: Arc<BlockIndex>,
        rows: Rows,
        shuffle: Shuffle,
        lanes: u64,
        batch_size: u64,
        sharding: Sharding,
    ) -> Self {
        let global_batch_size = sharding.global_batch_size(batch_size).max(1);
        let layout =
            Layout { rows: rows.len(&*index), global_batch_size, lanes: lanes.clamp(1, global_batch_size) };
        let copies_frames =
            sharding.world_size > layout.lanes || sharding.workers > 1 || layout.rows < index.records() / 2;
        let shared = Shared { index, rows_by_record: rows.by_record(), rows, layout, shuffle, copies_frames };
        Self { shared: Arc::new(shared), lanes: Vec::new(), position: 0 }
    }

    fn cut_into_lanes(&self) -> Vec<Lane> {
        let Shared { index, rows_by_record, layout, shuffle, .. } = &*self.shared;
        let whole = index.blocks().map(|(block, first_record_id, entry)| {
            let places = rows_by_record.places_of(first_record_id..first_record_id + entry.records);
            Piece { block, bytes: entry.len(), first_record_id, part: 0..places.end - places.start, places }
        });
        let blocks: Vec<Piece> = whole.filter(|piece| !piece.part.is_empty()).collect();
        let permuted = Permutation::new(blocks.len() as u64, shuffle.key(0)).all_at(0..blocks.len() as u64);
        let mut pieces = permuted.into_iter().map(|place| blocks[place as usize].clone()).peekable();
        let lane = |number| {
            let (mut ungrouped, mut wanted) = (VecDeque::new(), layout.rows_in(number, u64::MAX));
            while wanted > 0 {
                let next = pieces.peek_mut().expect("the lanes have as many rows as the blocks");
                let part = next.part.start..next.part.end.min(next.part.start + wanted);
                (wanted, next.part.start) = (wanted - (part.end - part.start), part.end);
                ungrouped.push_back(Piece { part, ..next.clone() });
                pieces.next_if(|piece| piece.part.is_empty());
            }
            // Neighbours then need the block that they share at the same time, so it is loaded once.
            if number % 2 == 1 {
                ungrouped.make_contiguous().reverse();
            }
            Lane { number, ungrouped, grouped_rows: 0, groups: Vec::new() }
        };
        (0..layout.lanes).map(lane).collect()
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
            self.lanes = self.cut_into_lanes();
        }
        // A selection may have one row in each block, so a run's length follows from the blocks' bytes.
        let records_per_row = (self.shared.index.records() / layout.rows).max(1);
        let row_bytes = (self.shared.index.mean_frame_len() as u64).saturating_mul(records_per_row).max(1);
        let first = self.position / layout.global_batch_size;
        let end = first + (RUN_BYTES / row_bytes / layout.global_batch_size).max(1);
        let groups = self.lanes.iter_mut().map(|lane| {
            lane.groups_of(layout.rows_in(lane.number, first)..layout.rows_in(lane.number, end), &self.shared)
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

/// Some global batches. Its rows are numbered by their positions in the order.
struct LaneRows {
    shared: Arc<Shared>,
    /// For each lane, the groups that those global batches have rows of.
    groups: Vec<Vec<Arc<Group>>>,
}

impl LaneRows {
    /// The groups that `positions` are in, each with a range of its rows.
    fn locate(&self, mut positions: Range<u64>) -> Vec<(&Group, Range<usize>)> {
        let mut found = Vec::new();
        while !positions.is_empty() {
            let (lane, rows) = self.shared.layout.locate(positions.start);
            let groups = &self.groups[lane];
            let group = &groups[groups.partition_point(|group| group.rows.end <= rows.start)];
            let len = (rows.end.min(group.rows.end) - rows.start).min(positions.end - positions.start);
            let first = (rows.start - group.rows.start) as usize;
            found.push((&**group, first..first + len as usize));
            positions.start += len;
        }
        found
    }

    fn add_records(
        &self,
        group: &Group,
        rows: Range<usize>,
        records: &mut Records,
        scheduler: &Scheduler,
    ) -> Result<()> {
        let (shared, mut chunks) = (&*self.shared, [None; MAX_BLOCKS_IN_GROUP]);
        for (number, row) in &group.order(shared.shuffle)[rows] {
            let (piece, slot) = &group.pieces[*number as usize];
            let (record_id, row_id) = shared.rows_by_record.at(piece.places.start + u64::from(*row));
            let block = slot.get(scheduler)?;
            let chunk = *chunks[*number as usize].get_or_insert_with(|| block.add_chunk_to(records));
            block.push_records([(record_id - piece.first_record_id) as usize], chunk, records);
            shared.rows.add_salts(&[row_id], records);
            records.add_row_ids([row_id]);
        }
        Ok(())
    }
}

impl RecordSource for LaneRows {
    fn gather(&self, rows: Range<u64>, records: &mut Records, scheduler: &Scheduler) -> Result<()> {
        let found = self.locate(rows);
        let unused = found.iter().filter(|(group, _)| group.pieces.iter().any(|(_, slot)| !slot.is_loaded()));
        let slots: Vec<_> = unused.flat_map(|(group, _)| &group.pieces).map(|(_, slot)| slot).collect();
        load_all(&slots, scheduler)?;
        records.are_scattered = true;
        if !self.shared.copies_frames {
            return found
                .into_iter()
                .try_for_each(|(group, rows)| self.add_records(group, rows, records, scheduler));
        }
        let mut own = Records { row_ids: Some(Vec::new()), ..Records::default() };
        found.into_iter().try_for_each(|(group, rows)| self.add_records(group, rows, &mut own, scheduler))?;
        own.copy_frames()?;
        records.extend_from(&own, 0..own.items.len());
        Ok(())
    }

    fn fetch_ahead(&self, rows: Range<u64>, fetched: &mut Fetched) {
        for (_, slot) in self.locate(rows).into_iter().flat_map(|(group, _)| &group.pieces) {
            fetched.bytes += slot.fetch_ahead();
        }
    }

    fn bytes(&self, rows: Range<u64>) -> usize {
        self.shared.index.mean_frame_len().saturating_mul((rows.end - rows.start) as usize)
    }

    fn position(&self, row: u64) -> Position {
        Position::after(row)
    }

    fn shares_buffers(&self) -> bool {
        false
    }
}
