//! Blocks of whole frames. A reader gets every kind of file as blocks.

use std::ops::Range;
use std::sync::Arc;

use crate::framing::{HEADER_LEN, OVERHEAD};
use crate::memory::Storage;
use crate::records::{Chunk, Missing, Record, Records};
use crate::{Error, Skipped};

/// A frame boundary in a dataset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Cursor {
    /// The file's id.
    pub file: usize,
    /// The offset in the file. In a compressed file this counts inflated bytes.
    pub offset: u64,
    /// How many records of the file come before the offset.
    pub record: u64,
}

/// Consecutive whole frames of one file, in memory.
pub(crate) struct Block {
    pub chunk: Chunk,
    /// Where each frame starts in the chunk, then where the last one ends.
    pub bounds: Vec<usize>,
    /// The first record's number in the file. The scanner sets it once it has counted earlier blocks.
    pub first_record: u64,
    /// Whether the payloads' checksums still need to be verified.
    pub verify: bool,
    /// The corrupt range that was skipped just before this block.
    pub skipped_before: Option<Skipped>,
    /// The records that an index lists here and that were not found, in order. Their `bounds` are not frames.
    pub missing: Vec<Arc<Missing>>,
}

impl Block {
    pub fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    pub fn bytes(&self, frames: Range<usize>) -> usize {
        self.bounds[frames.end] - self.bounds[frames.start]
    }

    /// Whether the block takes memory of its own, unlike one in a mapped file.
    pub fn is_buffered(&self) -> bool {
        !matches!(*self.chunk.storage, Storage::Mapped(_))
    }

    /// Where `frame` starts in the file.
    pub fn offset(&self, frame: usize) -> u64 {
        self.chunk.offset(self.bounds[frame])
    }

    /// The cursor just before `frame`.
    pub fn cursor(&self, frame: usize) -> Cursor {
        Cursor { file: self.chunk.file, offset: self.offset(frame), record: self.first_record + frame as u64 }
    }

    /// Adds the records in `frames` to `records`. `chunk` is what [`Self::add_chunk_to`] returned.
    #[inline]
    pub fn push_records(&self, frames: impl IntoIterator<Item = usize>, chunk: u32, records: &mut Records) {
        if self.missing.is_empty() {
            return records.items.extend(frames.into_iter().map(|frame| self.record(frame, chunk)));
        }
        for frame in frames {
            match self.missing_at(frame) {
                Some(missing) => {
                    records.push_missing(Arc::clone(missing), self.chunk.path.clone(), self.chunk.file)
                }
                None => records.items.push(self.record(frame, chunk)),
            }
        }
    }

    fn missing_at(&self, frame: usize) -> Option<&Arc<Missing>> {
        let number = self.first_record + frame as u64;
        let place = self.missing.partition_point(|missing| missing.numbers.end <= number);
        self.missing.get(place).filter(|missing| missing.numbers.contains(&number))
    }

    #[inline]
    fn record(&self, frame: usize, chunk: u32) -> Record {
        let len = (self.bytes(frame..frame + 1) - OVERHEAD) as u32;
        Record {
            chunk,
            len,
            start: self.bounds[frame] + HEADER_LEN,
            number: self.first_record + frame as u64,
        }
    }

    /// Adds this block's chunk to `records`, and returns the chunk's number there.
    pub fn add_chunk_to(&self, records: &mut Records) -> u32 {
        records.verify |= self.verify;
        records.chunks.push(self.chunk.clone());
        records.chunks.len() as u32 - 1
    }
}

/// The result of scanning one byte range of a file.
pub(crate) struct Scanned {
    pub blocks: Vec<Block>,
    /// The file offsets that were scanned, including `skipped`.
    pub offsets: Range<u64>,
    /// The corrupt range that was skipped after the last block.
    pub skipped: Option<Skipped>,
    /// The error that stops the file from being read past these blocks.
    pub error: Option<Error>,
    /// About how many inflated bytes of a compressed file come after `error`.
    pub unread_bytes: u64,
}

impl Scanned {
    pub(super) fn starting_at(offset: u64) -> Self {
        Self { blocks: Vec::new(), offsets: offset..offset, skipped: None, error: None, unread_bytes: 0 }
    }

    pub(super) fn push(&mut self, chunk: Chunk, bounds: Vec<usize>, verify: bool) {
        if bounds.len() > 1 {
            let block = Block {
                chunk,
                bounds,
                first_record: 0,
                verify,
                skipped_before: self.skipped.take(),
                missing: Vec::new(),
            };
            self.offsets.end = block.offset(block.len());
            self.blocks.push(block);
        }
    }
}
