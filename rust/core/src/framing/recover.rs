//! Recovers the payload length from a corrupt header.

use super::{HEADER_LEN, MAX_PAYLOAD, declared_len, masked};
use crate::simd::Simd;

/// Two candidates for the payload length: the declared length, and the only length that matches the stored
/// checksum.
pub(crate) fn suggested_lens(header: &[u8; HEADER_LEN]) -> [u64; 2] {
    const POLYNOMIAL: u32 = 0x82f6_3b78;
    let stored: u32 = bytemuck::pod_read_unaligned(&header[8..]);
    let crc = stored.wrapping_sub(0xa282_ead8).rotate_left(15);
    // A length's upper four bytes are zero, so running the checksum backwards gives the lower four.
    let unshift = |state: u32, _| if state >> 31 == 1 { (state ^ POLYNOMIAL) << 1 | 1 } else { state << 1 };
    [declared_len(header), (!(0..64).fold(!crc, unshift)).into()]
}

/// The payload length, if at most one header byte is wrong. Random bytes pass about once in 2^50 tries.
pub(crate) fn recovered_len(header: &[u8; HEADER_LEN]) -> Option<u64> {
    suggested_lens(header).into_iter().filter(|len| *len <= MAX_PAYLOAD as u64).find(|len| {
        let valid = len.to_le_bytes().into_iter().chain(masked(Simd::best().crc32c_of_word(*len)));
        valid.zip(header).filter(|(right, found)| right != *found).count() <= 1
    })
}
