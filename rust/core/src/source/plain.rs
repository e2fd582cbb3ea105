//! Uncompressed files, which any number of workers can scan at once.

use std::ops::Range;
use std::sync::Arc;

use super::file::{OpenFile, SourceFile};
use super::{Piece, ReadOptions, damage};
use crate::Result;
use crate::framing::{self, Check, HEADER_LEN, Stop};
use crate::memory::{Buffer, Map, Storage};
use crate::records::{Chunk, shrank};

/// Reading a smaller file is cheaper than mapping it.
const SMALLEST_MAPPED: u64 = 64 << 10;

/// Walking shorter records loads most of their bytes anyway, so their payloads are verified on the way.
/// Longer ones are verified as they are decoded, which fetches them from memory only once.
const SHORTEST_HOPPED: u64 = 1024;

enum Access {
    Mapped(Chunk),
    Read(OpenFile),
}

/// An uncompressed file.
pub(crate) struct PlainFile {
    access: Access,
    pub len: u64,
    options: ReadOptions,
}

impl PlainFile {
    pub(super) fn new(source: &SourceFile, file: OpenFile, options: ReadOptions) -> Self {
        let len = file.len;
        let map = || Map::new(&file.handle, len).map(|map| Arc::new(Storage::Mapped(map)));
        let storage =
            (options.mmap && len >= SMALLEST_MAPPED).then(|| source.mapping.get_or_init(map).clone());
        let access = match storage.flatten() {
            Some(storage) => Access::Mapped(Chunk { storage, path: Some(file.path), base: 0 }),
            None => Access::Read(file),
        };
        Self { access, len, options }
    }

    /// The whole file, if it is mapped.
    pub fn mapping(&self) -> Option<&Chunk> {
        if let Access::Mapped(chunk) = &self.access { Some(chunk) } else { None }
    }

    /// Appends a copy of the bytes at `offsets` to `buffer`.
    pub fn append_to(&self, buffer: &mut Buffer, offsets: Range<u64>) -> Result<()> {
        match &self.access {
            Access::Mapped(chunk) => buffer
                .extend(chunk.storage.get(offsets.start as usize..offsets.end as usize).ok_or_else(shrank)?),
            Access::Read(file) => {
                file.append_to(buffer, offsets.start, (offsets.end - offsets.start) as usize)
            }
        }
    }

    /// A chunk that covers at least `offsets`, as far as the file goes.
    fn load(&self, offsets: Range<u64>) -> Result<Chunk> {
        let len = (offsets.end.min(self.len) - offsets.start) as usize;
        match &self.access {
            Access::Mapped(chunk) => {
                if let Storage::Mapped(map) = &*chunk.storage {
                    map.populate(offsets.start as usize..offsets.start as usize + len);
                }
                Ok(chunk.clone())
            }
            Access::Read(file) => {
                let mut buffer = Buffer::with_capacity(len)?;
                file.append_to(&mut buffer, offsets.start, len)?;
                let storage = Arc::new(Storage::Buffered(buffer));
                Ok(Chunk { storage, path: Some(Arc::clone(&file.path)), base: offsets.start })
            }
        }
    }

    /// Finds the frames that start within `window`, which lies within the file.
    ///
    /// With `guess`, the window may begin inside a frame, and the piece starts at the first thing that
    /// looks like a header. It counts only if the frames before it end exactly there.
    pub fn scan(&self, window: Range<u64>, guess: bool) -> Result<Piece> {
        let chunk = self.load(window.start..window.end + HEADER_LEN as u64)?;
        let mut range = (window.start - chunk.base) as usize..(window.end - chunk.base) as usize;
        if guess {
            range.start = framing::find_header(&chunk.storage, range.clone()).unwrap_or(range.end);
        }
        let first_len = chunk.storage[range.start..].first_chunk().map_or(0, framing::declared_len);
        let check = match first_len {
            _ if !self.options.verify => Check::Nothing,
            ..SHORTEST_HOPPED if !self.options.payloads_later => Check::Everything,
            _ => Check::Headers,
        };
        let mut piece = Piece::starting_at(chunk.offset(range.start));
        let walk = framing::walk(&chunk.storage, range, check);
        let (offset, rest) = (chunk.offset(walk.end()), &chunk.storage[walk.end()..]);
        piece.push(chunk.clone(), walk.bounds, check == Check::Headers);
        match walk.stop {
            Stop::RangeEnd => {}
            // The window's last frame reaches past what was read. Its length is checked before it is believed.
            Stop::PartialFrame(len) if len as u64 <= self.len - offset => {
                piece.push(self.load(offset..offset + len as u64)?, vec![0, len], self.options.verify);
            }
            stop => piece.damage = Some(damage::describe(stop, offset, rest, self.len - offset)),
        }
        if chunk.storage.is_intact() { Ok(piece) } else { Err(shrank()) }
    }
}
