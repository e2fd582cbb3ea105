//! The stored bytes of a compressed file, read a little ahead of the codec.

use std::ops::Range;

use crate::Result;
use crate::memory::Buffer;
use crate::pipeline::{Phase, Scheduler};
use crate::source::file::OpenFile;

const MIN_READ_LEN: usize = 256 << 10;

pub(super) struct Input {
    pub file: OpenFile,
    buffer: Buffer,
    /// The offset of `buffer` in the file.
    start: u64,
    consumed: usize,
    end: u64,
}

impl Input {
    pub fn new(file: OpenFile) -> Result<Self> {
        let end = if file.is_pipe() { u64::MAX } else { file.len };
        Ok(Self { end, file, buffer: Buffer::with_capacity(0)?, start: 0, consumed: 0 })
    }

    pub fn limit_to(&mut self, offsets: Range<u64>) {
        self.end = offsets.end.min(self.file.len);
        self.seek(offsets.start.min(self.end));
    }

    /// The offset of the next byte.
    pub fn position(&self) -> u64 {
        self.start + self.consumed as u64
    }

    pub fn seek(&mut self, offset: u64) {
        if (self.start..=self.start + self.buffer.len() as u64).contains(&offset) {
            self.consumed = (offset - self.start) as usize;
        } else {
            self.buffer.truncate(0);
            (self.start, self.consumed) = (offset, 0);
        }
    }

    /// The next bytes: at least `min_len`, unless the file ends sooner.
    pub fn peek(&mut self, min_len: usize, scheduler: &Scheduler) -> Result<&[u8]> {
        let (kept, read_until) = (self.buffer.len() - self.consumed, self.start + self.buffer.len() as u64);
        if kept < min_len && read_until < self.end {
            let len = (self.end - read_until).min((min_len - kept).max(MIN_READ_LEN) as u64) as usize;
            let mut buffer = Buffer::with_capacity(kept + len)?;
            buffer.extend(&self.buffer[self.consumed..])?;
            let read = || self.file.append_some(&mut buffer, read_until, len.min(min_len - kept), len);
            scheduler.timers.time(Phase::Reading, read)?;
            self.file.check_unchanged()?;
            if let Some(download) = self.file.download() {
                download.discard_before(read_until + len as u64);
            }
            (self.start, self.consumed, self.buffer) = (self.position(), 0, buffer);
        }
        Ok(&self.buffer[self.consumed..])
    }

    /// Moves past `len` of the bytes that [`Self::peek`] gave.
    pub fn consume(&mut self, len: usize) {
        self.consumed += len;
    }
}
