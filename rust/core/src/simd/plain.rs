//! The routines for any processor.

use super::{BadVarints, HIGH_BITS, join_septets};

#[inline(never)]
pub(super) fn crc32c(bytes: &[u8], upcoming: &[u8]) -> u32 {
    super::prefetch(&upcoming[..upcoming.len().min(bytes.len() + 64).min(8192)]);
    // `crc_fast` selects hardware instructions itself, also on Arm.
    crc_fast::crc32_iscsi(bytes)
}

pub(super) fn decode_varints(mut packed: &[u8], out: &mut [i64]) -> Result<usize, BadVarints> {
    let mut count = 0;
    while !packed.is_empty() {
        // With fewer than eight bytes left, `HIGH_BITS` selects the `bytewise` case below.
        let word = packed.first_chunk().map_or(HIGH_BITS, |bytes| u64::from_le_bytes(*bytes));
        let ends = !word & HIGH_BITS;
        if ends == HIGH_BITS {
            let eight = out.get_mut(count..count + 8).ok_or(BadVarints)?;
            eight.copy_from_slice(&word.to_le_bytes().map(i64::from));
            (count, packed) = (count + 8, &packed[8..]);
            continue;
        }
        let (value, width) = match ends {
            0 => bytewise(packed)?,
            _ => (join_septets(word & (ends ^ (ends - 1))), ends.trailing_zeros() as usize / 8 + 1),
        };
        *out.get_mut(count).ok_or(BadVarints)? = value as i64;
        (count, packed) = (count + 1, &packed[width..]);
    }
    Ok(count)
}

fn bytewise(packed: &[u8]) -> Result<(u64, usize), BadVarints> {
    let mut value = 0;
    for (index, byte) in packed.iter().take(10).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * index);
        if *byte < 0x80 {
            return Ok((value, index + 1));
        }
    }
    Err(BadVarints)
}

/// The high bits of `window`.
#[inline(always)]
pub(super) fn continuation_bits(window: &[u8; 64]) -> u64 {
    let bits_of =
        |word: &[u8; 8]| (u64::from_le_bytes(*word) & HIGH_BITS).wrapping_mul(0x0002_0408_1020_4081) >> 56;
    window.as_chunks().0.iter().rev().fold(0, |bits, word| bits << 8 | bits_of(word))
}

/// See [`super::Simd::count_varints_before`].
#[inline(always)]
pub(super) fn count_varints_before(
    packed: &[u8],
    ends: &[u32],
    counts: &mut [u32],
    continuation_bits: impl Fn(&[u8; 64]) -> u64,
) -> usize {
    let (mut start, mut total) = (0, 0);
    for (list, (end, count)) in ends.iter().zip(counts).enumerate() {
        let end = *end as usize;
        while end - start > 64 {
            let Some(window) = packed[start..].first_chunk() else { return list };
            (start, total) = (start + 64, total + continuation_bits(window).count_zeros());
        }
        let Some(window) = packed[start..].first_chunk() else { return list };
        let owned = !u64::MAX.unbounded_shl((end - start) as u32);
        let continued = continuation_bits(window) & owned;
        // The last byte must end a varint.
        if continued > owned >> 1 {
            return list;
        }
        (start, total) = (end, total + (continued ^ owned).count_ones());
        *count = total;
    }
    ends.len()
}

/// How many varints `packed` holds, or `None` if it would not decode.
pub(crate) fn count_varints(packed: &[u8]) -> Option<usize> {
    let (words, tail) = packed.as_chunks::<8>();
    let (mut count, mut unfinished, mut longest) = (0, 0, 0);
    for word in words {
        let ends = !u64::from_le_bytes(*word) & HIGH_BITS;
        longest = longest.max(unfinished + ends.trailing_zeros() as usize / 8);
        unfinished = if ends == 0 { unfinished + 8 } else { ends.leading_zeros() as usize / 8 };
        count += ((ends >> 7).wrapping_mul(0x0101_0101_0101_0101) >> 56) as usize;
    }
    for byte in tail {
        unfinished = if *byte < 0x80 { 0 } else { unfinished + 1 };
        longest = longest.max(unfinished);
        count += usize::from(*byte < 0x80);
    }
    (unfinished == 0 && longest < 10).then_some(count)
}

pub(super) fn encode_varints(integers: &[i64], room: &mut [u8]) -> usize {
    integers.chunks(8).fold(0, |used, group| match <[i64; 8]>::try_from(group) {
        Ok(group) if (0..0x80).contains(&group.iter().fold(0, |all, value| all | value)) => {
            room[used..used + 8].copy_from_slice(&group.map(|value| value as u8));
            used + 8
        }
        _ => group
            .iter()
            .fold(used, |used, value| used + put_varint(*value as u64, &mut room[used..used + 10])),
    })
}

/// Writes `value` at the start of the ten bytes of `room`, without branching on its length.
#[inline(always)]
pub(crate) fn put_varint(value: u64, room: &mut [u8]) -> usize {
    let len = varint_len(value);
    let quads = (value & 0x0fff_ffff) | (value >> 28 & 0x0fff_ffff) << 32;
    let pairs = (quads & 0x0000_3fff_0000_3fff) | (quads & 0x0fff_c000_0fff_c000) << 2;
    let septets = (pairs & 0x007f_007f_007f_007f) | (pairs & 0x3f80_3f80_3f80_3f80) << 1;
    let continued = HIGH_BITS.unbounded_shr(8 * 9_u32.saturating_sub(len as u32));
    room[..8].copy_from_slice(&(septets | continued).to_le_bytes());
    // Bit 63 is both the tenth byte's value and the ninth's continuation bit.
    room[8..].copy_from_slice(&[(value >> 56) as u8, 1]);
    len
}

#[inline(always)]
pub(crate) fn varint_len(value: u64) -> usize {
    ((value | 1).ilog2() as usize * 9 + 73) / 64
}
