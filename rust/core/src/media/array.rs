//! The type and shape of a stored array.

use std::fmt;

use crate::column::Span;
use crate::{Error, Result};

/// The maximum size of one decoded value, whatever its stored size.
pub(super) const MAX_BYTES: usize = i32::MAX as usize;
/// NumPy 1 allows 32 dimensions. The batch and a list can each add one.
const MAX_DIMENSIONS: usize = 30;

/// The type of an array's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Element {
    pub(super) name: &'static str,
    pub(super) size: usize,
    /// Its number in TensorFlow's `DataType`.
    pub(super) code: i32,
}

const ELEMENTS: [(&str, usize, i32); 17] = [
    ("float32", 4, 1),
    ("float64", 8, 2),
    ("int32", 4, 3),
    ("uint8", 1, 4),
    ("int16", 2, 5),
    ("int8", 1, 6),
    ("bytes", size_of::<Span>(), 7),
    ("str", size_of::<Span>(), 7),
    ("complex64", 8, 8),
    ("int64", 8, 9),
    ("bool", 1, 10),
    ("bfloat16", 2, 14),
    ("uint16", 2, 17),
    ("complex128", 16, 18),
    ("float16", 2, 19),
    ("uint32", 4, 22),
    ("uint64", 8, 23),
];

impl Element {
    fn all() -> impl Iterator<Item = Self> {
        ELEMENTS.into_iter().map(|(name, size, code)| Self { name, size, code })
    }

    /// The element that NumPy calls `name`, or `bytes` or `str`.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::all().find(|element| element.name == name)
    }

    pub(super) fn from_code(code: i32) -> Option<Self> {
        Self::all().find(|element| element.code == code)
    }

    pub(super) fn is_string(self) -> bool {
        matches!(self.name, "bytes" | "str")
    }

    /// Reverses the byte order of every element in `memory`. The halves of a complex number keep their places.
    pub(super) fn swap_bytes(self, memory: &mut [u8]) {
        fn reverse<const N: usize>(memory: &mut [u8]) {
            memory.as_chunks_mut::<N>().0.iter_mut().for_each(|word| word.reverse());
        }
        match if self.name.starts_with("complex") { self.size / 2 } else { self.size } {
            2 => reverse::<2>(memory),
            4 => reverse::<4>(memory),
            8 => reverse::<8>(memory),
            _ => {}
        }
    }

    /// Fails unless every element in `memory` is a value of this type.
    pub(super) fn check(self, memory: &[u8]) -> Result<()> {
        if self.name == "bool" && memory.iter().fold(0, |all, byte| all | byte) > 1 {
            return Err(Error::schema(
                "a byte is neither 0 nor 1, so it is not a bool. Use the dtype \"uint8\".",
            ));
        }
        Ok(())
    }
}

/// A shape in which a size may be unknown.
#[derive(Clone, Debug)]
pub struct Pattern(pub Vec<Option<usize>>);

impl Pattern {
    /// The number of elements, if every size is known.
    pub(super) fn count(&self) -> Option<usize> {
        self.0.iter().try_fold(1_usize, |count, size| Some(count.saturating_mul((*size)?)))
    }

    /// The shape, with `size` for each unknown size.
    pub(super) fn completed(&self, size: usize) -> Vec<usize> {
        self.0.iter().map(|known| known.unwrap_or(size)).collect()
    }

    pub(super) fn fits(&self, shape: &[usize]) -> bool {
        self.0.len() == shape.len()
            && self.0.iter().zip(shape).all(|(wanted, size)| wanted.is_none_or(|wanted| wanted == *size))
    }
}

impl From<&[usize]> for Pattern {
    fn from(shape: &[usize]) -> Self {
        Self(shape.iter().copied().map(Some).collect())
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sizes: Vec<String> =
            self.0.iter().map(|size| size.map_or("None".to_owned(), |size| size.to_string())).collect();
        write!(f, "({}{})", sizes.join(", "), if sizes.len() == 1 { "," } else { "" })
    }
}

/// The size in bytes of an array of `shape`. Fails if it is too large or has too many dimensions.
pub(super) fn checked_len(shape: &[usize], element_size: usize) -> Result<usize> {
    // NumPy rejects huge dimensions even if another dimension is zero.
    let bound = shape.iter().fold(element_size, |len, size| len.saturating_mul((*size).max(1)));
    if bound > MAX_BYTES || shape.len() > MAX_DIMENSIONS {
        let shown = Pattern::from(&shape[..shape.len().min(MAX_DIMENSIONS + 1)]);
        return Err(Error::schema(format!(
            "the shape {shown} is past the limit of 2 GiB or {MAX_DIMENSIONS} dimensions. Read it as \"bytes\"."
        )));
    }
    Ok(shape.iter().product::<usize>() * element_size)
}
