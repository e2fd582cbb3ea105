//! Files as blocks of whole frames: mapped, read, downloaded or inflated.

mod compression;
mod damage;
mod download;
mod file;
mod inflate;
mod inflated_cache;
mod plain;
mod resume;

use std::ops::Range;

pub use compression::Compression;
pub(crate) use download::Download;
pub use download::{Arrival, Remote};
pub use file::{Identity, SourceFile};
pub(crate) use inflate::Inflater;
pub(crate) use inflated_cache::InflatedCache;
pub(crate) use plain::PlainFile;

use crate::framing::{HEADER_LEN, OVERHEAD};
use crate::records::{Chunk, Record, Records};
use crate::{Error, Loss, Result};

/// How files are read.
#[derive(Clone, Copy, Debug)]
pub struct ReadOptions {
    /// `None` recognises each file's compression by its content.
    pub compression: Option<Compression>,
    /// Whether checksums are verified.
    pub verify: bool,
    /// Whether uncompressed files are mapped.
    pub mmap: bool,
    /// Whether scanning leaves all payloads to be verified by whoever uses them.
    pub payloads_later: bool,
    /// Whether damage is passed over. Scanning then verifies everything, so that positions count sound records.
    pub skip: bool,
}

/// Consecutive whole frames.
pub(crate) struct Block {
    pub chunk: Chunk,
    /// Where each frame starts in the chunk, then where the last one ends.
    pub bounds: Vec<usize>,
    /// The number of its file, and of its first frame there: known once the blocks before it are.
    pub file: usize,
    pub first_record: u64,
    /// Whether the payloads' checksums have yet to be verified.
    pub verify: bool,
    /// The damage that was passed over to reach it.
    pub lost_before: Option<Loss>,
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

    pub fn record(&self, frame: usize, chunk: u32) -> Record {
        let len = (self.bytes(frame..frame + 1) - OVERHEAD) as u32;
        Record {
            chunk,
            len,
            start: self.bounds[frame] + HEADER_LEN,
            number: self.first_record + frame as u64,
        }
    }

    /// Adds this block's chunk to `records`, and returns its number there.
    pub fn lend_chunk(&self, records: &mut Records) -> u32 {
        records.verify |= self.verify;
        records.chunks.push(Chunk { file: self.file, ..self.chunk.clone() });
        records.chunks.len() as u32 - 1
    }
}

/// What one step through a file found.
pub(crate) struct Piece {
    pub blocks: Vec<Block>,
    /// The file offsets that the blocks cover.
    pub offsets: Range<u64>,
    /// The damage that was passed over after the last block. `offsets` covers it.
    pub lost: Option<Loss>,
    /// Why nothing after the blocks can be read.
    pub damage: Option<Error>,
}

impl Piece {
    fn starting_at(offset: u64) -> Self {
        Self { blocks: Vec::new(), offsets: offset..offset, lost: None, damage: None }
    }

    fn push(&mut self, chunk: Chunk, bounds: Vec<usize>, verify: bool) {
        if bounds.len() > 1 {
            let block =
                Block { chunk, bounds, file: 0, first_record: 0, verify, lost_before: self.lost.take() };
            self.offsets.end = block.offset(block.len());
            self.blocks.push(block);
        }
    }
}

/// A file that is ready to be read.
pub(crate) enum Opened {
    Plain(PlainFile),
    Compressed(Box<Inflater>),
}

impl Opened {
    pub fn new(source: &SourceFile, options: ReadOptions) -> Result<Self> {
        let file = source.open()?;
        let compression = match options.compression {
            Some(compression) => compression,
            None => Compression::recognise(&file.head()?),
        };
        Ok(match compression {
            Compression::None => Self::Plain(PlainFile::new(source, file, options)),
            _ => Self::Compressed(Box::new(Inflater::new(file, compression, options))),
        })
    }
}
