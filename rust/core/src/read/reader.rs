//! The consumer's end of a pass.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use super::batches::{BatchPlan, Batching, Deliveries, Delivery};
use super::order::Order;
use crate::pipeline::{Limits, Pipeline};
use crate::records::Stage;
use crate::{Loss, Result};

/// One pass over some records. It ends for good at the first error.
pub struct Reader<T> {
    pipeline: Option<Pipeline<Deliveries<T>>>,
    ready: VecDeque<Result<Delivery<T>>>,
    /// The damage that was passed over so far, for the caller to take. It may run ahead of the batches.
    pub losses: Vec<Loss>,
}

impl<T: Send + 'static> Reader<T> {
    /// Starts the workers.
    pub fn start<S: Stage<Output = T> + ?Sized>(
        order: Box<dyn Order>,
        batching: Batching,
        stage: Arc<S>,
        limits: Limits,
    ) -> Result<Self> {
        Ok(Self {
            pipeline: Some(Pipeline::start(BatchPlan::new(order, batching, stage), limits)?),
            ready: VecDeque::new(),
            losses: Vec::new(),
        })
    }

    /// Ends the pass, and lets the workers go.
    pub fn close(&mut self) {
        self.pipeline = None;
        self.ready.clear();
    }

    /// The next batch, if it comes within `patience`.
    pub fn poll(&mut self, patience: Duration) -> Poll<Result<Option<Delivery<T>>>> {
        while self.ready.is_empty()
            && let Some(pipeline) = &self.pipeline
        {
            match std::task::ready!(pipeline.poll(patience)) {
                Some(Ok(Deliveries { batches, losses })) => {
                    self.ready = batches;
                    self.losses.extend(losses);
                }
                Some(Err(error)) => self.ready.push_back(Err(error)),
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
                return next.map(|delivery| Some(delivery?.output)).transpose();
            }
        }
    }
}
