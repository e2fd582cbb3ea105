//! From columns to files: encode, compress and write in parallel, with the bytes that one thread would give.
//!
//! The files are numbered and written to a folder of their own. The caller commits them.

mod compress;
mod ranges;
mod shards;
mod table;

pub use compress::Codec;
pub(crate) use ranges::write_at;
pub use shards::ShardWriter;
pub use table::{SourceColumn, SourceValues, Table};
