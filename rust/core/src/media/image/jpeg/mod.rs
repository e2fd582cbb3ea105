//! JPEG, with the same pixels as libjpeg-turbo. Common baseline files take a fast path, and the library
//! decodes all others.

mod baseline;
mod huffman;
mod planes;
mod unusual_sampling;

use std::ops::Range;

use libjpeg_turbo_rs::{DecodeLimits, Decoder, JpegError, PixelFormat, ScalingFactor, Subsampling};

use super::geometry::{Bounds, Size};
use super::{Sample, channels, undecodable};
use crate::memory::Buffer;
use crate::simd::Simd;
use crate::{Error, Result};

/// Every scan of a progressive file is a pass over the whole image. Real files have about ten.
const MAX_SCANS: usize = 100;
const QUALITY: u8 = 95;

/// libjpeg does not interpolate chroma in images narrower than this.
const MIN_INTERPOLATED_WIDTH: usize = 5;

pub(super) struct Jpeg<'a> {
    stored: &'a [u8],
    decoder: Decoder<'a>,
    shrink_factor: usize,
}

impl<'a> Jpeg<'a> {
    pub fn open(stored: &'a [u8]) -> Result<Self> {
        let limits = DecodeLimits { max_scans: MAX_SCANS, max_pixels: u64::MAX, ..DecodeLimits::default() };
        let decoder = Decoder::new_with_limits(stored, limits).map_err(failed)?;
        match decoder.header().precision {
            8 => Ok(Self { stored, decoder, shrink_factor: 1 }),
            bits => Err(Error::schema(format!("{bits}-bit JPEG is not supported. Read it as \"bytes\"."))),
        }
    }

    pub fn size(&self) -> Size {
        Size { height: self.decoder.output_height(), width: self.decoder.output_width() }
    }

    /// Fails if the file is too short for its size, before any memory is allocated for that size.
    pub fn check_length(&self) -> Result<()> {
        // Each block takes at least one bit. Arithmetic coding can do with much less.
        let blocks_per_byte = if self.decoder.is_arithmetic() { 8 << 10 } else { 8 };
        // In the worst case, each component has a quarter of the resolution in one direction.
        let blocks = self.size().pixels() / (4 * 64);
        if blocks > self.stored.len().saturating_mul(blocks_per_byte) {
            return Err(undecodable("JPEG", &"it is too short for the size in its header"));
        }
        Ok(())
    }

    pub fn channels(&self) -> usize {
        if self.decoder.header().components.len() == 1 { 1 } else { 3 }
    }

    /// Makes `decode` shrink the image by `factor`, if the file allows it. Returns the actual factor.
    pub fn shrink(&mut self, factor: usize) -> usize {
        if unusual_sampling::applies(&self.decoder) {
            return 1;
        }
        let before = self.size();
        self.decoder.set_scale(ScalingFactor::try_new(1, factor as u32).unwrap_or_default());
        self.shrink_factor = if self.size() == before { 1 } else { factor };
        self.shrink_factor
    }

    /// The pixels outside `needed` may be left as they are.
    pub fn decode(
        mut self,
        channels: usize,
        sample: Sample,
        needed: &Bounds,
        target: &mut [u8],
    ) -> Result<()> {
        if sample != Sample::Byte {
            return Err(Error::schema("the image is a JPEG, which holds only uint8. Correct the dtype."));
        }
        let simd = Simd::best();
        if simd.has_vectors() && self.decode_baseline(channels, needed, target, simd).is_some() {
            return Ok(());
        }
        if unusual_sampling::applies(&self.decoder) {
            return unusual_sampling::decode(self.decoder, channels, target);
        }
        self.decode_with_library(channels, target)
    }

    fn decode_baseline(&self, channels: usize, needed: &Bounds, target: &mut [u8], simd: Simd) -> Option<()> {
        let (header, size) = (self.decoder.header(), self.size());
        let whole = Size { height: header.height.into(), width: header.width.into() };
        if size.width < MIN_INTERPOLATED_WIDTH || size.height <= 1 {
            return None;
        }
        // Chroma is interpolated from up to two pixels away.
        let stored_range = |range: &Range<usize>, len: usize| {
            range.start.saturating_sub(2) * self.shrink_factor..len.min((range.end + 2) * self.shrink_factor)
        };
        let stored_bounds = Bounds {
            rows: stored_range(&needed.rows, whole.height),
            columns: stored_range(&needed.columns, whole.width),
        };
        let mut planes = baseline::decode(self.stored, whole, &stored_bounds, simd)?;
        simd.vectorized(
            #[inline(always)]
            || {
                for plane in &mut planes {
                    plane.shrink_to(size);
                }
                planes::to_pixels(&planes, needed, channels, target, simd);
            },
        );
        Some(())
    }

    fn decode_with_library(&mut self, channels: usize, target: &mut [u8]) -> Result<()> {
        if self.decoder.header().components.len() != 4 {
            self.decoder.set_output_format(format_of(channels));
            return self.decoder.decode_image_into(target).map(drop).map_err(failed);
        }
        let len = 4 * self.size().pixels();
        let mut cmyk = Buffer::with_capacity(len)?;
        self.decoder.set_output_format(PixelFormat::Cmyk);
        self.decoder.decode_image_into(cmyk.append_spare(len)?).map_err(failed)?;
        channels::cmyk_to_rgba(&mut cmyk);
        channels::convert(&cmyk, 4, target, channels, u32::from);
        Ok(())
    }
}

pub(super) fn encode(pixels: &[u8], size: Size, channels: usize) -> Result<Vec<u8>> {
    libjpeg_turbo_rs::compress(
        pixels,
        size.width,
        size.height,
        format_of(channels),
        QUALITY,
        Subsampling::S420,
    )
    .map_err(|error| {
        Error::schema(format!("the image cannot be stored as JPEG ({error}). Use format=\"png\"."))
    })
}

fn format_of(channels: usize) -> PixelFormat {
    match channels {
        1 => PixelFormat::Grayscale,
        3 => PixelFormat::Rgb,
        _ => PixelFormat::Rgba,
    }
}

fn failed(error: JpegError) -> Error {
    undecodable("JPEG", &error)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fast_path_gives_the_pixels_of_the_library() {
        let mut rng = fastrand::Rng::with_seed(1);
        for case in 0..600 {
            let (width, height) = (rng.usize(MIN_INTERPOLATED_WIDTH..70), rng.usize(2..70));
            let (stored_channels, noise) = ([1, 3, 3][case % 3], rng.u8(1..));
            let pixels: Vec<u8> = (0..width * height * stored_channels)
                .map(|place| ((place / 7) as u8).wrapping_add(rng.u8(..noise)))
                .collect();
            let sampling = [Subsampling::S444, Subsampling::S422, Subsampling::S420][rng.usize(..3)];
            let format = format_of(stored_channels);
            let stored =
                libjpeg_turbo_rs::compress(&pixels, width, height, format, rng.u8(25..=100), sampling)
                    .unwrap();
            let channels = [1, 3, 4][rng.usize(..3)];
            let mut expected = vec![0; width * height * channels];
            Jpeg::open(&stored).unwrap().decode_with_library(channels, &mut expected).unwrap();
            for simd in Simd::available() {
                let (mut found, whole) = (vec![0; expected.len()], Bounds::whole(Size { height, width }));
                let jpeg = Jpeg::open(&stored).unwrap();
                jpeg.decode_baseline(channels, &whole, &mut found, simd).expect("a baseline file");
                assert!(found == expected, "case {case}, {}", simd.name());
            }
        }
    }

    #[test]
    fn a_part_has_the_pixels_and_the_failures_of_the_whole() {
        let mut rng = fastrand::Rng::with_seed(2);
        for case in 0..3000 {
            let (width, height) = (rng.usize(40..120), rng.usize(16..90));
            let (format, noise) = ([1, 3, 3][case % 3], rng.u8(1..));
            let pixels: Vec<u8> = (0..width * height * format).map(|_| rng.u8(..noise)).collect();
            let sampling = [Subsampling::S444, Subsampling::S422, Subsampling::S420][rng.usize(..3)];
            let mut stored = libjpeg_turbo_rs::compress(
                &pixels,
                width,
                height,
                format_of(format),
                rng.u8(5..=100),
                sampling,
            )
            .unwrap();
            if case % 4 == 0 {
                let place = rng.usize(stored.len() * 3 / 4..stored.len());
                stored[place] = rng.u8(..);
            }
            let Ok(mut jpeg) = Jpeg::open(&stored) else { continue };
            jpeg.shrink([1, 1, 1, 2, 4, 8][rng.usize(..6)]);
            let (size, channels) = (jpeg.size(), [1, 3, 4][rng.usize(..3)]);
            let mut range = |len: usize| {
                let start = rng.usize(..len);
                start..rng.usize(start + 1..=len)
            };
            let part = Bounds { rows: range(size.height), columns: range(size.width) };
            let decode = |needed: &Bounds| {
                let mut pixels = vec![0; size.pixels() * channels];
                jpeg.decode_baseline(channels, needed, &mut pixels, Simd::best())?;
                let row = |y| &pixels[(y * size.width + part.columns.start) * channels..];
                Some(
                    part.rows
                        .clone()
                        .map(|y| row(y)[..part.columns.len() * channels].to_vec())
                        .collect::<Vec<_>>(),
                )
            };
            // The part comes first, so that recycled planes do not hold this image.
            assert!(decode(&part) == decode(&Bounds::whole(size)), "case {case}");
        }
    }
}
