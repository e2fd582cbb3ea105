//! A thread pool for a caller that posts its own tasks, such as a writer.

use std::sync::Arc;

use super::scheduler::Turn;
use super::{Limits, Scheduler, TaskHandle};
use crate::Result;

/// Threads that run tasks. The caller also runs tasks while it waits. Dropping the pool stops the threads.
pub struct ThreadPool {
    scheduler: Arc<Scheduler>,
    has_posted: bool,
    /// The threads that have been started, the caller included.
    started: usize,
    process: u32,
}

impl ThreadPool {
    /// A pool of `threads`, the caller included. No thread starts until there is work for it.
    pub fn new(threads: usize) -> Self {
        let scheduler = Scheduler::new(Limits { items: 0, ..Limits::for_threads(threads) }, Arc::default());
        Self { scheduler: Arc::new(scheduler), has_posted: false, started: 1, process: std::process::id() }
    }

    /// The number of threads, the caller included.
    pub fn threads(&self) -> usize {
        self.scheduler.limits.threads
    }

    /// How many pending tasks are enough to keep the threads busy.
    pub fn backlog(&self) -> usize {
        3 * self.threads()
    }

    /// Queues `work` as a task. The first starts no thread, because the caller may have no other.
    pub fn post<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&Scheduler) -> Result<T> + Send + 'static,
    ) -> TaskHandle<T> {
        match std::mem::replace(&mut self.has_posted, true) {
            true => self.post_for_others(work),
            false => TaskHandle::post(&self.scheduler, work),
        }
    }

    /// Like [`Self::post`], for a caller that has other work to do.
    pub fn post_for_others<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&Scheduler) -> Result<T> + Send + 'static,
    ) -> TaskHandle<T> {
        if self.started < self.threads() {
            self.started += 1;
            let scheduler = Arc::clone(&self.scheduler);
            // If the system refuses a thread, the existing threads do the work.
            let _ = super::spawn_thread(move || {
                while let Some(Turn::Task(task)) = scheduler.next_turn() {
                    task.run(&scheduler);
                }
            });
        }
        TaskHandle::post(&self.scheduler, work)
    }

    /// Waits for the result of `task`.
    pub fn wait<T: Send + 'static>(&self, task: TaskHandle<T>) -> Result<T> {
        task.wait(&self.scheduler)
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        if self.process == std::process::id() {
            self.scheduler.cancel();
        }
    }
}
