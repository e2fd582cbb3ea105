//! One compressed file, made of segments that are compressed independently.
//!
//! In gzip and zlib, each segment ends on a byte boundary with a deflate block that is not final, so segments can
//! be joined into one stream. Separate gzip members would be easier, but TensorFlow can silently drop some of
//! them. In zstd, each segment is a zstd frame.

use flate2::{Compress, FlushCompress};

use crate::memory::Buffer;
use crate::source::Compression;
use crate::{Error, Result};

/// An empty final deflate block.
const LAST_BLOCK: [u8; 2] = [0x03, 0x00];
/// An empty zstd frame. With it, a file of no records is valid zstd, and a file of one segment has the two zstd
/// frames that a reader of blocks asks for.
const LAST_ZSTD_FRAME: [u8; 9] = [0x28, 0xb5, 0x2f, 0xfd, 0x20, 0, 1, 0, 0];

/// How files are compressed.
#[derive(Clone, Copy)]
pub struct Codec {
    pub(super) compression: Compression,
    level: i32,
}

impl Codec {
    /// Without a `level`, it is the library's default.
    pub fn new(compression: Compression, level: Option<i32>) -> Result<Self> {
        let (levels, default) = match compression {
            Compression::None => (0..=0, 0),
            Compression::Gzip | Compression::Zlib => (0..=9, 6),
            Compression::Zstd => (zstd::compression_level_range(), zstd::DEFAULT_COMPRESSION_LEVEL),
            Compression::Snappy | Compression::ArrayRecord => {
                return Err(Error::usage(format!("{} cannot be written", compression.name())));
            }
        };
        match level.unwrap_or(default) {
            level if levels.contains(&level) => Ok(Self { compression, level }),
            level => Err(Error::usage(format!("{} has no level {level}", compression.name()))),
        }
    }

    pub(super) fn compress(self, plain: &[u8]) -> Result<Segment> {
        // Neither format makes its input more than an eighth larger.
        let room = plain.len() + plain.len() / 4 + 1024;
        let (mut stored, mut checksum) = (Buffer::with_capacity(room)?, 0);
        let len = if self.compression == Compression::Zstd {
            let mut compressor = zstd::bulk::Compressor::new(self.level)?;
            compressor.include_checksum(true)?;
            compressor.compress_to_buffer(plain, stored.spare::<u8>(room)?)?
        } else {
            checksum = self.compression.checksum(self.compression.first_checksum(), plain);
            self.deflate(plain, stored.spare(room)?)?
        };
        stored.advance::<u8>(len);
        Ok(Segment { stored, len: plain.len() as u64, checksum })
    }

    fn deflate(self, plain: &[u8], room: &mut [u8]) -> Result<usize> {
        let mut deflater = Compress::new(flate2::Compression::new(self.level as u32), false);
        let status = deflater.compress(plain, room, FlushCompress::Sync);
        let (read, written) = (deflater.total_in() as usize, deflater.total_out() as usize);
        if status.is_err() || read != plain.len() || written == room.len() {
            return Err(Error::other("internal error (compression did not finish). Please report it."));
        }
        Ok(written)
    }
}

/// One independently compressed range of a file.
pub(super) struct Segment {
    pub stored: Buffer,
    len: u64,
    checksum: u32,
}

/// The header and trailer of a file.
pub(super) struct Envelope {
    compression: Compression,
    len: u64,
    checksum: u32,
}

impl Envelope {
    pub fn new(compression: Compression) -> Self {
        Self { compression, len: 0, checksum: compression.first_checksum() }
    }

    /// The header has no timestamp and no operating system, so that the same input gives the same bytes.
    pub fn header(&self) -> &'static [u8] {
        match self.compression {
            Compression::Gzip => &[0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff],
            Compression::Zlib => &[0x78, 0x9c],
            _ => &[],
        }
    }

    pub fn add(&mut self, segment: &Segment) {
        self.len += segment.len;
        self.checksum = self.compression.join_checksums(self.checksum, segment.checksum, segment.len);
    }

    pub fn trailer(&self) -> Vec<u8> {
        match self.compression {
            Compression::Gzip | Compression::Zlib => {
                [&LAST_BLOCK[..], &self.compression.trailer(self.checksum, self.len)].concat()
            }
            Compression::Zstd => LAST_ZSTD_FRAME.into(),
            _ => Vec::new(),
        }
    }
}
