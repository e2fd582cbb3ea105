//! A whole ArrayRecord file gives its records. If its footer is wrong or its bytes are damaged, it gives no others.
#![no_main]

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use arbitrary::Arbitrary;
use prost::encoding::encode_varint;
use rapidrec_core::pipeline::{Limits, Scheduler};
use rapidrec_core::read::{BlockFile, BlockIndex, FileRange, Index, Layout, Payloads, Wanted, index_files};
use rapidrec_core::records::Records;
use rapidrec_core::source::{Compression, ReadOptions, SourceFile};
use rapidrec_fuzz::{PLAIN, check_is_expected, payloads_of, read, riegeli_header};

const MARKER_SPACING: usize = 1 << 16;

#[derive(Arbitrary, Debug)]
struct Input {
    /// The lengths of the records of each chunk.
    chunks: Vec<Vec<u16>>,
    /// Each is the place of a number in the footer or the postscript, and what is added to it.
    changes: Vec<(u8, i64)>,
    flips: Vec<(u32, u8)>,
    rows: Vec<u8>,
    is_compressed: bool,
    skip: bool,
}

struct File {
    bytes: Vec<u8>,
    is_compressed: bool,
}

impl File {
    /// Returns where the chunk starts.
    fn add_chunk(&mut self, records: &[Vec<u8>]) -> u64 {
        let stored = |bytes: Vec<u8>| match self.is_compressed {
            true => [varints([bytes.len() as u64]), zstd::bulk::compress(&bytes, 1).unwrap()].concat(),
            false => bytes,
        };
        let (sizes, payloads) =
            (stored(varints(records.iter().map(|each| each.len() as u64))), records.concat());
        let (payloads_len, compression) = (payloads.len(), if self.is_compressed { b'z' } else { 0 });
        let data = [vec![compression], varints([sizes.len() as u64]), sizes, stored(payloads)].concat();
        self.add(b'r', records.len(), payloads_len, &data)
    }

    fn add(&mut self, kind: u8, records: usize, payloads_len: usize, data: &[u8]) -> u64 {
        let (start, header) = (self.bytes.len(), riegeli_header(kind, records, payloads_len, data));
        for mut rest in [&header[..], data] {
            while !rest.is_empty() {
                if self.bytes.len().is_multiple_of(MARKER_SPACING) {
                    self.bytes.extend([0; 24]);
                }
                let room = MARKER_SPACING - self.bytes.len() % MARKER_SPACING;
                self.bytes.extend(rest.split_off(..room.min(rest.len())).unwrap());
            }
        }
        start as u64
    }

    fn pad(&mut self) {
        let len = match MARKER_SPACING - self.bytes.len() % MARKER_SPACING {
            MARKER_SPACING => return,
            room @ ..40 => room + MARKER_SPACING - 64,
            room => room - 40,
        };
        self.add(b'p', 0, 0, &vec![0; len]);
    }
}

fn varints(numbers: impl IntoIterator<Item = u64>) -> Vec<u8> {
    let mut bytes = Vec::new();
    numbers.into_iter().for_each(|number| encode_varint(number, &mut bytes));
    bytes
}

fn file_of(chunks: &[Vec<Vec<u8>>], input: &Input) -> Vec<u8> {
    let mut place = 0_u8;
    // The fields 1, 2, ... of a message.
    let mut message = |numbers: &[u64]| {
        varints((1..).zip(numbers).flat_map(|(field, number)| {
            place = place.wrapping_add(1);
            let change = input.changes.iter().find(|(changed, _)| *changed == place);
            [field << 3, number.wrapping_add_signed(change.map_or(0, |(_, by)| by >> 6 >> (by & 63)))]
        }))
    };
    let mut file = File { bytes: Vec::new(), is_compressed: input.is_compressed };
    file.add(b's', 0, 0, &[]);
    let totals = message(&[1, chunks.len() as u64, chunks.iter().map(Vec::len).sum::<usize>() as u64]);
    let totals = [&totals[..], b"\x22\x0agroup_size"].concat();
    let mut footer = vec![[vec![0x0a, totals.len() as u8], totals].concat()];
    for records in chunks {
        let payloads_len = records.iter().map(Vec::len).sum::<usize>();
        footer.push(message(&[file.add_chunk(records), payloads_len as u64, records.len() as u64]));
    }
    let postscript = message(&[file.add_chunk(&footer), 0x7193_0e70_4fda_e05e]);
    file.pad();
    file.is_compressed = false;
    file.add_chunk(&vec![postscript; 3]);
    file.pad();
    let len = file.bytes.len();
    input.flips.iter().for_each(|(place, bits)| file.bytes[*place as usize % len] ^= bits);
    file.bytes
}

/// Only a local file is read by single chunks.
fn read_rows(bytes: &[u8], rows: &[u8], options: ReadOptions) -> rapidrec_core::Result<Vec<(u64, Vec<u8>)>> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    std::io::Write::write_all(&mut file, bytes).unwrap();
    let source = SourceFile::local(0, file.path(), 1)?;
    let files = vec![FileRange::whole(source.clone())];
    let pipeline = index_files(files, Wanted::BlocksIfCompressed, options, Limits::for_threads(1))?;
    let Poll::Ready(Some(indexed)) = pipeline.poll(Duration::from_secs(60)) else { panic!("indexing hangs") };
    let Layout::Blocks(table) = indexed??.layout else { panic!("the file is compressed") };
    let index = BlockIndex::new(vec![BlockFile { source, table: Arc::new(table), options }], 0);
    let ids: Vec<u64> = rows.iter().filter_map(|row| u64::from(*row).checked_rem(index.records())).collect();
    let (mut records, scheduler) = (Records::default(), Scheduler::inline());
    index.gather(&ids, &mut records, &scheduler)?;
    let batch = records.process(&Payloads, &scheduler).map_err(|fault| fault.error)?;
    Ok(ids.into_iter().zip(payloads_of(&batch)).collect())
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let mut number = 0;
    let mut record = |len: &u16| {
        number += 1;
        vec![number; usize::from(*len) + 1]
    };
    let lengths = input.chunks.iter().filter(|lengths| !lengths.is_empty()).take(12);
    let chunks: Vec<Vec<Vec<u8>>> =
        lengths.map(|each| each.iter().take(3).map(&mut record).collect()).collect();
    let (bytes, records) = (file_of(&chunks, &input), chunks.concat());
    let is_intact = input.changes.is_empty() && input.flips.is_empty();

    let options = ReadOptions { compression: Some(Compression::ArrayRecord), skip: input.skip, ..PLAIN };
    let (scanned, skipped, failure) = read(&bytes, options);
    failure.iter().for_each(check_is_expected);
    assert!(failure.is_none() || !is_intact, "{failure:?}");
    assert!(scanned == records || failure.is_some() || !skipped.is_empty());

    match read_rows(&bytes, &input.rows, ReadOptions { skip: false, ..options }) {
        Ok(rows) if input.changes.is_empty() => {
            assert!(rows.iter().all(|(id, payload)| *payload == records[*id as usize]));
        }
        Ok(rows) => assert!(rows.iter().all(|(_, payload)| records.contains(payload))),
        Err(error) if is_intact => panic!("{error}"),
        Err(error) => check_is_expected(&error),
    }
});
