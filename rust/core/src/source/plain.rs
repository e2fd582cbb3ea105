//! Uncompressed files, which any number of threads can scan at once.

use std::ops::Range;
use std::sync::Arc;

use super::file::{OpenFile, Origin, SourceFile};
use super::resync::Resync;
use super::{Download, ReadOptions, Scanned, corruption};
use crate::framing::{self, Check, HEADER_LEN, OVERHEAD, Stop, Walk};
use crate::memory::{Buffer, Map, Storage};
use crate::pipeline::{Phase, Scheduler};
use crate::records::{Chunk, file_shrank};
use crate::{Result, Skipped};

/// Reading a smaller file is cheaper than mapping it.
const MIN_MAPPED_LEN: u64 = 64 << 10;

/// Payloads of at least this length are verified during decoding, so that they are loaded from memory only
/// once. Shorter ones are verified during the walk, which loads most of their bytes anyway.
const MIN_DEFERRED_LEN: u64 = 1024;

enum Access {
    Mapped(Chunk),
    Read(OpenFile),
}

/// An uncompressed file.
pub(crate) struct PlainFile {
    access: Access,
    pub len: u64,
    options: ReadOptions,
}

impl PlainFile {
    pub fn new(source: &SourceFile, file: OpenFile, options: ReadOptions) -> Result<Self> {
        let len = file.len;
        let map = || match &file.origin {
            Origin::Local(handle, _) => Map::new(handle, len).map(|map| Arc::new(Storage::Mapped(map))),
            _ => None,
        };
        let storage = if options.mmap && len >= MIN_MAPPED_LEN {
            file.check_unchanged()?;
            source.mapping(map)
        } else {
            None
        };
        let access = match storage {
            Some(storage) => Access::Mapped(Chunk::new(storage, &file.path, file.id, 0)),
            None => Access::Read(file),
        };
        Ok(Self { access, len, options })
    }

    /// The bytes of `chunk` as a file, whose offsets start at 0.
    pub fn in_memory(chunk: Chunk, options: ReadOptions) -> Self {
        Self { len: chunk.storage.len() as u64, access: Access::Mapped(Chunk { base: 0, ..chunk }), options }
    }

    /// The whole file, if it is mapped.
    pub fn mapping(&self) -> Option<&Chunk> {
        if let Access::Mapped(chunk) = &self.access { Some(chunk) } else { None }
    }

    pub fn download(&self) -> Option<&Download> {
        if let Access::Read(file) = &self.access { file.download() } else { None }
    }

    /// Fails if the file has changed since it was listed. Call it after reading, to validate what was read.
    pub fn check_unchanged(&self) -> Result<()> {
        match &self.access {
            Access::Mapped(chunk) if chunk.storage.is_intact() => Ok(()),
            Access::Mapped(_) => Err(file_shrank()),
            Access::Read(file) => file.check_unchanged(),
        }
    }

    /// Appends a copy of the bytes at `offsets` to `buffer`.
    pub fn append_to(&self, buffer: &mut Buffer, offsets: Range<u64>) -> Result<()> {
        match &self.access {
            Access::Mapped(chunk) => buffer.extend(
                chunk.storage.get(offsets.start as usize..offsets.end as usize).ok_or_else(file_shrank)?,
            ),
            Access::Read(file) => {
                file.append_to(buffer, offsets.start, (offsets.end - offsets.start) as usize)
            }
        }
    }

    /// A chunk that covers at least `offsets`, or up to the end of the file.
    pub fn load(&self, offsets: Range<u64>) -> Result<Chunk> {
        let len = (offsets.end.min(self.len) - offsets.start) as usize;
        match &self.access {
            Access::Mapped(chunk) => {
                if let Storage::Mapped(map) = &*chunk.storage {
                    map.populate(offsets.start as usize..offsets.start as usize + len);
                }
                Ok(chunk.clone())
            }
            Access::Read(file) => {
                let mut buffer = Buffer::with_capacity(len)?;
                file.append_to(&mut buffer, offsets.start, len)?;
                Ok(Chunk::new(Arc::new(Storage::Buffered(buffer)), &file.path, file.id, offsets.start))
            }
        }
    }

    /// Finds the frames that start within `window`, which lies within the file.
    ///
    /// With `guess`, the window may begin inside a frame, and the scan starts at the first valid header.
    /// The caller may use the result only if the earlier frames end exactly at that header.
    pub fn scan(&self, window: Range<u64>, guess: bool, scheduler: &Scheduler) -> Result<Scanned> {
        scheduler.timers.time(Phase::Reading, || self.scan_untimed(window, guess, scheduler))
    }

    fn scan_untimed(&self, window: Range<u64>, guess: bool, scheduler: &Scheduler) -> Result<Scanned> {
        let mut chunk = self.load(window.start..window.end + HEADER_LEN as u64)?;
        let range = (window.start - chunk.base) as usize..(window.end - chunk.base) as usize;
        let first = if guess {
            framing::find_header(&chunk.storage, range.clone()).unwrap_or(range.end)
        } else {
            range.start
        };
        let check = match chunk.storage[first..].first_chunk().map_or(0, framing::declared_len) {
            _ if self.options.skip => Check::Everything,
            _ if !self.options.verify => Check::Nothing,
            ..MIN_DEFERRED_LEN if !self.options.defer_payload_checks => Check::Everything,
            _ => Check::Headers,
        };
        let (mut scanned, mut end) = (Scanned::starting_at(chunk.offset(first)), window.end);
        let mut resync = Resync::new(self);
        while scanned.offsets.end < end && scanned.error.is_none() {
            if let Some(stop) = self.extend(&mut scanned, &chunk, end, check)? {
                let offset = scanned.offsets.end;
                let bytes = &chunk.storage[(offset - chunk.base) as usize..];
                let error = corruption::describe(stop, offset, bytes, self.len - offset);
                if self.options.skip && error.is_foreign {
                    scanned.skipped =
                        Some(Skipped { unframed_bytes: self.len, ..Skipped::new(error, Some(self.len)) });
                    scanned.offsets.end = self.len;
                } else if self.options.skip {
                    let (next, took_search) = resync.after(offset, stop, scheduler)?;
                    let skipped = Skipped {
                        searched: took_search && next < self.len,
                        unframed_bytes: if took_search { next - offset } else { 0 },
                        ..Skipped::new(error, Some(next))
                    };
                    scanned.skipped = Skipped::join(scanned.skipped, Some(skipped));
                    scanned.offsets.end = next;
                } else {
                    scanned.error = Some(error);
                }
            }
            // The state of `resync` must not depend on where windows end, so the window is extended.
            if (end..resync.checksummed_until).contains(&scanned.offsets.end) {
                end = resync.checksummed_until;
                chunk = self.load(scanned.offsets.end..end + HEADER_LEN as u64)?;
            }
        }
        self.check_unchanged().map(|()| scanned)
    }

    /// Adds to `scanned` the frames that follow it and start before `end`, up to the first corrupt one.
    fn extend(&self, scanned: &mut Scanned, chunk: &Chunk, end: u64, check: Check) -> Result<Option<Stop>> {
        let range = (scanned.offsets.end - chunk.base) as usize..(end - chunk.base) as usize;
        let Walk { mut bounds, stop } = framing::walk(&chunk.storage, range, check);
        if stop != Stop::RangeEnd {
            bounds.shrink_to_fit();
        }
        scanned.push(chunk.clone(), bounds, check == Check::Headers);
        let offset = scanned.offsets.end;
        match stop {
            Stop::RangeEnd => Ok(None),
            // The last frame ends after the chunk. It is loaded only if its length fits in the file.
            Stop::PartialFrame(len) if len as u64 <= self.len - offset => {
                let frame = self.load(offset..offset + len as u64)?;
                if self.options.skip
                    && !framing::payload_is_valid(&frame.storage[HEADER_LEN..], len - OVERHEAD, &[])
                {
                    return Ok(Some(Stop::BadPayload));
                }
                scanned.push(frame, vec![0, len], self.options.verify && !self.options.skip);
                Ok(None)
            }
            stop => Ok(Some(stop)),
        }
    }
}
