//! Blocks of whole frames. A reader gets every kind of file as blocks.

use std::ops::Range;

use crate::framing::{HEADER_LEN, OVERHEAD};
use crate::records::{Chunk, Record, Records};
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
}

impl Block {
    pub fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    pub fn bytes(&self, frames: Range<usize>) -> usize {
        self.bounds[frames.end] - self.bounds[frames.start]
    }

    /// Where `frame` starts in the file.
    pub fn offset(&self, frame: usize) -> u64 {
        self.chunk.offset(self.bounds[frame])
    }

    /// The cursor just before `frame`.
    pub fn cursor(&self, frame: usize) -> Cursor {
        Cursor { file: self.chunk.file, offset: self.offset(frame), record: self.first_record + frame as u64 }
    }

    /// The record in `frame`. `chunk` is what [`Self::add_chunk_to`] returned.
    pub fn record(&self, frame: usize, chunk: u32) -> Record {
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
}

impl Scanned {
    pub(super) fn starting_at(offset: u64) -> Self {
        Self { blocks: Vec::new(), offsets: offset..offset, skipped: None, error: None }
    }

    pub(super) fn push(&mut self, chunk: Chunk, bounds: Vec<usize>, verify: bool) {
        if bounds.len() > 1 {
            let block = Block { chunk, bounds, first_record: 0, verify, skipped_before: self.skipped.take() };
            self.offsets.end = block.offset(block.len());
            self.blocks.push(block);
        }
    }
}
