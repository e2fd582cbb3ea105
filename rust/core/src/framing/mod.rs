//! The frame around each record: `u64 length, u32 checksum, payload, u32 checksum`. No I/O happens here.

mod frames;
mod recover;
mod walk;

pub use frames::Frames;
pub(crate) use frames::check_payload_len;
pub(crate) use recover::{recovered_len, suggested_lens};
pub(crate) use walk::{Check, Stop, Walk, find_header, walk};

use crate::simd::Simd;

/// The number of bytes before a payload.
pub const HEADER_LEN: usize = 12;
/// The number of bytes after a payload.
pub const FOOTER_LEN: usize = 4;
/// The number of bytes that a frame adds to its payload.
pub const OVERHEAD: usize = HEADER_LEN + FOOTER_LEN;
/// The longest payload, one byte short of 2 GiB. Protobuf has the same limit.
pub const MAX_PAYLOAD: usize = i32::MAX as usize;

/// Frames store their CRC-32Cs in this form.
#[inline]
fn masked(crc: u32) -> [u8; 4] {
    crc.rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

/// Whether the payload `bytes[..len]` matches the checksum after it. `upcoming` is prefetched.
#[inline(always)]
pub(crate) fn payload_is_valid(bytes: &[u8], len: usize, upcoming: &[u8]) -> bool {
    masked(Simd::best().crc32c(&bytes[..len], upcoming)) == bytes[len..len + FOOTER_LEN]
}

/// The footer that `payload` should have.
pub(crate) fn footer_of(payload: &[u8]) -> [u8; FOOTER_LEN] {
    masked(Simd::best().crc32c(payload, &[]))
}

/// The length that a header declares, without verifying its checksum.
#[inline]
pub(crate) fn declared_len(header: &[u8; HEADER_LEN]) -> u64 {
    bytemuck::pod_read_unaligned(&header[..8])
}

/// Whether a header's length matches its checksum.
#[inline(always)]
pub(crate) fn header_is_valid(header: &[u8; HEADER_LEN]) -> bool {
    masked(Simd::best().crc32c_of_word(declared_len(header))) == header[8..]
}

/// The payload must already be in `frame`, between the header and the footer.
fn write_header_and_footer(frame: &mut [u8]) {
    let (header, rest) = frame.split_at_mut(HEADER_LEN);
    let (payload, footer) = rest.split_at_mut(rest.len() - FOOTER_LEN);
    let length = (payload.len() as u64).to_le_bytes();
    header[..8].copy_from_slice(&length);
    header[8..].copy_from_slice(&masked(Simd::best().crc32c_of_word(payload.len() as u64)));
    footer.copy_from_slice(&footer_of(payload));
}
