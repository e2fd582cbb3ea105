//! Arrays to the byte strings that store them.

use std::ops::Range;

use prost::bytes::Bytes;

use super::{Codec, threads};
use crate::column::Strings;
use crate::memory::Buffer;
use crate::records::Fault;
use crate::{Error, Result};

/// Less than this is not worth starting a thread for.
const BYTES_PER_THREAD: usize = 64 << 10;

/// The elements of some arrays, end to end.
#[derive(Clone, Copy)]
pub enum Arrays<'a> {
    /// The memory of numbers.
    Numbers(&'a [u8]),
    /// Byte strings.
    Strings(&'a Strings),
}

impl Codec {
    /// Encodes each of `arrays`. `shapes` holds the rank and then the sizes of each.
    pub fn encode(&self, arrays: Arrays, mut shapes: &[usize], threads: usize) -> Result<Strings, Fault> {
        let (unit, available) = match (arrays, self) {
            (Arrays::Strings(strings), _) => (1, strings.spans().len()),
            (Arrays::Numbers(memory), Self::Raw(raw)) => (raw.element.size, memory.len()),
            (Arrays::Numbers(memory), Self::Tensor(tensor)) => (tensor.element.size, memory.len()),
            (Arrays::Numbers(memory), Self::Image(image)) => (image.sample.size(), memory.len()),
        };
        let (mut parts, mut end) = (Vec::new(), 0_usize);
        while let Some(rank) = shapes.split_off_first() {
            let (shape, start) = (shapes.split_off(..*rank).ok_or_else(misfit)?, end);
            end = end.saturating_add(shape.iter().fold(unit, |len, size| len.saturating_mul(*size)));
            parts.push((shape, start..end));
        }
        if end != available {
            return Err(misfit().into());
        }
        let mut stored = vec![Vec::new(); parts.len()];
        let threads = threads.min(available / BYTES_PER_THREAD).min(parts.len());
        threads::try_each(
            stored.iter_mut().zip(parts).enumerate(),
            threads,
            |(), (row, (target, (shape, range)))| {
                *target = self.encode_one(arrays, shape, range).map_err(|error| Fault { row, error })?;
                Ok::<_, Fault>(())
            },
        )?;
        Ok(Strings::copy_of(stored.iter().map(Vec::as_slice))?)
    }

    /// Fails if a value that is already encoded could not be read back. Of an image, only the header counts.
    pub fn check(&self, stored: &[u8]) -> Result<()> {
        let scratch = || Buffer::with_capacity(0);
        match self {
            Self::Raw(raw) => raw.decode(stored, &mut scratch()?),
            Self::Tensor(tensor) => {
                tensor.decode(Bytes::copy_from_slice(stored), &mut scratch()?, &mut scratch()?).map(drop)
            }
            Self::Image(image) => image.check(stored),
        }
    }

    fn encode_one(&self, arrays: Arrays, shape: &[usize], range: Range<usize>) -> Result<Vec<u8>> {
        match (self, arrays) {
            (Self::Raw(raw), Arrays::Numbers(memory)) => raw.encode(&memory[range]),
            (Self::Image(image), Arrays::Numbers(memory)) => image.encode(shape, &memory[range]),
            (Self::Tensor(tensor), Arrays::Numbers(memory)) => {
                Ok(tensor.encode(shape, &memory[range], [].into_iter()))
            }
            (Self::Tensor(tensor), Arrays::Strings(strings)) => {
                let stored =
                    tensor.encode(shape, &[], strings.spans()[range].iter().map(|span| strings.bytes(*span)));
                strings.check_intact().map(|()| stored)
            }
            (_, Arrays::Strings(_)) => Err(misfit()),
        }
    }
}

fn misfit() -> Error {
    Error::usage("the shapes do not fit the values")
}
