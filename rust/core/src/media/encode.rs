//! Encodes arrays as byte strings.

use std::ops::Range;

use prost::bytes::Bytes;

use super::{Codec, threads};
use crate::column::Strings;
use crate::memory::Buffer;
use crate::records::Fault;
use crate::{Error, Result};

/// The minimum input size that is worth a thread.
const BYTES_PER_THREAD: usize = 64 << 10;

/// The elements of several arrays, concatenated.
#[derive(Clone, Copy)]
pub enum Arrays<'a> {
    /// The memory of numbers.
    Numbers(&'a [u8]),
    /// Byte strings.
    Strings(&'a Strings),
}

impl Codec {
    /// Encodes `arrays`. For each array, `shapes` holds the number of dimensions and then their sizes.
    pub fn encode(&self, arrays: Arrays, mut shapes: &[usize], threads: usize) -> Result<Strings, Fault> {
        let (unit, available) = match (arrays, self) {
            (Arrays::Strings(strings), _) => (1, strings.spans().len()),
            (Arrays::Numbers(memory), Self::Raw(raw)) => (raw.element.size, memory.len()),
            (Arrays::Numbers(memory), Self::Tensor(tensor)) => (tensor.element.size, memory.len()),
            (Arrays::Numbers(memory), Self::Image(image)) => (image.sample.size(), memory.len()),
            (Arrays::Numbers(memory), Self::Region(_) | Self::Audio(_)) => (1, memory.len()),
        };
        let (mut entries, mut end) = (Vec::new(), 0_usize);
        while let Some(ndim) = shapes.split_off_first() {
            let (shape, start) = (shapes.split_off(..*ndim).ok_or_else(shape_mismatch)?, end);
            end = end.saturating_add(shape.iter().fold(unit, |len, size| len.saturating_mul(*size)));
            entries.push((shape, start..end));
        }
        if end != available {
            return Err(shape_mismatch().into());
        }
        let mut stored = vec![Vec::new(); entries.len()];
        let threads = threads.min(available / BYTES_PER_THREAD).min(entries.len());
        threads::try_each(
            stored.iter_mut().zip(entries).enumerate(),
            threads,
            |(), (row, (target, (shape, range)))| {
                *target = self.encode_one(arrays, shape, range).map_err(|error| Fault { row, error })?;
                Ok::<_, Fault>(())
            },
        )?;
        Ok(Strings::copy_of(stored.iter().map(Vec::as_slice))?)
    }

    /// Fails if an already encoded value cannot be decoded. For an image or audio, only the header is checked.
    pub fn check(&self, stored: &[u8]) -> Result<()> {
        let scratch = || Buffer::with_capacity(0);
        match self {
            Self::Raw(raw) => raw.decode(stored, &mut scratch()?),
            Self::Tensor(tensor) => tensor
                .decode(Bytes::copy_from_slice(stored), &mut scratch()?, &mut scratch()?, &mut 0)
                .map(drop),
            Self::Image(image) | Self::Region(image) => image.check(stored),
            Self::Audio(audio) => audio.open(stored).map(drop),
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
            _ => Err(Error::usage("this codec cannot encode these values")),
        }
    }
}

fn shape_mismatch() -> Error {
    Error::usage("the shapes do not fit the values")
}
