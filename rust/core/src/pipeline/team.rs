//! Workers for a caller that does its own planning, as a writer does.

use std::sync::Arc;

use super::crew::Turn;
use super::{Crew, Limits, Task};
use crate::Result;

/// Threads that run tasks beside the caller, who works too while it waits. Dropping it lets them go.
pub struct Team {
    crew: Arc<Crew>,
    posted: usize,
    process: u32,
}

impl Team {
    /// A team of `threads`, the caller included. No thread starts until there is work for it.
    pub fn new(threads: usize) -> Self {
        let crew = Crew::new(Limits { jobs: 0, ..Limits::for_threads(threads) });
        Self { crew: Arc::new(crew), posted: 0, process: std::process::id() }
    }

    /// How many tasks to keep in hand.
    pub fn backlog(&self) -> usize {
        3 * self.crew.limits.threads
    }

    /// Offers `work` to the team.
    pub fn post<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&Crew) -> Result<T> + Send + 'static,
    ) -> Task<T> {
        if (1..self.crew.limits.threads).contains(&self.posted) {
            let crew = Arc::clone(&self.crew);
            // If the system refuses a thread, those we have do the work.
            let _ = super::spawn_worker(move || {
                while let Some(Turn::Task(task)) = crew.next_turn() {
                    task.run(&crew);
                }
            });
        }
        self.posted += 1;
        Task::post(&self.crew, work)
    }

    /// The result of `task`.
    pub fn wait<T: Send + 'static>(&self, task: Task<T>) -> Result<T> {
        task.wait(&self.crew)
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        if self.process == std::process::id() {
            self.crew.cancel();
        }
    }
}
