//! Runs of Features that hold lists of numbers.
//!
//! The packed bodies of a run are joined. Joined floats are the column's values, and joined varints are
//! decoded in one long loop, so a short list costs little more than its bytes.

use super::numbers::Integers;
use super::runs::last;
use super::{Builder, Run, Scratch};
use crate::Result;
use crate::column::DType;
use crate::example::slot::{Row, Slot, TILE_ROWS};
use crate::example::wire::{FIELD_2, FIELD_3};
use crate::simd::{self, VARINT_SLACK};

/// Bodies are copied in whole chunks, so the target needs this many bytes after the last one.
pub(super) const CHUNK: usize = 64;
const _: () = assert!(CHUNK <= 8 * VARINT_SLACK, "a column's spare capacity must cover a chunk");
/// A longer list ends a run. This limits the memory for joining.
const MAX_JOINED_LEN: usize = 32 << 10;
/// If lists of integers have at least this many bytes on average, joining them costs more than it saves.
const MIN_UNJOINED_LEN: usize = 384;

/// The bodies of the lists in a run.
pub(super) struct Bodies {
    /// Where each starts in its row.
    starts: [u32; TILE_ROWS],
    /// Where each ends once they are joined.
    ends: [u32; TILE_ROWS],
}

impl Bodies {
    pub fn new() -> Self {
        Self { starts: [0; _], ends: [0; _] }
    }

    /// Finds bodies for as long as their lists have `tag`.
    #[inline(always)]
    fn find<'r>(&mut self, rows: &[Row<'r>], slots: &[Slot<'r>], tag: u8, may_be_missing: bool) -> Run {
        let (mut run, mut total) = (Run { len: slots.len(), missing: 0 }, 0);
        let targets = self.starts.iter_mut().zip(&mut self.ends);
        for (place, ((row, slot), (start_target, end_target))) in
            rows.iter().zip(slots).zip(targets).enumerate()
        {
            let (start, len) = match slot.short_len(tag) {
                Some(len) => (slot.short_start(row), len),
                None if may_be_missing && slot.is_missing() => run.mark_missing(place),
                None => match slot.body(row, tag) {
                    Some((start, len @ ..=MAX_JOINED_LEN)) => (start, len),
                    _ => return Run { len: place, ..run },
                },
            };
            total += len;
            (*start_target, *end_target) = (start as u32, total as u32);
        }
        run
    }

    /// The bytes in the first `count` bodies.
    #[inline(always)]
    fn len(&self, count: usize) -> usize {
        last(&self.ends[..count])
    }

    /// Copies the body of each of `rows` to `target`, which is a [`CHUNK`] longer than all of them.
    #[inline(always)]
    fn join<const PREFETCH: bool>(&self, rows: &[Row], target: &mut [u8]) {
        let mut at = 0;
        for ((row, start), end) in rows.iter().zip(&self.starts).zip(&self.ends) {
            copy_in_chunks::<PREFETCH>(&mut target[at..], &row.bytes[*start as usize..], *end as usize - at);
            at = *end as usize;
        }
    }
}

/// Copies at least `len` bytes, and fewer than a [`CHUNK`] more. For short lists this is much faster than a
/// call of `memcpy`. `PREFETCH` is for a target that is not in the cache.
#[inline(always)]
pub(super) fn copy_in_chunks<const PREFETCH: bool>(target: &mut [u8], source: &[u8], len: usize) {
    let mut at = 0;
    while let (Some(from), Some(to)) = (source.get(at..at + CHUNK), target.get_mut(at..at + CHUNK)) {
        if PREFETCH {
            simd::prefetch_beyond(to);
        }
        to.copy_from_slice(from);
        at += CHUNK;
        if at >= len {
            return;
        }
    }
    target[at..len].copy_from_slice(&source[at..len]);
}

impl Builder<'_> {
    #[inline(always)]
    pub(super) fn push_float_lists<'r>(
        &mut self,
        rows: &[Row<'r>],
        slots: &[Slot<'r>],
        Scratch { bodies, counts, packed, .. }: &mut Scratch,
    ) -> Result<Run> {
        let mut run = bodies.find(rows, slots, FIELD_2, self.may_be_empty());
        let ends = &bodies.ends[..run.len];
        if ends.iter().fold(0, |all, end| all | end) % 4 != 0 {
            run.truncate(ends.iter().take_while(|end| *end % 4 == 0).count());
        }
        counts.iter_mut().zip(ends).for_each(|(count, end)| *count = end / 4);
        run.truncate(self.count_fitting(&counts[..run.len]));
        let (rows, len) = (&rows[..run.len], bodies.len(run.len));
        if self.field.dtype == DType::Float32 {
            bodies.join::<true>(rows, self.values.spare(len + CHUNK)?);
            self.values.advance::<u8>(len);
        } else {
            packed.resize(packed.len().max(len + CHUNK), 0);
            bodies.join::<false>(rows, packed);
            if self.push_floats(&packed[..len]).is_err() {
                return Ok(Run::default());
            }
        }
        self.add_items(&counts[..run.len]).map(|()| run)
    }

    #[inline(always)]
    pub(super) fn push_integer_lists<'r>(
        &mut self,
        rows: &[Row<'r>],
        slots: &[Slot<'r>],
        Scratch { bodies, counts, packed, integers }: &mut Scratch,
    ) -> Result<Run> {
        let mut run = bodies.find(rows, slots, FIELD_3, self.may_be_empty());
        if bodies.len(run.len) >= MIN_UNJOINED_LEN * run.len {
            run.truncate(self.push_each(&rows[..run.len], bodies, counts, integers));
            return self.add_items(&counts[..run.len]).map(|()| run);
        }
        packed.resize(packed.len().max(bodies.len(run.len) + CHUNK), 0);
        bodies.join::<false>(&rows[..run.len], packed);
        run.truncate(self.simd.count_varints_before(packed, &bodies.ends[..run.len], counts));
        run.truncate(self.count_fitting(&counts[..run.len]));
        if self.push_integers(&packed[..bodies.len(run.len)], last(&counts[..run.len]), integers).is_err() {
            return Ok(Run::default());
        }
        self.add_items(&counts[..run.len]).map(|()| run)
    }

    /// Decodes each list of integers where it is. Returns how many it added.
    fn push_each(
        &mut self,
        rows: &[Row],
        bodies: &Bodies,
        counts: &mut [u32],
        integers: &mut Integers,
    ) -> usize {
        let (start, mut total, mut len) = (self.values.len(), 0, 0);
        for (place, row) in rows.iter().enumerate() {
            let body =
                &row.bytes[bodies.starts[place] as usize..][..bodies.len(place + 1) - bodies.len(place)];
            let Ok(count) = self.push_integers(body, self.most_integers(body), integers) else { break };
            total += count as u32;
            (counts[place], len) = (total, place + 1);
        }
        let len = self.count_fitting(&counts[..len]);
        self.values.truncate(start + last(&counts[..len]) * self.value_size);
        len
    }
}
