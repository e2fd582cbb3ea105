//! Shuffling files that can only be read from start to end.
//!
//! Several files, in random order, take turns at filling a buffer, which is then permuted. Every limit
//! counts records or their bytes, so the order does not depend on how a file splits into blocks. Saved
//! loader state depends on that order, so these constants must never change.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::catalog::Catalog;
use super::indexed::Shuffle;
use super::order::{Order, Run, Shelf};
use super::permutation::Permutation;
use super::scan::{Scanner, Stretch};
use crate::pipeline::Crew;
use crate::records::Records;
use crate::source::{Block, ReadOptions, SourceFile};
use crate::{Loss, Result};

const FILES_AT_ONCE: usize = 8;
const RECORDS_IN_TURN: usize = 16;
/// The buffer's size if none is given, and its limit if one is.
const DEFAULT_BYTES: usize = 48 << 20;
const MOST_BYTES: usize = 2 << 30;

/// One record in the buffer.
struct Pick {
    block: u32,
    frame: u32,
    row: u64,
}

struct MixedShelf {
    blocks: Vec<Arc<Block>>,
    picks: Vec<Pick>,
    permutation: Permutation,
    mean_frame: usize,
}

impl Shelf for MixedShelf {
    fn gather(&self, range: Range<u64>, records: &mut Records, _: &Crew) -> Result<()> {
        let mut chunks = foldhash::HashMap::default();
        for position in range {
            let pick = &self.picks[self.permutation.at(position) as usize];
            let block = &self.blocks[pick.block as usize];
            let chunk = *chunks.entry(pick.block).or_insert_with(|| block.lend_chunk(records));
            records.items.push(block.record(pick.frame as usize, chunk));
            records.note_rows([pick.row]);
        }
        Ok(())
    }

    fn bytes(&self, range: Range<u64>) -> usize {
        self.mean_frame * (range.end - range.start) as usize
    }
}

/// One of the files that are being read.
struct Lane {
    scanner: Scanner,
    /// The block in hand, the frames left in it, and its place in the buffer's blocks once it has one.
    block: Option<(Arc<Block>, Range<usize>, Option<u32>)>,
}

/// A shuffled pass that reads each file once, in order, and in bounded memory.
pub struct Mixed {
    unopened: std::vec::IntoIter<(usize, SourceFile)>,
    lanes: VecDeque<Lane>,
    most_lanes: usize,
    options: ReadOptions,
    shuffle: Shuffle,
    buffers_made: u64,
    catalog: Option<Arc<Catalog>>,
    /// Each selected record with its row, sorted.
    selection: Option<Vec<(u64, u64)>>,
    losses: Vec<Loss>,
    failure: Option<crate::Error>,
}

impl Mixed {
    /// Only with a `catalog` can rows be numbered, or be selected as [`super::Indexed`] selects them.
    pub fn new(
        files: Vec<SourceFile>,
        options: ReadOptions,
        shuffle: Shuffle,
        catalog: Option<Arc<Catalog>>,
        selection: Option<&[u64]>,
    ) -> Self {
        let order = Permutation::new(files.len() as u64, shuffle.key(0));
        let numbers = (0..files.len() as u64).map(|place| order.at(place) as usize);
        let unopened = numbers.map(|number| (number, files[number].clone())).collect::<Vec<_>>().into_iter();
        let mut selection = selection.map(|records| records.iter().copied().zip(0..).collect::<Vec<_>>());
        selection.iter_mut().for_each(|pairs| pairs.sort_unstable());
        let options = ReadOptions { payloads_later: true, ..options };
        Self {
            unopened,
            lanes: VecDeque::new(),
            most_lanes: files.len().min(FILES_AT_ONCE),
            options,
            shuffle,
            buffers_made: 0,
            catalog,
            selection,
            losses: Vec::new(),
            failure: None,
        }
    }

    /// Fills `shelf`, counting in `read` the records and bytes that were read for it.
    fn fill(&mut self, shelf: &mut MixedShelf, read: &mut (u64, usize), crew: &Crew) -> Result<()> {
        let (most_records, most_bytes) =
            self.shuffle.buffer.map_or((u64::MAX, DEFAULT_BYTES), |records| (records, MOST_BYTES));
        let has_room = |read: &(u64, usize)| read.0 < most_records && read.1 < most_bytes;
        self.lanes.iter_mut().filter_map(|lane| lane.block.as_mut()).for_each(|(_, _, place)| *place = None);
        'turns: while has_room(read) {
            let newcomers = self.unopened.by_ref().take(self.most_lanes - self.lanes.len());
            for (file, source) in newcomers {
                let mut scanner = Scanner::new(vec![Stretch::of(file, source)], self.options);
                scanner.sharers = self.most_lanes as u64;
                scanner.download_ahead(crew);
                self.lanes.push_back(Lane { scanner, block: None });
            }
            let Some(mut lane) = self.lanes.pop_front() else { break };
            for _ in 0..RECORDS_IN_TURN {
                while lane.block.as_ref().is_none_or(|(_, frames, _)| frames.is_empty()) {
                    let block = lane.scanner.next_block(crew);
                    self.losses.append(&mut lane.scanner.losses);
                    let Some(block) = block? else { continue 'turns };
                    let frames = 0..block.len();
                    lane.block = Some((Arc::new(block), frames, None));
                }
                let Some((block, frames, place)) = lane.block.as_mut().filter(|_| has_room(read)) else {
                    break;
                };
                let frame = frames.start;
                frames.start += 1;
                *read = (read.0 + 1, read.1 + block.bytes(frame..frame + 1));
                let record = block.first_record + frame as u64;
                let record =
                    self.catalog.as_ref().map_or(record, |catalog| catalog.row_of(block.file, record));
                let all = [(record, record)];
                let rows = self
                    .selection
                    .as_ref()
                    .map_or(&all[..], |pairs| &pairs[pairs.partition_point(|pair| pair.0 < record)..]);
                for (_, row) in rows.iter().take_while(|pair| pair.0 == record) {
                    let block = *place.get_or_insert_with(|| {
                        shelf.blocks.push(Arc::clone(block));
                        shelf.blocks.len() as u32 - 1
                    });
                    shelf.picks.push(Pick { block, frame: frame as u32, row: *row });
                }
            }
            self.lanes.push_back(lane);
        }
        Ok(())
    }
}

impl Order for Mixed {
    fn next_run(&mut self, crew: &Crew) -> Result<Option<Run>> {
        self.failure.take().map_or(Ok(()), Err)?;
        let mut shelf = MixedShelf {
            blocks: Vec::new(),
            picks: Vec::new(),
            permutation: Permutation::new(0, 0),
            mean_frame: 0,
        };
        let mut read = (0, 0);
        // The sound records in the buffer come before the error.
        self.failure = self.fill(&mut shelf, &mut read, crew).err();
        if read.0 == 0 {
            return self.failure.take().map_or(Ok(None), Err);
        }
        self.buffers_made += 1;
        let len = shelf.picks.len() as u64;
        (shelf.permutation, shelf.mean_frame) =
            (Permutation::new(len, self.shuffle.key(self.buffers_made)), read.1 / read.0 as usize);
        Ok(Some(Run { shelf: Arc::new(shelf), range: 0..len }))
    }

    fn take_losses(&mut self) -> Vec<Loss> {
        std::mem::take(&mut self.losses)
    }
}
