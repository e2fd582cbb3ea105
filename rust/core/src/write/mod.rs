//! From columns to files: encode in parallel, split into shards, compress in parallel, append in order.
//!
//! The files are numbered and sit in a folder of their own. Making them visible is the caller's job.

mod deflate;
mod shards;
mod table;

pub use shards::ShardWriter;
pub use table::{SourceColumn, SourceValues, Table};
