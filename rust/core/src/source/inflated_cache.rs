//! Random access to compressed files, which can only be inflated from their start.

use std::collections::VecDeque;
use std::ops::Range;

use super::{Inflater, Opened};
use crate::memory::Buffer;
use crate::pipeline::Scheduler;
use crate::records::{BAD_HEADER, Chunk};
use crate::{Error, Result};

const MAX_BYTES: usize = 128 << 20;
const MAX_BLOCKS: usize = 4096;
const MAX_STREAMS: usize = 8;

/// The latest blocks, and streams that can go on from where they stopped.
#[derive(Default)]
pub(crate) struct InflatedCache {
    blocks: VecDeque<(usize, Range<u64>, Chunk)>,
    bytes: usize,
    streams: VecDeque<(usize, Box<Inflater>)>,
}

impl InflatedCache {
    /// Appends the frame at `offsets` of the file numbered `file`, which `open` opens.
    pub fn append_to(
        &mut self,
        buffer: &mut Buffer,
        file: usize,
        offsets: Range<u64>,
        open: impl Fn() -> Result<Opened>,
        scheduler: &Scheduler,
    ) -> Result<()> {
        let misfit = || Error::corrupt(BAD_HEADER).at_offset(offsets.start);
        loop {
            let mut blocks = self.blocks.iter().rev();
            if let Some((_, _, chunk)) =
                blocks.find(|(known, range, _)| *known == file && range.contains(&offsets.start))
            {
                let frame = (offsets.start - chunk.base) as usize..(offsets.end - chunk.base) as usize;
                return buffer.extend(chunk.storage.get(frame).ok_or_else(misfit)?);
            }
            let earlier = self
                .streams
                .iter()
                .position(|(known, stream)| *known == file && stream.offset <= offsets.start);
            let mut stream = match earlier.and_then(|place| self.streams.remove(place)) {
                Some((_, stream)) => stream,
                None => match open()? {
                    Opened::Compressed(stream) => stream,
                    Opened::Plain(_) => return Err(misfit()),
                },
            };
            let scanned = stream.next_block(scheduler)?;
            if stream.ended && scanned.offsets.end <= offsets.start {
                return Err(scanned.damage.unwrap_or_else(misfit));
            }
            scanned
                .blocks
                .into_iter()
                .for_each(|block| self.keep(file, scanned.offsets.clone(), block.chunk));
            if !stream.ended {
                self.streams.push_front((file, stream));
                self.streams.truncate(MAX_STREAMS);
            }
        }
    }

    fn keep(&mut self, file: usize, offsets: Range<u64>, chunk: Chunk) {
        self.bytes += chunk.storage.len();
        while (self.bytes > MAX_BYTES || self.blocks.len() >= MAX_BLOCKS)
            && let Some((_, _, oldest)) = self.blocks.pop_front()
        {
            self.bytes -= oldest.storage.len();
        }
        self.blocks.push_back((file, offsets, chunk));
    }
}
