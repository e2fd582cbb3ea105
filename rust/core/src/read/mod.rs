//! From files to batches: an order of records, cut into batches, run through a stage in parallel.

mod batches;
mod order;
mod payloads;
mod scan;

pub use batches::{Batching, Reader};
pub use order::{InFileOrder, Order};
pub use payloads::Payloads;
