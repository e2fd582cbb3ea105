//! Randomness that is the same on every machine. Saved loader state depends on it, so it must never change.

/// A hash of `seed` and `salt` (the finaliser of SplitMix64).
pub(crate) fn hash(seed: u64, salt: u64) -> u64 {
    let state = seed.wrapping_add(salt.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let state = (state ^ state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let state = (state ^ state >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    state ^ state >> 31
}
