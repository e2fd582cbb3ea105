//! Compressed files as blocks of whole frames.

use std::sync::Arc;

use super::file::{OpenFile, Origin};
use super::{Compression, Decompressor, ReadOptions, Scanned, SeekLog, SeekRange, SourceFile, corruption};
use crate::framing::{self, Check, Stop};
use crate::memory::{Buffer, Storage};
use crate::pipeline::{Phase, Scheduler, lock};
use crate::records::{Chunk, past_the_end};
use crate::{Result, Skipped};

/// With the 64 bytes that a buffer adds for alignment, this fills a size class of the recycler exactly.
const BLOCK_LEN: usize = (1 << 20) - 64;

/// Inflates a compressed file. It can only move forward.
pub(crate) struct Inflater {
    pub decompressor: Decompressor,
    compression: Compression,
    options: ReadOptions,
    /// The bytes of the incomplete frame at the end of the last block.
    carried: Option<Buffer>,
    /// The inflated offset of `carried`.
    pub offset: u64,
    pub ended: bool,
}

impl Inflater {
    pub(super) fn new(file: OpenFile, compression: Compression, options: ReadOptions) -> Result<Self> {
        if let Some(download) = file.download() {
            download.expect_from_start(file.len);
        }
        Ok(Self::of(Decompressor::new(file, compression)?, compression, options))
    }

    /// Inflates only `range`. Its start is inside a frame, so [`Self::skip_to`] must come next.
    pub fn resume(
        source: &SourceFile,
        range: &SeekRange,
        options: ReadOptions,
        scheduler: &Scheduler,
    ) -> Result<Self> {
        let decompressor = Decompressor::resume(source.open()?, range.compression, range, scheduler)?;
        Ok(Self::of(decompressor, range.compression, options))
    }

    fn of(decompressor: Decompressor, compression: Compression, options: ReadOptions) -> Self {
        Self {
            offset: decompressor.offset(),
            decompressor,
            compression,
            options,
            carried: None,
            ended: false,
        }
    }

    /// Adds the compression and the seek points to `log`. Call it before taking any block.
    pub fn record_seek_points(&mut self, log: SeekLog) {
        lock(&log).compression = Some(self.compression);
        self.decompressor.record_seek_points(log);
    }

    /// Releases a local file's descriptor, until [`Self::reopen`].
    pub(super) fn close(&mut self) {
        let origin = &mut self.decompressor.file().origin;
        if let Origin::Local(..) = origin {
            *origin = Origin::Closed;
        }
    }

    pub(super) fn reopen(&mut self, source: &SourceFile) -> Result<()> {
        let file = self.decompressor.file();
        if let Origin::Closed = file.origin {
            *file = source.open()?;
        }
        Ok(())
    }

    /// Inflates and drops everything before the frame at `offset`. Call it before taking any block.
    pub fn skip_to(&mut self, offset: u64, scheduler: &Scheduler) -> Result<()> {
        self.decompressor.skip_to(offset, scheduler)?;
        self.offset = self.decompressor.offset();
        if self.offset == offset { Ok(()) } else { Err(past_the_end(offset)) }
    }

    /// A buffer for the next block, the block's position in it, and the length to fill it to.
    fn start_block(&mut self, scheduler: &Scheduler) -> Result<(Buffer, usize, usize)> {
        let carried = self.carried.take();
        let carried = carried.as_deref().unwrap_or_default();
        if let Some((block, start)) = self.decompressor.take_segment(carried, scheduler)? {
            let len = block.len();
            return Ok((block, start, len));
        }
        // A small file gets a small block, because columns keep their blocks alive.
        let len =
            self.decompressor.file().len.saturating_mul(4).max(self.offset).clamp(4096, BLOCK_LEN as u64);
        // Ending with a segment lets the next block take the next one whole.
        let len =
            self.decompressor.rest_of_segment().map_or(len as usize, |rest| carried.len() + rest.max(4096));
        let wanted = len.max(2 * carried.len());
        let mut block = Buffer::with_capacity(wanted)?;
        block.extend(carried)?;
        Ok((block, 0, wanted))
    }

    /// The next block of whole frames. It is empty only at the end, or before skipped damage.
    pub fn next_block(&mut self, scheduler: &Scheduler) -> Result<Scanned> {
        let (mut block, start, mut wanted) = self.start_block(scheduler)?;
        let check = match self.options {
            ReadOptions { skip: true, .. } => Check::Everything,
            // Payloads are verified during decoding, which runs on any number of threads.
            ReadOptions { verify: true, .. } => Check::Headers,
            _ => Check::Nothing,
        };
        let (walk, failure) = loop {
            let failure = self.decompressor.fill(&mut block, wanted, scheduler).err();
            self.ended = self.decompressor.ended;
            let walk =
                scheduler.timers.time(Phase::Reading, || framing::walk(&block, start..block.len(), check));
            match walk.stop {
                // The block grows gradually, so a corrupt length cannot use more memory than the data needs.
                Stop::PartialFrame(len) if walk.end() == start && !self.ended && failure.is_none() => {
                    wanted = start + len.min(2 * (wanted - start));
                }
                _ => break (walk, failure),
            }
        };

        let rest = &block[walk.end()..];
        let stopped_at = self.offset + (walk.end() - start) as u64;
        let frame_error = || corruption::describe(walk.stop, stopped_at, rest, rest.len() as u64);
        let mut scanned = Scanned::starting_at(self.offset);
        let damage =
            failure.as_ref().filter(|_| self.options.skip).and_then(|_| self.decompressor.pass_damage());
        scanned.error = match (walk.stop, failure) {
            (Stop::BadHeader | Stop::BadPayload | Stop::TooLong(_), _) => Some(frame_error()),
            (_, Some(failure)) => Some(failure.at_offset(stopped_at)),
            (Stop::PartialHeader | Stop::PartialFrame(_), None) if self.ended => Some(frame_error()),
            _ => None,
        };
        let passed = damage.and_then(|damage| {
            let skipped = Skipped::new(scanned.error.take()?, Some(stopped_at + damage.len));
            Some(Skipped { records: damage.records, lost: damage.records, ..skipped })
        });
        if scanned.error.is_some() {
            scanned.unread_bytes = self.decompressor.estimated_len() - stopped_at;
            self.ended = true;
        }
        if !self.ended {
            self.carried.insert(Buffer::with_capacity(rest.len())?).extend(rest)?;
        }
        let file = self.decompressor.file();
        let base = self.offset.wrapping_sub(start as u64);
        let chunk = Chunk::new(Arc::new(Storage::Buffered(block)), &file.path, file.id, base);
        scanned.push(chunk, walk.bounds, check == Check::Headers);
        self.offset = stopped_at + damage.map_or(0, |damage| damage.len);
        (scanned.offsets.end, scanned.skipped) = (self.offset, passed);
        Ok(scanned)
    }
}
