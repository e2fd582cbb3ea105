//! What each worker does next.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use super::lock;
use super::task::Task;
use crate::memory::Allowance;
use crate::{Error, Result};

/// How much of the machine a pipeline may use.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Worker threads.
    pub threads: usize,
    /// Jobs begun and not yet delivered.
    pub items: usize,
    /// No item begins while the undelivered ones hold this many bytes. A producer may buffer as much again.
    pub bytes: usize,
}

impl Limits {
    /// Enough work in hand to keep `threads` busy.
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
    bytes: usize,
    idle_workers: usize,
}

pub(super) enum Turn {
    Producer,
    Task(Arc<dyn Task>),
}

/// The workers of one pipeline, as plans and items see them.
pub struct Scheduler {
    /// What the pipeline may use.
    pub limits: Limits,
    _recycling: Allowance,
    state: Mutex<State>,
    wake: Condvar,
    cancelled: AtomicBool,
}

impl Scheduler {
    pub(super) fn new(limits: Limits) -> Self {
        let (state, wake, cancelled) = Default::default();
        Self { limits, _recycling: Allowance::new(limits.bytes), state, wake, cancelled }
    }

    /// A scheduler of the calling thread alone, whose tasks run when they are waited for.
    pub fn inline() -> Self {
        Self::new(Limits::for_threads(1))
    }

    /// Fails once the consumer has gone. Long loops call it, so that abandoned threads end soon.
    #[inline]
    pub fn check_cancelled(&self) -> Result<()> {
        if self.cancelled.load(Ordering::Relaxed) { Err(Error::other("cancelled")) } else { Ok(()) }
    }

    /// Waits for something to do. `None` tells the worker to leave.
    pub(super) fn next_turn(&self) -> Option<Turn> {
        let mut state = lock(&self.state);
        while !state.producer_ended && self.check_cancelled().is_ok() {
            if self.may_produce(&state) {
                state.producer_busy = true;
                return Some(Turn::Producer);
            }
            if let Some(task) = state.tasks.pop_front() {
                return Some(Turn::Task(task));
            }
            state.idle_workers += 1;
            state = self.wake.wait(state).unwrap_or_else(PoisonError::into_inner);
            state.idle_workers -= 1;
        }
        None
    }

    fn may_produce(&self, state: &State) -> bool {
        !state.producer_busy && state.items < self.limits.items && state.bytes < self.limits.bytes
    }

    /// Changes the state, and wakes a worker if that left something to do.
    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = lock(&self.state);
        change(&mut state);
        let wake = state.idle_workers > 0 && (self.may_produce(&state) || !state.tasks.is_empty());
        drop(state);
        if wake {
            self.wake.notify_one();
        }
    }

    pub(super) fn item_produced(&self, bytes: usize) {
        self.update(|state| {
            state.producer_busy = false;
            state.items += 1;
            state.bytes = state.bytes.saturating_add(bytes);
        });
    }

    pub(super) fn item_delivered(&self, bytes: usize) {
        self.update(|state| {
            state.items = state.items.saturating_sub(1);
            state.bytes = state.bytes.saturating_sub(bytes);
        });
    }

    pub(super) fn post(&self, task: Arc<dyn Task>) {
        self.update(|state| {
            state.tasks.retain(|task| !task.is_withdrawn());
            state.tasks.push_back(task);
        });
    }

    /// Takes `wanted` off the state if no one has, or else the oldest task.
    pub(super) fn claim(&self, wanted: &dyn Task) -> Option<Arc<dyn Task>> {
        let tasks = &mut lock(&self.state).tasks;
        let place = tasks.iter().position(|task| std::ptr::addr_eq(Arc::as_ptr(task), wanted));
        tasks.remove(place.unwrap_or(0))
    }

    pub(super) fn producer_ended(&self) {
        let mut state = lock(&self.state);
        state.producer_ended = true;
        state.tasks.clear();
        self.wake.notify_all();
    }

    pub(super) fn cancel(&self) {
        let _state = lock(&self.state);
        self.cancelled.store(true, Ordering::Relaxed);
        self.wake.notify_all();
    }
}
