//! A thread pool for a caller that posts its own tasks, such as a writer.

use std::sync::Arc;

use super::scheduler::Turn;
use super::{Limits, Scheduler, TaskHandle};
use crate::Result;

/// Threads that run tasks. The caller also runs tasks while it waits. Dropping the pool stops the threads.
pub struct ThreadPool {
    scheduler: Arc<Scheduler>,
    posted: usize,
    process: u32,
}

impl ThreadPool {
    /// A pool of `threads`, the caller included. No thread starts until there is work for it.
    pub fn new(threads: usize) -> Self {
        let scheduler = Scheduler::new(Limits { items: 0, ..Limits::for_threads(threads) }, Arc::default());
        Self { scheduler: Arc::new(scheduler), posted: 0, process: std::process::id() }
    }

    /// How many pending tasks are enough to keep the threads busy.
    pub fn backlog(&self) -> usize {
        3 * self.scheduler.limits.threads
    }

    /// Queues `work` as a task.
    pub fn post<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&Scheduler) -> Result<T> + Send + 'static,
    ) -> TaskHandle<T> {
        if (1..self.scheduler.limits.threads).contains(&self.posted) {
            let scheduler = Arc::clone(&self.scheduler);
            // If the system refuses a thread, the existing threads do the work.
            let _ = super::spawn_thread(move || {
                while let Some(Turn::Task(task)) = scheduler.next_turn() {
                    task.run(&scheduler);
                }
            });
        }
        self.posted += 1;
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
