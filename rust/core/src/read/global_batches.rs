//! Cuts an order into global batches before anything is decoded, so that no columns are joined afterwards.
//!
//! Which rows a rank gets from a short global batch depends on its length, so all its rows are held until it
//! is complete. If those rows take too much memory, a rank keeps only the ones that it would get from a full
//! global batch. The last one of the epoch is then read a second time, if it turns out to be short.

use std::ops::Range;

use super::order::{Order, Position, Run};
use crate::pipeline::Scheduler;
use crate::{Error, Result, Skipped};

/// The rows that all ranks together take at once. It is never empty.
pub(super) struct GlobalBatch {
    /// Each run with the place of its first row.
    runs: Vec<(u64, Run)>,
    /// The position of its first row.
    pub start: Position,
    /// Where to resume after it.
    pub end: Position,
    /// Whether it is short because the order failed, and not because the order ended.
    pub is_cut_by_error: bool,
    /// Whether the rows that were not wanted have been dropped.
    pub is_trimmed: bool,
}

impl GlobalBatch {
    pub fn len(&self) -> u64 {
        self.end.rows - self.start.rows
    }

    /// The rows at `places`, counted from the start of the global batch.
    pub fn slice(&self, places: Range<u64>) -> impl Iterator<Item = Run> {
        self.runs.iter().filter_map(move |(start, run)| Some(part_of(*start, run, &places)?.1))
    }

    /// Of the runs from the index `first` on, keeps only the rows at `wanted`.
    fn trim(&mut self, first: usize, wanted: &[Range<u64>], scheduler: &Scheduler) -> Result<()> {
        self.is_trimmed = true;
        for (start, run) in self.runs.split_off(first) {
            for (place, part) in wanted.iter().filter_map(|places| part_of(start, &run, places)) {
                self.runs.push((place, part.compacted(scheduler)?));
            }
        }
        Ok(())
    }
}

/// The rows at `places` of a run whose first row is at `start`, with the place of the first of them.
fn part_of(start: u64, run: &Run, places: &Range<u64>) -> Option<(u64, Run)> {
    let (first, end) = (start.max(places.start), places.end.min(start + run.len()));
    if first >= end {
        return None;
    }
    let mut rest = run.clone();
    rest.take_front(first - start);
    Some((first, rest.take_front(end - first)))
}

pub(super) struct GlobalBatches {
    /// `None` once the order has ended or failed.
    order: Option<Box<dyn Order>>,
    /// An unread copy of the order, once a global batch has been trimmed.
    spare_order: Option<Box<dyn Order>>,
    /// The rows of the latest run that are in no global batch yet.
    rest: Option<Run>,
    /// The corrupt ranges that the order has skipped, for the caller to take.
    pub skipped: Vec<Skipped>,
    /// The error that ended the order, for the caller to take.
    pub failure: Option<Error>,
}

impl GlobalBatches {
    pub fn new(order: Box<dyn Order>) -> Self {
        Self { order: Some(order), spare_order: None, rest: None, skipped: Vec::new(), failure: None }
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

    /// Ends the order with `error`.
    pub fn fail(&mut self, error: Error) {
        (self.order, self.rest, self.failure) = (None, None, Some(error));
    }

    /// The next `len` rows, or all that are left if there are fewer.
    ///
    /// With `wanted`, which must be sorted and disjoint, the rows at other places may be dropped.
    pub fn next(
        &mut self,
        len: u64,
        wanted: Option<&[Range<u64>]>,
        scheduler: &Scheduler,
    ) -> Result<Option<GlobalBatch>> {
        let Some(start) = self.current_run(scheduler).map(|run| run.start()) else { return Ok(None) };
        let mut batch =
            GlobalBatch { runs: Vec::new(), start, end: start, is_cut_by_error: false, is_trimmed: false };
        let (mut held_bytes, mut trimmed_runs) = (0_usize, 0);
        while batch.len() < len
            && let Some(rest) = self.current_run(scheduler)
        {
            let (place, run) = (batch.len(), rest.take_front(len - batch.len()));
            batch.end = run.end();
            if run.shares_buffers() {
                held_bytes = held_bytes.saturating_add(run.bytes());
            }
            batch.runs.push((place, run));
            if let Some(wanted) = wanted
                && held_bytes > scheduler.limits.bytes
            {
                batch.trim(trimmed_runs, wanted, scheduler)?;
                trimmed_runs = batch.runs.len();
                if self.spare_order.is_none() {
                    self.spare_order = self.order.as_ref().map(|order| order.reopened());
                }
            }
        }
        batch.is_cut_by_error = self.failure.is_some();
        Ok(Some(batch))
    }

    /// Reads the last global batch again, after it was trimmed to other places than `wanted`.
    pub fn read_again(
        &mut self,
        last: GlobalBatch,
        wanted: &[Range<u64>],
        scheduler: &Scheduler,
    ) -> Result<GlobalBatch> {
        let (start, len, is_cut_by_error) = (last.start, last.len(), last.is_cut_by_error);
        drop(last);
        let mut order = self.spare_order.take().expect("trimming makes a spare order");
        order.restore(start);
        let mut again = Self::new(order);
        match again.next(len, Some(wanted), scheduler)? {
            Some(batch) if batch.len() == len => Ok(GlobalBatch { is_cut_by_error, ..batch }),
            _ => Err(again.failure.unwrap_or_else(|| {
                Error::other("the files changed after reading began. Start reading again.")
            })),
        }
    }
}
