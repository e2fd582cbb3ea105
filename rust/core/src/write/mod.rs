//! From columns to files: encode in parallel, split into shards, compress in parallel, append in order.
//!
//! The files are numbered and written to a folder of their own. The caller commits them.

mod deflate;
mod shards;
mod table;

pub use shards::ShardWriter;
pub use table::{SourceColumn, SourceValues, Table};
