//! What one reader reads.

use std::sync::Arc;

use super::order::{Order, Position};
use super::sharding::Sharding;
use crate::pipeline::{Limits, Timers};

/// Describes one pass over some rows. [`super::Reader::start`] runs it.
pub struct ReadPlan {
    /// The rows, and the order in which they are read.
    pub order: Box<dyn Order>,
    /// Where in the order to start.
    pub start: Position,
    /// Which rows of each global batch this reader takes. Only a plan with a `batch_size` can be sharded.
    pub sharding: Sharding,
    /// The rows in this rank's batch. With `None`, batches end wherever is efficient.
    pub batch_size: Option<u64>,
    /// Whether each batch comes with its row ids.
    pub with_row_ids: bool,
    /// The user's seed. With the epoch, it decides random crops and flips.
    pub seed: u64,
    /// The epoch.
    pub epoch: u64,
    /// Whether a record that is corrupt or cannot be decoded is left out of its batch.
    pub skip_corrupt: bool,
    /// The threads and memory that the reader may use.
    pub limits: Limits,
    /// The most batches that are decoded ahead of the consumer. With `None`, only `limits` applies.
    pub prefetch: Option<usize>,
    /// Where the time of the threads is added up.
    pub timers: Arc<Timers>,
}

impl ReadPlan {
    /// A plan that reads all of `order` on up to `threads` threads.
    pub fn new(order: Box<dyn Order>, threads: usize) -> Self {
        Self {
            order,
            start: Position::default(),
            sharding: Sharding::default(),
            batch_size: None,
            with_row_ids: false,
            seed: 0,
            epoch: 0,
            skip_corrupt: false,
            limits: Limits::for_threads(threads),
            prefetch: None,
            timers: Arc::default(),
        }
    }
}
