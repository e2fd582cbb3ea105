//! gzip and zlib. The checksum of a member is computed here, because libdeflate may inflate some of its bytes.

use super::segments::{self, HEADROOM, SEGMENT_LEN, SYNC_MARKER, Segments};
use super::zlib::{Step, Stop, Wrapper, Zlib};
use super::{SeekPoint, Stream, WINDOW_LEN};
use crate::Result;
use crate::memory::Buffer;
use crate::pipeline::Scheduler;
use crate::source::Compression;

enum State {
    /// The file may end here.
    BetweenMembers,
    Header,
    /// zlib is inflating.
    Blocks,
    /// libdeflate is inflating. This holds the latest segment, and the position of its next byte.
    Segments(Option<(Buffer, usize)>),
    Trailer,
}

pub(super) struct Deflate {
    compression: Compression,
    zlib: Zlib,
    state: State,
    pub segments: Segments,
    /// The latest output, while zlib is not the one that inflates.
    window: Vec<u8>,
    /// The inflated offset of the current member.
    member_start: u64,
    /// The member's checksum so far. It is unknown after resuming inside the member.
    checksum: Option<u32>,
    /// The last four bytes that zlib read.
    latest_input: [u8; 4],
}

impl Deflate {
    pub fn new(compression: Compression) -> Result<Self> {
        Ok(Self {
            compression,
            zlib: Zlib::new()?,
            state: State::BetweenMembers,
            segments: Segments::new(),
            window: Vec::new(),
            member_start: 0,
            checksum: None,
            latest_input: [0xff; 4],
        })
    }

    /// Starts at `point`. The input is at the byte that holds its first bit.
    pub fn resume(&mut self, point: &SeekPoint, stream: &mut Stream, scheduler: &Scheduler) -> Result<()> {
        let (used_bits, mut byte) = (point.bit as u8 % 8, 0);
        if used_bits > 0
            && let Some(first) = stream.input.peek(1, scheduler)?.first()
        {
            byte = *first;
            stream.input.consume(1);
        }
        self.zlib.restart(&point.window, byte, used_bits);
        self.state = match used_bits == 0 && point.window.is_empty() {
            true => State::Segments(None),
            false => State::Blocks,
        };
        Ok(())
    }

    /// See [`super::Decompressor::try_fill_to`].
    pub fn try_fill_to(
        &mut self,
        next: &SeekPoint,
        stream: &mut Stream,
        output: &mut Buffer,
        scheduler: &Scheduler,
    ) -> Result<()> {
        let may_stand_alone = matches!(std::mem::replace(&mut self.state, State::Blocks), State::Segments(_));
        let stored_len = (next.bit / 8).saturating_sub(stream.input.position()) as usize;
        let (len, before) = (next.offset.saturating_sub(stream.offset) as usize, output.len());
        if may_stand_alone
            && next.bit.is_multiple_of(8)
            && len > 0
            && let Some(stored) = stream.input.peek(stored_len, scheduler)?.get(..stored_len)
            && segments::inflate_whole(&segments::finished(stored)?, output, len)?
        {
            if output.len() == before + len {
                stream.advance(stored_len, len);
                self.zlib.restart(&output[before..], 0, 0);
            } else {
                output.truncate(before);
            }
        }
        Ok(())
    }

    /// See [`super::Decompressor::take_segment`].
    pub fn take_segment(
        &mut self,
        prefix: &[u8],
        stream: &mut Stream,
        scheduler: &Scheduler,
    ) -> Result<Option<(Buffer, usize)>> {
        if let State::Segments(latest) = &self.state
            && latest.as_ref().is_none_or(|(bytes, next)| *next == bytes.len())
        {
            self.next_segment(stream, scheduler)?;
        }
        let State::Segments(latest) = &mut self.state else { return Ok(None) };
        // A short rest would keep the whole buffer alive for a few records.
        let suits = |(bytes, next): &mut (Buffer, usize)| {
            prefix.len() <= *next && bytes.len() - *next >= SEGMENT_LEN / 2
        };
        let Some((mut bytes, next)) = latest.take_if(suits) else { return Ok(None) };
        stream.advance(0, bytes.len() - next);
        bytes[next - prefix.len()..next].copy_from_slice(prefix);
        Ok(Some((bytes, next - prefix.len())))
    }

    pub fn rest_of_segment(&self) -> Option<usize> {
        if let State::Segments(Some((bytes, next))) = &self.state { Some(bytes.len() - next) } else { None }
    }

    /// Appends at most `room` bytes, which may be none. Returns false at the end of the file.
    pub fn step(
        &mut self,
        stream: &mut Stream,
        output: &mut Buffer,
        room: usize,
        scheduler: &Scheduler,
    ) -> Result<bool> {
        match &mut self.state {
            State::BetweenMembers if stream.input.peek(1, scheduler)?.is_empty() => return Ok(false),
            State::BetweenMembers => {
                self.zlib.reset(if self.compression == Compression::Gzip {
                    Wrapper::Gzip
                } else {
                    Wrapper::Zlib
                });
                (self.member_start, self.checksum) = (stream.offset, Some(self.compression.first_checksum()));
                self.state = State::Header;
            }
            State::Header | State::Blocks => self.inflate(stream, output, room, scheduler)?,
            State::Segments(Some((bytes, given))) if *given < bytes.len() => {
                let len = room.min(bytes.len() - *given);
                output.extend(&bytes[*given..][..len])?;
                *given += len;
                stream.advance(0, len);
            }
            State::Segments(_) => self.next_segment(stream, scheduler)?,
            State::Trailer => self.check_trailer(stream, scheduler)?,
        }
        Ok(true)
    }

    fn inflate(
        &mut self,
        stream: &mut Stream,
        output: &mut Buffer,
        room: usize,
        scheduler: &Scheduler,
    ) -> Result<()> {
        let is_header = matches!(self.state, State::Header);
        let by_block = is_header || stream.recorder.is_some() || self.segments.are_worth_trying();
        let (input, room) = (stream.input.peek(1, scheduler)?, output.spare(room)?);
        let Step { read, written, stop } = self.zlib.inflate(input, room, by_block);
        for byte in &input[read.saturating_sub(4)..read] {
            self.latest_input.rotate_left(1);
            self.latest_input[3] = *byte;
        }
        self.checksum = self.checksum.map(|checksum| self.compression.checksum(checksum, &room[..written]));
        output.advance::<u8>(written);
        stream.advance(read, written);
        match stop {
            Stop::Failed(cause) => return Err(self.failure(stream, Some(&cause))),
            Stop::Inside if read + written == 0 => return Err(self.failure(stream, None)),
            Stop::Inside | Stop::AfterLastBlock => {}
            Stop::End => self.state = State::Trailer,
            Stop::BeforeBlock { unused_bits } => {
                if is_header {
                    self.zlib.reset(Wrapper::None);
                    self.state = State::Blocks;
                }
                let is_flush = is_header || (unused_bits == 0 && self.latest_input == SYNC_MARKER);
                if stream.recorder.is_some() {
                    self.record_seek_point(stream, unused_bits, is_flush, scheduler)?;
                } else if is_flush && self.segments.are_worth_trying() {
                    (self.window, self.state) = (self.zlib.window(), State::Segments(None));
                }
            }
        }
        Ok(())
    }

    fn record_seek_point(
        &mut self,
        stream: &mut Stream,
        unused_bits: u8,
        is_flush: bool,
        scheduler: &Scheduler,
    ) -> Result<()> {
        let Some(recorder) =
            stream.recorder.as_mut().filter(|recorder| recorder.wants(stream.offset, is_flush))
        else {
            return Ok(());
        };
        let mut window = self.zlib.window();
        if is_flush && !window.is_empty() {
            let input = stream.input.peek(2 * WINDOW_LEN, scheduler)?;
            if needs_no_window(&input[..input.len().min(2 * WINDOW_LEN)])? {
                window = Vec::new();
            } else if !recorder.wants(stream.offset, false) {
                // pigz's blocks refer back across its many sync markers, so those are no better than other places.
                return Ok(());
            }
        }
        let bit = 8 * stream.input.position() - u64::from(unused_bits);
        recorder.add_point(SeekPoint { bit, offset: stream.offset, window });
        Ok(())
    }

    fn next_segment(&mut self, stream: &mut Stream, scheduler: &Scheduler) -> Result<()> {
        let Some(segment) = self.segments.next(&mut stream.input, self.compression, scheduler)? else {
            self.zlib.restart(&self.window, 0, 0);
            self.state = State::Blocks;
            return Ok(());
        };
        let len = segment.bytes.len() - HEADROOM;
        self.checksum =
            self.checksum.map(|sum| self.compression.join_checksums(sum, segment.checksum, len as u64));
        self.window.drain(..(self.window.len() + len).saturating_sub(WINDOW_LEN).min(self.window.len()));
        self.window.extend(&segment.bytes[HEADROOM + len.saturating_sub(WINDOW_LEN)..]);
        self.state = State::Segments(Some((segment.bytes, HEADROOM)));
        Ok(())
    }

    fn check_trailer(&mut self, stream: &mut Stream, scheduler: &Scheduler) -> Result<()> {
        let expected =
            self.compression.trailer(self.checksum.unwrap_or(0), stream.offset - self.member_start);
        match stream.input.peek(expected.len(), scheduler)?.get(..expected.len()) {
            None => return Err(self.failure(stream, None)),
            Some(found) if self.checksum.is_some() && found != expected => {
                return Err(self.failure(stream, Some("incorrect data check")));
            }
            Some(_) => stream.advance(expected.len(), 0),
        }
        stream.end_member();
        self.state = State::BetweenMembers;
        Ok(())
    }

    fn failure(&self, stream: &Stream, cause: Option<&str>) -> crate::Error {
        stream.failure(self.compression, stream.offset > self.member_start, cause)
    }
}

/// Whether the deflate blocks at the start of `input` refer to nothing before them.
fn needs_no_window(input: &[u8]) -> Result<bool> {
    let step = Zlib::new()?.inflate(input, Buffer::with_capacity(WINDOW_LEN)?.spare(WINDOW_LEN)?, false);
    Ok(step.written == WINDOW_LEN || matches!(step.stop, Stop::End))
}
