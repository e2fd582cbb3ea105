//! The windows of seek points, which are nearly all of an index. Each is a zstd frame with a checksum.
//!
//! A window is read when its block is, so a rank reads only its own. A new index keeps its first windows in
//! memory, and the rest in a temporary file.

use std::fs::File;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::table::{Entry, damaged_index};
use crate::memory::Buffer;
use crate::source::{SourceFile, WINDOW_LEN, read_exactly};
use crate::write::write_at;
use crate::{Error, Result};

const MAX_BYTES_IN_MEMORY: u64 = 16 << 20;
/// This is added to an offset in the temporary file, to tell it from one in memory.
const ON_DISK: u64 = 1 << 59;
const COPY_LEN: u64 = 8 << 20;

/// Where the tables of one index keep their windows. It takes no lock, because a fork could copy a held one.
#[derive(Clone, Default)]
pub struct WindowStore(Arc<Store>);

#[derive(Default)]
struct Store {
    len: AtomicU64,
    file: OnceLock<File>,
}

impl WindowStore {
    pub(super) fn windows(&self) -> Windows {
        Windows::Built { memory: Vec::new(), store: self.clone() }
    }
}

/// The windows of one table.
pub(super) enum Windows {
    Built { memory: Vec<u8>, store: WindowStore },
    Saved { index: SourceFile, start: u64 },
}

pub(super) fn compress(window: &[u8]) -> Result<Vec<u8>> {
    let mut compressor = zstd::bulk::Compressor::new(3)?;
    compressor.include_checksum(true)?;
    Ok(compressor.compress(window)?)
}

impl Windows {
    pub fn saved(index: SourceFile, start: u64) -> Self {
        Self::Saved { index: index.without_handle(), start }
    }

    pub fn file(&self) -> Option<&SourceFile> {
        if let Self::Saved { index, .. } = self { Some(index) } else { None }
    }

    /// Adds a compressed window, and returns its start.
    pub fn push(&mut self, window: &[u8]) -> Result<u64> {
        let Self::Built { memory, store: WindowStore(store) } = self else {
            unreachable!("a saved index is complete")
        };
        let offset = store.len.fetch_add(window.len() as u64, Relaxed);
        if offset < MAX_BYTES_IN_MEMORY {
            memory.extend(window);
            return Ok((memory.len() - window.len()) as u64);
        }
        let write = || {
            let new = if store.file.get().is_none() { Some(tempfile::tempfile()?) } else { None };
            write_at(
                store.file.get_or_init(|| new.expect("it was not set")),
                window,
                offset - MAX_BYTES_IN_MEMORY,
            )
        };
        write().map_err(|error: Error| {
            error.with_sentence("The index of a large compressed file needs a temporary file: check TMPDIR.")
        })?;
        Ok(ON_DISK + offset - MAX_BYTES_IN_MEMORY)
    }

    /// The index file, with the download of `window` started.
    pub fn fetch(&self, window: Range<u64>) -> Option<SourceFile> {
        let Self::Saved { index, start } = self else { return None };
        Some(index.downloading(start + window.start..start + window.end))
    }

    /// The inflated window. `fetched` is what [`Self::fetch`] returned for it.
    pub fn get(&self, window: Range<u64>, fetched: Option<&SourceFile>) -> Result<Vec<u8>> {
        if window.is_empty() { Ok(Vec::new()) } else { self.inflate(&self.read(window, fetched)?) }
    }

    fn inflate(&self, stored: &[u8]) -> Result<Vec<u8>> {
        zstd::bulk::decompress(stored, WINDOW_LEN)
            .ok()
            .filter(|window| !window.is_empty())
            .ok_or_else(|| self.damage())
    }

    fn damage(&self) -> Error {
        match self.file() {
            Some(index) => damaged_index(&index.path),
            None => Error::other("the temporary file of an index is damaged. Make a new Dataset."),
        }
    }

    fn read(&self, offsets: Range<u64>, fetched: Option<&SourceFile>) -> Result<Buffer> {
        let (memory, store) = match self {
            Self::Saved { index, start } => {
                return fetched.unwrap_or(index).read(start + offsets.start..start + offsets.end);
            }
            Self::Built { memory, store } => (memory, store),
        };
        let len = (offsets.end - offsets.start) as usize;
        let mut bytes = Buffer::with_capacity(len)?;
        match store.0.file.get().filter(|_| offsets.start >= ON_DISK) {
            Some(file) => read_exactly(file, bytes.append_spare(len)?, offsets.start - ON_DISK)?,
            None => bytes.extend(&memory[offsets.start as usize..][..len])?,
        }
        Ok(bytes)
    }

    /// Checks each window of `entries` and passes it to `write`, once. It then changes the entries to describe
    /// those windows as written end to end.
    pub fn copy(&self, entries: &mut [Entry], mut write: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let end = entries.iter().map(|entry| entry.window().end).max().unwrap_or(0);
        let (mut read, mut read_start, mut written) = (Buffer::with_capacity(0)?, 0, 0);
        for same in
            entries.chunk_by_mut(|a, b| a.window() == b.window()).filter(|same| same[0].window_len > 0)
        {
            let window = same[0].window();
            if window.start < read_start || window.end > read_start + read.len() as u64 {
                // A saved index may be remote, and has its windows in order.
                let read_end =
                    if self.file().is_some() { end.min(window.start + COPY_LEN) } else { window.end };
                (read, read_start) = (self.read(window.start..read_end, None)?, window.start);
            }
            let offsets = (window.start - read_start) as usize..(window.end - read_start) as usize;
            let stored = read.get(offsets).ok_or_else(|| self.damage())?;
            self.inflate(stored)?;
            write(stored)?;
            same.iter_mut().for_each(|entry| entry.window_start = written);
            written += stored.len() as u64;
        }
        Ok(())
    }
}
