//! PNG decoding and encoding.

use std::io::Cursor;

use png::{BitDepth, ColorType, DecodingError, Transformations};

use super::geometry::Size;
use super::{Pixel, Sample, channels, check_size, filled, undecodable};
use crate::{Error, Result};

pub(super) struct Png<'a>(png::Reader<Cursor<&'a [u8]>>);

impl<'a> Png<'a> {
    pub fn open(stored: &'a [u8], sample: Sample, as_indices: bool) -> Result<Self> {
        let mut decoder = png::Decoder::new(Cursor::new(stored));
        decoder.set_ignore_text_chunk(true);
        decoder.set_ignore_iccp_chunk(true);
        decoder.set_transformations(match sample {
            _ if as_indices => Transformations::IDENTITY,
            Sample::Word => Transformations::EXPAND,
            _ => Transformations::EXPAND | Transformations::STRIP_16,
        });
        // Reading the rest of the header allocates rows.
        check_size(size_of(decoder.read_header_info().map_err(failed)?))?;
        let png = decoder.read_info().map(Self).map_err(failed)?;
        if as_indices && png.is_wide() && sample != Sample::Word {
            return Err(Error::schema(
                "the PNG has 16-bit values, which uint8 cannot hold. Use the dtype \"uint16\".",
            ));
        }
        Ok(png)
    }

    pub fn size(&self) -> Size {
        size_of(self.0.info())
    }

    pub fn channels(&self) -> usize {
        self.0.output_color_type().0.samples()
    }

    /// Whether the stored channels have 16 bits.
    pub fn is_wide(&self) -> bool {
        self.0.info().bit_depth == BitDepth::Sixteen
    }

    pub fn palette(&self) -> Option<&[u8]> {
        // An image of colours may have a palette too, as a suggestion for displays.
        self.0.info().palette.as_deref().filter(|_| self.0.info().color_type == ColorType::Indexed)
    }

    pub fn decode(mut self, pixel: Pixel, target: &mut [u8]) -> Result<()> {
        let (stored, bits, size) = (self.channels(), self.0.output_color_type().1 as usize, self.size());
        if pixel.sample == Sample::Float && stored != 4 {
            return Err(holds_no_floats());
        }
        let has_palette = self.palette().is_some();
        let mut read = |pixels: &mut [u8]| self.0.next_frame(pixels).map(drop).map_err(failed);
        if pixel.sample == Sample::Float || (pixel.sample, pixel.channels, 8) == (Sample::Byte, stored, bits)
        {
            return read(target);
        }
        let pixels = filled(size.height * (size.width * stored * bits).div_ceil(8), read)?;
        match bits {
            16 => {
                let target: &mut [u16] = bytemuck::cast_slice_mut(target);
                channels::convert(pixels.values(), stored, target, pixel.channels, |word| {
                    u16::from_be(word).into()
                });
            }
            8 => channels::from_bytes(&pixels, stored, target, pixel),
            _ => {
                // Pillow stretches grey of 2 or 4 bits to the range of a byte.
                let scale = if has_palette || bits == 1 { 1 } else { u8::MAX / ((1 << bits) - 1) };
                channels::from_bytes(&unpacked(&pixels, size.width, bits, scale), 1, target, pixel);
            }
        }
        Ok(())
    }
}

/// One byte for each value of `bits`, times `scale`. Each row of `width` values starts on a new byte.
fn unpacked(packed: &[u8], width: usize, bits: usize, scale: u8) -> Vec<u8> {
    let value = |row: &[u8], x: usize| (row[x * bits / 8] << (x * bits % 8) >> (8 - bits)) * scale;
    packed
        .chunks_exact((width * bits).div_ceil(8))
        .flat_map(|row| (0..width).map(move |x| value(row, x)))
        .collect()
}

pub(super) fn holds_no_floats() -> Error {
    Error::schema("the image is not an RGBA PNG, so it holds no float32. Correct the dtype.")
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
