//! Converts Python's read plan. `rapidrec._read.plan` documents each attribute, and has checked it.

use std::sync::Arc;

use pyo3::prelude::*;
use rapidrec_core::pipeline::{Limits, Timers};
use rapidrec_core::read::{self, Order, Remainder};
use rapidrec_core::source::ReadOptions;

use crate::errors::unknown;
use crate::position::Position;

/// `rapidrec._read.reader.NativePlan`: the attributes of a read plan that do not belong to the order.
#[derive(FromPyObject)]
pub struct ReadPlan {
    start: Position,
    sharding: Sharding,
    batching: Batching,
    budget: Budget,
    seed: u64,
    epoch: u64,
}

#[derive(FromPyObject)]
pub struct Sharding {
    rank: u64,
    world_size: u64,
    remainder: String,
    worker: u64,
    workers: u64,
}

#[derive(FromPyObject)]
struct Batching {
    batch_size: Option<u64>,
    with_row_ids: bool,
}

#[derive(FromPyObject)]
struct Budget {
    thread_count: usize,
    prefetch: Option<usize>,
    memory_bytes: usize,
}

impl TryFrom<Sharding> for read::Sharding {
    type Error = PyErr;

    fn try_from(Sharding { rank, world_size, remainder, worker, workers }: Sharding) -> PyResult<Self> {
        let remainder = match remainder.as_str() {
            "keep" => Remainder::Keep,
            "drop" => Remainder::Drop,
            "pad" => Remainder::Pad,
            name => return Err(unknown("remainder", name)),
        };
        Ok(Self { rank, world_size, remainder, worker, workers })
    }
}

impl ReadPlan {
    pub fn with_order(
        self,
        order: Box<dyn Order>,
        options: ReadOptions,
        timers: Arc<Timers>,
    ) -> PyResult<read::ReadPlan> {
        Ok(read::ReadPlan {
            start: self.start.0,
            sharding: self.sharding.try_into()?,
            batch_size: self.batching.batch_size,
            with_row_ids: self.batching.with_row_ids,
            seed: self.seed,
            epoch: self.epoch,
            skip_corrupt: options.skip,
            prefetch: self.budget.prefetch,
            timers,
            // The limit applies once to the batches and once to the input.
            limits: Limits {
                bytes: self.budget.memory_bytes.div_ceil(2),
                ..Limits::for_threads(self.budget.thread_count)
            },
            ..read::ReadPlan::new(order, self.budget.thread_count)
        })
    }
}
