//! Waiting for workers without the GIL, and without going deaf to Ctrl-C.

use std::task::Poll;
use std::time::Duration;

use pyo3::prelude::*;

use crate::errors::OrRaise;

const PATIENCE: Duration = Duration::from_millis(20);

/// Calls `poll` with the GIL released until it is ready, running signal handlers in between.
pub fn wait_for<T: Send>(
    py: Python<'_>,
    mut poll: impl FnMut(Duration) -> Poll<rapidrec_core::Result<T>> + Send,
) -> PyResult<T> {
    loop {
        if let Poll::Ready(result) = py.detach(|| poll(PATIENCE)) {
            return result.or_raise();
        }
        py.check_signals()?;
    }
}

/// Feeds everything that `reader` yields to `consume`, with the GIL released.
pub fn drain<T: Send + 'static>(
    py: Python<'_>,
    reader: &mut rapidrec_core::read::Reader<T>,
    mut consume: impl FnMut(T) -> rapidrec_core::Result<()> + Send,
) -> PyResult<()> {
    wait_for(py, |patience| {
        let start = std::time::Instant::now();
        while start.elapsed() < patience {
            match std::task::ready!(reader.poll(patience))? {
                Some(delivery) => consume(delivery.output)?,
                None => return Poll::Ready(Ok(())),
            }
        }
        Poll::Pending
    })
}
