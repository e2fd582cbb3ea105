//! The compression formats of TFRecord files.

use crate::framing;

/// The compression of a whole file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    /// Not compressed.
    None,
    /// One or more gzip members.
    Gzip,
    /// One or more zlib streams.
    Zlib,
}

impl Compression {
    /// Detects the compression from a file's first bytes.
    pub(crate) fn recognise(head: &[u8]) -> Self {
        match *head {
            // A record's length can look like either magic number, so test for a frame header first.
            _ if head.first_chunk().and_then(framing::recovered_len).is_some() => Self::None,
            [0x1f, 0x8b, ..] => Self::Gzip,
            [method, flags, ..] if method & 0x8f == 8 && u16::from_be_bytes([method, flags]) % 31 == 0 => {
                Self::Zlib
            }
            _ => Self::None,
        }
    }

    /// The name that the `compression` option uses.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Gzip => "gzip",
            Self::Zlib => "zlib",
        }
    }
}
