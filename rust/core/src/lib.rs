//! The TFRecord format and the engine that reads and writes it. Nothing here knows Python.
//!
//! Modules depend on those listed after them: [`read`], [`write`], [`media`], [`example`], [`source`],
//! [`column`], [`framing`], [`pipeline`], [`memory`], [`simd`].

#[cfg(target_endian = "big")]
compile_error!("rapidrec copies stored floats as they are, which needs a little-endian machine");

pub mod column;
mod error;
pub mod example;
pub mod framing;
mod loss;
pub mod media;
pub mod memory;
pub mod pipeline;
mod random;
pub mod read;
pub mod records;
pub mod simd;
pub mod source;
pub mod write;

pub use error::{Error, ErrorKind, Result};
pub use loss::Loss;
