//! Reads files as batches.
//!
//! An [`Order`] lists rows. `global_batches` cuts that list into global batches, and [`Sharding`] picks
//! this reader's rows from each. `producer` groups the resulting batches into work for the pipeline's
//! threads, which gather and decode them. [`Reader`] delivers the results in order.

mod batch;
mod bitmap;
mod blocks;
mod global_batches;
mod index;
mod indexer;
mod joined;
mod offsets;
mod order;
mod partition;
mod payloads;
mod plan;
mod producer;
mod reader;
mod rows;
mod scan;
mod scanner;
mod sharding;
pub mod view;

pub use batch::Delivery;
pub use bitmap::Bitmap;
pub use blocks::{BlockFile, BlockIndex, BlockTable, WindowStore};
pub use index::{Fetched, Index};
pub use indexer::{IndexedFile, Layout, Wanted, index_files};
pub use joined::Joined;
pub use offsets::{OpenIndex, RecordIndex};
pub use order::{
    BufferShuffle, Indexed, Lanes, MixOrigin, Order, Position, Sequential, Shuffle, ViewOptions, ViewOrder,
    mix_draws,
};
pub use partition::Partition;
pub use payloads::Payloads;
pub use plan::ReadPlan;
pub use reader::Reader;
pub use rows::Rows;
pub use scan::FileRange;
pub use sharding::{Remainder, Sharding};
