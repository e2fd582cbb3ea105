//! Which part of each global batch a reader takes.

use std::ops::Range;

use super::order::Run;

/// What becomes of the records that do not fill a last global batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remainder {
    /// They are shared as evenly as can be, in short batches.
    Keep,
    /// They are left out.
    Drop,
    /// They are repeated until every rank has a full batch.
    Pad,
}

/// A pass is cut into steps of `batch_size * world_size` records, and each rank takes its part of each.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    /// Records in one rank's batch.
    pub batch_size: u64,
    /// Which rank this is.
    pub rank: u64,
    /// How many there are.
    pub world_size: u64,
    /// What becomes of a short last step.
    pub remainder: Remainder,
    /// Of the rank's readers, which take steps in turn, which this is.
    pub worker: u64,
    /// How many readers the rank has.
    pub workers: u64,
}

impl Share {
    /// Every record, in batches of `batch_size`.
    pub fn all(batch_size: u64) -> Self {
        Self { batch_size, rank: 0, world_size: 1, remainder: Remainder::Keep, worker: 0, workers: 1 }
    }

    pub(super) fn step_len(self) -> u64 {
        self.batch_size.saturating_mul(self.world_size)
    }

    /// This rank's part of a `step`, and how many of its records are not padding.
    pub(super) fn of(self, step: &[Run]) -> (Vec<Run>, u64) {
        let len: u64 = step.iter().map(Run::len).sum();
        let own = match self.remainder {
            Remainder::Keep if len < self.step_len() => {
                let bound =
                    |rank: u64| (u128::from(len) * u128::from(rank)).div_ceil(self.world_size.into()) as u64;
                bound(self.rank)..bound(self.rank + 1)
            }
            Remainder::Drop if len < self.step_len() => 0..0,
            _ => self.rank * self.batch_size..(self.rank + 1) * self.batch_size,
        };
        let (mut runs, mut at) = (Vec::new(), own.start);
        while at < own.end {
            let (start, count) = (at % len, (own.end - at).min(len - at % len));
            runs.extend(slice(step, start..start + count));
            at += count;
        }
        (runs, own.end.min(len).saturating_sub(own.start))
    }
}

/// The records at `places` of `runs` put end to end.
fn slice(runs: &[Run], places: Range<u64>) -> impl Iterator<Item = Run> {
    let mut passed = 0;
    runs.iter().cloned().filter_map(move |mut run| {
        let start = passed;
        passed += run.len();
        run.take_front(places.start.saturating_sub(start));
        Some(run.take_front(places.end.saturating_sub(start.max(places.start)))).filter(|run| run.len() > 0)
    })
}
