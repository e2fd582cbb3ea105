//! Reads a few steps of a long record without touching the rest of it.
//!
//! The record's own checksum covers all its bytes, so the first pass verifies that, and keeps checksums of parts:
//! one for each string of a step column, and one digest for all the other wanted features together.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::changed;
use crate::Result;
use crate::column::{Batch, Column, Layer, Span, Strings, Values};
use crate::example::{FeatureName, excerpt, string_ranges};
use crate::memory::{Buffer, Shared};
use crate::pipeline::Scheduler;
use crate::records::{Fault, Records, Stage};
use crate::simd::Simd;

/// The digest of a record in an unusual layout, which is always read whole.
const UNUSUAL: u32 = 0;

/// Where one step's string is in its payload. Saved indexes store this struct.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Located {
    start: u32,
    len: u32,
    checksum: u32,
}

fn checksum(bytes: &[u8]) -> u32 {
    Simd::best().crc32c(bytes, &[])
}

fn digest(excerpt: &[u8]) -> u32 {
    checksum(excerpt).max(UNUSUAL + 1)
}

fn payload(records: &Records, row: usize) -> &[u8] {
    let (bytes, len) = records.unverified(row);
    &bytes[..len]
}

/// The wanted features of an episode. A batch of episodes has their columns in this order.
#[derive(Clone)]
pub struct EpisodeKeys {
    /// Those that are decoded for all the steps.
    pub whole: Vec<FeatureName>,
    /// The step columns that have one string in each step.
    pub located: Vec<FeatureName>,
}

impl EpisodeKeys {
    /// The digest of each of the verified `records`, and the location of each string: step by step, key by key.
    pub(super) fn describe(&self, records: &Records, steps: &[u32]) -> Result<[Buffer; 2]> {
        let (mut digests, mut strings) = (Buffer::with_capacity(0)?, Buffer::with_capacity(0)?);
        for (row, steps) in steps.iter().map(|steps| *steps as usize).enumerate() {
            let payload = payload(records, row);
            let ranges = string_ranges(payload, &self.located)
                .filter(|all| all.iter().all(|each| each.len() == steps));
            let found = excerpt(payload, &self.whole).zip(ranges);
            digests.push(found.as_ref().map_or(UNUSUAL, |(excerpt, _)| digest(excerpt)))?;
            for (step, key) in (0..steps).flat_map(|step| (0..self.located.len()).map(move |key| (step, key)))
            {
                let range = found.as_ref().map_or(0..0, |(_, ranges)| ranges[key][step].clone());
                strings.push(Located {
                    start: range.start as u32,
                    len: range.len() as u32,
                    checksum: checksum(&payload[range]),
                })?;
            }
        }
        Ok([digests, strings])
    }
}

/// What [`super::Lengths`] found, for all the episodes.
pub struct Episodes {
    /// The wanted features.
    pub keys: EpisodeKeys,
    /// Decodes `keys.whole`.
    pub whole: Arc<dyn Stage<Output = Batch>>,
    /// One for each episode.
    pub digests: Shared<u32>,
    /// Three for each string.
    pub strings: Shared<u32>,
}

/// An episode of a batch.
pub(super) struct Episode {
    pub id: u64,
    /// How many steps the earlier episodes of the view have.
    pub first_step: u64,
    pub steps: usize,
}

impl Episodes {
    fn located(&self, episode: &Episode, step: usize, key: usize) -> Located {
        let place = (episode.first_step as usize + step) * self.keys.located.len() + key;
        bytemuck::cast_slice((*self.strings).as_ref())[place]
    }

    /// The columns of `episodes`, which are in `records`. It is `None` if any must be read whole, because it is
    /// unusual or is not as it was. Each located string must pass [`Self::verify`] before it is used.
    pub(super) fn read(
        &self,
        episodes: &[Episode],
        records: &Records,
        scheduler: &Scheduler,
    ) -> Result<Option<Batch>, Fault> {
        let mut excerpts = Vec::new();
        for (row, episode) in episodes.iter().enumerate() {
            let expected = (*self.digests).as_ref()[episode.id as usize];
            match excerpt(payload(records, row), &self.keys.whole) {
                Some(excerpt) if digest(&excerpt) == expected => excerpts.push(excerpt),
                _ => return Ok(None),
            }
        }
        let excerpts = Strings::copy_of(excerpts.iter().map(Vec::as_slice))?;
        let Ok(mut batch) = self.whole.process(&Records::from(&excerpts), scheduler) else { return Ok(None) };
        for key in 0..self.keys.located.len() {
            let entries = episodes.iter().map(|episode| episode.steps).sum();
            let mut spans = Buffer::with_capacity(entries * size_of::<Span>())?;
            for (episode, record) in episodes.iter().zip(&records.items) {
                for Located { start, len, .. } in
                    (0..episode.steps).map(|step| self.located(episode, step, key))
                {
                    if u64::from(start) + u64::from(len) > record.len.into() {
                        return Ok(None);
                    }
                    spans.push(Span {
                        start: record.start as u64 + u64::from(start),
                        len,
                        owner: record.chunk,
                    })?;
                }
            }
            let owners = records.chunks.iter().map(|chunk| Arc::clone(&chunk.storage)).collect();
            let layers = vec![Layer::of_lengths(episodes.iter().map(|episode| episode.steps))?];
            let values = Values::Strings(Strings { spans, owners });
            batch.columns.push(Column { values, entries, layers, seen: true, kindless: false });
        }
        Ok(Some(batch))
    }

    /// Checks one string that [`Self::read`] gave, of the episode at `row`. `column` may be of any kind.
    pub(super) fn verify(
        &self,
        episode: &Episode,
        step: usize,
        column: usize,
        records: &Records,
        row: usize,
    ) -> Result<(), Fault> {
        let Some(key) = column.checked_sub(self.keys.whole.len()) else { return Ok(()) };
        let Located { start, len, checksum: expected } = self.located(episode, step, key);
        if checksum(&payload(records, row)[start as usize..][..len as usize]) == expected {
            return Ok(());
        }
        // The record's own checksum tells damage from other data.
        records.verified(row)?;
        Err(records.fault(row, changed()))
    }
}
