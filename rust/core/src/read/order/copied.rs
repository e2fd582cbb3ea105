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
        let mean_frame_len = copy_frames(&mut records)? / len.max(1) as usize;
        Ok(Self { source: Arc::new(CopiedRows { records, first_row, mean_frame_len }), rows: 0..len })
    }
}

/// Moves all the frames to one new buffer, and returns its length.
fn copy_frames(records: &mut Records) -> Result<usize> {
    let frames = records.items.iter().map(|record| records.frame(record));
    let mut copy = Buffer::with_capacity(frames.clone().map(<[u8]>::len).sum())?;
    let mut starts = Vec::with_capacity(records.items.len());
    for frame in frames {
        starts.push(copy.len() + HEADER_LEN);
        copy.extend(frame)?;
    }
    let originals = std::mem::take(&mut records.chunks);
    if let Some(Chunk { path: Some(path), .. }) = originals.iter().find(|chunk| !chunk.storage.is_intact()) {
        return Err(file_shrank().in_file(path));
    }
    let storage = Arc::new(Storage::Buffered(copy));
    for (record, start) in records.items.iter_mut().zip(starts) {
        let original = &originals[record.chunk as usize];
        let (file, base) = (original.file, original.offset(record.start).wrapping_sub(start as u64));
        if records.chunks.last().is_none_or(|last| (last.file, last.base) != (file, base)) {
            records.chunks.push(Chunk {
                storage: Arc::clone(&storage),
                path: original.path.clone(),
                base,
                file,
            });
        }
        (record.chunk, record.start) = (records.chunks.len() as u32 - 1, start);
    }
    Ok(storage.len())
}

impl RecordSource for CopiedRows {
    fn gather(&self, rows: Range<u64>, records: &mut Records, _: &Scheduler) -> Result<()> {
        let (own, rows) = (&self.records, rows.start as usize..rows.end as usize);
        let mut latest_chunk = None;
        for record in &own.items[rows.clone()] {
            if latest_chunk.replace(record.chunk) != Some(record.chunk) {
                records.chunks.push(own.chunks[record.chunk as usize].clone());
            }
            records.items.push(Record { chunk: records.chunks.len() as u32 - 1, ..*record });
        }
        records.verify |= own.verify;
        records.salts.extend(own.salts.get(rows.clone()).unwrap_or_default());
        if let Some(row_ids) = &own.row_ids {
            records.add_row_ids(row_ids[rows].iter().map(|id| *id as u64));
        }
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
