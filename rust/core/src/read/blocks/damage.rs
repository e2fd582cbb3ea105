//! Handles a block that is not as its table lists it. Either the file is another one, or it was damaged later.
//!
//! The table fixes the numbering. So a valid frame is used only if its number is certain, and every other record
//! of the block is missing.

use std::sync::Arc;

use super::file::{BlockFile, Bytes};
use super::table::{BlockTable, Entry};
use crate::framing::{self, Check, Stop};
use crate::memory::{Buffer, Storage};
use crate::pipeline::Scheduler;
use crate::records::{BAD_PAYLOAD, Chunk, Missing};
use crate::source::{Block, Compression, PlainFile, ReadOptions};
use crate::{Error, Result};

const BAD_FRAME: &str = "the file has been damaged here since it was indexed. \
    Restore it, or get the valid records with on_corrupt=\"skip\" or `rapidrec repair`.";

/// Positions count from the start of the block.
enum Piece {
    /// Where each of some valid frames starts, then where the last one ends.
    Frames(Vec<usize>),
    Gap {
        end: usize,
        records: u64,
    },
}

impl Piece {
    fn records(&self) -> u64 {
        match self {
            Self::Frames(bounds) => bounds.len() as u64 - 1,
            Self::Gap { records, .. } => *records,
        }
    }
}

pub(super) fn other_data(file: &BlockFile) -> Error {
    Error::other(match file.table.index_path() {
        Some(index) => format!(
            "the file's content is not what the index {} was made from. Save the index again.",
            index.display()
        ),
        None => "the file does not match its index. It has changed, or an index file beside it is stale and \
                 should be deleted."
            .to_owned(),
    })
}

/// The block, with the records that cannot be found marked as missing.
pub(super) fn salvage(file: &BlockFile, entry: &Entry, bytes: Bytes, scheduler: &Scheduler) -> Result<Block> {
    let Bytes { chunk, range, failure } = bytes;
    let (found, is_whole) = (&chunk.storage[range.clone()], range.len() as u64 == entry.len());
    let first_stop = framing::walk(found, 0..found.len(), Check::Everything).stop;
    let is_all_valid = matches!(first_stop, Stop::RangeEnd | Stop::PartialFrame(_) | Stop::PartialHeader);
    // Damaged deflate data can shift the later bytes, so there a last frame that is cut off proves nothing.
    let is_plain = file.table.compression == Compression::None;
    let has_other_records = is_whole && (first_stop == Stop::RangeEnd || (is_plain && is_all_valid));
    file.source.open()?.check_unchanged()?;
    if has_other_records || has_other_ends(file)? {
        return Err(other_data(file));
    }

    // Missing bytes become zeros, so that every position is inside the copy.
    let mut copy = Buffer::with_capacity(entry.len() as usize)?;
    copy.extend(found)?;
    copy.append_spare(entry.len() as usize - found.len())?.fill(0);
    let chunk = Chunk { storage: Arc::new(Storage::Buffered(copy)), base: entry.offset, ..chunk };
    let pieces = numbered(pieces_of(&chunk, scheduler)?, entry, is_plain);
    let reason = match (first_stop, failure) {
        (Stop::BadPayload, _) => BAD_PAYLOAD.to_owned(),
        (_, Some(failure)) if is_all_valid => failure.message.clone(),
        _ => BAD_FRAME.to_owned(),
    };
    let (mut bounds, mut missing) = (vec![0], Vec::new());
    for piece in pieces {
        let (first, start) = (entry.first_record + bounds.len() as u64 - 1, bounds[bounds.len() - 1]);
        match piece {
            Piece::Frames(frames) => bounds.extend(&frames[1..]),
            Piece::Gap { end, records } => {
                let (numbers, offsets) = (first..first + records, chunk.offset(start)..chunk.offset(end));
                missing.push(Arc::new(Missing { numbers, offsets, reason: reason.clone() }));
                // The first records take a byte each, so that every record has its own offset inside the gap.
                bounds.extend((1..records as usize).map(|record| end.min(start + record)).chain([end]));
            }
        }
    }
    Ok(Block {
        chunk,
        bounds,
        first_record: entry.first_record,
        verify: false,
        skipped_before: None,
        missing,
    })
}

/// Whether both ends of the file differ from those of the indexed one. Damage seldom hits both.
fn has_other_ends(file: &BlockFile) -> Result<bool> {
    let Some([head, tail]) = file.table.ends else { return Ok(false) };
    BlockTable::ends_of(&file.source).map(|now| now[0] != head && now[1] != tail)
}

/// The valid frames of `chunk` and the gaps between them, each with whether its bounds are certain.
fn pieces_of(chunk: &Chunk, scheduler: &Scheduler) -> Result<Vec<(Piece, bool)>> {
    let file = PlainFile::in_memory(chunk.clone(), ReadOptions { skip: true, ..ReadOptions::default() });
    let scanned = file.scan(0..file.len, false, scheduler)?;
    let gap = |skipped: crate::Skipped| {
        let end = skipped.end.unwrap_or(file.len) as usize;
        (Piece::Gap { end, records: skipped.records }, skipped.unframed_bytes == 0)
    };
    let mut pieces = Vec::new();
    for block in scanned.blocks {
        pieces.extend(block.skipped_before.map(gap));
        pieces.push((Piece::Frames(block.bounds), true));
    }
    pieces.extend(scanned.skipped.map(gap));
    Ok(pieces)
}

/// Pieces that cover the block, and have exactly its number of records.
fn numbered(pieces: Vec<(Piece, bool)>, entry: &Entry, is_plain: bool) -> Vec<Piece> {
    let is_certain = is_plain || pieces.iter().all(|(_, is_certain)| *is_certain);
    let mut pieces: Vec<Piece> = pieces.into_iter().map(|(piece, _)| piece).collect();
    let total = |pieces: &[Piece]| pieces.iter().map(Piece::records).sum::<u64>();
    if is_certain && total(&pieces) == entry.records {
        return pieces;
    }
    // The frames before the first gap are counted from the start. In an uncompressed file, nothing has moved,
    // so those after the last gap are counted from the end.
    let is_gap = |piece: &Piece| matches!(piece, Piece::Gap { .. });
    let last = pieces.iter().rposition(is_gap).filter(|_| is_plain).map_or(pieces.len(), |gap| gap + 1);
    let mut after = pieces.split_off(last);
    pieces.truncate(pieces.iter().position(is_gap).unwrap_or(0));
    if total(&pieces) + total(&after) >= entry.records {
        after.clear();
    }
    if total(&pieces) >= entry.records {
        pieces.clear();
    }
    let end = match after.first() {
        Some(Piece::Frames(bounds)) => bounds[0],
        _ => entry.len() as usize,
    };
    pieces.push(Piece::Gap { end, records: entry.records - total(&pieces) - total(&after) });
    pieces.extend(after);
    pieces
}
