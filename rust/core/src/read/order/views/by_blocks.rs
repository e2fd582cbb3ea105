//! Deals the rows of one view to the lanes, by the blocks that they belong to.

use std::ops::Range;
use std::sync::Arc;

use crate::read::Sharding;
use crate::read::order::lanes::{CACHE_BYTES_PER_LANE, Group, Lane, Layout, Piece, cut_into_lanes};
use crate::read::order::permutation::Shuffle;
use crate::read::view::{Locality, View};
use crate::{Error, Result};

/// If rows span records, the last ones of a block need the next block too. Consecutive blocks of this many bytes
/// then stay together, so that few blocks are loaded twice.
const MIN_SPANNING_BYTES: u64 = 3 << 20;

pub(super) struct ByBlocks {
    view: Arc<dyn View>,
    shuffle: Shuffle,
    locality: Locality,
    /// Whether groups keep their blocks loaded. If not, the index's cache does.
    holds_blocks: bool,
    /// It is made on the first thread that reads.
    by_block: Option<ByBlock>,
    /// The unread lanes of the latest epochs.
    dealt: Vec<(u64, Vec<Lane>)>,
    /// Each lane that has been used, with its epoch and its latest group.
    current: Vec<Option<(u64, Lane, Arc<Group>)>>,
}

/// The rows, sorted by their first records. A piece's places count these.
struct ByBlock {
    pieces: Vec<Piece>,
    /// The row at each place, unless that is the place itself.
    row_ids: Option<Vec<u64>>,
}

impl ByBlocks {
    pub fn new(view: Arc<dyn View>, shuffle: Shuffle, layout: Layout, sharding: Sharding) -> Result<Self> {
        let index = view.records().index.as_blocks().ok_or_else(|| Error::usage("the view has no blocks"))?;
        index.check_seekable()?;
        let locality = view.locality();
        let holds_blocks = locality.share >= 1.0 / 8.0 && (locality.is_in_order || !locality.spans_records);
        if !holds_blocks {
            index.set_cache_bytes(layout.lanes_of_a_rank(sharding) * CACHE_BYTES_PER_LANE);
        }
        let current = (0..layout.lanes).map(|_| None).collect();
        Ok(Self { view, shuffle, locality, holds_blocks, by_block: None, dealt: Vec::new(), current })
    }

    fn sort_by_block(&self) -> ByBlock {
        let (view, rows) = (&*self.view, self.view.rows());
        let row_ids = (!self.locality.is_in_order).then(|| {
            let mut ids: Vec<u64> = (0..rows).collect();
            ids.sort_by_cached_key(|id| view.first_record(*id));
            ids
        });
        let first_record =
            |place: u64| view.first_record(row_ids.as_ref().map_or(place, |ids| ids[place as usize]));
        let mut pieces: Vec<Piece> = Vec::new();
        for (block, first_record_id, entry) in
            view.records().index.as_blocks().iter().flat_map(|index| index.blocks())
        {
            let (start, end_record_id) =
                (pieces.last().map_or(0, |last| last.places.end), first_record_id + entry.records);
            let end = partition_point(start..rows, |place| first_record(place) < end_record_id);
            // A block that no row starts in is still needed by the rows of the block before it.
            let joins = |last: &&mut Piece| {
                self.locality.spans_records && (last.bytes < MIN_SPANNING_BYTES || start == end)
            };
            match pieces.last_mut().filter(joins) {
                Some(last) => {
                    (last.places.end, last.record_ids.end, last.bytes) =
                        (end, end_record_id, last.bytes + entry.len());
                    last.part.end = end - last.places.start;
                }
                None if start < end => pieces.push(Piece {
                    block,
                    bytes: entry.len(),
                    record_ids: first_record_id..end_record_id,
                    places: start..end,
                    part: 0..end - start,
                }),
                None => {}
            }
        }
        ByBlock { pieces, row_ids }
    }

    /// The id of the row at `place` of the lane's part of `epoch`. `part_len` gives the length of each lane's part.
    pub fn row_at(
        &mut self,
        epoch: u64,
        lane: u64,
        place: u64,
        part_len: impl Fn(u64) -> u64,
    ) -> (u64, Option<Arc<Group>>) {
        let shuffle = Shuffle { epoch, ..self.shuffle };
        let by_block = self.by_block.take().unwrap_or_else(|| self.sort_by_block());
        let (ByBlock { pieces, row_ids }, lanes) =
            (&*self.by_block.insert(by_block), self.current.len() as u64);
        let current = &mut self.current[lane as usize];
        current.take_if(|(known, _, group)| *known != epoch || place < group.rows.start);
        if current.as_ref().is_none_or(|(.., group)| place >= group.rows.end) {
            let mut state = current.take().map(|(_, state, _)| state).unwrap_or_else(|| {
                if !self.dealt.iter().any(|(known, _)| *known == epoch) {
                    self.dealt.truncate(1);
                    self.dealt.insert(0, (epoch, cut_into_lanes(pieces, (0..lanes).map(&part_len), shuffle)));
                }
                self.dealt.iter().find(|(known, _)| *known == epoch).expect("it was dealt").1[lane as usize]
                    .clone()
            });
            let index = self.view.records().index.as_blocks().filter(|_| self.holds_blocks);
            let slots_of = |piece: &Piece| {
                let record_ids =
                    piece.record_ids.start..piece.record_ids.end + u64::from(self.locality.spans_records);
                index.map(|index| index.slots_of(record_ids)).unwrap_or_default()
            };
            let group = state.groups_of(place..place + 1, shuffle, slots_of).remove(0);
            *current = Some((epoch, state, group));
        }
        let (.., group) = current.as_ref().expect("the lane has a group");
        let place = group.place_of(shuffle, (place - group.rows.start) as usize);
        (
            row_ids.as_ref().map_or(place, |ids| ids[place as usize]),
            self.holds_blocks.then(|| Arc::clone(group)),
        )
    }
}

/// The first of `numbers` for which `is_before` is false. It must be false for all later ones too.
fn partition_point(mut numbers: Range<u64>, is_before: impl Fn(u64) -> bool) -> u64 {
    while !numbers.is_empty() {
        let middle = numbers.start.midpoint(numbers.end);
        numbers = if is_before(middle) { middle + 1..numbers.end } else { numbers.start..middle };
    }
    numbers.start
}
