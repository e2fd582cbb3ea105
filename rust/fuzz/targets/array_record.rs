//! No ArrayRecord chunk crashes the reader, even if its hashes are right.
#![no_main]

use highway::{HighwayHash, HighwayHasher, Key};
use rapidrec_core::source::{Compression, ReadOptions};

fn hash(bytes: &[u8]) -> u64 {
    let [first, second] = [b"Riegeli/", b"records\n"].map(|word| u64::from_le_bytes(*word));
    HighwayHasher::new(Key([first, second, first, second])).hash64(bytes)
}

// Each chunk is its number of records, their length, and its data. The file stays within its first 64 KiB.
libfuzzer_sys::fuzz_target!(|input: (Vec<(u8, u16, &[u8])>, &[u8], bool)| {
    let (chunks, tail, skip) = input;
    let mut file = vec![0; 24];
    for (records, payloads_len, data) in [(0, 0, &[][..])].into_iter().chain(chunks) {
        let words =
            [data.len() as u64, hash(data), u64::from(records) << 8 | u64::from(b'r'), payloads_len.into()];
        let (header, start) = (words.map(u64::to_le_bytes).concat(), file.len());
        file.extend([&hash(&header).to_le_bytes()[..], &header, data].concat());
        file.resize(file.len().max(start + usize::from(records)), 0);
    }
    file.extend(tail);
    let options = ReadOptions { compression: Some(Compression::ArrayRecord), skip, ..rapidrec_fuzz::PLAIN };
    if let (_, _, Some(error)) = rapidrec_fuzz::read(&file, options) {
        assert!(error.message.contains("ArrayRecord"), "{error}");
    }
});
