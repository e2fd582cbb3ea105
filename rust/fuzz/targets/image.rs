//! No JPEG or PNG crashes its decoder. Start it with some small images in its corpus.
#![no_main]

use rapidrec_core::media::{Codec, Fit, Image, ImageFormat, Sample};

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
    let Some((&choice, stored)) = stored.split_last() else { return };
    let image = Image {
        size: Some((9, 7)),
        channels: Some([1, 3, 4, 3][usize::from(choice & 3)]),
        sample: Sample::Byte,
        fit: Some([Fit::Stretch, Fit::RandomCrop][usize::from(choice >> 2 & 1)]),
        random_flip: true,
        fast: choice & 8 > 0,
        format: ImageFormat::Png,
    };
    rapidrec_fuzz::decode(Codec::Image(image), stored);
});
