//! Compares the columnar decoder with prost, on usual, unusual and corrupt records.

mod oracle;

use fastrand::Rng;
use oracle::{KEYS, compare_with_prost, in_memory, random_fields};
use rapidrec_core::example::StatsCollector;
use rapidrec_core::example::messages::{Scope, SequenceExample};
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
struct Generator {
    rng: Rng,
    unusual_one_in: u32,
    /// If set, all records get their layout from this seed, and differ only in their values.
    layout_seed: Option<u64>,
}

impl Generator {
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

    fn feature(&mut self, key: usize, shape: &mut Rng) -> Vec<u8> {
        let kind = if self.pick_unusual() { self.rng.usize(..4) } else { key % 3 };
        let count = if key < 6 && !self.pick_unusual() { 1 + key / 3 * (key % 2) } else { shape.usize(..40) };
        let values = (0..count).map(|_| match kind {
            0 => field(1, &vec![self.rng.u8(..); shape.usize(..9).pow(2)]),
            1 => self.rng.u32(..).to_le_bytes().to_vec(),
            _ => varint((self.rng.u64(..) | 1 << 63) >> shape.u32(..64)),
        });
        let values: Vec<Vec<u8>> = values.collect();
        let fields = match kind {
            3 => return Vec::new(),
            0 => values,
            _ if self.pick_unusual() => values
                .iter()
                .map(|value| [&[if kind == 1 { 0x0d } else { 0x08 }][..], value].concat())
                .collect(),
            _ => vec![field(1, &values.concat())],
        };
        let list = field(kind as u8 + 1, &self.message(fields));
        self.message(vec![list])
    }

    fn map(&mut self, has_steps: bool, shape: &mut Rng) -> Vec<u8> {
        let mut keys: Vec<usize> = (0..if self.layout_seed.is_some() { 6 } else { KEYS.len() })
            .filter(|_| shape.u8(..8) > 0)
            .collect();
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
        let mut shape = Rng::with_seed(self.layout_seed.unwrap_or_else(|| self.rng.u64(..)));
        let mut sections = vec![field(1, &self.map(false, &mut shape))];
        if self.layout_seed.is_none() && shape.bool() {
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
    for seed in 0..600 {
        let mut generator = Generator {
            rng: Rng::with_seed(seed),
            unusual_one_in: [40, 400, 4000][seed as usize % 3],
            layout_seed: (seed % 4 == 0).then_some(seed),
        };
        let fields = random_fields(&mut generator.rng);
        let records: Vec<Vec<u8>> = (0..80).map(|_| generator.record()).collect();
        // After a failure, the last line printed names the seed.
        println!("seed {seed}");
        let (valid, invalid) = compare_with_prost(&records, &fields);
        (accepted, rejected) = (accepted + valid, rejected + invalid);
    }
    assert!(accepted > 20_000 && rejected > 3_000, "{accepted} accepted, {rejected} rejected");
}

#[test]
fn schema_stats_count_what_prost_decodes() {
    for seed in 0..200 {
        let mut generator = Generator { rng: Rng::with_seed(seed), unusual_one_in: 300, layout_seed: None };
        let records: Vec<Vec<u8>> = (0..40).map(|_| generator.record()).collect();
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
