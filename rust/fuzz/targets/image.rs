//! No image crashes its decoder. Start it with small images of each format in its corpus, each followed by two
//! bytes that choose the options.
#![no_main]

use rapidrec_core::media::{Codec, Fit, Image, ImageFormat, Interpolation, Normalization, Output, Sample};

/// A panic inside a decoding library becomes an error that names the record, so only our own panics are bugs.
fn ignore_library_panics() {
    let abort = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !panic.location().is_some_and(|location| location.file().contains("registry")) {
            abort(panic);
        }
    }));
}

libfuzzer_sys::fuzz_target!(init: ignore_library_panics(), |stored: &[u8]| {
    let Some((stored, &[first, second])) = stored.split_last_chunk() else { return };
    let choice = |bit: u32, bits: u32| usize::from(u16::from_le_bytes([first, second]) >> bit) % (1 << bits);
    let fits = [
        Fit::Stretch,
        Fit::Pad,
        Fit::CenterCrop { fraction: 0.6 },
        Fit::RandomCrop { area: (0.01, 1.0), aspect: (0.2, 4.0) },
    ];
    let as_indices = choice(0, 2) == 0;
    let filters = [Interpolation::Nearest, Interpolation::Bilinear, Interpolation::Bicubic];
    let normalization = (choice(2, 1) == 0).then_some(Normalization { mean: [0.5; 4], std: [0.2; 4] });
    let is_resized = choice(11, 2) > 0;
    let image = Image {
        size: is_resized.then_some((9, 7)),
        channels: Some([1, 1, 3, 4][choice(0, 2)]),
        sample: if choice(3, 2) == 0 { Sample::Word } else { Sample::Byte },
        as_indices,
        fit: is_resized.then_some(fits[choice(5, 2)]),
        interpolation: filters[choice(7, 2) % 3],
        random_flip: true,
        fast: choice(9, 1) == 0,
        output: Output { channels_first: choice(10, 1) == 0, normalization },
        format: ImageFormat::Png,
    };
    rapidrec_fuzz::decode(Codec::Region(image.clone()), stored);
    rapidrec_fuzz::decode(Codec::Image(image), stored);
});
