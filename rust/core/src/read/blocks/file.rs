//! Loads one block of a file, and checks it against the file's table.

use std::ops::Range;
use std::sync::Arc;

use super::damage;
use super::digest::digest_of;
use super::table::{BlockTable, Entry, MAX_BLOCK_LEN};
use crate::framing::{self, Check, Stop};
use crate::memory::{Buffer, Storage};
use crate::pipeline::{Phase, Scheduler};
use crate::records::Chunk;
use crate::source::{
    Block, Compression, Cursor, Decompressor, EXTRA_ROOM, PlainFile, ReadOptions, SeekPoint, SeekRange,
    SourceFile,
};
use crate::{Error, ErrorKind, Result};

/// A file with its table.
#[derive(Clone)]
pub struct BlockFile {
    /// The file.
    pub source: SourceFile,
    /// Its blocks.
    pub table: Arc<BlockTable>,
    /// How it is read.
    pub options: ReadOptions,
}

/// The downloads that one block needs. They have started.
pub(super) struct Fetch {
    source: SourceFile,
    index: Option<SourceFile>,
}

/// The bytes where a block should be. In a damaged compressed file there may be too few.
pub(super) struct Bytes {
    pub chunk: Chunk,
    pub range: Range<usize>,
    /// Why inflating stopped early, or left out some bytes.
    pub failure: Option<Error>,
}

pub(in crate::read) fn no_seek_points(compression: Compression) -> Error {
    Error::usage(format!(
        "this {} file is a stream that can be inflated only from its start, so shuffle=\"blocks\" cannot read it. \
         Rewrite it with `rapidrec reshard`, or use shuffle=True.",
        compression.name()
    ))
}

pub(in crate::read) fn check_ranges(source: &SourceFile) -> Result<()> {
    let message = "the server does not answer range requests, which shuffle=\"blocks\" needs. Copy the file, or \
                   use shuffle=True.";
    if source.has_ranges() { Ok(()) } else { Err(Error::usage(message).in_file(&source.path)) }
}

impl BlockFile {
    /// The same file, for an index that outlives a pass and so must not hold a descriptor.
    pub fn between_passes(self) -> Self {
        self.source.allow_appending();
        Self { source: self.source.without_handle(), ..self }
    }

    /// Whether the blocks can be read only in order, with one decompressor.
    pub fn is_stream(&self) -> bool {
        self.table.is_stream || (self.table.compression != Compression::None && !self.source.has_ranges())
    }

    /// Whether a pass in order is faster with one decompressor. It is if most blocks share a seek point, since
    /// each of those would inflate the ones before it again.
    pub(super) fn is_faster_as_stream(&self) -> bool {
        let entries = &self.table.entries;
        let seek_points = || entries.chunk_by(|a, b| a.seek_bit == b.seek_bit).count();
        self.is_stream() || (self.table.compression != Compression::None && entries.len() > 3 * seek_points())
    }

    /// Fails if the blocks cannot be read in any order.
    pub(in crate::read) fn check_seekable(&self) -> Result<()> {
        if self.table.is_stream {
            return Err(no_seek_points(self.table.compression).in_file(&self.source.path));
        }
        check_ranges(&self.source)
    }

    pub(super) fn entry(&self, block: usize) -> &Entry {
        &self.table.entries[block]
    }

    pub(super) fn fetch(&self, block: usize) -> Fetch {
        let entry = self.entry(block);
        let start =
            if self.table.compression == Compression::None { entry.offset } else { entry.seek_bit / 8 };
        let index = if entry.window_len > 0 { self.table.windows.fetch(entry.window()) } else { None };
        Fetch { source: self.source.downloading(start..entry.stored_end), index }
    }

    pub(super) fn load(&self, block: usize, fetch: Fetch, scheduler: &Scheduler) -> Result<Block> {
        let entry = self.entry(block);
        let load = || {
            let bytes = match self.table.compression {
                Compression::None => self.read(entry, &fetch.source)?,
                _ => self.inflate(block, &fetch, scheduler)?,
            };
            self.checked(entry, bytes, scheduler)
        };
        scheduler.timers.time(Phase::Reading, load).map_err(|error| self.locate(error))
    }

    /// Loads a block with the `decompressor` that earlier blocks were read with, if there is one.
    pub(super) fn load_next(
        &self,
        block: usize,
        decompressor: &mut Option<Decompressor>,
        scheduler: &Scheduler,
    ) -> Result<Block> {
        let entry = self.entry(block);
        let load = || {
            // Starting again at each seek point keeps damage from reaching the blocks after it.
            let continues =
                self.is_stream() || (block > 0 && self.entry(block - 1).seek_bit == entry.seek_bit);
            let mut open = match decompressor.take().filter(|_| continues) {
                Some(open) => open,
                None => self.open_at(block, scheduler)?,
            };
            let bytes = self.fill(entry, &mut open, Buffer::with_capacity(0)?, scheduler)?;
            *decompressor = Some(open);
            self.checked(entry, bytes, scheduler)
        };
        scheduler.timers.time(Phase::Reading, load).map_err(|error| self.locate(error))
    }

    fn open_at(&self, block: usize, scheduler: &Scheduler) -> Result<Decompressor> {
        if self.is_stream() {
            let source = self.source.downloading(0..self.source.identity().len);
            return Decompressor::new(source.open()?, self.table.compression);
        }
        let later = &self.table.entries[block..];
        let sharing = later.iter().take_while(|entry| entry.seek_bit == later[0].seek_bit).count();
        let range = self.seek_range(block..block + sharing, None)?;
        Decompressor::resume(
            self.source.downloading(range.stored()).open()?,
            range.compression,
            &range,
            scheduler,
        )
    }

    /// An error of the index names the index already.
    fn locate(&self, error: Error) -> Error {
        if error.path.is_some() { error } else { error.in_file(&self.source.path) }
    }

    fn read(&self, entry: &Entry, source: &SourceFile) -> Result<Bytes> {
        let file = PlainFile::new(source, source.open()?, self.options)?;
        if entry.end > file.len {
            return Err(damage::other_data(self));
        }
        let chunk = file.load(entry.offset..entry.end)?;
        file.check_unchanged()?;
        let range = (entry.offset - chunk.base) as usize..(entry.end - chunk.base) as usize;
        Ok(Bytes { chunk, range, failure: None })
    }

    fn inflate(&self, block: usize, fetch: &Fetch, scheduler: &Scheduler) -> Result<Bytes> {
        let (entry, range) = (self.entry(block), self.seek_range(block..block + 1, fetch.index.as_ref())?);
        let mut decompressor =
            Decompressor::resume(fetch.source.open()?, range.compression, &range, scheduler)?;
        decompressor.set_segments_ahead(0);
        let len = entry.end - entry.seek_offset;
        let mut buffer = Buffer::with_capacity(0)?;
        if let Some(next) = self.table.entries.get(block + 1)
            && (entry.offset..=entry.end).contains(&next.seek_offset)
            && len <= MAX_BLOCK_LEN
        {
            buffer = Buffer::with_capacity(len as usize + EXTRA_ROOM)?;
            let next = SeekPoint { bit: next.seek_bit, offset: next.seek_offset, window: Vec::new() };
            decompressor.try_fill_to(&next, &mut buffer, scheduler)?;
        }
        self.fill(entry, &mut decompressor, buffer, scheduler)
    }

    /// Inflates up to the end of `entry`. `buffer` is empty, or holds the latest output and the block's start.
    fn fill(
        &self,
        entry: &Entry,
        decompressor: &mut Decompressor,
        mut buffer: Buffer,
        scheduler: &Scheduler,
    ) -> Result<Bytes> {
        let base = if buffer.is_empty() { entry.offset } else { decompressor.offset() - buffer.len() as u64 };
        let (start, end) = ((entry.offset - base) as usize, (entry.end - base) as usize);
        let outcome = decompressor.skip_to(entry.offset, scheduler);
        let (mut outcome, mut failure) =
            (outcome.and_then(|()| decompressor.fill(&mut buffer, end, scheduler)), None);
        while let Err(error) = outcome {
            if !matches!(error.kind, ErrorKind::Corrupt) {
                return Err(error);
            }
            failure = failure.or(Some(error));
            let Some(damage) = decompressor.pass_damage() else {
                decompressor.ended = true;
                break;
            };
            // Zeros keep the later frames in their places.
            buffer.append_spare(end.saturating_sub(buffer.len()).min(damage.len as usize))?.fill(0);
            outcome = decompressor.fill(&mut buffer, end, scheduler);
        }
        let range = start..buffer.len();
        let chunk = Chunk::new(Arc::new(Storage::Buffered(buffer)), &self.source.path, self.source.id, base);
        Ok(Bytes { chunk, range, failure })
    }

    /// Fails if this is another ArrayRecord file than the indexed one. More records can fit in the same padded size.
    pub fn check_footer(&self) -> Result<()> {
        if self.table.compression == Compression::ArrayRecord && damage::has_other_ends(self)? {
            return Err(self.locate(damage::other_data(self)));
        }
        Ok(())
    }

    fn checked(&self, entry: &Entry, bytes: Bytes, scheduler: &Scheduler) -> Result<Block> {
        if self.source.is_remote() && entry.end == self.table.inflated_len() {
            self.check_footer()?;
        }
        let (storage, range) = (&bytes.chunk.storage[..bytes.range.end], bytes.range.clone());
        let check = if self.options.verify { Check::Headers } else { Check::Nothing };
        let walk = framing::walk(storage, range.clone(), check);
        let is_as_listed = walk.stop == Stop::RangeEnd
            && (range.len() as u64, walk.bounds.len() as u64) == (entry.len(), entry.records + 1)
            && (entry.digest == 0 || entry.digest == digest_of(0, storage, &walk.bounds));
        if !is_as_listed {
            return damage::salvage(self, entry, bytes, scheduler);
        }
        Ok(Block {
            chunk: bytes.chunk,
            bounds: walk.bounds,
            first_record: entry.first_record,
            verify: self.options.verify,
            skipped_before: None,
            missing: Vec::new(),
        })
    }

    /// What is needed to inflate `blocks`, which are not empty.
    fn seek_range(&self, blocks: Range<usize>, fetched: Option<&SourceFile>) -> Result<SeekRange> {
        let first = self.entry(blocks.start);
        let window = self.table.windows.get(first.window(), fetched)?;
        Ok(SeekRange {
            compression: self.table.compression,
            start: SeekPoint { bit: first.seek_bit, offset: first.seek_offset, window },
            stored_end: self.entry(blocks.end - 1).stored_end,
        })
    }

    /// What a reader without the table needs, to inflate the frames that start in `offsets`. It is `None` if
    /// such a reader is no worse off without it.
    pub fn seek_range_of(&self, offsets: Range<u64>) -> Result<Option<SeekRange>> {
        let blocks = self.table.blocks_in(offsets.clone());
        if blocks.is_empty() || self.is_stream() || self.table.compression == Compression::None {
            return Ok(None);
        }
        // The last range goes on to the end of the file, where it may have corrupt data to report.
        let is_last = offsets.end > self.table.inflated_len();
        let range = self.seek_range(blocks, None)?;
        Ok(Some(SeekRange {
            stored_end: if is_last { self.source.identity().len } else { range.stored_end },
            ..range
        }))
    }

    /// The cursor before the record at `place` among the file's valid ones, which loads that record's block.
    /// Without `is_exact`, it is the cursor before that block.
    pub fn cursor(&self, place: u64, is_exact: bool, scheduler: &Scheduler) -> Result<Cursor> {
        if place >= self.table.records() {
            return Err(Error::usage("there is no such record"));
        }
        let block = self.table.block_of(place);
        match (place - self.table.starts[block]) as usize {
            frame @ 1.. if is_exact => Ok(self.load(block, self.fetch(block), scheduler)?.cursor(frame)),
            _ => {
                let Entry { offset, first_record, .. } = *self.entry(block);
                Ok(Cursor { file: self.source.id, offset, record: first_record })
            }
        }
    }
}
