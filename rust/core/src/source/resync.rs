//! Finding where the records of an uncompressed file go on after damage.
//!
//! A payload may itself hold frames, so the next valid header proves nothing. What is left of the damaged
//! frame is asked for its end first, and only if it cannot tell is the file searched.

use super::PlainFile;
use crate::Result;
use crate::framing::{self, HEADER_LEN, MAX_PAYLOAD, OVERHEAD, Stop};
use crate::pipeline::Scheduler;

/// Short, so that dense damage reads little in vain.
const FIRST_SEARCH: u64 = 4 << 10;
const MAX_SEARCH: u64 = 4 << 20;

/// Passes over the damage in one stretch of a file, from front to back.
pub(super) struct Resync<'a> {
    file: &'a PlainFile,
    /// The bytes up to here were checksummed once in vain. Not doing so again keeps the time linear.
    pub doubted: u64,
}

impl<'a> Resync<'a> {
    pub fn new(file: &'a PlainFile) -> Self {
        Self { file, doubted: 0 }
    }

    /// Where to go on after the frame at `offset`, and whether that had to be searched for.
    pub fn after(&mut self, offset: u64, stop: Stop, scheduler: &Scheduler) -> Result<(u64, bool)> {
        let Some(header) = self.header(offset)? else { return Ok((self.file.len, false)) };
        let end_of = |len: u64| offset.saturating_add(len).saturating_add(OVERHEAD as u64);
        let declared_end = end_of(framing::declared_len(&header));
        match stop {
            Stop::BadPayload if offset < self.doubted || self.is_boundary(declared_end)? => {
                return Ok((declared_end, false));
            }
            // The next header is damaged too, or this record was cut short and others were appended.
            Stop::BadPayload => self.doubted = declared_end,
            Stop::BadHeader => {
                if let Some(len) = framing::recovered_len(&header) {
                    return Ok((end_of(len).min(self.file.len), false));
                }
                for len in
                    framing::suggested_lens(&header).into_iter().filter(|len| *len <= MAX_PAYLOAD as u64)
                {
                    if len > 0 && offset >= self.doubted && self.is_boundary(end_of(len))? {
                        let payload = offset + HEADER_LEN as u64..end_of(len);
                        let chunk = self.file.load(payload.clone())?;
                        let bytes = &chunk.storage[(payload.start - chunk.base) as usize..];
                        if framing::payload_is_valid(bytes, len as usize, &[]) {
                            return Ok((payload.end, false));
                        }
                        self.doubted = payload.end;
                    }
                }
            }
            _ => return Ok((declared_end.min(self.file.len), false)),
        }
        let found = self.search(offset + 1, scheduler)?;
        Ok((found, found < self.file.len))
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
        let mut stride = FIRST_SEARCH;
        while start < self.file.len {
            scheduler.check_cancelled()?;
            let end = self.file.len.min(start + stride);
            let chunk = self.file.load(start..end + HEADER_LEN as u64)?;
            let range = (start - chunk.base) as usize..(end - chunk.base) as usize;
            if let Some(found) = framing::find_header(&chunk.storage, range) {
                return Ok(chunk.offset(found));
            }
            (start, stride) = (end, MAX_SEARCH.min(2 * stride));
        }
        Ok(self.file.len)
    }
}
