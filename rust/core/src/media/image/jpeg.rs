//! JPEG, with the pixels that libjpeg-turbo gives.

use libjpeg_turbo_rs::{DecodeLimits, Decoder, JpegError, PixelFormat, ScalingFactor, Subsampling};

use super::geometry::Size;
use super::{Sample, channels, undecodable};
use crate::memory::Buffer;
use crate::{Error, Result};

pub(super) const SIGNATURE: &[u8] = b"\xff\xd8\xff";
/// Every scan of a progressive file is a pass over the whole image. Real files have about ten.
const MOST_SCANS: usize = 100;
const QUALITY: u8 = 95;

pub(super) struct Jpeg<'a>(Decoder<'a>);

impl<'a> Jpeg<'a> {
    pub fn open(stored: &'a [u8]) -> Result<Self> {
        let limits = DecodeLimits { max_scans: MOST_SCANS, max_pixels: u64::MAX, ..DecodeLimits::default() };
        let decoder = Decoder::new_with_limits(stored, limits).map_err(failed)?;
        match decoder.header().precision {
            8 => Ok(Self(decoder)),
            bits => Err(Error::schema(format!("{bits}-bit JPEG is not supported. Read it as \"bytes\"."))),
        }
    }

    pub fn size(&self) -> Size {
        Size { height: self.0.output_height(), width: self.0.output_width() }
    }

    pub fn channels(&self) -> usize {
        if self.0.header().components.len() == 1 { 1 } else { 3 }
    }

    /// Decodes `times` smaller, if the file allows it. Returns how much smaller it will be.
    pub fn shrink(&mut self, times: usize) -> usize {
        let before = self.size();
        self.0.set_scale(ScalingFactor::try_new(1, times as u32).unwrap_or_default());
        if self.size() == before { 1 } else { times }
    }

    pub fn decode(mut self, channels: usize, sample: Sample, target: &mut [u8]) -> Result<()> {
        if sample != Sample::Byte {
            return Err(Error::schema("the image is a JPEG, which holds only uint8. Correct the dtype."));
        }
        if self.0.header().components.len() != 4 {
            self.0.set_output_format(format_of(channels));
            return self.0.decode_image_into(target).map(drop).map_err(failed);
        }
        let len = 4 * self.size().pixels();
        let mut inks = Buffer::with_capacity(len)?;
        self.0.set_output_format(PixelFormat::Cmyk);
        self.0.decode_image_into(inks.append_spare(len)?).map_err(failed)?;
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
