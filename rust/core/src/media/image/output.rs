//! The last step of decoding: puts pixels in the wanted layout and scale, while they are still in the cache.

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::geometry::Size;
use super::{Pixel, Sample, channels};
use crate::simd::Simd;

/// This many floats fit in the nearest cache.
const VALUES_AT_ONCE: usize = 4096;

/// The layout and the scale of a decoded image.
#[derive(Clone, Copy, Debug, Default)]
pub struct Output {
    /// Whether the shape is channels, height and width, and not height, width and channels.
    pub channels_first: bool,
    /// With it, the result is `float32`.
    pub normalization: Option<Normalization>,
}

/// For each channel, what is subtracted from a value from 0 to 1, and what the difference is divided by.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Normalization {
    pub mean: [f64; 4],
    pub std: [f64; 4],
}

impl Output {
    /// Whether decoded pixels need no change.
    pub(super) fn is_plain(&self) -> bool {
        !self.channels_first && self.normalization.is_none()
    }

    pub(super) fn shape(&self, Size { height, width }: Size, channels: usize) -> [usize; 3] {
        if self.channels_first { [channels, height, width] } else { [height, width, channels] }
    }

    /// Writes the first `channels` of each of `pixels` to `target`.
    pub(super) fn write(&self, pixels: &[u8], pixel: Pixel, channels: usize, target: &mut [u8]) {
        let layout = Layout { stored: pixel.channels, channels, channels_first: self.channels_first };
        Simd::best().vectorized(
            #[inline(always)]
            || match (self.normalization, pixel.sample) {
                (None, Sample::Byte) if self.is_plain() => channels::drop_alpha(pixels.as_chunks().0, target),
                (None, Sample::Byte) => layout.of_bytes(pixels, target, |_, value| value),
                (None, Sample::Word) => layout.of_any(cast_slice(pixels), target, |_, value: u16| value),
                (Some(each), Sample::Byte) => layout.of_bytes(pixels, target, each.of_values_up_to(u8::MAX)),
                (Some(each), Sample::Word) => {
                    layout.of_any(cast_slice(pixels), target, each.of_values_up_to(u16::MAX))
                }
                (_, Sample::Float) => target.copy_from_slice(pixels),
            },
        );
    }
}

impl Normalization {
    /// Normalises a value of a channel, with one multiplication and one addition.
    #[inline(always)]
    fn of_values_up_to<S: Into<f32>>(self, max: S) -> impl Fn(usize, S) -> f32 {
        let max = f64::from(max.into());
        let scales = self.std.map(|std| (1.0 / (max * std)) as f32);
        let offsets: [f32; 4] =
            std::array::from_fn(|channel| (-self.mean[channel] / self.std[channel]) as f32);
        #[inline(always)]
        move |channel, value| value.into() * scales[channel] + offsets[channel]
    }
}

#[derive(Clone, Copy)]
struct Layout {
    /// The channels of a source pixel.
    stored: usize,
    channels: usize,
    channels_first: bool,
}

impl Layout {
    /// As [`Self::of_any`], with loops that the compiler can vectorise for the pixels of a colour JPEG.
    #[inline(always)]
    fn of_bytes<T: Pod>(self, pixels: &[u8], target: &mut [u8], convert: impl Fn(usize, u8) -> T) {
        if (self.stored, self.channels) != (4, 3) {
            return self.of_any(pixels, target, convert);
        }
        let (pixels, target): (&[u32], &mut [T]) = (cast_slice(pixels), cast_slice_mut(target));
        let channel_of = |pixel: &u32, channel: usize| (u32::from_le(*pixel) >> (8 * channel)) as u8;
        if self.channels_first {
            // A batch is far larger than the cache, and storing to it directly would load it first.
            let mut values = [T::zeroed(); VALUES_AT_ONCE];
            for (channel, plane) in target.chunks_exact_mut(pixels.len()).enumerate().take(3) {
                for (target, pixels) in plane.chunks_mut(VALUES_AT_ONCE).zip(pixels.chunks(VALUES_AT_ONCE)) {
                    for (value, pixel) in values.iter_mut().zip(pixels) {
                        *value = convert(channel, channel_of(pixel, channel));
                    }
                    Simd::best().copy_past_cache(cast_slice(&values[..pixels.len()]), cast_slice_mut(target));
                }
            }
        } else {
            for (values, pixel) in target.as_chunks_mut::<3>().0.iter_mut().zip(pixels) {
                for (channel, value) in values.iter_mut().enumerate() {
                    *value = convert(channel, channel_of(pixel, channel));
                }
            }
        }
    }

    #[inline(always)]
    fn of_any<S: Copy, T: Pod>(self, pixels: &[S], target: &mut [u8], convert: impl Fn(usize, S) -> T) {
        let (target, count): (&mut [T], _) = (cast_slice_mut(target), pixels.len() / self.stored);
        let (channel_step, pixel_step) = if self.channels_first { (count, 1) } else { (1, self.channels) };
        for channel in 0..self.channels {
            let values = target[channel * channel_step..].iter_mut().step_by(pixel_step);
            for (value, pixel) in values.zip(pixels.chunks_exact(self.stored)) {
                *value = convert(channel, pixel[channel]);
            }
        }
    }
}
