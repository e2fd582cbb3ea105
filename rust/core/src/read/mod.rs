//! From files to batches: an order of records, cut into batches, run through a stage in parallel.

mod batches;
mod catalog;
mod index;
mod indexed;
mod mixed;
mod order;
mod payloads;
mod permutation;
mod reader;
mod scan;
mod share;

pub use batches::{Batching, Delivery, Progress};
pub use catalog::Catalog;
pub use index::Indexer;
pub use indexed::{Indexed, Shuffle};
pub use mixed::Mixed;
pub use order::{Cursor, InFileOrder, Order};
pub use payloads::Payloads;
pub use reader::Reader;
pub use share::{Remainder, Share};
