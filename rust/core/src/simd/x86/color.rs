//! Converts luma and chroma to colours, 16 pixels at a time.

use std::arch::x86_64::*;

use bytemuck::cast;

use crate::simd::color::{BLUE_BY_BLUE, GREEN_BY_BLUE, GREEN_BY_RED, RED_BY_RED, plain};

/// A factor fits in 16 bits only without its whole part, so that is added separately.
const ONE: i32 = 1 << 16;

#[target_feature(enable = "avx2")]
#[inline]
pub(super) fn avx2([luma, blue, red]: [&[u8]; 3], pixels: &mut [[u8; 4]]) {
    let (groups, last_pixels) = pixels.as_chunks_mut::<16>();
    let done = 16 * groups.len();
    let widened = |bytes: &[u8; 16]| _mm256_cvtepu8_epi16(cast(*bytes));
    let centred = |bytes: &[u8; 16]| _mm256_sub_epi16(widened(bytes), _mm256_set1_epi16(128));
    // The instruction rounds away 15 bits, so an even factor is halved. An odd one is rounded in two steps.
    let times_even =
        |chroma, factor: i32| _mm256_mulhrs_epi16(chroma, _mm256_set1_epi16((factor / 2) as i16));
    let times_odd = |chroma, factor: i32| {
        let doubled = _mm256_mulhi_epi16(_mm256_add_epi16(chroma, chroma), _mm256_set1_epi16(factor as i16));
        _mm256_srai_epi16::<1>(_mm256_add_epi16(doubled, _mm256_set1_epi16(1)))
    };
    let green_of = |pairs| {
        let factors = _mm256_set1_epi32((GREEN_BY_RED + ONE) << 16 | GREEN_BY_BLUE & 0xffff);
        _mm256_srai_epi32::<16>(_mm256_add_epi32(
            _mm256_madd_epi16(pairs, factors),
            _mm256_set1_epi32(ONE / 2),
        ))
    };
    let inputs = luma.as_chunks().0.iter().zip(blue.as_chunks().0).zip(red.as_chunks().0);
    for (group, ((luma, blue), red)) in groups.iter_mut().zip(inputs) {
        let (y, cb, cr) = (widened(luma), centred(blue), centred(red));
        let r = _mm256_add_epi16(_mm256_add_epi16(y, cr), times_odd(cr, RED_BY_RED - ONE));
        let g = _mm256_packs_epi32(
            green_of(_mm256_unpacklo_epi16(cb, cr)),
            green_of(_mm256_unpackhi_epi16(cb, cr)),
        );
        let g = _mm256_add_epi16(_mm256_sub_epi16(y, cr), g);
        let b = _mm256_add_epi16(
            _mm256_add_epi16(y, _mm256_add_epi16(cb, cb)),
            times_even(cb, BLUE_BY_BLUE - 2 * ONE),
        );
        let (rb, ga) = (_mm256_packus_epi16(r, b), _mm256_packus_epi16(g, _mm256_set1_epi16(255)));
        let (rg, ba) = (_mm256_unpacklo_epi8(rb, ga), _mm256_unpackhi_epi8(rb, ga));
        let (low, high) = (_mm256_unpacklo_epi16(rg, ba), _mm256_unpackhi_epi16(rg, ba));
        *group = cast([
            _mm256_permute2x128_si256::<0x20>(low, high),
            _mm256_permute2x128_si256::<0x31>(low, high),
        ]);
    }
    plain([&luma[done..], &blue[done..], &red[done..]], last_pixels);
}
