//! Stores that do not first load their memory into the cache.

use std::arch::x86_64::*;

use bytemuck::{pod_align_to_mut, pod_read_unaligned};

/// `source` and `target` have the same length.
#[target_feature(enable = "avx2")]
#[inline]
pub(super) fn copy(source: &[u8], target: &mut [u8]) {
    let (head, vectors, tail) = pod_align_to_mut::<u8, __m256i>(target);
    let (first, rest) = source.split_at(head.len());
    let (middle, last) = rest.split_at(size_of_val(vectors));
    head.copy_from_slice(first);
    tail.copy_from_slice(last);
    for (vector, bytes) in vectors.iter_mut().zip(middle.as_chunks::<32>().0) {
        // SAFETY: `vector` is a reference, so it is valid and aligned. Nothing accesses it before the fence.
        unsafe { _mm256_stream_si256(vector, pod_read_unaligned(bytes)) };
    }
    _mm_sfence();
}
