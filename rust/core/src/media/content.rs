//! Tells what a value holds from its first bytes, so that an error can say what to use instead.

/// Each format's name, and bytes that it has at an offset. The first match counts.
const SIGNATURES: [(&str, usize, &[u8]); 27] = [
    ("JPEG", 0, b"\xff\xd8\xff"),
    ("PNG", 0, b"\x89PNG\r\n\x1a\n"),
    ("TIFF", 0, b"II*\0"),
    ("TIFF", 0, b"MM\0*"),
    ("TIFF", 0, b"II+\0"),
    ("AVIF", 4, b"ftypavi"),
    ("HEIC", 4, b"ftyphei"),
    ("HEIC", 4, b"ftypmif1"),
    ("MP4", 4, b"ftyp"),
    ("JPEG 2000", 4, b"jP  \r\n"),
    ("JPEG 2000", 0, b"\xff\x4f\xff\x51"),
    ("JPEG XL", 4, b"JXL \r\n"),
    ("OpenEXR", 0, b"\x76\x2f\x31\x01"),
    ("DICOM", 128, b"DICM"),
    ("PGM", 0, b"P5\n"),
    ("PPM", 0, b"P6\n"),
    ("PDF", 0, b"%PDF-"),
    ("NPY", 0, b"\x93NUMPY"),
    ("gzip", 0, b"\x1f\x8b\x08"),
    ("zip", 0, b"PK\x03\x04"),
    ("FLAC", 0, b"fLaC"),
    ("Ogg", 0, b"OggS\0"),
    ("MP3", 0, b"ID3\x03"),
    ("MP3", 0, b"ID3\x04"),
    ("AIFF", 8, b"AIFF"),
    ("RF64", 0, b"RF64"),
    ("big-endian WAV", 0, b"RIFX"),
];
/// Longer text that has only the letters of base64 is unlikely to be anything else.
const MIN_BASE64_LEN: usize = 24;
const SHOWN_CHARACTERS: usize = 40;
/// Only this much of a value is examined, because it may be huge.
const EXAMINED_BYTES: usize = 4 << 10;

/// The name of the file format that `value` begins like.
pub fn format_of(value: &[u8]) -> Option<&'static str> {
    let has = |offset: usize, bytes: &[u8]| value.get(offset..).is_some_and(|rest| rest.starts_with(bytes));
    match value {
        // These signatures are short or plain text, so more of their headers must fit.
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', rest @ ..] if rest.len() >= 7 => Some("GIF"),
        [b'B', b'M', ..] if [12, 40, 52, 56, 64, 108, 124].iter().any(|len| has(14, &[*len, 0, 0, 0])) => {
            Some("BMP")
        }
        _ if has(0, b"RIFF") && has(8, b"WEBP") => Some("WebP"),
        _ if has(0, b"RIFF") && has(8, b"WAVE") => Some("WAV"),
        _ => SIGNATURES.iter().find(|(_, offset, bytes)| has(*offset, bytes)).map(|(name, ..)| *name),
    }
}

/// What `value` is and how to read it, as the end of an error message. `None` if that is not plain.
pub(super) fn explain(value: &[u8]) -> Option<String> {
    match (format_of(value), value) {
        (_, []) => Some("it is empty. Check how it was written.".into()),
        (Some("WAV"), _) => Some("it is a WAV file. Read it with Audio.".into()),
        (Some(name @ ("JPEG" | "PNG" | "BMP" | "GIF" | "WebP")), _) => {
            Some(format!("it is a {name} image. Read it with Image."))
        }
        (Some(name), _) => {
            Some(format!("it is in the {name} format. Read it as \"bytes\", and decode it in a transform."))
        }
        // A TensorProto starts with its dtype and its shape.
        (_, [0x08, 1..=23, 0x12, 0, ..] | [0x08, 1..=23, 0x12, _, 0x12, _, 0x08, ..]) => {
            Some("it is a serialized tensor. Read it with Tensor.".into())
        }
        _ => text_at_start(value).map(explain_text),
    }
}

/// The size and the first bytes of `value`.
pub(super) fn excerpt(value: &[u8]) -> String {
    format!("its {} bytes begin with \"{}\".", value.len(), value[..value.len().min(8)].escape_ascii())
}

fn text_at_start(value: &[u8]) -> Option<&str> {
    let start = &value[..value.len().min(EXAMINED_BYTES)];
    let text = start.utf8_chunks().next()?.valid();
    // The last character may have been cut.
    let is_whole = text.len() == value.len() || text.len() + 3 >= EXAMINED_BYTES;
    (is_whole && text.chars().all(|each| !each.is_control() || each.is_ascii_whitespace())).then_some(text)
}

fn explain_text(text: &str) -> String {
    let is_base64 = text.len() >= MIN_BASE64_LEN
        && text.bytes().all(|each| each.is_ascii_alphanumeric() || b"+/-_=\r\n".contains(&each))
        && text.bytes().any(|each| each.is_ascii_uppercase());
    let start: String = text.chars().take(SHOWN_CHARACTERS).collect();
    if is_base64 || (text.starts_with("data:") && text.contains(";base64,")) {
        return format!("it is base64, which begins {start:?}. Store the decoded bytes.");
    }
    format!("it is text, which begins {start:?}. Read it as \"str\", or store the file's content.")
}
