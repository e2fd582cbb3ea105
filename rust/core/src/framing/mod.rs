//! The frame around each record: `u64 length, u32 checksum, payload, u32 checksum`. No I/O happens here.

mod walk;

pub(crate) use walk::{Stop, find_header, walk};

/// Bytes before a payload.
pub const HEADER_LEN: usize = 12;
/// Bytes after a payload.
pub const FOOTER_LEN: usize = 4;
/// Bytes that a frame adds to its payload.
pub const OVERHEAD: usize = HEADER_LEN + FOOTER_LEN;
/// The longest payload, one byte short of 2 GiB. Protobuf has the same limit.
pub const MAX_PAYLOAD: usize = i32::MAX as usize;

/// The masked CRC-32C that frames store.
#[inline]
pub fn checksum(bytes: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(bytes).rotate_right(15).wrapping_add(0xa282_ead8)
}

/// The length that a header declares, whether or not it can be trusted.
#[inline]
pub(crate) fn declared_len(header: &[u8; HEADER_LEN]) -> u64 {
    bytemuck::pod_read_unaligned(&header[..8])
}

/// Whether a header's length matches its checksum.
#[inline]
pub(crate) fn is_sound(header: &[u8; HEADER_LEN]) -> bool {
    checksum(&header[..8]).to_le_bytes() == header[8..]
}

/// Fills in the header and footer of `frame`, whose payload is in place between them.
pub fn seal(frame: &mut [u8]) {
    let (header, rest) = frame.split_at_mut(HEADER_LEN);
    let (payload, footer) = rest.split_at_mut(rest.len() - FOOTER_LEN);
    let length = (payload.len() as u64).to_le_bytes();
    header[..8].copy_from_slice(&length);
    header[8..].copy_from_slice(&checksum(&length).to_le_bytes());
    footer.copy_from_slice(&checksum(payload).to_le_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bitwise_crc(bytes: &[u8]) -> u32 {
        let step = |crc: u32, _| crc >> 1 ^ ((crc & 1) * 0x82f6_3b78);
        !bytes.iter().fold(!0, |crc, byte| (0..8).fold(crc ^ u32::from(*byte), step))
    }

    #[test]
    fn hardware_checksum_equals_the_definition_at_every_length_and_alignment() {
        assert_eq!(bitwise_crc(b"123456789"), 0xe306_9283);
        let mut rng = fastrand::Rng::with_seed(2);
        let noise: Vec<u8> = (0..70_000).map(|_| rng.u8(..)).collect();
        for len in (0..2_200).chain([4_095, 4_096, 65_537]) {
            let bytes = &noise[rng.usize(..64)..][..len];
            assert_eq!(
                checksum(bytes),
                bitwise_crc(bytes).rotate_right(15).wrapping_add(0xa282_ead8),
                "{len}"
            );
        }
    }
}
