//! Keeps freed allocations for the next batch, because a fresh page costs more than decoding into it.
//!
//! The free lists are process-wide, so that a new epoch or file can reuse memory at once. No thread ever
//! blocks on their locks, because after a fork a lock may stay held forever.

use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};
use std::vec::Drain;

/// How many bytes are kept while nothing is being read or written.
const IDLE_ALLOWANCE: usize = 64 << 20;
const SIZES_PER_DOUBLING: usize = 4;
const MIN_LEN: usize = 64;
/// The number of size classes below 4 KiB. A small batch has a buffer of that size for each column.
const SMALL_CLASSES: usize = 12 * SIZES_PER_DOUBLING;
/// Small allocations move between a thread and the free lists in groups, so that each costs no lock.
const GROUP: usize = 32;
/// Freeing fewer bytes of a size class at a time would take too many turns.
const FREED_AT_ONCE: usize = 64 << 10;

static SIZE_CLASSES: [Mutex<Vec<Vec<u8>>>; usize::BITS as usize * SIZES_PER_DOUBLING] =
    [const { Mutex::new(Vec::new()) }; _];
static KEPT_BYTES: AtomicUsize = AtomicUsize::new(0);
static ALLOWED_BYTES: AtomicUsize = AtomicUsize::new(IDLE_ALLOWANCE);

thread_local! {
    static THREAD_CLASSES: RefCell<[Vec<Vec<u8>>; SMALL_CLASSES]> = const { RefCell::new([const { Vec::new() }; _]) };
}

/// Raises the limit on kept bytes until it is dropped.
pub(crate) struct Allowance(usize);

impl Allowance {
    pub fn new(bytes: usize) -> Self {
        let mut allowance = Self(0);
        allowance.raise_to(bytes);
        allowance
    }

    pub fn raise_to(&mut self, bytes: usize) {
        let more = bytes.saturating_sub(IDLE_ALLOWANCE + self.0);
        ALLOWED_BYTES.fetch_add(more, Relaxed);
        self.0 += more;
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
    let len = len.max(MIN_LEN);
    let size = len.checked_next_multiple_of(len.checked_next_power_of_two()? / (2 * SIZES_PER_DOUBLING))?;
    let recycled = with_thread_class(size, |own| {
        if own.is_empty() {
            take_kept(size, GROUP, |kept| own.extend(kept));
        }
        own.pop()
    });
    let recycled = recycled.unwrap_or_else(|| take_kept(size, 1, |mut kept| kept.next())?);
    recycled.or_else(|| bytemuck::try_zeroed_vec(size).ok())
}

/// Keeps memory from [`allocate`] for reuse, or frees it.
pub(super) fn release(memory: Vec<u8>) {
    let (size, mut memory) = (memory.len(), Some(memory));
    with_thread_class(size, |own| {
        if own.len() == GROUP {
            keep(size, own.drain(..));
        }
        own.extend(memory.take());
    });
    if memory.is_some() {
        keep(size, memory.into_iter());
    }
}

fn class_of(size: usize) -> usize {
    let doubling = size.ilog2() as usize;
    doubling * SIZES_PER_DOUBLING + (size >> (doubling - 2)) % SIZES_PER_DOUBLING
}

/// `None` if `size` is not small, or the thread is ending.
#[inline]
fn with_thread_class<T>(size: usize, work: impl FnOnce(&mut Vec<Vec<u8>>) -> T) -> Option<T> {
    THREAD_CLASSES.try_with(|classes| classes.borrow_mut().get_mut(class_of(size)).map(work)).ok()?
}

fn lock_size_class(size: usize) -> Option<MutexGuard<'static, Vec<Vec<u8>>>> {
    (0..256).find_map(|_| SIZE_CLASSES[class_of(size)].try_lock().ok())
}

/// Calls `take` with at most `count` allocations, the latest last.
fn take_kept<T>(size: usize, count: usize, take: impl FnOnce(Drain<Vec<u8>>) -> T) -> Option<T> {
    let mut class = lock_size_class(size)?;
    let first = class.len().saturating_sub(count);
    KEPT_BYTES.fetch_sub(size * (class.len() - first), Relaxed);
    Some(take(class.drain(first..)))
}

fn keep(size: usize, allocations: impl ExactSizeIterator<Item = Vec<u8>>) {
    let bytes = size * allocations.len();
    if bytes <= ALLOWED_BYTES.load(Relaxed) {
        make_room(bytes);
        if let Some(mut class) = lock_size_class(size) {
            KEPT_BYTES.fetch_add(bytes, Relaxed);
            class.extend(allocations);
        }
    }
}

/// Frees from each size class in turn, so that sizes that are no longer used do not stay forever.
fn make_room(bytes: usize) {
    static NEXT_CLASS: AtomicUsize = AtomicUsize::new(0);
    let mut empty_classes = 0;
    while KEPT_BYTES.load(Relaxed) + bytes > ALLOWED_BYTES.load(Relaxed) && empty_classes < SIZE_CLASSES.len()
    {
        let class = &SIZE_CLASSES[NEXT_CLASS.fetch_add(1, Relaxed) % SIZE_CLASSES.len()];
        let freed = class.try_lock().ok().and_then(|mut class| {
            let count = FREED_AT_ONCE.div_ceil(class.last()?.len());
            let first = class.len().saturating_sub(count);
            Some(class.split_off(first))
        });
        match freed {
            Some(freed) => {
                KEPT_BYTES.fetch_sub(freed.iter().map(Vec::len).sum(), Relaxed);
                empty_classes = 0;
            }
            None => empty_classes += 1,
        }
    }
}
