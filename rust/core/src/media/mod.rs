//! Arrays that are stored inside byte strings: raw memory, TensorProto, images and audio.
//!
//! The Example is decoded first, into a column of strings that point into the file. Then the arrays are
//! decoded from that column.

mod array;
mod audio;
mod content;
mod encode;
mod growth;
mod image;
mod raw;
mod stage;
mod stored;
mod tensor;
mod threads;

pub use array::{Element, Pattern};
pub use audio::{Audio, Wav};
pub use content::format_of;
pub use encode::Arrays;
pub use image::{Fit, Header, Image, ImageFormat, Interpolation, Normalization, Output, Sample};
pub use raw::Raw;
pub use stage::WithMedia;
pub use tensor::Tensor;

/// How one array is stored in a byte string.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Codec {
    Raw(Raw),
    Tensor(Tensor),
    Image(Image),
    /// Five `float32` that say which region of the stored image the same [`Image`] shows.
    Region(Image),
    Audio(Audio),
}

impl Codec {
    /// The bytes of a decoded array, or 0 if they are as many as the stored ones. `None` if they can be far more.
    fn bounded_len(&self) -> Option<usize> {
        match self {
            Self::Raw(raw) if !raw.zlib => Some(raw.len().unwrap_or(0)),
            Self::Region(_) => Some(size_of::<[f32; 5]>()),
            _ => None,
        }
    }
}
