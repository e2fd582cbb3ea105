//! A fast path for Features that hold one number. Most features of most files do.
//!
//! Each function takes twelve bytes from the start of a Feature, and the Feature's length, which may be less.

use bytemuck::pod_read_unaligned;

use super::wire::{FIELD_2, FIELD_3, short_prefix};
use crate::simd::HIGH_BITS;

/// The bits of a scalar float.
#[inline(always)]
pub(super) fn float(feature: &[u8; 12], len: u32) -> Option<u32> {
    let [prefix, bits, _] = bytemuck::cast::<_, [u32; 3]>(*feature);
    (len == 8 && prefix == short_prefix(FIELD_2, 8)).then_some(bits)
}

/// The bit pattern of a Feature of a given length that holds one varint.
#[derive(Clone, Copy)]
struct VarintPattern {
    prefix: u32,
    /// A mask of the high bit of each of the varint's bytes.
    high_bits: u64,
    /// The high bits that must be set: all except the last.
    continued: u64,
    /// A mask of the low seven bits (the septet) of each of the varint's bytes.
    septets: u64,
}

/// Indexed by Feature length. If the varint would be empty or longer than eight bytes, nothing matches.
static VARINT_PATTERNS: [VarintPattern; 13] = {
    let mut patterns = [VarintPattern { prefix: 0, high_bits: 0, continued: 1, septets: 0 }; 13];
    let mut len = 5;
    while len < patterns.len() {
        let varint_bytes = u64::MAX >> (8 * (12 - len));
        let (high_bits, septets) = (varint_bytes & HIGH_BITS, varint_bytes & !HIGH_BITS);
        patterns[len] = VarintPattern {
            prefix: short_prefix(FIELD_3, len as u32),
            high_bits,
            continued: high_bits >> 8,
            septets,
        };
        len += 1;
    }
    patterns
};

/// The varint bytes of a scalar integer below 2^56, without their high bits. A SIMD loop joins them later.
#[inline(always)]
pub(super) fn septets(feature: &[u8; 12], len: u32) -> Option<u64> {
    let pattern = VARINT_PATTERNS.get(len as usize)?;
    let (prefix, word): (u32, u64) = (pod_read_unaligned(&feature[..4]), pod_read_unaligned(&feature[4..]));
    (prefix == pattern.prefix && word & pattern.high_bits == pattern.continued)
        .then_some(word & pattern.septets)
}
