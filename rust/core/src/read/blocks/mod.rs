//! Files as lists of blocks, each of which can be fetched and inflated alone and has a known number of records.
//!
//! A [`BlockTable`] lists one file's blocks. `builder` makes it during a scan, and `file` loads one block of it.
//! Readers get blocks in order from `scanner`, or at random from a [`BlockIndex`].

mod builder;
mod cache;
mod chunks;
mod damage;
mod digest;
mod file;
mod index;
mod scanner;
mod table;
mod windows;

pub(super) use builder::TableBuilder;
pub(super) use cache::{BlockId, Slot, load_all};
pub use file::BlockFile;
pub(super) use file::{check_ranges, no_seek_points};
pub use index::BlockIndex;
pub(super) use scanner::BlockScanner;
pub use table::BlockTable;
pub use windows::WindowStore;
