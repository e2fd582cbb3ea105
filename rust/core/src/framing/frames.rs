//! Records that are ready to be written.

use std::ops::Range;

use super::{MAX_PAYLOAD, OVERHEAD, write_header_and_footer};
use crate::memory::Buffer;
use crate::{Error, Result};

/// Fails if a payload would be too long to read back.
#[inline]
pub(crate) fn check_payload_len(len: usize) -> Result<()> {
    if len <= MAX_PAYLOAD {
        Ok(())
    } else {
        Err(Error::schema("the record is past the limit of 2 GiB. Split it."))
    }
}

/// Consecutive whole frames in one buffer.
pub struct Frames {
    pub(crate) bytes: Buffer,
    /// Where each frame starts, then where the last one ends.
    pub(crate) bounds: Vec<usize>,
}

impl Frames {
    /// An empty list of frames, with a capacity of `bytes`.
    pub fn with_capacity(bytes: usize) -> Result<Self> {
        Ok(Self { bytes: Buffer::with_capacity(bytes)?, bounds: vec![0] })
    }

    /// How many frames there are.
    pub fn count(&self) -> usize {
        self.bounds.len() - 1
    }

    /// The bytes of some of the frames.
    pub fn slice(&self, frames: Range<usize>) -> &[u8] {
        &self.bytes[self.bounds[frames.start]..self.bounds[frames.end]]
    }

    /// Removes every frame.
    pub fn clear(&mut self) {
        self.bytes.truncate(0);
        self.bounds.truncate(1);
    }

    /// Adds a frame around `payload`.
    pub fn push(&mut self, payload: &[u8]) -> Result<()> {
        self.push_with(payload.len(), |room| room.copy_from_slice(payload))
    }

    /// Adds a frame with a payload of `len` bytes. `fill` writes the payload.
    #[inline]
    pub(crate) fn push_with(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> Result<()> {
        check_payload_len(len)?;
        let frame = self.bytes.append_spare(len + OVERHEAD)?;
        fill(&mut frame[super::HEADER_LEN..][..len]);
        write_header_and_footer(frame);
        self.bounds.push(self.bytes.len());
        Ok(())
    }
}
