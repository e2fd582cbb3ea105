//! What each worker does next.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use super::lock;
use super::task::Errand;
use crate::memory::Allowance;
use crate::{Error, Result};

/// How much of the machine a pipeline may use.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Worker threads.
    pub threads: usize,
    /// Jobs begun and not yet delivered.
    pub jobs: usize,
    /// No job begins while the undelivered ones hold this many bytes. A plan may buffer as much again.
    pub bytes: usize,
}

impl Limits {
    /// Enough work in hand to keep `threads` busy.
    pub fn for_threads(threads: usize) -> Self {
        let threads = threads.clamp(1, 1024);
        Self { threads, jobs: 3 * threads + 1, bytes: (threads * (32 << 20)).clamp(64 << 20, 1 << 30) }
    }
}

#[derive(Default)]
struct Board {
    tasks: VecDeque<Arc<dyn Errand>>,
    plan_busy: bool,
    plan_ended: bool,
    jobs: usize,
    bytes: usize,
    idle_workers: usize,
}

pub(super) enum Turn {
    Plan,
    Task(Arc<dyn Errand>),
}

/// The workers of one pipeline, as plans and jobs see them.
pub struct Crew {
    /// What the pipeline may use.
    pub limits: Limits,
    _recycling: Allowance,
    board: Mutex<Board>,
    wake: Condvar,
    cancelled: AtomicBool,
}

impl Crew {
    pub(super) fn new(limits: Limits) -> Self {
        let (board, wake, cancelled) = Default::default();
        Self { limits, _recycling: Allowance::new(limits.bytes), board, wake, cancelled }
    }

    /// A crew of the calling thread alone, whose tasks run when they are waited for.
    pub fn solo() -> Self {
        Self::new(Limits::for_threads(1))
    }

    /// Fails once the consumer has gone. Long loops call it, so that abandoned threads end soon.
    #[inline]
    pub fn check_wanted(&self) -> Result<()> {
        if self.cancelled.load(Ordering::Relaxed) { Err(Error::other("cancelled")) } else { Ok(()) }
    }

    /// Waits for something to do. `None` tells the worker to leave.
    pub(super) fn next_turn(&self) -> Option<Turn> {
        let mut board = lock(&self.board);
        while !board.plan_ended && self.check_wanted().is_ok() {
            if self.may_plan(&board) {
                board.plan_busy = true;
                return Some(Turn::Plan);
            }
            if let Some(task) = board.tasks.pop_front() {
                return Some(Turn::Task(task));
            }
            board.idle_workers += 1;
            board = self.wake.wait(board).unwrap_or_else(PoisonError::into_inner);
            board.idle_workers -= 1;
        }
        None
    }

    fn may_plan(&self, board: &Board) -> bool {
        !board.plan_busy && board.jobs < self.limits.jobs && board.bytes < self.limits.bytes
    }

    /// Changes the board, and wakes a worker if that left something to do.
    fn update(&self, change: impl FnOnce(&mut Board)) {
        let mut board = lock(&self.board);
        change(&mut board);
        let wake = board.idle_workers > 0 && (self.may_plan(&board) || !board.tasks.is_empty());
        drop(board);
        if wake {
            self.wake.notify_one();
        }
    }

    pub(super) fn job_planned(&self, bytes: usize) {
        self.update(|board| {
            board.plan_busy = false;
            board.jobs += 1;
            board.bytes = board.bytes.saturating_add(bytes);
        });
    }

    pub(super) fn job_delivered(&self, bytes: usize) {
        self.update(|board| {
            board.jobs = board.jobs.saturating_sub(1);
            board.bytes = board.bytes.saturating_sub(bytes);
        });
    }

    pub(super) fn post(&self, task: Arc<dyn Errand>) {
        self.update(|board| {
            board.tasks.retain(|task| !task.is_withdrawn());
            board.tasks.push_back(task);
        });
    }

    /// Takes `wanted` off the board if no one has, or else the oldest task.
    pub(super) fn claim(&self, wanted: &dyn Errand) -> Option<Arc<dyn Errand>> {
        let tasks = &mut lock(&self.board).tasks;
        let place = tasks.iter().position(|task| std::ptr::addr_eq(Arc::as_ptr(task), wanted));
        tasks.remove(place.unwrap_or(0))
    }

    pub(super) fn plan_ended(&self) {
        let mut board = lock(&self.board);
        board.plan_ended = true;
        board.tasks.clear();
        self.wake.notify_all();
    }

    pub(super) fn cancel(&self) {
        let _board = lock(&self.board);
        self.cancelled.store(true, Ordering::Relaxed);
        self.wake.notify_all();
    }
}
