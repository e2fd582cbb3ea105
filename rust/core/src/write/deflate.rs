//! One gzip or zlib stream, made of segments that are compressed independently.
//!
//! Each segment ends on a byte boundary with a deflate block that is not final, so segments can be joined.
//! Separate gzip members would be easier, but TensorFlow can silently drop some of them.

use flate2::{Compress, FlushCompress};
use zlib_rs::adler32::{adler32, adler32_combine};
use zlib_rs::crc32::{crc32, crc32_combine};

use crate::memory::Buffer;
use crate::source::Compression;
use crate::{Error, Result};

/// An empty final deflate block.
const LAST_BLOCK: [u8; 2] = [0x03, 0x00];

/// One independently compressed range of a stream.
pub(super) struct Segment {
    pub deflated: Buffer,
    len: u64,
    checksum: u32,
}

impl Segment {
    pub fn compress(plain: &[u8], compression: Compression) -> Result<Self> {
        let mut deflater = Compress::new(flate2::Compression::default(), false);
        // Deflate never makes its input more than an eighth larger.
        let room = plain.len() + plain.len() / 4 + 1024;
        let mut deflated = Buffer::with_capacity(room)?;
        let status = deflater.compress(plain, deflated.spare(room)?, FlushCompress::Sync);
        if status.is_err() || deflater.total_in() != plain.len() as u64 || deflater.total_out() == room as u64
        {
            return Err(Error::other("internal error (compression did not finish). Please report it."));
        }
        deflated.advance::<u8>(deflater.total_out() as usize);
        let checksum = if compression == Compression::Gzip { crc32(0, plain) } else { adler32(1, plain) };
        Ok(Self { deflated, len: plain.len() as u64, checksum })
    }
}

/// The header and trailer of a stream.
pub(super) struct Envelope {
    compression: Compression,
    len: u64,
    checksum: u32,
}

impl Envelope {
    pub fn new(compression: Compression) -> Self {
        Self { compression, len: 0, checksum: u32::from(compression == Compression::Zlib) }
    }

    /// The header has no timestamp and no operating system, so that the same input gives the same bytes.
    pub fn header(&self) -> &'static [u8] {
        match self.compression {
            Compression::None => &[],
            Compression::Gzip => &[0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff],
            Compression::Zlib => &[0x78, 0x9c],
        }
    }

    pub fn add(&mut self, segment: &Segment) {
        self.len += segment.len;
        self.checksum = match self.compression {
            Compression::Gzip => crc32_combine(self.checksum, segment.checksum, segment.len),
            _ => adler32_combine(self.checksum, segment.checksum, segment.len),
        };
    }

    pub fn trailer(&self) -> Vec<u8> {
        match self.compression {
            Compression::None => Vec::new(),
            Compression::Gzip => {
                [&LAST_BLOCK[..], &self.checksum.to_le_bytes(), &(self.len as u32).to_le_bytes()].concat()
            }
            Compression::Zlib => [&LAST_BLOCK[..], &self.checksum.to_be_bytes()].concat(),
        }
    }
}
