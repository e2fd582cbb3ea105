//! Gathers the records of some global batches from the lanes' groups.

use std::ops::Range;
use std::sync::Arc;

use super::groups::{Group, MAX_BLOCKS_IN_GROUP};
use super::{Holding, Shared};
use crate::Result;
use crate::pipeline::Scheduler;
use crate::read::blocks::load_all;
use crate::read::index::{Fetched, Index};
use crate::read::order::{Position, RecordSource};
use crate::records::Records;

/// Some global batches. Its rows are numbered by their positions in the order.
pub(super) struct LaneRows {
    pub shared: Arc<Shared>,
    /// For each lane, the groups that those global batches have rows of.
    pub groups: Vec<Vec<Arc<Group>>>,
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

    fn row_ids(&self, positions: Range<u64>) -> Vec<u64> {
        let (Shared { rows_by_record, shuffle, .. }, mut ids) = (&*self.shared, Vec::new());
        for (group, rows) in self.locate(positions) {
            ids.extend(rows.map(|row| rows_by_record.at(group.place_of(*shuffle, row)).1));
        }
        ids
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
            let (piece, slot) = (&group.pieces[*number as usize], &group.slots[*number as usize]);
            let (record_id, row_id) = shared.rows_by_record.at(piece.places.start + u64::from(*row));
            let block = slot.get(scheduler)?;
            let chunk = *chunks[*number as usize].get_or_insert_with(|| block.add_chunk_to(records));
            block.push_records([(record_id - piece.record_ids.start) as usize], chunk, records);
            shared.rows.add_salts(&[row_id], records);
            records.add_row_ids([row_id]);
        }
        Ok(())
    }
}

impl RecordSource for LaneRows {
    fn gather(&self, rows: Range<u64>, records: &mut Records, scheduler: &Scheduler) -> Result<()> {
        let shared = &*self.shared;
        if shared.holding == Holding::Cache {
            return shared.rows.gather(self.row_ids(rows), &*shared.index, records, scheduler);
        }
        let found = self.locate(rows);
        let slots: Vec<_> =
            found.iter().flat_map(|(group, _)| &group.slots).filter(|slot| !slot.is_loaded()).collect();
        load_all(&slots, scheduler)?;
        records.are_scattered = true;
        if shared.holding == Holding::Batches {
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
        if self.shared.holding == Holding::Cache {
            return self.shared.index.fetch_ahead(&self.shared.rows.record_ids(&self.row_ids(rows)), fetched);
        }
        for slot in self.locate(rows).into_iter().flat_map(|(group, _)| &group.slots) {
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
