//! Features that hold one number, which most features of most files do.
//!
//! Each function takes the first twelve bytes at a Feature and its length, which may be less.

use bytemuck::pod_read_unaligned;

use super::wire::{FIELD_2, FIELD_3, short_prefix};
use crate::simd::HIGH_BITS;

/// The bits of a scalar float.
#[inline(always)]
pub(super) fn float(feature: &[u8; 12], len: u32) -> Option<u32> {
    let [prefix, bits, _] = bytemuck::cast::<_, [u32; 3]>(*feature);
    (len == 8 && prefix == short_prefix(FIELD_2, 8)).then_some(bits)
}

/// What a Feature of some length looks like if it holds one varint.
#[derive(Clone, Copy)]
struct Form {
    prefix: u32,
    /// The high bit of each of the varint's bytes, and those of them that are set.
    high_bits: u64,
    continued: u64,
    /// The other bits of its bytes.
    septets: u64,
}

/// By length. A varint of more than eight bytes, or of none, gets a form that nothing matches.
static FORMS: [Form; 13] = {
    let mut forms = [Form { prefix: 0, high_bits: 0, continued: 1, septets: 0 }; 13];
    let mut len = 5;
    while len < forms.len() {
        let own_bytes = u64::MAX >> (8 * (12 - len));
        let (high_bits, septets) = (own_bytes & HIGH_BITS, own_bytes & !HIGH_BITS);
        forms[len] =
            Form { prefix: short_prefix(FIELD_3, len as u32), high_bits, continued: high_bits >> 8, septets };
        len += 1;
    }
    forms
};

/// The bytes of a scalar integer below 2^56, without their high bits. Joining them is left to a vector loop.
#[inline(always)]
pub(super) fn septets(feature: &[u8; 12], len: u32) -> Option<u64> {
    let form = FORMS.get(len as usize)?;
    let (prefix, word): (u32, u64) = (pod_read_unaligned(&feature[..4]), pod_read_unaligned(&feature[4..]));
    (prefix == form.prefix && word & form.high_bits == form.continued).then_some(word & form.septets)
}
