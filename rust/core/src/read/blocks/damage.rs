//! Handles a block that is not as its table lists it. Either the file is another one, or it was damaged later.
//!
//! The table fixes the numbering. So a valid frame is used only if its number is certain, and every other record
//! of the block is missing.

use std::sync::Arc;

use super::digest;
use super::file::{BlockFile, Bytes};
use super::table::Entry;
use crate::framing::{self, Check, FOOTER_LEN, HEADER_LEN, OVERHEAD, Stop};
use crate::memory::{Buffer, Storage};
use crate::pipeline::Scheduler;
use crate::records::{BAD_PAYLOAD, Chunk, Missing};
use crate::source::{Block, Compression, PlainFile, ReadOptions};
use crate::{Error, Result, Skipped};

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
    let is_plain = matches!(file.table.compression, Compression::None | Compression::ArrayRecord);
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
    let mut pieces = pieces_of(&chunk, scheduler)?;
    match words_of(&pieces, &chunk.storage).filter(|(words, _)| words.len() as u64 == entry.records) {
        Some((words, doubtful))
            if entry.digest == 0 || digest::matches_but_for_one(entry.digest, &words, &doubtful) => {}
        Some((_, doubtful)) if is_plain && failure.is_none() && doubtful.len() == 1 => {
            return Err(other_data(file));
        }
        _ => pieces = outer_frames(pieces, entry, is_plain),
    }
    let reason = match (first_stop, failure) {
        (Stop::BadPayload, _) => BAD_PAYLOAD.to_owned(),
        (_, Some(failure)) if is_all_valid || is_plain => failure.message.clone(),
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
pub(super) fn has_other_ends(file: &BlockFile) -> Result<bool> {
    let Some([head, tail]) = file.table.ends else { return Ok(false) };
    let now = file.table.ends_of(&file.source)?;
    Ok(match file.table.compression {
        Compression::ArrayRecord => (now[0], head) == (1, 1) && now[1] != tail,
        _ => now[0] != head && now[1] != tail,
    })
}

/// The valid frames of `chunk` and the gaps between them.
fn pieces_of(chunk: &Chunk, scheduler: &Scheduler) -> Result<Vec<Piece>> {
    let file = PlainFile::in_memory(chunk.clone(), ReadOptions { skip: true, ..ReadOptions::default() });
    let scanned = file.scan(0..file.len, false, scheduler)?;
    let gap = |skipped: Skipped| Piece::Gap {
        end: skipped.end.unwrap_or(file.len) as usize,
        records: skipped.records,
    };
    let mut pieces = Vec::new();
    for block in scanned.blocks {
        pieces.extend(block.skipped_before.map(gap));
        pieces.push(Piece::Frames(block.bounds));
    }
    pieces.extend(scanned.skipped.map(gap));
    Ok(pieces)
}

/// What each frame probably added to the digest, and the places of the corrupt ones. It is `None` if the bounds of
/// one of those are not known.
fn words_of(pieces: &[Piece], bytes: &[u8]) -> Option<(Vec<u64>, Vec<usize>)> {
    let (mut words, mut doubtful, mut start) = (Vec::new(), Vec::new(), 0);
    for piece in pieces {
        match piece {
            Piece::Frames(bounds) => {
                for end in &bounds[1..] {
                    words.push(digest::word(end - start, &bytes[end - FOOTER_LEN..*end]));
                    start = *end;
                }
            }
            Piece::Gap { end, records } => {
                for left in (0..*records).rev() {
                    let rest = bytes.get(start..*end)?;
                    let len = match left {
                        0 => rest.len().checked_sub(OVERHEAD)?,
                        _ => framing::recovered_len(rest.first_chunk()?)? as usize,
                    };
                    let (payload, stored) = rest.get(HEADER_LEN..len + OVERHEAD)?.split_at(len);
                    // If the payload is what was damaged, nearly every byte of its checksum changes.
                    let computed = framing::footer_of(payload);
                    let is_footer_damaged = computed.iter().zip(stored).filter(|(a, b)| a != b).count() <= 2;
                    doubtful.push(words.len());
                    words.push(digest::word(
                        len + OVERHEAD,
                        if is_footer_damaged { &computed } else { stored },
                    ));
                    start += len + OVERHEAD;
                }
            }
        }
    }
    Some((words, doubtful))
}

/// The frames at the ends of the block, and one gap for all its other records. Frames between two gaps may have
/// been written there by mistake.
fn outer_frames(mut pieces: Vec<Piece>, entry: &Entry, is_plain: bool) -> Vec<Piece> {
    let total = |pieces: &[Piece]| pieces.iter().map(Piece::records).sum::<u64>();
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
