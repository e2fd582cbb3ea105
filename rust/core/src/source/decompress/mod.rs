//! Turns a compressed file into its bytes, from its start or from a seek point. Frames are unknown here.

mod array_record;
mod deflate;
mod input;
mod seek;
mod segments;
mod snappy;
mod zlib;
mod zstd;

pub(super) use array_record::is_riegeli;
use array_record::{ArrayRecord, Damage};
pub(crate) use array_record::{ChunkReader, ChunkStart, Footer, SEGMENT_FRAMES_LEN};
use deflate::Deflate;
use input::Input;
use seek::SeekRecorder;
pub(crate) use seek::{SeekLog, WINDOW_LEN};
pub use seek::{SeekPoint, SeekRange};
pub(crate) use segments::{EXTRA_ROOM, SEGMENT_LEN};
use snappy::Snappy;

use self::zstd::Zstd;

use super::Compression;
use super::file::OpenFile;
use crate::memory::Buffer;
use crate::pipeline::{Phase, Scheduler};
use crate::{Error, Result};

const MAX_STEP_LEN: usize = 64 << 20;
const MAX_SKIPPED_AT_ONCE: u64 = 256 << 10;

enum Codec {
    Deflate(Box<Deflate>),
    Zstd(Zstd),
    Snappy(Snappy),
    ArrayRecord(Box<ArrayRecord>),
    /// For a pipe that is not compressed.
    None,
}

/// What every codec keeps of its place in the file.
struct Stream {
    input: Input,
    /// The inflated offset of the next byte.
    offset: u64,
    recorder: Option<SeekRecorder>,
    /// How many gzip members, zlib streams or zstd frames have ended.
    members_ended: u64,
}

/// Decompresses one file. It can only move forward, and after an error only by [`Self::pass_damage`].
pub(crate) struct Decompressor {
    codec: Codec,
    stream: Stream,
    pub ended: bool,
}

impl Decompressor {
    /// Starts at the start of `file`.
    pub fn new(file: OpenFile, compression: Compression) -> Result<Self> {
        let codec = match compression {
            Compression::Zstd => Codec::Zstd(Zstd::new()?),
            Compression::Snappy => Codec::Snappy(Snappy::default()),
            Compression::ArrayRecord => Codec::ArrayRecord(Box::default()),
            Compression::None => Codec::None,
            Compression::Gzip | Compression::Zlib => Codec::Deflate(Box::new(Deflate::new(compression)?)),
        };
        let stream = Stream { input: Input::new(file)?, offset: 0, recorder: None, members_ended: 0 };
        Ok(Self { codec, stream, ended: false })
    }

    /// Starts at `range.start`, and treats `range.stored_end` as the end of the file.
    pub fn resume(
        file: OpenFile,
        compression: Compression,
        range: &SeekRange,
        scheduler: &Scheduler,
    ) -> Result<Self> {
        let mut this = Self::new(file, compression)?;
        this.stream.input.limit_to(range.stored());
        this.stream.offset = range.start.offset;
        if let Codec::Deflate(deflate) = &mut this.codec {
            deflate.resume(&range.start, &mut this.stream, scheduler)?;
        }
        Ok(this)
    }

    /// Adds the seek points that it passes to `log`. Call it before reading.
    pub fn record_seek_points(&mut self, log: SeekLog) {
        self.stream.recorder = Some(SeekRecorder::new(log));
    }

    /// Lets other threads inflate this many segments ahead, if the file has independent segments.
    pub fn set_segments_ahead(&mut self, count: usize) {
        match &mut self.codec {
            Codec::Deflate(deflate) => deflate.segments.max_pending = count,
            Codec::ArrayRecord(chunks) => chunks.max_pending = count,
            _ => {}
        }
    }

    /// After an error, moves past the damage if the codec knows its extent. Reading may then go on.
    pub fn pass_damage(&mut self) -> Option<Damage> {
        let Codec::ArrayRecord(chunks) = &mut self.codec else { return None };
        chunks.damage.take().inspect(|damage| self.stream.offset += damage.len)
    }

    pub fn file(&mut self) -> &mut OpenFile {
        &mut self.stream.input.file
    }

    /// The inflated offset of the next byte.
    pub fn offset(&self) -> u64 {
        self.stream.offset
    }

    /// A guess of the whole file's inflated length, from the compression ratio so far.
    pub fn estimated_len(&self) -> u64 {
        let Stream { input, offset, .. } = &self.stream;
        let ratio = (*offset as f64 / input.position().max(1) as f64).max(1.0);
        let known_end = if let Codec::ArrayRecord(chunks) = &self.codec { chunks.footer_start } else { None };
        offset.saturating_add(
            (known_end.unwrap_or(input.file.len).saturating_sub(input.position()) as f64 * ratio) as u64,
        )
    }

    /// Appends bytes until `output` holds `wanted` or the file ends. A failure keeps the earlier bytes.
    pub fn fill(&mut self, output: &mut Buffer, wanted: usize, scheduler: &Scheduler) -> Result<()> {
        // A damaged index could ask for far more than the file holds, so only a usual size is allocated at once.
        output.spare::<u8>(wanted.saturating_sub(output.len()).min(MAX_STEP_LEN))?;
        while output.len() < wanted && !self.ended {
            scheduler.check_cancelled()?;
            let (stream, before) = (&mut self.stream, output.len());
            let room =
                stream.recorder.as_ref().map_or(MAX_STEP_LEN, |recorder| recorder.step_len(stream.offset));
            let room = room.min(wanted - before);
            let has_more = scheduler.timers.time(Phase::Inflating, || match &mut self.codec {
                Codec::Deflate(deflate) => deflate.step(stream, output, room, scheduler),
                Codec::Zstd(zstd) => zstd.step(stream, output, room, scheduler),
                Codec::Snappy(snappy) => snappy.step(stream, output, room, scheduler),
                Codec::ArrayRecord(chunks) => chunks.step(stream, output, room, scheduler),
                Codec::None => stream.copy(output, room, scheduler),
            });
            self.ended = !has_more?;
        }
        Ok(())
    }

    /// If the next bytes are a segment that is already in a buffer, takes that buffer, which spares a copy. From
    /// the returned position on, it holds `prefix` and then those bytes.
    pub fn take_segment(&mut self, prefix: &[u8], scheduler: &Scheduler) -> Result<Option<(Buffer, usize)>> {
        let Codec::Deflate(deflate) = &mut self.codec else { return Ok(None) };
        scheduler.timers.time(Phase::Inflating, || deflate.take_segment(prefix, &mut self.stream, scheduler))
    }

    /// How many inflated bytes it takes to reach the end of the current segment, if there is one.
    pub fn rest_of_segment(&self) -> Option<usize> {
        if let Codec::Deflate(deflate) = &self.codec { deflate.rest_of_segment() } else { None }
    }

    /// Drops the bytes before the inflated offset `offset`, or all if there are fewer.
    pub fn skip_to(&mut self, offset: u64, scheduler: &Scheduler) -> Result<()> {
        while self.offset() < offset && !self.ended {
            let wanted = (offset - self.offset()).min(MAX_SKIPPED_AT_ONCE) as usize;
            if let Err(error) = self.fill(&mut Buffer::with_capacity(wanted)?, wanted, scheduler)
                && (self.pass_damage().is_none() || self.offset() > offset)
            {
                return Err(error);
            }
        }
        Ok(())
    }

    /// Appends the bytes up to the seek point `next` in one faster step, if the codec can do that here.
    /// Call it right after [`Self::resume`].
    pub fn try_fill_to(
        &mut self,
        next: &SeekPoint,
        output: &mut Buffer,
        scheduler: &Scheduler,
    ) -> Result<()> {
        let Codec::Deflate(deflate) = &mut self.codec else { return Ok(()) };
        scheduler
            .timers
            .time(Phase::Inflating, || deflate.try_fill_to(next, &mut self.stream, output, scheduler))
    }
}

impl Stream {
    /// Moves past `read` stored bytes, which gave `written` inflated ones.
    fn advance(&mut self, read: usize, written: usize) {
        self.input.consume(read);
        self.offset += written as u64;
        if let Some(recorder) = &self.recorder
            && written > 0
        {
            // zstd leaves the last byte of a frame unconsumed until it has written everything.
            recorder.add_progress(self.offset, self.input.position() + 1);
        }
    }

    /// Appends at most `room` stored bytes as they are. Returns false at the end of the file.
    fn copy(&mut self, output: &mut Buffer, room: usize, scheduler: &Scheduler) -> Result<bool> {
        let bytes = self.input.peek(1, scheduler)?;
        let len = bytes.len().min(room);
        output.extend(&bytes[..len])?;
        self.advance(len, len);
        Ok(len > 0)
    }

    fn end_member(&mut self) {
        self.members_ended += 1;
        if let Some(recorder) = &self.recorder {
            recorder.add_member();
        }
    }

    /// The error for a member that cannot be continued. Without a `cause`, the input has run out.
    fn failure(&self, compression: Compression, has_output: bool, cause: Option<&str>) -> Error {
        let name = compression.name();
        let problem = match cause {
            _ if !has_output && self.members_ended > 0 => {
                format!(
                    "the {name} stream is followed by bytes that are not {name}, or by a truncated stream"
                )
            }
            None => format!("the file is truncated: its {name} stream stops early"),
            Some(cause) if has_output => format!("the {name} stream is damaged ({cause})"),
            Some(cause) => format!("this is not a {name} file, or its start is damaged ({cause})"),
        };
        Error::corrupt(format!("{problem}. Check `compression`, or restore the file from a good copy."))
    }
}
