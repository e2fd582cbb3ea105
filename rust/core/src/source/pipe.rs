//! A source that can be read only once, and whose length is not known. Another thread feeds it.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::memory::Buffer;
use crate::pipeline::{check_thread_cancelled, lock};
use crate::{Error, Result};

/// The feeder stays this far ahead of the reader.
const BYTES_AHEAD: u64 = 2 << 20;
const CANCEL_CHECK_INTERVAL: Duration = Duration::from_millis(20);

/// Until [`Pipe::start_last_pass`], it keeps all its bytes, so that a sample can be read again.
#[derive(Default)]
pub struct Pipe {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    bytes: VecDeque<u8>,
    /// The offset of `bytes`.
    start: u64,
    wanted_end: u64,
    is_last_pass: bool,
    has_ended: bool,
    /// Why it ended early.
    failure: Option<String>,
}

impl State {
    fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

impl Pipe {
    /// Waits until more bytes are wanted. Returns false if none will be.
    pub fn wait_for_room(&self) -> bool {
        let is_full = |state: &mut State| !state.has_ended && state.end() >= state.wanted_end;
        !self.changed.wait_while(lock(&self.state), is_full).unwrap_or_else(PoisonError::into_inner).has_ended
    }

    /// Adds the next bytes.
    pub fn push(&self, bytes: &[u8]) {
        lock(&self.state).bytes.extend(bytes);
        self.changed.notify_all();
    }

    /// Ends the bytes. With a `failure`, reading past them is an error. Only the first call counts.
    pub fn end(&self, failure: Option<String>) {
        let mut state = lock(&self.state);
        if !state.has_ended {
            (state.has_ended, state.failure) = (true, failure);
        }
        self.changed.notify_all();
    }

    /// From now on, the bytes before each read are dropped.
    pub fn start_last_pass(&self) {
        lock(&self.state).is_last_pass = true;
    }

    /// Appends the bytes at `offset`: at most `max_len`, and at least `min_len` unless the pipe ends sooner.
    pub(super) fn append_to(
        &self,
        buffer: &mut Buffer,
        offset: u64,
        min_len: usize,
        max_len: usize,
    ) -> Result<()> {
        let (mut state, needed_end) = (lock(&self.state), offset + min_len as u64);
        state.wanted_end = state.wanted_end.max(needed_end + BYTES_AHEAD);
        self.changed.notify_all();
        while state.end() < needed_end && !state.has_ended {
            check_thread_cancelled()?;
            state = self
                .changed
                .wait_timeout(state, CANCEL_CHECK_INTERVAL)
                .unwrap_or_else(PoisonError::into_inner)
                .0;
        }
        if let Some(failure) = state.failure.as_ref().filter(|_| state.end() < needed_end) {
            return Err(Error::other(failure));
        }
        let Some(before) = offset.checked_sub(state.start) else {
            return Err(Error::usage("a pipe can be read only once"));
        };
        let before = state.bytes.len().min(before as usize);
        let mut unread = before..state.bytes.len().min(before + max_len);
        for part in <[_; 2]>::from(state.bytes.as_slices()) {
            buffer.extend(&part[unread.start.min(part.len())..unread.end.min(part.len())])?;
            unread = unread.start.saturating_sub(part.len())..unread.end.saturating_sub(part.len());
        }
        if state.is_last_pass {
            state.bytes.drain(..before);
            state.start += before as u64;
        }
        Ok(())
    }
}
