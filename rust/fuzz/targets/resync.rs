//! Skipping accounts for every byte: each is in a sound record that was delivered, or in a reported loss.
#![no_main]

use rapidrec_core::source::ReadOptions;
use rapidrec_fuzz::{PLAIN, Piece, assemble, read, sound_payload};

libfuzzer_sys::fuzz_target!(|pieces: Vec<Piece>| {
    let bytes = assemble(&pieces);
    let (payloads, losses, failure) = read(&bytes, ReadOptions { skip: true, ..PLAIN });
    assert!(failure.is_none(), "{failure:?}");
    let (mut payloads, mut losses, mut at) = (payloads.iter(), losses.iter(), 0);
    while at < bytes.len() {
        at = match sound_payload(&bytes[at..]) {
            Some(payload) => {
                assert_eq!(payloads.next().map(Vec::as_slice), Some(payload));
                at + payload.len() + 16
            }
            None => {
                let loss = losses.next().expect("damage is reported");
                assert!(loss.error.offset == Some(at as u64) && loss.end > loss.error.offset);
                loss.end.unwrap() as usize
            }
        };
    }
    assert!(at == bytes.len() && payloads.next().is_none() && losses.next().is_none());
});
