//! Checks the columnar decoder's results against prost. The fuzzer uses this module too.

mod schema;

use rapidrec_core::column::{Column, DType, Layer, Strings, Values};
use rapidrec_core::example::messages::{Feature, List, Scope, SequenceExample};
use rapidrec_core::example::{Absence, Arity, Constant, Decoder, Field};
use rapidrec_core::pipeline::Scheduler;
use rapidrec_core::records::Records;
use rapidrec_core::simd::Simd;
pub use schema::{Key, Schema};

/// A column's content, in a form that can be compared.
#[derive(Clone, Debug, PartialEq)]
enum Cell {
    Null,
    Value(Vec<u8>),
    List(Vec<Cell>),
}

/// The memory of each value of `list` as `dtype`, or `None` if the dtype cannot hold them.
fn converted(list: &List, dtype: DType) -> Option<Vec<Vec<u8>>> {
    let integer = |value: i64| match dtype {
        DType::Int64 => Some(value.to_le_bytes().to_vec()),
        DType::Int32 => Some(i32::try_from(value).ok()?.to_le_bytes().to_vec()),
        DType::UInt32 => Some(u32::try_from(value).ok()?.to_le_bytes().to_vec()),
        DType::UInt8 => Some(vec![value.try_into().ok()?]),
        _ => Some((value as f64).to_le_bytes().to_vec()),
    };
    let float = |value: f32| match dtype {
        DType::Float32 => Some(value.to_le_bytes().to_vec()),
        DType::Float64 => Some(f64::from(value).to_le_bytes().to_vec()),
        _ => (value.fract() == 0.0).then(|| integer(value as i64))?,
    };
    match (list, dtype) {
        (List::Bytes(list), DType::Bytes) => Some(list.value.clone()),
        (List::Bytes(list), DType::Str) => {
            list.value.iter().map(|value| str::from_utf8(value).is_ok().then(|| value.clone())).collect()
        }
        (List::Bytes(_), _) | (_, DType::Bytes | DType::Str) => None,
        (List::Int(_), DType::Float32) | (List::Float(_), DType::Int64) => None,
        (List::Int(list), _) => list.value.iter().copied().map(integer).collect(),
        (List::Float(list), _) => list.value.iter().copied().map(float).collect(),
    }
}

fn value_of(constant: &Constant) -> Vec<u8> {
    match constant {
        Constant::Numbers(memory) => memory.clone(),
        Constant::Strings(strings) => strings[0].clone(),
    }
}

fn width_of(field: &Field) -> Option<usize> {
    match field.arity {
        Arity::Exactly(count) | Arity::Padded { total: count, .. } => Some(count),
        Arity::Items(_) => None,
    }
}

/// The content of a feature that prost decoded, or `None` if it does not match the field.
fn expected_feature(feature: Option<&Feature>, field: &Field) -> Option<Cell> {
    let mut values = match (feature.and_then(|feature| feature.kind.as_ref()), &field.absence) {
        (Some(list), _) => converted(list, field.dtype)?,
        (None, Absence::Fail) => return None,
        (None, Absence::Null) => return Some(Cell::Null),
        (None, Absence::Empty) => Vec::new(),
        (None, Absence::Default(default)) => vec![value_of(default); width_of(field).unwrap_or(0)],
    };
    match &field.arity {
        Arity::Exactly(count) if values.len() != *count => return None,
        Arity::Items(item) if values.len() % item != 0 => return None,
        Arity::Padded { total, fill, .. } => values.resize(*total, value_of(fill)),
        _ => {}
    }
    Some(Cell::List(values.into_iter().map(Cell::Value).collect()))
}

fn expected_row(message: &SequenceExample, Schema { fields, closed, .. }: &Schema) -> Option<Vec<Cell>> {
    let (features, lists) = (&message.context.feature, &message.feature_lists.feature_list);
    let is_known = |key: &String, has_steps| {
        fields.iter().any(|field| field.key == *key && field.steps.is_some() == has_steps)
    };
    if *closed
        && !(features.keys().all(|key| is_known(key, false)) && lists.keys().all(|key| is_known(key, true)))
    {
        return None;
    }
    let cell = |field: &Field| match (&field.steps, lists.get(&field.key)) {
        (None, _) => expected_feature(features.get(&field.key), field),
        (Some(Absence::Fail), None) => None,
        (Some(Absence::Null), None) => Some(Cell::Null),
        (Some(_), steps) => steps
            .iter()
            .flat_map(|steps| &steps.feature)
            .map(|step| expected_feature(Some(step), field))
            .collect::<Option<_>>()
            .map(Cell::List),
    };
    fields.iter().map(cell).collect()
}

/// [`Column::seen`] and [`Column::kindless`].
fn expected_flags(messages: &[SequenceExample], Field { key, steps, .. }: &Field) -> (bool, bool) {
    if steps.is_some() {
        return (messages.iter().any(|message| message.feature_lists.feature_list.contains_key(key)), false);
    }
    let features = || messages.iter().filter_map(|message| message.context.feature.get(key));
    (features().count() > 0, features().any(|feature| feature.kind.is_none()))
}

fn cells_of(column: &Column, field: &Field) -> Vec<Cell> {
    let mut cells: Vec<Cell> = match &column.values {
        Values::Numbers(numbers) => {
            numbers.chunks(field.dtype.size()).map(|value| Cell::Value(value.to_vec())).collect()
        }
        Values::Strings(strings) => strings.iter().map(|value| Cell::Value(value.to_vec())).collect(),
    };
    if let Some(count) = width_of(field) {
        cells = cells.chunks(count).map(|values| Cell::List(values.to_vec())).collect();
    }
    let mut item = if let Arity::Items(item) = field.arity { item } else { 1 };
    assert_eq!(cells.len(), item * column.entries);
    column.layers.iter().fold(cells, |cells, layer| match layer {
        Layer::Splits(splits) => {
            // Only the innermost splits count items of several values.
            let item = std::mem::replace(&mut item, 1);
            let ends: Vec<usize> = splits.values::<i64>().iter().map(|end| *end as usize * item).collect();
            assert_eq!(ends.last(), Some(&cells.len()));
            ends.windows(2).map(|ends| Cell::List(cells[ends[0]..ends[1]].to_vec())).collect()
        }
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

pub fn in_memory(payloads: &[&[u8]]) -> Records {
    Records::from(&Strings::copy_of(payloads.iter().copied()).unwrap())
}

/// The decoder's fast paths read past the end of a record, so they need other bytes there.
fn followed_by_copies(payloads: &[&[u8]]) -> Records {
    let filler: Vec<u8> = payloads.concat().into_iter().chain([0x0a]).cycle().take(400).collect();
    let mut records = in_memory(&[payloads, &[&filler]].concat());
    records.items.pop();
    records
}

/// prost rejects a varint whose tenth byte is above 1. Our decoder drops the extra bits, as TensorFlow does.
fn may_overflow(record: &[u8]) -> bool {
    record
        .windows(10)
        .any(|bytes| bytes[..9].iter().all(|byte| *byte >= 0x80) && (2..0x80).contains(&bytes[9]))
}

/// Panics unless every SIMD level accepts, decodes and rejects the same records as prost.
/// Returns the numbers of accepted and rejected records.
pub fn compare_with_prost(records: &[Vec<u8>], schema: &Schema) -> (usize, usize) {
    let scope = match schema.has_steps() {
        _ if schema.closed => Scope::Everything,
        true => Scope::Sequence,
        false => Scope::Features,
    };
    let (mut valid, mut messages, mut rows, mut invalid) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for record in records {
        match SequenceExample::parse(record, scope)
            .ok()
            .map(|message| (expected_row(&message, schema), message))
        {
            Some((Some(row), message)) => {
                messages.push(message);
                valid.push(&record[..]);
                rows.push(row);
            }
            None if may_overflow(record) => {}
            _ => invalid.push(&record[..]),
        }
    }

    let placements = [in_memory, followed_by_copies];
    for simd in Simd::available() {
        let decoder = Decoder::new(schema.fields.clone(), schema.closed, simd);
        for place in placements {
            let batch = place(&valid)
                .process(&decoder, &Scheduler::inline())
                .unwrap_or_else(|fault| panic!("{fault:?}"));
            for (number, (column, field)) in batch.columns.iter().zip(&schema.fields).enumerate() {
                let expected: Vec<Cell> = rows.iter().map(|row| row[number].clone()).collect();
                assert_eq!(cells_of(column, field), expected, "{simd:?}, {field:?}");
                assert_eq!((column.seen, column.kindless), expected_flags(&messages, field), "{field:?}");
            }
        }
        let before = &valid[..valid.len().min(10)];
        for (number, record) in invalid.iter().enumerate() {
            let after = &before[..before.len().min(number % 5)];
            let records = placements[number / 5 % 2](&[before, &[record], after].concat());
            let fault = records.process(&decoder, &Scheduler::inline()).err();
            assert_eq!(fault.map(|fault| fault.row), Some(before.len()), "{simd:?}, {record:02x?}");
        }
    }
    (valid.len(), invalid.len())
}
