//! Finds the next frame after corrupt data in an uncompressed file.
//!
//! A payload may itself hold frames, so the next valid header may not be a frame boundary. We first try to
//! get the end of the corrupt frame from its own header, and search the file only if that fails.

use super::PlainFile;
use crate::Result;
use crate::framing::{self, HEADER_LEN, MAX_PAYLOAD, OVERHEAD, Stop};
use crate::pipeline::Scheduler;

/// The first search is short, so that a file with many corrupt frames causes few wasted reads.
const FIRST_SEARCH_LEN: u64 = 4 << 10;
const MAX_SEARCH_LEN: u64 = 4 << 20;

/// Skips the corrupt data in one range of a file. Offsets must be given in increasing order.
pub(super) struct Resync<'a> {
    file: &'a PlainFile,
    /// The end of the last payload that failed its checksum. The bytes before it are not checksummed again,
    /// which keeps the time linear.
    pub checksummed_until: u64,
}

impl<'a> Resync<'a> {
    pub fn new(file: &'a PlainFile) -> Self {
        Self { file, checksummed_until: 0 }
    }

    /// The offset at which to continue after the corrupt frame at `offset`, and whether that took a search.
    pub fn after(&mut self, offset: u64, stop: Stop, scheduler: &Scheduler) -> Result<(u64, bool)> {
        let Some(header) = self.header(offset)? else { return Ok((self.file.len, false)) };
        let end_of = |len: u64| offset.saturating_add(len).saturating_add(OVERHEAD as u64);
        let declared_end = end_of(framing::declared_len(&header));
        match stop {
            Stop::BadPayload if offset < self.checksummed_until || self.is_boundary(declared_end)? => {
                return Ok((declared_end, false));
            }
            // The next header is corrupt too, or this record was truncated and others were appended.
            Stop::BadPayload => self.checksummed_until = declared_end,
            Stop::BadHeader => {
                if let Some(len) = framing::recovered_len(&header) {
                    return Ok((end_of(len).min(self.file.len), false));
                }
                for len in
                    framing::suggested_lens(&header).into_iter().filter(|len| *len <= MAX_PAYLOAD as u64)
                {
                    if len > 0 && offset >= self.checksummed_until && self.is_boundary(end_of(len))? {
                        let payload = offset + HEADER_LEN as u64..end_of(len);
                        let chunk = self.file.load(payload.clone())?;
                        let bytes = &chunk.storage[(payload.start - chunk.base) as usize..];
                        if framing::payload_is_valid(bytes, len as usize, &[]) {
                            return Ok((payload.end, false));
                        }
                        self.checksummed_until = payload.end;
                    }
                }
            }
            _ => return Ok((declared_end.min(self.file.len), false)),
        }
        Ok((self.search(offset + 1, scheduler)?, true))
    }

    fn header(&self, offset: u64) -> Result<Option<[u8; HEADER_LEN]>> {
        if offset.saturating_add(HEADER_LEN as u64) > self.file.len {
            return Ok(None);
        }
        let chunk = self.file.load(offset..offset + HEADER_LEN as u64)?;
        Ok(chunk.storage[(offset - chunk.base) as usize..].first_chunk().copied())
    }

    fn is_boundary(&self, offset: u64) -> Result<bool> {
        Ok(self
            .header(offset)?
            .map_or(offset <= self.file.len, |header| framing::recovered_len(&header).is_some()))
    }

    /// The first valid header from `start` on, or the end of the file.
    fn search(&self, mut start: u64, scheduler: &Scheduler) -> Result<u64> {
        let mut stride = FIRST_SEARCH_LEN;
        while start < self.file.len {
            scheduler.check_cancelled()?;
            let end = self.file.len.min(start + stride);
            let chunk = self.file.load(start..end + HEADER_LEN as u64)?;
            let range = (start - chunk.base) as usize..(end - chunk.base) as usize;
            if let Some(found) = framing::find_header(&chunk.storage, range) {
                return Ok(chunk.offset(found));
            }
            (start, stride) = (end, MAX_SEARCH_LEN.min(2 * stride));
        }
        Ok(self.file.len)
    }
}
