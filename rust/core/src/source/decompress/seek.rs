//! Seek points: places in a compressed file from which it can be inflated.
//!
//! Seek points decide where blocks start, and saved loader state depends on that. So the choice must depend only
//! on the file's bytes, and must never change.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use crate::pipeline::lock;
use crate::source::Compression;

/// How far back deflate can refer.
pub(crate) const WINDOW_LEN: usize = 32 << 10;
/// The least distance to a seek point that needs no window: at a member, a zstd frame or a full flush.
pub(super) const MIN_FLUSH_SPACING: u64 = 256 << 10;
/// The least distance to a seek point at any other deflate block.
const MIN_SPACING: u64 = 1 << 20;
const STEP_LENS: Range<u64> = 1 << 10..64 << 10;

/// A place from which a file can be inflated: the start of a deflate block or of a zstd frame.
#[derive(Clone, Debug, Default)]
pub struct SeekPoint {
    /// How many bits of the file come before it.
    pub bit: u64,
    /// Its inflated offset.
    pub offset: u64,
    /// The inflated bytes before it that later ones may refer to.
    pub window: Vec<u8>,
}

/// A piece of a compressed file that can be inflated alone.
#[derive(Clone, Debug)]
pub struct SeekRange {
    /// The file's compression.
    pub compression: Compression,
    /// Where inflating starts.
    pub start: SeekPoint,
    /// No stored byte from this offset on is needed.
    pub stored_end: u64,
}

impl SeekRange {
    /// The stored bytes that are needed.
    pub fn stored(&self) -> Range<u64> {
        self.start.bit / 8..self.stored_end
    }
}

/// What a decompressor has found. The reader of the log removes the entries that it has used.
#[derive(Default)]
pub(crate) struct Findings {
    /// `None` if the file has not been opened or is not compressed.
    pub compression: Option<Compression>,
    pub points: VecDeque<SeekPoint>,
    /// Rising pairs of an inflated offset, and how many stored bytes are enough to reach it.
    pub progress: VecDeque<(u64, u64)>,
    pub members: u64,
}

/// Passes [`Findings`] from the thread that inflates to the one that builds the index.
pub(crate) type SeekLog = Arc<Mutex<Findings>>;

pub(super) struct SeekRecorder {
    log: SeekLog,
    /// The inflated offset of the latest seek point.
    latest: Option<u64>,
}

impl SeekRecorder {
    pub fn new(log: SeekLog) -> Self {
        Self { log, latest: None }
    }

    /// Whether the boundary at `offset` is to be a seek point.
    pub fn wants(&self, offset: u64, is_flush: bool) -> bool {
        let spacing = if is_flush { MIN_FLUSH_SPACING } else { MIN_SPACING };
        self.latest.is_none_or(|latest| offset - latest >= spacing)
    }

    /// The most bytes to inflate at once. A block ends soon after a seek point, so short steps there show how
    /// few stored bytes it needs.
    pub fn step_len(&self, offset: u64) -> usize {
        (offset - self.latest.unwrap_or(0)).clamp(STEP_LENS.start, STEP_LENS.end) as usize
    }

    pub fn add_point(&mut self, point: SeekPoint) {
        self.latest = Some(point.offset);
        lock(&self.log).points.push_back(point);
    }

    pub fn add_progress(&self, offset: u64, stored: u64) {
        lock(&self.log).progress.push_back((offset, stored));
    }

    pub fn add_member(&self) {
        lock(&self.log).members += 1;
    }
}
