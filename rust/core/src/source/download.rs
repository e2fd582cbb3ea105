//! Remote files, fetched in parts ahead of their reader.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use crate::memory::Buffer;
use crate::pipeline::lock;
use crate::{Error, ErrorKind, Result};

/// Most objects were uploaded in parts of this size, and stores answer fastest for a whole one.
const PART_LEN: u64 = 8 << 20;
/// Ranges that are closer than this share a request.
const MAX_GAP: u64 = 64 << 10;
/// How many requests one scattered or long read has under way.
const PARTS_AT_ONCE: usize = 16;

/// One version of a file that is reached over a network.
pub trait Remote: Send + Sync {
    /// Starts fetching the bytes at `offsets`. Dropping the result cancels that.
    fn fetch(&self, offsets: Range<u64>, completion: Completion) -> Box<dyn Send + Sync>;
}

/// Where a transfer leaves its outcome.
pub struct Completion(Arc<OnceLock<Result<Buffer>>>);

impl Completion {
    /// `outcome` holds exactly the bytes that were asked for.
    pub fn complete(self, outcome: Result<Buffer>) {
        let _ = self.0.set(outcome);
    }
}

impl Drop for Completion {
    fn drop(&mut self) {
        self.0.get_or_init(|| Err(Error::other("the transfer was cancelled")));
    }
}

struct Part {
    offsets: Range<u64>,
    outcome: Arc<OnceLock<Result<Buffer>>>,
    _transfer: Box<dyn Send + Sync>,
}

impl Part {
    fn start(remote: &dyn Remote, offsets: Range<u64>) -> Arc<Self> {
        let outcome = Arc::default();
        Arc::new(Self {
            _transfer: remote.fetch(offsets.clone(), Completion(Arc::clone(&outcome))),
            offsets,
            outcome,
        })
    }

    /// Waits, then appends as much of the start of `wanted` as it has, and takes that off `wanted`.
    fn give(&self, wanted: &mut Range<u64>, buffer: &mut Buffer) -> Result<()> {
        let bytes = self.outcome.wait().as_ref().map_err(|error| match &error.kind {
            ErrorKind::Io(cause) => Error::new(ErrorKind::Io(cause.kind().into()), &error.message),
            _ => Error::other(&error.message),
        })?;
        let (start, end) = (wanted.start, wanted.end.min(self.offsets.end));
        wanted.start = end;
        buffer.extend(&bytes[(start - self.offsets.start) as usize..(end - self.offsets.start) as usize])
    }
}

struct Ahead {
    /// Consecutive parts, which end where `unasked` starts.
    parts: VecDeque<Arc<Part>>,
    unasked: Range<u64>,
}

/// One reader's way through a remote file.
pub(crate) struct Download {
    remote: Arc<dyn Remote>,
    ahead: Mutex<Ahead>,
}

impl Download {
    /// `expected` is what will be read in order. Anything else is fetched when it is read.
    pub fn new(remote: Arc<dyn Remote>, expected: Range<u64>) -> Self {
        Self { remote, ahead: Mutex::new(Ahead { parts: VecDeque::new(), unasked: expected }) }
    }

    /// Expects all `len` bytes instead, unless it expects some of the first ones already.
    pub fn expect_from_start(&self, len: u64) {
        let mut ahead = lock(&self.ahead);
        if ahead.parts.front().is_none_or(|first| first.offsets.start > 0) {
            *ahead = Ahead { parts: VecDeque::new(), unasked: 0..len };
        }
    }

    /// Asks for parts until it holds `bytes` or there are no more, and returns what it then holds.
    pub fn fetch_ahead(&self, bytes: u64) -> u64 {
        let mut ahead = lock(&self.ahead);
        let start = ahead.parts.front().map_or(ahead.unasked.start, |first| first.offsets.start);
        self.ask_until(&mut ahead, start + bytes);
        ahead.unasked.start - start
    }

    fn ask_until(&self, ahead: &mut Ahead, end: u64) {
        while ahead.unasked.start < end.min(ahead.unasked.end) {
            let offsets = ahead.unasked.start
                ..ahead.unasked.end.min((ahead.unasked.start + 1).next_multiple_of(PART_LEN));
            ahead.unasked.start = offsets.end;
            ahead.parts.push_back(Part::start(&*self.remote, offsets));
        }
    }

    /// Lets go of what lies before `offset`.
    pub fn passed(&self, offset: u64) {
        let mut ahead = lock(&self.ahead);
        ahead.parts.retain(|part| part.offsets.end > offset);
        ahead.unasked.start = ahead.unasked.start.max(offset.min(ahead.unasked.end));
    }

    /// Appends the bytes at `wanted`.
    pub fn append_to(&self, buffer: &mut Buffer, mut wanted: Range<u64>) -> Result<()> {
        let parts: Vec<Arc<Part>> = {
            let mut ahead = lock(&self.ahead);
            // What is far ahead, or very long, would be held twice.
            if wanted.end < ahead.unasked.start + 8 * PART_LEN {
                self.ask_until(&mut ahead, wanted.end + PART_LEN / 2);
            }
            ahead.parts.iter().filter(|part| part.offsets.start < wanted.end).cloned().collect()
        };
        for part in parts {
            if part.offsets.contains(&wanted.start) {
                part.give(&mut wanted, buffer)?;
            }
        }
        self.append_all(buffer, &[wanted])
    }

    /// Appends the bytes at each of `ranges`, which are sorted by their starts.
    pub fn append_all(&self, buffer: &mut Buffer, ranges: &[Range<u64>]) -> Result<()> {
        let mut requests: Vec<Range<u64>> = Vec::new();
        let mut pieces = Vec::new();
        for range in ranges {
            for start in range.clone().step_by(PART_LEN as usize) {
                let end = range.end.min(start + PART_LEN);
                match requests.last_mut() {
                    Some(last)
                        if (last.start..last.end + MAX_GAP).contains(&start)
                            && end - last.start <= PART_LEN =>
                    {
                        last.end = last.end.max(end);
                    }
                    _ => requests.push(start..end),
                }
                pieces.push((requests.len() - 1, start..end));
            }
        }
        let mut unasked = requests.into_iter().map(|offsets| Part::start(&*self.remote, offsets));
        let mut asked = VecDeque::new();
        for pieces in pieces.chunk_by_mut(|a, b| a.0 == b.0) {
            asked.extend(unasked.by_ref().take(PARTS_AT_ONCE - asked.len()));
            let part = asked.pop_front().expect("each group of pieces has a request");
            pieces.iter_mut().try_for_each(|(_, piece)| part.give(piece, buffer))?;
        }
        Ok(())
    }
}
