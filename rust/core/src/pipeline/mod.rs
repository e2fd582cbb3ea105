//! Work in parallel, deliver in order, in bounded memory.
//!
//! A [`Plan`] is ordinary sequential code that yields [`Job`]s. Workers take turns at asking it for
//! the next job, then run that job. A plan that needs work of its own done (scanning, inflating) posts
//! it as [`Task`]s, which workers run while the plan is busy or the output is full. So there is no
//! coordinating thread, and `threads` bounds the cores in use.

mod crew;
mod task;
mod team;

use std::any::Any;
use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::Poll;
use std::time::Duration;

use crew::Turn;
pub use crew::{Crew, Limits};
pub use task::Task;
pub use team::Team;

use crate::{Error, Result};

/// The cores this process may use, given its affinity and cgroup quota.
pub fn default_threads() -> usize {
    std::thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

/// One piece of work whose result is delivered in its turn.
pub struct Job<T> {
    /// The memory it holds until its result is taken.
    pub bytes: usize,
    /// The work itself.
    pub work: Box<dyn FnOnce(&Crew) -> T + Send>,
}

/// Decides what is done, and in what order.
pub trait Plan<T>: Send + 'static {
    /// The next job, or `None` at the end.
    fn next_job(&mut self, crew: &Crew) -> Option<Job<T>>;
}

/// Results in the order of their jobs.
struct Outbox<T> {
    /// Each result with its job's bytes; `None` while the job runs.
    slots: VecDeque<Option<(Result<T>, usize)>>,
    delivered: usize,
    plan_ended: bool,
}

impl<T> Outbox<T> {
    fn is_ready(&self) -> bool {
        self.slots.front().map_or(self.plan_ended, Option::is_some)
    }
}

struct Shared<T> {
    crew: Crew,
    plan: Mutex<Option<Box<dyn Plan<T>>>>,
    outbox: Mutex<Outbox<T>>,
    ready: Condvar,
}

/// The consumer's end. Dropping it stops the workers without waiting for them.
pub struct Pipeline<T> {
    shared: Arc<Shared<T>>,
    process: u32,
}

impl<T: Send + 'static> Pipeline<T> {
    /// Starts working through `plan`.
    pub fn start(plan: impl Plan<T>, limits: Limits) -> Result<Self> {
        let shared = Arc::new(Shared {
            crew: Crew::new(limits),
            plan: Mutex::new(Some(Box::new(plan))),
            outbox: Mutex::new(Outbox { slots: VecDeque::new(), delivered: 0, plan_ended: false }),
            ready: Condvar::new(),
        });
        hire(&shared, limits.threads)?;
        Ok(Self { shared, process: std::process::id() })
    }

    /// The next result, if it comes within `patience`.
    pub fn poll(&self, patience: Duration) -> Poll<Option<Result<T>>> {
        if self.process != std::process::id() {
            let message = "this iterator was started before a fork. Start a new one in the child process.";
            return Poll::Ready(Some(Err(Error::other(message))));
        }
        let shared = &self.shared;
        let waited =
            shared.ready.wait_timeout_while(lock(&shared.outbox), patience, |outbox| !outbox.is_ready());
        let (mut outbox, _) = waited.unwrap_or_else(PoisonError::into_inner);
        if !outbox.is_ready() {
            return Poll::Pending;
        }
        let Some((result, bytes)) = outbox.slots.pop_front().flatten() else { return Poll::Ready(None) };
        outbox.delivered += 1;
        drop(outbox);
        shared.crew.job_delivered(bytes);
        Poll::Ready(Some(result))
    }
}

impl<T> Drop for Pipeline<T> {
    fn drop(&mut self) {
        if self.process == std::process::id() {
            self.shared.crew.cancel();
        } else {
            // A fork copied the locks, but not the threads that would release them.
            std::mem::forget(Arc::clone(&self.shared));
        }
    }
}

/// Starts one worker, which starts the next when it finds work. Small inputs thus get few threads.
fn hire<T: Send + 'static>(shared: &Arc<Shared<T>>, wanted: usize) -> std::io::Result<()> {
    let shared = Arc::clone(shared);
    let worker = move || {
        let mut colleagues = wanted.saturating_sub(1);
        while let Some(turn) = shared.crew.next_turn() {
            if colleagues > 0 {
                // If the system refuses another thread, those we have do the work.
                let _ = hire(&shared, std::mem::take(&mut colleagues));
            }
            match turn {
                Turn::Task(task) => task.run(&shared.crew),
                Turn::Plan => shared.plan_and_work(),
            }
        }
    };
    spawn_worker(worker)
}

fn spawn_worker(worker: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    std::thread::Builder::new().name("rapidrec".into()).spawn(worker).map(drop)
}

impl<T: 'static> Shared<T> {
    fn plan_and_work(&self) {
        let mut plan = lock(&self.plan);
        let next = guarded(|| plan.as_mut().and_then(|plan| plan.next_job(&self.crew)));
        let Ok(Some(job)) = next else {
            *plan = None;
            let mut outbox = lock(&self.outbox);
            outbox.slots.extend(next.err().map(|error| Some((Err(error), 0))));
            outbox.plan_ended = true;
            drop(outbox);
            self.ready.notify_all();
            return self.crew.plan_ended();
        };
        let number = {
            let mut outbox = lock(&self.outbox);
            outbox.slots.push_back(None);
            outbox.delivered + outbox.slots.len() - 1
        };
        drop(plan);
        self.crew.job_planned(job.bytes);

        let result = guarded(|| (job.work)(&self.crew));
        let mut outbox = lock(&self.outbox);
        let place = number - outbox.delivered;
        outbox.slots[place] = Some((result, job.bytes));
        drop(outbox);
        if place == 0 {
            self.ready.notify_all();
        }
    }
}

/// Turns a panic into an error, so that a bug cannot leave the consumer waiting.
fn guarded<T>(work: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic: Box<dyn Any + Send>| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Error::other(format!("internal error ({}). Please report it.", text.unwrap_or("panic")))
    })
}

/// Locks `mutex`. Panics are reported through [`guarded`], so poisoning adds nothing.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
