//! The columnar decoder accepts, decodes and rejects the same records as prost.
#![no_main]

#[path = "../../core/tests/oracle/mod.rs"]
mod oracle;

use arbitrary::Arbitrary;
use rapidrec_core::example::StatsCollector;
use rapidrec_core::pipeline::Scheduler;

/// A piece of a protobuf message. All variants except `Bytes` get correct lengths and known keys.
#[derive(Arbitrary, Debug)]
enum Wire {
    Bytes(Vec<u8>),
    Field(u8, Vec<Wire>),
    Entry(u8, Vec<Wire>),
    /// A map entry whose Feature has the kind that the schema expects for its key.
    List(u8, Vec<Wire>),
    /// The same, for a feature list.
    Steps(u8, Vec<Vec<Wire>>),
}

fn field(number: u8, content: &[u8]) -> Vec<u8> {
    let len = if content.len() < 128 {
        vec![content.len() as u8]
    } else {
        vec![content.len() as u8 | 128, (content.len() >> 7) as u8]
    };
    [&[number << 3 | 2][..], &len, content].concat()
}

fn encoded(pieces: &[Wire], keys: &[oracle::Key]) -> Vec<u8> {
    let key_at = |place: &u8| &keys[usize::from(*place) % keys.len()];
    let entry =
        |place, value: &[u8]| field(1, &[field(1, key_at(place).name.as_bytes()), field(2, value)].concat());
    let list = |place, values| field(1 + key_at(place).kind as u8, &field(1, &encoded(values, keys)));
    let bytes = pieces.iter().flat_map(|piece| match piece {
        Wire::Bytes(bytes) => bytes.clone(),
        Wire::Field(number, inner) => field(1 + number % 4, &encoded(inner, keys)),
        Wire::Entry(place, value) => entry(place, &encoded(value, keys)),
        Wire::List(place, values) => entry(place, &list(place, values)),
        Wire::Steps(place, steps) => {
            entry(place, &steps.iter().flat_map(|values| field(1, &list(place, values))).collect::<Vec<_>>())
        }
    });
    bytes.collect()
}

libfuzzer_sys::fuzz_target!(|input: (u16, u8, Vec<Vec<Wire>>)| {
    let (seed, copies, records) = input;
    let schema = oracle::Schema::random(&mut fastrand::Rng::with_seed(seed.into()));
    let records: Vec<Vec<u8>> = records.iter().take(6).map(|record| encoded(record, &schema.keys)).collect();
    // Copies of the first record make the decoder use its fast path for a repeated layout.
    let copies = records.iter().take(1).cycle().take(usize::from(copies % 2) * 10);
    let records: Vec<Vec<u8>> = copies.chain(&records).cloned().collect();
    oracle::compare_with_prost(&records, &schema);
    drop(
        oracle::in_memory(&records.iter().map(Vec::as_slice).collect::<Vec<_>>())
            .process(&StatsCollector, &Scheduler::inline()),
    );
});
