//! The arithmetic of lanes: which lane a position is in, and how many rows each lane has.

use std::ops::Range;

use crate::read::Sharding;

/// Which places of the global batches belong to which lane.
#[derive(Clone, Copy)]
pub(in crate::read::order) struct Layout {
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

    /// How many rows `lane` has before `position`.
    pub fn rows_before(self, lane: u64, position: u64) -> u64 {
        let position = position.min(self.rows);
        let (batch, place) = (position / self.global_batch_size, position % self.global_batch_size);
        let len = self.global_batch_size.min(self.rows - (position - place));
        self.rows_in(lane, batch)
            + place.saturating_sub(self.first_place(lane, len)).min(self.width(lane, len))
    }

    /// The position of the lane's row number `row`.
    pub fn position_of(self, lane: u64, row: u64) -> u64 {
        let width = self.width(lane, self.global_batch_size);
        let batch = (row / width).min(self.rows / self.global_batch_size);
        let start = batch * self.global_batch_size;
        start + self.first_place(lane, self.global_batch_size.min(self.rows - start)) + row - batch * width
    }

    /// The most lanes that one rank has places in.
    pub fn lanes_of_a_rank(self, sharding: Sharding) -> usize {
        (self.lanes / sharding.world_size + 2).min(self.lanes) as usize
    }

    /// If the lanes take turns in proportion to their widths, which turn is the lane's number `own`.
    ///
    /// In each global batch's worth of turns, all lanes go round together, and then the wider ones go once more.
    pub fn turn_of(self, lane: u64, own: u64) -> u64 {
        let (width, rounds) = (self.width(lane, self.global_batch_size), self.global_batch_size / self.lanes);
        let within =
            if own % width < rounds { own % width * self.lanes + lane } else { self.extra_turn(lane) };
        (own / width).wrapping_mul(self.global_batch_size).wrapping_add(within)
    }

    /// How many of the first `turns` are the lane's.
    pub fn turns_before(self, lane: u64, turns: u64) -> u64 {
        let (width, rounds) = (self.width(lane, self.global_batch_size), self.global_batch_size / self.lanes);
        let within = turns % self.global_batch_size;
        let in_rounds = within.saturating_sub(lane).div_ceil(self.lanes).min(rounds);
        turns / self.global_batch_size * width
            + in_rounds
            + u64::from(width > rounds && within > self.extra_turn(lane))
    }

    fn extra_turn(self, lane: u64) -> u64 {
        let rounds = self.global_batch_size / self.lanes;
        rounds * (self.lanes - lane) + self.first_place(lane, self.global_batch_size)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn positions_and_turns_belong_to_one_lane_each() {
        for (rows, global_batch_size, lanes) in
            [(100, 12, 5), (96, 48, 32), (7, 64, 32), (50, 1, 1), (83, 7, 7)]
        {
            let layout = Layout { rows, global_batch_size, lanes };
            for position in 0..rows {
                let (lane, own) = layout.locate(position);
                assert_eq!(layout.position_of(lane as u64, own.start), position);
                assert_eq!(layout.rows_before(lane as u64, position), own.start);
                assert_eq!((0..lanes).map(|lane| layout.rows_before(lane, position)).sum::<u64>(), position);
                assert_eq!((0..lanes).map(|lane| layout.turns_before(lane, position)).sum::<u64>(), position);
                let (lane, own) = (position % lanes, position / lanes);
                let turn = layout.turn_of(lane, own);
                assert_eq!([turn, turn + 1].map(|turns| layout.turns_before(lane, turns)), [own, own + 1]);
            }
        }
    }
}
