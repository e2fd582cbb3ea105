//! Work that a plan posts for any idle worker, and collects later.

use std::sync::{Arc, Condvar, Mutex, PoisonError};

use super::{Crew, guarded, lock};
use crate::Result;

type Work<T> = Box<dyn FnOnce(&Crew) -> Result<T> + Send>;

/// A task of any type, as the crew holds it.
pub(super) trait Errand: Send + Sync {
    fn run(&self, crew: &Crew);
    fn is_withdrawn(&self) -> bool;
}

struct Cell<T> {
    work: Mutex<Option<Work<T>>>,
    result: Mutex<Option<Result<T>>>,
    finished: Condvar,
}

impl<T: Send> Errand for Cell<T> {
    fn run(&self, crew: &Crew) {
        let Some(work) = lock(&self.work).take() else { return };
        let result = crew.check_wanted().and_then(|()| guarded(|| work(crew))?);
        *lock(&self.result) = Some(result);
        self.finished.notify_one();
    }

    fn is_withdrawn(&self) -> bool {
        lock(&self.work).is_none()
    }
}

/// A result that is on its way. Dropping it withdraws work that has not begun.
pub struct Task<T>(Arc<Cell<T>>);

impl<T: Send + 'static> Task<T> {
    /// Offers `work` to the crew.
    pub fn post(crew: &Crew, work: impl FnOnce(&Crew) -> Result<T> + Send + 'static) -> Self {
        let work: Work<T> = Box::new(work);
        let cell = Arc::new(Cell {
            work: Mutex::new(Some(work)),
            result: Mutex::new(None),
            finished: Condvar::new(),
        });
        crew.post(cell.clone());
        Self(cell)
    }

    /// Whether [`Self::wait`] would return at once.
    pub fn is_done(&self) -> bool {
        lock(&self.0.result).is_some()
    }

    /// The result. The caller does the work if no one has begun it, and other tasks while someone has.
    pub fn wait(self, crew: &Crew) -> Result<T> {
        while !self.is_done()
            && let Some(task) = crew.claim(&*self.0)
        {
            task.run(crew);
        }
        let mut result = lock(&self.0.result);
        loop {
            match result.take() {
                Some(result) => return result,
                None => result = self.0.finished.wait(result).unwrap_or_else(PoisonError::into_inner),
            }
        }
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        lock(&self.0.work).take();
    }
}
