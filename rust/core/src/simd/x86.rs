//! AVX2 and AVX-512 routines. Holding an [`Avx2`] or [`Avx512`] proves that the processor has them.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use bytemuck::cast;

use super::{BadVarints, HIGH_BITS, plain};

#[inline(always)]
pub(super) fn prefetch(byte: &u8) {
    // SAFETY: SSE is part of x86-64, and a prefetch reads nothing.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(byte).cast()) }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Avx2(());

impl Avx2 {
    pub(super) fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("lzcnt")
            && is_x86_feature_detected!("popcnt");
        present.then_some(Self(()))
    }

    #[inline]
    pub(super) fn decode_varints(self, packed: &[u8], out: &mut [i64]) -> Result<usize, BadVarints> {
        // SAFETY: `self` exists only if `detect` found every feature that the function enables.
        unsafe { decode_varints_avx2(packed, out) }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Avx512(());

impl Avx512 {
    pub(super) fn detect() -> Option<Self> {
        let present = Avx2::detect().is_some()
            && is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512vbmi")
            && is_x86_feature_detected!("avx512vbmi2");
        present.then_some(Self(()))
    }

    #[inline]
    pub(super) fn decode_varints(self, packed: &[u8], out: &mut [i64]) -> Result<usize, BadVarints> {
        // SAFETY: `self` exists only if `detect` found every feature that the function enables.
        unsafe { decode_varints_avx512(packed, out) }
    }
}

/// The positions at which eight set bits in a row begin.
#[inline(always)]
fn runs_of_eight(bits: u64) -> u64 {
    let twos = bits & bits >> 1;
    let fours = twos & twos >> 2;
    fours & fours >> 4
}

/// Finds the ends of 64 bytes of varints at once, so that no value waits for the one before.
#[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
fn decode_varints_avx2(mut packed: &[u8], out: &mut [i64]) -> Result<usize, BadVarints> {
    let mut count = 0;
    let mut padded = [0; 72];
    while !packed.is_empty() {
        // Eight spare bytes let a word be loaded from any of the 64 positions.
        let block = packed.first_chunk().unwrap_or_else(|| {
            padded[..packed.len()].copy_from_slice(packed);
            &padded
        });
        let half = |at: usize| {
            u64::from(_mm256_movemask_epi8(bytemuck::pod_read_unaligned(&block[at..at + 32])) as u32)
        };
        let valid = _bzhi_u64(!0, packed.len().min(64) as u32);
        let continued = (half(0) | half(32) << 32) & valid;
        let mut ends = !continued & valid;
        if ends == 0 {
            return Err(BadVarints);
        }
        let used = 64 - ends.leading_zeros() as usize;
        let values = out.get_mut(count..count + ends.count_ones() as usize).ok_or(BadVarints)?;
        if continued == 0 {
            values.iter_mut().zip(block).for_each(|(value, byte)| *value = i64::from(*byte));
        } else if runs_of_eight(continued) == 0 {
            let mut start = 0;
            for value in values.iter_mut() {
                let next = ends.trailing_zeros() + 1;
                let word = bytemuck::pod_read_unaligned(&block[start as usize % 64..][..8]);
                *value = _pext_u64(_bzhi_u64(word, 8 * (next - start)), !HIGH_BITS) as i64;
                (start, ends) = (next, _blsr_u64(ends));
            }
        } else {
            plain::decode_varints(&packed[..used], values)?;
        }
        count += values.len();
        packed = &packed[used..];
    }
    Ok(count)
}

/// Moves each varint of a 64-byte block into a 64-bit lane of its own, then joins its septets there.
#[target_feature(enable = "avx512f,avx512bw,avx512vbmi,avx512vbmi2,bmi1,bmi2,lzcnt,popcnt")]
fn decode_varints_avx512(mut packed: &[u8], out: &mut [i64]) -> Result<usize, BadVarints> {
    let positions: __m512i = cast::<[u8; 64], _>(std::array::from_fn(|byte| byte as u8));
    let lane_of_byte: __m512i = cast::<[u8; 64], _>(std::array::from_fn(|byte| byte as u8 / 8));
    let place_in_lane = _mm512_set1_epi64(0x0706_0504_0302_0100);
    let high_bits = _mm512_set1_epi64(HIGH_BITS as i64);
    let eight = _mm512_set1_epi8(8);

    let mut count = 0;
    while !packed.is_empty() {
        let valid = _bzhi_u64(!0, packed.len().min(64) as u32);
        // SAFETY: the mask selects only bytes within `packed`, and the others are not accessed.
        let block = unsafe { _mm512_maskz_loadu_epi8(valid, packed.as_ptr().cast()) };
        let continued = _mm512_movepi8_mask(block);
        let ends = !continued & valid;
        let long = runs_of_eight(continued);
        if ends == 0 || long & long >> 2 != 0 {
            return Err(BadVarints);
        }
        let values = out.get_mut(count..count + ends.count_ones() as usize).ok_or(BadVarints)?;
        count += values.len();
        packed = &packed[64 - ends.leading_zeros() as usize..];

        let mut ordinals = lane_of_byte;
        if continued == 0 {
            for group in values.chunks_mut(8) {
                store(group, _mm512_maskz_permutexvar_epi8(0x0101_0101_0101_0101, ordinals, block));
                ordinals = _mm512_add_epi8(ordinals, eight);
            }
            continue;
        }
        let starts = _mm512_maskz_compress_epi8(ends << 1 | 1, positions);
        for group in values.chunks_mut(8) {
            let sources = _mm512_add_epi8(_mm512_permutexvar_epi8(ordinals, starts), place_in_lane);
            let words = _mm512_permutexvar_epi8(sources, block);
            let stops = _mm512_andnot_si512(words, high_bits);
            let own_bytes = _mm512_xor_si512(stops, _mm512_sub_epi64(stops, _mm512_set1_epi64(1)));
            let mut joined = join_septets(_mm512_and_si512(_mm512_andnot_si512(high_bits, words), own_bytes));
            if long != 0 {
                let top = top_byte(_mm512_permutexvar_epi8(_mm512_add_epi8(sources, eight), block));
                joined = _mm512_mask_or_epi64(joined, _mm512_testn_epi64_mask(stops, stops), joined, top);
            }
            store(group, joined);
            ordinals = _mm512_add_epi8(ordinals, eight);
        }
    }
    Ok(count)
}

#[inline]
#[target_feature(enable = "avx512f,avx512bw")]
fn join_septets(septets: __m512i) -> __m512i {
    let pairs = _mm512_maddubs_epi16(_mm512_set1_epi16(0x8001_u16 as i16), septets);
    let quads = _mm512_madd_epi16(pairs, _mm512_set1_epi32(0x4000_0001));
    let upper = _mm512_slli_epi64::<28>(_mm512_srli_epi64::<32>(quads));
    _mm512_or_si512(_mm512_maskz_mov_epi32(0x5555, quads), upper)
}

/// Bits 56 to 63 of varints, from lanes that begin with their ninth and tenth bytes.
#[inline]
#[target_feature(enable = "avx512f")]
fn top_byte(rest: __m512i) -> __m512i {
    // The ninth byte's continuation bit lands on bit 63, and stays only if the tenth byte is odd.
    let keep = _mm512_or_si512(_mm512_srli_epi64::<1>(rest), _mm512_set1_epi64(0x7f));
    _mm512_slli_epi64::<56>(_mm512_and_si512(rest, keep))
}

#[inline]
#[target_feature(enable = "avx512f,bmi2")]
fn store(group: &mut [i64], lanes: __m512i) {
    let mask = _bzhi_u32(0xff, group.len().min(8) as u32) as u8;
    // SAFETY: the mask selects only lanes within `group`, and the others are not accessed.
    unsafe { _mm512_mask_storeu_epi64(group.as_mut_ptr(), mask, lanes) }
}
