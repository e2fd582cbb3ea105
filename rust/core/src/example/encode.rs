//! Writing one Example or SequenceExample, in the layout that protobuf libraries use.

use super::wire::{FIELD_1, FIELD_2, FIELD_3};
use crate::Result;
use crate::column::Kind;
use crate::framing::{self, Frames};
use crate::memory::Buffer;
use crate::simd::{Simd, put_varint, varint_len};

/// The values of one Feature.
pub enum List<'a, S> {
    /// No list is set.
    Kindless,
    /// Integers.
    Ints(&'a [i64]),
    /// Floats.
    Floats(&'a [f32]),
    /// An iterator over byte strings.
    Strings(S),
}

/// The start of a map entry with a short key, prepared once for features that hold one number.
pub(crate) struct ScalarKey {
    /// The bytes of the entry before its value. The entry's length is filled in later.
    start: [u8; 32],
    len: u8,
}

impl ScalarKey {
    pub fn new(key: &str) -> Option<Self> {
        let mut start = [0; 32];
        start.get_mut(4..4 + key.len())?.copy_from_slice(key.as_bytes());
        start[..4].copy_from_slice(&[FIELD_1, 0, FIELD_1, key.len() as u8]);
        Some(Self { start, len: 4 + key.len() as u8 })
    }
}

/// Builds records feature by feature. Keys are written in the order they are given.
pub struct RecordBuilder {
    /// The encoded values of the current Feature.
    body: Buffer,
    steps: Buffer,
    features: Buffer,
    lists: Buffer,
}

impl RecordBuilder {
    /// An empty builder.
    pub fn new() -> Result<Self> {
        let scratch = || Buffer::with_capacity(1024);
        Ok(Self { body: scratch()?, steps: scratch()?, features: scratch()?, lists: scratch()? })
    }

    /// Discards the current record.
    #[inline]
    pub fn clear(&mut self) {
        self.steps.truncate(0);
        self.features.truncate(0);
        self.lists.truncate(0);
    }

    /// Adds a plain feature.
    #[inline]
    pub fn feature<'a>(&mut self, key: &str, list: List<'a, impl Iterator<Item = &'a [u8]>>) -> Result<()> {
        let feature = Feature::of(list, &mut self.body)?;
        let mut out = entry(&mut self.features, key, feature.len())?;
        feature.write(&mut out);
        Ok(())
    }

    /// A faster [`Self::feature`] for one integer. It needs only a few whole-word stores.
    #[inline(always)]
    pub(crate) fn scalar_int(&mut self, key: &ScalarKey, value: i64) -> Result<()> {
        self.scalar(key, FIELD_3, |room| put_varint(value as u64, room))
    }

    /// A faster [`Self::feature`] for one float.
    #[inline(always)]
    pub(crate) fn scalar_float(&mut self, key: &ScalarKey, value: f32) -> Result<()> {
        self.scalar(key, FIELD_2, |room| {
            room[..4].copy_from_slice(&value.to_le_bytes());
            4
        })
    }

    #[inline(always)]
    fn scalar(&mut self, key: &ScalarKey, tag: u8, put_value: impl FnOnce(&mut [u8]) -> usize) -> Result<()> {
        let (room, at) = (self.features.spare::<u8>(48)?, usize::from(key.len).min(32));
        room[..32].copy_from_slice(&key.start);
        let len = put_value(&mut room[at + 6..at + 16]) as u8;
        room[at..at + 6].copy_from_slice(&[FIELD_2, len + 4, tag, len + 2, FIELD_1, len]);
        room[1] = key.len + 4 + len;
        self.features.advance::<u8>(at + 6 + usize::from(len));
        Ok(())
    }

    /// Adds a step to the current feature list.
    #[inline]
    pub fn step<'a>(&mut self, list: List<'a, impl Iterator<Item = &'a [u8]>>) -> Result<()> {
        let feature = Feature::of(list, &mut self.body)?;
        let mut out = Cursor::append(&mut self.steps, field_len(feature.len()))?;
        out.open_field(FIELD_1, feature.len());
        feature.write(&mut out);
        Ok(())
    }

    /// Adds the current feature list to the record under `key`, and starts a new list.
    pub fn finish_feature_list(&mut self, key: &str) -> Result<()> {
        entry(&mut self.lists, key, self.steps.len())?.put(&self.steps);
        self.steps.truncate(0);
        Ok(())
    }

    /// Adds the current record to `frames`, and starts a new record.
    #[inline]
    pub fn finish(&mut self, frames: &mut Frames) -> Result<()> {
        let lists_len = if self.lists.is_empty() { 0 } else { field_len(self.lists.len()) };
        frames.push_with(field_len(self.features.len()) + lists_len, |payload| {
            let mut out = Cursor(payload);
            out.open_field(FIELD_1, self.features.len());
            out.put(&self.features);
            if lists_len > 0 {
                out.open_field(FIELD_2, self.lists.len());
                out.put(&self.lists);
            }
        })?;
        self.clear();
        Ok(())
    }
}

/// Appends a map entry, and returns a cursor for writing its value.
#[inline(always)]
fn entry<'a>(map: &'a mut Buffer, key: &str, value_len: usize) -> Result<Cursor<'a>> {
    let entry_len = field_len(key.len()) + field_len(value_len);
    let mut out = Cursor::append(map, field_len(entry_len))?;
    out.open_field(FIELD_1, entry_len);
    out.open_field(FIELD_1, key.len());
    out.put(key.as_bytes());
    out.open_field(FIELD_2, value_len);
    Ok(out)
}

/// A Feature whose size is known.
struct Feature<'a> {
    kind: Option<Kind>,
    /// Packed numbers, or a field for each string.
    body: &'a [u8],
}

impl<'a> Feature<'a> {
    #[inline(always)]
    fn of<'v: 'a>(list: List<'v, impl Iterator<Item = &'v [u8]>>, scratch: &'a mut Buffer) -> Result<Self> {
        scratch.truncate(0);
        let kind = match list {
            List::Kindless => None,
            List::Floats(floats) => {
                return Ok(Self { kind: Some(Kind::Float), body: bytemuck::cast_slice(floats) });
            }
            List::Ints(integers) => {
                pack(integers, scratch)?;
                Some(Kind::Int)
            }
            List::Strings(strings) => {
                for string in strings {
                    let mut out = Cursor::append(scratch, field_len(string.len()))?;
                    out.open_field(FIELD_1, string.len());
                    out.put(string);
                }
                Some(Kind::Bytes)
            }
        };
        Ok(Self { kind, body: scratch })
    }

    /// Whether the body is wrapped in a field of its own. An empty packed field is left out.
    #[inline(always)]
    fn is_packed(&self) -> bool {
        self.kind != Some(Kind::Bytes) && !self.body.is_empty()
    }

    #[inline(always)]
    fn list_len(&self) -> usize {
        if self.is_packed() { field_len(self.body.len()) } else { self.body.len() }
    }

    #[inline(always)]
    fn len(&self) -> usize {
        self.kind.map_or(0, |_| field_len(self.list_len()))
    }

    #[inline(always)]
    fn write(&self, out: &mut Cursor) {
        let tag = match self.kind {
            None => return,
            Some(Kind::Bytes) => FIELD_1,
            Some(Kind::Float) => FIELD_2,
            Some(Kind::Int) => FIELD_3,
        };
        out.open_field(tag, self.list_len());
        if self.is_packed() {
            out.open_field(FIELD_1, self.body.len());
        }
        out.put(self.body);
    }
}

/// Appends `integers` as varints.
#[inline(always)]
fn pack(integers: &[i64], packed: &mut Buffer) -> Result<()> {
    for chunk in integers.chunks(4096) {
        framing::check_payload_len(packed.len())?;
        let used = Simd::best().encode_varints(chunk, packed.spare(10 * chunk.len())?);
        packed.advance::<u8>(used);
    }
    Ok(())
}

/// The size of a length-delimited field with `len` bytes of content.
#[inline(always)]
fn field_len(len: usize) -> usize {
    len + if len < 0x80 { 2 } else { 1 + varint_len(len as u64) }
}

/// Writes into a slice that has exactly the length of the output.
struct Cursor<'a>(&'a mut [u8]);

impl<'a> Cursor<'a> {
    #[inline(always)]
    fn append(buffer: &'a mut Buffer, len: usize) -> Result<Self> {
        framing::check_payload_len(buffer.len() + len)?;
        buffer.append_spare(len).map(Self)
    }

    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        let (room, rest) = std::mem::take(&mut self.0).split_at_mut(bytes.len());
        room.copy_from_slice(bytes);
        self.0 = rest;
    }

    #[inline(always)]
    fn open_field(&mut self, tag: u8, len: usize) {
        if len < 0x80 {
            return self.put(&[tag, len as u8]);
        }
        let mut field = [tag; 11];
        let width = put_varint(len as u64, &mut field[1..]);
        self.put(&field[..=width]);
    }
}
