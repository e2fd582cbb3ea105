//! The columnar decoder against prost, on records in usual, unusual and damaged layouts.

use fastrand::Rng;
use rapidrec_core::column::{Column, DType, Layer, Strings, Values};
use rapidrec_core::example::messages::{Feature, List, Scope, SequenceExample};
use rapidrec_core::example::{Absence, Arity, Decoder, Field, Surveyor};
use rapidrec_core::pipeline::Crew;
use rapidrec_core::records::Records;
use rapidrec_core::simd::Simd;

const KEYS: [&str; 10] = [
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

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    [bytes, vec![value as u8]].concat()
}

fn field(number: u8, content: &[u8]) -> Vec<u8> {
    [&[number << 3 | 2][..], &varint(content.len() as u64), content].concat()
}

/// Writes records, straying from the usual layout once in `oddness` choices.
struct Maker {
    rng: Rng,
    oddness: u32,
    /// Whether all records get the same layout, and differ only in their values.
    rigid: Option<u64>,
}

impl Maker {
    fn odd(&mut self) -> bool {
        self.rng.u32(..self.oddness) == 0
    }

    fn message(&mut self, mut fields: Vec<Vec<u8>>) -> Vec<u8> {
        if self.odd() {
            let extra =
                if fields.is_empty() || self.rng.bool() { vec![9 << 3, 1] } else { fields[0].clone() };
            fields.push(extra);
        }
        if self.odd() {
            self.rng.shuffle(&mut fields);
        }
        fields.concat()
    }

    fn feature(&mut self, key: usize, shape: &mut Rng) -> Vec<u8> {
        let kind = if self.odd() { self.rng.usize(..4) } else { key % 3 };
        let count = if key < 6 && !self.odd() { 1 + key / 3 * (key % 2) } else { shape.usize(..40) };
        let values = (0..count).map(|_| match kind {
            0 => field(1, &vec![self.rng.u8(..); shape.usize(..9).pow(2)]),
            1 => self.rng.u32(..).to_le_bytes().to_vec(),
            _ => varint((self.rng.u64(..) | 1 << 63) >> shape.u32(..64)),
        });
        let values: Vec<Vec<u8>> = values.collect();
        let fields = match kind {
            3 => return Vec::new(),
            0 => values,
            _ if self.odd() => values
                .iter()
                .map(|value| [&[if kind == 1 { 0x0d } else { 0x08 }][..], value].concat())
                .collect(),
            _ => vec![field(1, &values.concat())],
        };
        let list = field(kind as u8 + 1, &self.message(fields));
        self.message(vec![list])
    }

    fn map(&mut self, has_steps: bool, shape: &mut Rng) -> Vec<u8> {
        let mut keys: Vec<usize> =
            (0..if self.rigid.is_some() { 6 } else { KEYS.len() }).filter(|_| shape.u8(..8) > 0).collect();
        shape.shuffle(&mut keys);
        let entries = keys.into_iter().map(|key| {
            let value = match has_steps {
                false => self.feature(key, shape),
                true => {
                    let steps = (0..shape.usize(..6)).map(|_| field(1, &self.feature(key, shape))).collect();
                    self.message(steps)
                }
            };
            field(1, &self.message(vec![field(1, KEYS[key].as_bytes()), field(2, &value)]))
        });
        let entries = entries.collect();
        self.message(entries)
    }

    fn record(&mut self) -> Vec<u8> {
        let mut shape = Rng::with_seed(self.rigid.unwrap_or_else(|| self.rng.u64(..)));
        let mut sections = vec![field(1, &self.map(false, &mut shape))];
        if self.rigid.is_none() && shape.bool() {
            sections.push(field(2, &self.map(true, &mut shape)));
        }
        let mut record = self.message(sections);
        if self.rng.u32(..self.oddness / 20 + 1) == 0 {
            let place = self.rng.usize(..record.len());
            record[place] ^= 1 << self.rng.u8(..8);
        }
        record
    }
}

/// A column's content, in a form that can be compared.
#[derive(Clone, Debug, PartialEq)]
enum Cell {
    Null,
    Value(Vec<u8>),
    List(Vec<Cell>),
}

/// What prost's message says a feature holds, or `None` if that does not fit the field.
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

fn random_fields(rng: &mut Rng) -> Vec<Field> {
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

fn in_memory(payloads: &[&[u8]]) -> Records {
    Records::from(&Strings::copy_of(payloads.iter().copied()).unwrap())
}

/// prost refuses a tenth varint byte above 1, where we follow TensorFlow and drop the surplus bits.
fn may_overflow(record: &[u8]) -> bool {
    record
        .windows(10)
        .any(|bytes| bytes[..9].iter().all(|byte| *byte >= 0x80) && (2..0x80).contains(&bytes[9]))
}

#[test]
fn columns_equal_what_prost_decodes() {
    let (mut accepted, mut refused) = (0, 0);
    for seed in 0..600 {
        let mut maker = Maker {
            rng: Rng::with_seed(seed),
            oddness: [40, 400, 4000][seed as usize % 3],
            rigid: (seed % 4 == 0).then_some(seed),
        };
        let fields = random_fields(&mut maker.rng);
        let scope =
            if fields.iter().any(|field| field.steps.is_some()) { Scope::Sequence } else { Scope::Features };
        let records: Vec<Vec<u8>> = (0..80).map(|_| maker.record()).collect();
        let (mut sound, mut rows, mut unsound) = (Vec::new(), Vec::new(), Vec::new());
        for record in &records {
            match SequenceExample::parse(record, scope).ok().map(|message| expected_row(&message, &fields)) {
                Some(Some(row)) => (sound.push(&record[..]), rows.push(row)).0,
                None if may_overflow(record) => {}
                _ => unsound.push(&record[..]),
            }
        }
        (accepted, refused) = (accepted + sound.len(), refused + unsound.len());

        for simd in Simd::available() {
            let decoder = Decoder::new(fields.clone(), false, simd);
            let batch = in_memory(&sound)
                .process(&decoder, &Crew::solo())
                .unwrap_or_else(|fault| panic!("{seed}: {fault:?}"));
            for (place, (column, field)) in batch.columns.iter().zip(&fields).enumerate() {
                let expected: Vec<Cell> = rows.iter().map(|row| row[place].clone()).collect();
                assert_eq!(cells_of(column, field), expected, "seed {seed}, {simd:?}, {field:?}");
            }
            let neighbours = &sound[..sound.len().min(10)];
            for record in &unsound {
                let fault = in_memory(&[neighbours, &[record], neighbours].concat())
                    .process(&decoder, &Crew::solo())
                    .err();
                assert_eq!(
                    fault.map(|fault| fault.row),
                    Some(neighbours.len()),
                    "seed {seed}, {simd:?}, {record:02x?}"
                );
            }
        }
    }
    assert!(accepted > 20_000 && refused > 3_000, "{accepted} accepted, {refused} refused");
}

#[test]
fn a_survey_counts_what_prost_decodes() {
    for seed in 0..200 {
        let mut maker = Maker { rng: Rng::with_seed(seed), oddness: 300, rigid: None };
        let records: Vec<Vec<u8>> = (0..40).map(|_| maker.record()).collect();
        let parsed = records.iter().filter_map(|record| {
            Some((&record[..], SequenceExample::parse(record, Scope::Everything).ok()?))
        });
        let (sound, messages): (Vec<&[u8]>, Vec<SequenceExample>) = parsed.unzip();
        let mut expected = std::collections::BTreeMap::new();
        for message in &messages {
            let plain = message
                .context
                .feature
                .iter()
                .map(|(key, feature)| (key, false, std::slice::from_ref(feature)));
            let lists =
                message.feature_lists.feature_list.iter().map(|(key, steps)| (key, true, &steps.feature[..]));
            for (key, is_list, features) in plain.chain(lists) {
                let (records, kindless) = expected.entry((key.clone(), is_list)).or_insert((0, 0));
                *records += 1;
                *kindless += features.iter().filter(|feature| feature.kind.is_none()).count() as u64;
            }
        }
        let survey = in_memory(&sound).process(&Surveyor, &Crew::solo()).unwrap();
        let counted = survey
            .features
            .into_iter()
            .map(|stats| ((stats.key, stats.is_list), (stats.records, stats.kindless)));
        assert_eq!(counted.collect::<std::collections::BTreeMap<_, _>>(), expected, "seed {seed}");
    }
}
