//! Arrays that are stored inside byte strings: raw memory, TensorProto, JPEG and PNG.
//!
//! They are decoded after the Example around them, from a column of strings that still point into the file.

mod array;
mod encode;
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
