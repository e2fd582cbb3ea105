//! Inflates whole segments with libdeflate, which is faster than zlib but cannot stream or take a window.
//!
//! rapidrec compresses its files in independent segments, each of which ends with a sync marker. Without an index
//! the markers are found by searching, so a match may be a coincidence, and another writer's segment may refer
//! to the one before. In both cases inflating it alone fails, and the caller continues with zlib.

use std::collections::VecDeque;

use super::input::Input;
use crate::Result;
use crate::memory::Buffer;
use crate::pipeline::{Phase, Scheduler, TaskHandle};
use crate::source::Compression;

/// The end of an empty stored block.
pub(super) const SYNC_MARKER: [u8; 4] = [0, 0, 0xff, 0xff];
/// The inflated length of a segment that rapidrec writes.
pub(crate) const SEGMENT_LEN: usize = 512 << 10;
const MAX_STORED_LEN: usize = SEGMENT_LEN + SEGMENT_LEN / 4;
/// zlib is faster for shorter segments, such as those of a writer that flushes after each record.
const MIN_USEFUL_LEN: usize = 16 << 10;
const MAX_FAILURES_IN_A_ROW: u8 = 3;
/// The room before a segment's bytes, where a reader can put the start of a frame that the segment continues.
/// A buffer of a segment's size has this much to spare anyway.
pub(super) const HEADROOM: usize = 120 << 10;

/// A last stored block, which holds `SENTINEL`. That comes out whole only if the input ended between blocks.
const LAST_BLOCK_HEADER: [u8; 5] = [1, 8, 0, !8, !0];
const SENTINEL: [u8; 8] = *b"\x9a\x3c\xe1\x57\x0b\xd4\x6f\x82";
/// The room that [`inflate_whole`] needs beyond the inflated bytes.
pub(crate) const EXTRA_ROOM: usize = SENTINEL.len();

/// `stored` as a finished deflate stream.
pub(super) fn finished(stored: &[u8]) -> Result<Buffer> {
    let mut stream = Buffer::with_capacity(stored.len() + LAST_BLOCK_HEADER.len() + SENTINEL.len())?;
    [stored, &LAST_BLOCK_HEADER, &SENTINEL].iter().try_for_each(|bytes| stream.extend(bytes))?;
    Ok(stream)
}

/// Appends the content of a [`finished`] stream, if it is valid alone and has at most `max_len` bytes.
pub(super) fn inflate_whole(stream: &[u8], output: &mut Buffer, max_len: usize) -> Result<bool> {
    let room = output.spare(max_len + EXTRA_ROOM)?;
    match libdeflater::Decompressor::new().deflate_decompress(stream, room) {
        Ok(len) if room[..len].ends_with(&SENTINEL) => output.advance::<u8>(len - SENTINEL.len()),
        _ => return Ok(false),
    }
    Ok(true)
}

pub(super) struct Segment {
    /// The inflated bytes come after [`HEADROOM`] others.
    pub bytes: Buffer,
    pub checksum: u32,
}

/// The segments that are being inflated ahead of a stream.
pub(super) struct Segments {
    /// Each with its offset in the file. The input is at the end of the last.
    pending: VecDeque<(u64, TaskHandle<Option<Segment>>)>,
    pub max_pending: usize,
    taken: usize,
    failures: u8,
}

impl Segments {
    pub fn new() -> Self {
        Self { pending: VecDeque::new(), max_pending: 1, taken: 0, failures: 0 }
    }

    pub fn are_worth_trying(&self) -> bool {
        self.failures < MAX_FAILURES_IN_A_ROW && self.max_pending > 0
    }

    /// The next segment. With `None`, the input is back at the deflate block that comes next.
    pub fn next(
        &mut self,
        input: &mut Input,
        compression: Compression,
        scheduler: &Scheduler,
    ) -> Result<Option<Segment>> {
        // The number grows, so that reading only a few records is cheap.
        while self.pending.len() < self.max_pending.min(1 + self.taken)
            && self.are_worth_trying()
            && let Some(len) = next_segment_len(input, scheduler)?
        {
            let stream = finished(&input.peek(len, scheduler)?[..len])?;
            let task = TaskHandle::post(scheduler, move |scheduler| {
                scheduler.timers.time(Phase::Inflating, || {
                    let mut bytes = Buffer::with_capacity(HEADROOM + SEGMENT_LEN + EXTRA_ROOM)?;
                    bytes.append_spare(HEADROOM)?;
                    let is_valid = inflate_whole(&stream, &mut bytes, SEGMENT_LEN)?;
                    let checksum = compression.checksum(compression.first_checksum(), &bytes[HEADROOM..]);
                    Ok(is_valid.then_some(Segment { bytes, checksum }))
                })
            });
            self.pending.push_back((input.position(), task));
            input.consume(len);
        }
        if let Some((start, task)) = self.pending.pop_front() {
            if let Some(segment) = task.wait(scheduler)? {
                let is_useful = segment.bytes.len() >= HEADROOM + MIN_USEFUL_LEN;
                self.taken += 1;
                self.failures = if is_useful { 0 } else { self.failures.saturating_add(1) };
                return Ok(Some(segment));
            }
            self.pending.clear();
            input.seek(start);
        }
        // A file that starts without a segment has none, so zlib need not stop to look for markers.
        self.failures = if self.taken == 0 { MAX_FAILURES_IN_A_ROW } else { self.failures.saturating_add(1) };
        Ok(None)
    }
}

/// The number of bytes up to the end of the next sync marker, if that is near enough.
fn next_segment_len(input: &mut Input, scheduler: &Scheduler) -> Result<Option<usize>> {
    let mut searched = 0_usize;
    loop {
        let bytes = input.peek(searched + 1, scheduler)?;
        let (start, end) = (searched.saturating_sub(SYNC_MARKER.len()), bytes.len().min(MAX_STORED_LEN));
        if let Some(found) = memchr::memmem::find(&bytes[start..end], &SYNC_MARKER) {
            return Ok(Some(start + found + SYNC_MARKER.len()));
        }
        if end == searched || end == MAX_STORED_LEN {
            return Ok(None);
        }
        searched = end;
    }
}
