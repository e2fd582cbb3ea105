//! The compression formats of TFRecord files.

use crc_fast::{CrcAlgorithm, Digest};
use zlib_rs::adler32::{adler32, adler32_combine};
use zlib_rs::crc32::crc32_combine;

use super::decompress::is_riegeli;
use super::foreign;
use crate::framing;

/// The compression of a whole file. Indexes store these numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    /// Not compressed.
    None = 0,
    /// One or more gzip members.
    Gzip = 1,
    /// One or more zlib streams.
    Zlib = 2,
    /// One or more zstd frames.
    Zstd = 3,
    /// Hadoop's Snappy codec, which is only read.
    Snappy = 4,
    /// ArrayRecord, whose chunks have their own compression. It is only read.
    ArrayRecord = 5,
}

impl Compression {
    /// Every format.
    pub const ALL: [Self; 6] =
        [Self::None, Self::Gzip, Self::Zlib, Self::Zstd, Self::Snappy, Self::ArrayRecord];

    /// Detects the compression from a file's first bytes.
    pub(crate) fn recognise(head: &[u8]) -> Self {
        match *head {
            // A record's length can look like any magic number, so test for a frame header first.
            _ if head.first_chunk().and_then(framing::recovered_len).is_some() => Self::None,
            _ if is_riegeli(head) => Self::ArrayRecord,
            [0x1f, 0x8b, ..] => Self::Gzip,
            [method, flags, ..] if method & 0x8f == 8 && u16::from_be_bytes([method, flags]) % 31 == 0 => {
                Self::Zlib
            }
            // pzstd starts with a skippable frame.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            _ if foreign::is_hadoop_snappy(head) => Self::Snappy,
            _ => Self::None,
        }
    }

    /// The name that the `compression` option uses.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Gzip => "gzip",
            Self::Zlib => "zlib",
            Self::Zstd => "zstd",
            Self::Snappy => "snappy",
            Self::ArrayRecord => "array_record",
        }
    }

    /// The checksum of no bytes. Like the next three methods, it is for gzip and zlib.
    pub(crate) fn first_checksum(self) -> u32 {
        u32::from(self == Self::Zlib)
    }

    /// `checksum`, continued over `bytes`.
    pub(crate) fn checksum(self, checksum: u32, bytes: &[u8]) -> u32 {
        if self == Self::Zlib {
            return adler32(checksum, bytes);
        }
        // Unlike zlib-rs, this library finds the widest carry-less multiplication at run time.
        let mut digest = Digest::new_with_init_state(CrcAlgorithm::Crc32IsoHdlc, (!checksum).into());
        digest.update(bytes);
        digest.finalize() as u32
    }

    pub(crate) fn join_checksums(self, first: u32, second: u32, second_len: u64) -> u32 {
        let combine = if self == Self::Zlib { adler32_combine } else { crc32_combine };
        combine(first, second, second_len)
    }

    /// What follows the last deflate block of a member of `len` inflated bytes.
    pub(crate) fn trailer(self, checksum: u32, len: u64) -> Vec<u8> {
        match self {
            Self::Zlib => checksum.to_be_bytes().into(),
            _ => [checksum.to_le_bytes(), (len as u32).to_le_bytes()].concat(),
        }
    }
}
