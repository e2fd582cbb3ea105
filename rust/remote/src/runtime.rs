//! The threads that do network I/O.

use std::sync::{Mutex, mpsc};
use std::task::Poll;
use std::time::Duration;

use rapidrec_core::pipeline::{default_threads, lock};
use rapidrec_core::{Error, ErrorKind, Result};
use tokio::runtime::{Builder, Runtime};
use tokio::task::AbortHandle;

/// This process's runtime. Runtimes are never dropped, because a copy made by a fork has no threads to stop.
pub(crate) fn runtime() -> Result<&'static Runtime> {
    static LATEST: Mutex<Option<(u32, &'static Runtime)>> = Mutex::new(None);
    let mut latest = lock(&LATEST);
    if let Some((_, runtime)) = latest.filter(|(process, _)| *process == std::process::id()) {
        return Ok(runtime);
    }
    let mut builder = Builder::new_multi_thread();
    let runtime =
        builder.worker_threads(default_threads().min(16)).thread_name("rapidrec-io").enable_all().build()?;
    Ok(latest.insert((std::process::id(), Box::leak(Box::new(runtime)))).1)
}

/// Cancels a task when it is dropped.
pub(crate) struct CancelOnDrop(AbortHandle, u32);

impl CancelOnDrop {
    pub fn spawn(runtime: &Runtime, work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(runtime.spawn(work).abort_handle(), std::process::id())
    }
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if self.1 == std::process::id() {
            self.0.abort();
        }
    }
}

/// A handle to the result of network I/O. Dropping it cancels the work.
pub struct Pending<T> {
    result: mpsc::Receiver<Result<T>>,
    _cancel: CancelOnDrop,
}

impl<T: Send + 'static> Pending<T> {
    pub(crate) fn spawn(runtime: &Runtime, work: impl Future<Output = Result<T>> + Send + 'static) -> Self {
        let (sender, result) = mpsc::channel();
        Self { result, _cancel: CancelOnDrop::spawn(runtime, async move { drop(sender.send(work.await)) }) }
    }

    /// The result, if it comes within `timeout`.
    pub fn poll(&mut self, timeout: Duration) -> Poll<Result<T>> {
        match self.result.recv_timeout(timeout) {
            Ok(result) => Poll::Ready(result),
            Err(mpsc::RecvTimeoutError::Timeout) => Poll::Pending,
            Err(_) => Poll::Ready(Err(Error::new(
                ErrorKind::Other,
                "internal error in a transfer. Please report it.",
            ))),
        }
    }
}
