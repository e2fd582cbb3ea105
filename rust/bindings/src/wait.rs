//! Works, or waits for other threads, with the GIL released, and still answers Ctrl-C.

use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use rapidrec_core::pipeline::{Limits, Pipeline, Scheduler, WorkItem, lock};
use rapidrec_core::read::{Delivery, Reader};

use crate::errors::OrRaise;
use crate::exit::calling_python;

const SIGNAL_CHECK_INTERVAL: Duration = Duration::from_millis(20);

/// Calls `poll` with the GIL released until it is ready, running signal handlers in between.
pub fn wait_for<T: Send>(
    py: Python<'_>,
    mut poll: impl FnMut(Duration) -> Poll<rapidrec_core::Result<T>> + Send,
) -> PyResult<T> {
    loop {
        if let Poll::Ready(result) = py.detach(|| poll(SIGNAL_CHECK_INTERVAL)) {
            return result.or_raise();
        }
        py.check_signals()?;
        if let Some(warning) = rapidrec_remote::take_warning() {
            calling_python(py, || py.import("rapidrec._util.errors")?.call_method1("warn", (warning,)))?;
        }
    }
}

/// Runs `work` on this thread with the GIL released. A signal handler that raises cancels it.
pub fn run_interruptibly<T: Send>(
    py: Python<'_>,
    work: impl FnOnce(&Scheduler) -> rapidrec_core::Result<T> + Send,
) -> PyResult<T> {
    let state = Arc::new(Mutex::new((Instant::now(), None::<PyErr>)));
    let scheduler = Scheduler::interruptible({
        let state = Arc::clone(&state);
        move || {
            let (checked, raised) = &mut *lock(&state);
            if raised.is_none() && checked.elapsed() > SIGNAL_CHECK_INTERVAL {
                *raised = Python::try_attach(|py| py.check_signals().err()).flatten();
                *checked = Instant::now();
            }
            raised.is_some()
        }
    });
    let outcome = py.detach(|| work(&scheduler));
    lock(&state).1.take().map_or_else(|| outcome.or_raise(), Err)
}

/// Runs `work` on another thread, because it may wait for a server and this one must answer Ctrl-C.
pub fn run_on_thread<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce(&Scheduler) -> rapidrec_core::Result<T> + Send + 'static,
) -> PyResult<T> {
    let item = WorkItem { bytes: 0, work: Box::new(work) };
    let pipeline = Pipeline::start(Some(item), Limits::for_threads(1), Arc::default()).or_raise()?;
    wait_for(py, |timeout| pipeline.poll(timeout).map(|result| result.expect("there is one item")?))
}

/// Feeds everything that `reader` yields to `consume`, with the GIL released.
pub fn drain<T: Send + 'static>(
    py: Python<'_>,
    reader: &mut Reader<T>,
    mut consume: impl FnMut(Delivery<T>) -> rapidrec_core::Result<()> + Send,
) -> PyResult<()> {
    wait_for(py, |timeout| {
        let start = Instant::now();
        while start.elapsed() < timeout {
            match std::task::ready!(reader.poll(timeout))? {
                Some(delivery) => consume(delivery)?,
                None => return Poll::Ready(Ok(())),
            }
        }
        Poll::Pending
    })
}
