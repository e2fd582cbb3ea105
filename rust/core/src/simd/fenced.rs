//! For tests: memory between two pages that fault when they are touched.
#![allow(unsafe_code)]

use memmap2::MmapMut;

/// A multiple of every page size.
const PAGE: usize = 64 << 10;

pub struct Fenced(MmapMut);

impl Fenced {
    pub fn new() -> Self {
        let mut map = MmapMut::map_anon(3 * PAGE).unwrap();
        for fence in [0, 2 * PAGE] {
            // SAFETY: the pages are this mapping's own, and `values` never lends them.
            let status = unsafe { libc::mprotect(map.as_mut_ptr().add(fence).cast(), PAGE, libc::PROT_NONE) };
            assert_eq!(status, 0);
        }
        Self(map)
    }

    /// `count` values that end at the second fence, or start at the first.
    pub fn values<T: bytemuck::Pod>(&mut self, count: usize, at_end: bool) -> &mut [T] {
        let start = if at_end { 2 * PAGE - count * size_of::<T>() } else { PAGE };
        bytemuck::cast_slice_mut(&mut self.0[start..][..count * size_of::<T>()])
    }
}
