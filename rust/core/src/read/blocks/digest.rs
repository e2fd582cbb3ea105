//! A block's digest: a hash of the length and the stored checksum of each of its frames, in order.
//!
//! Each step can be undone. So if one frame's checksum is lost, the others can still be checked.

use crate::framing::FOOTER_LEN;

const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
const INVERSE: u64 = 0xf1de_83e1_9937_733d;
const _: () = assert!(MULTIPLIER.wrapping_mul(INVERSE) == 1);

/// What a frame adds to the digest.
#[inline]
pub(super) fn word(frame_len: usize, footer: &[u8]) -> u64 {
    (frame_len as u64) << 32 | u64::from(bytemuck::pod_read_unaligned::<u32>(footer))
}

#[inline]
fn add(digest: u64, word: u64) -> u64 {
    (digest.rotate_left(23) ^ word).wrapping_mul(MULTIPLIER)
}

/// The digest of the frames of `bytes` that start and end at `bounds`, continuing from `digest`.
pub(super) fn digest_of(digest: u64, bytes: &[u8], bounds: &[usize]) -> u64 {
    let words =
        bounds.windows(2).map(|frame| word(frame[1] - frame[0], &bytes[frame[1] - FOOTER_LEN..frame[1]]));
    words.fold(digest, add)
}

/// Whether `words` give `digest`, with any checksum in one of the places `doubtful`, which rise.
pub(super) fn matches_but_for_one(digest: u64, words: &[u64], doubtful: &[usize]) -> bool {
    let mut before = vec![0];
    for word in words {
        before.push(add(before[before.len() - 1], *word));
    }
    let mut after = digest;
    for (place, word) in words.iter().enumerate().rev() {
        let mixed = after.wrapping_mul(INVERSE);
        if doubtful.binary_search(&place).is_ok()
            && (mixed ^ before[place].rotate_left(23)) >> 32 == word >> 32
        {
            return true;
        }
        after = (mixed ^ word).rotate_right(23);
    }
    false
}
