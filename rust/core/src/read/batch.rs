//! Gathers the records of one batch and runs the stage on them.

use std::collections::VecDeque;

use super::index::Fetched;
use super::order::{Position, Run};
use crate::framing::OVERHEAD;
use crate::pipeline::{Phase, Scheduler, lock};
use crate::records::{Fault, Records, Stage};
use crate::{Result, Skipped};

/// One batch, as a reader gives it.
pub struct Delivery<T> {
    /// The output of the stage.
    pub output: T,
    /// The id of each row, or -1 for padding, if the plan asks for them.
    pub row_ids: Option<Vec<i64>>,
    /// The size of the records' frames, before any compression.
    pub bytes: u64,
    /// The memory that the output takes, apart from the records that it points into.
    pub output_bytes: usize,
    /// Where to resume after this batch.
    pub position: Position,
}

/// The result of one work item.
pub(super) struct Deliveries<T> {
    /// The batches. The last entry may be the error that ends the pass.
    pub batches: VecDeque<Result<Delivery<T>>>,
    pub skipped: Vec<Skipped>,
}

/// The settings that all batches of a work item have in common.
#[derive(Clone, Copy)]
pub(super) struct BatchOptions {
    pub with_row_ids: bool,
    pub skip_corrupt: bool,
    /// See [`Records::seed`].
    pub seed: u64,
    /// See [`Records::work_item`].
    pub work_item: usize,
}

/// A batch whose records have not been gathered yet.
pub(super) struct PlannedBatch {
    pub runs: Vec<Run>,
    /// Any rows after this many are padding.
    pub unpadded_rows: u64,
    /// How many rows of the order come before the global batch.
    pub start: u64,
    /// Where to resume after the global batch.
    pub end: Position,
    /// Whether this is the whole global batch, because there is only one rank.
    pub is_global: bool,
    pub fetched: Fetched,
}

impl PlannedBatch {
    /// Adds this batch to `deliveries`. If a record fails, the rows before it are delivered as a short batch
    /// and the error is returned.
    pub fn process<S: Stage + ?Sized>(
        self,
        stage: &S,
        options: BatchOptions,
        scheduler: &Scheduler,
        deliveries: &mut Deliveries<S::Output>,
    ) -> Result<()> {
        let mut records = Records {
            row_ids: options.with_row_ids.then(Vec::new),
            seed: options.seed,
            work_item: Some(options.work_item),
            ..Records::default()
        };
        records.items.reserve(self.runs.iter().map(Run::len).sum::<u64>() as usize);
        let mut outcome = scheduler.timers.time(Phase::Reading, || {
            self.runs.into_iter().try_for_each(|run| run.gather(&mut records, scheduler))
        });
        for padding in records.row_ids.iter_mut().flatten().skip(self.unpadded_rows as usize) {
            *padding = -1;
        }
        // How many of the planned rows come before the first failure.
        let mut rows_before_failure = records.len();
        // Once corrupt records have been dropped, this holds the planned places of the others.
        let mut kept: Option<Vec<usize>> = None;
        // Ranks must get equal numbers of batches, so a rank whose rows were all skipped gets an empty one.
        while records.len() > 0 || (kept.is_some() && outcome.is_ok() && !self.is_global) {
            let result = scheduler.timers.time(Phase::Decoding, || records.process(stage, scheduler));
            let report = records
                .report
                .as_deref()
                .map(|report| std::mem::take(&mut *lock(report)))
                .unwrap_or_default();
            deliveries.skipped.extend(report.skipped);
            match result {
                Ok(output) => {
                    // Resuming after an error must meet the failed record again. With several ranks, the
                    // whole global batch is repeated, because the other ranks may not have failed.
                    let position = match outcome {
                        Ok(()) => self.end,
                        Err(_) if self.is_global => {
                            Position::after(self.start + self.unpadded_rows.min(rows_before_failure as u64))
                        }
                        Err(_) => Position::after(self.start),
                    };
                    let frames = records.items.iter().map(|record| u64::from(record.len) + OVERHEAD as u64);
                    let bytes = report.bytes + frames.sum::<u64>();
                    deliveries.batches.push_back(Ok(Delivery {
                        output_bytes: stage.output_bytes(&output),
                        output,
                        row_ids: records.row_ids,
                        bytes,
                        position,
                    }));
                    break;
                }
                Err(fault) if options.skip_corrupt && fault.error.skippable && kept.is_none() => {
                    kept = Some(drop_corrupt(&mut records, stage, scheduler, &mut deliveries.skipped));
                }
                // A stage may report a later failure before an earlier one, so the rest is tried again.
                Err(Fault { row, error }) => {
                    rows_before_failure =
                        kept.as_ref().and_then(|kept| kept.get(row).copied()).unwrap_or(row);
                    records.truncate(row);
                    outcome = Err(error);
                }
            }
        }
        outcome
    }
}

/// Removes the records whose failure can be skipped, and returns the places that the others had.
///
/// Each record is tried alone, because retrying the batch after each failure would take quadratic time.
fn drop_corrupt<S: Stage + ?Sized>(
    records: &mut Records,
    stage: &S,
    scheduler: &Scheduler,
    skipped: &mut Vec<Skipped>,
) -> Vec<usize> {
    let mut kept = Vec::new();
    for row in 0..records.len() {
        match records.picked(row..row + 1).process(stage, scheduler) {
            // A view reports the record that it failed on.
            Err(Fault { error, .. }) if error.skippable && records.report.is_some() => {}
            Err(Fault { error, .. }) if error.skippable => skipped.push(records.skipped(row, error)),
            _ => kept.push(row),
        }
    }
    if let Some(report) = &records.report {
        skipped.extend(std::mem::take(&mut *lock(report)).skipped);
    }
    records.keep(&kept);
    kept
}
