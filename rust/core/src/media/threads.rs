//! Divides the values of one column among threads, because one image costs as much as a batch of numbers.

use std::sync::Mutex;

use crate::pipeline::lock;

/// Calls `work` with each item, on up to `threads` threads. Each thread has its own state `S`.
/// No item starts after a failure. If several items fail, the error of the earliest item is returned.
pub(super) fn try_each<T, S: Default, E: Send>(
    items: impl Iterator<Item = T> + Send,
    threads: usize,
    work: impl Fn(&mut S, T) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let queue = Mutex::new((items.enumerate(), None::<(usize, E)>));
    let next = || match &mut *lock(&queue) {
        (items, None) => items.next(),
        _ => None,
    };
    let run = || {
        let mut state = S::default();
        while let Some((index, item)) = next() {
            if let Err(error) = work(&mut state, item) {
                let failure = &mut lock(&queue).1;
                if failure.as_ref().is_none_or(|(earliest, _)| index < *earliest) {
                    *failure = Some((index, error));
                }
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..threads {
            // If a thread cannot be started, the other threads do its work.
            let _ = std::thread::Builder::new().name("rapidrec".into()).spawn_scoped(scope, run);
        }
        run();
    });
    lock(&queue).1.take().map_or(Ok(()), |(_, error)| Err(error))
}
