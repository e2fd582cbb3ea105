//! Keeps freed allocations for the next batch, because a fresh page costs more than decoding into it.
//!
//! The free lists are process-wide, so that a new epoch or file can reuse memory at once. No thread ever
//! blocks on their locks, because after a fork a lock may stay held forever.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};

/// How many bytes are kept while nothing is being read or written.
const IDLE_ALLOWANCE: usize = 64 << 20;
/// The system allocator recycles smaller allocations well enough.
const MIN_RECYCLED_LEN: usize = 4 << 10;
const SIZES_PER_DOUBLING: usize = 4;

static SIZE_CLASSES: [Mutex<Vec<Vec<u8>>>; usize::BITS as usize * SIZES_PER_DOUBLING] =
    [const { Mutex::new(Vec::new()) }; _];
static KEPT_BYTES: AtomicUsize = AtomicUsize::new(0);
static ALLOWED_BYTES: AtomicUsize = AtomicUsize::new(IDLE_ALLOWANCE);

/// Raises the limit on kept bytes until it is dropped.
pub(crate) struct Allowance(usize);

impl Allowance {
    pub fn new(bytes: usize) -> Self {
        let extra = bytes.saturating_sub(IDLE_ALLOWANCE);
        ALLOWED_BYTES.fetch_add(extra, Relaxed);
        Self(extra)
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        ALLOWED_BYTES.fetch_sub(self.0, Relaxed);
        make_room(0);
    }
}

/// At least `len` initialised bytes, or `None` if the system refuses them.
pub(super) fn allocate(len: usize) -> Option<Vec<u8>> {
    // Rounding up to a size class lets batches of similar size reuse the same allocations.
    let size =
        len.checked_next_multiple_of((len.checked_next_power_of_two()? / (2 * SIZES_PER_DOUBLING)).max(1))?;
    if let Some(recycled) = lock_size_class(size).and_then(|mut class| class.pop()) {
        KEPT_BYTES.fetch_sub(size, Relaxed);
        return Some(recycled);
    }
    bytemuck::try_zeroed_vec(size).ok()
}

/// Keeps memory from [`allocate`] for reuse, or frees it.
pub(super) fn release(memory: Vec<u8>) {
    if (MIN_RECYCLED_LEN..=ALLOWED_BYTES.load(Relaxed)).contains(&memory.len()) {
        make_room(memory.len());
        if let Some(mut class) = lock_size_class(memory.len()) {
            KEPT_BYTES.fetch_add(memory.len(), Relaxed);
            class.push(memory);
        }
    }
}

fn lock_size_class(size: usize) -> Option<MutexGuard<'static, Vec<Vec<u8>>>> {
    if size < MIN_RECYCLED_LEN {
        return None;
    }
    let doubling = size.ilog2() as usize;
    let class = &SIZE_CLASSES[doubling * SIZES_PER_DOUBLING + (size >> (doubling - 2)) % SIZES_PER_DOUBLING];
    (0..256).find_map(|_| class.try_lock().ok())
}

/// Frees from each size class in turn, so that sizes that are no longer used do not stay forever.
fn make_room(bytes: usize) {
    static NEXT_CLASS: AtomicUsize = AtomicUsize::new(0);
    let mut empty_classes = 0;
    while KEPT_BYTES.load(Relaxed) + bytes > ALLOWED_BYTES.load(Relaxed) && empty_classes < SIZE_CLASSES.len()
    {
        let class = &SIZE_CLASSES[NEXT_CLASS.fetch_add(1, Relaxed) % SIZE_CLASSES.len()];
        match class.try_lock().ok().and_then(|mut class| class.pop()) {
            Some(freed) => {
                KEPT_BYTES.fetch_sub(freed.len(), Relaxed);
                empty_classes = 0;
            }
            None => empty_classes += 1,
        }
    }
}
