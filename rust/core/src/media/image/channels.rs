//! Converts pixels between grey, RGB and RGBA, as Pillow does.

use super::{Pixel, Sample};

/// Converts 8-bit pixels of `from` channels. An index keeps its value, and a colour fills the range of its type.
pub(super) fn from_bytes(source: &[u8], from: usize, target: &mut [u8], to: Pixel) {
    if to.sample == Sample::Byte {
        return convert(source, from, target, to.channels, u32::from);
    }
    let (target, scale): (&mut [u16], _) =
        (bytemuck::cast_slice_mut(target), if to.is_index { 1 } else { 257 });
    convert(source, from, target, to.channels, |byte| u32::from(byte) * scale);
}

/// Converts pixels of `from` channels to pixels of `to`. With 2 or 4 channels, the last one is alpha.
/// An unwanted alpha is dropped without blending, and an added alpha is opaque.
pub(super) fn convert<S: Copy, T: TryFrom<u32> + Default + Copy + std::ops::Not<Output = T>>(
    source: &[S],
    from: usize,
    target: &mut [T],
    to: usize,
    sample: impl Fn(S) -> u32,
) {
    let narrow = |value: u32| T::try_from(value).unwrap_or_default();
    for (stored, pixel) in source.chunks_exact(from).zip(target.chunks_exact_mut(to)) {
        let [red, green, blue] = [0, 1, 2].map(|channel| sample(stored[if from < 3 { 0 } else { channel }]));
        if to < 3 {
            pixel[0] = narrow((red * 19595 + green * 38470 + blue * 7471 + 0x8000) >> 16);
        } else {
            pixel[..3].copy_from_slice(&[red, green, blue].map(narrow));
        }
        if to.is_multiple_of(2) {
            pixel[to - 1] =
                if from.is_multiple_of(2) { narrow(sample(stored[from - 1])) } else { !T::default() };
        }
    }
}

#[inline(always)]
pub(super) fn drop_alpha(source: &[[u8; 4]], target: &mut [u8]) {
    for (pixel, [red, green, blue, _]) in target.as_chunks_mut().0.iter_mut().zip(source) {
        *pixel = [*red, *green, *blue];
    }
}

/// Turns the inverted CMYK that JPEG files hold into opaque RGBA.
pub(super) fn cmyk_to_rgba(pixels: &mut [u8]) {
    for pixel in pixels.as_chunks_mut::<4>().0 {
        let [red, green, blue] =
            [0, 1, 2].map(|channel| ((u32::from(pixel[channel]) * u32::from(pixel[3]) + 127) / 255) as u8);
        *pixel = [red, green, blue, u8::MAX];
    }
}
