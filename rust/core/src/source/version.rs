//! Tells one version of a file from another.

use std::fs::{File, Metadata};
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, UNIX_EPOCH};

use crate::records::file_shrank;
use crate::{Error, Result};

/// This much of each end of a file is compared, to tell appending from rewriting.
const END_LEN: usize = 4 << 10;
/// Appending changes the modification time before the size, so the size gets this long to follow.
const APPEND_PAUSES: [Duration; 3] =
    [Duration::from_millis(1), Duration::from_millis(10), Duration::from_millis(100)];

/// What the file system says about one version of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    /// The size in bytes.
    pub len: u64,
    /// The modification time in nanoseconds since 1970, or a hash of a remote file's version.
    pub modified: u64,
    /// The inode number, or 0 where there are no stable inodes.
    pub inode: u64,
    /// The time of the last change to the content or the metadata, which `cp -p` cannot keep. It may be 0.
    pub changed: u64,
}

impl Identity {
    pub(super) fn of(metadata: &Metadata) -> Self {
        let modified = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let modified = modified.map_or(0, |time| time.as_nanos() as u64);
        #[cfg(unix)]
        let (inode, changed) = {
            use std::os::unix::fs::MetadataExt;
            let changed = (metadata.ctime() as u64).wrapping_mul(1_000_000_000);
            let inode = if is_fuse(metadata.dev()) { 0 } else { metadata.ino() };
            (inode, changed.wrapping_add(metadata.ctime_nsec() as u64))
        };
        #[cfg(not(unix))]
        let (inode, changed) = (0, 0);
        Self { len: metadata.len(), modified, inode, changed }
    }
}

/// Whether `device` is a FUSE mount, such as a bucket. Those give a file a new inode whenever the kernel has
/// forgotten it.
#[cfg(target_os = "linux")]
fn is_fuse(device: u64) -> bool {
    use std::cell::RefCell;

    thread_local! {
        // Not shared between threads, because a fork could copy a held lock.
        static KNOWN: RefCell<foldhash::HashMap<u64, bool>> = RefCell::default();
    }
    let look_up = || {
        let number = format!("{}:{}", libc::major(device), libc::minor(device));
        let mounts = std::fs::read("/proc/self/mountinfo").unwrap_or_default();
        String::from_utf8_lossy(&mounts).lines().any(|mount| {
            mount.split(' ').nth(2) == Some(&number)
                && (mount.contains(" - fuse ") || mount.contains(" - fuse."))
        })
    };
    libc::major(device) == 0 && KNOWN.with_borrow_mut(|known| *known.entry(device).or_insert_with(look_up))
}

#[cfg(all(unix, not(target_os = "linux")))]
fn is_fuse(_: u64) -> bool {
    false
}

/// The version of a file that a pass reads. The file may grow, but must not change otherwise.
#[derive(Clone)]
pub(super) struct Version {
    pub identity: Identity,
    /// A checksum of the first and last bytes of this version, if it was recorded.
    ends: Arc<OnceLock<u32>>,
}

impl Version {
    pub fn new(identity: Identity) -> Self {
        Self { identity, ends: Arc::default() }
    }

    pub fn has_ends(&self) -> bool {
        self.ends.get().is_some()
    }

    pub fn record_ends(&self, file: &File) {
        if let Ok(checksum) = self.checksum_of_ends(file) {
            let _ = self.ends.set(checksum);
        }
    }

    fn checksum_of_ends(&self, file: &File) -> Result<u32> {
        let (mut ends, len) = ([0; 2 * END_LEN], self.identity.len.min(END_LEN as u64));
        let (head, tail) = ends[..2 * len as usize].split_at_mut(len as usize);
        read_exactly(file, head, 0)?;
        read_exactly(file, tail, self.identity.len - len)?;
        Ok(crc_fast::crc32_iscsi(&ends))
    }

    /// Fails unless `file` still holds this version. Call it after reading, to validate what was read.
    pub fn check(&self, file: &File) -> Result<()> {
        let (mut now, listed) = (Identity::of(&file.metadata()?), self.identity);
        if now == listed {
            return Ok(());
        }
        for pause in APPEND_PAUSES {
            if (now.inode, now.len) == (listed.inode, listed.len) && now.modified != listed.modified {
                std::thread::sleep(pause);
                now = Identity::of(&file.metadata()?);
            }
        }
        if now.inode != listed.inode {
            return Err(Error::other("the file was replaced after reading began. Start reading again."));
        }
        if now.len < listed.len {
            return Err(file_shrank());
        }
        let has_grown = now.len > listed.len;
        let is_same = match self.ends.get() {
            _ if listed.len == 0 => true,
            _ if !has_grown && now.modified != listed.modified => false,
            Some(ends) => *ends == self.checksum_of_ends(file)?,
            // A change of only the metadata, as by `chmod` or `ln`, is harmless.
            None => !has_grown,
        };
        if is_same {
            return Ok(());
        }
        Err(Error::other(
            "the file was replaced or modified in place after reading began, so the pass could mix two \
             versions. Start reading again. Replace files by renaming a new one over them, as rapidrec.write \
             does.",
        ))
    }
}

/// Fills `target` with the bytes of `file` from `offset` on.
pub(crate) fn read_exactly(file: &File, mut target: &mut [u8], mut offset: u64) -> Result<()> {
    while !target.is_empty() {
        #[cfg(unix)]
        let outcome = std::os::unix::fs::FileExt::read_at(file, target, offset);
        #[cfg(windows)]
        let outcome = std::os::windows::fs::FileExt::seek_read(file, target, offset);
        match outcome {
            Ok(0) => return Err(file_shrank()),
            Ok(read) => (target, offset) = (&mut target[read..], offset + read as u64),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}
