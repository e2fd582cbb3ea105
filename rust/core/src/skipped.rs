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
    /// How many records the range held. It is an estimate if `unframed_bytes` is not 0.
    pub lost: u64,
    /// About how many of its bytes are in frames whose bounds were not found.
    pub(crate) unframed_bytes: u64,
}

impl Skipped {
    /// One corrupt frame.
    pub(crate) fn new(error: Error, end: Option<u64>) -> Self {
        Self { error, end, records: 1, searched: false, lost: 1, unframed_bytes: 0 }
    }

    /// Joins two adjacent ranges. Either may be `None`.
    pub(crate) fn join(earlier: Option<Self>, later: Option<Self>) -> Option<Self> {
        match (earlier, later) {
            (Some(earlier), Some(later)) => Some(Self {
                error: earlier.error,
                records: earlier.records + later.records,
                lost: earlier.lost + later.lost,
                unframed_bytes: earlier.unframed_bytes + later.unframed_bytes,
                ..later
            }),
            (earlier, later) => earlier.or(later),
        }
    }
}
