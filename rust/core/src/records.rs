//! A batch of undecoded records, with the file and offset of each.

use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex};

use crate::framing::{self, HEADER_LEN};
use crate::memory::Storage;
use crate::pipeline::Scheduler;
use crate::random::hash;
use crate::simd::prefetch;
use crate::{Error, Result, Skipped};

pub(crate) const BAD_PAYLOAD: &str = "the payload does not match its checksum, so the record is damaged. \
    Restore the file, or get the valid records with on_corrupt=\"skip\" or `rapidrec repair`.";

pub(crate) const BAD_HEADER: &str = "the record's length does not match its checksum or the file's index. \
     The file is damaged, or an index file beside it is stale and should be deleted.";

/// For a payload this long, a later record would leave the nearest cache before its turn, so the payload's own
/// later bytes are prefetched.
const LONG_PAYLOAD: usize = 16 << 10;

/// Bytes that hold records.
#[derive(Clone)]
pub struct Chunk {
    /// The bytes.
    pub storage: Arc<Storage>,
    /// The file they came from, if any.
    pub path: Option<Arc<Path>>,
    /// What to add, wrapping, to a position in `storage` to get its offset in the file.
    pub base: u64,
    /// The file's id.
    pub file: usize,
    /// If set, the chunk's records stand for ones that an index lists and the file has lost.
    pub(crate) missing: Option<Arc<Missing>>,
}

/// Consecutive records that an index lists, in a range of the file that has been damaged since.
pub(crate) struct Missing {
    /// Their numbers in the file.
    pub numbers: Range<u64>,
    pub offsets: Range<u64>,
    pub reason: String,
}

impl Missing {
    fn error(&self, chunk: &Chunk) -> Error {
        let error = Error::corrupt(&self.reason).at_record(self.numbers.start).at_offset(self.offsets.start);
        chunk.path.iter().fold(error.skippable(), |error, path| error.in_file(path))
    }
}

impl Chunk {
    /// Bytes of the file that has `path` and the id `file`.
    pub(crate) fn new(storage: Arc<Storage>, path: &Arc<Path>, file: usize, base: u64) -> Self {
        Self { storage, path: Some(Arc::clone(path)), base, file, missing: None }
    }

    pub(crate) fn offset(&self, position: usize) -> u64 {
        self.base.wrapping_add(position as u64)
    }
}

/// Where one payload is.
#[derive(Clone, Copy)]
pub struct Record {
    /// Which of the batch's chunks holds it.
    pub chunk: u32,
    /// Its length.
    pub len: u32,
    /// Its position in that chunk.
    pub start: usize,
    /// Its number in its file.
    pub number: u64,
}

/// A row of a view, which the view's stage will read.
#[derive(Clone, Copy, Default)]
pub struct ViewRow {
    /// Its row id in the view.
    pub id: u64,
    /// If it is not 0, it also decides the row's random crops and flips.
    pub salt: u64,
    /// Which view of a mix it is from.
    pub view: u32,
}

/// What the stage of a view met while it read records.
#[derive(Default)]
pub struct Report {
    pub(crate) skipped: Vec<Skipped>,
    pub(crate) bytes: u64,
}

/// The input of a [`Stage`].
#[derive(Default)]
pub struct Records {
    /// The memory that `items` point into.
    pub chunks: Vec<Chunk>,
    /// The records, in order.
    pub items: Vec<Record>,
    /// Whether each payload is followed by a checksum that has yet to be verified.
    pub verify: bool,
    /// Whether the records were found through an index, in which case their headers are still unchecked.
    pub check_headers: bool,
    /// Whether the records are far apart in memory, so that the processor will not prefetch them.
    pub are_scattered: bool,
    /// The id of each row, if the plan asks for them.
    pub row_ids: Option<Vec<i64>>,
    /// Decides random crops and flips, together with each record's file id and number.
    pub seed: u64,
    /// For each row, a number that also decides them unless it is 0. It is empty if all would be 0.
    pub salts: Vec<u64>,
    /// The number of the pipeline's work item, for [`Scheduler::reserve`].
    pub work_item: Option<usize>,
    /// The rows of a view. There are then no `items`.
    pub view_rows: Vec<ViewRow>,
    /// It is set if the rows are those of a view.
    pub report: Option<Arc<Mutex<Report>>>,
    /// Keeps the blocks that `view_rows` need in memory.
    pub held: Vec<Arc<dyn Send + Sync>>,
}

/// A failure at one record of a batch. The records before it may still be valid.
#[derive(Debug)]
pub struct Fault {
    /// The record's place in the batch.
    pub row: usize,
    /// What is wrong with it.
    pub error: Error,
}

impl Fault {
    /// The same failure, among the rows that were made from the failed ones.
    pub(crate) fn among(self, row_of: impl FnOnce(usize) -> Option<usize>) -> Self {
        Self { row: row_of(self.row).unwrap_or(0), ..self }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self { row: 0, error }
    }
}

/// What a thread does with each batch of records.
pub trait Stage: Send + Sync + 'static {
    /// What a batch becomes.
    type Output: Send + 'static;

    /// Processes all of `records`, reading each through [`Records::verified`].
    fn process(&self, records: &Records, scheduler: &Scheduler) -> Result<Self::Output, Fault>;

    /// About how much memory one record's output takes, apart from what [`Self::process`] reserves.
    fn bytes_per_row(&self) -> usize {
        0
    }

    /// If the output can be far larger than the records, [`Self::process`] reserves memory as it learns the
    /// size. This is then a guess of that size for one record.
    fn reserved_per_row(&self) -> Option<usize> {
        None
    }

    /// The memory that `output` takes, apart from the records that it points into.
    fn output_bytes(&self, _output: &Self::Output) -> usize {
        0
    }
}

impl Records {
    /// The number of rows.
    pub(crate) fn len(&self) -> usize {
        self.items.len() + self.view_rows.len()
    }

    /// Adds the ids of the rows that were just gathered, if the plan asks for them.
    #[inline]
    pub(crate) fn add_row_ids(&mut self, ids: impl IntoIterator<Item = u64>) {
        if let Some(row_ids) = &mut self.row_ids {
            row_ids.extend(ids.into_iter().map(|id| id as i64));
        }
    }

    /// Adds a row for a record that is missing from a file. It keeps its place, and fails when it is processed.
    #[cold]
    pub(crate) fn push_missing(&mut self, missing: Arc<Missing>, path: Option<Arc<Path>>, file: usize) {
        let (chunk, number) = (self.chunks.len() as u32, missing.numbers.start);
        let storage = Arc::new(Storage::Owned(vec![0; framing::OVERHEAD]));
        self.chunks.push(Chunk { storage, path, base: 0, file, missing: Some(missing) });
        self.items.push(Record { chunk, len: 0, start: HEADER_LEN, number });
    }

    /// What is skipped if `row` is left out because of `error`.
    pub(crate) fn skipped(&self, row: usize, error: Error) -> Skipped {
        let record = &self.items[row];
        let (end, records) = match &self.chunks[record.chunk as usize].missing {
            Some(missing) => (Some(missing.offsets.end), missing.numbers.end - missing.numbers.start),
            None => (error.offset.map(|start| start + u64::from(record.len) + framing::OVERHEAD as u64), 1),
        };
        Skipped { records, lost: records, ..Skipped::new(error, end) }
    }

    /// Keeps only the first `rows` rows.
    pub(crate) fn truncate(&mut self, rows: usize) {
        self.items.truncate(rows);
        self.view_rows.truncate(rows);
        self.salts.truncate(rows);
        if let Some(row_ids) = &mut self.row_ids {
            row_ids.truncate(rows);
        }
    }

    /// Keeps only `rows`.
    pub(crate) fn keep(&mut self, rows: &[usize]) {
        self.items = rows.iter().filter_map(|row| self.items.get(*row).copied()).collect();
        self.view_rows = rows.iter().filter_map(|row| self.view_rows.get(*row).copied()).collect();
        self.salts = rows.iter().filter_map(|row| self.salts.get(*row).copied()).collect();
        if let Some(row_ids) = &mut self.row_ids {
            *row_ids = rows.iter().map(|row| row_ids[*row]).collect();
        }
    }

    /// The payload of `row`, then whatever follows it in memory, so that parsers can load whole words.
    #[inline(always)]
    pub fn verified(&self, row: usize) -> Result<(&[u8], usize), Fault> {
        let (bytes, len) = self.unverified(row);
        // Each prefetch waits for a page table lookup. Issuing many together overlaps those waits.
        if self.are_scattered && row.is_multiple_of(16) {
            for frame in self.items.iter().skip(row + 8).take(16).map(|record| self.frame(record)) {
                prefetch(&frame[..1]);
                prefetch(&frame[frame.len() - 1..]);
            }
        }
        if self.check_headers {
            let record = &self.items[row];
            let header = self.chunks[record.chunk as usize].storage[..record.start].last_chunk();
            let fits = |header| {
                framing::declared_len(header) == len as u64
                    && (!self.verify || framing::header_is_valid(header))
            };
            if !header.is_some_and(fits) {
                return Err(self.fault(row, Error::corrupt(BAD_HEADER).skippable()));
            }
        }
        if self.verify {
            let upcoming = match len {
                ..LONG_PAYLOAD => self.items.get(row + 3).map_or(&[][..], |next| self.frame(next)),
                _ => &bytes[LONG_PAYLOAD / 2..],
            };
            if !framing::payload_is_valid(bytes, len, upcoming) {
                return Err(self.fault(row, Error::corrupt(BAD_PAYLOAD).skippable()));
            }
        }
        Ok((bytes, len))
    }

    #[inline(always)]
    pub(crate) fn unverified(&self, row: usize) -> (&[u8], usize) {
        let record = &self.items[row];
        (&self.chunks[record.chunk as usize].storage[record.start..], record.len as usize)
    }

    #[inline(always)]
    pub(crate) fn frame(&self, record: &Record) -> &[u8] {
        let storage = &self.chunks[record.chunk as usize].storage;
        &storage[record.start - HEADER_LEN..record.start + record.len as usize + framing::FOOTER_LEN]
    }

    /// Prefetches the start of `row`, if it exists and rows are scattered. Verifying does its own prefetching,
    /// so then this does not.
    #[inline(always)]
    pub(crate) fn prefetch(&self, row: usize) {
        if self.are_scattered && !self.verify && row < self.items.len() {
            let (bytes, len) = self.unverified(row);
            prefetch(&bytes[..len.min(1024)]);
        }
    }

    /// The seed of `row`, which does not depend on the batch that it is in.
    pub(crate) fn seed_of(&self, row: usize) -> u64 {
        let record = &self.items[row];
        let seed = hash(hash(self.seed, self.chunks[record.chunk as usize].file as u64), record.number);
        match self.salts.get(row) {
            None | Some(0) => seed,
            Some(salt) => hash(seed, *salt),
        }
    }

    /// A batch of `rows`, without their ids.
    pub(crate) fn picked(&self, rows: impl Iterator<Item = usize>) -> Self {
        let (chunks, items, salts, view_rows, held) = Default::default();
        let mut picked = Self {
            chunks,
            items,
            salts,
            view_rows,
            held,
            row_ids: None,
            report: self.report.clone(),
            ..*self
        };
        for row in rows {
            if let Some(record) = self.items.get(row) {
                picked.items.push(Record { chunk: picked.chunks.len() as u32, ..*record });
                picked.chunks.push(self.chunks[record.chunk as usize].clone());
            }
            picked.salts.extend(self.salts.get(row));
            picked.view_rows.extend(self.view_rows.get(row));
        }
        picked
    }

    /// Appends the records of `other` without their bytes. They still serve for errors and random draws.
    pub(crate) fn append_locations(&mut self, other: &Self) {
        let (storage, first) = (Arc::new(Storage::Owned(Vec::new())), self.chunks.len() as u32);
        self.chunks.extend(
            other.chunks.iter().map(|chunk| Chunk { storage: Arc::clone(&storage), ..chunk.clone() }),
        );
        self.items.extend(other.items.iter().map(|record| Record { chunk: first + record.chunk, ..*record }));
    }

    /// Adds the file, record number and offset of `row` to `error`.
    #[cold]
    pub(crate) fn fault(&self, row: usize, error: Error) -> Fault {
        let Some(record) = self.items.get(row) else {
            let id = self.view_rows.get(row).map_or(0, |row| row.id);
            return Fault { row, error: error.with_sentence(&format!("It is row {id} of the view.")) };
        };
        let chunk = &self.chunks[record.chunk as usize];
        let mut error = error.at_record(record.number);
        if let Some(path) = &chunk.path {
            error = error.in_file(path).at_offset(chunk.offset(record.start) - HEADER_LEN as u64);
        }
        Fault { row, error }
    }

    /// Runs `stage`, and discards its result if a mapped file shrank meanwhile.
    pub fn process<S: Stage + ?Sized>(&self, stage: &S, scheduler: &Scheduler) -> Result<S::Output, Fault> {
        self.guarded(|| stage.process(self, scheduler))
    }

    /// Runs `read` unless a record is missing, and discards its result if a mapped file shrank meanwhile.
    pub(crate) fn guarded<T>(&self, read: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
        if self.chunks.iter().any(|chunk| chunk.missing.is_some()) {
            for (row, record) in self.items.iter().enumerate() {
                let chunk = &self.chunks[record.chunk as usize];
                if let Some(missing) = &chunk.missing {
                    return Err(Fault { row, error: missing.error(chunk) });
                }
            }
        }
        let result = read();
        if self.chunks.iter().all(|chunk| chunk.storage.is_intact()) {
            return result;
        }
        let is_gone = |record: &Record| !self.chunks[record.chunk as usize].storage.is_intact();
        self.items.iter().position(is_gone).map_or(result, |row| Err(self.fault(row, file_shrank())))
    }
}

/// The error for a cursor that points past the end of its file.
pub(crate) fn past_the_end(offset: u64) -> Error {
    Error::other(
        "the saved position is past the end of the file, so the state is damaged or is of other data.",
    )
    .at_offset(offset)
}

/// The error for a file that lost bytes while we were using them.
pub fn file_shrank() -> Error {
    Error::corrupt(
        "the file shrank, was rewritten in place or became unreadable while in use. \
         Replace files by renaming a new one over them, as rapidrec.write does.",
    )
}
