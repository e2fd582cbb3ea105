//! Reading gives the frames before the first corrupt one, and then an error if there is one.
#![no_main]

use rapidrec_core::source::ReadOptions;
use rapidrec_fuzz::{PLAIN, Piece, assemble, read, valid_payload};

libfuzzer_sys::fuzz_target!(|pieces: Vec<Piece>| {
    let bytes = assemble(&pieces);
    let (mut expected, mut rest) = (Vec::new(), &bytes[..]);
    while let Some(payload) = valid_payload(rest) {
        expected.push(payload);
        rest = &rest[payload.len() + 16..];
    }
    let (payloads, _, failure) = read(&bytes, PLAIN);
    assert_eq!(payloads, expected);
    assert_eq!(
        failure.map(|error| error.offset),
        (!rest.is_empty()).then_some(Some((bytes.len() - rest.len()) as u64))
    );
    // Without checksums, and with compression detection, any result is allowed except a crash.
    read(&bytes, ReadOptions { compression: None, verify: false, ..PLAIN });
});
