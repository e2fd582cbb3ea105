//! Opens a file, and checks that it is still the version that was listed.

use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::UNIX_EPOCH;

use super::{Compression, Download, Remote};
use crate::memory::{Buffer, Storage};
use crate::records::file_shrank;
use crate::{Error, Result};

/// In a list of at most this many files, all are kept open. A reader can then finish them even if they
/// are replaced.
const MAX_KEPT_OPEN: usize = 32;

/// Identifies one version of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    /// The size in bytes.
    pub len: u64,
    /// The modification time in nanoseconds since 1970, or a hash of a remote file's version.
    pub modified: u64,
    /// The inode number, or 0 where there are no inodes.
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
    /// The file's place in its dataset's list. A subset of the files keeps the ids, because cursors and
    /// random crops depend on them.
    pub id: usize,
    /// The local path, or the name of a remote file.
    pub path: Arc<Path>,
    /// The version of the file.
    pub identity: Identity,
    handle: Option<Arc<File>>,
    remote: Option<Arc<dyn Remote>>,
    /// The download of a remote file. It is set once the range to read is known.
    pub(crate) download: Option<Arc<Download>>,
    /// Shared by clones, so that the pages which indexing mapped need not be mapped again for reading.
    pub(super) mapping: Arc<OnceLock<Option<Arc<Storage>>>>,
}

impl SourceFile {
    /// Records the current version of a local file, so that a reader never mixes old shards with new.
    /// `file_count` is the number of files in its list.
    pub fn local(id: usize, path: &Path, file_count: usize) -> Result<Self> {
        Self::new(id, path, file_count <= MAX_KEPT_OPEN).map_err(|error| error.in_file(path))
    }

    fn new(id: usize, path: &Path, keep_open: bool) -> Result<Self> {
        let mut metadata = path.metadata()?;
        // Checked before opening, because opening a pipe waits for its writer.
        if !metadata.is_file() {
            return Err(Error::other(
                "not a regular file. Save a pipe's or a device's output to a file first.",
            ));
        }
        let handle = if keep_open { File::open(path).ok().map(Arc::new) } else { None };
        if let Some(handle) = &handle {
            metadata = handle.metadata()?;
        }
        Ok(Self {
            id,
            path: path.into(),
            identity: Identity::of(&metadata),
            handle,
            remote: None,
            download: None,
            mapping: Arc::default(),
        })
    }

    /// A file of `len` bytes that `remote` fetches. Error messages show `name` as its path.
    pub fn remote(id: usize, name: &Path, len: u64, version: &str, remote: Arc<dyn Remote>) -> Self {
        let modified = crc_fast::checksum(crc_fast::CrcAlgorithm::Crc64Nvme, version.as_bytes());
        Self {
            id,
            path: name.into(),
            identity: Identity { len, modified, inode: 0 },
            handle: None,
            remote: Some(remote),
            download: None,
            mapping: Arc::default(),
        }
    }

    /// Whether the file is read over a network.
    pub fn is_remote(&self) -> bool {
        self.remote.is_some()
    }

    /// Sets the range of a remote file that may be downloaded before it is read.
    pub(crate) fn plan_download(&mut self, offsets: Range<u64>) {
        let offsets = offsets.start.min(self.identity.len)..offsets.end.min(self.identity.len);
        self.download = self.remote.clone().map(|remote| Arc::new(Download::new(remote, offsets)));
    }

    /// The same version of the file, without its open handle.
    pub(crate) fn without_handle(self) -> Self {
        Self { handle: None, ..self }
    }

    /// Detects the compression from the file's first bytes.
    pub fn compression(&self) -> Result<Compression> {
        let head = self.open().and_then(|file| file.head()).map_err(|error| error.in_file(&self.path))?;
        Ok(Compression::recognise(&head))
    }

    /// A value that distinguishes files of the same size. For a local file it is a checksum of the first and
    /// last bytes, so a copy has the same one. For a remote file it is the version, which needs no request.
    pub fn fingerprint(&self) -> Result<u64> {
        let checksum = || {
            let file = self.open()?;
            let mut ends = file.head()?;
            let len = ends.len();
            file.append_to(&mut ends, file.len - len as u64, len)?;
            Ok(crc_fast::crc32_iscsi(&ends).into())
        };
        let fingerprint = if self.is_remote() { Ok(self.identity.modified) } else { checksum() };
        fingerprint.map_err(|error: Error| error.in_file(&self.path))
    }

    pub(crate) fn open(&self) -> Result<OpenFile> {
        let opened =
            |origin| OpenFile { origin, id: self.id, path: Arc::clone(&self.path), len: self.identity.len };
        if let Some(remote) = &self.remote {
            let on_demand = || Arc::new(Download::new(Arc::clone(remote), 0..0));
            return Ok(opened(Origin::Remote(self.download.clone().unwrap_or_else(on_demand))));
        }
        let handle = match &self.handle {
            Some(handle) => Arc::clone(handle),
            None => Arc::new(File::open(&self.path)?),
        };
        let (now, listed) = (Identity::of(&handle.metadata()?), self.identity);
        // A file that has only grown is being appended to, and still holds what was listed.
        if now != listed && (now.inode != listed.inode || now.len == listed.len) {
            return Err(Error::other("the file was replaced after reading began. Start reading again."));
        }
        if now.len < listed.len {
            return Err(file_shrank());
        }
        Ok(opened(Origin::Local(handle)))
    }
}

pub(super) enum Origin {
    Local(Arc<File>),
    Remote(Arc<Download>),
}

/// A file that any number of threads can read at any offset.
pub(crate) struct OpenFile {
    pub(super) origin: Origin,
    pub id: usize,
    pub path: Arc<Path>,
    pub len: u64,
}

impl OpenFile {
    pub fn download(&self) -> Option<&Download> {
        if let Origin::Remote(download) = &self.origin { Some(download) } else { None }
    }

    /// The file's first bytes, enough to recognise its format.
    pub fn head(&self) -> Result<Buffer> {
        let mut head = Buffer::with_capacity(64)?;
        self.append_to(&mut head, 0, self.len.min(64) as usize)?;
        Ok(head)
    }

    /// Appends exactly `len` bytes from `offset` to `buffer`.
    pub fn append_to(&self, buffer: &mut Buffer, mut offset: u64, len: usize) -> Result<()> {
        let handle = match &self.origin {
            Origin::Local(handle) => handle,
            Origin::Remote(download) => return download.append_to(buffer, offset..offset + len as u64),
        };
        let mut unfilled: &mut [u8] = buffer.spare(len)?;
        while !unfilled.is_empty() {
            #[cfg(unix)]
            let outcome = std::os::unix::fs::FileExt::read_at(&**handle, unfilled, offset);
            #[cfg(windows)]
            let outcome = std::os::windows::fs::FileExt::seek_read(&**handle, unfilled, offset);
            match outcome {
                Ok(0) => return Err(file_shrank()),
                Ok(read) => (unfilled, offset) = (&mut unfilled[read..], offset + read as u64),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
        buffer.advance::<u8>(len);
        Ok(())
    }
}
