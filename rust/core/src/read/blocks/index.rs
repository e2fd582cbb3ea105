//! Random access to records through the blocks that hold them.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::cache::{BlockId, Cache, Slot};
use super::chunks::Chunks;
use super::file::BlockFile;
use super::table::Entry;
use crate::pipeline::{Scheduler, lock};
use crate::read::index::{Fetched, Index};
use crate::records::{Record, Records};
use crate::source::SourceFile;
use crate::{Error, Result};

/// While one block of a batch is used, the later ones are downloaded and inflated, up to this many bytes.
const BYTES_AHEAD: u64 = 16 << 20;
const MAX_BLOCKS_AHEAD: usize = 64;

/// The blocks of some files. A record id counts the listed records before it, across all the files.
pub struct BlockIndex {
    files: Vec<Arc<BlockFile>>,
    /// How many records come before each file, then the total.
    starts: Vec<u64>,
    mean_frame_len: usize,
    cache: Mutex<Cache>,
    cache_bytes: AtomicUsize,
}

/// A record of a batch.
struct Wanted {
    block: BlockId,
    frame: usize,
    /// Its place among the batch's ids.
    item: usize,
}

impl BlockIndex {
    /// Keeps up to `cache_bytes` of the blocks that records were last gathered from.
    pub fn new(files: Vec<BlockFile>, cache_bytes: usize) -> Self {
        let (mut starts, mut bytes) = (vec![0_u64], 0_u64);
        for file in &files {
            starts.push(starts[starts.len() - 1].saturating_add(file.table.records()));
            bytes = bytes.saturating_add(file.table.inflated_len());
        }
        let mean_frame_len = (bytes / starts[files.len()].max(1)) as usize;
        let files = files.into_iter().map(Arc::new).collect();
        Self { files, starts, mean_frame_len, cache: Mutex::default(), cache_bytes: cache_bytes.into() }
    }

    /// Each block, with the id of its first record.
    pub(in crate::read) fn blocks(&self) -> impl Iterator<Item = (BlockId, u64, &Entry)> {
        self.files.iter().zip(&self.starts).enumerate().flat_map(|(place, (file, start))| {
            let entries = file.table.entries.iter().zip(&file.table.starts).enumerate();
            entries.map(move |(block, (entry, first))| ((place, block), start + first, entry))
        })
    }

    pub(in crate::read) fn slot(&self, id: BlockId) -> Arc<Slot> {
        lock(&self.cache).slot(id, &self.files[id.0])
    }

    /// The slots of the blocks that hold any of the records `ids`.
    pub(in crate::read) fn slots_of(&self, mut ids: Range<u64>) -> Vec<Arc<Slot>> {
        let mut slots = Vec::new();
        while !ids.is_empty()
            && let Ok([Wanted { block, frame, .. }]) = self.locate(&[ids.start]).as_deref()
        {
            slots.push(self.slot(*block));
            ids.start += self.files[block.0].entry(block.1).records - *frame as u64;
        }
        slots
    }

    pub(in crate::read) fn set_cache_bytes(&self, bytes: usize) {
        self.cache_bytes.store(bytes, Relaxed);
    }

    /// Fails if the blocks cannot be read in any order.
    pub(in crate::read) fn check_seekable(&self) -> Result<()> {
        self.files.iter().try_for_each(|file| file.check_seekable())
    }

    /// The records of `ids`, sorted by block.
    fn locate(&self, ids: &[u64]) -> Result<Vec<Wanted>> {
        let locate = |(item, id): (usize, &u64)| {
            let file = self.starts.partition_point(|start| start <= id) - 1;
            let (table, place) = (&self.files.get(file)?.table, id - self.starts[file]);
            let block = table.block_of(place);
            Some(Wanted { block: (file, block), frame: (place - table.starts[block]) as usize, item })
        };
        let wanted: Option<Vec<_>> = ids.iter().enumerate().map(locate).collect();
        let mut wanted = wanted.ok_or_else(|| Error::usage("there is no such row"))?;
        wanted.sort_unstable_by_key(|wanted| wanted.block);
        Ok(wanted)
    }

    /// How many of the first `groups` are few enough to hold at once.
    fn count_ahead(&self, groups: &[&[Wanted]]) -> usize {
        let mut bytes = 0;
        let fits = |group: &&&[Wanted]| {
            let (file, block) = group[0].block;
            let had_room = bytes < BYTES_AHEAD;
            bytes += self.files[file].entry(block).len();
            had_room
        };
        groups.iter().take(MAX_BLOCKS_AHEAD).take_while(fits).count()
    }
}

impl Index for BlockIndex {
    fn records(&self) -> u64 {
        self.starts[self.files.len()]
    }

    fn record_id(&self, place: usize, number: u64) -> u64 {
        let table = &self.files[place].table;
        let block = table.entries.partition_point(|entry| entry.first_record <= number).saturating_sub(1);
        let first = table.entries.get(block).map_or(0, |entry| entry.first_record);
        self.starts[place] + table.starts[block] + number.saturating_sub(first)
    }

    fn files(&self) -> Vec<SourceFile> {
        self.files.iter().map(|file| file.source.clone()).collect()
    }

    fn mean_frame_len(&self) -> usize {
        self.mean_frame_len
    }

    fn gather(&self, ids: &[u64], records: &mut Records, scheduler: &Scheduler) -> Result<()> {
        let wanted = self.locate(ids)?;
        let mut items = vec![Record { chunk: 0, len: 0, start: 0, number: 0 }; ids.len()];
        let mut add = |group: &[Wanted], mut found: Records| {
            let first_chunk = records.chunks.len() as u32;
            records.verify |= found.verify;
            records.chunks.append(&mut found.chunks);
            for (wanted, record) in group.iter().zip(found.items) {
                items[wanted.item] = Record { chunk: first_chunk + record.chunk, ..record };
            }
        };
        let mut groups = Vec::new();
        for of_file in wanted.chunk_by(|a, b| a.block.0 == b.block.0) {
            let mut chunks = Chunks::of(&self.files[of_file[0].block.0]);
            for group in of_file.chunk_by(|a, b| a.block == b.block) {
                scheduler.check_cancelled()?;
                match chunks.read_if_few(group[0].block.1, group.iter().map(|wanted| wanted.frame))? {
                    Some(found) => add(group, found),
                    None => groups.push(group),
                }
            }
            chunks.finish()?;
        }
        let mut ahead = VecDeque::new();
        for (done, group) in groups.iter().enumerate() {
            for later in groups[done..][..self.count_ahead(&groups[done..])].iter().skip(ahead.len()) {
                let slot = self.slot(later[0].block);
                ahead.push_back((slot.post(scheduler), slot));
            }
            let (task, slot) = ahead.pop_front().expect("the first group always fits");
            task.map_or(Ok(()), |task| task.wait(scheduler))?;
            let (block, mut found) = (slot.get(scheduler)?, Records::default());
            block.push_records(
                group.iter().map(|wanted| wanted.frame),
                block.add_chunk_to(&mut found),
                &mut found,
            );
            // A batch must not keep a whole block alive for a few of its records.
            if block.is_buffered() && 2 * group.len() < block.len() {
                found.copy_frames()?;
            }
            add(group, found);
            lock(&self.cache).keep(group[0].block, slot, self.cache_bytes.load(Relaxed));
        }
        records.items.extend(items);
        Ok(())
    }

    fn as_blocks(&self) -> Option<&BlockIndex> {
        Some(self)
    }

    fn downloads_blocks(&self) -> bool {
        self.files.iter().any(|file| file.source.is_remote())
    }

    fn fetch_ahead(&self, ids: &[u64], fetched: &mut Fetched) {
        let wanted = self.locate(ids).unwrap_or_default();
        let groups: Vec<&[Wanted]> = wanted.chunk_by(|a, b| a.block == b.block).collect();
        for group in &groups[..self.count_ahead(&groups)] {
            let slot = self.slot(group[0].block);
            fetched.bytes += slot.fetch_ahead();
            fetched.slots.push(slot);
        }
    }
}
