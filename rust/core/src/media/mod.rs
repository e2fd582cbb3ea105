//! Arrays that are stored inside byte strings: raw memory, TensorProto, JPEG and PNG.
//!
//! The Example is decoded first, into a column of strings that point into the file. Then the arrays are
//! decoded from that column.

mod array;
mod encode;
mod growth;
mod image;
mod raw;
mod stage;
mod tensor;
mod threads;

pub use array::{Element, Pattern};
pub use encode::Arrays;
pub use image::{Fit, Image, ImageFormat, Sample};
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
}

impl Codec {
    /// Whether an array can be much larger than its stored bytes.
    fn expands(&self) -> bool {
        !matches!(self, Self::Raw(Raw { zlib: false, .. }))
    }
}
