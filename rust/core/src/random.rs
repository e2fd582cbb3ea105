//! Randomness that is the same on every machine. Saved loader state depends on it, so it must never change.

/// A hash of `seed` and `salt` (the finaliser of SplitMix64).
pub(crate) fn hash(seed: u64, salt: u64) -> u64 {
    let state = seed.wrapping_add(salt.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let state = (state ^ state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let state = (state ^ state >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    state ^ state >> 31
}

/// The seed of an epoch's random crops and flips: see [`crate::records::Records::seed`].
pub fn decoding_seed(seed: u64, epoch: u64) -> u64 {
    hash(hash(seed, 1), epoch)
}

/// A seed for the user's own augmentation of one row. It is independent of the row's crops and flips.
pub fn row_seed(seed: u64, epoch: u64, row_id: i64) -> u64 {
    hash(hash(hash(seed, 2), epoch), row_id as u64)
}

/// The salts of a selection's rows, which make the random crops of a repeated row independent.
///
/// The selection takes `row_ids` from rows whose salts are `parent_salts`, or 0 past the end of that slice.
/// The first occurrence of a row keeps its salt, and each later one gets a new salt.
pub fn salts_of_selection(row_ids: &[u64], parent_salts: &[u64]) -> Vec<u64> {
    let mut occurrences = foldhash::HashMap::<u64, u64>::default();
    let salt_of = |row_id: &u64| {
        let parent = parent_salts.get(*row_id as usize).copied().unwrap_or(0);
        match *occurrences.entry(*row_id).and_modify(|earlier| *earlier += 1).or_default() {
            0 => parent,
            earlier => hash(parent, earlier),
        }
    };
    row_ids.iter().map(salt_of).collect()
}
