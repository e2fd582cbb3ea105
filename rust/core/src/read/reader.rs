//! Delivers the batches of a read plan, in order.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use super::batch::{Deliveries, Delivery};
use super::plan::ReadPlan;
use super::producer;
use crate::pipeline::Pipeline;
use crate::records::Stage;
use crate::source::SourceFile;
use crate::{Result, Skipped};

/// One pass over a [`ReadPlan`]. It yields nothing after the first error.
pub struct Reader<T> {
    pipeline: Option<Pipeline<Deliveries<T>>>,
    ready: VecDeque<Result<Delivery<T>>>,
    files: Vec<SourceFile>,
    /// The corrupt ranges skipped so far, for the caller to take. Some may belong to later batches.
    pub skipped: Vec<Skipped>,
}

impl<T: Send + 'static> Reader<T> {
    /// Starts the threads that run `stage` on each batch of `plan`.
    pub fn start<S: Stage<Output = T> + ?Sized>(plan: ReadPlan, stage: Arc<S>) -> Result<Self> {
        let files = plan.order.files();
        for file in &files {
            file.allow_appending();
        }
        Ok(Self {
            files,
            pipeline: Some(producer::start(plan, stage)?),
            ready: VecDeque::new(),
            skipped: Vec::new(),
        })
    }

    /// Ends the pass and stops the threads.
    pub fn close(&mut self) {
        self.pipeline = None;
        self.ready.clear();
        self.files.clear();
    }

    /// The next batch, if taking it needs no lock and no waiting.
    pub fn next_ready(&mut self) -> Option<Delivery<T>> {
        self.ready.front()?.as_ref().ok()?;
        self.ready.pop_front()?.ok()
    }

    /// The next batch, if it comes within `timeout`.
    pub fn poll(&mut self, timeout: Duration) -> Poll<Result<Option<Delivery<T>>>> {
        while self.ready.is_empty()
            && let Some(pipeline) = &self.pipeline
        {
            match std::task::ready!(pipeline.poll(timeout)) {
                Some(Ok(Deliveries { batches, skipped })) => {
                    self.ready = batches;
                    self.skipped.extend(skipped);
                }
                Some(Err(error)) => self.ready.push_back(Err(error)),
                None => {
                    self.pipeline = None;
                    if let Err(error) = self.files.drain(..).try_for_each(|file| file.check_mapping()) {
                        self.ready.push_back(Err(error));
                    }
                }
            }
        }
        let next = self.ready.pop_front().transpose();
        if next.is_err() {
            self.close();
        }
        Poll::Ready(next)
    }
}

impl<T: Send + 'static> Iterator for Reader<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        loop {
            if let Poll::Ready(next) = self.poll(Duration::from_secs(60)) {
                return next.map(|delivery| Some(delivery?.output)).transpose();
            }
        }
    }
}
