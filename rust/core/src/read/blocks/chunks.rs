//! An ArrayRecord file's footer as its table, and as a way to read a few records without their whole block.

use std::sync::Arc;

use bytemuck::Zeroable;

use super::file::BlockFile;
use super::table::{BlockTable, Entry};
use super::windows::WindowStore;
use crate::Result;
use crate::framing::{Frames, HEADER_LEN, OVERHEAD};
use crate::memory::Storage;
use crate::records::{Chunk, Record, Records};
use crate::source::{ChunkReader, ChunkStart, Compression, Footer, SEGMENT_FRAMES_LEN, SourceFile};

impl BlockTable {
    /// The same blocks as a scan of the file finds. `None` if the file has no valid footer.
    pub(in crate::read) fn of_footer(source: &SourceFile) -> Result<Option<Self>> {
        let Some(footer) = Footer::read(source.open()?)? else { return Ok(None) };
        let (mut entries, mut rest) = (Vec::new(), &footer.0[..]);
        while let [start, later @ ..] = rest
            && !later.is_empty()
        {
            let count = later.partition_point(|each| each.offset - start.offset < SEGMENT_FRAMES_LEN);
            rest = &later[count.min(later.len() - 1)..];
            entries.push(Entry {
                offset: start.offset,
                end: rest[0].offset,
                first_record: start.record,
                records: rest[0].record - start.record,
                seek_bit: 8 * start.stored_offset,
                seek_offset: start.offset,
                stored_end: rest[0].stored_offset,
                ..Entry::zeroed()
            });
        }
        if !entries.iter().all(Entry::is_plausible) {
            return Ok(None);
        }
        let table = Self::new(Compression::ArrayRecord, false, entries, WindowStore::default().windows());
        Ok(Some(Self { footer: Some(footer), ..table }))
    }

    /// Whether it was made from the file's own footer, which is as quick to read as a stored table.
    pub fn is_from_footer(&self) -> bool {
        self.footer.is_some()
    }
}

/// Reads single chunks of one file. It opens the file on first need.
pub(super) struct Chunks<'a> {
    file: &'a BlockFile,
    reader: Option<ChunkReader>,
}

impl<'a> Chunks<'a> {
    pub fn of(file: &'a BlockFile) -> Self {
        Self { file, reader: None }
    }

    /// The records `frames` of `block`, if their chunks are a small part of it. A damaged chunk gives `None` too,
    /// and loading the block then gives the right error.
    pub fn read_if_few(
        &mut self,
        block: usize,
        frames: impl Iterator<Item = usize>,
    ) -> Result<Option<Records>> {
        let BlockFile { source, table, .. } = self.file;
        // For a remote file, a request costs more than a block.
        let Some(footer) = table.footer.as_ref().filter(|_| !source.is_remote()) else { return Ok(None) };
        let (entry, mut len) = (self.file.entry(block), 0);
        let with_chunk = |frame: usize| {
            let number = entry.first_record + frame as u64;
            let chunk @ [start, end] = footer.chunk_of(number)?;
            len += end.offset - start.offset;
            (2 * len <= entry.len()).then_some((number, chunk))
        };
        let Some(wanted) = frames.map(with_chunk).collect::<Option<Vec<_>>>() else { return Ok(None) };
        self.read(&wanted).map_err(|error| error.in_file(&source.path))
    }

    fn read(&mut self, wanted: &[(u64, &[ChunkStart; 2])]) -> Result<Option<Records>> {
        let (source, mut records) = (&self.file.source, Records::default());
        let reader = match &mut self.reader {
            Some(reader) => reader,
            vacant => vacant.insert(ChunkReader::new(source.open()?)?),
        };
        for (number, chunk @ [start, _]) in wanted {
            let Some(mut payloads) = reader.listed(chunk)? else { return Ok(None) };
            let earlier = payloads.by_ref().take((number - start.record) as usize);
            let offset = start.offset + earlier.map(|payload| (payload.len() + OVERHEAD) as u64).sum::<u64>();
            let payload = payloads.next().expect("the chunk has the listed records");
            let mut frame = Frames::with_capacity(payload.len() + OVERHEAD)?;
            frame.push(payload)?;
            let (chunk, len) = (records.chunks.len() as u32, payload.len() as u32);
            records.items.push(Record { chunk, len, start: HEADER_LEN, number: *number });
            records.chunks.push(Chunk::new(
                Arc::new(Storage::Buffered(frame.bytes)),
                &source.path,
                source.id,
                offset,
            ));
        }
        Ok(Some(records))
    }

    /// Fails if the file has changed since it was listed. Call it after reading.
    pub fn finish(self) -> Result<()> {
        let checked = self.reader.map_or(Ok(()), |reader| reader.file.check_unchanged());
        checked.map_err(|error| error.in_file(&self.file.source.path))
    }
}
