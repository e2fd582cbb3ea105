//! Cuts an order into batches before anything is decoded, so that nothing is joined afterwards.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use super::order::{Order, Run};
use crate::pipeline::{Crew, Job, Limits, Pipeline, Plan};
use crate::records::{Fault, Records, Stage};
use crate::{Error, Result};

/// Small batches are grouped into jobs of about this size, which makes handing them over cheap.
const JOB_BYTES: usize = 4 << 20;
const MOST_BATCHES_IN_JOB: usize = 64;
/// What a record costs in bookkeeping, however short it is.
const ROW_OVERHEAD: usize = 64;

/// Where batches end.
#[derive(Clone, Copy, Debug)]
pub enum Batching {
    /// After this many records, across files.
    Rows(u64),
    /// Wherever is efficient.
    Any,
}

/// What one job gives: batches, then perhaps the error that ends the pass.
type Outputs<T> = VecDeque<Result<T>>;

struct BatchPlan<S: ?Sized> {
    /// `None` once it has ended or failed.
    order: Option<Box<dyn Order>>,
    /// What is left of the order's latest run.
    rest: Option<Run>,
    failure: Option<Error>,
    batching: Batching,
    stage: Arc<S>,
}

impl<S: Stage + ?Sized> BatchPlan<S> {
    /// Records that no batch has yet, if the order has any more.
    fn current_run(&mut self, crew: &Crew) -> Option<&mut Run> {
        while self.rest.as_ref().is_none_or(|run| run.len() == 0) {
            self.rest = self.order.as_mut()?.next_run(crew).unwrap_or_else(|error| {
                self.failure = Some(error);
                None
            });
            if self.rest.is_none() {
                self.order = None;
            }
        }
        self.rest.as_mut()
    }

    fn weight(&self, run: &Run) -> usize {
        let per_row = self.stage.bytes_per_row().saturating_add(ROW_OVERHEAD);
        per_row.saturating_mul(run.len() as usize).saturating_add(run.bytes())
    }

    fn next_batch(&mut self, crew: &Crew) -> Vec<Run> {
        let mut wanted = match (self.batching, self.current_run(crew).cloned()) {
            (_, None) => 0,
            (Batching::Rows(rows), _) => rows,
            (Batching::Any, Some(run)) => run.len().div_ceil((self.weight(&run) / JOB_BYTES).max(1) as u64),
        };
        let mut runs = Vec::new();
        while wanted > 0
            && let Some(run) = self.current_run(crew)
        {
            let taken = run.take_front(wanted);
            wanted -= taken.len();
            runs.push(taken);
        }
        runs
    }
}

impl<S: Stage + ?Sized> Plan<Outputs<S::Output>> for BatchPlan<S> {
    fn next_job(&mut self, crew: &Crew) -> Option<Job<Outputs<S::Output>>> {
        let (mut batches, mut bytes) = (Vec::new(), 0_usize);
        while bytes < JOB_BYTES && batches.len() < MOST_BATCHES_IN_JOB {
            let runs = self.next_batch(crew);
            if runs.is_empty() {
                break;
            }
            bytes = runs.iter().map(|run| self.weight(run)).fold(bytes, usize::saturating_add);
            batches.push(runs);
        }
        let (stage, failure) = (Arc::clone(&self.stage), self.failure.take());
        if batches.is_empty() && failure.is_none() {
            return None;
        }
        let work = move |crew: &Crew| {
            let mut outputs = Outputs::new();
            let outcome = batches.into_iter().try_for_each(|runs| process(runs, &*stage, crew, &mut outputs));
            outputs.extend(outcome.err().or(failure).map(Err));
            outputs
        };
        Some(Job { bytes, work: Box::new(work) })
    }
}

/// Adds one batch to `outputs`. If a record is bad, the batch is the sound records before it.
fn process<S: Stage + ?Sized>(
    runs: Vec<Run>,
    stage: &S,
    crew: &Crew,
    outputs: &mut Outputs<S::Output>,
) -> Result<()> {
    let mut records = Records::default();
    records.items.reserve(runs.iter().map(Run::len).sum::<u64>() as usize);
    let mut outcome = runs.into_iter().try_for_each(|run| run.shelf.gather(run.range, &mut records, crew));
    while !records.items.is_empty() {
        match records.process(stage, crew) {
            Ok(output) => {
                outputs.push_back(Ok(output));
                break;
            }
            // A stage need not find the earliest fault first, so what remains is tried again.
            Err(Fault { row, error }) => {
                records.items.truncate(row);
                outcome = Err(error);
            }
        }
    }
    outcome
}

/// One pass over some records. It ends for good at the first error.
pub struct Reader<T> {
    pipeline: Option<Pipeline<Outputs<T>>>,
    ready: Outputs<T>,
}

impl<T: Send + 'static> Reader<T> {
    /// Starts the workers.
    pub fn start<S: Stage<Output = T> + ?Sized>(
        order: Box<dyn Order>,
        batching: Batching,
        stage: Arc<S>,
        limits: Limits,
    ) -> Result<Self> {
        let plan = BatchPlan { order: Some(order), rest: None, failure: None, batching, stage };
        Ok(Self { pipeline: Some(Pipeline::start(plan, limits)?), ready: Outputs::new() })
    }

    /// Ends the pass, and lets the workers go.
    pub fn close(&mut self) {
        self.pipeline = None;
        self.ready.clear();
    }

    /// The next batch, if it comes within `patience`.
    pub fn poll(&mut self, patience: Duration) -> Poll<Result<Option<T>>> {
        while self.ready.is_empty()
            && let Some(pipeline) = &self.pipeline
        {
            match std::task::ready!(pipeline.poll(patience)) {
                Some(outputs) => self.ready = outputs.unwrap_or_else(|error| [Err(error)].into()),
                None => self.pipeline = None,
            }
        }
        let next = self.ready.pop_front().transpose();
        if next.is_err() {
            self.pipeline = None;
        }
        Poll::Ready(next)
    }
}

impl<T: Send + 'static> Iterator for Reader<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        loop {
            if let Poll::Ready(next) = self.poll(Duration::from_secs(60)) {
                return next.transpose();
            }
        }
    }
}
