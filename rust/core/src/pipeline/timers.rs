//! Measures where the threads of a pipeline spend their time.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// A kind of work that is timed.
#[derive(Clone, Copy, Debug)]
pub enum Phase {
    /// Mapping, reading or downloading bytes, and finding the frames in them.
    Reading,
    /// Decompressing.
    Inflating,
    /// Running the stage.
    Decoding,
}

thread_local! {
    /// The time that this thread has added to any timer.
    static COUNTED: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// The time spent in each [`Phase`], summed over all threads.
#[derive(Default)]
pub struct Timers([AtomicU64; 3]);

impl Timers {
    /// Runs `work` and adds its time to `phase`. A nested call counts only for its own phase.
    pub fn time<T>(&self, phase: Phase, work: impl FnOnce() -> T) -> T {
        let (start, counted_before) = (Instant::now(), COUNTED.get());
        let result = work();
        let own = start.elapsed().saturating_sub(COUNTED.get() - counted_before);
        COUNTED.set(COUNTED.get() + own);
        self.0[phase as usize].fetch_add(own.as_nanos() as u64, Relaxed);
        result
    }

    /// The time so far.
    pub fn total(&self, phase: Phase) -> Duration {
        Duration::from_nanos(self.0[phase as usize].load(Relaxed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_time_is_counted_once() {
        let (timers, pause, start) = (Timers::default(), Duration::from_millis(5), Instant::now());
        timers.time(Phase::Reading, || timers.time(Phase::Inflating, || std::thread::sleep(pause)));
        assert!(timers.total(Phase::Inflating) >= pause);
        assert!(timers.total(Phase::Reading) + timers.total(Phase::Inflating) <= start.elapsed());
    }
}
