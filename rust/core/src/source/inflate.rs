//! Compressed files, inflated a block at a time.

use std::sync::Arc;

use flate2::{Decompress, FlushDecompress, Status};

use super::file::{OpenFile, Origin};
use super::{Compression, ReadOptions, Scanned, SourceFile, corruption};
use crate::framing::{self, Check, Stop};
use crate::memory::{Buffer, Storage};
use crate::pipeline::{Phase, Scheduler};
use crate::records::{Chunk, past_the_end};
use crate::{Error, Result};

/// With the 64 bytes that a buffer adds for alignment, this fills a size class of the recycler exactly.
const BLOCK_LEN: usize = (1 << 20) - 64;
const INPUT_LEN: u64 = 256 << 10;

/// Inflates a compressed file. It can only move forward.
pub(crate) struct Inflater {
    file: OpenFile,
    compression: Compression,
    options: ReadOptions,
    /// The current gzip member or zlib stream. It is `None` between two of them, where the file may end.
    member: Option<Decompress>,
    members_ended: u64,
    input: Option<Buffer>,
    input_used: usize,
    file_used: u64,
    /// The bytes of the incomplete frame at the end of the last block.
    carried: Option<Buffer>,
    /// The inflated offset of `carried`.
    pub offset: u64,
    pub ended: bool,
}

impl Inflater {
    pub(super) fn new(file: OpenFile, compression: Compression, options: ReadOptions) -> Self {
        if let Some(download) = file.download() {
            download.expect_from_start(file.len);
        }
        Self {
            file,
            compression,
            options,
            member: None,
            members_ended: 0,
            input: None,
            input_used: 0,
            file_used: 0,
            carried: None,
            offset: 0,
            ended: false,
        }
    }

    /// Releases a local file's descriptor, until [`Self::reopen`].
    pub(super) fn close(&mut self) {
        if let Origin::Local(..) = self.file.origin {
            self.file.origin = Origin::Closed;
        }
    }

    pub(super) fn reopen(&mut self, source: &SourceFile) -> Result<()> {
        if let Origin::Closed = self.file.origin {
            self.file = source.open()?;
        }
        Ok(())
    }

    /// Inflates and drops everything before the frame at `offset`. Call it before taking any block.
    pub fn skip_to(&mut self, offset: u64, scheduler: &Scheduler) -> Result<()> {
        while self.offset < offset && !self.ended {
            let wanted = (offset - self.offset).min(BLOCK_LEN as u64) as usize;
            let mut dropped = Buffer::with_capacity(wanted)?;
            self.fill(&mut dropped, wanted, scheduler)?;
            self.offset += dropped.len() as u64;
        }
        if self.offset < offset {
            return Err(past_the_end(offset));
        }
        Ok(())
    }

    /// The next block of whole frames. It is empty only at the end.
    pub fn next_block(&mut self, scheduler: &Scheduler) -> Result<Scanned> {
        let carried = self.carried.take();
        let carried = carried.as_deref().unwrap_or_default();
        // A small file gets a small block, because columns keep their blocks alive.
        let mut wanted = (self.file.len.saturating_mul(4).max(self.offset).clamp(4096, BLOCK_LEN as u64)
            as usize)
            .max(2 * carried.len());
        let mut block = Buffer::with_capacity(wanted)?;
        block.extend(carried)?;
        let check = match self.options {
            ReadOptions { skip: true, .. } => Check::Everything,
            // Payloads are verified during decoding, which runs on any number of threads.
            ReadOptions { verify: true, .. } => Check::Headers,
            _ => Check::Nothing,
        };
        let (walk, failure) = loop {
            let failure = self.fill(&mut block, wanted, scheduler).err();
            let walk = scheduler.timers.time(Phase::Reading, || framing::walk(&block, 0..block.len(), check));
            match walk.stop {
                // The block grows gradually, so a corrupt length cannot use more memory than the data needs.
                Stop::PartialFrame(len) if walk.end() == 0 && !self.ended && failure.is_none() => {
                    wanted = len.min(2 * wanted);
                }
                _ => break (walk, failure),
            }
        };

        let rest = &block[walk.end()..];
        let stopped_at = self.offset + walk.end() as u64;
        let frame_error = || corruption::describe(walk.stop, stopped_at, rest, rest.len() as u64);
        let mut scanned = Scanned::starting_at(self.offset);
        scanned.error = match (walk.stop, failure) {
            (Stop::BadHeader | Stop::BadPayload | Stop::TooLong(_), _) => Some(frame_error()),
            (_, Some(failure)) => Some(failure.at_offset(stopped_at)),
            (Stop::PartialHeader | Stop::PartialFrame(_), None) if self.ended => Some(frame_error()),
            _ => None,
        };
        self.ended |= scanned.error.is_some();
        if !self.ended {
            self.carried.insert(Buffer::with_capacity(rest.len())?).extend(rest)?;
        }
        let (storage, path) = (Arc::new(Storage::Buffered(block)), Some(Arc::clone(&self.file.path)));
        scanned.push(
            Chunk { storage, path, base: self.offset, file: self.file.id },
            walk.bounds,
            check == Check::Headers,
        );
        self.offset = stopped_at;
        Ok(scanned)
    }

    /// Inflates until `block` holds `wanted` bytes or the file ends. A failure keeps the earlier bytes.
    fn fill(&mut self, block: &mut Buffer, wanted: usize, scheduler: &Scheduler) -> Result<()> {
        let name = self.compression.name();
        while block.len() < wanted {
            scheduler.check_cancelled()?;
            scheduler.timers.time(Phase::Reading, || self.refill_input())?;
            let input = &self.input.as_deref().unwrap_or_default()[self.input_used..];
            if input.is_empty() && self.member.is_none() {
                self.ended = true;
                break;
            }
            let member = self.member.get_or_insert_with(|| match self.compression {
                Compression::Gzip => Decompress::new_gzip(15),
                _ => Decompress::new(true),
            });
            let before = (member.total_in(), member.total_out());
            let room = wanted - block.len();
            let output = block.spare(room)?;
            let status = scheduler
                .timers
                .time(Phase::Inflating, || member.decompress(input, output, FlushDecompress::None));
            let (read, written) = (member.total_in() - before.0, member.total_out() - before.1);
            self.input_used += read as usize;
            block.advance::<u8>(written as usize);

            let has_no_output = member.total_out() == 0;
            let problem = match status {
                Ok(Status::StreamEnd) => {
                    (self.member, self.members_ended) = (None, self.members_ended + 1);
                    continue;
                }
                Ok(_) if read + written > 0 => continue,
                _ if has_no_output && self.members_ended > 0 => {
                    format!(
                        "the {name} stream is followed by bytes that are not {name}, or by a truncated stream"
                    )
                }
                Ok(_) => format!("the file is truncated: its {name} stream stops early"),
                Err(error) if has_no_output => {
                    format!("this is not a {name} file, or its start is damaged ({error})")
                }
                Err(error) => format!("the {name} stream is damaged ({error})"),
            };
            return Err(Error::corrupt(format!(
                "{problem}. Check `compression`, or restore the file from a good copy."
            )));
        }
        Ok(())
    }

    fn refill_input(&mut self) -> Result<()> {
        if self.input.as_ref().is_none_or(|input| self.input_used == input.len()) {
            let len = INPUT_LEN.min(self.file.len - self.file_used) as usize;
            (self.input, self.input_used) = (None, 0);
            let mut input = Buffer::with_capacity(len)?;
            self.file.append_to(&mut input, self.file_used, len)?;
            self.file.check_unchanged()?;
            self.file_used += len as u64;
            if let Some(download) = self.file.download() {
                download.discard_before(self.file_used);
            }
            self.input = Some(input);
        }
        Ok(())
    }
}
