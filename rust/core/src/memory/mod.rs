//! Memory for bytes: aligned, recycled buffers and mapped files.

mod buffer;
mod map;
mod recycle;
#[cfg(unix)]
mod sigbus;

use std::ops::Deref;

pub use buffer::Buffer;
pub use map::Map;
pub(crate) use recycle::Allowance;

/// An array in the caller's memory that other threads can keep and read.
pub type Shared<T> = Box<dyn AsRef<[T]> + Send + Sync>;

/// Immutable bytes that records and columns point into.
pub enum Storage {
    /// A whole file.
    Mapped(Map),
    /// Bytes that were read, inflated or built.
    Buffered(Buffer),
    /// A small allocation.
    Owned(Vec<u8>),
}

impl Storage {
    /// False once a mapped file has shrunk. Call it after reading: if it is false, the bytes that were read
    /// may be zeros.
    pub fn is_intact(&self) -> bool {
        match self {
            Self::Mapped(map) => map.is_intact(),
            _ => true,
        }
    }
}

impl Deref for Storage {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(map) => map,
            Self::Buffered(buffer) => buffer,
            Self::Owned(bytes) => bytes,
        }
    }
}
