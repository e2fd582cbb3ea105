//! Fetching records by number, from files whose indexes are known.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use crate::framing::{HEADER_LEN, MAX_PAYLOAD, OVERHEAD};
use crate::memory::{Buffer, Shared, Storage};
use crate::pipeline::{Crew, lock};
use crate::records::{Chunk, Record, Records};
use crate::source::{InflatedCache, Opened, PlainFile, ReadOptions, SourceFile};
use crate::{Error, Result};

/// Files that are read instead of mapped need a descriptor each. Beyond these, they are opened for each batch.
const MOST_DESCRIPTORS: usize = 64;

struct Entry {
    source: SourceFile,
    index: Shared<u64>,
    /// `None` inside means that the file is compressed.
    opened: OnceLock<Option<Arc<PlainFile>>>,
}

/// The records of some files, numbered from 0 across them all.
pub struct Catalog {
    entries: Vec<Entry>,
    /// The number of each file's first record, then the total.
    starts: Vec<u64>,
    /// Each number that damage takes up, with how many rows come before it.
    lost: Vec<(u64, u64)>,
    mean_frame: usize,
    options: ReadOptions,
    descriptors: AtomicUsize,
    inflated: Mutex<InflatedCache>,
}

/// A frame that has to be copied out of its file.
struct Copy {
    file: usize,
    offsets: Range<u64>,
    /// Its place among the batch's records.
    item: usize,
}

impl Catalog {
    /// Each index rises from 0, as [`super::Indexer`] makes them. A header is checked when its record is read.
    ///
    /// `lost` lists, in order, the file and number of each entry that is not a record.
    pub fn new(files: Vec<(SourceFile, Shared<u64>)>, lost: &[(usize, u64)], options: ReadOptions) -> Self {
        let entries: Vec<Entry> = files
            .into_iter()
            .map(|(source, index)| Entry { source: source.released(), index, opened: OnceLock::new() })
            .collect();
        let (mut starts, mut bytes) = (vec![0], 0_u64);
        for index in entries.iter().map(|entry| (*entry.index).as_ref()) {
            starts.push(starts[starts.len() - 1] + index.len().saturating_sub(1) as u64);
            bytes = bytes.saturating_add(index.last().copied().unwrap_or(0));
        }
        let mean_frame = (bytes / starts[starts.len() - 1].max(1)) as usize;
        let lost = (0..)
            .zip(lost)
            .map(|(earlier, (file, number))| (starts[*file] + number, starts[*file] + number - earlier));
        Self {
            entries,
            lost: lost.collect(),
            starts,
            mean_frame,
            options,
            descriptors: AtomicUsize::new(0),
            inflated: Mutex::default(),
        }
    }

    /// How many records there are.
    pub fn records(&self) -> u64 {
        self.starts[self.entries.len()] - self.lost.len() as u64
    }

    /// The row of the record that has `number` in `file`.
    pub(super) fn row_of(&self, file: usize, number: u64) -> u64 {
        let entry = self.starts[file] + number;
        entry - self.lost.partition_point(|(lost, _)| *lost < entry) as u64
    }

    pub(super) fn mean_frame(&self) -> usize {
        self.mean_frame
    }

    /// Appends the records that `rows` number, in that order.
    pub fn gather(&self, rows: impl Iterator<Item = u64>, records: &mut Records, crew: &Crew) -> Result<()> {
        let first = records.items.len();
        records.verify |= self.options.verify;
        records.check_headers = true;
        self.try_gather(rows, records, crew).inspect_err(|_| records.items.truncate(first))
    }

    fn try_gather(&self, rows: impl Iterator<Item = u64>, records: &mut Records, crew: &Crew) -> Result<()> {
        // For each file met: its chunk if it is mapped, and where its frames must end.
        let mut met = foldhash::HashMap::<usize, (Option<u32>, u64)>::default();
        let mut copies = Vec::new();
        // A loop of its own, so that the cache misses in the indexes overlap.
        let places = rows.map(|row| {
            let row = row + self.lost.partition_point(|(_, rows_before)| *rows_before <= row) as u64;
            let file = self.starts.partition_point(|start| *start <= row) - 1;
            let (number, index) =
                ((row - self.starts[file]) as usize, (*self.entries.get(file)?.index).as_ref());
            Some((file, number as u64, index[number]..index[number + 1]))
        });
        for (file, number, offsets) in
            places.collect::<Option<Vec<_>>>().ok_or_else(|| Error::usage("there is no such row"))?
        {
            let entry = &self.entries[file];
            let (chunk, end) = match met.get(&file) {
                Some(known) => *known,
                None => {
                    let plain = self.open(file)?;
                    let chunk = plain.as_ref().and_then(|plain| plain.mapping().cloned()).map(|chunk| {
                        records.chunks.push(Chunk { file, ..chunk });
                        records.chunks.len() as u32 - 1
                    });
                    *met.entry(file).or_insert((chunk, plain.map_or(u64::MAX, |plain| plain.len)))
                }
            };
            let len = offsets.end.wrapping_sub(offsets.start).wrapping_sub(OVERHEAD as u64);
            if len > MAX_PAYLOAD as u64 || offsets.is_empty() || offsets.end > end {
                return Err(Error::corrupt(crate::records::BAD_HEADER)
                    .in_file(&entry.source.path)
                    .at_record(number));
            }
            let start = offsets.start as usize + HEADER_LEN;
            if chunk.is_none() {
                copies.push(Copy { file, offsets, item: records.items.len() });
            }
            records.items.push(Record { chunk: chunk.unwrap_or(0), len: len as u32, start, number });
        }
        if copies.is_empty() { Ok(()) } else { self.copy(copies, records, crew) }
    }

    /// Reads frames in file order, which is the only cheap one for a compressed file.
    fn copy(&self, mut copies: Vec<Copy>, records: &mut Records, crew: &Crew) -> Result<()> {
        copies.sort_unstable_by_key(|copy| (copy.file, copy.offsets.start));
        for copies in copies.chunk_by(|a, b| a.file == b.file) {
            let number = copies[0].file;
            let (source, plain) = (&self.entries[number].source, self.open(number)?);
            let mut frames = Buffer::with_capacity(
                copies.iter().map(|copy| (copy.offsets.end - copy.offsets.start) as usize).sum(),
            )?;
            let mut ranges = copies.iter().map(|copy| crew.check_wanted().map(|()| copy.offsets.clone()));
            let read = match plain.as_deref().map(|file| (file, file.download())) {
                Some((_, Some(download))) => {
                    download.append_all(&mut frames, &ranges.collect::<Result<Vec<_>>>()?)
                }
                Some((file, None)) => ranges.try_for_each(|offsets| file.append_to(&mut frames, offsets?)),
                None => {
                    let (mut cache, open) = (lock(&self.inflated), || Opened::new(source, self.options));
                    ranges.try_for_each(|offsets| cache.append_to(&mut frames, number, offsets?, open, crew))
                }
            };
            read.map_err(|error| error.in_file(&source.path))?;
            let (storage, mut start) = (Arc::new(Storage::Buffered(frames)), 0);
            for Copy { offsets, item, .. } in copies {
                let (record, base) = (&mut records.items[*item], offsets.start.wrapping_sub(start));
                record.start = start as usize + HEADER_LEN;
                start += offsets.end - offsets.start;
                record.chunk = records.chunks.len() as u32;
                records.chunks.push(Chunk {
                    storage: Arc::clone(&storage),
                    path: Some(Arc::clone(&source.path)),
                    base,
                    file: number,
                });
            }
        }
        Ok(())
    }

    /// The file, or `None` if it is compressed.
    fn open(&self, file: usize) -> Result<Option<Arc<PlainFile>>> {
        let entry = &self.entries[file];
        if let Some(opened) = entry.opened.get() {
            return Ok(opened.clone());
        }
        let opened = match Opened::new(&entry.source, self.options)
            .map_err(|error| error.in_file(&entry.source.path))?
        {
            Opened::Plain(file) => Some(Arc::new(file)),
            Opened::Compressed(_) => None,
        };
        let needs_descriptor =
            opened.as_ref().is_some_and(|file| file.mapping().is_none() && file.download().is_none());
        if !needs_descriptor || self.descriptors.fetch_add(1, Relaxed) < MOST_DESCRIPTORS {
            let _ = entry.opened.set(opened.clone());
        }
        Ok(opened)
    }
}
