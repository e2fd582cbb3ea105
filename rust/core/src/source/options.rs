//! How files are read.

use super::Compression;

/// The options that apply to every file of a dataset.
#[derive(Clone, Copy, Debug)]
pub struct ReadOptions {
    /// `None` recognises each file's compression by its content.
    pub compression: Option<Compression>,
    /// Whether checksums are verified.
    pub verify: bool,
    /// Whether uncompressed files are mapped.
    pub mmap: bool,
    /// Whether payload checksums are always verified by the stage, and never while scanning. This saves
    /// work for a reader that decodes only some of the records that it scans.
    pub defer_payload_checks: bool,
    /// Whether corrupt data is skipped. Scanning then verifies every checksum, so that a position counts
    /// only valid records.
    pub skip: bool,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self { compression: None, verify: true, mmap: true, defer_payload_checks: false, skip: false }
    }
}
