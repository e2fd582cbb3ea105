//! AVX2 and AVX-512 routines. Holding an [`Avx2`] or [`Avx512`] proves that the processor has them.
#![allow(unsafe_code)]

mod color;
mod crc;
mod idct;
mod scalars;
mod short_varints;
mod stream;
mod varints;

use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};

use super::{BadVarints, Block};

#[inline(always)]
pub(super) fn prefetch(address: *const u8) {
    // SAFETY: SSE is part of x86-64, and a prefetch reads nothing, so any address is safe.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Avx2(());

impl Avx2 {
    pub(super) fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("sse4.2")
            && is_x86_feature_detected!("pclmulqdq")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("lzcnt")
            && is_x86_feature_detected!("popcnt");
        present.then_some(Self(()))
    }

    #[inline]
    pub(super) fn decode_varints(self, packed: &[u8], out: &mut [i64]) -> Result<usize, BadVarints> {
        // SAFETY: `self` exists only if `detect` found every feature that the function enables.
        unsafe { varints::decode_avx2(packed, out) }
    }

    #[inline]
    pub(super) fn run<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,pclmulqdq,popcnt")]
        fn with_features<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: `self` exists only if `detect` found every feature that the function enables.
        unsafe { with_features(work) }
    }

    #[inline]
    pub(super) fn inverse_dct(self, block: &Block, quant_table: &Block, pixels: &mut [u8], stride: usize) {
        // SAFETY: `self` exists only if `detect` found AVX2.
        unsafe { idct::avx2(block, quant_table, pixels, stride) }
    }

    #[inline]
    pub(super) fn copy_past_cache(self, source: &[u8], target: &mut [u8]) {
        // SAFETY: `self` exists only if `detect` found AVX2.
        unsafe { stream::copy(source, target) }
    }

    #[inline]
    pub(super) fn to_rgba(self, rows: [&[u8]; 3], pixels: &mut [[u8; 4]]) {
        // SAFETY: `self` exists only if `detect` found AVX2.
        unsafe { color::avx2(rows, pixels) }
    }

    #[inline]
    pub(super) fn decode_short_varints(self, packed: &[u8], out: &mut [u32]) -> Option<usize> {
        // SAFETY: `self` exists only if `detect` found every feature that the function enables.
        unsafe { varints::decode_short(packed, out) }
    }

    #[inline]
    pub(super) fn count_varints_before(self, packed: &[u8], ends: &[u32], counts: &mut [u32]) -> usize {
        // SAFETY: `self` exists only if `detect` found every feature that the function enables.
        unsafe { varints::count_before(packed, ends, counts) }
    }

    #[inline]
    pub(super) fn decode_scalars<'a, T>(
        self,
        items: &[T],
        bytes_of: impl Fn(&T) -> &'a [u8; 16],
        prefix: [u8; 5],
        out: &mut [i64],
    ) -> u64 {
        // SAFETY: `self` exists only if `detect` found every feature that the function enables.
        unsafe { scalars::decode(items, bytes_of, prefix, out) }
    }

    #[inline]
    pub(super) fn crc32c(self, bytes: &[u8], upcoming: &[u8]) -> u32 {
        // SAFETY: `self` exists only if `detect` found every feature that the function enables.
        unsafe { crc::by_instruction(bytes, upcoming) }
    }

    #[inline]
    pub(super) fn crc32c_of_word(self, word: u64) -> u32 {
        // SAFETY: `self` exists only if `detect` found SSE4.2.
        unsafe { crc::of_word(word) }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Avx512(());

impl Avx512 {
    pub(super) fn detect() -> Option<Self> {
        let present = Avx2::detect().is_some()
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("f16c")
            && is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512cd")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512vbmi")
            && is_x86_feature_detected!("vpclmulqdq")
            && is_x86_feature_detected!("avx512vbmi2");
        present.then_some(Self(()))
    }

    #[inline]
    pub(super) fn decode_varints(self, packed: &[u8], out: &mut [i64]) -> Result<usize, BadVarints> {
        // SAFETY: `self` exists only if `detect` found every feature that the function enables.
        unsafe { varints::decode_avx512(packed, out) }
    }

    #[inline]
    pub(super) fn encode_varints(self, integers: &[i64], room: &mut [u8]) -> usize {
        // SAFETY: `self` exists only if `detect` found every feature that the function enables.
        unsafe { varints::encode_avx512(integers, room) }
    }

    #[inline]
    pub(super) fn crc32c(self, bytes: &[u8], upcoming: &[u8]) -> u32 {
        // SAFETY: `self` exists only if `detect` found every feature that the function enables.
        unsafe { crc::folded(bytes, upcoming) }
    }

    #[inline]
    pub(super) fn avx2(self) -> Avx2 {
        Avx2(())
    }
}
