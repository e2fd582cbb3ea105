//! The inverse DCT on whole rows of a block.

use std::arch::x86_64::*;

use bytemuck::cast;

use crate::simd::idct::{Block, FIRST_SHIFT, SECOND_BIAS, SECOND_SHIFT, transform};

#[target_feature(enable = "avx2")]
#[inline]
pub(super) fn avx2(block: &Block, quant_table: &Block, pixels: &mut [u8], stride: usize) {
    let pass = |values: [__m256i; 8], bias: i32| {
        transform!(
            values,
            _mm256_set1_epi32(bias),
            |a, b| _mm256_add_epi32(a, b),
            |a, b| _mm256_sub_epi32(a, b),
            |a, factor| _mm256_mullo_epi32(a, _mm256_set1_epi32(factor))
        )
    };
    let (block, quant_table): ([__m128i; 8], [__m128i; 8]) = (cast(*block), cast(*quant_table));
    let mut rows = [_mm256_setzero_si256(); 8];
    for y in 0..8 {
        rows[y] = _mm256_cvtepi16_epi32(_mm_mullo_epi16(block[y], quant_table[y]));
    }
    rows = pass(rows, 1 << (FIRST_SHIFT - 1));
    for row in &mut rows {
        *row = _mm256_srai_epi32::<FIRST_SHIFT>(*row);
    }
    let mut columns = pass(transposed(rows), SECOND_BIAS);
    for column in &mut columns {
        *column = _mm256_srai_epi32::<SECOND_SHIFT>(*column);
    }
    // Packing four columns leaves a 4 by 4 square of bytes in each half, which one shuffle transposes.
    let order =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15));
    let squares = |first: usize| {
        let pair = |x: usize| _mm256_packs_epi32(columns[x], columns[x + 1]);
        _mm256_shuffle_epi8(_mm256_packus_epi16(pair(first), pair(first + 2)), order)
    };
    let (left, right) = (squares(0), squares(4));
    let lines: [[u8; 8]; 8] = cast([_mm256_unpacklo_epi32(left, right), _mm256_unpackhi_epi32(left, right)]);
    for (line, y) in lines.iter().zip([0, 1, 4, 5, 2, 3, 6, 7]) {
        pixels[y * stride..][..8].copy_from_slice(line);
    }
}

#[target_feature(enable = "avx2")]
#[inline]
fn transposed(rows: [__m256i; 8]) -> [__m256i; 8] {
    let quarter = |first: usize| {
        let low = |y: usize| _mm256_unpacklo_epi32(rows[y], rows[y + 1]);
        let high = |y: usize| _mm256_unpackhi_epi32(rows[y], rows[y + 1]);
        [
            _mm256_unpacklo_epi64(low(first), low(first + 2)),
            _mm256_unpackhi_epi64(low(first), low(first + 2)),
            _mm256_unpacklo_epi64(high(first), high(first + 2)),
            _mm256_unpackhi_epi64(high(first), high(first + 2)),
        ]
    };
    let (top, bottom, mut columns) = (quarter(0), quarter(4), rows);
    for x in 0..4 {
        columns[x] = _mm256_permute2x128_si256::<0x20>(top[x], bottom[x]);
        columns[x + 4] = _mm256_permute2x128_si256::<0x31>(top[x], bottom[x]);
    }
    columns
}
