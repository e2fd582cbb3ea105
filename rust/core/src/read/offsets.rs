//! Random access to the records of files whose frame offsets are known.

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use super::index::Index;
use crate::framing::{HEADER_LEN, MAX_PAYLOAD, OVERHEAD};
use crate::memory::{Buffer, Shared, Storage};
use crate::pipeline::{Scheduler, lock};
use crate::records::{BAD_HEADER, Chunk, Missing, Record, Records};
use crate::source::{Compression, InflatedCache, Opened, PlainFile, ReadOptions, SourceFile};
use crate::{Error, ErrorKind, Result};

/// A file that is not mapped needs a descriptor. Only this many stay open; others are opened for each batch.
const MAX_DESCRIPTORS: usize = 64;

struct IndexedFile {
    source: SourceFile,
    /// Where each frame starts, then where the last one ends.
    offsets: Shared<u64>,
    access: OnceLock<Access>,
}

/// How a file is read, which is known once it has been opened.
enum Access {
    /// It is mapped or remote, so it can stay open without a descriptor.
    Open(Arc<PlainFile>),
    NeedsDescriptor,
    Compressed,
}

#[derive(Default)]
struct Descriptors {
    /// How many [`OpenIndex`]es there are.
    users: usize,
    files: foldhash::HashMap<usize, Arc<PlainFile>>,
}

/// An index that is in use. Without one, an index holds no file descriptors between reads.
pub struct OpenIndex(Arc<RecordIndex>);

impl OpenIndex {
    /// Lets `index` keep files open until this is dropped.
    pub fn new(index: Arc<RecordIndex>) -> Self {
        lock(&index.descriptors).users += 1;
        Self(index)
    }
}

impl Index for OpenIndex {
    fn records(&self) -> u64 {
        self.0.starts[self.0.files.len()] - self.0.skipped.len() as u64
    }

    fn record_id(&self, place: usize, number: u64) -> u64 {
        let entry = self.0.starts[place] + number;
        entry - self.0.skipped.partition_point(|skipped| skipped.entry < entry) as u64
    }

    fn files(&self) -> Vec<SourceFile> {
        self.0.files.iter().map(|file| file.source.clone()).collect()
    }

    fn mean_frame_len(&self) -> usize {
        self.0.mean_frame_len
    }

    fn gather(&self, ids: &[u64], records: &mut Records, scheduler: &Scheduler) -> Result<()> {
        let first = records.items.len();
        records.verify |= self.0.options.verify;
        (records.check_headers, records.are_scattered) = (true, true);
        let outcome = self.0.try_gather(ids, records, scheduler);
        if outcome.is_err() {
            records.items.truncate(first);
        }
        outcome
    }
}

impl Drop for OpenIndex {
    fn drop(&mut self) {
        let mut descriptors = lock(&self.0.descriptors);
        descriptors.users -= 1;
        if descriptors.users == 0 {
            descriptors.files.clear();
            lock(&self.0.inflated).close_files();
        }
    }
}

/// The frame offsets of some files. [`OpenIndex`] reads records through them.
pub struct RecordIndex {
    files: Vec<IndexedFile>,
    /// How many entries come before each file, then the total. An entry is a record or a skipped range.
    starts: Vec<u64>,
    skipped: Vec<SkippedEntry>,
    mean_frame_len: usize,
    options: ReadOptions,
    descriptors: Mutex<Descriptors>,
    inflated: Mutex<InflatedCache>,
}

/// An entry that stands for a corrupt range, and so has no record id.
struct SkippedEntry {
    entry: u64,
    records_before: u64,
}

/// A frame that has to be copied out of its file.
struct Copy {
    /// The file's place in the index.
    file: usize,
    offsets: Range<u64>,
    /// Its place among the batch's records.
    item: usize,
}

impl RecordIndex {
    /// Takes each file with its frame offsets, as [`super::index_files`] finds them. The offsets are not trusted:
    /// each header is checked when its record is read.
    ///
    /// `skipped` lists, in order, the place in `files` and the record number of each corrupt range.
    pub fn new(
        files: Vec<(SourceFile, Shared<u64>)>,
        skipped: &[(usize, u64)],
        options: ReadOptions,
    ) -> Self {
        let files: Vec<IndexedFile> = files
            .into_iter()
            .map(|(source, offsets)| {
                source.allow_appending();
                IndexedFile { source: source.without_handle(), offsets, access: OnceLock::new() }
            })
            .collect();
        let (mut starts, mut bytes) = (vec![0], 0_u64);
        for offsets in files.iter().map(|file| (*file.offsets).as_ref()) {
            starts.push(starts[starts.len() - 1] + offsets.len().saturating_sub(1) as u64);
            bytes = bytes.saturating_add(offsets.last().copied().unwrap_or(0));
        }
        let mean_frame_len = (bytes / starts[starts.len() - 1].max(1)) as usize;
        let skipped = (0..).zip(skipped).map(|(earlier, (file, number))| {
            let entry = starts[*file] + number;
            SkippedEntry { entry, records_before: entry - earlier }
        });
        Self {
            files,
            skipped: skipped.collect(),
            starts,
            mean_frame_len,
            options,
            descriptors: Mutex::default(),
            inflated: Mutex::default(),
        }
    }

    fn try_gather(&self, ids: &[u64], records: &mut Records, scheduler: &Scheduler) -> Result<()> {
        // For each file seen so far: its chunk if it is mapped, and the offset that no frame may pass.
        let mut seen = foldhash::HashMap::<usize, (Option<u32>, u64)>::default();
        let mut copies = Vec::new();
        // The offsets are looked up in a separate loop, so that their cache misses overlap.
        let places = ids.iter().map(|&id| {
            let entry = id + self.skipped.partition_point(|skipped| skipped.records_before <= id) as u64;
            let file = self.starts.partition_point(|start| *start <= entry) - 1;
            let (number, offsets) =
                ((entry - self.starts[file]) as usize, (*self.files.get(file)?.offsets).as_ref());
            Some((file, number as u64, offsets[number]..offsets[number + 1]))
        });
        for (file, number, offsets) in
            places.collect::<Option<Vec<_>>>().ok_or_else(|| Error::usage("there is no such row"))?
        {
            let indexed = &self.files[file];
            let (chunk, end) = match seen.get(&file) {
                Some(known) => *known,
                None => {
                    let plain = self.open(file)?;
                    let chunk = plain.as_ref().and_then(|plain| plain.mapping().cloned()).map(|chunk| {
                        records.chunks.push(chunk);
                        records.chunks.len() as u32 - 1
                    });
                    *seen.entry(file).or_insert((chunk, plain.map_or(u64::MAX, |plain| plain.len)))
                }
            };
            let len = offsets.end.wrapping_sub(offsets.start).wrapping_sub(OVERHEAD as u64);
            if len > MAX_PAYLOAD as u64 || offsets.is_empty() || offsets.end > end {
                if !self.options.skip {
                    return Err(Error::corrupt(BAD_HEADER).in_file(&indexed.source.path).at_record(number));
                }
                let missing = Missing { numbers: number..number + 1, offsets, reason: BAD_HEADER.into() };
                records.push_missing(
                    Arc::new(missing),
                    Some(Arc::clone(&indexed.source.path)),
                    indexed.source.id,
                );
                continue;
            }
            let start = offsets.start as usize + HEADER_LEN;
            if chunk.is_none() {
                copies.push(Copy { file, offsets, item: records.items.len() });
            }
            records.items.push(Record { chunk: chunk.unwrap_or(0), len: len as u32, start, number });
        }
        if copies.is_empty() { Ok(()) } else { self.copy(copies, records, scheduler) }
    }

    /// Reads frames in file order, because a compressed file can only be read forwards.
    fn copy(&self, mut copies: Vec<Copy>, records: &mut Records, scheduler: &Scheduler) -> Result<()> {
        copies.sort_unstable_by_key(|copy| (copy.file, copy.offsets.start));
        for copies in copies.chunk_by(|a, b| a.file == b.file) {
            let number = copies[0].file;
            let (source, plain) = (&self.files[number].source, self.open(number)?);
            let len = copies.iter().map(|copy| (copy.offsets.end - copy.offsets.start) as usize).sum();
            let mut frames = Buffer::with_capacity(len)?;
            let mut ranges =
                copies.iter().map(|copy| scheduler.check_cancelled().map(|()| copy.offsets.clone()));
            let read = match plain.as_deref().map(|file| (file, file.download())) {
                Some((_, Some(download))) => {
                    download.append_all(&mut frames, &ranges.collect::<Result<Vec<_>>>()?)
                }
                Some((file, None)) => ranges
                    .try_for_each(|offsets| file.append_to(&mut frames, offsets?))
                    .and_then(|()| file.check_unchanged()),
                None => {
                    let mut cache = lock(&self.inflated);
                    let outcome = ranges.try_for_each(|offsets| {
                        cache.append_to(&mut frames, source, offsets?, self.options, scheduler)
                    });
                    match outcome {
                        // The stream was damaged after it was indexed. Frames of zeros fail one by one.
                        Err(error) if self.options.skip && matches!(error.kind, ErrorKind::Corrupt) => {
                            frames.append_spare(len - frames.len()).map(|rest| rest.fill(0))
                        }
                        outcome => outcome,
                    }
                }
            };
            read.map_err(|error| error.in_file(&source.path))?;
            let (storage, mut start) = (Arc::new(Storage::Buffered(frames)), 0);
            for Copy { offsets, item, .. } in copies {
                let (record, base) = (&mut records.items[*item], offsets.start.wrapping_sub(start));
                record.start = start as usize + HEADER_LEN;
                start += offsets.end - offsets.start;
                record.chunk = records.chunks.len() as u32;
                records.chunks.push(Chunk::new(Arc::clone(&storage), &source.path, source.id, base));
            }
        }
        Ok(())
    }

    /// The file, or `None` if it is compressed.
    fn open(&self, file: usize) -> Result<Option<Arc<PlainFile>>> {
        let (IndexedFile { source, access, .. }, mut options) = (&self.files[file], self.options);
        match access.get() {
            Some(Access::Open(plain)) => return Ok(Some(Arc::clone(plain))),
            Some(Access::Compressed) => return Ok(None),
            Some(Access::NeedsDescriptor) => options.compression = Some(Compression::None),
            None => {}
        }
        if let Some(plain) = lock(&self.descriptors).files.get(&file) {
            return Ok(Some(Arc::clone(plain)));
        }
        let Opened::Plain(plain) =
            Opened::new(source, options).map_err(|error| error.in_file(&source.path))?
        else {
            let _ = access.set(Access::Compressed);
            return Ok(None);
        };
        let plain = Arc::new(plain);
        if plain.mapping().is_some() || plain.download().is_some() {
            let _ = access.set(Access::Open(Arc::clone(&plain)));
        } else {
            let _ = access.set(Access::NeedsDescriptor);
            let mut descriptors = lock(&self.descriptors);
            if descriptors.users > 0 && descriptors.files.len() < MAX_DESCRIPTORS {
                descriptors.files.insert(file, Arc::clone(&plain));
            }
        }
        Ok(Some(plain))
    }
}
