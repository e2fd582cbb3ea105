//! What a reader that skips damage has left out.

use crate::Error;

/// A stretch of a file that gave no records.
#[derive(Debug)]
pub struct Loss {
    /// What is wrong at its start, with the path, the record and the offset.
    pub error: Error,
    /// Where it ends. `None` is the end of a compressed file, whose inflated length is not known.
    pub end: Option<u64>,
    /// How many record numbers it takes up: one for each damaged frame that could be told apart.
    pub records: u64,
    /// Whether its end had to be searched for. Then the frames that follow may have been part of a payload.
    pub searched: bool,
}

impl Loss {
    /// One loss for two that touch, of which either may not exist.
    pub(crate) fn join(earlier: Option<Self>, later: Option<Self>) -> Option<Self> {
        match (earlier, later) {
            (Some(earlier), Some(later)) => {
                Some(Self { error: earlier.error, records: earlier.records + later.records, ..later })
            }
            (earlier, later) => earlier.or(later),
        }
    }
}
