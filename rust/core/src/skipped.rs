//! Corrupt data that a reader has skipped.

use crate::Error;

/// A byte range of a file that gave no records.
#[derive(Debug)]
pub struct Skipped {
    /// What is wrong at the start of the range, with the path, the record and the offset.
    pub error: Error,
    /// Where the range ends. `None` is the end of a compressed file, whose inflated length is not known.
    pub end: Option<u64>,
    /// How many record numbers the range uses: one for each corrupt frame whose bounds were found.
    pub records: u64,
    /// Whether the end was found by searching for a valid header. That header may be inside a payload.
    pub searched: bool,
}

impl Skipped {
    /// Joins two adjacent ranges. Either may be `None`.
    pub(crate) fn join(earlier: Option<Self>, later: Option<Self>) -> Option<Self> {
        match (earlier, later) {
            (Some(earlier), Some(later)) => {
                Some(Self { error: earlier.error, records: earlier.records + later.records, ..later })
            }
            (earlier, later) => earlier.or(later),
        }
    }
}
