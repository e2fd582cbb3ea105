//! JPEG's conversion of luma and chroma to colours, with libjpeg's rounding.

/// What each chroma adds to each colour. They have 16 fraction bits.
pub(super) const RED_BY_RED: i32 = 91_881;
pub(super) const GREEN_BY_BLUE: i32 = -22_554;
pub(super) const GREEN_BY_RED: i32 = -46_802;
pub(super) const BLUE_BY_BLUE: i32 = 116_130;

/// One opaque pixel.
#[inline(always)]
pub(crate) fn rgba(luma: u8, blue: u8, red: u8) -> [u8; 4] {
    let (blue, red) = (i32::from(blue) - 128, i32::from(red) - 128);
    let channel = |offset: i32| (i32::from(luma) + ((offset + 0x8000) >> 16)).clamp(0, 255) as u32;
    (channel(RED_BY_RED * red)
        | channel(GREEN_BY_BLUE * blue + GREEN_BY_RED * red) << 8
        | channel(BLUE_BY_BLUE * blue) << 16
        | 0xff << 24)
        .to_le_bytes()
}

#[inline(always)]
pub(super) fn plain([luma, blue, red]: [&[u8]; 3], pixels: &mut [[u8; 4]]) {
    for (((pixel, luma), blue), red) in pixels.iter_mut().zip(luma).zip(blue).zip(red) {
        *pixel = rgba(*luma, *blue, *red);
    }
}

#[cfg(test)]
mod tests {
    use crate::simd::Simd;

    #[test]
    fn every_instruction_set_gives_the_same_colours() {
        // A few more than all the pairs of chroma, so that the row does not end with a whole vector.
        let [blue, red]: [Vec<u8>; 2] =
            [0, 8].map(|shift| (0..65_541).map(|pair| (pair >> shift) as u8).collect());
        for (simd, first) in
            Simd::available().into_iter().flat_map(|simd| [0, 99, 200].map(|first| (simd, first)))
        {
            let luma: Vec<u8> =
                (first..).take(blue.len()).map(|place: usize| (place * 7 / 3) as u8).collect();
            let (mut found, mut expected) = (vec![[0; 4]; luma.len()], vec![[0; 4]; luma.len()]);
            simd.to_rgba([&luma, &blue, &red], &mut found);
            super::plain([&luma, &blue, &red], &mut expected);
            assert!(found == expected, "{}", simd.name());
        }
    }
}
