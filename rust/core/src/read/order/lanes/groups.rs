//! Deals the blocks to the lanes, and permutes a lane's rows a group of blocks at a time.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use crate::random::hash;
use crate::read::blocks::{BlockId, Slot};
use crate::read::order::permutation::{Permutation, Shuffle};

/// A group ends when its blocks have this many MiB. The first groups are shorter, so that the lanes do not all
/// load their next group at once.
const GROUP_MIB: u64 = 3;
pub(super) const MAX_BLOCKS_IN_GROUP: usize = 64;

/// The rows of a block that belong to one lane.
#[derive(Clone)]
pub(in crate::read::order) struct Piece {
    pub block: BlockId,
    pub bytes: u64,
    /// The records of `block`, and of any later blocks that belong with it.
    pub record_ids: Range<u64>,
    /// The places of all the block's rows in [`RowsByRecord`].
    pub places: Range<u64>,
    /// Which of those rows. If it is not all, they are counted in a random order.
    pub part: Range<u64>,
}

/// The pieces that a lane permutes together.
pub(in crate::read::order) struct Group {
    /// Its rows, counted within the lane.
    pub rows: Range<u64>,
    pub key: u64,
    pub pieces: Vec<Piece>,
    /// The block of each piece, unless the cache holds those.
    pub slots: Vec<Arc<Slot>>,
    /// The piece of each row, and the row's place among those of its block.
    pub order: OnceLock<Vec<(u32, u32)>>,
}

impl Group {
    pub fn order(&self, shuffle: Shuffle) -> &[(u32, u32)] {
        self.order.get_or_init(|| {
            let mut rows = Vec::new();
            for (number, Piece { places, part, .. }) in (0..).zip(&self.pieces) {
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

    /// The place, among all the rows by record, of the group's row number `row`.
    pub fn place_of(&self, shuffle: Shuffle, row: usize) -> u64 {
        let (piece, place) = self.order(shuffle)[row];
        self.pieces[piece as usize].places.start + u64::from(place)
    }
}

#[derive(Clone)]
pub(in crate::read::order) struct Lane {
    pub number: u64,
    pub ungrouped: VecDeque<Piece>,
    pub grouped_rows: u64,
    /// The groups of the latest run.
    pub groups: Vec<Arc<Group>>,
}

impl Lane {
    /// The groups that have `rows` of the lane. Later calls must not ask for earlier rows.
    pub fn groups_of(
        &mut self,
        rows: Range<u64>,
        shuffle: Shuffle,
        slots_of: impl Fn(&Piece) -> Vec<Arc<Slot>>,
    ) -> Vec<Arc<Group>> {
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
                self.groups.push(Arc::new(Group {
                    rows: first..self.grouped_rows,
                    key: hash(shuffle.key(2 + self.number), first),
                    slots: pieces.iter().flat_map(&slots_of).collect(),
                    pieces,
                    order: OnceLock::new(),
                }));
            }
        }
        self.groups.clone()
    }
}

/// Permutes the blocks, and gives each lane its number of their rows.
pub(in crate::read::order) fn cut_into_lanes(
    blocks: &[Piece],
    lane_rows: impl Iterator<Item = u64>,
    shuffle: Shuffle,
) -> Vec<Lane> {
    let permuted = Permutation::new(blocks.len() as u64, shuffle.key(0)).all_at(0..blocks.len() as u64);
    let mut pieces = permuted.into_iter().map(|place| blocks[place as usize].clone()).peekable();
    let lane = |(number, mut wanted): (u64, u64)| {
        let mut ungrouped = VecDeque::new();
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
    (0..).zip(lane_rows).map(lane).collect()
}
