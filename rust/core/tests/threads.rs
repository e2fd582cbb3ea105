//! Any number of threads gives the records that were written, in order, and the same error.

mod support;

use std::io::Write;
use std::sync::Arc;

use fastrand::Rng;
use rapidrec_core::read::{Payloads, ReadPlan, Reader, Sequential};
use rapidrec_core::source::{ReadOptions, SourceFile};
use rapidrec_core::{Error, ErrorKind};
use support::{framed, noise, payloads_of, save};

/// About `total` bytes of payloads. Many contain valid frames, which mislead a search for a frame's start.
fn tricky_payloads(rng: &mut Rng, total: usize) -> Vec<Vec<u8>> {
    let (longest, mut payloads, mut len) = ([60, 3_000, 200_000, 5_000_000][rng.usize(..4)], Vec::new(), 0);
    while len < total {
        let size = rng.usize(..longest);
        let payload = match rng.u8(..4) {
            0 => vec![0; size],
            1 => noise(rng, size),
            _ => framed(&[noise(rng, size.min(500))]).repeat(size / 500 + 1),
        };
        len += payload.len() + 16;
        payloads.push(payload);
    }
    payloads
}

fn read(
    files: &[SourceFile],
    batch_size: u64,
    threads: usize,
    mmap: bool,
) -> (Vec<Vec<Vec<u8>>>, Option<Error>) {
    let order = Sequential::new(files.to_vec(), ReadOptions { mmap, ..ReadOptions::default() });
    let plan = ReadPlan { batch_size: Some(batch_size), ..ReadPlan::new(Box::new(order), threads) };
    let reader = Reader::start(plan, Arc::new(Payloads));
    let mut failure = None;
    let batches = reader.unwrap().filter_map(|batch| batch.map_err(|error| failure = Some(error)).ok());
    (batches.map(|batch| payloads_of(&batch)).collect(), failure)
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn batches_do_not_depend_on_threads() {
    for seed in 0..8 {
        let (mut rng, folder) = (Rng::with_seed(seed), tempfile::tempdir().unwrap());
        let shards: Vec<_> =
            [7_000_000, 0, 900, 3_000_000].map(|total| tricky_payloads(&mut rng, total)).into();
        let contents: Vec<_> = shards
            .iter()
            .map(|shard| if rng.u8(..3) == 0 { gzip(&framed(shard)) } else { framed(shard) })
            .collect();
        let (files, all) = (save(folder.path(), &contents), shards.concat());
        let batch_size = rng.usize(1..=all.len().min(5_000));
        for (threads, mmap) in [(1, true), (2, false), (3, true), (16, true), (16, false)] {
            let (batches, failure) = read(&files, batch_size as u64, threads, mmap);
            assert!(failure.is_none(), "seed {seed}: {failure:?}");
            assert!(
                batches.iter().map(Vec::as_slice).eq(all.chunks(batch_size)),
                "seed {seed}, {threads} threads"
            );
        }
    }
}

#[test]
fn corruption_anywhere_is_reported_after_exactly_the_records_before_it() {
    for seed in 0..24 {
        let (mut rng, folder) = (Rng::with_seed(seed), tempfile::tempdir().unwrap());
        let payloads = tricky_payloads(&mut rng, 6_000_000);
        let (corrupt_record, mut content) = (rng.usize(..payloads.len()), framed(&payloads));
        let offset = framed(&payloads[..corrupt_record]).len();
        let within =
            if rng.bool() { rng.usize(1..12) } else { rng.usize(1..payloads[corrupt_record].len() + 16) };
        match seed % 2 {
            0 => content[offset + within] ^= 1 << rng.u8(..8),
            _ => content.truncate(offset + within),
        }
        let files =
            save(folder.path(), &[if seed % 3 == 0 { gzip(&content) } else { content }, framed(&["later"])]);
        for (threads, mmap) in [(1, false), (5, true)] {
            let (batches, failure) = read(&files, 77, threads, mmap);
            let failure = failure.expect("the corruption is reported");
            assert!(matches!(failure.kind, ErrorKind::Corrupt), "seed {seed}: {failure}");
            assert_eq!(
                (failure.record, failure.offset),
                (Some(corrupt_record as u64), Some(offset as u64)),
                "seed {seed}"
            );
            assert!(batches.concat() == payloads[..corrupt_record], "seed {seed}, {threads} threads");
        }
    }
}
