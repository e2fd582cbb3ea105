//! Random access to compressed files, which can only be inflated from their start.

use std::collections::VecDeque;
use std::ops::Range;

use super::{Inflater, Opened, ReadOptions, SourceFile};
use crate::memory::Buffer;
use crate::pipeline::Scheduler;
use crate::records::{BAD_HEADER, Chunk};
use crate::{Error, Result};

const MAX_BYTES: usize = 128 << 20;
const MAX_BLOCKS: usize = 4096;
const MAX_STREAMS: usize = 8;

/// The most recently inflated blocks, and open streams that can continue from their current offset.
#[derive(Default)]
pub(crate) struct InflatedCache {
    blocks: VecDeque<(usize, Range<u64>, Chunk)>,
    bytes: usize,
    streams: VecDeque<(usize, Box<Inflater>)>,
}

impl InflatedCache {
    /// Releases the streams' file descriptors. The streams can still continue later.
    pub fn close_files(&mut self) {
        for (_, stream) in &mut self.streams {
            stream.close();
        }
    }

    /// Appends the frame at `offsets` in `source`.
    pub fn append_to(
        &mut self,
        buffer: &mut Buffer,
        source: &SourceFile,
        offsets: Range<u64>,
        options: ReadOptions,
        scheduler: &Scheduler,
    ) -> Result<()> {
        let file = source.id;
        let bad_header = || Error::corrupt(BAD_HEADER).at_offset(offsets.start);
        loop {
            let mut blocks = self.blocks.iter().rev();
            if let Some((_, _, chunk)) =
                blocks.find(|(cached_file, range, _)| *cached_file == file && range.contains(&offsets.start))
            {
                let frame = offsets.start.wrapping_sub(chunk.base) as usize
                    ..offsets.end.wrapping_sub(chunk.base) as usize;
                return buffer.extend(chunk.storage.get(frame).ok_or_else(bad_header)?);
            }
            let earlier = self
                .streams
                .iter()
                .position(|(cached_file, stream)| *cached_file == file && stream.offset <= offsets.start);
            let mut stream = match earlier.and_then(|place| self.streams.remove(place)) {
                Some((_, stream)) => stream,
                None => match Opened::new(source, options)? {
                    Opened::Compressed(stream) => stream,
                    Opened::Plain(_) => return Err(bad_header()),
                },
            };
            stream.reopen(source)?;
            let scanned = stream.next_block(scheduler)?;
            if stream.ended && scanned.offsets.end <= offsets.start {
                return Err(scanned.error.unwrap_or_else(bad_header));
            }
            for block in scanned.blocks {
                self.insert(file, scanned.offsets.clone(), block.chunk);
            }
            if !stream.ended {
                self.streams.push_front((file, stream));
                self.streams.truncate(MAX_STREAMS);
            }
        }
    }

    fn insert(&mut self, file: usize, offsets: Range<u64>, chunk: Chunk) {
        self.bytes += chunk.storage.len();
        while (self.bytes > MAX_BYTES || self.blocks.len() >= MAX_BLOCKS)
            && let Some((_, _, oldest)) = self.blocks.pop_front()
        {
            self.bytes -= oldest.storage.len();
        }
        self.blocks.push_back((file, offsets, chunk));
    }
}
