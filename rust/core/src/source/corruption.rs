//! Error messages for corrupt frames, truncated files and files of other formats.

use super::{Compression, foreign};
use crate::Error;
use crate::framing::Stop;
use crate::records::BAD_PAYLOAD;

/// Describes the frame at `offset`, where a walk stopped. `left` is the number of bytes from `offset` to the
/// end of the file, and `bytes` holds the first of them.
pub(crate) fn describe(stop: Stop, offset: u64, bytes: &[u8], left: u64) -> Error {
    const TRUNCATION_CAUSES: &str = "Its writer was not closed, or a copy is incomplete.";
    let has_no_header = offset == 0 && !matches!(stop, Stop::PartialFrame(_) | Stop::BadPayload);
    if has_no_header && let Some(format) = foreign::container(bytes) {
        return Error::corrupt(format!("not a TFRecord file: {format}")).at_offset(0).foreign();
    }
    let message = match (stop, if has_no_header { other_mistake(bytes) } else { None }) {
        (Stop::PartialFrame(len), _) => {
            format!("the file is truncated: it ends {left} bytes into a record of {len}. {TRUNCATION_CAUSES}")
        }
        (Stop::BadPayload, _) => BAD_PAYLOAD.to_owned(),
        (_, Some(format)) => format!("not a TFRecord file: {format}"),
        (Stop::TooLong(len), _) => format!(
            "the record declares {len} bytes, and the limit is 2 GiB. The file is damaged, or the record must be split."
        ),
        (Stop::BadHeader, _) if offset == 0 => "the first record's length does not match its checksum. \
             This is not a TFRecord file, or its start is damaged."
            .to_owned(),
        (Stop::BadHeader, _) => {
            "the record's length does not match its checksum, so the file is damaged here. \
             Restore it, or get the valid records with on_corrupt=\"skip\" or `rapidrec repair`."
                .to_owned()
        }
        (Stop::PartialHeader | Stop::RangeEnd, _) => {
            format!("the file is truncated: it ends {left} bytes into a record's header. {TRUNCATION_CAUSES}")
        }
    };
    Error::corrupt(message).at_offset(offset)
}

/// What else a file that starts with `head` may be, and what to do.
fn other_mistake(head: &[u8]) -> Option<&'static str> {
    let head = &head[..head.len().min(64)];
    if head.len() > 4 && head.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace()) {
        Some("it holds text. Check the path, and that the download succeeded.")
    } else if Compression::recognise(head) != Compression::None {
        Some("it looks compressed. Use compression=\"auto\", which removes one layer of compression.")
    } else {
        None
    }
}
