//! A file's blocks hold the records that a scan finds. If the file is damaged later, they hold no others.
#![no_main]

use std::io::Write;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use rapidrec_core::pipeline::Limits;
use rapidrec_core::read::{FileRange, Layout, Payloads, ReadPlan, Reader, Sequential, Wanted, index_files};
use rapidrec_core::source::ReadOptions;
use rapidrec_fuzz::{PLAIN, Piece, assemble, check_is_expected, file_of, framed, payloads_of, read};

const OPTIONS: ReadOptions = ReadOptions { compression: None, skip: true, ..PLAIN };

/// Long records between the pieces make the file large enough for several blocks.
fn stored(pieces: &[Piece], codec: u8) -> Vec<u8> {
    let part =
        |(number, piece)| [framed(&vec![number; 200_000]), assemble(std::slice::from_ref(piece))].concat();
    let parts: Vec<Vec<u8>> = (0..8).zip(pieces).map(part).collect();
    let gzip = |parts: &[Vec<u8>]| {
        let mut encoder =
            flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::new(u32::from(codec / 8 % 3)));
        for part in parts {
            encoder.write_all(part).and_then(|()| encoder.flush()).unwrap();
        }
        encoder.finish().unwrap()
    };
    match codec % 5 {
        0 => assemble(pieces),
        1 => parts.concat(),
        2 => gzip(&parts),
        3 => parts.chunks(1).flat_map(gzip).collect(),
        _ => parts.iter().flat_map(|part| zstd::bulk::compress(part, 1).unwrap()).collect(),
    }
}

fn flipped(mut bytes: Vec<u8>, flips: &[(u32, u8)]) -> Vec<u8> {
    let len = bytes.len();
    for (place, bits) in flips.iter().take(if len > 0 { 3 } else { 0 }) {
        bytes[*place as usize % len] ^= bits;
    }
    bytes
}

type Flips = Vec<(u32, u8)>;

libfuzzer_sys::fuzz_target!(|input: (u8, Flips, Flips, Vec<Piece>)| {
    let bytes = flipped(stored(&input.3, input.0), &input.1);
    let (scanned, _, failure) = read(&bytes, OPTIONS);
    assert!(failure.is_none(), "{failure:?}");
    let files = vec![FileRange::whole(file_of(&bytes))];
    let pipeline = index_files(files, Wanted::Blocks, OPTIONS, Limits::for_threads(1)).unwrap();
    let Poll::Ready(Some(Ok(Ok(indexed)))) = pipeline.poll(Duration::from_secs(60)) else {
        panic!("indexing failed")
    };
    let Layout::Blocks(table) = indexed.layout else { panic!("blocks were asked for") };
    let table = Arc::new(table);
    let through_table = |bytes: &[u8]| {
        let mut range = FileRange::whole(file_of(bytes));
        range.table = Some(Arc::clone(&table));
        let order = Box::new(Sequential::of_ranges(vec![range], OPTIONS));
        Reader::start(ReadPlan { skip_corrupt: true, ..ReadPlan::new(order, 1) }, Arc::new(Payloads)).unwrap()
    };
    let listed: Vec<_> = through_table(&bytes).flat_map(|batch| payloads_of(&batch.unwrap())).collect();
    // libdeflate reads the codes that deflate reserves, which zlib refuses. The checksums still decide.
    let has_reserved_code = indexed.skipped.iter().any(|each| each.error.message.contains(" code)"));
    let mut earlier = scanned.iter();
    assert!(listed.iter().all(|payload| earlier.any(|each| each == payload)));
    assert!(listed.len() == scanned.len() || has_reserved_code);
    let mut earlier = scanned.iter();
    for batch in through_table(&flipped(bytes, &input.2)) {
        match batch {
            Ok(batch) => {
                assert!(payloads_of(&batch).iter().all(|payload| earlier.any(|each| each == payload)))
            }
            Err(error) => check_is_expected(&error),
        }
    }
});
