//! One error type, which says what went wrong and where.

use std::fmt;
use std::io;
use std::ops::Deref;
use std::path::{Path, PathBuf};

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The category of an [`Error`].
#[derive(Debug)]
pub enum ErrorKind {
    /// The bytes are not what was written.
    Corrupt,
    /// The bytes are valid, but are not what the schema describes.
    Schema,
    /// An argument is invalid.
    Usage,
    /// An allocation was refused.
    Memory,
    /// The operating system reported a failure.
    Io(io::Error),
    /// Anything else: a replaced file, a fork, a cancellation, a bug.
    Other,
}

/// The fields of an [`Error`].
#[derive(Debug)]
pub struct Details {
    /// The category of the failure.
    pub kind: ErrorKind,
    /// What happened and what to do, without the location.
    pub message: String,
    /// The file.
    pub path: Option<PathBuf>,
    /// The record's number in its file, from 0.
    pub record: Option<u64>,
    /// Where the record's frame starts. In a compressed file this counts inflated bytes.
    pub offset: Option<u64>,
    /// The feature's key.
    pub feature: Option<String>,
    /// Whether only this record is bad, so that a reader that skips corrupt data can leave it out.
    pub(crate) skippable: bool,
    /// Whether the file has another format, so that it is not corrupt and cannot be repaired.
    pub is_foreign: bool,
}

/// A failure. It is boxed so that results stay small on hot paths.
#[derive(Debug)]
pub struct Error(Box<Details>);

impl Error {
    /// An error with no location yet.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self(Box::new(Details {
            kind,
            message,
            path: None,
            record: None,
            offset: None,
            feature: None,
            skippable: false,
            is_foreign: false,
        }))
    }

    pub(crate) fn corrupt(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Corrupt, message)
    }

    pub(crate) fn schema(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Schema, message)
    }

    /// An error for an invalid argument.
    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    pub(crate) fn other(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Other, message)
    }

    /// Sets the file.
    pub fn in_file(mut self, path: &Path) -> Self {
        self.0.path = Some(path.to_owned());
        self
    }

    /// Sets the record number.
    pub fn at_record(mut self, record: u64) -> Self {
        self.0.record = Some(record);
        self
    }

    pub(crate) fn at_offset(mut self, offset: u64) -> Self {
        self.0.offset = Some(offset);
        self
    }

    pub(crate) fn in_feature(mut self, key: &str) -> Self {
        self.0.feature = Some(key.to_owned());
        self
    }

    pub(crate) fn skippable(mut self) -> Self {
        self.0.skippable = true;
        self
    }

    pub(crate) fn not_skippable(mut self) -> Self {
        self.0.skippable = false;
        self
    }

    /// A copy of a skippable error, which is never one of I/O.
    pub(crate) fn duplicate(&self) -> Self {
        let kind =
            if matches!(self.kind, ErrorKind::Schema) { ErrorKind::Schema } else { ErrorKind::Corrupt };
        let (message, path, feature) = (self.message.clone(), self.path.clone(), self.feature.clone());
        Self(Box::new(Details { kind, message, path, feature, ..*self.0 }))
    }

    pub(crate) fn foreign(mut self) -> Self {
        self.0.is_foreign = true;
        self
    }

    pub(crate) fn with_sentence(mut self, sentence: &str) -> Self {
        self.0.message.push(' ');
        self.0.message.push_str(sentence);
        self
    }
}

impl Deref for Error {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        let message = error.to_string();
        Self::new(ErrorKind::Io(error), message)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let location = [
            self.path.as_ref().map(|path| path.display().to_string()),
            self.record.map(|record| format!("record {record}")),
            self.offset.map(|offset| format!("offset {offset}")),
            self.feature.as_ref().map(|key| format!("feature {}", quoted(key))),
        ];
        let location: Vec<String> = location.into_iter().flatten().collect();
        if !location.is_empty() {
            write!(f, "{}: ", location.join(", "))?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// A stored key, made short and safe to print.
pub(crate) fn quoted(key: &str) -> String {
    let shown: String = key.chars().take(200).collect();
    format!("'{}{}'", shown.escape_debug(), if shown.len() < key.len() { "…" } else { "" })
}
