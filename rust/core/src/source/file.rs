//! Opening a file, and being sure that it is still the one that was listed.

use std::fs::{File, Metadata};
use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::UNIX_EPOCH;

use super::Compression;
use crate::memory::{Buffer, Storage};
use crate::records::shrank;
use crate::{Error, Result};

/// So many files of a list are held open, which lets a reader finish them even if they are replaced.
const MOST_HELD_OPEN: usize = 32;

/// Tells one version of a file from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    /// Its size.
    pub len: u64,
    /// When it was last written, in nanoseconds since 1970.
    pub modified: u64,
    /// Its inode, or 0 where there are none.
    pub inode: u64,
}

impl Identity {
    fn of(metadata: &Metadata) -> Self {
        let modified = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        #[cfg(unix)]
        let inode = std::os::unix::fs::MetadataExt::ino(metadata);
        #[cfg(not(unix))]
        let inode = 0;
        Self { len: metadata.len(), modified: modified.map_or(0, |time| time.as_nanos() as u64), inode }
    }
}

/// A file as it was when reading began.
#[derive(Clone)]
pub struct SourceFile {
    /// Where it is.
    pub path: Arc<Path>,
    /// Which version it is.
    pub identity: Identity,
    handle: Option<Arc<File>>,
    /// Shared by clones, so that the pages which indexing mapped need not be mapped again for reading.
    pub(super) mapping: Arc<OnceLock<Option<Arc<Storage>>>>,
}

impl SourceFile {
    /// Notes the present version of each file, so that a reader never mixes old shards with new.
    pub fn snapshot(paths: &[Arc<Path>]) -> Result<Vec<Self>> {
        let hold = paths.len() <= MOST_HELD_OPEN;
        paths.iter().map(|path| Self::new(path, hold).map_err(|error| error.in_file(path))).collect()
    }

    fn new(path: &Arc<Path>, hold: bool) -> Result<Self> {
        let mut metadata = path.metadata()?;
        // Asked before opening, because opening a pipe waits for its writer.
        if !metadata.is_file() {
            return Err(Error::other(
                "not a regular file. Save a pipe's or a device's output to a file first.",
            ));
        }
        let handle = hold.then(|| File::open(path).ok()).flatten().map(Arc::new);
        if let Some(handle) = &handle {
            metadata = handle.metadata()?;
        }
        Ok(Self {
            path: Arc::clone(path),
            identity: Identity::of(&metadata),
            handle,
            mapping: Arc::default(),
        })
    }

    /// The same version of the file, no longer held open.
    pub(crate) fn released(self) -> Self {
        Self { handle: None, ..self }
    }

    /// The compression that its content shows, and a checksum of its first and last bytes.
    pub fn probe(&self) -> Result<(Compression, u32)> {
        let probe = || {
            let file = self.open()?;
            let mut ends = file.head()?;
            let (compression, len) = (Compression::recognise(&ends), ends.len());
            file.append_to(&mut ends, file.len - len as u64, len)?;
            Ok((compression, crc_fast::crc32_iscsi(&ends)))
        };
        probe().map_err(|error: Error| error.in_file(&self.path))
    }

    pub(crate) fn open(&self) -> Result<OpenFile> {
        let handle = match &self.handle {
            Some(handle) => Arc::clone(handle),
            None => Arc::new(File::open(&self.path)?),
        };
        let (now, then) = (Identity::of(&handle.metadata()?), self.identity);
        // A file that has only grown is being appended to, and still holds what was listed.
        if now != then && (now.inode != then.inode || now.len == then.len) {
            return Err(Error::other("the file was replaced after reading began. Start reading again."));
        }
        if now.len < then.len {
            return Err(shrank());
        }
        Ok(OpenFile { handle, path: Arc::clone(&self.path), len: then.len })
    }
}

/// A file that any number of threads can read at any offset.
pub(crate) struct OpenFile {
    pub handle: Arc<File>,
    pub path: Arc<Path>,
    pub len: u64,
}

impl OpenFile {
    /// Enough of the file's start to recognise it.
    pub fn head(&self) -> Result<Buffer> {
        let mut head = Buffer::with_capacity(64)?;
        self.append_to(&mut head, 0, self.len.min(64) as usize)?;
        Ok(head)
    }

    /// Appends exactly `len` bytes from `offset` to `buffer`.
    pub fn append_to(&self, buffer: &mut Buffer, mut offset: u64, len: usize) -> Result<()> {
        let mut unfilled: &mut [u8] = buffer.spare(len)?;
        while !unfilled.is_empty() {
            #[cfg(unix)]
            let outcome = std::os::unix::fs::FileExt::read_at(&*self.handle, unfilled, offset);
            #[cfg(windows)]
            let outcome = std::os::windows::fs::FileExt::seek_read(&*self.handle, unfilled, offset);
            match outcome {
                Ok(0) => return Err(shrank()),
                Ok(read) => (unfilled, offset) = (&mut unfilled[read..], offset + read as u64),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
        buffer.advance::<u8>(len);
        Ok(())
    }
}
