//! Riegeli's chunks, of which an ArrayRecord file is made. No I/O happens here.
//!
//! A chunk is a header and data. At every multiple of 64 KiB in the file, a marker interrupts whichever is there.

use std::io::Read;

use highway::{HighwayHash, HighwayHasher, Key};
use prost::encoding::decode_varint;

use crate::framing::OVERHEAD;
use crate::memory::Buffer;
use crate::{Error, Result};

pub(super) const MARKER_SPACING: u64 = 1 << 16;
const MARKER_LEN: u64 = 24;
pub(super) const HEADER_LEN: usize = 40;
/// A chunk is decoded whole, and an index cannot list a longer block.
const MAX_FRAMES_LEN: u64 = (2 << 30) - 1;
const SIMPLE: u8 = b'r';
const TRANSPOSED: u8 = b't';

/// Whether `head` is the start of a Riegeli file. Either of its two constant hashes is enough.
pub(in crate::source) fn is_riegeli(head: &[u8]) -> bool {
    head.starts_with(b"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f")
        || head.get(24..32) == Some(b"\x91\xba\xc2\x3c\x92\x87\xe1\xa9")
}

fn hash(bytes: &[u8]) -> u64 {
    let [first, second] = [b"Riegeli/", b"records\n"].map(|word| u64::from_le_bytes(*word));
    HighwayHasher::new(Key([first, second, first, second])).hash64(bytes)
}

/// Where `len` bytes of a chunk end, if they start at `offset`.
pub(super) fn end_of(offset: u64, len: u64) -> u64 {
    let usable = MARKER_SPACING - MARKER_LEN;
    offset + len + MARKER_LEN * ((len + (offset + usable - 1) % MARKER_SPACING) / usable)
}

/// Appends the bytes of `stored`, which is at `offset`, apart from its markers.
pub(super) fn append_without_markers(mut stored: &[u8], mut offset: u64, output: &mut Buffer) -> Result<()> {
    while !stored.is_empty() {
        let place = offset % MARKER_SPACING;
        let len = stored.len().min((MARKER_SPACING - place) as usize);
        output.extend(&stored[len.min(MARKER_LEN.saturating_sub(place) as usize)..len])?;
        (stored, offset) = (&stored[len..], offset + len as u64);
    }
    Ok(())
}

#[derive(Clone, Copy)]
pub(super) struct Header {
    /// Where the chunk starts in the file.
    pub offset: u64,
    pub data_len: u64,
    pub data_hash: u64,
    kind: u8,
    pub records: u64,
    payloads_len: u64,
}

impl Header {
    /// `None` if `bytes` do not start with a valid header.
    pub fn parse(bytes: &[u8], offset: u64) -> Option<Self> {
        let bytes = bytes.get(..HEADER_LEN)?;
        let [own_hash, data_len, data_hash, kind_and_records, payloads_len]: [u64; 5] =
            bytemuck::pod_read_unaligned(bytes);
        let (kind, records) = (kind_and_records as u8, kind_and_records >> 8);
        (own_hash == hash(&bytes[8..]) && (data_len | payloads_len) < 1 << 56).then_some(Self {
            offset,
            data_len,
            data_hash,
            kind,
            records,
            payloads_len,
        })
    }

    /// Where its data ends.
    pub fn data_end(&self) -> u64 {
        end_of(self.offset, HEADER_LEN as u64 + self.data_len)
    }

    /// Where the next chunk starts. A chunk is padded to have at least a byte for each record.
    pub fn end(&self) -> u64 {
        let padded = self.offset + self.records;
        let place = padded % MARKER_SPACING;
        self.data_end().max(if (1..=MARKER_LEN).contains(&place) {
            padded + MARKER_LEN + 1 - place
        } else {
            padded
        })
    }

    /// The length of its records as TFRecord frames.
    pub fn frames_len(&self) -> u64 {
        self.payloads_len + OVERHEAD as u64 * self.records
    }

    /// Fails if its records cannot be read, however sound they are.
    pub fn check_supported(&self) -> Result<()> {
        let problem = match self.kind {
            _ if self.frames_len().max(self.data_len) > MAX_FRAMES_LEN => {
                "is past the limit of 2 GiB. Write the file with a smaller group_size"
            }
            TRANSPOSED => {
                "is transposed, which is not supported. Write the file without the option \"transpose\""
            }
            kind if kind != SIMPLE && self.records > 0 => {
                "is of an unknown type, so it needs a newer rapidrec"
            }
            _ => return Ok(()),
        };
        Err(Error::other(format!("the ArrayRecord chunk at byte {} {problem}.", self.offset)))
    }
}

pub(super) fn damaged(offset: u64, cause: &str) -> Error {
    Error::corrupt(format!(
        "the ArrayRecord chunk at byte {offset} is damaged ({cause}). \
         Restore the file, or get the valid records with on_corrupt=\"skip\" or `rapidrec repair`."
    ))
}

/// Decodes chunks, and keeps its memory between them.
pub(super) struct ChunkDecoder {
    zstd: Option<zstd::bulk::Decompressor<'static>>,
    sizes: Buffer,
    payloads: Buffer,
}

impl ChunkDecoder {
    pub fn new() -> Result<Self> {
        Ok(Self { zstd: None, sizes: Buffer::with_capacity(0)?, payloads: Buffer::with_capacity(0)? })
    }

    /// Verifies `data`, and gives its records. The header must be supported, and have records.
    pub fn decode<'a>(&'a mut self, header: &Header, mut data: &'a [u8]) -> Result<Payloads<'a>> {
        if hash(data) != header.data_hash {
            return Err(damaged(header.offset, "its data does not match its hash"));
        }
        let malformed = || damaged(header.offset, "its data is malformed");
        let compression = *data.split_off_first().ok_or_else(malformed)?;
        let stored_sizes = take_len(&mut data).and_then(|len| data.split_off(..len)).ok_or_else(malformed)?;
        let Self { zstd, sizes, payloads } = self;
        let sizes = decompress(compression, stored_sizes, 10 * header.records, zstd, sizes)?;
        let payloads = decompress(compression, data, header.payloads_len, zstd, payloads)?;
        let (sizes, bytes) = sizes.zip(payloads).ok_or_else(malformed)?;
        let payloads = Payloads { sizes, bytes };
        let mut rest = payloads.clone();
        let is_whole =
            rest.by_ref().count() as u64 == header.records && rest.sizes.len() + rest.bytes.len() == 0;
        if is_whole && bytes.len() as u64 == header.payloads_len { Ok(payloads) } else { Err(malformed()) }
    }
}

fn take_len(bytes: &mut &[u8]) -> Option<usize> {
    decode_varint(bytes).ok()?.try_into().ok()
}

/// `None` if `stored` is malformed, or would give more than `max_len` bytes.
fn decompress<'a>(
    compression: u8,
    mut stored: &'a [u8],
    max_len: u64,
    zstd: &mut Option<zstd::bulk::Decompressor<'static>>,
    output: &'a mut Buffer,
) -> Result<Option<&'a [u8]>> {
    if compression == 0 {
        return Ok(Some(stored));
    }
    let Some(len) = take_len(&mut stored).filter(|len| *len as u64 <= max_len) else { return Ok(None) };
    output.truncate(0);
    let target = output.append_spare(len)?;
    let written = match (compression, zstd) {
        (b'z', Some(zstd)) => zstd.decompress_to_buffer(stored, target).ok(),
        (b'z', vacant) => {
            vacant.insert(zstd::bulk::Decompressor::new()?).decompress_to_buffer(stored, target).ok()
        }
        (b's', _) => snap::raw::Decoder::new().decompress(stored, target).ok(),
        (b'b', _) => {
            let mut reader = brotli_decompressor::Decompressor::new(stored, stored.len().clamp(1, 64 << 10));
            reader.read_exact(target).ok().map(|()| len)
        }
        _ => None,
    };
    Ok((written == Some(len)).then_some(output))
}

/// The records of a chunk.
#[derive(Clone)]
pub(crate) struct Payloads<'a> {
    sizes: &'a [u8],
    bytes: &'a [u8],
}

impl<'a> Iterator for Payloads<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let mut sizes = Some(self.sizes).filter(|sizes| !sizes.is_empty())?;
        let payload = self.bytes.split_off(..take_len(&mut sizes)?)?;
        self.sizes = sizes;
        Some(payload)
    }
}
