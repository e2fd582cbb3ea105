//! Helpers for the fuzz targets: files in memory, and a simple reference reader.

mod wire;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arbitrary::Arbitrary;
use highway::{HighwayHash, HighwayHasher, Key};
use rapidrec_core::column::{Batch, Strings, Values};
use rapidrec_core::framing::Frames;
use rapidrec_core::media::{Codec, WithMedia};
use rapidrec_core::memory::Buffer;
use rapidrec_core::pipeline::Scheduler;
use rapidrec_core::read::{Payloads, ReadPlan, Reader, Sequential};
use rapidrec_core::records::Records;
use rapidrec_core::source::{Completion, Compression, ReadOptions, Remote, SourceFile};
use rapidrec_core::{Error, Skipped};
pub use wire::{Wire, encoded};

/// A fuzzer cannot guess checksums, so it builds files from these pieces.
#[derive(Arbitrary, Debug)]
pub enum Piece {
    Bytes(Vec<u8>),
    Frame(Vec<Piece>),
    /// A valid header that declares this length.
    Header(u64),
    /// Flips bits in one of the earlier bytes.
    Flip(u16, u8),
    Cut(u8),
}

pub fn assemble(pieces: &[Piece]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for piece in pieces {
        let len = bytes.len();
        match piece {
            Piece::Bytes(more) => bytes.extend(more),
            Piece::Frame(inner) => bytes.extend(framed(&assemble(inner))),
            Piece::Header(declared) => {
                let declared = (declared >> (declared & 63)).to_le_bytes();
                bytes.extend(declared.into_iter().chain(checksum(&declared)));
            }
            Piece::Flip(place, bits) if len > 0 => bytes[usize::from(*place) % len] ^= bits,
            Piece::Flip(..) => {}
            Piece::Cut(count) => bytes.truncate(len.saturating_sub(usize::from(*count))),
        }
    }
    bytes
}

pub fn framed(payload: &[u8]) -> Vec<u8> {
    let mut frames = Frames::with_capacity(0).unwrap();
    frames.push(payload).unwrap();
    frames.slice(0..1).to_vec()
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    let shift_bit = |crc: u32, _| crc >> 1 ^ ((crc & 1) * 0x82f6_3b78);
    let crc = !bytes.iter().fold(!0, |crc, byte| (0..8).fold(crc ^ u32::from(*byte), shift_bit));
    crc.rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

/// The payload of the frame that `bytes` begin with, if that is valid.
pub fn valid_payload(bytes: &[u8]) -> Option<&[u8]> {
    let (len, rest) = bytes.split_first_chunk::<8>()?;
    let (payload, footer) =
        rest.strip_prefix(&checksum(len))?.split_at_checked(u64::from_le_bytes(*len) as usize)?;
    footer.starts_with(&checksum(payload)).then_some(payload)
}

/// The header of an ArrayRecord chunk, with the right hashes.
pub fn riegeli_header(kind: u8, records: usize, payloads_len: usize, data: &[u8]) -> Vec<u8> {
    let [first, second] = [b"Riegeli/", b"records\n"].map(|word| u64::from_le_bytes(*word));
    let hash = |bytes: &[u8]| HighwayHasher::new(Key([first, second, first, second])).hash64(bytes);
    let words = [data.len() as u64, hash(data), (records as u64) << 8 | u64::from(kind), payloads_len as u64];
    let words = words.map(u64::to_le_bytes).concat();
    [&hash(&words).to_le_bytes()[..], &words].concat()
}

struct InMemory(Vec<u8>);

impl Remote for InMemory {
    fn fetch(&self, offsets: Range<u64>, completion: Completion) -> Box<dyn Send + Sync> {
        let (mut buffer, bytes) =
            (Buffer::with_capacity(0).unwrap(), offsets.start as usize..offsets.end as usize);
        completion.complete(self.0.get(bytes).ok_or(Error::usage("past the end")).and_then(|bytes| {
            buffer.extend(bytes)?;
            Ok(buffer)
        }));
        Box::new(())
    }

    fn has_ranges(&self) -> bool {
        true
    }
}

pub fn file_of(bytes: &[u8]) -> SourceFile {
    SourceFile::remote(0, Path::new("fuzzed"), bytes.len() as u64, "", Arc::new(InMemory(bytes.to_vec())))
}

pub const PLAIN: ReadOptions = ReadOptions {
    compression: Some(Compression::None),
    verify: true,
    mmap: false,
    defer_payload_checks: false,
    skip: false,
};

pub fn payloads_of(batch: &Batch) -> Vec<Vec<u8>> {
    let Values::Strings(strings) = &batch.columns[0].values else { panic!("payloads are strings") };
    strings.iter().map(<[u8]>::to_vec).collect()
}

/// The payloads, the skipped ranges, and the error that ended the read.
pub fn read(bytes: &[u8], options: ReadOptions) -> (Vec<Vec<u8>>, Vec<Skipped>, Option<Error>) {
    let order = Box::new(Sequential::new(vec![file_of(bytes)], options));
    let mut reader = Reader::start(ReadPlan::new(order, 1), Arc::new(Payloads)).unwrap();
    let mut failure = None;
    let batches = reader.by_ref().filter_map(|batch| batch.map_err(|error| failure = Some(error)).ok());
    let payloads = batches.flat_map(|batch| payloads_of(&batch)).collect();
    (payloads, std::mem::take(&mut reader.skipped), failure)
}

pub fn decode(codec: Codec, stored: &[u8]) {
    let records = Records::from(&Strings::copy_of([stored].into_iter()).unwrap());
    drop(records.process(&WithMedia::new(Payloads, [(0, String::new(), codec)]), &Scheduler::inline()));
}

/// A panic on another thread comes back as an error.
pub fn check_is_expected(error: &Error) {
    assert!(!error.message.contains("internal error"), "{error}");
}
