//! Downloads remote files with range requests, ahead of the reader.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use crate::memory::Buffer;
use crate::pipeline::{check_thread_cancelled, lock};
use crate::{Error, ErrorKind, Result};

/// Most objects were uploaded in parts of this size, and a request for one whole part is the fastest.
const REQUEST_LEN: u64 = 8 << 20;
/// Ranges that are closer than this share a request.
const MAX_GAP: u64 = 64 << 10;
/// The maximum number of concurrent requests for one scattered or long read.
const MAX_CONCURRENT_REQUESTS: usize = 16;
const CANCELLATION_CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// One version of a file that is reached over a network.
pub trait Remote: Send + Sync {
    /// Starts fetching the bytes at `offsets`. Dropping the result cancels that.
    fn fetch(&self, offsets: Range<u64>, completion: Completion) -> Box<dyn Send + Sync>;

    /// Whether the server can start at any offset. If not, a fetch that goes backwards starts the file again.
    fn has_ranges(&self) -> bool;
}

#[derive(Default)]
struct Outcome {
    result: OnceLock<Result<Buffer>>,
    lock: Mutex<()>,
    is_set: Condvar,
}

impl Outcome {
    /// Waits for the result, or until the reader is dropped, because a server may never answer.
    fn wait(&self) -> Result<&Result<Buffer>> {
        let mut guard = lock(&self.lock);
        loop {
            if let Some(result) = self.result.get() {
                return Ok(result);
            }
            check_thread_cancelled()?;
            let waited = self.is_set.wait_timeout(guard, CANCELLATION_CHECK_INTERVAL);
            guard = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
    }
}

/// Receives the result of one [`Remote::fetch`].
pub struct Completion(Arc<Outcome>);

impl Completion {
    /// On success, `outcome` must hold exactly the requested bytes.
    pub fn complete(self, outcome: Result<Buffer>) {
        let _ = self.0.result.set(outcome);
    }
}

impl Drop for Completion {
    fn drop(&mut self) {
        self.0.result.get_or_init(|| Err(Error::other("the transfer was cancelled")));
        let _guard = lock(&self.0.lock);
        self.0.is_set.notify_all();
    }
}

struct RangeRequest {
    offsets: Range<u64>,
    outcome: Arc<Outcome>,
    _transfer: Box<dyn Send + Sync>,
}

impl RangeRequest {
    fn start(remote: &dyn Remote, offsets: Range<u64>) -> Arc<Self> {
        let outcome = Arc::default();
        Arc::new(Self {
            _transfer: remote.fetch(offsets.clone(), Completion(Arc::clone(&outcome))),
            offsets,
            outcome,
        })
    }

    /// Waits for the response, and appends the first bytes of `wanted`, as many as the response has.
    /// Advances `wanted.start` past them.
    fn append_to(&self, wanted: &mut Range<u64>, buffer: &mut Buffer) -> Result<()> {
        let bytes = self.outcome.wait()?.as_ref().map_err(|error| match &error.kind {
            ErrorKind::Io(cause) => Error::new(ErrorKind::Io(cause.kind().into()), &error.message),
            ErrorKind::Memory => Error::new(ErrorKind::Memory, &error.message),
            _ => Error::other(&error.message),
        })?;
        let (start, end) = (wanted.start, wanted.end.min(self.offsets.end));
        wanted.start = end;
        buffer.extend(&bytes[(start - self.offsets.start) as usize..(end - self.offsets.start) as usize])
    }
}

struct ReadAhead {
    /// Requests for consecutive ranges, which end where `unrequested` starts.
    requests: VecDeque<Arc<RangeRequest>>,
    unrequested: Range<u64>,
}

/// One reader's download of a remote file.
pub(crate) struct Download {
    remote: Arc<dyn Remote>,
    ahead: Mutex<ReadAhead>,
}

impl Download {
    /// `expected` is the range that will be read in order. Other bytes are fetched only when they are read.
    pub fn new(remote: Arc<dyn Remote>, expected: Range<u64>) -> Self {
        Self { remote, ahead: Mutex::new(ReadAhead { requests: VecDeque::new(), unrequested: expected }) }
    }

    /// Changes the expected range to `0..len`, unless the first request already starts at offset 0.
    pub fn expect_from_start(&self, len: u64) {
        let mut ahead = lock(&self.ahead);
        if ahead.requests.front().is_none_or(|first| first.offsets.start > 0) {
            *ahead = ReadAhead { requests: VecDeque::new(), unrequested: 0..len };
        }
    }

    /// Starts requests until they cover `bytes` bytes or the expected range ends. Returns how many bytes
    /// they cover.
    pub fn fetch_ahead(&self, bytes: u64) -> u64 {
        let mut ahead = lock(&self.ahead);
        let start = ahead.requests.front().map_or(ahead.unrequested.start, |first| first.offsets.start);
        self.request_until(&mut ahead, start + bytes);
        ahead.unrequested.start - start
    }

    fn request_until(&self, ahead: &mut ReadAhead, end: u64) {
        while ahead.unrequested.start < end.min(ahead.unrequested.end) {
            let offsets = ahead.unrequested.start
                ..ahead.unrequested.end.min((ahead.unrequested.start + 1).next_multiple_of(REQUEST_LEN));
            ahead.unrequested.start = offsets.end;
            ahead.requests.push_back(RangeRequest::start(&*self.remote, offsets));
        }
    }

    /// Drops the requests that end at or before `offset`. The bytes before it are no longer fetched ahead.
    pub fn discard_before(&self, offset: u64) {
        let mut ahead = lock(&self.ahead);
        ahead.requests.retain(|request| request.offsets.end > offset);
        ahead.unrequested.start = ahead.unrequested.start.max(offset.min(ahead.unrequested.end));
    }

    /// Appends the bytes at `wanted`.
    pub fn append_to(&self, buffer: &mut Buffer, mut wanted: Range<u64>) -> Result<()> {
        let requests: Vec<Arc<RangeRequest>> = {
            let mut ahead = lock(&self.ahead);
            // A range that is far ahead or very long is not fetched ahead: it would be in memory twice.
            if wanted.end < ahead.unrequested.start + 8 * REQUEST_LEN {
                self.request_until(&mut ahead, wanted.end + REQUEST_LEN / 2);
            }
            ahead.requests.iter().filter(|request| request.offsets.start < wanted.end).cloned().collect()
        };
        for request in requests {
            if request.offsets.contains(&wanted.start) {
                request.append_to(&mut wanted, buffer)?;
            }
        }
        self.append_all(buffer, &[wanted])
    }

    /// Appends the bytes at each of `ranges`, which are sorted by their starts.
    pub fn append_all(&self, buffer: &mut Buffer, ranges: &[Range<u64>]) -> Result<()> {
        let mut merged: Vec<Range<u64>> = Vec::new();
        let mut pieces = Vec::new();
        for range in ranges {
            for start in range.clone().step_by(REQUEST_LEN as usize) {
                let end = range.end.min(start + REQUEST_LEN);
                match merged.last_mut() {
                    Some(last)
                        if (last.start..last.end + MAX_GAP).contains(&start)
                            && end - last.start <= REQUEST_LEN =>
                    {
                        last.end = last.end.max(end);
                    }
                    _ => merged.push(start..end),
                }
                pieces.push((merged.len() - 1, start..end));
            }
        }
        let mut unrequested = merged.into_iter().map(|offsets| RangeRequest::start(&*self.remote, offsets));
        let mut in_flight = VecDeque::new();
        for pieces in pieces.chunk_by_mut(|a, b| a.0 == b.0) {
            in_flight.extend(unrequested.by_ref().take(MAX_CONCURRENT_REQUESTS - in_flight.len()));
            let request = in_flight.pop_front().expect("each group of pieces has a request");
            for (_, piece) in pieces {
                request.append_to(piece, buffer)?;
            }
        }
        Ok(())
    }
}
