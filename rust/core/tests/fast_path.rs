//! Compares the columnar decoder with prost, on usual, unusual and corrupt records.

mod oracle;

use fastrand::Rng;
use oracle::{Key, Schema, compare_with_prost, in_memory};
use rapidrec_core::column::Kind;
use rapidrec_core::example::messages::{Scope, SequenceExample};
use rapidrec_core::example::{Absence, Field, StatsCollector};
use rapidrec_core::pipeline::Scheduler;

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

/// Generates random records. On average, one in `unusual_one_in` choices gives an unusual layout.
struct Generator<'a> {
    rng: Rng,
    schema: &'a Schema,
    unusual_one_in: u32,
    /// If set, most records get their layout from this seed, and differ only in their values.
    layout_seed: Option<u64>,
    /// The most values in a list, unless its key fixes their number.
    longest_list: usize,
}

impl Generator<'_> {
    fn pick_unusual(&mut self) -> bool {
        self.rng.u32(..self.unusual_one_in) == 0
    }

    fn message(&mut self, mut fields: Vec<Vec<u8>>) -> Vec<u8> {
        if self.pick_unusual() {
            let extra =
                if fields.is_empty() || self.rng.bool() { vec![9 << 3, 1] } else { fields[0].clone() };
            fields.push(extra);
        }
        if self.pick_unusual() {
            self.rng.shuffle(&mut fields);
        }
        fields.concat()
    }

    fn feature(&mut self, key: &Key, shape: &mut Rng) -> Vec<u8> {
        let kind = match self.pick_unusual() {
            true => [Kind::Bytes, Kind::Float, Kind::Int][self.rng.usize(..3)],
            false => key.kind,
        };
        let count = match key.count {
            Some(count) if !self.pick_unusual() => count,
            _ => shape.usize(..=self.longest_list),
        };
        let bits = if self.pick_unusual() { 64 } else { key.bits };
        let values = (0..count).map(|_| match kind {
            Kind::Bytes => {
                let len = shape.usize(..if count == 1 { 14 } else { 4 }).pow(2);
                field(1, &vec![self.rng.u8(..) >> 8_u32.saturating_sub(bits); len])
            }
            Kind::Float if bits == 1 => f32::from(self.rng.bool()).to_le_bytes().to_vec(),
            Kind::Float => self.rng.u32(..).to_le_bytes().to_vec(),
            Kind::Int if bits == 1 => varint(self.rng.u64(..2)),
            Kind::Int => varint((self.rng.u64(..) | 1 << 63) >> shape.u32(64 - bits..64)),
        });
        let values: Vec<Vec<u8>> = values.collect();
        let fields = match kind {
            Kind::Bytes => values,
            _ if self.pick_unusual() => values
                .iter()
                .map(|value| [&[if kind == Kind::Float { 0x0d } else { 0x08 }][..], value].concat())
                .collect(),
            _ if count == 0 && shape.bool() => Vec::new(),
            _ if count > 0 && self.pick_unusual() => vec![field(1, values.concat().split_last().unwrap().1)],
            _ => vec![field(1, &values.concat())],
        };
        let list = field(kind as u8 + 1, &self.message(fields));
        self.message(vec![list])
    }

    /// Whether to leave out a key or a value. Most records must fit the schema, or they would test little.
    fn pick_missing(&mut self, key: &Key, shape: &mut Rng) -> bool {
        let is_required = |field: &Field| {
            field.key == key.name
                && (matches!(field.absence, Absence::Fail) || matches!(field.steps, Some(Absence::Fail)))
        };
        (shape.u8(..12) == 0 && !self.schema.fields.iter().any(is_required)) || self.pick_unusual()
    }

    fn feature_or_none(&mut self, key: &Key, shape: &mut Rng) -> Vec<u8> {
        let is_kindless = self.layout_seed.is_none() && self.pick_missing(key, shape);
        if is_kindless { Vec::new() } else { self.feature(key, shape) }
    }

    fn map(&mut self, has_steps: bool, shape: &mut Rng) -> Vec<u8> {
        let mut keys: Vec<&Key> =
            self.schema.keys.iter().filter(|key| !self.pick_missing(key, shape)).collect();
        shape.shuffle(&mut keys);
        let entries = keys.into_iter().map(|key| {
            let value = match has_steps {
                false => self.feature_or_none(key, shape),
                true => {
                    let steps =
                        (0..shape.usize(..5)).map(|_| field(1, &self.feature_or_none(key, shape))).collect();
                    self.message(steps)
                }
            };
            let mut name = key.name.clone().into_bytes();
            if self.pick_unusual() && !name.is_empty() {
                // A key that differs from a wanted one in one bit must not match its template.
                let place = self.rng.usize(..name.len());
                name[place] ^= 1 << self.rng.u8(..8);
            }
            let mut fields = vec![field(1, &name), field(2, &value)];
            fields.retain(|field| field.len() > 2 || shape.bool());
            field(1, &self.message(fields))
        });
        let entries = entries.collect();
        self.message(entries)
    }

    fn record(&mut self) -> Vec<u8> {
        let mut shape =
            Rng::with_seed(self.layout_seed.filter(|_| self.rng.u8(..20) > 0).unwrap_or(self.rng.u64(..)));
        let mut sections = vec![field(1, &self.map(false, &mut shape))];
        if self.schema.has_steps() || shape.u8(..if self.schema.closed { 40 } else { 8 }) == 0 {
            sections.push(field(2, &self.map(true, &mut shape)));
        }
        let mut record = self.message(sections);
        if self.rng.u32(..self.unusual_one_in / 20 + 1) == 0 {
            let place = self.rng.usize(..record.len());
            record[place] ^= 1 << self.rng.u8(..8);
        }
        record
    }
}

#[test]
fn columns_equal_what_prost_decodes() {
    let (mut accepted, mut rejected) = (0, 0);
    let seeds: usize = std::env::var("RAPIDREC_SEEDS").map_or(400, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds as u64 {
        let mut rng = Rng::with_seed(seed);
        let schema = Schema::random(&mut rng);
        let has_few_keys = schema.keys.len() < 20;
        let mut generator = Generator {
            schema: &schema,
            unusual_one_in: [20, 100, 1000][rng.usize(..3)] * schema.keys.len() as u32,
            layout_seed: (seed % 4 == 0).then_some(seed),
            longest_list: if has_few_keys { [3, 3, 3, 40, 40, 40, 40, 600][rng.usize(..8)] } else { 3 },
            rng,
        };
        let count = if has_few_keys && generator.longest_list < 600 { 80 } else { 12 };
        let records: Vec<Vec<u8>> = (0..count).map(|_| generator.record()).collect();
        // After a failure, the last line printed names the seed.
        println!("seed {seed}");
        let (valid, invalid) = compare_with_prost(&records, &schema);
        (accepted, rejected) = (accepted + valid, rejected + invalid);
    }
    assert!(accepted > 40 * seeds && rejected > 3 * seeds, "{accepted} accepted, {rejected} rejected");
}

#[test]
fn lists_too_long_for_a_run_equal_what_prost_decodes() {
    for seed in 0..12 {
        let mut rng = Rng::with_seed(seed);
        let mut schema = Schema::random(&mut rng);
        schema.keys.retain(|key| key.count.is_none() && key.kind != Kind::Bytes);
        schema.keys.truncate(1);
        schema
            .fields
            .retain(|field| field.steps.is_none() && schema.keys.iter().any(|key| key.name == field.key));
        let mut generator = Generator {
            rng,
            schema: &schema,
            unusual_one_in: 10_000,
            layout_seed: None,
            longest_list: 70_000,
        };
        let records: Vec<Vec<u8>> = (0..4).map(|_| generator.record()).collect();
        assert!(compare_with_prost(&records, &schema).0 > 0, "seed {seed}");
    }
}

#[test]
fn schema_stats_count_what_prost_decodes() {
    for seed in 0..100 {
        let mut rng = Rng::with_seed(seed);
        let schema = &Schema::random(&mut rng);
        let mut generator =
            Generator { rng, schema, unusual_one_in: 300, layout_seed: None, longest_list: 9 };
        let records: Vec<Vec<u8>> = (0..20).map(|_| generator.record()).collect();
        let parsed = records.iter().filter_map(|record| {
            Some((&record[..], SequenceExample::parse(record, Scope::Everything).ok()?))
        });
        let (valid, messages): (Vec<&[u8]>, Vec<SequenceExample>) = parsed.unzip();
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
        let stats = in_memory(&valid).process(&StatsCollector, &Scheduler::inline()).unwrap();
        let counted = stats
            .features
            .into_iter()
            .map(|feature| ((feature.key, feature.is_list), (feature.records, feature.kindless)));
        assert_eq!(counted.collect::<std::collections::BTreeMap<_, _>>(), expected, "seed {seed}");
    }
}
