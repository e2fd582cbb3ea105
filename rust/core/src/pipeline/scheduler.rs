//! Decides what each thread does next.

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use super::task::Task;
use super::{Timers, lock};
use crate::memory::Allowance;
use crate::{Error, Result};

/// How much of the machine a pipeline may use.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The maximum number of threads.
    pub threads: usize,
    /// The maximum number of work items that have started but have not been delivered.
    pub items: usize,
    /// No work item starts while the undelivered ones use this many bytes. The producer may buffer the same
    /// amount in addition.
    pub bytes: usize,
}

impl Limits {
    /// Limits that allow enough pending work to keep `threads` busy.
    pub fn for_threads(threads: usize) -> Self {
        let threads = threads.clamp(1, 1024);
        Self { threads, items: 3 * threads + 1, bytes: (threads * (32 << 20)).clamp(64 << 20, 1 << 30) }
    }
}

#[derive(Default)]
struct State {
    tasks: VecDeque<Arc<dyn Task>>,
    producer_busy: bool,
    producer_ended: bool,
    items: usize,
    /// How many items are being worked on. They may post tasks, so the threads stay until there are none.
    running_items: usize,
    bytes: usize,
    idle_threads: usize,
    delivered_items: usize,
    /// What each undelivered item has reserved while running, and the sum of that.
    reservations: VecDeque<usize>,
    reserved: usize,
    waiting_for_room: usize,
}

impl State {
    fn set_reservation(&mut self, item: usize, bytes: usize) {
        let before = std::mem::replace(&mut self.reservations[item - self.delivered_items], bytes);
        self.reserved = self.reserved.saturating_sub(before).saturating_add(bytes);
    }
}

thread_local! {
    static THREAD_CANCELLED: OnceCell<Arc<AtomicBool>> = const { OnceCell::new() };
}

/// Fails if this is a thread of a pipeline that has been dropped. It is for code that has no [`Scheduler`].
pub(crate) fn check_thread_cancelled() -> Result<()> {
    let is_cancelled =
        THREAD_CANCELLED.with(|flag| flag.get().is_some_and(|flag| flag.load(Ordering::Relaxed)));
    if is_cancelled { Err(cancelled()) } else { Ok(()) }
}

fn cancelled() -> Error {
    Error::other("cancelled")
}

pub(super) enum Turn {
    Producer,
    Task(Arc<dyn Task>),
}

/// Assigns work to the threads of one pipeline or pool. Producers and work items use it to post tasks.
pub struct Scheduler {
    /// What the pipeline may use.
    pub limits: Limits,
    /// Where its work is timed.
    pub timers: Arc<Timers>,
    recycling: Mutex<Allowance>,
    state: Mutex<State>,
    wake: Condvar,
    room: Condvar,
    cancelled: Arc<AtomicBool>,
    is_interrupted: Option<Box<dyn Fn() -> bool + Send + Sync>>,
}

impl Scheduler {
    pub(super) fn new(limits: Limits, timers: Arc<Timers>) -> Self {
        let (state, wake, room, cancelled, is_interrupted) = Default::default();
        Self {
            limits,
            timers,
            recycling: Mutex::new(Allowance::new(limits.bytes)),
            state,
            wake,
            room,
            cancelled,
            is_interrupted,
        }
    }

    /// A scheduler with no threads of its own. A task runs on the thread that waits for it.
    pub fn inline() -> Self {
        Self::new(Limits::for_threads(1), Arc::default())
    }

    /// Like [`Self::inline`], but the work is cancelled when `is_interrupted` returns true. It is called often.
    pub fn interruptible(is_interrupted: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self { is_interrupted: Some(Box::new(is_interrupted)), ..Self::inline() }
    }

    /// Marks the calling thread as one of this scheduler's, for [`check_thread_cancelled`].
    pub(super) fn adopt_thread(&self) {
        THREAD_CANCELLED.with(|flag| drop(flag.set(Arc::clone(&self.cancelled))));
    }

    /// Fails once the pipeline or pool has been dropped. Long loops call it, so that threads exit soon.
    #[inline]
    pub fn check_cancelled(&self) -> Result<()> {
        let is_interrupted = self.is_interrupted.as_ref().is_some_and(|is_interrupted| is_interrupted());
        if is_interrupted || self.cancelled.load(Ordering::Relaxed) { Err(cancelled()) } else { Ok(()) }
    }

    /// Waits until the memory limit allows the running work item numbered `item` to use `bytes` more.
    /// The next item to be delivered never waits, so the pipeline always advances.
    pub fn reserve(&self, item: usize, bytes: usize) {
        let mut state = lock(&self.state);
        while item > state.delivered_items
            && state.reserved.saturating_add(bytes) > self.limits.bytes
            && self.check_cancelled().is_ok()
        {
            state.waiting_for_room += 1;
            state = self.room.wait(state).unwrap_or_else(PoisonError::into_inner);
            state.waiting_for_room -= 1;
        }
        let total = state.reservations[item - state.delivered_items].saturating_add(bytes);
        state.set_reservation(item, total);
    }

    /// Lets freed buffers of `bytes` be reused even if they exceed the memory limit. Every batch must need one, so
    /// that keeping them does not raise the peak.
    pub(crate) fn recycle_buffers_of(&self, bytes: usize) {
        // Two can be freed in a row. The rest is for rounding to a size class, and for small buffers.
        lock(&self.recycling).raise_to(bytes.saturating_mul(3));
    }

    /// Replaces what `item` has reserved with the `bytes` that it really uses beyond its estimate.
    pub fn settle(&self, item: usize, bytes: usize) {
        self.update(|state| state.set_reservation(item, bytes));
    }

    /// Waits for something to do. `None` tells the thread to exit.
    pub(super) fn next_turn(&self) -> Option<Turn> {
        let mut state = lock(&self.state);
        while (!state.producer_ended || state.running_items > 0) && self.check_cancelled().is_ok() {
            if self.may_produce(&state) {
                state.producer_busy = true;
                return Some(Turn::Producer);
            }
            if let Some(task) = state.tasks.pop_front() {
                return Some(Turn::Task(task));
            }
            state.idle_threads += 1;
            state = self.wake.wait(state).unwrap_or_else(PoisonError::into_inner);
            state.idle_threads -= 1;
        }
        None
    }

    fn may_produce(&self, state: &State) -> bool {
        let bytes = state.bytes.saturating_add(state.reserved);
        !state.producer_busy && state.items < self.limits.items && bytes < self.limits.bytes
    }

    /// Changes the state, and wakes an idle thread if there is work for it.
    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = lock(&self.state);
        change(&mut state);
        let wake = state.idle_threads > 0 && (self.may_produce(&state) || !state.tasks.is_empty());
        let is_room_awaited = state.waiting_for_room > 0;
        drop(state);
        if wake {
            self.wake.notify_one();
        }
        if is_room_awaited {
            self.room.notify_all();
        }
    }

    pub(super) fn item_produced(&self, bytes: usize) {
        self.update(|state| {
            state.producer_busy = false;
            state.items += 1;
            state.running_items += 1;
            state.reservations.push_back(0);
            state.bytes = state.bytes.saturating_add(bytes);
        });
    }

    pub(super) fn item_finished(&self) {
        let mut state = lock(&self.state);
        state.running_items -= 1;
        if state.producer_ended && state.running_items == 0 {
            self.wake.notify_all();
        }
    }

    pub(super) fn item_delivered(&self, bytes: usize) {
        self.update(|state| {
            state.items = state.items.saturating_sub(1);
            state.bytes = state.bytes.saturating_sub(bytes);
            state.reserved = state.reserved.saturating_sub(state.reservations.pop_front().unwrap_or(0));
            state.delivered_items += 1;
        });
    }

    pub(super) fn post(&self, task: Arc<dyn Task>) {
        self.update(|state| {
            state.tasks.retain(|task| !task.is_started_or_cancelled());
            state.tasks.push_back(task);
        });
    }

    /// Takes `wanted` from the queue. If it is no longer queued, takes the oldest task instead.
    pub(super) fn claim(&self, wanted: &dyn Task) -> Option<Arc<dyn Task>> {
        let tasks = &mut lock(&self.state).tasks;
        let place = tasks.iter().position(|task| std::ptr::addr_eq(Arc::as_ptr(task), wanted));
        tasks.remove(place.unwrap_or(0))
    }

    pub(super) fn producer_ended(&self) {
        let mut state = lock(&self.state);
        // It stays busy, so that no thread asks it again.
        state.producer_ended = true;
        self.wake.notify_all();
    }

    pub(super) fn cancel(&self) {
        let _state = lock(&self.state);
        self.cancelled.store(true, Ordering::Relaxed);
        self.wake.notify_all();
        self.room.notify_all();
    }
}
