//! Decides where blocks start, from a file's frames and seek points.
//!
//! Saved loader state depends on these boundaries, so they must never change. Which windows are kept may
//! change, because that affects only speed.

use bytemuck::Zeroable;

use super::digest::digest_of;
use super::table::{BlockTable, Entry, MAX_BLOCK_LEN};
use super::windows::{self, WindowStore, Windows};
use crate::Result;
use crate::pipeline::lock;
use crate::source::{Block, Compression, SeekLog, SeekPoint, SourceFile};

/// The length of a block in a file that needs no seek points, or has none.
const BLOCK_LEN: u64 = 1 << 20;
/// Windows and entries take at most one part in this many of the stored bytes.
const STORED_BYTES_PER_INDEX_BYTE: u64 = 21;
const STORED_ENTRY_LEN: u64 = 48;

pub(in crate::read) struct TableBuilder {
    log: SeekLog,
    entries: Vec<Entry>,
    is_stream: bool,
    windows: Windows,
    index_bytes: u64,
}

impl TableBuilder {
    /// `log` must get the findings of the file's inflater, if it has one.
    pub fn new(log: SeekLog, store: &WindowStore) -> Self {
        Self { log, entries: Vec::new(), is_stream: false, windows: store.windows(), index_bytes: 0 }
    }

    /// Adds the next valid frames of the file.
    pub fn add(&mut self, block: &Block) -> Result<()> {
        let mut frame = 0;
        while frame < block.len() {
            let end = self.continue_or_start(block.first_record + frame as u64, block.offset(frame))?;
            let count =
                block.bounds[frame..block.len()].partition_point(|bound| block.chunk.offset(*bound) < end);
            let entry = self.entries.last_mut().expect("a block was started");
            entry.digest =
                digest_of(entry.digest, &block.chunk.storage, &block.bounds[frame..=frame + count]);
            frame += count;
            self.extend(count as u64, block.offset(frame));
        }
        Ok(())
    }

    /// Adds `count` frames to the latest block, which then ends at `end`.
    fn extend(&mut self, count: u64, end: u64) {
        let progress = &mut lock(&self.log).progress;
        progress.drain(..progress.partition_point(|(offset, _)| *offset < end));
        let entry = self.entries.last_mut().expect("a block was started");
        (entry.records, entry.end) = (entry.records + count, end);
        entry.stored_end = progress.front().map_or(end, |(_, stored)| *stored);
    }

    /// Starts a block at the record `number` if one is due. Returns the offset from which a frame may be due
    /// to start another.
    fn continue_or_start(&mut self, number: u64, offset: u64) -> Result<u64> {
        let (point, next_point, compression) = {
            let log = &mut *lock(&self.log);
            let point =
                log.points.drain(..log.points.partition_point(|point| point.offset <= offset)).next_back();
            (point, log.points.front().map_or(u64::MAX, |point| point.offset), log.compression)
        };
        self.is_stream |= compression == Some(Compression::Snappy);
        let max_len = |is_stream: bool| match compression {
            // A chunk is decoded whole however long it is, and the blocks must be those of the footer.
            Some(Compression::ArrayRecord) => u64::MAX >> 1,
            Some(_) if !is_stream => MAX_BLOCK_LEN,
            _ => BLOCK_LEN,
        };
        let latest = self.entries.last().copied();
        let is_too_long = latest.is_some_and(|latest| latest.len() >= max_len(self.is_stream));
        self.is_stream |= is_too_long && point.is_none() && compression.is_some();
        if point.is_some()
            || is_too_long
            || latest.is_none_or(|latest| latest.first_record + latest.records != number)
        {
            let seek = latest.unwrap_or_else(Entry::zeroed);
            let mut entry =
                Entry { offset, end: offset, first_record: number, records: 0, digest: 0, ..seek };
            if let Some(point) = point {
                self.use_seek_point(&mut entry, &point)?;
            }
            self.entries.push(entry);
        }
        Ok(next_point.min(self.entries[self.entries.len() - 1].offset + max_len(self.is_stream)))
    }

    /// If the point's window would make the index too large, `entry` keeps the seek point of the block before.
    fn use_seek_point(&mut self, entry: &mut Entry, point: &SeekPoint) -> Result<()> {
        if let Some(latest) = self.entries.last_mut().filter(|latest| latest.end >= point.offset) {
            // The block is inflated in one step up to the next seek point.
            latest.stored_end = latest.stored_end.max(point.bit / 8);
        }
        self.index_bytes += STORED_ENTRY_LEN;
        let window = if point.window.is_empty() { Vec::new() } else { windows::compress(&point.window)? };
        let window_len = window.len() as u64;
        let fits = (self.index_bytes + window_len) * STORED_BYTES_PER_INDEX_BYTE <= point.bit / 8;
        if window.is_empty() || fits || self.entries.is_empty() {
            let window_start = if window.is_empty() { 0 } else { self.windows.push(&window)? };
            *entry =
                Entry { seek_bit: point.bit, seek_offset: point.offset, window_start, window_len, ..*entry };
            self.index_bytes += window_len;
        }
        Ok(())
    }

    /// The file's compression, if the frames so far show that it is a stream.
    pub fn stream_compression(&self) -> Option<Compression> {
        lock(&self.log).compression.filter(|_| self.is_stream)
    }

    /// With `source`, the table can tell that file from others, and so may be saved for any copy of it.
    pub fn finish(self, source: Option<&SourceFile>) -> Result<BlockTable> {
        let (compression, members) = {
            let log = lock(&self.log);
            (log.compression.unwrap_or(Compression::None), log.members)
        };
        // Small files of one zstd frame would work. They are streams too, so that a trial on a few small files
        // says how the large ones will behave.
        let is_stream = self.is_stream || (compression == Compression::Zstd && members == 1);
        let table =
            BlockTable::new(compression, is_stream && !self.entries.is_empty(), self.entries, self.windows);
        Ok(BlockTable { ends: source.map(|source| table.ends_of(source)).transpose()?, ..table })
    }
}

impl BlockTable {
    /// The blocks of an uncompressed file whose frame `offsets` are known. `skipped` lists, in order, the
    /// record numbers that stand for corrupt ranges.
    pub fn of_offsets(offsets: &[u64], skipped: &[u64]) -> Result<Self> {
        let mut builder = TableBuilder::new(SeekLog::default(), &WindowStore::default());
        let (mut number, count) = (0, offsets.len().saturating_sub(1));
        for gap in skipped.iter().map(|number| count.min(*number as usize)).chain([count]) {
            while number < gap {
                let end = builder.continue_or_start(number as u64, offsets[number])?;
                let taken = offsets[number..gap].partition_point(|offset| *offset < end).max(1);
                number += taken;
                builder.extend(taken as u64, offsets[number]);
            }
            number = gap + 1;
        }
        builder.finish(None)
    }
}
