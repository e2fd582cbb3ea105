//! Tasks: work that any idle thread can run, and whose result is collected later.

use std::sync::{Arc, Condvar, Mutex, PoisonError};

use super::{Scheduler, catch_panic, lock};
use crate::Result;

type Work<T> = Box<dyn FnOnce(&Scheduler) -> Result<T> + Send>;

/// A task of any type, as the scheduler holds it.
pub(super) trait Task: Send + Sync {
    fn run(&self, scheduler: &Scheduler);
    fn is_started_or_cancelled(&self) -> bool;
}

struct TaskCell<T> {
    work: Mutex<Option<Work<T>>>,
    result: Mutex<Option<Result<T>>>,
    finished: Condvar,
}

impl<T: Send> Task for TaskCell<T> {
    fn run(&self, scheduler: &Scheduler) {
        let Some(work) = lock(&self.work).take() else { return };
        let result = scheduler.check_cancelled().and_then(|()| catch_panic(|| work(scheduler))?);
        *lock(&self.result) = Some(result);
        self.finished.notify_one();
    }

    fn is_started_or_cancelled(&self) -> bool {
        lock(&self.work).is_none()
    }
}

/// A handle to the result of a task. Dropping it cancels the task if it has not started.
pub struct TaskHandle<T>(Arc<TaskCell<T>>);

impl<T: Send + 'static> TaskHandle<T> {
    /// Queues `work` as a task.
    pub fn post(scheduler: &Scheduler, work: impl FnOnce(&Scheduler) -> Result<T> + Send + 'static) -> Self {
        let work: Work<T> = Box::new(work);
        let cell = Arc::new(TaskCell {
            work: Mutex::new(Some(work)),
            result: Mutex::new(None),
            finished: Condvar::new(),
        });
        scheduler.post(cell.clone());
        Self(cell)
    }

    /// Whether [`Self::wait`] would return at once.
    pub fn is_done(&self) -> bool {
        lock(&self.0.result).is_some()
    }

    /// Waits for the result. The calling thread runs the task if it has not started. If another thread is
    /// running it, the calling thread runs other queued tasks in the meantime.
    pub fn wait(self, scheduler: &Scheduler) -> Result<T> {
        while !self.is_done()
            && let Some(task) = scheduler.claim(&*self.0)
        {
            task.run(scheduler);
        }
        self.result()
    }

    /// Cancels the task, or waits for it if it has started.
    pub fn cancel(self) {
        let has_started = lock(&self.0.work).take().is_none();
        if has_started {
            drop(self.result());
        }
    }

    fn result(self) -> Result<T> {
        let mut result = lock(&self.0.result);
        loop {
            match result.take() {
                Some(result) => return result,
                None => result = self.0.finished.wait(result).unwrap_or_else(PoisonError::into_inner),
            }
        }
    }
}

impl<T> Drop for TaskHandle<T> {
    fn drop(&mut self) {
        lock(&self.0.work).take();
    }
}
