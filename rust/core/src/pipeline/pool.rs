//! Workers for a caller that does its own planning, as a writer does.

use std::sync::Arc;

use super::scheduler::Turn;
use super::{Limits, Scheduler, TaskHandle};
use crate::Result;

/// Threads that run tasks beside the caller, who works too while it waits. Dropping it lets them go.
pub struct ThreadPool {
    scheduler: Arc<Scheduler>,
    posted: usize,
    process: u32,
}

impl ThreadPool {
    /// A pool of `threads`, the caller included. No thread starts until there is work for it.
    pub fn new(threads: usize) -> Self {
        let scheduler = Scheduler::new(Limits { items: 0, ..Limits::for_threads(threads) });
        Self { scheduler: Arc::new(scheduler), posted: 0, process: std::process::id() }
    }

    /// How many tasks to keep in hand.
    pub fn backlog(&self) -> usize {
        3 * self.scheduler.limits.threads
    }

    /// Offers `work` to the pool.
    pub fn post<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&Scheduler) -> Result<T> + Send + 'static,
    ) -> TaskHandle<T> {
        if (1..self.scheduler.limits.threads).contains(&self.posted) {
            let scheduler = Arc::clone(&self.scheduler);
            // If the system refuses a thread, those we have do the work.
            let _ = super::spawn_worker(move || {
                while let Some(Turn::Task(task)) = scheduler.next_turn() {
                    task.run(&scheduler);
                }
            });
        }
        self.posted += 1;
        TaskHandle::post(&self.scheduler, work)
    }

    /// The result of `task`.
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
