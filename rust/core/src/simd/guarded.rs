//! For tests: memory between two guard pages, which fault when they are accessed.
#![allow(unsafe_code)]

use memmap2::MmapMut;

/// A multiple of every page size.
const PAGE: usize = 64 << 10;

pub struct Guarded(MmapMut);

impl Guarded {
    pub fn new() -> Self {
        let mut map = MmapMut::map_anon(3 * PAGE).unwrap();
        for guard in [0, 2 * PAGE] {
            // SAFETY: the pages belong to this mapping, and `values` never returns them.
            let status = unsafe { libc::mprotect(map.as_mut_ptr().add(guard).cast(), PAGE, libc::PROT_NONE) };
            assert_eq!(status, 0);
        }
        Self(map)
    }

    /// `count` values just before the second guard page if `at_end`, or else just after the first.
    pub fn values<T: bytemuck::Pod>(&mut self, count: usize, at_end: bool) -> &mut [T] {
        let start = if at_end { 2 * PAGE - count * size_of::<T>() } else { PAGE };
        bytemuck::cast_slice_mut(&mut self.0[start..][..count * size_of::<T>()])
    }
}
