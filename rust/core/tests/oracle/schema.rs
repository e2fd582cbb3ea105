//! Random schemas, with keys that are chosen to be hard for the decoder's templates.

use fastrand::Rng;
use rapidrec_core::column::{DType, Kind};
use rapidrec_core::example::{Absence, Arity, Constant, Field};

const SHORT_KEYS: [&str; 10] = [
    "",
    "a",
    "label",
    "12345678",
    "123456789",
    "sixteen_letters_",
    "seventeen_letters",
    "größe",
    "image/object/bbox/xmin",
    "image/object/bbax/xmin",
];

/// A key that records have, and the usual form of its Feature.
#[derive(Debug)]
pub struct Key {
    pub name: String,
    pub kind: Kind,
    /// The number of values, if all records have the same.
    pub count: Option<usize>,
    /// The most significant bits in an integer or in a byte of a string. With 1, floats are 0 or 1 too.
    pub bits: u32,
}

/// The keys of some records, and the fields that are wanted of them.
#[derive(Debug)]
pub struct Schema {
    pub keys: Vec<Key>,
    pub fields: Vec<Field>,
    pub closed: bool,
}

fn names(rng: &mut Rng) -> Vec<String> {
    let with_marks = |len: usize, places: &[usize]| {
        (0..len).map(|place| if places.contains(&place) { 'x' } else { '_' }).collect::<String>()
    };
    match rng.u8(..16) {
        // Each side of the lengths at which a template grows, or a length takes another byte.
        0..3 => [26, 27, 28, 32, 33, 59, 60, 123, 128]
            .into_iter()
            .flat_map(|len| [with_marks(len, &[]), with_marks(len, &[len - 1])])
            .collect(),
        // The hash reads two words of a key, so keys that differ in more places than that share buckets.
        3..6 => {
            let len = rng.usize(26..60);
            (0..len).step_by(4).map(|place| with_marks(len, &[place])).collect()
        }
        6 => (0..300).map(|number| format!("f{number}")).collect(),
        _ => SHORT_KEYS.map(str::to_owned).into(),
    }
}

fn constant(dtype: DType, rng: &mut Rng) -> Constant {
    match dtype.kind() {
        Kind::Bytes => Constant::Strings(vec![vec![rng.alphabetic() as u8; rng.usize(..3)]]),
        _ => Constant::Numbers(vec![rng.u8(..); dtype.size()]),
    }
}

fn field_for(key: &Key, has_steps: bool, rng: &mut Rng) -> Field {
    let dtypes: &[DType] = match (key.kind, key.bits) {
        (Kind::Bytes, ..8) => &[DType::Str],
        (Kind::Bytes, _) => &[DType::Bytes],
        (Kind::Float, 1) => &[DType::UInt8],
        (Kind::Float, _) => &[DType::Float32, DType::Float32, DType::Float64],
        (Kind::Int, ..8) => &[DType::Int64, DType::Int32, DType::UInt8],
        (Kind::Int, ..32) => &[DType::Int64, DType::Int32, DType::UInt32],
        (Kind::Int, _) => &[DType::Int64, DType::Int64, DType::Float64],
    };
    let dtype = dtypes[rng.usize(..dtypes.len())];
    let arity = match (key.count, rng.u8(..6)) {
        (_, 0) => Arity::Padded { item: 1, total: rng.usize(1..20), fill: constant(dtype, rng) },
        (Some(count), 1) => Arity::Items(count),
        (Some(count), _) => Arity::Exactly(count),
        (None, _) => Arity::Items(1),
    };
    let absence = match rng.u8(..16) {
        0 => Absence::Fail,
        1..5 if key.count.is_none() => Absence::Empty,
        5..9 => Absence::Default(constant(dtype, rng)),
        _ => Absence::Null,
    };
    let steps = has_steps.then(|| match rng.u8(..16) {
        0 => Absence::Fail,
        1..8 => Absence::Empty,
        _ => Absence::Null,
    });
    Field { key: key.name.clone(), dtype, arity, absence, steps, inferred: false }
}

impl Schema {
    pub fn random(rng: &mut Rng) -> Self {
        let names = names(rng);
        let key = |name| Key {
            name,
            kind: [Kind::Bytes, Kind::Float, Kind::Int, Kind::Int][rng.usize(..4)],
            count: [Some(1), Some(1), Some(1), Some(2), Some(rng.usize(3..40)), None, None][rng.usize(..7)],
            bits: [1, 7, 14, 21, 28, 31, 56, 64][rng.usize(..8)],
        };
        let keys: Vec<Key> = names.into_iter().map(key).collect();
        let (with_steps, closed) = (rng.bool(), rng.u8(..5) == 0);
        let mut fields = Vec::new();
        for (key, has_steps) in keys.iter().flat_map(|key| [(key, false), (key, true)]) {
            if (with_steps || !has_steps) && (closed || rng.u8(..3) > 0) {
                fields.push(field_for(key, has_steps, rng));
            }
        }
        Self { keys, fields, closed }
    }

    pub fn has_steps(&self) -> bool {
        self.fields.iter().any(|field| field.steps.is_some())
    }
}
