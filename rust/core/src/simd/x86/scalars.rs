//! Decodes varints that are each alone in a field, four at a time.

use std::arch::x86_64::*;

use bytemuck::{cast, pod_read_unaligned};

use super::varints::join_four;
use crate::simd::HIGH_BITS;

/// See [`crate::simd::Simd::decode_scalars`].
#[target_feature(enable = "avx2,bmi1,bmi2")]
pub(super) fn decode<'a, T>(
    items: &[T],
    bytes_of: impl Fn(&T) -> &'a [u8; 16],
    prefix: [u8; 5],
    out: &mut [i64],
) -> u64 {
    let mut when_empty = [0; 8];
    when_empty[3..].copy_from_slice(&prefix);
    let (when_empty, high_bits) =
        (_mm256_set1_epi64x(cast(when_empty)), _mm256_set1_epi64x(HIGH_BITS as i64));
    let to_lengths: __m256i = cast([[-1_i8, -1, -1, 7, -1, 7, -1, 7, -1, -1, -1, 15, -1, 15, -1, 15]; 2]);
    let [shortest, longest] = [1_u8, 8].map(|len| cast::<_, __m256i>([[0, 0, 0, len, 0, len, 0, len]; 4]));
    let mut decoded = 0;
    for (four, targets) in items.as_chunks::<4>().0.iter().zip(out.as_chunks_mut::<4>().0).rev() {
        let load = |lane: usize| pod_read_unaligned::<__m128i>(bytes_of(&four[lane]));
        let (even, odd) = (_mm256_set_m128i(load(2), load(0)), _mm256_set_m128i(load(3), load(1)));
        let (prefixes, words) = (_mm256_unpacklo_epi64(even, odd), _mm256_unpackhi_epi64(even, odd));
        // A length that is not from 1 to 8 is changed here, so that it does not match.
        let lengths =
            _mm256_min_epu8(_mm256_max_epu8(_mm256_shuffle_epi8(prefixes, to_lengths), shortest), longest);
        let wrong_prefix =
            _mm256_srli_epi64::<24>(_mm256_xor_si256(prefixes, _mm256_add_epi8(lengths, when_empty)));

        let stops = _mm256_andnot_si256(words, high_bits);
        let below_stop = _mm256_add_epi64(stops, _mm256_set1_epi64x(-1));
        // The first stop must be the high bit of the last byte, so this moves it to bit 63.
        let shift = _mm256_sub_epi64(_mm256_set1_epi64x(64), _mm256_srli_epi64::<53>(lengths));
        let found = _mm256_or_si256(_mm256_sllv_epi64(stops, shift), wrong_prefix);
        let is_right = _mm256_cmpeq_epi64(found, _mm256_set1_epi64x(i64::MIN));

        *targets = cast(join_four(_mm256_and_si256(_mm256_andnot_si256(high_bits, words), below_stop)));
        decoded = decoded << 4 | _mm256_movemask_pd(_mm256_castsi256_pd(is_right)) as u64;
    }
    _bzhi_u64(!decoded, items.len() as u32)
}
