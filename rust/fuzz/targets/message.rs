//! No payload crashes the decoder of other messages, and a message twice in a row is valid if it is valid once.
#![no_main]

use rapidrec_core::column::Strings;
use rapidrec_core::message::{Decoder, Field, Label, Type};
use rapidrec_core::pipeline::Scheduler;
use rapidrec_core::records::Records;

const SCALARS: [Type; 9] = [
    Type::Bool,
    Type::Varint32,
    Type::Varint64,
    Type::Sint32,
    Type::Sint64,
    Type::Fixed32,
    Type::Fixed64,
    Type::Bytes,
    Type::Text,
];

/// A random field. `columns` counts those that it and earlier fields give.
fn field_of(
    number: u32,
    label: Option<Label>,
    depth: usize,
    columns: &mut usize,
    rng: &mut fastrand::Rng,
) -> Field {
    let labels = [Label::Implicit, Label::Optional, Label::Repeated, Label::Map];
    let label = label.unwrap_or(labels[rng.usize(..if depth < 3 { 4 } else { 3 })]);
    let is_message = label == Label::Map || (depth < 3 && rng.u8(..3) == 0);
    let (numbers, inner_label) =
        if label == Label::Map { (1..3, Some(Label::Implicit)) } else { (1..6, None) };
    let fields =
        numbers.filter(|_| is_message).map(|each| field_of(each, inner_label, depth + 1, columns, rng));
    let fields = fields.collect();
    let stored_as = match is_message {
        true if label != Label::Map && rng.bool() => Type::Group,
        true => Type::Message,
        false => SCALARS[rng.usize(..SCALARS.len())],
    };
    let first_column = *columns;
    *columns += if is_message { 0 } else { rng.usize(1..3) };
    Field {
        path: String::new(),
        number,
        stored_as,
        label,
        oneof: (label == Label::Optional && rng.bool()).then_some(0),
        closed_enum: (stored_as == Type::Varint32 && rng.bool()).then(|| vec![0, 2]),
        default: vec![b'a'; rng.usize(..3)],
        columns: (first_column..*columns).collect(),
        fields,
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((seed, payload)) = bytes.split_first() else { return };
    let (mut rng, mut columns) = (fastrand::Rng::with_seed((*seed).into()), 0);
    let fields = (1..8).map(|number| field_of(number, None, 0, &mut columns, &mut rng)).collect();
    let decoder = Decoder::new(String::new(), fields);
    let decode = |payload: &[u8]| {
        let records = Records::from(&Strings::copy_of([payload, &[]].into_iter()).unwrap());
        records.process(&decoder, &Scheduler::inline()).map(|batch| assert_eq!(batch.columns.len(), columns))
    };
    if decode(payload).is_ok() {
        decode(&payload.repeat(2)).unwrap();
    }
});
