//! Writes tables to uncompressed files from many threads, each range of rows at its own offset.
//!
//! A thread writes the frames that it has encoded, while they are still in its cache. Their offset is known once
//! the ranges before them are encoded, so the files do not depend on the number of threads.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::table::Table;
use crate::Result;
use crate::framing::Frames;
use crate::pipeline::{TaskHandle, ThreadPool, lock};

/// Half of a thread's share of the slices that Python passes.
const RANGES_LEFT_PER_THREAD: usize = 8;

/// A table, and the end of the file that it is appended to.
pub(super) struct Destination {
    pub table: Arc<Table>,
    pub file: Arc<File>,
    pub offset: u64,
}

/// Which rows of one table have an offset.
struct Placed {
    rows: usize,
    end: u64,
    /// Frames that were encoded before an earlier range, by their first row.
    early: BTreeMap<usize, Frames>,
}

struct Shared {
    destinations: Vec<(Destination, Mutex<Placed>)>,
    /// The destinations take turns, because most file systems let one thread at a time write to a file.
    ranges: Vec<(usize, Range<usize>)>,
    next: AtomicUsize,
}

impl Shared {
    /// Writes ranges until at most `unstarted` are left.
    fn work(&self, unstarted: usize) -> Result<()> {
        while self.next.load(Relaxed) + unstarted < self.ranges.len()
            && let Some((destination, rows)) = self.ranges.get(self.next.fetch_add(1, Relaxed))
        {
            self.write(*destination, rows.clone()).inspect_err(|_| self.stop())?;
        }
        Ok(())
    }

    fn write(&self, destination: usize, rows: Range<usize>) -> Result<()> {
        let (Destination { table, file, .. }, placed) = &self.destinations[destination];
        let frames = table.encode_rows(rows.clone())?;
        let mut ready = Vec::new();
        {
            let placed = &mut *lock(placed);
            placed.early.insert(rows.start, frames);
            while let Some(frames) = placed.early.remove(&placed.rows) {
                let offset = placed.end;
                placed.rows += frames.count();
                placed.end += frames.bytes.len() as u64;
                ready.push((frames, offset));
            }
        }
        ready.iter().try_for_each(|(frames, offset)| write_at(file, &frames.bytes, *offset))
    }

    fn stop(&self) {
        self.next.store(self.ranges.len(), Relaxed);
    }
}

/// Tables that are being written. Dropping it stops the threads, and waits for them.
pub(super) struct RangeWriter {
    shared: Arc<Shared>,
    tasks: Vec<TaskHandle<()>>,
}

impl RangeWriter {
    /// Writes most of the rows, and leaves the pool enough to stay busy while the caller prepares the next.
    pub fn start(pool: &mut ThreadPool, destinations: Vec<Destination>) -> Result<Self> {
        let mut ranges: Vec<_> = (destinations.iter().enumerate())
            .flat_map(|(number, Destination { table, .. })| {
                table.ranges().enumerate().map(move |(turn, rows)| (turn, number, rows))
            })
            .collect();
        ranges.sort_by_key(|(turn, ..)| *turn);
        let unplaced = |destination: Destination| {
            let placed = Placed { rows: 0, end: destination.offset, early: BTreeMap::new() };
            (destination, Mutex::new(placed))
        };
        let shared = Arc::new(Shared {
            destinations: destinations.into_iter().map(unplaced).collect(),
            ranges: ranges.into_iter().map(|(_, number, rows)| (number, rows)).collect(),
            next: AtomicUsize::new(0),
        });
        let helpers = pool.threads().min(shared.ranges.len()).saturating_sub(1);
        let post = |_| {
            let shared = Arc::clone(&shared);
            pool.post_for_others(move |_| shared.work(0))
        };
        let writer = Self { tasks: (0..helpers).map(post).collect(), shared };
        writer.shared.work(RANGES_LEFT_PER_THREAD * helpers).map(|()| writer)
    }

    /// Writes the remaining rows, and returns where each file ends.
    pub fn finish(mut self, pool: &ThreadPool) -> Result<Vec<u64>> {
        self.shared.work(0)?;
        while let Some(task) = self.tasks.pop() {
            pool.wait(task)?;
        }
        let ends = self.shared.destinations.iter();
        ends.map(|(destination, placed)| destination.table.check_intact().map(|()| lock(placed).end))
            .collect()
    }
}

impl Drop for RangeWriter {
    fn drop(&mut self) {
        self.shared.stop();
        self.tasks.drain(..).for_each(TaskHandle::cancel);
    }
}

#[cfg(unix)]
pub(crate) fn write_at(file: &File, bytes: &[u8], offset: u64) -> Result<()> {
    Ok(std::os::unix::fs::FileExt::write_all_at(file, bytes, offset)?)
}

#[cfg(windows)]
pub(crate) fn write_at(file: &File, bytes: &[u8], offset: u64) -> Result<()> {
    let mut written = 0;
    while written < bytes.len() {
        match std::os::windows::fs::FileExt::seek_write(file, &bytes[written..], offset + written as u64)? {
            0 => return Err(std::io::Error::from(std::io::ErrorKind::WriteZero).into()),
            len => written += len,
        }
    }
    Ok(())
}
