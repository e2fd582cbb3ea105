//! When corrupt data is skipped, every byte is either in a record that was read or in a reported range.
#![no_main]

use rapidrec_core::source::ReadOptions;
use rapidrec_fuzz::{PLAIN, Piece, assemble, read, valid_payload};

libfuzzer_sys::fuzz_target!(|pieces: Vec<Piece>| {
    let bytes = assemble(&pieces);
    let (payloads, skipped, failure) = read(&bytes, ReadOptions { skip: true, ..PLAIN });
    assert!(failure.is_none(), "{failure:?}");
    let (mut payloads, mut skipped, mut at) = (payloads.iter(), skipped.iter(), 0);
    while at < bytes.len() {
        at = match valid_payload(&bytes[at..]) {
            Some(payload) => {
                assert_eq!(payloads.next().map(Vec::as_slice), Some(payload));
                at + payload.len() + 16
            }
            None => {
                let range = skipped.next().expect("corrupt data is reported");
                assert!(range.error.offset == Some(at as u64) && range.end > range.error.offset);
                range.end.unwrap() as usize
            }
        };
    }
    assert!(at == bytes.len() && payloads.next().is_none() && skipped.next().is_none());
});
