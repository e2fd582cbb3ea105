//! A read-only view of a file that survives the file shrinking.
#![allow(unsafe_code)]

use std::fs::File;
use std::ops::{Deref, Range};

use memmap2::{Mmap, MmapOptions};

/// How many of the file's last bytes are compared to detect truncation.
const TAIL_LEN: usize = 8;

/// A mapped file. If the file shrinks, the missing pages read as zeros and [`Map::is_intact`] returns false.
pub struct Map {
    // Declared first, so that the range is released before its addresses can be mapped again.
    #[cfg(unix)]
    guard: super::sigbus::Guard,
    bytes: Mmap,
    tail: [u8; TAIL_LEN],
}

impl Map {
    /// Maps the first `len` bytes of `file`, or gives `None` if it has to be read instead.
    pub(crate) fn new(file: &File, len: u64) -> Option<Self> {
        let len = usize::try_from(len).ok().filter(|len| *len >= TAIL_LEN)?;
        // SAFETY: another process can change mapped bytes, which no reader of a shared file can prevent.
        // The guard keeps missing pages readable, and no unsafe code here relies on a byte's value.
        let bytes = unsafe { MmapOptions::new().len(len).map(file) }.ok()?;
        // A file that is not cached is then read in huge pages, which cost almost nothing to map again.
        #[cfg(target_os = "linux")]
        let _ = bytes.advise(memmap2::Advice::HugePage);
        let mut map = Self {
            #[cfg(unix)]
            guard: super::sigbus::Guard::new(&bytes)?,
            bytes,
            tail: [0; TAIL_LEN],
        };
        map.tail = map.read_tail();
        Some(map)
    }

    /// Whether the file still ends as it did when mapped, and no page of it has failed to load.
    ///
    /// Truncation within the last page zeroes the tail. After a larger truncation, reading the tail faults.
    pub fn is_intact(&self) -> bool {
        let same_tail = self.read_tail() == self.tail;
        #[cfg(unix)]
        let same_tail = same_tail && !self.guard.has_faulted();
        same_tail
    }

    fn read_tail(&self) -> [u8; TAIL_LEN] {
        let tail = &self.bytes[self.bytes.len() - TAIL_LEN..];
        // This read validates earlier reads of the mapping, so it must not be reordered before them.
        std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
        // SAFETY: `tail` is `TAIL_LEN` readable bytes, and a byte array needs no alignment.
        unsafe { tail.as_ptr().cast::<[u8; TAIL_LEN]>().read_volatile() }
    }

    /// Touches the pages of `range`, because prefetching does nothing for a page that is not yet mapped.
    ///
    /// Linux maps 64 KiB for each fault. Touching is more than twice as fast as `MADV_POPULATE_READ`.
    pub(crate) fn populate(&self, range: Range<usize>) {
        std::hint::black_box(self.bytes[range].iter().step_by(64 << 10).fold(0, |all, byte| all | byte));
    }
}

impl Deref for Map {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}
