//! TensorFlow's `TensorProto`, which holds its elements either as raw memory or in a typed list.

use bytemuck::Pod;
use prost::Message;
use prost::bytes::Bytes;

use super::array::{Element, Pattern, checked_len};
use crate::column::Span;
use crate::memory::Buffer;
use crate::{Error, Result};

#[derive(Clone, PartialEq, Message)]
struct Dim {
    #[prost(int64, tag = "1")]
    size: i64,
}

#[derive(Clone, PartialEq, Message)]
struct TensorShapeProto {
    #[prost(message, repeated, tag = "2")]
    dim: Vec<Dim>,
    #[prost(bool, tag = "3")]
    unknown_rank: bool,
}

#[derive(Clone, PartialEq, Message)]
struct TensorProto {
    #[prost(int32, tag = "1")]
    dtype: i32,
    #[prost(message, required, tag = "2")]
    tensor_shape: TensorShapeProto,
    #[prost(bytes = "bytes", tag = "4")]
    tensor_content: Bytes,
    #[prost(float, repeated, tag = "5")]
    float_val: Vec<f32>,
    #[prost(double, repeated, tag = "6")]
    double_val: Vec<f64>,
    #[prost(int32, repeated, tag = "7")]
    int_val: Vec<i32>,
    #[prost(bytes = "bytes", repeated, tag = "8")]
    string_val: Vec<Bytes>,
    #[prost(float, repeated, tag = "9")]
    scomplex_val: Vec<f32>,
    #[prost(int64, repeated, tag = "10")]
    int64_val: Vec<i64>,
    #[prost(bool, repeated, tag = "11")]
    bool_val: Vec<bool>,
    #[prost(double, repeated, tag = "12")]
    dcomplex_val: Vec<f64>,
    #[prost(int32, repeated, tag = "13")]
    half_val: Vec<i32>,
    #[prost(uint32, repeated, tag = "16")]
    uint32_val: Vec<u32>,
    #[prost(uint64, repeated, tag = "17")]
    uint64_val: Vec<u64>,
}

/// A serialized `TensorProto`.
#[derive(Clone, Debug)]
pub struct Tensor {
    /// The type of its elements.
    pub element: Element,
    /// `None` allows any shape.
    pub shape: Option<Pattern>,
}

impl Tensor {
    /// Appends the elements in `stored` to `values`, and returns their shape.
    ///
    /// Strings are appended to `text`, and their spans to `values`. `filled` counts the bytes that the tensors
    /// of one record do not store.
    pub(super) fn decode(
        &self,
        stored: Bytes,
        values: &mut Buffer,
        text: &mut Buffer,
        filled: &mut usize,
    ) -> Result<Vec<usize>> {
        let tensor = TensorProto::decode(stored).ok().filter(|tensor| tensor.dtype != 0);
        let tensor = tensor.ok_or_else(|| malformed("it is truncated, or has another format"))?;
        let shape = self.shape_of(&tensor)?;
        let len = checked_len(&shape, self.element.size)?;
        let content = &tensor.tensor_content;
        if self.element.is_string() {
            let strings = match content.is_empty() {
                true => tensor.string_val.iter().map(|string| &string[..]).collect(),
                false => unpack(content, len / self.element.size).ok_or_else(shape_mismatch)?,
            };
            let spans = strings.into_iter().map(|string| {
                if self.element.name == "str" && str::from_utf8(string).is_err() {
                    return Err(Error::schema("a value is not valid UTF-8. Use the dtype \"bytes\"."));
                }
                let span = Span { start: text.len() as u64, len: string.len() as u32, owner: 0 };
                text.extend(string).map(|()| span)
            });
            let spans = spans.collect::<Result<Vec<Span>>>()?;
            self.fill(values, len, bytemuck::cast_slice(&spans), filled)?;
        } else if content.is_empty() {
            self.fill(values, len, &self.listed(&tensor), filled)?;
        } else if content.len() == len {
            self.element.check(content)?;
            values.extend(content)?;
        } else {
            return Err(shape_mismatch());
        }
        Ok(shape)
    }

    fn shape_of(&self, tensor: &TensorProto) -> Result<Vec<usize>> {
        if tensor.dtype != self.element.code {
            let found = Element::from_code(tensor.dtype)
                .map_or(format!("the unsupported type {}", tensor.dtype), |found| found.name.to_owned());
            let wanted = self.element.name;
            return Err(Error::schema(format!(
                "expected a tensor of {wanted}, found {found}. Correct the dtype."
            )));
        }
        let sizes = tensor.tensor_shape.dim.iter().map(|dim| usize::try_from(dim.size).ok());
        let shape = sizes.collect::<Option<Vec<_>>>().filter(|_| !tensor.tensor_shape.unknown_rank);
        let shape = shape.ok_or_else(|| malformed("its shape is not fully known"))?;
        checked_len(&shape, self.element.size)?;
        match &self.shape {
            Some(wanted) if !wanted.fits(&shape) => Err(Error::schema(format!(
                "expected a tensor of shape {wanted}, found {}. Correct the shape, or leave it out if it varies.",
                Pattern::from(&shape[..])
            ))),
            _ => Ok(shape),
        }
    }

    /// The elements in the typed list of `tensor`, as raw memory.
    fn listed(&self, tensor: &TensorProto) -> Vec<u8> {
        fn memory<T: Pod>(list: &[T]) -> Vec<u8> {
            bytemuck::cast_slice(list).to_vec()
        }
        let narrowed = |list: &[i32]| {
            list.iter().flat_map(|value| value.to_le_bytes().into_iter().take(self.element.size)).collect()
        };
        match self.element.name {
            "float32" => memory(&tensor.float_val),
            "float64" => memory(&tensor.double_val),
            "complex64" => memory(&tensor.scomplex_val),
            "complex128" => memory(&tensor.dcomplex_val),
            "int64" => memory(&tensor.int64_val),
            "uint32" => memory(&tensor.uint32_val),
            "uint64" => memory(&tensor.uint64_val),
            "bool" => tensor.bool_val.iter().copied().map(u8::from).collect(),
            "float16" | "bfloat16" => narrowed(&tensor.half_val),
            _ => narrowed(&tensor.int_val),
        }
    }

    /// Appends `listed`, resized to `len` bytes as TensorFlow does: a long list is truncated, a short list
    /// repeats its last element, and an empty list gives zeros.
    fn fill(&self, values: &mut Buffer, len: usize, listed: &[u8], filled: &mut usize) -> Result<()> {
        /// Without this limit, a few stored bytes could allocate gigabytes.
        const MAX_FILLED: usize = 16 << 20;
        *filled += len.saturating_sub(listed.len());
        if *filled > MAX_FILLED {
            return Err(Error::schema(format!(
                "the tensor's shape needs {len} bytes, but it stores {}, and the limit for filling in is 16 MiB \
                 for one record. Write it with all its values.",
                listed.len()
            )));
        }
        let (size, target) = (self.element.size, values.append_spare(len)?);
        let (given, rest) = target.split_at_mut((listed.len() / size * size).min(target.len()));
        given.copy_from_slice(&listed[..given.len()]);
        match given.rchunks_exact(size).next() {
            Some(last) => rest.chunks_exact_mut(size).for_each(|element| element.copy_from_slice(last)),
            None => rest.fill(0),
        }
        Ok(())
    }

    /// Serializes the numbers in `memory`, or `strings`, as `tf.io.serialize_tensor` does.
    pub(super) fn encode<'a>(
        &self,
        shape: &[usize],
        memory: &[u8],
        strings: impl Iterator<Item = &'a [u8]>,
    ) -> Vec<u8> {
        let dim = shape.iter().map(|size| Dim { size: *size as i64 }).collect();
        let tensor = TensorProto {
            dtype: self.element.code,
            tensor_shape: TensorShapeProto { dim, unknown_rank: false },
            tensor_content: Bytes::copy_from_slice(memory),
            string_val: strings.map(Bytes::copy_from_slice).collect(),
            ..TensorProto::default()
        };
        tensor.encode_to_vec()
    }
}

/// Splits a `tensor_content` of `count` strings. It holds all their lengths, and then all their bytes.
fn unpack(mut content: &[u8], count: usize) -> Option<Vec<&[u8]>> {
    let lengths = (0..count).map(|_| prost::decode_length_delimiter(&mut content).ok());
    let lengths: Vec<usize> = lengths.collect::<Option<_>>()?;
    let strings = lengths.into_iter().map(|len| content.split_off(..len)).collect::<Option<_>>()?;
    content.is_empty().then_some(strings)
}

fn shape_mismatch() -> Error {
    malformed("its content does not fit its shape")
}

fn malformed(cause: &str) -> Error {
    Error::corrupt(format!("the value is not a serialized tensor: {cause}. For plain array memory, use Raw."))
}
