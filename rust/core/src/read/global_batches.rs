//! Cuts an order into global batches before anything is decoded, so that no columns are joined afterwards.

use std::ops::Range;

use super::order::{Order, Position, Run};
use crate::pipeline::Scheduler;
use crate::{Error, Skipped};

/// The rows that all ranks together take at once. It is never empty.
pub(super) struct GlobalBatch {
    runs: Vec<Run>,
    /// How many rows of the order come before it.
    pub start: u64,
    /// Where to resume after it.
    pub end: Position,
    /// Whether it is short because the order failed, and not because the order ended.
    pub is_cut_by_error: bool,
}

impl GlobalBatch {
    pub fn len(&self) -> u64 {
        self.end.rows - self.start
    }

    /// The rows at `places`, counted from the start of the global batch.
    pub fn slice(&self, places: Range<u64>) -> impl Iterator<Item = Run> {
        let mut passed = 0;
        self.runs.iter().cloned().filter_map(move |mut run| {
            let start = passed;
            passed += run.len();
            run.take_front(places.start.saturating_sub(start));
            let inside = run.take_front(places.end.saturating_sub(start.max(places.start)));
            (inside.len() > 0).then_some(inside)
        })
    }
}

pub(super) struct GlobalBatches {
    /// `None` once the order has ended or failed.
    order: Option<Box<dyn Order>>,
    /// The rows of the latest run that are in no global batch yet.
    rest: Option<Run>,
    /// The corrupt ranges that the order has skipped, for the caller to take.
    pub skipped: Vec<Skipped>,
    /// The error that ended the order, for the caller to take.
    pub failure: Option<Error>,
}

impl GlobalBatches {
    pub fn new(order: Box<dyn Order>) -> Self {
        Self { order: Some(order), rest: None, skipped: Vec::new(), failure: None }
    }

    /// The run that the next global batch starts in, or `None` if there are no more rows.
    pub fn current_run(&mut self, scheduler: &Scheduler) -> Option<&mut Run> {
        while self.rest.as_ref().is_none_or(|run| run.len() == 0) {
            // The old run is freed first, because it may hold a whole shuffle buffer.
            self.rest = None;
            let order = self.order.as_mut()?;
            match order.next_run(scheduler) {
                Ok(run) => self.rest = run,
                Err(error) => self.failure = Some(error),
            }
            self.skipped.extend(order.take_skipped());
            if self.rest.is_none() {
                self.order = None;
            }
        }
        self.rest.as_mut()
    }

    /// The next `len` rows, or all that are left if there are fewer.
    pub fn next(&mut self, len: u64, scheduler: &Scheduler) -> Option<GlobalBatch> {
        let (mut runs, mut missing) = (Vec::new(), len);
        while missing > 0
            && let Some(rest) = self.current_run(scheduler)
        {
            let run = rest.take_front(missing);
            missing -= run.len();
            runs.push(run);
        }
        let (start, end) = (runs.first()?.start().rows, runs.last()?.end());
        Some(GlobalBatch { runs, start, end, is_cut_by_error: self.failure.is_some() })
    }
}
