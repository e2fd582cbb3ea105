//! One interface to the decoders of all the formats.

use super::bmp::Bmp;
use super::geometry::{Bounds, Size};
use super::gif::Gif;
use super::jpeg::Jpeg;
use super::png::Png;
use super::webp::WebP;
use super::{Image, Pixel, Sample, catch_panic, channels, check_size, filled};
use crate::media::content;
use crate::{Error, Result};

/// What an image file says of its pixels.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Header {
    /// 1 to 4, after any palette is applied. With 2 or 4, the last one is alpha.
    pub channels: usize,
    /// Whether each channel has 16 bits.
    pub is_wide: bool,
    /// The red, green and blue of each index, if the pixels are indices.
    pub palette: Option<Vec<u8>>,
}

impl Header {
    /// `None` if `stored` is no image that can be decoded.
    pub fn of(stored: &[u8]) -> Option<Self> {
        let header = |image: Opened| Self {
            channels: image.channels(),
            is_wide: matches!(&image, Opened::Png(png) if png.is_wide()),
            palette: image.palette().map(<[u8]>::to_vec),
        };
        catch_panic(|| Opened::new(stored, &Image::default()).map(header)).ok()
    }
}

/// An image whose header has been read and checked.
pub(super) enum Opened<'a> {
    Jpeg(Box<Jpeg<'a>>),
    Png(Box<Png<'a>>),
    Bmp(Box<Bmp<'a>>),
    Gif(Box<Gif<'a>>),
    WebP(Box<WebP<'a>>),
}

impl<'a> Opened<'a> {
    pub fn new(stored: &'a [u8], wanted: &Image) -> Result<Self> {
        let format = content::format_of(stored);
        let image = match format {
            Some("JPEG") => Self::Jpeg(Box::new(Jpeg::open(stored)?)),
            Some("PNG") => Self::Png(Box::new(Png::open(stored, wanted.sample, wanted.as_indices)?)),
            Some("BMP") => Self::Bmp(Box::new(Bmp::open(stored)?)),
            Some("GIF") => Self::Gif(Box::new(Gif::open(stored)?)),
            Some("WebP") => Self::WebP(Box::new(WebP::open(stored)?)),
            _ => return Err(no_image(stored, wanted.wanted())),
        };
        check_size(image.size())?;
        if let Self::Jpeg(jpeg) = &image {
            jpeg.check_length()?;
        }
        if wanted.as_indices && image.palette().is_none() && image.channels() > 1 {
            return Err(Error::schema(format!(
                "the {} image has {} channels and no palette, so it has no indices. Read it with \
                 palette=\"colors\" and interpolation=\"nearest\".",
                format.unwrap_or_default(),
                image.channels()
            )));
        }
        Ok(image)
    }

    pub fn is_jpeg(&self) -> bool {
        matches!(self, Self::Jpeg(_))
    }

    pub fn size(&self) -> Size {
        match self {
            Self::Jpeg(jpeg) => jpeg.size(),
            Self::Png(png) => png.size(),
            Self::Bmp(bmp) => bmp.size(),
            Self::Gif(gif) => gif.size(),
            Self::WebP(webp) => webp.size(),
        }
    }

    pub fn channels(&self) -> usize {
        match self {
            Self::Jpeg(jpeg) => jpeg.channels(),
            Self::Png(png) => png.channels(),
            Self::Bmp(bmp) => bmp.channels(),
            Self::Gif(gif) => gif.channels(),
            Self::WebP(webp) => webp.channels(),
        }
    }

    fn palette(&self) -> Option<&[u8]> {
        match self {
            Self::Png(png) => png.palette(),
            Self::Bmp(bmp) => bmp.palette(),
            Self::Gif(gif) => Some(gif.palette()),
            Self::Jpeg(_) | Self::WebP(_) => None,
        }
    }

    /// `target` has room for the whole image, but the pixels outside `needed` may be left as they are.
    pub fn decode(self, pixel: Pixel, needed: &Bounds, target: &mut [u8]) -> Result<()> {
        let (count, stored) = (self.size().pixels(), if pixel.is_index { 1 } else { self.channels() });
        // JPEG and PNG convert as they decode. The others give bytes with their own channels.
        let is_converted = !matches!(self, Self::Jpeg(_) | Self::Png(_));
        let decode = |target: &mut [u8]| match self {
            Self::Jpeg(jpeg) => jpeg.decode(pixel.channels, pixel.sample, needed, target),
            Self::Png(png) => png.decode(pixel, target),
            _ if pixel.sample == Sample::Float => Err(super::png::holds_no_floats()),
            Self::Bmp(bmp) => bmp.decode(pixel.is_index, target),
            Self::Gif(gif) => gif.decode(pixel.is_index, target),
            Self::WebP(webp) => webp.decode(target),
        };
        if !is_converted || (pixel.sample, pixel.channels) == (Sample::Byte, stored) {
            return decode(target);
        }
        filled(count * stored, decode).map(|bytes| channels::from_bytes(&bytes, stored, target, pixel))
    }
}

fn no_image(stored: &[u8], wanted: Option<Size>) -> Error {
    // Pixels can look like text or a signature by chance, so the wanted size is the better sign.
    let cause = wanted
        .and_then(|size| explain_pixels(stored.len(), size))
        .or_else(|| content::explain(stored))
        .or_else(|| {
            let square = |channels: usize| {
                let side = (stored.len() / channels).isqrt();
                explain_pixels(stored.len(), Size { height: side, width: side })
            };
            square(3).or_else(|| square(1))
        })
        .unwrap_or_else(|| content::excerpt(stored) + " For raw pixels, use Raw.");
    Error::corrupt(format!("the value is not a JPEG or PNG, nor a BMP, GIF or WebP image: {cause}"))
}

fn explain_pixels(len: usize, size @ Size { height, width }: Size) -> Option<String> {
    /// A shorter value fits a size by chance too often.
    const MIN_LEN: usize = 192;
    let forms = [("uint8", 1, 1), ("uint8", 3, 3), ("uint8", 4, 4), ("uint16", 1, 2), ("float32", 3, 12)];
    let (dtype, channels, _) = forms.iter().find(|form| len >= MIN_LEN && len == size.pixels() * form.2)?;
    Some(format!(
        "its {len} bytes would fit raw pixels. If they are, read them with Raw({dtype:?}, ({height}, {width}, {channels}))."
    ))
}
