//! Sharing the values of one column among threads, since an image costs as much as a whole batch of numbers.

use std::sync::Mutex;

use crate::pipeline::lock;

/// Calls `work` with each item, on up to `threads` threads that each have a state of their own.
/// It stops at the first failure, and reports the earliest.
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
    let worker = || {
        let mut state = S::default();
        while let Some((place, item)) = next() {
            if let Err(error) = work(&mut state, item) {
                let failure = &mut lock(&queue).1;
                if failure.as_ref().is_none_or(|(earliest, _)| place < *earliest) {
                    *failure = Some((place, error));
                }
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..threads {
            // If the system refuses a thread, those we have do the work.
            let _ = std::thread::Builder::new().name("rapidrec".into()).spawn_scoped(scope, worker);
        }
        worker();
    });
    lock(&queue).1.take().map_or(Ok(()), |(_, error)| Err(error))
}
