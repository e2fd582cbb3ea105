//! No WAV file crashes its decoder.
#![no_main]

use rapidrec_core::media::{Audio, Codec};

libfuzzer_sys::fuzz_target!(|chunks: &[u8]| {
    for audio in [Audio::Int16, Audio::Int32, Audio::Float32, Audio::Float64] {
        rapidrec_fuzz::decode(Codec::Audio(audio), chunks);
        rapidrec_fuzz::decode(Codec::Audio(audio), &[b"RIFF\0\0\0\0WAVEfmt ", chunks].concat());
    }
});
