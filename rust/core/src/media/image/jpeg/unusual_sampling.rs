//! Converts the planes of a JPEG with unusual subsampling to pixels, with libjpeg's arithmetic.
//!
//! The library decodes such planes correctly. But it assumes that the first and the fourth component have
//! full resolution, and otherwise fails or gives wrong pixels.

use libjpeg_turbo_rs::{ColorSpace, Decoder};

use super::failed;
use crate::media::image::{channels, undecodable};
use crate::simd::rgba;
use crate::{Error, Result};

/// By how much each component is subsampled, across and down, if that is a whole number.
fn factors(decoder: &Decoder) -> Vec<Option<(usize, usize)>> {
    let components = decoder.header().components.iter();
    let sampling = components.map(|each| (each.horizontal_sampling.into(), each.vertical_sampling.into()));
    let (across, down): (usize, usize) =
        sampling.clone().fold((1, 1), |(across, down), (h, v)| (across.max(h), down.max(v)));
    let whole = |(h, v)| (across.is_multiple_of(h) && down.is_multiple_of(v)).then(|| (across / h, down / v));
    sampling.map(whole).collect()
}

/// Whether the file needs [`decode`].
pub(super) fn applies(decoder: &Decoder) -> bool {
    const FULL: Option<(usize, usize)> = Some((1, 1));
    match factors(decoder)[..] {
        [luma, _, _] => luma != FULL && decoder.jpeg_color_space() == ColorSpace::YCbCr,
        [first, second, third, fourth] => [first, second, third, fourth] != [FULL; 4],
        _ => false,
    }
}

struct Plane<'a> {
    samples: &'a [u8],
    stride: usize,
    width: usize,
    height: usize,
    factors: (usize, usize),
}

impl Plane<'_> {
    /// The sample for the pixel at `x` and `y`. libjpeg interpolates only by factors of two.
    fn at(&self, x: usize, y: usize) -> u8 {
        let sample = |x: usize, y: usize| u32::from(self.samples[y * self.stride + x]);
        let next = |place: usize, len: usize| match place % 2 {
            0 => (place / 2).saturating_sub(1),
            _ => (place / 2 + 1).min(len - 1),
        };
        let down = |x| 3 * sample(x, y / 2) + sample(x, next(y, self.height));
        let value = match self.factors {
            (1, 2) => (down(x) + 1 + y as u32 % 2) >> 2,
            (2, 1) if self.width > 2 => {
                (3 * sample(x / 2, y) + sample(next(x, self.width), y) + 1 + x as u32 % 2) >> 2
            }
            (2, 2) if self.width > 2 => (3 * down(x / 2) + down(next(x, self.width)) + 8 - x as u32 % 2) >> 4,
            (across, down) => sample(x / across, y / down),
        };
        value as u8
    }
}

/// Fills `target` with pixels of 1, 3 or 4 `channels`, at the image's full size.
pub(super) fn decode(decoder: Decoder, channels: usize, target: &mut [u8]) -> Result<()> {
    let fractional = || -> Error { undecodable("JPEG", &"its sampling factors do not divide each other") };
    let factors = factors(&decoder).into_iter().collect::<Option<Vec<_>>>().ok_or_else(fractional)?;
    let space = decoder.jpeg_color_space();
    let raw = decoder.decode_raw().map_err(failed)?;
    let plane = |((samples, stride), factors): ((_, &usize), (usize, usize))| Plane {
        samples,
        stride: *stride,
        width: raw.width.div_ceil(factors.0),
        height: raw.height.div_ceil(factors.1),
        factors,
    };
    let samples = raw.planes.iter().map(Vec::as_slice);
    let planes: Vec<Plane> = samples.zip(&raw.plane_widths).zip(factors).map(plane).collect();
    let mut line = vec![[0_u8; 4]; raw.width];
    for (y, target) in target.chunks_exact_mut(raw.width * channels).enumerate() {
        for (x, pixel) in line.iter_mut().enumerate() {
            let [first, second, third] = [0, 1, 2].map(|component| planes[component].at(x, y));
            *pixel = match (planes.get(3), space) {
                (None, _) if channels == 1 => [first; 4],
                (None, _) => rgba(first, second, third),
                (Some(black), ColorSpace::Ycck) => {
                    let [red, green, blue, _] = rgba(first, second, third);
                    [!red, !green, !blue, black.at(x, y)]
                }
                (Some(black), _) => [first, second, third, black.at(x, y)],
            };
        }
        if planes.len() == 4 {
            channels::cmyk_to_rgba(line.as_flattened_mut());
        }
        channels::convert(line.as_flattened(), 4, target, channels, u32::from);
    }
    Ok(())
}
