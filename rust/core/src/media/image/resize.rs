//! Scales a region of an image.

use std::fmt::Display;
use std::ops::Range;

use fast_image_resize::images::{Image as Canvas, ImageRef};
use fast_image_resize::{FilterType, PixelType, ResizeAlg, ResizeOptions, Resizer};

use super::geometry::{Bounds, Fit, Placement, Region, Size};
use super::opened::Opened;
use super::{Image, Pixel, Sample, filled};
use crate::{Error, Result};

/// With `fast`, a JPEG may be decoded below the wanted size, and then enlarged by at most this factor.
const MAX_UPSCALE: f64 = 1.25;
/// Following Pillow's rounding takes time for each pixel of a side, even those that are cropped.
const MAX_SIDE_SCALED_FIRST: f64 = 65_536.0;

/// The filter for resizing. Each is the same as Pillow's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Interpolation {
    Nearest,
    #[default]
    Bilinear,
    Bicubic,
}

impl Interpolation {
    /// How far the filter reaches, in pixels of the smaller image.
    fn radius(self) -> f64 {
        if self == Self::Bicubic { 2.0 } else { 1.0 }
    }
}

/// Buffers that one thread reuses between images.
#[derive(Default)]
pub(in crate::media) struct Workspace(Resizer);

impl Image {
    pub(super) fn resize(
        &self,
        mut image: Opened,
        pixel: Pixel,
        Placement { region, bounds, canvas }: Placement,
        target: &mut [u8],
        Workspace(resizer): &mut Workspace,
    ) -> Result<()> {
        let (wanted, mut shrink_factor) = (bounds.size(), 1);
        // Shrinking averages, which would give values that the image does not have.
        if let (Opened::Jpeg(jpeg), true) =
            (&mut image, self.fast && self.interpolation != Interpolation::Nearest)
        {
            let downscale = (region.width / wanted.width as f64).min(region.height / wanted.height as f64);
            shrink_factor = jpeg.shrink(1 << ((downscale * MAX_UPSCALE) as usize).clamp(1, 8).ilog2());
        }
        let (size, has_alpha) = (image.size(), !image.is_jpeg());
        let region = region.shrunk(shrink_factor, size);
        let radius = self.interpolation.radius();
        let needed = Bounds {
            rows: reach(region.top, region.height, wanted.height, radius, size.height),
            columns: reach(region.left, region.width, wanted.width, radius, size.width),
        };
        let pixels = filled(size.pixels() * pixel.len(), |pixels| image.decode(pixel, &needed, pixels))?;
        let source = Source { pixels: &pixels, size, pixel, region };
        let mut scale = |target: &mut [u8]| match self.interpolation {
            Interpolation::Nearest => {
                let is_scaled_first =
                    matches!(self.fit, Some(Fit::CenterCrop { fraction }) if fraction < 1.0);
                source.pick_nearest(wanted, is_scaled_first, target);
                Ok(())
            }
            Interpolation::Bilinear => {
                source.convolve(FilterType::Bilinear, has_alpha, wanted, target, resizer)
            }
            Interpolation::Bicubic => {
                source.convolve(FilterType::CatmullRom, has_alpha, wanted, target, resizer)
            }
        };
        if wanted == canvas {
            return scale(target);
        }
        let scaled = filled(wanted.pixels() * pixel.len(), scale)?;
        target.fill(0);
        paste(&scaled, &bounds, pixel.len(), target, canvas.width);
        Ok(())
    }
}

/// The pixels, of `available`, that a filter of `radius` reads to scale `len` of them at `start` to `scaled_len`.
fn reach(start: f64, len: f64, scaled_len: usize, radius: f64, available: usize) -> Range<usize> {
    let margin = radius * (len / scaled_len as f64).max(1.0);
    (start - margin) as usize..((start + len + margin).ceil() as usize).min(available)
}

/// Copies `pixels` to `bounds` of `canvas`, which is `width` pixels wide.
pub(super) fn paste(pixels: &[u8], bounds: &Bounds, pixel_len: usize, canvas: &mut [u8], width: usize) {
    let rows = canvas.chunks_exact_mut(width * pixel_len).skip(bounds.rows.start);
    for (row, line) in rows.zip(pixels.chunks_exact(bounds.columns.len() * pixel_len)) {
        row[bounds.columns.start * pixel_len..][..line.len()].copy_from_slice(line);
    }
}

/// A decoded image, and the region of it to scale.
struct Source<'a> {
    pixels: &'a [u8],
    size: Size,
    pixel: Pixel,
    region: Region,
}

impl Source<'_> {
    fn convolve(
        &self,
        filter: FilterType,
        has_alpha: bool,
        wanted: Size,
        target: &mut [u8],
        resizer: &mut Resizer,
    ) -> Result<()> {
        let pixel_type = match (self.pixel.sample, self.pixel.channels) {
            (Sample::Byte, 1) => PixelType::U8,
            (Sample::Byte, 3) => PixelType::U8x3,
            (Sample::Byte, _) => PixelType::U8x4,
            (Sample::Word, 1) => PixelType::U16,
            (Sample::Word, 3) => PixelType::U16x3,
            (Sample::Word, _) => PixelType::U16x4,
            (Sample::Float, _) => PixelType::F32,
        };
        let Region { left, top, width, height } = self.region;
        let options = ResizeOptions::new()
            .resize_alg(ResizeAlg::Convolution(filter))
            .use_alpha(has_alpha)
            .crop(left, top, width, height);
        let failed =
            |error: &dyn Display| Error::other(format!("resizing failed ({error}). Please report it."));
        let source = ImageRef::new(self.size.width as u32, self.size.height as u32, self.pixels, pixel_type)
            .map_err(|error| failed(&error))?;
        let mut canvas = Canvas::from_slice_u8(wanted.width as u32, wanted.height as u32, target, pixel_type)
            .map_err(|error| failed(&error))?;
        resizer.resize(&source, &mut canvas, &options).map_err(|error| failed(&error))
    }

    /// The library has such a filter too, but it does not pick the pixels that Pillow picks.
    fn pick_nearest(&self, wanted: Size, is_scaled_first: bool, target: &mut [u8]) {
        let (region, len) = (self.region, self.pixel.len());
        let columns = nearest(region.left, region.width, wanted.width, self.size.width, is_scaled_first);
        let rows = nearest(region.top, region.height, wanted.height, self.size.height, is_scaled_first);
        for (target, y) in target.chunks_exact_mut(wanted.width * len).zip(rows) {
            let row = &self.pixels[y * self.size.width * len..];
            match len {
                1 => target.iter_mut().zip(&columns).for_each(|(pixel, x)| *pixel = row[*x]),
                _ => (target.chunks_exact_mut(len).zip(&columns))
                    .for_each(|(pixel, x)| pixel.copy_from_slice(&row[x * len..][..len])),
            }
        }
    }
}

/// The pixel under the centre of each of `count` equal parts of `len` pixels at `start`.
///
/// Pillow adds up its steps, so rounding errors decide a centre that is exactly between two pixels. The same
/// errors are made here: from the start of the crop, or of the image if that `is_scaled_first`.
fn nearest(start: f64, len: f64, count: usize, available: usize, is_scaled_first: bool) -> Vec<usize> {
    let (mut origin, mut step, mut skipped) = (start, len / count as f64, 0);
    let scaled_len = (available as f64 / step).round();
    if is_scaled_first && scaled_len <= MAX_SIDE_SCALED_FIRST {
        (origin, step, skipped) = (0.0, available as f64 / scaled_len, (start / step).round() as usize);
    }
    let centres = std::iter::successors(Some(origin.fract() + step / 2.0), |centre| Some(centre + step));
    centres
        .skip(skipped)
        .take(count)
        .map(|centre| (origin as usize + centre as usize).min(available - 1))
        .collect()
}
