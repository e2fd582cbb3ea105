//! No TensorProto crashes its decoder, or makes it allocate too much memory.
#![no_main]

use rapidrec_core::media::{Codec, Element, Pattern, Tensor};

const DTYPES: [&str; 9] =
    ["bool", "uint8", "int16", "int64", "float16", "float32", "float64", "complex64", "bytes"];

libfuzzer_sys::fuzz_target!(|input: (u8, &[u8])| {
    let (choice, stored) = (usize::from(input.0), input.1);
    let element = Element::from_name(DTYPES[choice % DTYPES.len()]).unwrap();
    let shapes = [None, Some(vec![]), Some(vec![Some(2), Some(3)]), Some(vec![None, Some(2)])];
    rapidrec_fuzz::decode(
        Codec::Tensor(Tensor { element, shape: shapes[choice / 64].clone().map(Pattern) }),
        stored,
    );
});
