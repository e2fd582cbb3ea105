//! WebP decoding. An animation gives its first frame.

use std::io::Cursor;

use image_webp::{DecodingError, WebPDecoder};

use super::geometry::Size;
use super::undecodable;
use crate::{Error, Result};

pub(super) struct WebP<'a>(WebPDecoder<Cursor<&'a [u8]>>);

impl<'a> WebP<'a> {
    pub fn open(stored: &'a [u8]) -> Result<Self> {
        // The library reads zeros past the end of some truncated files, and gives wrong pixels.
        let len = u32::from_le(bytemuck::pod_read_unaligned(&stored[4..8])) as usize;
        if stored.len() - 8 < len {
            return Err(undecodable("WebP", &format!("it has {} of {} bytes", stored.len(), len + 8)));
        }
        WebPDecoder::new(Cursor::new(stored)).map(Self).map_err(failed)
    }

    pub fn size(&self) -> Size {
        let (width, height) = self.0.dimensions();
        Size { height: height as usize, width: width as usize }
    }

    pub fn channels(&self) -> usize {
        3 + usize::from(self.0.has_alpha())
    }

    pub fn decode(mut self, target: &mut [u8]) -> Result<()> {
        self.0.read_image(target).map_err(failed)
    }
}

fn failed(error: DecodingError) -> Error {
    undecodable("WebP", &error)
}
