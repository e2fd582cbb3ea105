//! Hadoop's Snappy codec, which Spark writes. It has no checksum of its own.
//!
//! A file is a list of groups. A group is its inflated length, and then pieces until that length is reached. A
//! piece is its stored length and raw Snappy data. Lengths are big-endian, of 4 bytes.

use super::Stream;
use crate::memory::Buffer;
use crate::pipeline::Scheduler;
use crate::source::Compression;
use crate::{Error, Result};

/// A piece has 256 KiB unless Hadoop is configured otherwise.
const MAX_PIECE_LEN: usize = 256 << 20;
const MAX_RATIO: usize = 22;

#[derive(Default)]
pub(super) struct Snappy {
    /// The inflated bytes of the current group that are in later pieces.
    left_in_group: usize,
    piece: Vec<u8>,
    given: usize,
}

impl Snappy {
    /// Appends at most `room` bytes, which may be none. Returns false at the end of the file.
    pub fn step(
        &mut self,
        stream: &mut Stream,
        output: &mut Buffer,
        room: usize,
        scheduler: &Scheduler,
    ) -> Result<bool> {
        if self.given < self.piece.len() {
            let len = room.min(self.piece.len() - self.given);
            output.extend(&self.piece[self.given..][..len])?;
            self.given += len;
            stream.advance(0, len);
        } else if self.left_in_group > 0 {
            self.read_piece(stream, scheduler)?;
        } else if stream.input.peek(1, scheduler)?.is_empty() {
            return Ok(false);
        } else {
            self.left_in_group = read_length(stream, scheduler)?;
        }
        Ok(true)
    }

    fn read_piece(&mut self, stream: &mut Stream, scheduler: &Scheduler) -> Result<()> {
        let stored_len = read_length(stream, scheduler)?;
        if stored_len > MAX_PIECE_LEN {
            return Err(failure(stream, Some("a piece declares more than 256 MiB")));
        }
        let Some(stored) = stream.input.peek(stored_len, scheduler)?.get(..stored_len) else {
            return Err(failure(stream, None));
        };
        let max_len = self.left_in_group.min(MAX_PIECE_LEN).min(stored_len.saturating_mul(MAX_RATIO));
        let outcome = match snap::raw::decompress_len(stored) {
            Ok(len) if len <= max_len => {
                self.piece.resize(len, 0);
                snap::raw::Decoder::new()
                    .decompress(stored, &mut self.piece)
                    .map_err(|error| error.to_string())
            }
            _ => Err("a piece has an impossible length".into()),
        };
        self.left_in_group -= outcome.map_err(|cause| failure(stream, Some(&cause)))?;
        self.given = 0;
        stream.advance(stored_len, 0);
        Ok(())
    }
}

fn read_length(stream: &mut Stream, scheduler: &Scheduler) -> Result<usize> {
    let bytes =
        stream.input.peek(4, scheduler)?.first_chunk().copied().ok_or_else(|| failure(stream, None))?;
    stream.advance(bytes.len(), 0);
    Ok(u32::from_be_bytes(bytes) as usize)
}

fn failure(stream: &Stream, cause: Option<&str>) -> Error {
    stream.failure(Compression::Snappy, stream.offset > 0, cause)
}
