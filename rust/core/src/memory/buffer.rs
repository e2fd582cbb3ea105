//! Growable, 64-byte aligned, recycled buffers.

use std::ops::{Deref, DerefMut};

use bytemuck::Pod;

use super::recycle;
use crate::{Error, ErrorKind, Result};

const ALIGN: usize = 64;

/// Bytes that start on a 64-byte boundary. Spare capacity is initialised, with arbitrary content.
pub struct Buffer {
    memory: Vec<u8>,
    start: usize,
    end: usize,
}

impl Buffer {
    /// An empty buffer with room for `capacity` bytes.
    #[inline(always)]
    pub fn with_capacity(capacity: usize) -> Result<Self> {
        let memory =
            recycle::allocate(capacity.saturating_add(ALIGN)).ok_or_else(|| out_of_memory(capacity))?;
        let start = memory.as_ptr().addr().wrapping_neg() % ALIGN;
        Ok(Self { memory, start, end: start })
    }

    /// Room for `count` more values, which [`Self::advance`] then adds.
    #[inline]
    pub fn spare<T: Pod>(&mut self, count: usize) -> Result<&mut [T]> {
        let bytes = count.saturating_mul(size_of::<T>());
        if bytes > self.memory.len() - self.end {
            self.grow(bytes)?;
        }
        Ok(bytemuck::cast_slice_mut(&mut self.memory[self.end..][..bytes]))
    }

    /// Adds the first `count` values of [`Self::spare`].
    #[inline]
    pub fn advance<T: Pod>(&mut self, count: usize) {
        self.end += count * size_of::<T>();
    }

    /// Adds `len` bytes of arbitrary content, for the caller to overwrite.
    #[inline]
    pub fn append_spare(&mut self, len: usize) -> Result<&mut [u8]> {
        self.spare::<u8>(len)?;
        self.end += len;
        Ok(&mut self.memory[self.end - len..self.end])
    }

    /// Appends one value.
    #[inline]
    pub fn push<T: Pod>(&mut self, value: T) -> Result<()> {
        self.extend(bytemuck::bytes_of(&value))
    }

    /// Appends bytes.
    #[inline]
    pub fn extend(&mut self, bytes: &[u8]) -> Result<()> {
        self.spare(bytes.len())?.copy_from_slice(bytes);
        self.end += bytes.len();
        Ok(())
    }

    /// Keeps at most the first `len` bytes.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.end = self.start + len.min(self.end - self.start);
    }

    /// Starts loading the content into the cache.
    #[inline]
    pub fn prefetch(&self) {
        crate::simd::prefetch(self);
    }

    /// Starts loading up to `len` bytes of spare capacity into the cache.
    #[inline]
    pub(crate) fn prefetch_spare(&self, len: usize) {
        let spare = &self.memory[self.end..];
        crate::simd::prefetch(&spare[..len.min(spare.len())]);
    }

    /// The content as a slice of `T`.
    pub fn values<T: Pod>(&self) -> &[T] {
        bytemuck::cast_slice(self)
    }

    #[cold]
    fn grow(&mut self, extra: usize) -> Result<()> {
        let mut larger = Self::with_capacity(self.len().saturating_add(extra.max(self.len())))?;
        larger.extend(self)?;
        *self = larger;
        Ok(())
    }
}

#[cold]
fn out_of_memory(bytes: usize) -> Error {
    Error::new(ErrorKind::Memory, format!("cannot allocate {bytes} bytes. Use a smaller batch or shape."))
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        recycle::release(std::mem::take(&mut self.memory));
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.memory[self.start..self.end]
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.memory[self.start..self.end]
    }
}
