//! JPEG, with the pixels that libjpeg-turbo gives. The usual files take a faster path in front of the library.

mod baseline;
mod huffman;
mod planes;

use libjpeg_turbo_rs::{DecodeLimits, Decoder, JpegError, PixelFormat, ScalingFactor, Subsampling};

use super::geometry::Size;
use super::{Sample, channels, undecodable};
use crate::memory::Buffer;
use crate::simd::Simd;
use crate::{Error, Result};

pub(super) const SIGNATURE: &[u8] = b"\xff\xd8\xff";
/// Every scan of a progressive file is a pass over the whole image. Real files have about ten.
const MAX_SCANS: usize = 100;
const QUALITY: u8 = 95;

/// libjpeg does not interpolate chroma in images that are narrower.
const MIN_SMOOTHED_WIDTH: usize = 5;

pub(super) struct Jpeg<'a> {
    stored: &'a [u8],
    decoder: Decoder<'a>,
}

impl<'a> Jpeg<'a> {
    pub fn open(stored: &'a [u8]) -> Result<Self> {
        let limits = DecodeLimits { max_scans: MAX_SCANS, max_pixels: u64::MAX, ..DecodeLimits::default() };
        let decoder = Decoder::new_with_limits(stored, limits).map_err(failed)?;
        match decoder.header().precision {
            8 => Ok(Self { stored, decoder }),
            bits => Err(Error::schema(format!("{bits}-bit JPEG is not supported. Read it as \"bytes\"."))),
        }
    }

    pub fn size(&self) -> Size {
        Size { height: self.decoder.output_height(), width: self.decoder.output_width() }
    }

    pub fn channels(&self) -> usize {
        if self.decoder.header().components.len() == 1 { 1 } else { 3 }
    }

    /// Decodes `times` smaller, if the file allows it. Returns how much smaller it will be.
    pub fn shrink(&mut self, times: usize) -> usize {
        let before = self.size();
        self.decoder.set_scale(ScalingFactor::try_new(1, times as u32).unwrap_or_default());
        if self.size() == before { 1 } else { times }
    }

    pub fn decode(mut self, channels: usize, sample: Sample, target: &mut [u8]) -> Result<()> {
        if sample != Sample::Byte {
            return Err(Error::schema("the image is a JPEG, which holds only uint8. Correct the dtype."));
        }
        let simd = Simd::best();
        if simd.has_vectors() && self.decode_baseline(channels, target, simd).is_some() {
            return Ok(());
        }
        self.decode_any(channels, target)
    }

    fn decode_baseline(&self, channels: usize, target: &mut [u8], simd: Simd) -> Option<()> {
        let (header, size) = (self.decoder.header(), self.size());
        let whole = Size { height: header.height.into(), width: header.width.into() };
        (size.width >= MIN_SMOOTHED_WIDTH && size.height > 1).then_some(())?;
        let mut planes = baseline::decode(self.stored, whole, simd)?;
        simd.vectorized(
            #[inline(always)]
            || {
                for plane in &mut planes {
                    plane.shrink_to(size);
                }
                planes::to_pixels(&planes, channels, target);
            },
        );
        Some(())
    }

    fn decode_any(&mut self, channels: usize, target: &mut [u8]) -> Result<()> {
        if self.decoder.header().components.len() != 4 {
            self.decoder.set_output_format(format_of(channels));
            return self.decoder.decode_image_into(target).map(drop).map_err(failed);
        }
        let len = 4 * self.size().pixels();
        let mut inks = Buffer::with_capacity(len)?;
        self.decoder.set_output_format(PixelFormat::Cmyk);
        self.decoder.decode_image_into(inks.append_spare(len)?).map_err(failed)?;
        channels::cmyk_to_rgba(&mut inks);
        channels::convert(&inks, 4, target, channels, u32::from);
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
        for turn in 0..600 {
            let (width, height) = (rng.usize(MIN_SMOOTHED_WIDTH..70), rng.usize(2..70));
            let (stored_channels, grain) = ([1, 3, 3][turn % 3], rng.u8(1..));
            let pixels: Vec<u8> = (0..width * height * stored_channels)
                .map(|place| ((place / 7) as u8).wrapping_add(rng.u8(..grain)))
                .collect();
            let sampling = [Subsampling::S444, Subsampling::S422, Subsampling::S420][rng.usize(..3)];
            let format = format_of(stored_channels);
            let stored =
                libjpeg_turbo_rs::compress(&pixels, width, height, format, rng.u8(25..=100), sampling)
                    .unwrap();
            let channels = [1, 3, 4][rng.usize(..3)];
            let mut expected = vec![0; width * height * channels];
            Jpeg::open(&stored).unwrap().decode_any(channels, &mut expected).unwrap();
            for simd in Simd::available() {
                let mut found = vec![0; expected.len()];
                Jpeg::open(&stored)
                    .unwrap()
                    .decode_baseline(channels, &mut found, simd)
                    .expect("a usual file");
                assert!(found == expected, "turn {turn}, {}", simd.name());
            }
        }
    }
}
