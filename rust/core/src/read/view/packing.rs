//! Decides which tokens each packed row holds, from the lengths of the source's rows alone.
//!
//! Saved loader state depends on this, so it must never change.

use std::cmp::Reverse;
use std::ops::Range;

use crate::memory::Shared;
use crate::{Error, Result};

/// Whole documents are packed among this many rows of the source.
const WINDOW: usize = 1024;
const PLACE_BITS: u32 = WINDOW.ilog2();

/// Some consecutive tokens of a source row. Its `eos` counts as its last token.
pub(super) struct Segment {
    pub source_row: u64,
    pub tokens: Range<u64>,
}

enum Rule {
    /// Where each source row starts among all the tokens, then their number.
    Joined(Vec<u64>),
    Whole {
        /// For each segment, the number of full rows of its document before it, and the document's place in its
        /// window.
        segments: Vec<u32>,
        /// How many segments come before each row, then their number.
        row_starts: Vec<u64>,
        /// How many rows come before each window.
        window_starts: Vec<u64>,
    },
}

/// The layout of a packed view.
pub struct Packing {
    lengths: Shared<u32>,
    row_len: u64,
    has_eos: bool,
    rule: Rule,
}

impl Packing {
    /// With `split`, the documents are joined and the result is cut. Otherwise they are kept whole if they fit.
    pub fn new(lengths: Shared<u32>, row_len: u32, has_eos: bool, split: bool) -> Result<Self> {
        let mut packing =
            Self { lengths, row_len: row_len.max(1).into(), has_eos, rule: Rule::Joined(Vec::new()) };
        packing.rule = if split { packing.joined() } else { packing.first_fit_decreasing()? };
        Ok(packing)
    }

    fn source_rows(&self) -> usize {
        (*self.lengths).as_ref().len()
    }

    /// The number of tokens that a source row stores.
    pub(super) fn stored_len(&self, source_row: u64) -> u64 {
        (*self.lengths).as_ref()[source_row as usize].into()
    }

    fn len_of(&self, source_row: usize) -> u64 {
        let stored = self.stored_len(source_row as u64);
        stored + u64::from(self.has_eos && stored > 0)
    }

    fn joined(&self) -> Rule {
        let mut starts = Vec::with_capacity(self.source_rows() + 1);
        starts.push(0);
        for row in 0..self.source_rows() {
            starts.push(starts[row] + self.len_of(row));
        }
        Rule::Joined(starts)
    }

    fn first_fit_decreasing(&self) -> Result<Rule> {
        let (mut segments, mut row_starts, mut window_starts) = (Vec::new(), vec![0], Vec::new());
        for first in (0..self.source_rows()).step_by(WINDOW) {
            window_starts.push(row_starts.len() as u64 - 1);
            let mut rests = Vec::new();
            for (place, len) in
                (0..).zip((first..self.source_rows().min(first + WINDOW)).map(|row| self.len_of(row)))
            {
                let full_rows =
                    u32::try_from(len / self.row_len).ok().filter(|rows| rows >> (32 - PLACE_BITS) == 0);
                let full_rows = full_rows.ok_or_else(|| {
                    Error::usage("with split=False, a record must fit in 4 million rows. Use longer rows.")
                })?;
                for earlier in 0..full_rows {
                    segments.push(earlier << PLACE_BITS | place);
                    row_starts.push(segments.len() as u64);
                }
                rests.push((len % self.row_len, full_rows << PLACE_BITS | place));
            }
            rests.retain(|(len, _)| *len > 0);
            rests.sort_by_key(|(len, _)| Reverse(*len));
            let (mut rooms, mut placed) = (Vec::<u64>::new(), Vec::new());
            for (len, segment) in rests {
                let row = rooms.iter().position(|room| *room >= len).unwrap_or_else(|| {
                    rooms.push(self.row_len);
                    rooms.len() - 1
                });
                rooms[row] -= len;
                placed.push((row, segment));
            }
            placed.sort_by_key(|(row, _)| *row);
            for row in placed.chunk_by(|a, b| a.0 == b.0) {
                segments.extend(row.iter().map(|(_, segment)| segment));
                row_starts.push(segments.len() as u64);
            }
        }
        segments.shrink_to_fit();
        row_starts.shrink_to_fit();
        Ok(Rule::Whole { segments, row_starts, window_starts })
    }

    /// The number of rows.
    pub fn rows(&self) -> u64 {
        match &self.rule {
            Rule::Joined(starts) => starts[starts.len() - 1].div_ceil(self.row_len),
            Rule::Whole { row_starts, .. } => row_starts.len() as u64 - 1,
        }
    }

    pub(super) fn row_len(&self) -> usize {
        self.row_len as usize
    }

    /// A source row that none of the row's segments comes before. It never falls from one row to the next.
    pub(super) fn first_source_row(&self, row: u64) -> u64 {
        let last_at_most = |starts: &[u64], limit| starts.partition_point(|start| *start <= limit) as u64 - 1;
        match &self.rule {
            Rule::Joined(starts) => last_at_most(starts, row * self.row_len),
            Rule::Whole { window_starts, .. } => last_at_most(window_starts, row) * WINDOW as u64,
        }
    }

    /// Appends the segments of `row`, in order.
    pub(super) fn add_segments(&self, row: u64, found: &mut Vec<Segment>) {
        let first = self.first_source_row(row);
        match &self.rule {
            Rule::Joined(starts) => {
                let (start, end) = (row * self.row_len, (row + 1) * self.row_len);
                for (source_row, bounds) in (first..).zip(starts[first as usize..].windows(2)) {
                    if bounds[0] >= end {
                        break;
                    }
                    if bounds[1] > bounds[0] {
                        let tokens = start.saturating_sub(bounds[0])..end.min(bounds[1]) - bounds[0];
                        found.push(Segment { source_row, tokens });
                    }
                }
            }
            Rule::Whole { segments, row_starts, .. } => {
                for segment in
                    &segments[row_starts[row as usize] as usize..row_starts[row as usize + 1] as usize]
                {
                    let source_row = first + u64::from(segment % WINDOW as u32);
                    let start = u64::from(segment >> PLACE_BITS) * self.row_len;
                    let tokens = start..self.len_of(source_row as usize).min(start + self.row_len);
                    found.push(Segment { source_row, tokens });
                }
            }
        }
    }
}
