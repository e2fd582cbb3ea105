//! Shuffles files that can only be read from start to end.
//!
//! Several files are open at once, in random order. They take turns at adding records to a buffer, which is
//! permuted when it is full. Every limit counts records or their bytes, so the order does not depend on
//! where blocks end. Saved loader state depends on the order, so these constants must never change.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::permutation::{Permutation, Shuffle};
use super::{Order, Position, RecordSource, Run};
use crate::pipeline::Scheduler;
use crate::read::rows::RowsByRecord;
use crate::read::scan::{FileRange, Scan, scanner};
use crate::read::{Index, Rows};
use crate::records::Records;
use crate::source::{Block, ReadOptions, SourceFile};
use crate::{Error, Result, Skipped};

const MAX_OPEN_FILES: usize = 8;
const RECORDS_PER_TURN: usize = 16;
/// The size of the buffer if the user gives no number of records.
const DEFAULT_BYTES: usize = 48 << 20;
/// The limit on the buffer if the user gives a number of records.
const MAX_BYTES: usize = 2 << 30;

/// A shuffled order that reads each file once, from start to end, in bounded memory.
///
/// Restoring a position fills the earlier buffers again and drops them, but decodes nothing.
pub struct BufferShuffle {
    files: Arc<[FileRange]>,
    /// The places in `files`, and in the index, of the files that have not been opened.
    unopened: std::vec::IntoIter<u64>,
    open: VecDeque<Input>,
    max_open: usize,
    options: ReadOptions,
    shuffle: Shuffle,
    index: Option<Arc<dyn Index>>,
    rows: Arc<Rows>,
    rows_by_record: RowsByRecord,
    buffers_made: u64,
    /// How many rows the earlier buffers held.
    buffered_rows: u64,
    /// The first row to yield.
    start: u64,
    skipped: Vec<Skipped>,
    /// Raised after the valid records that were buffered before it.
    failure: Option<Error>,
}

/// A file that is being read.
struct Input {
    /// The file's place in the index.
    place: usize,
    scanner: Box<dyn Scan>,
    current: Option<CurrentBlock>,
}

struct CurrentBlock {
    block: Arc<Block>,
    unread: Range<usize>,
    /// The block's place in the buffer's list of blocks, once a row of this buffer uses it.
    slot: Option<u32>,
}

/// The rows of one buffer, in the order in which they were read.
#[derive(Default)]
struct Buffer {
    blocks: Vec<Arc<Block>>,
    rows: Vec<BufferedRow>,
    /// These count all the records that were read for the buffer, including those that no row uses.
    records_read: u64,
    bytes_read: usize,
}

struct BufferedRow {
    slot: u32,
    frame: u32,
    id: u64,
}

impl BufferShuffle {
    /// The `files` must be whole. Without an `index` of them, row ids are meaningless and `rows` must be [`Rows::All`].
    pub fn new(
        files: Vec<FileRange>,
        options: ReadOptions,
        shuffle: Shuffle,
        index: Option<Arc<dyn Index>>,
        rows: Rows,
    ) -> Self {
        Self::of_shared(files.into(), options, shuffle, index, Arc::new(rows))
    }

    fn of_shared(
        files: Arc<[FileRange]>,
        options: ReadOptions,
        shuffle: Shuffle,
        index: Option<Arc<dyn Index>>,
        rows: Arc<Rows>,
    ) -> Self {
        let places = Permutation::new(files.len() as u64, shuffle.key(0)).all_at(0..files.len() as u64);
        Self {
            unopened: places.into_iter(),
            open: VecDeque::new(),
            max_open: files.len().min(MAX_OPEN_FILES),
            options: ReadOptions { defer_payload_checks: true, ..options },
            shuffle,
            index,
            rows_by_record: rows.by_record(),
            rows,
            files,
            buffers_made: 0,
            buffered_rows: 0,
            start: 0,
            skipped: Vec::new(),
            failure: None,
        }
    }

    fn open_more_files(&mut self, scheduler: &Scheduler) {
        for place in self.unopened.by_ref().take(self.max_open - self.open.len()) {
            let place = place as usize;
            let mut scanner = scanner(vec![self.files[place].clone()], self.options, self.max_open);
            scanner.download_ahead(scheduler);
            self.open.push_back(Input { place, scanner, current: None });
        }
    }

    fn fill(&mut self, buffer: &mut Buffer, scheduler: &Scheduler) -> Result<()> {
        let (max_records, max_bytes) =
            self.shuffle.buffer.map_or((u64::MAX, DEFAULT_BYTES), |records| (records, MAX_BYTES));
        let has_room = |buffer: &Buffer| buffer.records_read < max_records && buffer.bytes_read < max_bytes;
        for current in self.open.iter_mut().filter_map(|input| input.current.as_mut()) {
            current.slot = None;
        }
        'turns: while has_room(buffer) {
            self.open_more_files(scheduler);
            let Some(mut input) = self.open.pop_front() else { break };
            for _ in 0..RECORDS_PER_TURN {
                while input.current.as_ref().is_none_or(|current| current.unread.is_empty()) {
                    let block = input.scanner.next_block(scheduler);
                    self.skipped.extend(input.scanner.take_skipped());
                    let Some(block) = block? else { continue 'turns };
                    let unread = 0..block.len();
                    input.current = Some(CurrentBlock { block: Arc::new(block), unread, slot: None });
                }
                match &mut input.current {
                    Some(current) if has_room(buffer) => self.add_record(input.place, current, buffer),
                    _ => break,
                }
            }
            self.open.push_back(input);
        }
        Ok(())
    }

    /// Moves the next record of `current`, a block of the file at `place`, into `buffer`.
    #[inline]
    fn add_record(&self, place: usize, current: &mut CurrentBlock, buffer: &mut Buffer) {
        let CurrentBlock { block, unread, slot } = current;
        let frame = unread.start;
        unread.start += 1;
        buffer.records_read += 1;
        buffer.bytes_read += block.bytes(frame..frame + 1);
        let number = block.first_record + frame as u64;
        let record_id = self.index.as_ref().map_or(number, |index| index.record_id(place, number));
        self.rows_by_record.for_each(record_id, |id| {
            let slot = *slot.get_or_insert_with(|| {
                buffer.blocks.push(Arc::clone(block));
                buffer.blocks.len() as u32 - 1
            });
            buffer.rows.push(BufferedRow { slot, frame: frame as u32, id });
        });
    }
}

impl Order for BufferShuffle {
    fn restore(&mut self, position: Position) {
        self.start = position.rows;
    }

    fn next_run(&mut self, scheduler: &Scheduler) -> Result<Option<Run>> {
        let mut buffer = Buffer::default();
        if self.failure.is_none() {
            self.failure = self.fill(&mut buffer, scheduler).err();
        }
        if buffer.records_read == 0 {
            return self.failure.take().map_or(Ok(None), Err);
        }
        let (first_row, len) = (self.buffered_rows, buffer.rows.len() as u64);
        self.buffers_made += 1;
        self.buffered_rows += len;
        let permutation = Permutation::new(len, self.shuffle.key(self.buffers_made));
        // A batch of a sparse selection spans many buffers, and must not keep them all alive.
        let is_sparse = 4 * len < buffer.records_read;
        let source = ShuffledBuffer { buffer, permutation, first_row, rows: Arc::clone(&self.rows) };
        let run = Run::starting_from(self.start, source, len);
        Ok(Some(if is_sparse { run.compacted(scheduler)? } else { run }))
    }

    fn reopened(&self) -> Box<dyn Order> {
        let (files, rows) = (Arc::clone(&self.files), Arc::clone(&self.rows));
        Box::new(Self::of_shared(files, self.options, self.shuffle, self.index.clone(), rows))
    }

    fn files(&self) -> Vec<SourceFile> {
        self.files.iter().map(|file| file.source.clone()).collect()
    }

    fn take_skipped(&mut self) -> Vec<Skipped> {
        std::mem::take(&mut self.skipped)
    }
}

struct ShuffledBuffer {
    buffer: Buffer,
    permutation: Permutation,
    first_row: u64,
    rows: Arc<Rows>,
}

impl RecordSource for ShuffledBuffer {
    fn gather(&self, rows: Range<u64>, records: &mut Records, _: &Scheduler) -> Result<()> {
        let mut chunks = foldhash::HashMap::default();
        for position in rows {
            let row = &self.buffer.rows[self.permutation.at(position) as usize];
            let block = &self.buffer.blocks[row.slot as usize];
            let chunk = *chunks.entry(row.slot).or_insert_with(|| block.add_chunk_to(records));
            block.push_records([row.frame as usize], chunk, records);
            self.rows.add_salts(&[row.id], records);
            records.add_row_ids([row.id]);
        }
        Ok(())
    }

    fn bytes(&self, rows: Range<u64>) -> usize {
        self.buffer.bytes_read / self.buffer.records_read as usize * (rows.end - rows.start) as usize
    }

    fn position(&self, row: u64) -> Position {
        Position::after(self.first_row + row)
    }

    fn shares_buffers(&self) -> bool {
        true
    }
}
