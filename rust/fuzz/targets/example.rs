//! The columnar decoder accepts, decodes and rejects the same records as prost.
#![no_main]

#[path = "../../core/tests/oracle/mod.rs"]
mod oracle;

use rapidrec_core::example::StatsCollector;
use rapidrec_core::pipeline::Scheduler;
use rapidrec_fuzz::{Wire, encoded};

libfuzzer_sys::fuzz_target!(|input: (u16, u8, Vec<Vec<Wire>>)| {
    let (seed, copies, records) = input;
    let schema = oracle::Schema::random(&mut fastrand::Rng::with_seed(seed.into()));
    let keys: Vec<_> =
        schema.keys.iter().map(|key: &oracle::Key| (key.name.as_str(), key.kind as u8)).collect();
    let records: Vec<Vec<u8>> = records.iter().take(6).map(|record| encoded(record, &keys)).collect();
    // Copies of the first record make the decoder use its fast path for a repeated layout.
    let copies = records.iter().take(1).cycle().take(usize::from(copies % 2) * 10);
    let records: Vec<Vec<u8>> = copies.chain(&records).cloned().collect();
    oracle::compare_with_prost(&records, &schema);
    drop(
        oracle::in_memory(&records.iter().map(Vec::as_slice).collect::<Vec<_>>())
            .process(&StatsCollector, &Scheduler::inline()),
    );
});
