//! Cuts an order into batches before anything is decoded, so that nothing is joined afterwards.

use std::collections::VecDeque;
use std::sync::Arc;

use super::order::{Cursor, Order, Run};
use super::share::{Remainder, Share};
use crate::framing::OVERHEAD;
use crate::pipeline::{Crew, Job, Plan};
use crate::random::mix;
use crate::records::{Fault, Records, Stage};
use crate::{Error, Loss, Result};

/// Small batches are grouped into jobs of about this size, which makes handing them over cheap.
const JOB_BYTES: usize = 4 << 20;
/// What a record costs in bookkeeping, however short it is.
const ROW_OVERHEAD: usize = 64;

/// How an order is cut into batches.
#[derive(Clone, Copy, Debug)]
pub struct Batching {
    /// `None` ends batches wherever is efficient.
    pub share: Option<Share>,
    /// How many of the order's records an earlier reader consumed.
    pub resume_at: u64,
    /// Whether batches come with their row numbers.
    pub number_rows: bool,
    /// The most batches that are grouped into one job.
    pub most_in_job: usize,
    /// The user's seed and the epoch, which decide what is random about decoding.
    pub randomness: (u64, u64),
    /// Whether a record whose content is bad is left out of its batch.
    pub skip: bool,
}

impl Batching {
    /// From the start, with no row numbers.
    pub fn new(share: Option<Share>) -> Self {
        Self { share, resume_at: 0, number_rows: false, most_in_job: 64, randomness: (0, 0), skip: false }
    }
}

/// Where a pass stands after a batch. All ranks stand in the same place.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// Records of the order that have been consumed.
    pub position: u64,
    /// The same place in the files, if the order goes straight through them.
    pub cursor: Option<Cursor>,
}

/// One batch, as a reader gives it.
pub struct Delivery<T> {
    /// What the stage made of it.
    pub output: T,
    /// The row number of each record, -1 for padding, if they were asked for.
    pub rows: Option<Vec<i64>>,
    /// Where to resume after it.
    pub progress: Progress,
}

/// What one job gives.
pub(super) struct Deliveries<T> {
    /// Batches, then perhaps the error that ends the pass.
    pub batches: VecDeque<Result<Delivery<T>>>,
    pub losses: Vec<Loss>,
}

/// A batch whose records have not been fetched.
struct Planned {
    runs: Vec<Run>,
    /// The records after so many are padding.
    real: u64,
    /// The position before its step.
    start: u64,
    is_whole_step: bool,
    progress: Progress,
}

pub(super) struct BatchPlan<S: ?Sized> {
    /// `None` once it has ended or failed.
    order: Option<Box<dyn Order>>,
    /// What is left of the order's latest run.
    rest: Option<Run>,
    position: u64,
    losses: Vec<Loss>,
    failure: Option<Error>,
    batching: Batching,
    stage: Arc<S>,
}

impl<S: Stage + ?Sized> BatchPlan<S> {
    pub fn new(order: Box<dyn Order>, batching: Batching, stage: Arc<S>) -> Self {
        Self {
            position: order.start(),
            order: Some(order),
            rest: None,
            losses: Vec::new(),
            failure: None,
            batching,
            stage,
        }
    }

    /// Records that no batch has yet, if the order has any more.
    fn current_run(&mut self, crew: &Crew) -> Option<&mut Run> {
        while self.rest.as_ref().is_none_or(|run| run.len() == 0) {
            self.rest = None;
            let order = self.order.as_mut()?;
            self.rest = order.next_run(crew).unwrap_or_else(|error| {
                self.failure = Some(error);
                None
            });
            self.losses.extend(order.take_losses());
            if self.rest.is_none() {
                self.order = None;
            }
        }
        self.rest.as_mut()
    }

    /// Up to `wanted` of the next records.
    fn take(&mut self, wanted: u64, crew: &Crew) -> Option<Run> {
        let run = self.current_run(crew)?.take_front(wanted);
        self.position += run.len();
        Some(run)
    }

    fn weight(&self, run: &Run) -> usize {
        let per_row = self.stage.bytes_per_row().saturating_add(ROW_OVERHEAD);
        per_row.saturating_mul(run.len() as usize).saturating_add(run.bytes())
    }

    fn next_batch(&mut self, crew: &Crew) -> Option<Planned> {
        while self.position < self.batching.resume_at {
            self.take(self.batching.resume_at - self.position, crew)?;
        }
        loop {
            let (run, start) = (self.current_run(crew)?.clone(), self.position);
            let efficient = || Share::all(run.len().div_ceil((self.weight(&run) / JOB_BYTES).max(1) as u64));
            let mut share = self.batching.share.unwrap_or_else(efficient);
            let (number, end) =
                (self.position / share.step_len(), self.position.saturating_add(share.step_len()));
            let step: Vec<Run> =
                std::iter::from_fn(|| (self.position < end).then(|| self.take(end - self.position, crew))?)
                    .collect();
            if self.failure.is_some() && share.remainder == Remainder::Pad {
                share.remainder = Remainder::Keep;
            }
            let (runs, real) = share.of(&step);
            if number % share.workers == share.worker && !runs.is_empty() {
                let cursor = step.last().and_then(|run| run.shelf.cursor(run.range.end));
                return Some(Planned {
                    runs,
                    real,
                    start,
                    is_whole_step: share.world_size == 1,
                    progress: Progress { position: self.position, cursor },
                });
            }
        }
    }
}

impl<S: Stage + ?Sized> Plan<Deliveries<S::Output>> for BatchPlan<S> {
    fn next_job(&mut self, crew: &Crew) -> Option<Job<Deliveries<S::Output>>> {
        let (mut batches, mut bytes) = (Vec::new(), 0_usize);
        while bytes < JOB_BYTES
            && batches.len() < self.batching.most_in_job
            && let Some(batch) = self.next_batch(crew)
        {
            bytes = batch.runs.iter().map(|run| self.weight(run)).fold(bytes, usize::saturating_add);
            batches.push(batch);
        }
        let (stage, batching) = (Arc::clone(&self.stage), self.batching);
        let (losses, failure) = (std::mem::take(&mut self.losses), self.failure.take());
        if batches.is_empty() && losses.is_empty() && failure.is_none() {
            return None;
        }
        let work = move |crew: &Crew| {
            let mut deliveries = Deliveries { batches: VecDeque::new(), losses };
            let outcome = batches
                .into_iter()
                .try_for_each(|batch| batch.process(&*stage, batching, crew, &mut deliveries));
            deliveries.batches.extend(outcome.err().or(failure).map(Err));
            deliveries
        };
        Some(Job { bytes, work: Box::new(work) })
    }
}

impl Planned {
    /// Adds this batch to `deliveries`. If a record is bad, the batch is the sound records before it.
    fn process<S: Stage + ?Sized>(
        self,
        stage: &S,
        batching: Batching,
        crew: &Crew,
        deliveries: &mut Deliveries<S::Output>,
    ) -> Result<()> {
        let (seed, epoch) = batching.randomness;
        let mut records = Records {
            rows: batching.number_rows.then(Vec::new),
            seed: mix(mix(seed, 1), epoch),
            ..Records::default()
        };
        records.items.reserve(self.runs.iter().map(Run::len).sum::<u64>() as usize);
        let mut outcome =
            self.runs.into_iter().try_for_each(|run| run.shelf.gather(run.range, &mut records, crew));
        records.rows.iter_mut().flatten().skip(self.real as usize).for_each(|padding| *padding = -1);
        // The planned place of the first record that was not dealt with, and of those that were not skipped.
        let (mut reached, mut kept) = (records.items.len(), None::<Vec<usize>>);
        // Ranks must take equal steps, so one whose records were all skipped gets an empty batch.
        while !records.items.is_empty() || (kept.is_some() && outcome.is_ok() && !self.is_whole_step) {
            match records.process(stage, crew) {
                Ok(output) => {
                    let mut rows = records.rows;
                    rows.iter_mut().for_each(|rows| rows.truncate(records.items.len()));
                    // Resuming after a batch that an error cut short has to meet the bad record again.
                    let done = if self.is_whole_step { self.real.min(reached as u64) } else { 0 };
                    let cut_short = Progress { position: self.start + done, cursor: None };
                    let progress = if outcome.is_ok() { self.progress } else { cut_short };
                    deliveries.batches.push_back(Ok(Delivery { output, rows, progress }));
                    break;
                }
                Err(fault) if batching.skip && fault.error.skippable && kept.is_none() => {
                    kept = Some(sift(&mut records, stage, crew, &mut deliveries.losses));
                }
                // A stage need not find the earliest fault first, so what remains is tried again.
                Err(Fault { row, error }) => {
                    reached = kept.as_ref().and_then(|kept| kept.get(row).copied()).unwrap_or(row);
                    records.items.truncate(row);
                    outcome = Err(error);
                }
            }
        }
        outcome
    }
}

/// Removes the records that can be skipped, and returns the places that the others had.
///
/// Each is tried alone, because trying the batch again for each would take quadratic time.
fn sift<S: Stage + ?Sized>(
    records: &mut Records,
    stage: &S,
    crew: &Crew,
    losses: &mut Vec<Loss>,
) -> Vec<usize> {
    let is_kept = |row: &usize| match records.only(*row).process(stage, crew) {
        Err(Fault { error, .. }) if error.skippable => {
            let end = error.offset.map(|start| start + u64::from(records.items[*row].len) + OVERHEAD as u64);
            losses.push(Loss { error, end, records: 1, searched: false });
            false
        }
        _ => true,
    };
    let kept: Vec<usize> = (0..records.items.len()).filter(is_kept).collect();
    records.items = kept.iter().map(|row| records.items[*row]).collect();
    records.rows = records.rows.as_ref().map(|rows| kept.iter().map(|row| rows[*row]).collect());
    kept
}
