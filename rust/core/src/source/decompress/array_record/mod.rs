//! ArrayRecord, as a codec whose inflated bytes are TFRecord frames. Everything above it then works unchanged.
//!
//! Chunks are read in order, and collected into segments that other threads decode. Each segment is a seek point.

mod chunk;
mod footer;

use std::collections::VecDeque;
use std::ops::Range;

pub(in crate::source) use chunk::is_riegeli;
use chunk::{ChunkDecoder, HEADER_LEN, Header, MARKER_SPACING};
pub(crate) use footer::{ChunkReader, ChunkStart, Footer};

use super::input::Input;
use super::seek::MIN_FLUSH_SPACING;
use super::{SeekPoint, Stream};
use crate::framing::Frames;
use crate::memory::Buffer;
use crate::pipeline::{Scheduler, TaskHandle};
use crate::{Error, ErrorKind, Result};

/// A segment ends with the chunk that takes its frames to this length. Saved loader state depends on it.
pub(crate) const SEGMENT_FRAMES_LEN: u64 = MIN_FLUSH_SPACING;

/// The records of a damaged chunk, and the length that their frames would have.
#[derive(Clone, Copy)]
pub(crate) struct Damage {
    pub records: u64,
    pub len: u64,
    stored_offset: u64,
}

enum Piece {
    /// With the number of its bytes that have been given.
    Frames(Frames, usize),
    /// The chunks after it can be read only if there is a `Damage`.
    Failure(Error, Option<Damage>),
    /// With its own offset.
    Footer(u64),
    /// With the offset that it gives for the footer.
    Postscript(u64),
}

struct Segment {
    stored: Range<u64>,
    frames_len: u64,
    pieces: TaskHandle<VecDeque<Piece>>,
}

#[derive(Default)]
pub(super) struct ArrayRecord {
    /// About how many MiB of frames other threads may decode ahead.
    pub max_pending: usize,
    pending: VecDeque<Segment>,
    has_read_all: bool,
    pieces: VecDeque<Piece>,
    /// What made the latest step fail, if it can be passed.
    pub damage: Option<Damage>,
    /// Where the postscript says that the footer is. It is looked up only after a failure.
    pub footer_start: Option<u64>,
    has_passed_damage: bool,
    footer_offset: Option<u64>,
    has_postscript: bool,
    /// It is read only if a chunk's header is damaged.
    footer: Option<Option<Footer>>,
}

impl ArrayRecord {
    /// Appends at most `room` bytes, which may be none. Returns false at the end of the file.
    pub fn step(
        &mut self,
        stream: &mut Stream,
        output: &mut Buffer,
        room: usize,
        scheduler: &Scheduler,
    ) -> Result<bool> {
        let is_past_records = self.footer_offset.is_some() || self.has_postscript;
        match self.pieces.pop_front() {
            None => return self.start_segment(stream, scheduler),
            Some(Piece::Frames(frames, given)) if !is_past_records => {
                let rest = &frames.slice(0..frames.count())[given..];
                let len = rest.len().min(room);
                output.extend(&rest[..len])?;
                stream.offset += len as u64;
                if len < rest.len() {
                    self.pieces.push_front(Piece::Frames(frames, given + len));
                }
            }
            Some(Piece::Failure(error, damage)) => {
                self.damage = damage.filter(|_| !is_past_records);
                self.footer_start = Footer::start(&stream.input.file)?;
                let offset = damage.map_or(stream.input.position(), |damage| damage.stored_offset);
                if self.is_after_last_record(offset, stream.input.file.len) {
                    self.damage = Some(Damage { records: 0, len: 0, stored_offset: offset });
                    (self.pending, self.pieces) = Default::default();
                    (self.has_read_all, self.has_postscript) = (true, true);
                }
                self.has_passed_damage = true;
                return Err(error);
            }
            Some(Piece::Footer(offset)) if !is_past_records => self.footer_offset = Some(offset),
            Some(Piece::Postscript(offset))
                if !self.has_postscript
                    && self.footer_offset.map_or(self.has_passed_damage, |own| own == offset) =>
            {
                self.has_postscript = true;
            }
            Some(_) => {
                return Err(Error::corrupt(
                    "the ArrayRecord file does not end after its footer. Such files cannot be joined with `cat`, \
                     so give them as a list.",
                ));
            }
        }
        Ok(true)
    }

    /// Whether a failure at or just after the start of the chunk at `offset` costs no records. Those of the footer
    /// are not the user's.
    fn is_after_last_record(&self, offset: u64, file_len: u64) -> bool {
        match (self.footer_offset, self.footer_start) {
            (Some(passed), Some(start)) => passed == start,
            (Some(_), None) => file_len > 0 && offset + MARKER_SPACING >= file_len,
            (None, Some(start)) => {
                (start..=chunk::end_of(start.min(file_len), HEADER_LEN as u64)).contains(&offset)
            }
            (None, None) => false,
        }
    }

    fn start_segment(&mut self, stream: &mut Stream, scheduler: &Scheduler) -> Result<bool> {
        let has_room = |this: &Self| {
            let pending_len: u64 = this.pending.iter().map(|segment| segment.frames_len).sum();
            this.pending.is_empty()
                || (pending_len < (this.max_pending as u64) << 20 && this.pending.len() < 64)
        };
        while !self.has_read_all && has_room(self) {
            let segment = self.read_segment(&mut stream.input, scheduler)?;
            self.pending.push_back(segment);
        }
        let Some(Segment { stored, frames_len, pieces }) = self.pending.pop_front() else {
            return if self.has_postscript { Ok(false) } else { Err(truncated()) };
        };
        if let Some(recorder) = &mut stream.recorder {
            recorder.add_point(SeekPoint {
                bit: 8 * stored.start,
                offset: stream.offset,
                window: Vec::new(),
            });
            recorder.add_progress(stream.offset + frames_len, stored.end);
        }
        self.pieces = pieces.wait(scheduler)?;
        Ok(true)
    }

    fn read_segment(&mut self, input: &mut Input, scheduler: &Scheduler) -> Result<Segment> {
        let (start, mut frames_len) = (input.position(), 0);
        let (mut chunks, mut data) = (Vec::new(), Buffer::with_capacity(SEGMENT_FRAMES_LEN as usize)?);
        while frames_len < SEGMENT_FRAMES_LEN && !self.has_read_all {
            scheduler.check_cancelled()?;
            match self.read_chunk(input, &mut data, scheduler)? {
                Some(Ok(header)) if header.records == 0 => {}
                Some(chunk) => {
                    frames_len += match &chunk {
                        Ok(header) => header.frames_len(),
                        Err((_, damage)) => damage.map_or(0, |damage| damage.len),
                    };
                    self.has_read_all = matches!(chunk, Err((_, None)));
                    chunks.push(chunk);
                }
                None => self.has_read_all = true,
            }
        }
        let pieces = TaskHandle::post(scheduler, move |_| decode(chunks, &data, frames_len));
        Ok(Segment { stored: start..input.position(), frames_len, pieces })
    }

    /// Moves past one chunk, and appends its data if it has records. `None` is the end of the input.
    fn read_chunk(
        &mut self,
        input: &mut Input,
        data: &mut Buffer,
        scheduler: &Scheduler,
    ) -> Result<Option<Chunk>> {
        let (offset, data_start) = (input.position(), data.len());
        let mut read_until = |end: u64, data: &mut Buffer| {
            let (start, len) = (input.position(), (end - input.position()) as usize);
            let stored = input.peek(len, scheduler)?;
            let found = len.min(stored.len());
            chunk::append_without_markers(&stored[..found], start, data)?;
            input.consume(found);
            Ok::<_, Error>(found == len)
        };
        if !read_until(chunk::end_of(offset, HEADER_LEN as u64), data)? {
            return Ok((input.position() > offset).then(|| Err((truncated(), None))));
        }
        let header = Header::parse(&data[data_start..], offset);
        data.truncate(data_start);
        let Some(header) = header else { return self.pass_damaged_header(offset, input).map(Some) };
        if let Err(error) = header.check_supported() {
            return Ok(Some(Err((error, None))));
        }
        let is_whole = read_until(header.data_end(), data)?;
        if header.records == 0 {
            data.truncate(data_start);
        }
        input.seek(header.end());
        Ok(Some(if is_whole { Ok(header) } else { Err((truncated(), None)) }))
    }

    /// The footer says how many records the chunk had, and where the next one starts.
    #[cold]
    fn pass_damaged_header(&mut self, offset: u64, input: &mut Input) -> Result<Chunk> {
        let error = chunk::damaged(offset, "its header does not match its hash");
        let footer = match &mut self.footer {
            Some(footer) => footer,
            vacant => vacant.insert(Footer::read(input.file.clone())?),
        };
        let starts = footer.as_ref().map_or(&[][..], |footer| &footer.0);
        let next = starts.partition_point(|start| start.stored_offset <= offset);
        let Some(end) = starts.get(next) else { return Ok(Err((error, None))) };
        // A chunk that is not listed is padding, or the file's signature.
        let start = starts[..next].last().filter(|start| start.stored_offset == offset).unwrap_or(end);
        input.seek(end.stored_offset);
        let (records, len) = (end.record - start.record, end.offset - start.offset);
        Ok(Err((error, Some(Damage { records, len, stored_offset: offset }))))
    }
}

type Chunk = std::result::Result<Header, (Error, Option<Damage>)>;

/// `data` is that of the valid ones of `chunks`.
fn decode(chunks: Vec<Chunk>, mut data: &[u8], frames_len: u64) -> Result<VecDeque<Piece>> {
    let (mut pieces, mut decoder) = (VecDeque::new(), ChunkDecoder::new()?);
    let mut capacity = frames_len.min(4 * SEGMENT_FRAMES_LEN) as usize;
    for chunk in chunks {
        let header = match chunk {
            Ok(header) => header,
            Err((error, damage)) => {
                pieces.push_back(Piece::Failure(error, damage));
                continue;
            }
        };
        let own = data.split_off(..header.data_len as usize).expect("the chunk was read whole");
        let mut payloads = match decoder.decode(&header, own) {
            Err(error) if matches!(error.kind, ErrorKind::Corrupt) => {
                let damage = Damage {
                    records: header.records,
                    len: header.frames_len(),
                    stored_offset: header.offset,
                };
                pieces.push_back(Piece::Failure(error, Some(damage)));
                continue;
            }
            payloads => payloads?,
        };
        if let Some(offset) = footer::footer_offset(&header, payloads.clone()) {
            pieces.push_back(Piece::Postscript(offset));
        } else if Footer::parse(&header, payloads.clone()).is_some() {
            pieces.push_back(Piece::Footer(header.offset));
        } else {
            let mut frames = match pieces.pop_back() {
                Some(Piece::Frames(frames, _)) => frames,
                other => {
                    pieces.extend(other);
                    Frames::with_capacity(std::mem::take(&mut capacity).max(header.frames_len() as usize))?
                }
            };
            payloads.try_for_each(|payload| frames.push(payload))?;
            pieces.push_back(Piece::Frames(frames, 0));
        }
    }
    Ok(pieces)
}

fn truncated() -> Error {
    Error::corrupt(
        "the ArrayRecord file is truncated: it has no footer at its end. Its writer was not closed, a copy is \
         incomplete, or it is a plain Riegeli file.",
    )
}
