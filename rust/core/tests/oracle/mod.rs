//! Checks the columnar decoder's results against prost. The fuzzer uses this module too.

use fastrand::Rng;
use rapidrec_core::column::{Column, DType, Layer, Strings, Values};
use rapidrec_core::example::messages::{Feature, List, Scope, SequenceExample};
use rapidrec_core::example::{Absence, Arity, Decoder, Field};
use rapidrec_core::pipeline::Scheduler;
use rapidrec_core::records::Records;
use rapidrec_core::simd::Simd;

pub const KEYS: [&str; 10] = [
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
const DTYPES: [DType; 3] = [DType::Bytes, DType::Float32, DType::Int64];

/// A column's content, in a form that can be compared.
#[derive(Clone, Debug, PartialEq)]
enum Cell {
    Null,
    Value(Vec<u8>),
    List(Vec<Cell>),
}

/// The content of a feature that prost decoded, or `None` if it does not match the field.
fn expected_feature(feature: Option<&Feature>, field: &Field) -> Option<Cell> {
    let values: Vec<Vec<u8>> = match (feature.and_then(|feature| feature.kind.as_ref()), field.dtype) {
        (None, _) => return Some(Cell::Null),
        (Some(List::Bytes(list)), DType::Bytes) => list.value.clone(),
        (Some(List::Float(list)), DType::Float32) => {
            list.value.iter().map(|value| value.to_le_bytes().to_vec()).collect()
        }
        (Some(List::Int(list)), DType::Int64) => {
            list.value.iter().map(|value| value.to_le_bytes().to_vec()).collect()
        }
        _ => return None,
    };
    let fits = !matches!(field.arity, Arity::Exactly(count) if count != values.len());
    fits.then(|| Cell::List(values.into_iter().map(Cell::Value).collect()))
}

fn expected_row(message: &SequenceExample, fields: &[Field]) -> Option<Vec<Cell>> {
    let cell = |field: &Field| match (&field.steps, message.feature_lists.feature_list.get(&field.key)) {
        (None, _) => expected_feature(message.context.feature.get(&field.key), field),
        (Some(_), None) => Some(Cell::Null),
        (Some(_), Some(steps)) => steps
            .feature
            .iter()
            .map(|step| expected_feature(Some(step), field))
            .collect::<Option<_>>()
            .map(Cell::List),
    };
    fields.iter().map(cell).collect()
}

fn cells_of(column: &Column, field: &Field) -> Vec<Cell> {
    let mut cells: Vec<Cell> = match &column.values {
        Values::Numbers(numbers) => {
            numbers.chunks(field.dtype.size()).map(|value| Cell::Value(value.to_vec())).collect()
        }
        Values::Strings(strings) => strings.iter().map(|value| Cell::Value(value.to_vec())).collect(),
    };
    if let Arity::Exactly(count) = field.arity {
        cells = cells.chunks(count).map(|values| Cell::List(values.to_vec())).collect();
    }
    column.layers.iter().fold(cells, |cells, layer| match layer {
        Layer::Splits(splits) => splits
            .values::<i64>()
            .windows(2)
            .map(|ends| Cell::List(cells[ends[0] as usize..ends[1] as usize].to_vec()))
            .collect(),
        Layer::Shapes(_) => unreachable!("only media have shapes"),
        Layer::Presence(present) => {
            assert_eq!(present.len(), cells.len());
            cells
                .into_iter()
                .zip(present.iter())
                .map(|(cell, here)| if *here == 1 { cell } else { Cell::Null })
                .collect()
        }
    })
}

pub fn random_fields(rng: &mut Rng) -> Vec<Field> {
    let with_steps = rng.bool();
    let all = (0..KEYS.len()).flat_map(|key| [(key, false), (key, true)]);
    let chosen = all.filter(|(_, steps)| (with_steps || !steps) && rng.bool());
    let field = |(key, steps): (usize, bool)| Field {
        key: KEYS[key].to_owned(),
        dtype: DTYPES[key % 3],
        arity: if key < 6 { Arity::Exactly(1 + key / 3 * (key % 2)) } else { Arity::Items(1) },
        absence: Absence::Null,
        steps: steps.then_some(Absence::Null),
        inferred: false,
    };
    chosen.map(field).collect()
}

pub fn in_memory(payloads: &[&[u8]]) -> Records {
    Records::from(&Strings::copy_of(payloads.iter().copied()).unwrap())
}

/// prost rejects a varint whose tenth byte is above 1. Our decoder drops the extra bits, as TensorFlow does.
fn may_overflow(record: &[u8]) -> bool {
    record
        .windows(10)
        .any(|bytes| bytes[..9].iter().all(|byte| *byte >= 0x80) && (2..0x80).contains(&bytes[9]))
}

/// Panics unless every SIMD level accepts, decodes and rejects the same records as prost.
/// Returns the numbers of accepted and rejected records.
pub fn compare_with_prost(records: &[Vec<u8>], fields: &[Field]) -> (usize, usize) {
    let scope =
        if fields.iter().any(|field| field.steps.is_some()) { Scope::Sequence } else { Scope::Features };
    let (mut valid, mut rows, mut invalid) = (Vec::new(), Vec::new(), Vec::new());
    for record in records {
        match SequenceExample::parse(record, scope).ok().map(|message| expected_row(&message, fields)) {
            Some(Some(row)) => {
                valid.push(&record[..]);
                rows.push(row);
            }
            None if may_overflow(record) => {}
            _ => invalid.push(&record[..]),
        }
    }

    for simd in Simd::available() {
        let decoder = Decoder::new(fields.to_vec(), false, simd);
        let batch = in_memory(&valid)
            .process(&decoder, &Scheduler::inline())
            .unwrap_or_else(|fault| panic!("{fault:?}"));
        for (place, (column, field)) in batch.columns.iter().zip(fields).enumerate() {
            let expected: Vec<Cell> = rows.iter().map(|row| row[place].clone()).collect();
            assert_eq!(cells_of(column, field), expected, "{simd:?}, {field:?}");
        }
        let neighbours = &valid[..valid.len().min(10)];
        for record in &invalid {
            let fault = in_memory(&[neighbours, &[record], neighbours].concat())
                .process(&decoder, &Scheduler::inline())
                .err();
            assert_eq!(fault.map(|fault| fault.row), Some(neighbours.len()), "{simd:?}, {record:02x?}");
        }
    }
    (valid.len(), invalid.len())
}
