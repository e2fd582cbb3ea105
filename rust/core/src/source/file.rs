//! Opens a file, and checks that it is still the version that was listed.

use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::append_journal::committed_version;
use super::version::{Identity, Version, read_exactly};
use super::{Compression, Download, Footer, Pipe, Remote};
use crate::memory::{Buffer, Storage};
use crate::{Error, Result, framing};

/// In a list of at most this many files, all are kept open. A reader can then finish them even if they
/// are replaced.
const MAX_KEPT_OPEN: usize = 32;
/// In a longer list, a file that has not been modified for this long is assumed to have no writer. If it
/// grows all the same, that is an error.
const MAX_APPEND_INTERVAL: Duration = Duration::from_secs(600);
const MAX_DOWNLOAD_AHEAD: u64 = 16 << 20;

/// A file as it was when reading began.
#[derive(Clone)]
pub struct SourceFile {
    /// The file's place in its dataset's list. A subset of the files keeps the ids, because cursors and
    /// random crops depend on them.
    pub id: usize,
    /// The local path, or the name of a remote file.
    pub path: Arc<Path>,
    version: Version,
    handle: Option<Arc<File>>,
    remote: Option<Arc<dyn Remote>>,
    pipe: Option<Arc<Pipe>>,
    /// The download of a remote file. It is set once the range to read is known.
    pub(crate) download: Option<Arc<Download>>,
    mapping: Arc<Mapping>,
    keeps_mapping: bool,
}

/// What the clones of a [`SourceFile`] share.
#[derive(Default)]
struct Mapping {
    /// The pages which indexing mapped need not be mapped again for reading.
    kept: OnceLock<Option<Arc<Storage>>>,
    was_used: AtomicBool,
}

impl SourceFile {
    /// Records the current version of a local file, so that a reader never mixes old shards with new.
    /// `file_count` is the number of files in its list.
    pub fn local(id: usize, path: &Path, file_count: usize) -> Result<Self> {
        Self::new(id, path, file_count <= MAX_KEPT_OPEN).map_err(|error| error.in_file(path))
    }

    fn new(id: usize, path: &Path, keep_open: bool) -> Result<Self> {
        let mut metadata = path.symlink_metadata()?;
        let target =
            if metadata.is_symlink() { Some(path.canonicalize().unwrap_or(path.into())) } else { None };
        if target.is_some() {
            metadata = path.metadata()?;
        }
        // Checked before opening, because opening a pipe waits for its writer.
        if !metadata.is_file() {
            return Err(Error::other("not a regular file. A pipe must be the only source of its dataset."));
        }
        let handle = if keep_open { File::open(path).ok().map(Arc::new) } else { None };
        let version = committed_version(target.as_deref().unwrap_or(path), handle.as_deref(), &metadata)?;
        if let Some(handle) = &handle {
            version.record_ends(handle);
        }
        Ok(Self { handle, ..Self::of_version(id, path, version) })
    }

    fn of_version(id: usize, path: &Path, version: Version) -> Self {
        let (handle, remote, pipe, download, mapping) = Default::default();
        Self { id, path: path.into(), version, handle, remote, pipe, download, mapping, keeps_mapping: true }
    }

    /// The only file of a dataset. Its length counts as 0. Error messages show `name` as its path.
    pub fn of_pipe(name: &Path, pipe: Arc<Pipe>) -> Self {
        let version = Version::new(Identity { len: 0, modified: 0, inode: 0, changed: 0 });
        Self { pipe: Some(pipe), ..Self::of_version(0, name, version) }
    }

    /// A file of `len` bytes that `remote` fetches. Error messages show `name` as its path.
    pub fn remote(id: usize, name: &Path, len: u64, version: &str, remote: Arc<dyn Remote>) -> Self {
        let modified = crc_fast::checksum(crc_fast::CrcAlgorithm::Crc64Nvme, version.as_bytes());
        let version = Version::new(Identity { len, modified, inode: 0, changed: 0 });
        Self { remote: Some(remote), ..Self::of_version(id, name, version) }
    }

    /// The version of the file.
    pub fn identity(&self) -> Identity {
        self.version.identity
    }

    /// Lets the file be appended to while it is read, if it may have a writer. This opens it.
    pub fn allow_appending(&self) {
        if self.is_remote() || self.pipe.is_some() || self.version.has_ends() {
            return;
        }
        let modified = UNIX_EPOCH + Duration::from_nanos(self.identity().modified);
        if SystemTime::now().duration_since(modified).unwrap_or_default() < MAX_APPEND_INTERVAL
            && let Ok(file) = File::open(&self.path)
        {
            self.version.record_ends(&file);
        }
    }

    /// Whether the path still names this version of the file, or a longer one.
    pub(super) fn is_current(&self) -> bool {
        let listed = self.identity();
        self.path.metadata().map(|metadata| Identity::of(&metadata)).is_ok_and(|now| {
            now.inode == listed.inode && (now.modified == listed.modified || now.len > listed.len)
        })
    }

    /// Makes the file's mapping end with its last record in use, for a reader that passes it only once.
    ///
    /// Otherwise the calling thread would unmap every file at the end of the pass, and page tables would grow
    /// until then.
    pub(crate) fn unmap_after_use(&mut self) {
        self.keeps_mapping = false;
    }

    /// The mapping that is being kept, or else the one that `map` makes.
    pub(super) fn mapping(&self, map: impl FnOnce() -> Option<Arc<Storage>>) -> Option<Arc<Storage>> {
        let Mapping { kept, was_used } = &*self.mapping;
        let storage =
            if self.keeps_mapping || kept.get().is_some() { kept.get_or_init(map).clone() } else { map() };
        storage.inspect(|_| was_used.store(true, Relaxed))
    }

    /// Fails if the file was mapped and was modified in place. Call it at the end of a pass.
    ///
    /// Each batch compares only the end of a mapping, because a system call for each would be too slow.
    pub(crate) fn check_mapping(&self) -> Result<()> {
        if !self.mapping.was_used.load(Relaxed) {
            return Ok(());
        }
        let is_same_inode = |file: &File| {
            file.metadata().is_ok_and(|metadata| Identity::of(&metadata).inode == self.identity().inode)
        };
        // If the path names another file or none, the mapping still holds the old one.
        let reopen = || File::open(&self.path).ok().filter(is_same_inode).map(Arc::new);
        match self.handle.clone().or_else(reopen) {
            Some(file) => self.version.check(&file).map_err(|error| error.in_file(&self.path)),
            None => Ok(()),
        }
    }

    /// Whether the file is read over a network.
    pub fn is_remote(&self) -> bool {
        self.remote.is_some()
    }

    /// Whether reading can start at any offset, which some HTTP servers do not allow.
    pub fn has_ranges(&self) -> bool {
        self.remote.as_ref().is_none_or(|remote| remote.has_ranges())
    }

    /// The same file. If it is remote, `offsets` are being downloaded.
    pub(crate) fn downloading(&self, offsets: Range<u64>) -> Self {
        let mut file = self.clone();
        file.plan_download(offsets.clone());
        if let Some(download) = &file.download {
            download.fetch_ahead(offsets.end.saturating_sub(offsets.start).min(MAX_DOWNLOAD_AHEAD));
        }
        file
    }

    /// The bytes at `offsets`, or those of them that the file has.
    pub fn read(&self, offsets: Range<u64>) -> Result<Buffer> {
        let read = || {
            let file = self.open()?;
            let len = offsets.end.min(file.len).saturating_sub(offsets.start) as usize;
            let mut bytes = Buffer::with_capacity(len)?;
            if len > 0 {
                file.append_to(&mut bytes, offsets.start, len)?;
            }
            file.check_unchanged().map(|()| bytes)
        };
        read().map_err(|error| error.in_file(&self.path))
    }

    /// Sets the range of a remote file that may be downloaded before it is read.
    pub(crate) fn plan_download(&mut self, offsets: Range<u64>) {
        let offsets = offsets.start.min(self.identity().len)..offsets.end.min(self.identity().len);
        self.download = self.remote.clone().map(|remote| Arc::new(Download::new(remote, offsets)));
    }

    /// The same version of the file, without its open handle.
    pub(crate) fn without_handle(self) -> Self {
        Self { handle: None, ..self }
    }

    /// Detects the compression from the file's first bytes.
    pub fn compression(&self) -> Result<Compression> {
        self.open().and_then(|file| file.compression()).map_err(|error| error.in_file(&self.path))
    }

    /// For an ArrayRecord file whose footer and first chunk are intact, a checksum of those.
    pub fn footer_checksum(&self) -> Result<Option<u32>> {
        if !self.has_ranges() || !self.identity().len.is_multiple_of(1 << 16) {
            return Ok(None);
        }
        let file = Self { download: None, ..self.clone() };
        file.open().and_then(|file| Footer::checksum(&file)).map_err(|error| error.in_file(&self.path))
    }

    /// A value that distinguishes files of the same size. For a local file it is a checksum of the first and
    /// last bytes, so a copy has the same one. For a remote file it is the version, which needs no request.
    pub fn fingerprint(&self) -> Result<u64> {
        let checksum = || {
            if let Some(checksum) = self.footer_checksum()? {
                return Ok(checksum.into());
            }
            let file = self.open()?;
            let mut ends = file.head()?;
            let len = ends.len();
            file.append_to(&mut ends, file.len - len as u64, len)?;
            file.check_unchanged()?;
            Ok(crc_fast::crc32_iscsi(&ends).into())
        };
        let fingerprint = if self.is_remote() { Ok(self.identity().modified) } else { checksum() };
        fingerprint.map_err(|error: Error| error.in_file(&self.path))
    }

    /// The file may have changed since it was listed, so call [`OpenFile::check_unchanged`] after reading.
    pub(crate) fn open(&self) -> Result<OpenFile> {
        let opened =
            |origin| OpenFile { origin, id: self.id, path: Arc::clone(&self.path), len: self.identity().len };
        if let Some(pipe) = &self.pipe {
            return Ok(opened(Origin::Pipe(Arc::clone(pipe))));
        }
        if let Some(remote) = &self.remote {
            let on_demand = || Arc::new(Download::new(Arc::clone(remote), 0..0));
            return Ok(opened(Origin::Remote(self.download.clone().unwrap_or_else(on_demand))));
        }
        let handle = match &self.handle {
            Some(handle) => Arc::clone(handle),
            None => Arc::new(File::open(&self.path)?),
        };
        Ok(opened(Origin::Local(handle, self.version.clone())))
    }
}

#[derive(Clone)]
pub(super) enum Origin {
    Local(Arc<File>, Version),
    /// A local file whose descriptor was released.
    Closed,
    Remote(Arc<Download>),
    Pipe(Arc<Pipe>),
}

/// A file that any number of threads can read at any offset.
#[derive(Clone)]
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

    pub fn is_pipe(&self) -> bool {
        matches!(self.origin, Origin::Pipe(_))
    }

    /// Appends up to `max_len` bytes from `offset`: at least `min_len`, unless the file ends sooner.
    pub fn append_some(
        &self,
        buffer: &mut Buffer,
        offset: u64,
        min_len: usize,
        max_len: usize,
    ) -> Result<()> {
        match &self.origin {
            Origin::Pipe(pipe) => pipe.append_to(buffer, offset, min_len, max_len),
            _ => self.append_to(buffer, offset, self.len.saturating_sub(offset).min(max_len as u64) as usize),
        }
    }

    /// The file's first bytes, enough to recognise its format.
    pub fn head(&self) -> Result<Buffer> {
        let mut head = Buffer::with_capacity(64)?;
        self.append_some(&mut head, 0, 64, 64)?;
        Ok(head)
    }

    fn has_postscript(&self) -> Result<bool> {
        Ok(matches!(self.origin, Origin::Local(..)) && Footer::start(self)?.is_some())
    }

    /// Detects the compression. A local ArrayRecord file whose start is damaged is known by its end.
    pub fn compression(&self) -> Result<Compression> {
        let head = self.head()?;
        let is_framed = head.first_chunk().and_then(framing::recovered_len).is_some();
        Ok(match Compression::recognise(&head) {
            Compression::None if !is_framed && self.has_postscript()? => Compression::ArrayRecord,
            compression => compression,
        })
    }

    /// Fails if the file has changed since it was listed. Call it after reading, to validate what was read.
    pub fn check_unchanged(&self) -> Result<()> {
        if let Origin::Local(handle, version) = &self.origin { version.check(handle) } else { Ok(()) }
    }

    /// Appends exactly `len` bytes from `offset` to `buffer`.
    pub fn append_to(&self, buffer: &mut Buffer, offset: u64, len: usize) -> Result<()> {
        match &self.origin {
            Origin::Local(handle, version) => {
                if let Err(error) = read_exactly(handle, buffer.spare(len)?, offset) {
                    // A change of the file explains the failure better.
                    return version.check(handle).and(Err(error));
                }
            }
            Origin::Remote(download) => return download.append_to(buffer, offset..offset + len as u64),
            Origin::Pipe(_) => return Err(Error::usage("a pipe can be read only in order")),
            Origin::Closed => unreachable!("a closed file is opened again before it is read"),
        }
        buffer.advance::<u8>(len);
        Ok(())
    }
}

/// Whether `files`, which were listed one after the other, all existed at one moment.
///
/// A commit removes all the old shards of a set before it adds a new one. So if a later shard is of a newer
/// version than the first, the first is gone by now.
pub fn are_one_version(files: &[SourceFile]) -> bool {
    let mut sets = foldhash::HashSet::default();
    files.iter().filter(|file| !file.is_remote()).all(|file| {
        let path = file.path.as_os_str().as_encoded_bytes();
        let Some(end) = memchr::memmem::rfind(path, b"-of-") else { return true };
        let digits = path[..end].iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
        !sets.insert((&path[..end - digits], &path[end..])) || file.is_current()
    })
}
