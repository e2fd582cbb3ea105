//! The first frame of a GIF, on its canvas as Pillow draws it.

use gif::{Decoder, DecodingError};

use super::geometry::{Bounds, Size};
use super::{filled, resize, undecodable};
use crate::{Error, Result};

pub(super) struct Gif<'a> {
    decoder: Decoder<&'a [u8]>,
    frame: Bounds,
    transparent: Option<u8>,
}

impl<'a> Gif<'a> {
    pub fn open(stored: &'a [u8]) -> Result<Self> {
        let mut decoder = Decoder::new(stored).map_err(failed)?;
        let frame = decoder.next_frame_info().map_err(failed)?;
        let frame = frame.filter(|frame| frame.width > 0 && frame.height > 0);
        let frame = frame.ok_or_else(|| undecodable("GIF", &"it has no frame"))?;
        let span = |start: u16, len: u16| start.into()..usize::from(start) + usize::from(len);
        let bounds = Bounds { rows: span(frame.top, frame.height), columns: span(frame.left, frame.width) };
        Ok(Self { frame: bounds, transparent: frame.transparent, decoder })
    }

    /// The canvas grows if the frame reaches past it.
    pub fn size(&self) -> Size {
        Size {
            height: self.frame.rows.end.max(self.decoder.height().into()),
            width: self.frame.columns.end.max(self.decoder.width().into()),
        }
    }

    pub fn channels(&self) -> usize {
        3 + usize::from(self.transparent.is_some())
    }

    pub fn palette(&self) -> &[u8] {
        self.decoder.palette().unwrap_or_default()
    }

    pub fn decode(mut self, as_indices: bool, target: &mut [u8]) -> Result<()> {
        if as_indices {
            return self.read_indices(target);
        }
        let indices = filled(self.size().pixels(), |indices| self.read_indices(indices))?;
        let mut colors = [[0, 0, 0, u8::MAX]; 256];
        for (color, stored) in colors.iter_mut().zip(self.palette().as_chunks::<3>().0) {
            color[..3].copy_from_slice(stored);
        }
        if let Some(index) = self.transparent {
            colors[usize::from(index)][3] = 0;
            look_up::<4>(&indices, &colors, target);
        } else {
            look_up::<3>(&indices, &colors, target);
        }
        Ok(())
    }

    fn read_indices(&mut self, target: &mut [u8]) -> Result<()> {
        let (width, background) = (self.size().width, self.transparent.unwrap_or(0));
        let frame =
            filled(self.frame.size().pixels(), |frame| self.decoder.read_into_buffer(frame).map_err(failed))?;
        target.fill(background);
        resize::paste(&frame, &self.frame, 1, target, width);
        Ok(())
    }
}

fn look_up<const N: usize>(indices: &[u8], colors: &[[u8; 4]; 256], target: &mut [u8]) {
    for (pixel, index) in target.as_chunks_mut::<N>().0.iter_mut().zip(indices) {
        pixel.copy_from_slice(&colors[usize::from(*index)][..N]);
    }
}

fn failed(error: DecodingError) -> Error {
    undecodable("GIF", &error)
}
