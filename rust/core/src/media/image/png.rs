//! PNG decoding and encoding.

use std::io::Cursor;

use png::{BitDepth, ColorType, DecodingError, Transformations};

use super::geometry::Size;
use super::{Sample, channels, undecodable};
use crate::memory::Buffer;
use crate::{Error, Result};

pub(super) const SIGNATURE: &[u8] = b"\x89PNG\r\n\x1a\n";

pub(super) struct Png<'a>(png::Reader<Cursor<&'a [u8]>>);

impl<'a> Png<'a> {
    /// Calls `check` with the image's size before any pixels are allocated.
    pub fn open(stored: &'a [u8], sample: Sample, check: impl Fn(Size) -> Result<()>) -> Result<Self> {
        let mut decoder = png::Decoder::new(Cursor::new(stored));
        decoder.set_ignore_text_chunk(true);
        decoder.set_ignore_iccp_chunk(true);
        decoder.set_transformations(match sample {
            Sample::Word => Transformations::EXPAND,
            _ => Transformations::EXPAND | Transformations::STRIP_16,
        });
        check(size_of(decoder.read_header_info().map_err(failed)?))?;
        decoder.read_info().map(Self).map_err(failed)
    }

    pub fn size(&self) -> Size {
        size_of(self.0.info())
    }

    pub fn channels(&self) -> usize {
        self.0.output_color_type().0.samples()
    }

    pub fn decode(mut self, channels: usize, sample: Sample, target: &mut [u8]) -> Result<()> {
        let (stored, is_wide) = (self.channels(), self.0.output_color_type().1 == BitDepth::Sixteen);
        if sample == Sample::Float && stored != 4 {
            return Err(Error::schema(
                "the image is not an RGBA PNG, so it holds no float32. Correct the dtype.",
            ));
        }
        if sample == Sample::Float || (sample == Sample::Byte && stored == channels) {
            return self.0.next_frame(target).map(drop).map_err(failed);
        }
        let len = self.size().pixels() * stored * (1 + usize::from(is_wide));
        let mut pixels = Buffer::with_capacity(len)?;
        self.0.next_frame(pixels.append_spare(len)?).map_err(failed)?;
        if sample == Sample::Byte {
            channels::convert(&pixels, stored, target, channels, u32::from);
            return Ok(());
        }
        let target: &mut [u16] = bytemuck::cast_slice_mut(target);
        if is_wide {
            channels::convert(pixels.values(), stored, target, channels, |word| u16::from_be(word).into());
        } else {
            channels::convert(&pixels, stored, target, channels, |byte| u32::from(byte) * 257);
        }
        Ok(())
    }
}

pub(super) fn encode(pixels: &[u8], size: Size, channels: usize, sample: Sample) -> Result<Vec<u8>> {
    let mut stored = Vec::new();
    let mut encoder = png::Encoder::new(&mut stored, size.width as u32, size.height as u32);
    encoder.set_compression(png::Compression::Fast);
    encoder.set_color(match (channels, sample) {
        (_, Sample::Float) | (4, _) => ColorType::Rgba,
        (3, _) => ColorType::Rgb,
        (2, _) => ColorType::GrayscaleAlpha,
        _ => ColorType::Grayscale,
    });
    let mut big_endian = Vec::new();
    if sample == Sample::Word {
        encoder.set_depth(BitDepth::Sixteen);
        big_endian.extend(pixels.as_chunks().0.iter().flat_map(|[low, high]| [*high, *low]));
    }
    let written = encoder.write_header().and_then(|mut writer| {
        writer.write_image_data(if sample == Sample::Word { &big_endian } else { pixels })?;
        writer.finish()
    });
    written.map_err(|error| Error::schema(format!("the image cannot be stored as PNG ({error}).")))?;
    Ok(stored)
}

fn size_of(info: &png::Info) -> Size {
    Size { height: info.height as usize, width: info.width as usize }
}

fn failed(error: DecodingError) -> Error {
    undecodable("PNG", &error)
}
