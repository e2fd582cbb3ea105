//! Turns a read plan into work items for the pipeline's threads.

use std::collections::VecDeque;
use std::sync::Arc;

use super::batch::{BatchOptions, Deliveries, PlannedBatch};
use super::global_batches::GlobalBatches;
use super::order::Run;
use super::plan::ReadPlan;
use super::sharding::Sharding;
use crate::Result;
use crate::pipeline::{Limits, Pipeline, Producer, Scheduler, WorkItem};
use crate::random::decoding_seed;
use crate::records::Stage;

/// Small batches are grouped into work items of about this size, so that threads synchronise less often.
const ITEM_BYTES: usize = 4 << 20;
const MAX_BATCHES_PER_ITEM: usize = 64;
const MAX_PLANNED_BATCHES: usize = 4096;
/// The memory that a row takes in bookkeeping, however short it is.
const ROW_OVERHEAD: usize = 64;

/// Starts the threads that run `stage` on each batch of `plan`.
pub(super) fn start<S: Stage + ?Sized>(
    mut plan: ReadPlan,
    stage: Arc<S>,
) -> Result<Pipeline<Deliveries<S::Output>>> {
    plan.order.restore(plan.start);
    // The pipeline limits work items, so a limit on batches needs one batch in each item.
    let (max_batches_per_item, limits) = match plan.prefetch {
        Some(batches) => (1, Limits { items: batches.max(1), ..plan.limits }),
        // The next item to be delivered may pass the memory limit, so it must hold only one such batch.
        None if stage.reserved_per_row().is_some() => (1, plan.limits),
        None => (MAX_BATCHES_PER_ITEM, plan.limits),
    };
    let producer = BatchProducer {
        planned: VecDeque::new(),
        planned_bytes: 0,
        max_planned_bytes: if plan.order.downloads_blocks() { limits.bytes / 2 } else { 0 },
        global_batches: GlobalBatches::new(plan.order),
        sharding: plan.sharding,
        batch_size: plan.batch_size,
        max_batches_per_item,
        item_bytes: ITEM_BYTES.min(limits.bytes / 8).max(1),
        options: BatchOptions {
            with_row_ids: plan.with_row_ids,
            skip_corrupt: plan.skip_corrupt,
            seed: decoding_seed(plan.seed, plan.epoch),
            work_item: 0,
        },
        stage,
    };
    Pipeline::start(producer, limits, plan.timers)
}

struct BatchProducer<S: ?Sized> {
    /// The batches that are in no work item yet, with the memory of each. Their downloads have started.
    planned: VecDeque<(PlannedBatch, usize)>,
    planned_bytes: usize,
    max_planned_bytes: usize,
    global_batches: GlobalBatches,
    sharding: Sharding,
    batch_size: Option<u64>,
    max_batches_per_item: usize,
    item_bytes: usize,
    options: BatchOptions,
    stage: Arc<S>,
}

impl<S: Stage + ?Sized> BatchProducer<S> {
    /// About how much memory `run` takes, stored and decoded.
    fn bytes_of(&self, run: &Run) -> usize {
        let per_row = self.stage.bytes_per_row().saturating_add(ROW_OVERHEAD);
        per_row.saturating_mul(run.len() as usize).saturating_add(run.bytes())
    }

    /// The batch size that cuts the current run into equal batches, each about the size of a work item.
    fn efficient_batch_size(&self, run: &Run) -> u64 {
        let reserved = self.stage.reserved_per_row().unwrap_or(0).saturating_mul(run.len() as usize);
        run.len().div_ceil((self.bytes_of(run).saturating_add(reserved) / self.item_bytes).max(1) as u64)
    }

    /// The next batch, and about how much memory it takes.
    fn next_batch(&mut self, scheduler: &Scheduler) -> Option<(PlannedBatch, usize)> {
        while self.planned.is_empty()
            || (self.planned_bytes < self.max_planned_bytes && self.planned.len() < MAX_PLANNED_BATCHES)
        {
            let outcome = self.try_next_batch(scheduler).map_err(|error| self.global_batches.fail(error));
            let Ok(Some(mut batch)) = outcome else { break };
            if self.max_planned_bytes > 0 {
                batch.runs.iter().for_each(|run| run.fetch_ahead(&mut batch.fetched));
            }
            let bytes = batch.runs.iter().map(|run| self.bytes_of(run)).fold(0, usize::saturating_add);
            let bytes = bytes.max(batch.fetched.bytes);
            self.planned_bytes = self.planned_bytes.saturating_add(bytes);
            self.planned.push_back((batch, bytes));
        }
        let (batch, bytes) = self.planned.pop_front()?;
        self.planned_bytes = self.planned_bytes.saturating_sub(bytes);
        Some((batch, bytes))
    }

    fn try_next_batch(&mut self, scheduler: &Scheduler) -> Result<Option<PlannedBatch>> {
        let sharding = self.sharding;
        while let Some(run) = self.global_batches.current_run(scheduler).cloned() {
            let batch_size = self.batch_size.unwrap_or_else(|| self.efficient_batch_size(&run));
            let (len, places) = (
                sharding.global_batch_size(batch_size),
                sharding.places_in_full(run.start().rows, batch_size),
            );
            drop(run);
            let wanted = sharding.has_other_readers().then_some(std::slice::from_ref(&places));
            let Some(mut global) = self.global_batches.next(len, wanted, scheduler)? else { break };
            if global.is_trimmed && global.len() < len {
                let needed = sharding.needed_from(&global, batch_size);
                if needed.iter().any(|places| !places.is_empty()) {
                    global = self.global_batches.read_again(global, &needed, scheduler)?;
                }
            }
            let Some(mut batch) = sharding.batch_of(&global, batch_size) else { continue };
            batch.runs.iter_mut().for_each(Run::resolve);
            if sharding.has_other_readers() {
                batch.runs =
                    batch.runs.into_iter().map(|run| run.compacted(scheduler)).collect::<Result<_>>()?;
            }
            return Ok(Some(batch));
        }
        Ok(None)
    }
}

impl<S: Stage + ?Sized> Producer<Deliveries<S::Output>> for BatchProducer<S> {
    fn next_item(&mut self, scheduler: &Scheduler) -> Option<WorkItem<Deliveries<S::Output>>> {
        let (mut batches, mut bytes) = (Vec::new(), 0_usize);
        while bytes < self.item_bytes
            && batches.len() < self.max_batches_per_item
            && let Some((batch, batch_bytes)) = self.next_batch(scheduler)
        {
            bytes = bytes.saturating_add(batch_bytes);
            batches.push(batch);
        }
        let skipped = std::mem::take(&mut self.global_batches.skipped);
        let failure = self.global_batches.failure.take_if(|_| self.planned.is_empty());
        if batches.is_empty() && skipped.is_empty() && failure.is_none() {
            return None;
        }
        let (stage, options) = (Arc::clone(&self.stage), self.options);
        self.options.work_item += 1;
        let stored_bytes =
            batches.iter().flat_map(|batch| &batch.runs).map(Run::bytes).fold(0, usize::saturating_add);
        let work = move |scheduler: &Scheduler| {
            let mut deliveries = Deliveries { batches: VecDeque::new(), skipped };
            let outcome = batches
                .into_iter()
                .try_for_each(|batch| batch.process(&*stage, options, scheduler, &mut deliveries));
            let output_bytes: usize =
                deliveries.batches.iter().flatten().map(|batch| batch.output_bytes).sum();
            scheduler
                .settle(options.work_item, stored_bytes.saturating_add(output_bytes).saturating_sub(bytes));
            if let Some(error) = outcome.err().or(failure) {
                deliveries.batches.push_back(Err(error));
            }
            deliveries
        };
        Some(WorkItem { bytes, work: Box::new(work) })
    }
}
