//! Growable 64-byte aligned buffers, recycled because fresh pages cost more than decoding into them.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, Weak};

use bytemuck::Pod;

use crate::{Error, ErrorKind, Result};

const ALIGN: usize = 64;
/// The system allocator recycles smaller blocks well enough.
const SMALLEST_POOLED: usize = 4 << 10;

/// Idle allocations, by size.
#[derive(Default)]
struct Shelves {
    by_size: foldhash::HashMap<usize, Vec<Vec<u8>>>,
    bytes: usize,
    limit: usize,
}

/// Hands out [`Buffer`]s and takes their memory back when they are dropped.
///
/// A busy pool is passed over, never waited for: after a fork its lock may be held for good.
#[derive(Clone, Default)]
pub struct Pool(Option<Arc<Mutex<Shelves>>>);

impl Pool {
    /// A pool that keeps at most `limit` idle bytes. The default pool keeps none.
    pub fn new(limit: usize) -> Self {
        Self(Some(Arc::new(Mutex::new(Shelves { limit, ..Shelves::default() }))))
    }

    /// An empty buffer with room for `capacity` bytes.
    pub fn take(&self, capacity: usize) -> Result<Buffer> {
        Buffer::allocate(capacity, self.0.as_ref().map(Arc::downgrade).unwrap_or_default())
    }
}

/// Bytes that start on a 64-byte boundary. Spare capacity is initialised, with arbitrary content.
pub struct Buffer {
    memory: Vec<u8>,
    start: usize,
    end: usize,
    home: Weak<Mutex<Shelves>>,
}

impl Buffer {
    fn allocate(capacity: usize, home: Weak<Mutex<Shelves>>) -> Result<Self> {
        let refused = || {
            let message = format!("cannot allocate {capacity} bytes. Use a smaller batch or shape.");
            Error::new(ErrorKind::Memory, message)
        };
        let size = size_class(capacity).ok_or_else(refused)?;
        let recycle = || {
            let home = home.upgrade()?;
            let mut shelves = home.try_lock().ok()?;
            let memory = shelves.by_size.get_mut(&size)?.pop()?;
            shelves.bytes -= size;
            Some(memory)
        };
        let memory = match (size >= SMALLEST_POOLED).then(recycle).flatten() {
            Some(memory) => memory,
            None => bytemuck::try_zeroed_vec(size).map_err(|()| refused())?,
        };
        let start = memory.as_ptr().addr().wrapping_neg() % ALIGN;
        Ok(Self { memory, start, end: start, home })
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

    /// The content as whole values.
    pub fn values<T: Pod>(&self) -> &[T] {
        bytemuck::cast_slice(self)
    }

    #[cold]
    fn grow(&mut self, extra: usize) -> Result<()> {
        let mut larger = Self::allocate(self.len().saturating_add(extra.max(self.len())), self.home.clone())?;
        larger.extend(self)?;
        *self = larger;
        Ok(())
    }
}

/// Rounds up to one of four sizes per doubling, so that like batches can share memory.
fn size_class(capacity: usize) -> Option<usize> {
    let step = (capacity.checked_next_power_of_two()? / 8).max(ALIGN);
    capacity.checked_next_multiple_of(step)?.checked_add(ALIGN)
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let size = self.memory.len();
        if size >= SMALLEST_POOLED
            && let Some(home) = self.home.upgrade()
            && let Ok(mut shelves) = home.try_lock()
            && size <= shelves.limit
        {
            if shelves.bytes + size > shelves.limit {
                // Starting afresh stops sizes that are no longer asked for from filling the pool.
                shelves.by_size.clear();
                shelves.bytes = 0;
            }
            shelves.bytes += size;
            shelves.by_size.entry(size).or_default().push(std::mem::take(&mut self.memory));
        }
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
