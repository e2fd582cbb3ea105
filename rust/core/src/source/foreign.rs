//! Recognises formats that are often mistaken for TFRecord.

const MAGIC_NUMBERS: [(&[u8], &str); 15] = [
    (b"version https://git-lfs", "it is a Git LFS pointer. Run `git lfs pull` to fetch the data."),
    (
        b"\x89rrindex",
        "it is a rapidrec index. Pass it as index=, and end its name in .index so that it is not read as data.",
    ),
    (b"BZh", "it is compressed with bzip2. Decompress it first."),
    (b"\xfd7zXZ", "it is compressed with xz. Decompress it first."),
    (b"\x04\x22\x4d\x18", "it is compressed with LZ4. Decompress it first."),
    (b"\x89LZO", "it is compressed with LZO. Decompress it first."),
    (b"\xff\x06\0\0sNaPpY", SNAPPY),
    (b"\x82SNAPPY\0", SNAPPY),
    (b"PK\x03\x04", "it is a zip archive. Unpack it first."),
    (b"7z\xbc\xaf\x27\x1c", "it is a 7z archive. Unpack it first."),
    (b"PAR1", "it is a Parquet file."),
    (b"ARROW1", "it is an Arrow file."),
    (b"Obj\x01", "it is an Avro file."),
    (b"SEQ\x06", "it is a Hadoop SequenceFile."),
    (
        b"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f",
        "it is an ArrayRecord file. Use compression=\"auto\", and decompress it first if it is compressed as a whole.",
    ),
];
const SNAPPY: &str = "it is compressed with Snappy. Decompress it first.";
/// Hadoop's and TensorFlow's blocks have 256 KiB by default.
const MAX_BLOCK_LEN: usize = 16 << 20;

/// If a file that starts with `head` has another binary format: its name, and what to do.
///
/// Such a file may contain some frames verbatim, so it must not be searched for valid records.
pub(super) fn container(head: &[u8]) -> Option<&'static str> {
    if let Some((_, format)) = MAGIC_NUMBERS.iter().find(|(magic, _)| head.starts_with(magic)) {
        return Some(format);
    }
    if head.get(257..262) == Some(b"ustar") {
        return Some("it is a tar archive. Unpack it first.");
    }
    // These formats have no magic number, but start with big-endian lengths. In a frame, bytes 4 to 7 are 0.
    let (first, rest) = split_length(head)?;
    if is_snappy_block(rest, first) {
        return Some(SNAPPY);
    }
    let (second, _) = split_length(rest)?;
    (second <= max_compressed_len(first) && !is_hadoop_snappy(head)).then_some(
        "it is compressed with a Hadoop codec, such as LZ4. Decompress it first: `hadoop fs -text`.",
    )
}

/// Whether a file that starts with `head` was written by Hadoop's Snappy codec. An empty one is a length of 0.
pub(super) fn is_hadoop_snappy(head: &[u8]) -> bool {
    let second = split_length(head).and_then(|(_, rest)| split_length(rest));
    head == [0; 4] || second.is_some_and(|(len, block)| is_snappy_block(block, len))
}

fn split_length(bytes: &[u8]) -> Option<(usize, &[u8])> {
    let (word, rest) = bytes.split_first_chunk()?;
    let len = u32::from_be_bytes(*word) as usize;
    (1..=MAX_BLOCK_LEN).contains(&len).then_some((len, rest))
}

fn max_compressed_len(len: usize) -> usize {
    32 + len + len / 6
}

/// A Snappy block starts with its inflated length and then a literal. It compresses at most 22 times.
fn is_snappy_block(mut block: &[u8], len: usize) -> bool {
    let Ok(inflated @ 1..=MAX_BLOCK_LEN) = prost::decode_length_delimiter(&mut block) else { return false };
    let starts_with_literal = block.first().is_some_and(|tag| tag & 3 == 0);
    starts_with_literal && len <= max_compressed_len(inflated) && inflated <= 22 * len
}
