//! JPEG and PNG images, decoded and resized directly into a batch's memory.

mod channels;
mod geometry;
mod jpeg;
mod png;

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use fast_image_resize::images::{Image as Canvas, ImageRef};
use fast_image_resize::{FilterType, PixelType, ResizeAlg, ResizeOptions, Resizer};
use geometry::{Region, Size};

use self::jpeg::Jpeg;
use self::png::Png;
use crate::memory::Buffer;
use crate::simd::Simd;
use crate::{Error, Result};

const MAX_PIXELS: usize = 1 << 27;
/// With `fast`, a JPEG may be decoded below the wanted size, and then enlarged by at most this factor.
const MAX_UPSCALE: f64 = 1.25;

/// How an image is resized to the wanted size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    /// The whole image is scaled, and its aspect ratio may change.
    Stretch,
    /// The largest centred region with the wanted aspect ratio is scaled.
    CenterCrop,
    /// A region of random area and aspect ratio is scaled.
    RandomCrop,
}

/// The type of one channel of a pixel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sample {
    /// `uint8`.
    Byte,
    /// `uint16`.
    Word,
    /// One `float32` channel, whose bytes are stored as the four channels of a PNG.
    Float,
}

impl Sample {
    pub(super) fn size(self) -> usize {
        1 << self as usize
    }
}

/// The file format in which images are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum ImageFormat {
    Png,
    Jpeg,
}

/// A JPEG or a PNG.
#[derive(Clone, Debug)]
pub struct Image {
    /// Height and width, both positive. `None` keeps each image's stored size.
    pub size: Option<(usize, usize)>,
    /// 1, 3 or 4. `None` keeps each image's stored channels, and requires `size` to be `None` too.
    pub channels: Option<usize>,
    /// The type of each channel.
    pub sample: Sample,
    /// How to resize. With `None`, an image of another size is an error.
    pub fit: Option<Fit>,
    /// Whether each image is mirrored with probability 0.5.
    pub random_flip: bool,
    /// Whether to decode faster, with slightly different pixels.
    pub fast: bool,
    /// The format for writing.
    pub format: ImageFormat,
}

/// Buffers that one thread reuses between images.
#[derive(Default)]
pub(super) struct Workspace(Resizer);

/// An image whose header has been read.
enum Opened<'a> {
    Jpeg(Box<Jpeg<'a>>),
    Png(Box<Png<'a>>),
}

impl<'a> Opened<'a> {
    fn new(stored: &'a [u8], sample: Sample) -> Result<Self> {
        if stored.starts_with(jpeg::SIGNATURE) {
            let jpeg = Jpeg::open(stored)?;
            check_size(jpeg.size()).and_then(|()| jpeg.check_length()).map(|()| Self::Jpeg(Box::new(jpeg)))
        } else if stored.starts_with(png::SIGNATURE) {
            Png::open(stored, sample, check_size).map(|png| Self::Png(Box::new(png)))
        } else if stored.is_empty() {
            Err(Error::corrupt("the value is empty, not a JPEG or PNG image. Check how it was written."))
        } else {
            Err(Error::corrupt(format!(
                "the value is not a JPEG or PNG image: its {} bytes begin with \"{}\". For raw pixels, use Raw.",
                stored.len(),
                stored[..stored.len().min(8)].escape_ascii()
            )))
        }
    }

    fn size(&self) -> Size {
        match self {
            Self::Jpeg(jpeg) => jpeg.size(),
            Self::Png(png) => png.size(),
        }
    }

    fn channels(&self) -> usize {
        match self {
            Self::Jpeg(jpeg) => jpeg.channels(),
            Self::Png(png) => png.channels(),
        }
    }

    fn decode(self, channels: usize, sample: Sample, target: &mut [u8]) -> Result<()> {
        match self {
            Self::Jpeg(jpeg) => jpeg.decode(channels, sample, target),
            Self::Png(png) => png.decode(channels, sample, target),
        }
    }
}

impl Image {
    /// The shape of every decoded image, if it is fixed.
    pub fn shape(&self) -> Option<[usize; 3]> {
        self.size.zip(self.channels).map(|((height, width), channels)| [height, width, channels])
    }

    /// The height, width and channels of `stored`, after channel conversion and before resizing.
    pub(super) fn measure(&self, stored: &[u8]) -> Result<[usize; 3]> {
        catch_panic(|| {
            let image = Opened::new(stored, self.sample)?;
            Ok([image.size().height, image.size().width, self.channels.unwrap_or(image.channels())])
        })
    }

    /// Fills `target`, which has the right length. `seed` decides the crop and the flip.
    pub(super) fn decode(
        &self,
        stored: &[u8],
        seed: u64,
        target: &mut [u8],
        workspace: &mut Workspace,
    ) -> Result<()> {
        catch_panic(|| {
            let image = Opened::new(stored, self.sample)?;
            let (found, channels) = (image.size(), self.channels.unwrap_or(image.channels()));
            let wanted = self.size.map_or(found, |(height, width)| Size { height, width });
            let region = Region::chosen(self.fit.unwrap_or(Fit::Stretch), found, wanted, seed);
            if found == wanted && region == Region::whole(found) {
                image.decode(channels, self.sample, target)?;
            } else if self.fit.is_some() {
                self.resize(image, channels, region, wanted, target, workspace)?;
            } else {
                return Err(wrong_size(wanted, found));
            }
            if self.random_flip && geometry::is_mirrored(seed) {
                geometry::mirror(target, wanted.width, channels * self.sample.size());
            }
            Ok(())
        })
    }

    fn resize(
        &self,
        mut image: Opened,
        channels: usize,
        region: Region,
        wanted: Size,
        target: &mut [u8],
        Workspace(resizer): &mut Workspace,
    ) -> Result<()> {
        let mut shrink_factor = 1;
        if let (Opened::Jpeg(jpeg), true) = (&mut image, self.fast) {
            let downscale = (region.width / wanted.width as f64).min(region.height / wanted.height as f64);
            shrink_factor = jpeg.shrink(1 << ((downscale * MAX_UPSCALE) as usize).clamp(1, 8).ilog2());
        }
        // Four channels are resized faster than three, and a JPEG decodes to four at no extra cost.
        let is_opaque = matches!(image, Opened::Jpeg(_));
        let padded_len = if is_opaque && channels == 3 { 4 * wanted.pixels() } else { 0 };
        let (size, channels) = (image.size(), if padded_len > 0 { 4 } else { channels });
        let mut padded = Buffer::with_capacity(padded_len)?;
        let resized = if padded_len > 0 { padded.append_spare(padded_len)? } else { &mut *target };
        let len = size.pixels() * channels * self.sample.size();
        let mut pixels = Buffer::with_capacity(len)?;
        image.decode(channels, self.sample, pixels.append_spare(len)?)?;

        let pixel_type = match (self.sample, channels) {
            (Sample::Byte, 1) => PixelType::U8,
            (Sample::Byte, 3) => PixelType::U8x3,
            (Sample::Byte, _) => PixelType::U8x4,
            (Sample::Word, 1) => PixelType::U16,
            (Sample::Word, 3) => PixelType::U16x3,
            (Sample::Word, _) => PixelType::U16x4,
            (Sample::Float, _) => PixelType::F32,
        };
        let Region { left, top, width, height } = region.shrunk(shrink_factor, size);
        let options = ResizeOptions::new()
            .resize_alg(ResizeAlg::Convolution(FilterType::Bilinear))
            .use_alpha(!is_opaque)
            .crop(left, top, width, height);
        let failed =
            |error: &dyn Display| Error::other(format!("resizing failed ({error}). Please report it."));
        let source = ImageRef::new(size.width as u32, size.height as u32, &pixels, pixel_type)
            .map_err(|error| failed(&error))?;
        let mut canvas =
            Canvas::from_slice_u8(wanted.width as u32, wanted.height as u32, resized, pixel_type)
                .map_err(|error| failed(&error))?;
        resizer.resize(&source, &mut canvas, &options).map_err(|error| failed(&error))?;
        Simd::best().vectorized(
            #[inline(always)]
            || channels::drop_alpha(padded.as_chunks().0, target),
        );
        Ok(())
    }

    /// Fails unless `stored` has the header of an image that can be read back.
    pub(super) fn check(&self, stored: &[u8]) -> Result<()> {
        self.measure(stored).and_then(|[height, width, _]| self.check_readable(Size { height, width }))
    }

    fn check_readable(&self, found: Size) -> Result<()> {
        match self.size.map(|(height, width)| Size { height, width }) {
            Some(wanted) if wanted != found && self.fit.is_none() => Err(wrong_size(wanted, found)),
            _ => Ok(()),
        }
    }

    pub(super) fn encode(&self, shape: &[usize], pixels: &[u8]) -> Result<Vec<u8>> {
        let &[height, width, channels @ 1..=4] = shape else {
            return Err(Error::schema("an image has a height, a width and at most 4 channels."));
        };
        let size = Size { height, width };
        check_size(size).and_then(|()| self.check_readable(size))?;
        match self.format {
            ImageFormat::Png => png::encode(pixels, size, channels, self.sample),
            ImageFormat::Jpeg if channels % 2 == 1 => jpeg::encode(pixels, size, channels),
            ImageFormat::Jpeg => Err(Error::schema("JPEG cannot hold an alpha channel. Use format=\"png\".")),
        }
    }
}

fn check_size(Size { height, width }: Size) -> Result<()> {
    if (1..=MAX_PIXELS).contains(&height.saturating_mul(width)) {
        return Ok(());
    }
    Err(Error::schema(format!(
        "the image has the size ({height}, {width}), but must have from 1 to {MAX_PIXELS} pixels. \
         Keep it as \"bytes\"."
    )))
}

fn wrong_size(wanted: Size, found: Size) -> Error {
    Error::schema(format!(
        "expected an image of size ({}, {}), found ({}, {}). Choose a `resize`, or leave out the size.",
        wanted.height, wanted.width, found.height, found.width
    ))
}

fn undecodable(format: &str, cause: &dyn Display) -> Error {
    Error::corrupt(format!(
        "the {format} image is truncated or damaged ({cause}). Restore it, or leave it out with on_corrupt=\"skip\"."
    ))
}

/// Reports a decoder's panic as a corrupt image, so that the error names the record and it can be skipped.
fn catch_panic<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(decode))
        .unwrap_or_else(|_| Err(undecodable("stored", &"its decoder failed")))
}
