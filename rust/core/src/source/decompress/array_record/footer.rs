//! The list of chunks that ends an ArrayRecord file.
//!
//! The footer is a chunk whose records describe the earlier chunks. The postscript is a chunk that starts the last
//! 64 KiB, and says where the footer is.

use std::ops::Range;

use prost::Message;

use super::chunk::{self, ChunkDecoder, HEADER_LEN, Header, MARKER_SPACING, Payloads};
use crate::Result;
use crate::framing::OVERHEAD;
use crate::memory::Buffer;
use crate::source::file::OpenFile;

/// The first chunk after the signature. It is the second of these if every chunk is padded.
const FIRST_OFFSETS: [u64; 2] = [64, MARKER_SPACING];
const POSTSCRIPT_MAGIC: u64 = 0x7193_0e70_4fda_e05e;

#[derive(Message)]
struct Postscript {
    #[prost(uint64, tag = "1")]
    footer_offset: u64,
    #[prost(uint64, tag = "2")]
    magic: u64,
}

#[derive(Message)]
struct FooterStart {
    #[prost(message, tag = "1")]
    totals: Option<Totals>,
}

#[derive(Message)]
struct Totals {
    #[prost(uint32, tag = "1")]
    version: u32,
    #[prost(uint64, tag = "2")]
    chunks: u64,
    #[prost(uint64, tag = "3")]
    records: u64,
    #[prost(string, tag = "4")]
    options: String,
}

#[derive(Message)]
struct Listed {
    #[prost(uint64, tag = "1")]
    offset: u64,
    #[prost(uint64, tag = "2")]
    payloads_len: u64,
    #[prost(uint64, tag = "3")]
    records: u64,
}

/// Where a chunk starts.
#[derive(Clone, Copy, Default)]
pub(crate) struct ChunkStart {
    pub stored_offset: u64,
    /// Among the records as TFRecord frames.
    pub offset: u64,
    pub record: u64,
}

/// The start of each chunk of records, and then that of the footer.
pub(crate) struct Footer(pub Vec<ChunkStart>);

/// Where the footer is, if the chunk is a postscript.
pub(super) fn footer_offset(header: &Header, mut payloads: Payloads) -> Option<u64> {
    if !header.offset.is_multiple_of(MARKER_SPACING) || header.records != 3 {
        return None;
    }
    let postscript = Postscript::decode(payloads.next()?).ok()?;
    (postscript.magic == POSTSCRIPT_MAGIC).then_some(postscript.footer_offset)
}

impl Footer {
    /// `None` if the chunk is not a footer. Only its content tells, so that a file can be read from the start.
    pub(super) fn parse(header: &Header, mut payloads: Payloads) -> Option<Self> {
        // This spares nearly all other records from being parsed.
        let first = payloads
            .next()
            .filter(|first| matches!(first, [0x0a, _, 0x08, 1, ..] | [0x0a, _, _, 0x08, 1, ..]))?;
        let totals = FooterStart::decode(first).ok()?.totals?;
        // A user's record may well be a message that holds only a 1, so an empty footer needs more signs.
        let is_plausible = totals.chunks > 0 || totals.options.contains("group_size");
        if totals.version != 1 || totals.chunks != header.records - 1 || !is_plausible {
            return None;
        }
        let (mut starts, mut next) = (Vec::with_capacity(header.records as usize), ChunkStart::default());
        for payload in payloads {
            let Listed { offset, payloads_len, records } = Listed::decode(payload).ok()?;
            if offset <= next.stored_offset || (offset | payloads_len | records | next.offset) >= 1 << 56 {
                return None;
            }
            starts.push(ChunkStart { stored_offset: offset, ..next });
            let frames_end = next.offset + payloads_len + OVERHEAD as u64 * records;
            next = ChunkStart { stored_offset: offset, offset: frames_end, record: next.record + records };
        }
        starts.push(ChunkStart { stored_offset: header.offset, ..next });
        let is_in_place =
            FIRST_OFFSETS.contains(&starts[0].stored_offset) && next.stored_offset < header.offset;
        (is_in_place && next.record == totals.records).then_some(Self(starts))
    }

    /// `None` if the file has no valid footer.
    pub fn read(file: OpenFile) -> Result<Option<Self>> {
        let Some(offset) = Self::start(&file)? else { return Ok(None) };
        let (last, mut reader) = (file.len - MARKER_SPACING, ChunkReader::new(file)?);
        // Only padding lies between the two, unless several files were joined.
        let is_last = |header: &Header| header.end() + MARKER_SPACING + FIRST_OFFSETS[0] > last;
        let found = reader.read(offset..last)?.filter(|(header, _)| is_last(header));
        let footer = found.and_then(|(header, payloads)| Self::parse(&header, payloads));
        reader.file.check_unchanged().map(|()| footer)
    }

    /// Where the footer is. `None` if the file has no valid postscript.
    pub fn start(file: &OpenFile) -> Result<Option<u64>> {
        if file.len == 0 || !file.len.is_multiple_of(MARKER_SPACING) {
            return Ok(None);
        }
        let (last, mut reader) = (file.len - MARKER_SPACING, ChunkReader::new(file.clone())?);
        Ok(reader.read(last..last + 256)?.and_then(|(header, payloads)| footer_offset(&header, payloads)))
    }

    /// Tells ArrayRecord files apart, which their padded sizes and constant ends do not. It covers the hashes of
    /// the first chunk and of the footer. `None` if those are damaged, or if the file has another format.
    pub fn checksum(file: &OpenFile) -> Result<Option<u32>> {
        let Some(start) = Self::start(file)? else { return Ok(None) };
        let mut reader = ChunkReader::new(file.clone())?;
        let first = match reader.header(FIRST_OFFSETS[0]..FIRST_OFFSETS[0] + 64)? {
            Some(padding) if padding.records == 0 => {
                reader.header(FIRST_OFFSETS[1]..FIRST_OFFSETS[1] + 64)?
            }
            first => first,
        };
        let both = first.zip(reader.header(start..start.saturating_add(64))?);
        Ok(both.map(|(first, footer)| {
            crc_fast::crc32_iscsi(bytemuck::cast_slice(&[first.data_hash, footer.data_hash]))
        }))
    }

    /// The start and the end of the chunk that has `record`.
    pub fn chunk_of(&self, record: u64) -> Option<&[ChunkStart; 2]> {
        self.0[self.0.partition_point(|start| start.record <= record) - 1..].first_chunk()
    }
}

/// Reads single chunks at any offsets.
pub(crate) struct ChunkReader {
    pub file: OpenFile,
    decoder: ChunkDecoder,
    stored: Buffer,
    chunk: Buffer,
}

impl ChunkReader {
    pub fn new(file: OpenFile) -> Result<Self> {
        let (stored, chunk) = (Buffer::with_capacity(0)?, Buffer::with_capacity(0)?);
        Ok(Self { file, decoder: ChunkDecoder::new()?, stored, chunk })
    }

    /// Loads `offsets`, and gives the header that starts them if it is valid.
    fn header(&mut self, offsets: Range<u64>) -> Result<Option<Header>> {
        let len = offsets.end.min(self.file.len).saturating_sub(offsets.start);
        if !(1..3 << 30).contains(&len) {
            return Ok(None);
        }
        self.stored.truncate(0);
        self.chunk.truncate(0);
        self.file.append_to(&mut self.stored, offsets.start, len as usize)?;
        chunk::append_without_markers(&self.stored, offsets.start, &mut self.chunk)?;
        Ok(Header::parse(&self.chunk, offsets.start))
    }

    /// The chunk of records that starts `offsets` and lies within them, if there is a valid one.
    fn read(&mut self, offsets: Range<u64>) -> Result<Option<(Header, Payloads<'_>)>> {
        let header = self.header(offsets)?;
        let header = header.filter(|header| header.records > 0 && header.check_supported().is_ok());
        let Some(header) = header else { return Ok(None) };
        let Some(data) = self.chunk[HEADER_LEN..].get(..header.data_len as usize) else { return Ok(None) };
        Ok(self.decoder.decode(&header, data).ok().map(|payloads| (header, payloads)))
    }

    /// The records of a chunk of the footer. `None` if it is not as listed there.
    pub fn listed(&mut self, [start, end]: &[ChunkStart; 2]) -> Result<Option<Payloads<'_>>> {
        let listed = (end.record - start.record, end.offset - start.offset);
        let found = self.read(start.stored_offset..end.stored_offset)?;
        Ok(found
            .filter(|(header, _)| (header.records, header.frames_len()) == listed)
            .map(|(_, payloads)| payloads))
    }
}
