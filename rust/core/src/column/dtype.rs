//! The types that values are stored as, and the types they are decoded to.

use bytemuck::{Pod, Zeroable};
use half::f16;

/// Which list a Feature holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Byte strings.
    Bytes,
    /// 32-bit floats.
    Float,
    /// 64-bit integers.
    Int,
}

impl Kind {
    /// The name of the dtype that this list stores.
    pub fn name(self) -> &'static str {
        self.dtype().name()
    }

    /// The dtype that this list stores.
    pub fn dtype(self) -> DType {
        match self {
            Self::Bytes => DType::Bytes,
            Self::Float => DType::Float32,
            Self::Int => DType::Int64,
        }
    }
}

/// The type of a column's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum DType {
    Bool,
    Int8,
    Int16,
    Int32,
    Int64,
    UInt8,
    UInt16,
    UInt32,
    UInt64,
    Float16,
    Float32,
    Float64,
    Bytes,
    /// Bytes that are valid UTF-8.
    Str,
}

const NAMES: [(DType, &str); 14] = [
    (DType::Bool, "bool"),
    (DType::Int8, "int8"),
    (DType::Int16, "int16"),
    (DType::Int32, "int32"),
    (DType::Int64, "int64"),
    (DType::UInt8, "uint8"),
    (DType::UInt16, "uint16"),
    (DType::UInt32, "uint32"),
    (DType::UInt64, "uint64"),
    (DType::Float16, "float16"),
    (DType::Float32, "float32"),
    (DType::Float64, "float64"),
    (DType::Bytes, "bytes"),
    (DType::Str, "str"),
];

/// Evaluates `$numeric` with `$T` as the [`Number`] for `$dtype`, or `$strings` if there is none.
macro_rules! with_number_type {
    ($dtype:expr, $T:ident => $numeric:expr, $strings:expr) => {
        with_number_type!(@arms $dtype, $T, $numeric, $strings,
            Bool $crate::column::Bool, Int8 i8, Int16 i16, Int32 i32, Int64 i64, UInt8 u8, UInt16 u16,
            UInt32 u32, UInt64 u64, Float16 half::f16, Float32 f32, Float64 f64)
    };
    (@arms $dtype:expr, $T:ident, $numeric:expr, $strings:expr, $($name:ident $number:ty),*) => {
        match $dtype {
            $($crate::column::DType::$name => {
                type $T = $number;
                $numeric
            })*
            $crate::column::DType::Bytes | $crate::column::DType::Str => $strings,
        }
    };
}
pub(crate) use with_number_type;

impl DType {
    /// The dtype that NumPy calls `name`, or `bytes` or `str`.
    pub fn from_name(name: &str) -> Option<Self> {
        NAMES.iter().find(|(_, known)| *known == name).map(|(dtype, _)| *dtype)
    }

    /// The inverse of [`Self::from_name`].
    pub fn name(self) -> &'static str {
        NAMES[self as usize].1
    }

    /// The memory that one value takes in a column.
    pub fn size(self) -> usize {
        with_number_type!(self, T => size_of::<T>(), size_of::<super::Span>())
    }

    /// The kind of list that this dtype is written to.
    pub fn kind(self) -> Kind {
        match self {
            Self::Bytes | Self::Str => Kind::Bytes,
            Self::Float16 | Self::Float32 | Self::Float64 => Kind::Float,
            _ => Kind::Int,
        }
    }

    /// Whether this dtype can be read from `kind`. As in TensorFlow, `int64` and `float32` accept only their
    /// own kind.
    #[inline]
    pub fn reads(self, kind: Kind) -> bool {
        match self {
            Self::Int64 | Self::Float32 | Self::Bytes | Self::Str => kind == self.kind(),
            _ => kind != Kind::Bytes,
        }
    }
}

/// A numeric dtype. Conversions to an integer fail unless they are exact; those to a float round,
/// and fail if a finite value would become infinite.
pub(crate) trait Number: Pod {
    fn from_int(value: i64) -> Option<Self>;
    fn from_float(value: f32) -> Option<Self>;
}

/// NumPy's `bool`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct Bool(u8);

impl Number for Bool {
    fn from_int(value: i64) -> Option<Self> {
        matches!(value, 0 | 1).then_some(Self(value as u8))
    }

    fn from_float(value: f32) -> Option<Self> {
        i64::from_float(value).and_then(Self::from_int)
    }
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl Number for $integer {
            fn from_int(value: i64) -> Option<Self> {
                value.try_into().ok()
            }

            fn from_float(value: f32) -> Option<Self> {
                if value.fract() == 0.0 { (value as i128).try_into().ok() } else { None }
            }
        }
    )*};
}
integers!(i8, i16, i32, i64, u8, u16, u32, u64);

macro_rules! floats {
    ($($float:ty: $from_double:expr),*) => {$(
        impl Number for $float {
            fn from_int(value: i64) -> Option<Self> {
                let rounded: Self = $from_double(value as f64);
                rounded.is_finite().then_some(rounded)
            }

            fn from_float(value: f32) -> Option<Self> {
                let rounded: Self = $from_double(f64::from(value));
                (rounded.is_finite() || !value.is_finite()).then_some(rounded)
            }
        }
    )*};
}
floats!(f16: f16::from_f64, f32: |double| double as f32, f64: f64::from);
