//! Rows whose frames were copied out of their blocks, so that the rest of those blocks can be freed.

use std::ops::Range;
use std::sync::Arc;

use super::{Position, RecordSource, Run};
use crate::Result;
use crate::framing::HEADER_LEN;
use crate::memory::{Buffer, Storage};
use crate::pipeline::Scheduler;
use crate::records::{Chunk, Record, Records, file_shrank};

struct CopiedRows {
    records: Records,
    first_row: u64,
    mean_frame_len: usize,
}

impl Run {
    /// The same rows, holding no memory but that of their own frames. Their positions have no cursors.
    pub(in crate::read) fn compacted(self, scheduler: &Scheduler) -> Result<Self> {
        if !self.shares_buffers() {
            return Ok(self);
        }
        let (first_row, len) = (self.start().rows, self.len());
        let mut records = Records { row_ids: Some(Vec::new()), ..Records::default() };
        self.gather(&mut records, scheduler)?;
        let mean_frame_len = records.copy_frames()? / len.max(1) as usize;
        Ok(Self { source: Arc::new(CopiedRows { records, first_row, mean_frame_len }), rows: 0..len })
    }
}

impl Records {
    /// Moves all the frames to one new buffer, and returns its length.
    pub(in crate::read) fn copy_frames(&mut self) -> Result<usize> {
        let frames = self.items.iter().map(|record| self.frame(record));
        let mut copy = Buffer::with_capacity(frames.clone().map(<[u8]>::len).sum())?;
        let mut starts = Vec::with_capacity(self.items.len());
        for frame in frames {
            starts.push(copy.len() + HEADER_LEN);
            copy.extend(frame)?;
        }
        let originals = std::mem::take(&mut self.chunks);
        if let Some(Chunk { path: Some(path), .. }) =
            originals.iter().find(|chunk| !chunk.storage.is_intact())
        {
            return Err(file_shrank().in_file(path));
        }
        let storage = Arc::new(Storage::Buffered(copy));
        for (record, start) in self.items.iter_mut().zip(starts) {
            let Chunk { path, file, missing, .. } = &originals[record.chunk as usize];
            let base = originals[record.chunk as usize].offset(record.start).wrapping_sub(start as u64);
            let continues = |last: &Chunk| {
                (last.file, last.base) == (*file, base) && last.missing.is_none() && missing.is_none()
            };
            if !self.chunks.last().is_some_and(continues) {
                let (storage, path, missing) = (Arc::clone(&storage), path.clone(), missing.clone());
                self.chunks.push(Chunk { storage, path, base, file: *file, missing });
            }
            (record.chunk, record.start) = (self.chunks.len() as u32 - 1, start);
        }
        Ok(storage.len())
    }

    /// Appends `rows` of `other`.
    pub(super) fn extend_from(&mut self, other: &Self, rows: Range<usize>) {
        let mut latest_chunk = None;
        for record in &other.items[rows.clone()] {
            if latest_chunk.replace(record.chunk) != Some(record.chunk) {
                self.chunks.push(other.chunks[record.chunk as usize].clone());
            }
            self.items.push(Record { chunk: self.chunks.len() as u32 - 1, ..*record });
        }
        self.verify |= other.verify;
        self.salts.extend(other.salts.get(rows.clone()).unwrap_or_default());
        if let Some(row_ids) = &other.row_ids {
            self.add_row_ids(row_ids[rows].iter().map(|id| *id as u64));
        }
    }
}

impl RecordSource for CopiedRows {
    fn gather(&self, rows: Range<u64>, records: &mut Records, _: &Scheduler) -> Result<()> {
        records.extend_from(&self.records, rows.start as usize..rows.end as usize);
        Ok(())
    }

    fn bytes(&self, rows: Range<u64>) -> usize {
        self.mean_frame_len * (rows.end - rows.start) as usize
    }

    fn position(&self, row: u64) -> Position {
        Position::after(self.first_row + row)
    }

    fn shares_buffers(&self) -> bool {
        false
    }
}
