//! Images, decoded, resized and normalised directly into a batch's memory.

mod bmp;
mod channels;
mod geometry;
mod gif;
mod jpeg;
mod opened;
mod output;
mod png;
mod resize;
mod webp;

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

pub use geometry::Fit;
use geometry::{Bounds, Placement, Size};
pub use opened::Header;
use opened::Opened;
pub use output::{Normalization, Output};
pub use resize::Interpolation;
pub(super) use resize::Workspace;

use crate::memory::Buffer;
use crate::{Error, Result};

const MAX_PIXELS: usize = 1 << 27;

/// The type of one channel of a pixel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sample {
    /// `uint8`.
    #[default]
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum ImageFormat {
    #[default]
    Png,
    Jpeg,
}

/// How to decode a JPEG, PNG, BMP, GIF or WebP.
#[derive(Clone, Debug, Default)]
pub struct Image {
    /// Height and width, both positive. `None` keeps each image's stored size.
    pub size: Option<(usize, usize)>,
    /// 1, 3 or 4. `None` keeps each image's stored channels, and requires `size` to be `None` too.
    pub channels: Option<usize>,
    /// The type of each channel, before any normalisation.
    pub sample: Sample,
    /// Whether a pixel is its index in the palette, or its grey value. It requires one channel.
    pub as_indices: bool,
    /// How to resize. With `None`, an image of another size is an error.
    pub fit: Option<Fit>,
    /// The filter for resizing.
    pub interpolation: Interpolation,
    /// Whether each image is mirrored with probability 0.5.
    pub random_flip: bool,
    /// Whether to decode faster, with slightly different pixels.
    pub fast: bool,
    /// The layout and the scale of the result.
    pub output: Output,
    /// The format for writing.
    pub format: ImageFormat,
}

/// The pixels that a decoder must give.
#[derive(Clone, Copy)]
struct Pixel {
    channels: usize,
    sample: Sample,
    is_index: bool,
}

impl Pixel {
    fn len(self) -> usize {
        self.channels * self.sample.size()
    }
}

impl Image {
    /// The shape of every decoded image, if it is fixed.
    pub fn shape(&self) -> Option<[usize; 3]> {
        self.wanted().zip(self.channels).map(|(size, channels)| self.output.shape(size, channels))
    }

    /// The bytes of each element of a decoded image.
    pub(super) fn element_len(&self) -> usize {
        if self.output.normalization.is_some() { size_of::<f32>() } else { self.sample.size() }
    }

    /// The shape of a missing image, if shapes vary.
    pub(super) fn empty_shape(&self) -> [usize; 3] {
        self.output.shape(Size { height: 0, width: 0 }, self.channels.unwrap_or(0))
    }

    /// The shape of `stored` when it is decoded, if shapes vary.
    pub(super) fn measure(&self, stored: &[u8]) -> Result<[usize; 3]> {
        self.with_opened(stored, |image| Ok(self.output.shape(image.size(), self.pixel(&image).channels)))
    }

    /// The top, left, height and width of what [`Self::decode`] shows of `stored`, and 1 if it is mirrored.
    pub(super) fn region(&self, stored: &[u8], seed: u64) -> Result<[f32; 5]> {
        self.with_opened(stored, |image| {
            let region = self.placement(image.size(), seed)?.with_padding();
            let is_mirrored = f64::from(self.is_mirrored(seed));
            Ok([region.top, region.left, region.height, region.width, is_mirrored].map(|each| each as f32))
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
        self.with_opened(stored, |image| {
            let (found, wanted) = (image.size(), self.pixel(&image));
            let placement = self.placement(found, seed)?;
            let is_resized = !placement.is_identity(found);
            // Four channels are resized faster than three, and a JPEG decodes to four at no extra cost.
            let is_widened =
                wanted.channels == 3 && image.is_jpeg() && (is_resized || !self.output.is_plain());
            let pixel = Pixel { channels: if is_widened { 4 } else { wanted.channels }, ..wanted };
            let canvas = placement.canvas;
            let fill = |pixels: &mut [u8]| {
                if is_resized {
                    self.resize(image, pixel, placement, pixels, workspace)?;
                } else {
                    image.decode(pixel, &Bounds::whole(found), pixels)?;
                }
                if self.is_mirrored(seed) {
                    geometry::mirror(pixels, canvas.width, pixel.len());
                }
                Ok(())
            };
            if self.output.is_plain() && !is_widened {
                return fill(target);
            }
            let pixels = filled(canvas.pixels() * pixel.len(), fill)?;
            self.output.write(&pixels, pixel, wanted.channels, target);
            Ok(())
        })
    }

    /// Fails unless `stored` has the header of an image that can be read back.
    pub(super) fn check(&self, stored: &[u8]) -> Result<()> {
        self.with_opened(stored, |image| self.placement(image.size(), 0).map(drop))
    }

    /// `shape` is the height, the width and the channels, whatever the layout.
    pub(super) fn encode(&self, shape: &[usize], pixels: &[u8]) -> Result<Vec<u8>> {
        let &[height, width, channels @ 1..=4] = shape else {
            return Err(Error::schema("an image has a height, a width and at most 4 channels."));
        };
        let size = Size { height, width };
        check_size(size).and_then(|()| self.placement(size, 0))?;
        match self.format {
            ImageFormat::Png => png::encode(pixels, size, channels, self.sample),
            ImageFormat::Jpeg if channels % 2 == 1 => jpeg::encode(pixels, size, channels),
            ImageFormat::Jpeg => Err(Error::schema("JPEG cannot hold an alpha channel. Use format=\"png\".")),
        }
    }

    fn with_opened<T>(&self, stored: &[u8], work: impl FnOnce(Opened) -> Result<T>) -> Result<T> {
        catch_panic(|| work(Opened::new(stored, self)?))
    }

    fn wanted(&self) -> Option<Size> {
        self.size.map(|(height, width)| Size { height, width })
    }

    fn pixel(&self, image: &Opened) -> Pixel {
        let channels = self.channels.unwrap_or_else(|| image.channels());
        Pixel { channels, sample: self.sample, is_index: self.as_indices }
    }

    fn is_mirrored(&self, seed: u64) -> bool {
        self.random_flip && geometry::is_mirrored(seed)
    }

    fn placement(&self, found: Size, seed: u64) -> Result<Placement> {
        let wanted = self.wanted().unwrap_or(found);
        if self.fit.is_none() && wanted != found {
            return Err(Error::schema(format!(
                "expected an image of size ({}, {}), found ({}, {}). Choose a `resize`, or leave out the size.",
                wanted.height, wanted.width, found.height, found.width
            )));
        }
        Ok(Placement::new(self.fit.unwrap_or(Fit::Stretch), found, wanted, seed))
    }
}

/// A buffer of `len` bytes that `fill` has written.
fn filled(len: usize, fill: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<Buffer> {
    let mut buffer = Buffer::with_capacity(len)?;
    fill(buffer.append_spare(len)?)?;
    Ok(buffer)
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
