//! Keeps freed allocations for the next batch, because a fresh page costs more than decoding into it.
//!
//! The store is process-wide, so that a new epoch or file starts warm. No one ever waits for its locks:
//! after a fork, one may be held for good.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};

/// What is kept while nothing is being read or written.
const IDLE_ALLOWANCE: usize = 64 << 20;
/// The system allocator recycles smaller blocks well enough.
const SMALLEST: usize = 4 << 10;
const SIZES_PER_DOUBLING: usize = 4;

static SIZE_CLASSES: [Mutex<Vec<Vec<u8>>>; usize::BITS as usize * SIZES_PER_DOUBLING] =
    [const { Mutex::new(Vec::new()) }; _];
static KEPT: AtomicUsize = AtomicUsize::new(0);
static ALLOWED: AtomicUsize = AtomicUsize::new(IDLE_ALLOWANCE);

/// Lets more be kept for as long as it lives.
pub(crate) struct Allowance(usize);

impl Allowance {
    pub fn new(bytes: usize) -> Self {
        let extra = bytes.saturating_sub(IDLE_ALLOWANCE);
        ALLOWED.fetch_add(extra, Relaxed);
        Self(extra)
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        ALLOWED.fetch_sub(self.0, Relaxed);
        make_room(0);
    }
}

/// At least `len` initialised bytes, or `None` if the system refuses them.
pub(super) fn allocate(len: usize) -> Option<Vec<u8>> {
    // Few distinct sizes let like batches share memory.
    let size =
        len.checked_next_multiple_of((len.checked_next_power_of_two()? / (2 * SIZES_PER_DOUBLING)).max(1))?;
    let recycled = shelf(size).and_then(|mut shelf| shelf.pop());
    recycled.inspect(|_| _ = KEPT.fetch_sub(size, Relaxed)).or_else(|| bytemuck::try_zeroed_vec(size).ok())
}

/// Takes back what [`allocate`] gave.
pub(super) fn release(memory: Vec<u8>) {
    if (SMALLEST..=ALLOWED.load(Relaxed)).contains(&memory.len()) {
        make_room(memory.len());
        if let Some(mut shelf) = shelf(memory.len()) {
            KEPT.fetch_add(memory.len(), Relaxed);
            shelf.push(memory);
        }
    }
}

fn shelf(size: usize) -> Option<MutexGuard<'static, Vec<Vec<u8>>>> {
    let doubling = size.checked_ilog2().filter(|_| size >= SMALLEST)? as usize;
    let shelf = &SIZE_CLASSES[doubling * SIZES_PER_DOUBLING + (size >> (doubling - 2)) % SIZES_PER_DOUBLING];
    (0..256).find_map(|_| shelf.try_lock().ok())
}

/// Frees from each size in turn, so that sizes no longer in demand cannot fill the store for good.
fn make_room(bytes: usize) {
    static HAND: AtomicUsize = AtomicUsize::new(0);
    let mut empty_shelves = 0;
    while KEPT.load(Relaxed) + bytes > ALLOWED.load(Relaxed) && empty_shelves < SIZE_CLASSES.len() {
        let shelf = &SIZE_CLASSES[HAND.fetch_add(1, Relaxed) % SIZE_CLASSES.len()];
        match shelf.try_lock().ok().and_then(|mut shelf| shelf.pop()) {
            Some(freed) => (_, empty_shelves) = (KEPT.fetch_sub(freed.len(), Relaxed), 0),
            None => empty_shelves += 1,
        }
    }
}
