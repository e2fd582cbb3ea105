//! Random permutations that take no memory and have random access.
//!
//! Saved loader state depends on these orders, so they must never change.

use std::ops::Range;

use crate::random::hash;

const ROUNDS: usize = 3;
/// With a shuffle buffer, the rows in one buffer come from about this many groups of consecutive rows.
const GROUPS_IN_BUFFER: u64 = 64;

/// How one epoch is shuffled.
#[derive(Clone, Copy, Debug)]
pub struct Shuffle {
    /// The user's seed.
    pub seed: u64,
    /// The epoch.
    pub epoch: u64,
    /// The size of the shuffle buffer in records, if the user gave one.
    pub buffer: Option<u64>,
}

impl Shuffle {
    /// A seed for one of the epoch's permutations. Each `purpose` gives an independent one.
    pub(super) fn key(self, purpose: u64) -> u64 {
        hash(hash(hash(self.seed, 0), self.epoch), purpose)
    }

    /// Of `len` rows, the one at each of `positions`, which must be below `len`.
    pub fn permute(self, len: u64, positions: Range<u64>) -> Vec<u64> {
        let Some(buffer) = self.buffer else {
            return Permutation::new(len, self.key(0)).all_at(positions);
        };
        // Groups of consecutive rows are permuted, and then the rows within each buffer.
        let group_len = buffer.div_ceil(GROUPS_IN_BUFFER);
        let whole_groups = len / group_len;
        let groups = Permutation::new(whole_groups, self.key(0));
        let row_id = |position: u64| {
            let start = position - position % buffer;
            let place =
                start + Permutation::new(buffer.min(len - start), self.key(2 + start)).at(position - start);
            let group =
                if place / group_len < whole_groups { groups.at(place / group_len) } else { whole_groups };
            // The rotation moves the group boundaries in each epoch, and so changes which rows come last.
            (group * group_len + place % group_len + self.key(1) % len) % len
        };
        positions.map(row_id).collect()
    }
}

/// A permutation of `0..len`: a Feistel network, applied again to any result that is too large.
#[derive(Clone, Copy)]
pub(super) struct Permutation {
    len: u64,
    low_bits: u32,
    high_bits: u32,
    keys: [[u64; 2]; ROUNDS],
}

impl Permutation {
    pub fn new(len: u64, seed: u64) -> Self {
        // Narrower halves would give far from uniform permutations.
        let bits = (u64::BITS - len.saturating_sub(1).leading_zeros()).max(8);
        let keys = std::array::from_fn(|round| [0, 1].map(|half| hash(seed, 2 * round as u64 + half)));
        Self { len, low_bits: bits / 2, high_bits: bits - bits / 2, keys }
    }

    /// The value at `position`, which must be below `len`.
    #[inline]
    pub fn at(&self, position: u64) -> u64 {
        let mut value = self.through_network(position);
        while value >= self.len {
            value = self.through_network(value);
        }
        value
    }

    /// [`Self::at`] for many positions. It is faster because no branch depends on a result.
    pub fn all_at(&self, positions: Range<u64>) -> Vec<u64> {
        let mut values: Vec<u64> = positions.collect();
        let mut too_large: Vec<usize> = (0..values.len()).collect();
        while !too_large.is_empty() {
            let mut kept = 0;
            for turn in 0..too_large.len() {
                let place = too_large[turn];
                values[place] = self.through_network(values[place]);
                too_large[kept] = place;
                kept += usize::from(values[place] >= self.len);
            }
            too_large.truncate(kept);
        }
        values
    }

    #[inline(always)]
    fn through_network(&self, value: u64) -> u64 {
        let scramble = |half: u64, key: u64, bits: u32| {
            let product = (half ^ key).wrapping_mul(0xbf58_476d_1ce4_e5b9);
            (product ^ product >> 29).wrapping_mul(0x94d0_49bb_1331_11eb) >> (u64::BITS - bits)
        };
        let (mut high, mut low) = (value >> self.low_bits, value & ((1 << self.low_bits) - 1));
        for [first, second] in self.keys {
            high ^= scramble(low, first, self.high_bits);
            low ^= scramble(high, second, self.low_bits);
        }
        high << self.low_bits | low
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_is_permuted() {
        for len in (1..300).chain([1023, 1024, 1025, 70_001]) {
            let permutation = Permutation::new(len, len);
            let mut seen: Vec<u64> = (0..len).map(|position| permutation.at(position)).collect();
            assert_eq!(permutation.all_at(0..len), seen);
            seen.sort_unstable();
            assert!(seen.into_iter().eq(0..len));
        }
    }

    #[test]
    fn all_orders_of_four_are_about_as_likely() {
        let mut counts = std::collections::HashMap::<_, u32>::new();
        for seed in 0..24_000 {
            let permutation = Permutation::new(4, seed);
            *counts.entry([0, 1, 2, 3].map(|position| permutation.at(position))).or_default() += 1;
        }
        // Five standard deviations.
        assert!(counts.len() == 24 && counts.values().all(|count| count.abs_diff(1000) < 155), "{counts:?}");
    }
}
