//! zstd, of one frame or many.

use ::zstd::stream::raw::{Decoder, Operation};

use super::{SeekPoint, Stream};
use crate::Result;
use crate::memory::Buffer;
use crate::pipeline::Scheduler;
use crate::source::Compression;

pub(super) struct Zstd {
    decoder: Decoder<'static>,
    /// The inflated offset of the current zstd frame. It is `None` between two, where the file may end.
    frame_start: Option<u64>,
}

impl Zstd {
    pub fn new() -> Result<Self> {
        Ok(Self { decoder: Decoder::new()?, frame_start: None })
    }

    /// Appends at most `room` bytes, which may be none. Returns false at the end of the file.
    pub fn step(
        &mut self,
        stream: &mut Stream,
        output: &mut Buffer,
        room: usize,
        scheduler: &Scheduler,
    ) -> Result<bool> {
        let (bit, offset) = (8 * stream.input.position(), stream.offset);
        let input = stream.input.peek(1, scheduler)?;
        if self.frame_start.is_none() {
            if input.is_empty() {
                return Ok(false);
            }
            if let Some(recorder) = stream.recorder.as_mut().filter(|recorder| recorder.wants(offset, true)) {
                recorder.add_point(SeekPoint { bit, offset, window: Vec::new() });
            }
        }
        let has_output = *self.frame_start.get_or_insert(offset) < offset;
        // A call that fails does not say what it wrote. So one call only writes, and the other only reads.
        let mut outcome = self.decoder.run_on_buffers(&[], output.spare(room)?);
        if outcome.as_ref().is_ok_and(|status| status.bytes_written == 0 && status.remaining > 0) {
            if input.is_empty() {
                return Err(stream.failure(Compression::Zstd, has_output, None));
            }
            outcome = self.decoder.run_on_buffers(input, &mut []);
        }
        let status = outcome
            .map_err(|error| stream.failure(Compression::Zstd, has_output, Some(&error.to_string())))?;
        output.advance::<u8>(status.bytes_written);
        stream.advance(status.bytes_read, status.bytes_written);
        if status.remaining == 0 {
            self.frame_start = None;
            stream.end_member();
        }
        Ok(true)
    }
}
