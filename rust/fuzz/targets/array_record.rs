//! No ArrayRecord chunk crashes the reader, even if its hashes are right.
#![no_main]

use rapidrec_core::source::{Compression, ReadOptions};

/// The number of records, their length, and the data.
type Chunk<'a> = (u8, u16, &'a [u8]);

// The file stays within its first 64 KiB. `array_record_footer` makes whole files.
libfuzzer_sys::fuzz_target!(|input: (Vec<Chunk>, &[u8], bool)| {
    let (chunks, tail, skip) = input;
    let mut file = vec![0; 24];
    for (records, payloads_len, data) in [(0, 0, &[][..])].into_iter().chain(chunks) {
        let start = file.len();
        file.extend(rapidrec_fuzz::riegeli_header(b'r', records.into(), payloads_len.into(), data));
        file.extend(data);
        file.resize(file.len().max(start + usize::from(records)), 0);
    }
    file.extend(tail);
    let options = ReadOptions { compression: Some(Compression::ArrayRecord), skip, ..rapidrec_fuzz::PLAIN };
    if let (_, _, Some(error)) = rapidrec_fuzz::read(&file, options) {
        assert!(error.message.contains("ArrayRecord"), "{error}");
    }
});
