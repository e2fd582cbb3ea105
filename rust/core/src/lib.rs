//! Reads and writes TFRecord files. This crate does not depend on Python.
//!
//! # Reading
//!
//! 1. A [`source::SourceFile`] is one version of a local or remote file.
//! 2. An [`read::Order`] lists the rows of those files: [`read::Sequential`] scans them from start to end,
//!    [`read::Indexed`] looks rows up in an [`read::Index`] of frames or of blocks, [`read::Lanes`] shuffles
//!    blocks, and [`read::BufferShuffle`] shuffles files that have no index.
//! 3. A [`read::ReadPlan`] holds the order and says how to cut it into global batches. Its
//!    [`read::Sharding`] picks this rank's rows from each global batch.
//! 4. A [`read::Reader`] runs the plan on a [`pipeline::Pipeline`] of threads. For each batch, a thread
//!    gathers the [`records::Records`] and passes them to a [`records::Stage`].
//! 5. The usual stage is [`example::Decoder`], which verifies checksums and gives a [`column::Batch`].
//!    [`media::WithMedia`] wraps it to decode images and arrays. [`message::Decoder`] decodes any other
//!    protobuf message, and [`read::Payloads`] decodes nothing.
//! 6. For rows that are not whole records, the order is a [`read::ViewOrder`] and the stage a [`read::view::Tree`].
//!
//! ```
//! use std::sync::Arc;
//!
//! use rapidrec_core::framing::Frames;
//! use rapidrec_core::read::{Payloads, ReadPlan, Reader, Sequential};
//! use rapidrec_core::source::{ReadOptions, SourceFile};
//!
//! let mut frames = Frames::with_capacity(0)?;
//! for payload in [b"one", b"two", b"six"] {
//!     frames.push(payload)?;
//! }
//! let file = tempfile::NamedTempFile::new()?;
//! std::fs::write(&file, frames.slice(0..3))?;
//!
//! let order = Sequential::new(vec![SourceFile::local(0, file.path(), 1)?], ReadOptions::default());
//! let plan = ReadPlan { batch_size: Some(2), ..ReadPlan::new(Box::new(order), 4) };
//! let mut sizes = Vec::new();
//! for batch in Reader::start(plan, Arc::new(Payloads))? {
//!     sizes.push(batch?.rows);
//! }
//! assert_eq!(sizes, [2, 1]);
//! # Ok::<(), rapidrec_core::Error>(())
//! ```
//!
//! # Writing
//!
//! A [`write::Table`] encodes columns as [`framing::Frames`] on a [`pipeline::ThreadPool`], and
//! [`example::RecordBuilder`] does so for single rows. A [`write::ShardWriter`] writes tables and frames
//! to shards, and compresses them. [`csv`] splits the text that the CSV converter reads.
//!
//! # Errors and layers
//!
//! Every failure is an [`Error`] that names the file, record, offset and feature. A reader that skips
//! corrupt data reports each range as [`Skipped`].
//!
//! Each module uses only those after it in this list: [`read`], [`mod@write`], [`media`], [`example`],
//! [`message`], [`source`], [`records`], [`mod@column`], [`framing`], [`pipeline`], [`memory`], [`simd`].
//! `docs/glossary.md` defines record, row, frame, block and batch.

#[cfg(target_endian = "big")]
compile_error!("rapidrec copies stored floats as they are, which needs a little-endian machine");

pub mod column;
pub mod csv;
mod error;
pub mod example;
pub mod framing;
pub mod media;
pub mod memory;
pub mod message;
pub mod pipeline;
pub mod random;
pub mod read;
pub mod records;
pub mod simd;
mod skipped;
pub mod source;
pub mod write;

pub use error::{Error, ErrorKind, Result};
pub use skipped::Skipped;
