//! Arrays stored as their raw memory, optionally compressed with zlib.

use std::io::Write;

use flate2::{Decompress, FlushDecompress, Status};

use super::array::{Element, MAX_BYTES, Pattern};
use crate::memory::Buffer;
use crate::{Error, Result};

/// Array memory, in row-major order.
#[derive(Clone, Debug)]
pub struct Raw {
    /// The type of its elements.
    pub element: Element,
    /// At most one size may be unknown.
    pub shape: Pattern,
    /// Whether it is stored big-endian.
    pub big_endian: bool,
    /// Whether it is stored as a zlib stream.
    pub zlib: bool,
}

impl Raw {
    /// The size of each array in bytes, if the shape is fully known.
    pub(super) fn len(&self) -> Option<usize> {
        self.shape.count().map(|count| count.saturating_mul(self.element.size))
    }

    /// The size in bytes of the known dimensions. An array's size is a multiple of it.
    pub(super) fn item_len(&self) -> usize {
        self.shape.0.iter().flatten().fold(self.element.size, |len, size| len.saturating_mul(*size))
    }

    /// Appends the array in `stored` to `values`.
    #[inline]
    pub(super) fn decode(&self, stored: &[u8], values: &mut Buffer) -> Result<()> {
        let start = values.len();
        if self.zlib {
            inflate(stored, self.len().unwrap_or(MAX_BYTES), values)?;
        } else {
            values.extend(stored)?;
        }
        let memory = &mut values[start..];
        self.check_len(memory.len())?;
        if self.big_endian {
            self.element.swap_bytes(memory);
        }
        self.element.check(memory)
    }

    fn check_len(&self, len: usize) -> Result<()> {
        let multiple = match self.len() {
            Some(wanted) if wanted == len => return Ok(()),
            None if len.is_multiple_of(self.item_len()) => return Ok(()),
            Some(_) => "",
            None => "a multiple of ",
        };
        Err(Error::schema(format!(
            "expected {multiple}{} bytes for {} of shape {}, found {len}. Correct the dtype or the shape.",
            self.item_len(),
            self.element.name,
            self.shape
        )))
    }

    pub(super) fn encode(&self, memory: &[u8]) -> Result<Vec<u8>> {
        let mut stored = memory.to_vec();
        if self.big_endian {
            self.element.swap_bytes(&mut stored);
        }
        if !self.zlib {
            return Ok(stored);
        }
        let mut deflater = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::default());
        deflater.write_all(&stored)?;
        Ok(deflater.finish()?)
    }
}

/// Inflates `stream` and appends the result. Fails if that is more than `max_len` bytes.
fn inflate(stream: &[u8], max_len: usize, values: &mut Buffer) -> Result<()> {
    let mut inflater = Decompress::new(true);
    loop {
        let (read, written) = (inflater.total_in() as usize, inflater.total_out() as usize);
        let room = written.max(4 * stream.len()).max(64).min(max_len + 1 - written);
        let status = inflater.decompress(&stream[read..], values.spare(room)?, FlushDecompress::None);
        let total = inflater.total_out() as usize;
        values.advance::<u8>(total - written);
        match status {
            _ if total > max_len => {
                return Err(Error::schema(format!(
                    "the value inflates to more than {max_len} bytes. Correct the dtype or the shape."
                )));
            }
            Ok(Status::StreamEnd) => return Ok(()),
            Ok(_) if total > written || inflater.total_in() as usize > read => {}
            _ => {
                return Err(Error::corrupt(
                    "the value is not a whole zlib stream. Check how it was written.",
                ));
            }
        }
    }
}
