//! Work in parallel, deliver in order, in bounded memory.
//!
//! A [`Producer`] is ordinary sequential code that yields [`WorkItem`]s. Threads take turns to ask it for the
//! next item, then run that item. The producer can post its own work (scanning, inflating) as tasks, and gets
//! a [`TaskHandle`] for each. Threads run tasks while the producer is busy or the output is full. So there is
//! no coordinating thread, and `threads` limits the cores in use.

mod pool;
mod scheduler;
mod task;
mod timers;

use std::any::Any;
use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::Poll;
use std::time::Duration;

pub use pool::ThreadPool;
use scheduler::Turn;
pub(crate) use scheduler::check_thread_cancelled;
pub use scheduler::{Limits, Scheduler};
pub use task::TaskHandle;
pub use timers::{Phase, Timers};

use crate::{Error, Result};

/// The cores this process may use, given its affinity and cgroup quota.
pub fn default_threads() -> usize {
    std::thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

/// A unit of work. Items are numbered from 0 as they are produced, and their results are delivered in that order.
pub struct WorkItem<T> {
    /// The memory that the item uses until its result is delivered.
    pub bytes: usize,
    /// The work itself.
    pub work: Box<dyn FnOnce(&Scheduler) -> T + Send>,
}

/// Yields the work items of a pipeline, in order.
pub trait Producer<T>: Send + 'static {
    /// The next item, or `None` at the end.
    fn next_item(&mut self, scheduler: &Scheduler) -> Option<WorkItem<T>>;
}

impl<T: 'static> Producer<T> for Option<WorkItem<T>> {
    fn next_item(&mut self, _: &Scheduler) -> Option<WorkItem<T>> {
        self.take()
    }
}

/// Holds results until they can be delivered in the order of their work items.
struct ReorderBuffer<T> {
    /// Each result with its [`WorkItem::bytes`], or `None` while the item runs.
    slots: VecDeque<Option<(Result<T>, usize)>>,
    delivered: usize,
    producer_ended: bool,
}

impl<T> ReorderBuffer<T> {
    fn is_ready(&self) -> bool {
        self.slots.front().map_or(self.producer_ended, Option::is_some)
    }
}

struct Shared<T> {
    scheduler: Scheduler,
    producer: Mutex<Option<Box<dyn Producer<T>>>>,
    results: Mutex<ReorderBuffer<T>>,
    ready: Condvar,
}

/// The consumer's handle to a pipeline. Dropping it stops the threads without waiting for them.
pub struct Pipeline<T> {
    shared: Arc<Shared<T>>,
    process: u32,
}

impl<T: Send + 'static> Pipeline<T> {
    /// Starts running the work items of `producer`.
    pub fn start(producer: impl Producer<T>, limits: Limits, timers: Arc<Timers>) -> Result<Self> {
        let shared = Arc::new(Shared {
            scheduler: Scheduler::new(limits, timers),
            producer: Mutex::new(Some(Box::new(producer))),
            results: Mutex::new(ReorderBuffer {
                slots: VecDeque::new(),
                delivered: 0,
                producer_ended: false,
            }),
            ready: Condvar::new(),
        });
        spawn(&shared, limits.threads)?;
        Ok(Self { shared, process: std::process::id() })
    }

    /// The next result, if it comes within `timeout`.
    pub fn poll(&self, timeout: Duration) -> Poll<Option<Result<T>>> {
        if self.process != std::process::id() {
            let message = "this iterator was started before a fork. Start a new one in the child process.";
            return Poll::Ready(Some(Err(Error::other(message))));
        }
        let shared = &self.shared;
        let waited =
            shared.ready.wait_timeout_while(lock(&shared.results), timeout, |results| !results.is_ready());
        let (mut results, _) = waited.unwrap_or_else(PoisonError::into_inner);
        if !results.is_ready() {
            return Poll::Pending;
        }
        let Some((result, bytes)) = results.slots.pop_front().flatten() else { return Poll::Ready(None) };
        results.delivered += 1;
        drop(results);
        shared.scheduler.item_delivered(bytes);
        Poll::Ready(Some(result))
    }
}

impl<T> Drop for Pipeline<T> {
    fn drop(&mut self) {
        if self.process == std::process::id() {
            self.shared.scheduler.cancel();
        } else {
            // A fork copied the locks, but not the threads that would release them.
            std::mem::forget(Arc::clone(&self.shared));
        }
    }
}

/// Starts one thread, which starts the next when it finds work. Small inputs therefore use few threads.
fn spawn<T: Send + 'static>(shared: &Arc<Shared<T>>, threads: usize) -> std::io::Result<()> {
    let shared = Arc::clone(shared);
    spawn_thread(move || {
        shared.scheduler.adopt_thread();
        let mut unstarted = threads.saturating_sub(1);
        while let Some(turn) = shared.scheduler.next_turn() {
            if unstarted > 0 {
                // If the system refuses another thread, the existing threads do the work.
                let _ = spawn(&shared, std::mem::take(&mut unstarted));
            }
            match turn {
                Turn::Task(task) => task.run(&shared.scheduler),
                Turn::Producer => shared.produce_and_run(),
            }
        }
    })
}

fn spawn_thread(body: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    std::thread::Builder::new().name("rapidrec".into()).spawn(body).map(drop)
}

impl<T: 'static> Shared<T> {
    fn produce_and_run(&self) {
        let mut producer = lock(&self.producer);
        let next = catch_panic(|| producer.as_mut().and_then(|producer| producer.next_item(&self.scheduler)));
        let Ok(Some(item)) = next else {
            *producer = None;
            let mut results = lock(&self.results);
            if let Err(error) = next {
                results.slots.push_back(Some((Err(error), 0)));
            }
            results.producer_ended = true;
            drop(results);
            self.ready.notify_all();
            self.scheduler.producer_ended();
            return;
        };
        let number = {
            let mut results = lock(&self.results);
            results.slots.push_back(None);
            results.delivered + results.slots.len() - 1
        };
        drop(producer);
        self.scheduler.item_produced(item.bytes);

        let result = catch_panic(|| (item.work)(&self.scheduler));
        self.scheduler.item_finished();
        let mut results = lock(&self.results);
        let place = number - results.delivered;
        results.slots[place] = Some((result, item.bytes));
        drop(results);
        if place == 0 {
            self.ready.notify_all();
        }
    }
}

/// Turns a panic into an error, so that a bug cannot leave the consumer waiting.
fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic: Box<dyn Any + Send>| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Error::other(format!("internal error ({}). Please report it.", text.unwrap_or("panic")))
    })
}

/// Locks `mutex` and ignores poisoning, because the pipeline already reports panics as errors.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
