//! BMP decoding.

use std::io::Cursor;

use image::codecs::bmp::BmpDecoder;
use image::{ImageDecoder, ImageError};

use super::geometry::Size;
use super::{filled, undecodable};
use crate::{Error, Result};

const FILE_HEADER_LEN: usize = 14;
/// The oldest header. Its palette has three bytes for each colour, and not four.
const CORE_HEADER_LEN: usize = 12;

pub(super) struct Bmp<'a> {
    stored: &'a [u8],
    decoder: BmpDecoder<Cursor<&'a [u8]>>,
}

impl<'a> Bmp<'a> {
    pub fn open(stored: &'a [u8]) -> Result<Self> {
        Ok(Self { stored, decoder: BmpDecoder::new(Cursor::new(stored)).map_err(failed)? })
    }

    pub fn size(&self) -> Size {
        let (width, height) = self.decoder.dimensions();
        Size { height: height as usize, width: width as usize }
    }

    pub fn channels(&self) -> usize {
        self.decoder.color_type().channel_count().into()
    }

    pub fn palette(&self) -> Option<&[u8]> {
        self.decoder.get_palette().map(<[_]>::as_flattened)
    }

    pub fn decode(self, as_indices: bool, target: &mut [u8]) -> Result<()> {
        // Run-length coding can leave pixels out.
        target.fill(0);
        if !as_indices {
            return self.decoder.read_image(target).map_err(failed);
        }
        let copy = self.with_indices_as_colors();
        let decoder = BmpDecoder::new(Cursor::new(&copy)).map_err(failed)?;
        let colors = filled(3 * target.len(), |colors| {
            colors.fill(0);
            decoder.read_image(colors).map_err(failed)
        })?;
        target.iter_mut().zip(colors.as_chunks::<3>().0).for_each(|(index, color)| *index = color[0]);
        Ok(())
    }

    /// The file with a palette that maps each index to itself. The library gives indices only for some codings.
    fn with_indices_as_colors(&self) -> Vec<u8> {
        let long =
            |offset: usize| u32::from_le(bytemuck::pod_read_unaligned(&self.stored[offset..][..4])) as usize;
        let (pixels_start, header_len, mut copy) = (long(10), long(FILE_HEADER_LEN), self.stored.to_vec());
        let palette = copy.get_mut(FILE_HEADER_LEN + header_len..pixels_start).unwrap_or_default();
        let color_len = if header_len == CORE_HEADER_LEN { 3 } else { 4 };
        palette.chunks_mut(color_len).zip(0..=u8::MAX).for_each(|(color, index)| color.fill(index));
        copy
    }
}

fn failed(error: ImageError) -> Error {
    match error {
        ImageError::Unsupported(cause) => {
            Error::schema(format!("this kind of BMP is not supported ({cause}). Read it as \"bytes\"."))
        }
        _ => undecodable("BMP", &error),
    }
}
