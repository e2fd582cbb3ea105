//! Finds how much of a file is committed, while an append to it is under way or after one was interrupted.
//!
//! `rapidrec/_storage/append_journal.py` writes the journal, and describes the protocol.

use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::version::{Identity, Version, read_exactly};
use crate::{Error, Result};

const MAX_JOURNAL_LEN: u64 = 4096;
/// File systems limit a name to 255 bytes.
const MAX_PLAIN_NAME: usize = 200;
/// The journal has this many bytes from each side of the old end.
const BOUNDARY_LEN: u64 = 16;
/// A file that changes this often in a row has a writer that keeps no journal.
const MAX_LOOKS: usize = 100;

/// Where the journal of an append to `path` is kept. `path` must not be a link.
pub fn journal_path(path: &Path) -> PathBuf {
    let (name, mut journal) = (path.file_name().unwrap_or_default(), OsString::from("."));
    if name.len() <= MAX_PLAIN_NAME {
        journal.push(name);
    } else {
        journal.push(format!(
            "{:016x}",
            crc_fast::checksum(crc_fast::CrcAlgorithm::Crc64Nvme, name.as_encoded_bytes())
        ));
    }
    journal.push(".rapidrec-append");
    path.with_file_name(journal)
}

/// The version of a file without any unfinished append. `path` must not be a link.
pub(super) fn committed_version(path: &Path, handle: Option<&File>, earlier: &Metadata) -> Result<Version> {
    let mut before = Identity::of(earlier);
    for _ in 0..MAX_LOOKS {
        let journal = AppendJournal::load(path)?;
        let now = Identity::of(&handle.map_or_else(|| path.metadata(), File::metadata)?);
        if let Some(journal) = journal {
            let file = handle.map_or_else(|| File::open(path), File::try_clone)?;
            match journal.committed(&file, now) {
                Ok(Some(identity)) => {
                    let version = Version::new(identity);
                    version.record_ends(&file);
                    return Ok(version);
                }
                // The append may have been undone just now.
                Err(_) if Identity::of(&file.metadata()?) != now => {}
                Err(error) => return Err(error),
                Ok(None) => {}
            }
        }
        // If the file did not change while its journal was looked for, no append was in the middle.
        if std::mem::replace(&mut before, now) == now {
            break;
        }
    }
    Ok(Version::new(before))
}

struct AppendJournal {
    old_len: u64,
    new_len: u64,
    old_modified: u64,
    boundary: Vec<u8>,
}

impl AppendJournal {
    /// The journal of the file at `path`, which must not be a link.
    fn load(path: &Path) -> Result<Option<Self>> {
        let (journal, mut text) = (journal_path(path), Vec::new());
        match File::open(&journal).and_then(|file| file.take(MAX_JOURNAL_LEN).read_to_end(&mut text)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            outcome => outcome.map_err(|error| Error::from(error).in_file(&journal))?,
        };
        Self::parse(&String::from_utf8_lossy(&text)).map(Some).ok_or_else(|| {
            Error::other(format!(
                "the journal of an unfinished append, {}, is damaged or is from a later rapidrec. Upgrade \
                 rapidrec, or else delete the journal and run `rapidrec verify`.",
                journal.display()
            ))
        })
    }

    fn parse(text: &str) -> Option<Self> {
        let mut words = text.strip_prefix("rapidrec append 1\n")?.split_once('\n')?.0.split(' ');
        let mut number = || words.next()?.parse().ok();
        let (old_len, new_len, old_modified) = (number()?, number()?, number()?);
        let hex = words.next()?;
        let boundary = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok());
        Some(Self { old_len, new_len, old_modified, boundary: boundary.collect::<Option<_>>()? })
    }

    /// The version of `file` before the append. `None` means that the append is complete or has added
    /// nothing, or that the file has been replaced since.
    fn committed(&self, file: &File, now: Identity) -> Result<Option<Identity>> {
        if now.len <= self.old_len || now.len >= self.new_len {
            return Ok(None);
        }
        let start = self.old_len.saturating_sub(BOUNDARY_LEN);
        let mut found = vec![0; (now.len - start).min(self.boundary.len() as u64) as usize];
        read_exactly(file, &mut found, start)?;
        // After a power failure, the appended bytes may read as zeros.
        let (old, new) = found.split_at(found.len().min((self.old_len - start) as usize));
        let is_same = self.boundary.starts_with(if new.iter().all(|byte| *byte == 0) { old } else { &found });
        Ok(is_same.then_some(Identity { len: self.old_len, modified: self.old_modified, ..now }))
    }
}
