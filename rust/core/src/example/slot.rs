//! Slots: where the first pass over a tile has found each feature, for the second pass to decode.

use bytemuck::pod_read_unaligned;

use super::templates::Template;
use super::wire::{self, FIELD_1, FIELD_2, FIELD_3, List};
use crate::column::Span;
use crate::simd::{HIGH_BITS, Upcoming, join_septets};

/// The most rows in a tile. A `u64` has a bit for each.
pub(super) const TILE_ROWS: usize = 64;

/// How many bytes a slot refers to. The longest Feature that holds one number ends within them.
pub(super) const SLOT_LEN: usize = 20;
/// Where in those bytes the tag of the value's field is, and where a short list's values start.
pub(super) const TAG_AT: usize = 4;
const VALUES_AT: usize = TAG_AT + 6;

/// The rows whose bits are set, in order.
#[inline(always)]
pub(super) fn bits(mut rows: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let row = (rows != 0).then(|| rows.trailing_zeros() as usize);
        rows &= rows.wrapping_sub(1);
        row
    })
}

/// A record whose features are being decoded.
#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    /// The payload, and whatever follows it in memory.
    pub bytes: &'a [u8],
    /// The span of the payload. The spans of its strings are computed from it.
    pub span: Span,
    /// The record in the same place of the next tile. Loading it now hides the wait for memory behind decoding.
    pub upcoming: Upcoming,
}

impl<'a> Row<'a> {
    #[inline(always)]
    pub fn payload(&self) -> &'a [u8] {
        &self.bytes[..self.span.len as usize]
    }

    /// The span of the `len` bytes at `position`.
    #[inline(always)]
    pub fn span_at(&self, position: usize, len: usize) -> Span {
        Span { start: self.span.start + position as u64, len: len as u32, owner: self.span.owner }
    }
}

/// A reference to the start of a Feature, a FeatureList or a step, inside its record.
///
/// For a short list of one field, the bytes are: four of no meaning, a tag, the Feature's length, the list's
/// tag and length, `FIELD_1` and its length, and the values. A scalar is read from them with no bounds check.
#[derive(Clone, Copy)]
pub(super) struct Slot<'a>(pub &'a [u8; SLOT_LEN]);

static ABSENT: [u8; SLOT_LEN] = [0; _];
/// Its first byte has no meaning. It differs so that no linker merges the two, which their addresses tell apart.
static OMITTED: [u8; SLOT_LEN] = {
    let mut bytes = [0; _];
    bytes[0] = 1;
    bytes
};

impl<'a> Slot<'a> {
    /// The record does not have the key.
    pub const ABSENT: Self = Self(&ABSENT);

    /// The slot of `field`, which is part of `bytes` or empty. `None` if `bytes` end too soon after its start.
    #[inline(always)]
    pub fn of(field: &[u8], bytes: &'a [u8]) -> Option<Self> {
        match field {
            [] => Some(Self(&OMITTED)),
            _ => Self::at(wire::position(field, bytes), bytes),
        }
    }

    /// The slot of the field whose tag is at `position`.
    #[inline(always)]
    pub fn at(position: usize, bytes: &'a [u8]) -> Option<Self> {
        bytes.get(position.wrapping_sub(TAG_AT)..)?.first_chunk().map(Self)
    }

    /// The inverse of [`Self::at`]. `None` if the slot is not part of `bytes`.
    #[inline(always)]
    pub fn position(self, bytes: &[u8]) -> Option<usize> {
        let start = self.0.as_ptr().addr().wrapping_sub(bytes.as_ptr().addr());
        (start < bytes.len()).then(|| start + TAG_AT)
    }

    #[inline(always)]
    pub fn is_absent(self) -> bool {
        std::ptr::eq(self.0, &ABSENT)
    }

    /// Whether the key is absent, or its value is empty.
    #[inline(always)]
    pub fn is_missing(self) -> bool {
        self.0[TAG_AT + 1] == 0
    }

    /// The Feature or FeatureList, or `None` if the key is absent.
    #[inline(always)]
    pub fn value(self, row: &Row<'a>) -> Option<&'a [u8]> {
        let stored = || wire::take_field(&mut row.bytes.get(self.position(row.bytes)?..)?, self.0[TAG_AT]);
        (!self.is_absent()).then(|| stored().unwrap_or_default())
    }

    /// The eight bytes before a short list's values, and the eight after them.
    #[inline(always)]
    pub fn around_values(self) -> &'a [u8; 16] {
        bytemuck::from_bytes(&self.0[VALUES_AT - 8..VALUES_AT + 8])
    }

    /// The five bytes before a short list's values.
    #[inline(always)]
    fn prefix(self) -> u64 {
        pod_read_unaligned::<u64>(&self.around_values()[..8]) >> 24
    }

    /// The length of the values, if the Feature is short and its list has `tag` and exactly one field.
    #[inline(always)]
    pub fn short_len(self, tag: u8) -> Option<usize> {
        let lengths = self.prefix();
        let len = lengths >> 32;
        let when_empty = u64::from_le_bytes([4, tag, 2, FIELD_1, 0, 0, 0, 0]);
        (len < 124 && lengths == when_empty + len * 0x01_0001_0001).then_some(len as usize)
    }

    /// Where the values start in `row`, if [`Self::short_len`] gave a length.
    #[inline(always)]
    pub fn short_start(self, row: &Row) -> usize {
        wire::position(self.0, row.bytes) + VALUES_AT
    }

    /// The position in `row` and the length of a list's body, if the list has `tag` and the usual layout.
    #[inline(always)]
    pub fn body(self, row: &Row<'a>, tag: u8) -> Option<(usize, usize)> {
        let feature = self.value(row)?;
        let List { body, .. } = List::of(feature).filter(|_| feature.first() == Some(&tag))?;
        Some((wire::position(body, row.bytes), body.len()))
    }

    /// The fields of the Feature's strings, if it has a bytes list.
    #[inline(always)]
    pub fn strings(self, row: &Row<'a>) -> Option<&'a [u8]> {
        let (start, len) = match self.0[TAG_AT + 1..] {
            [feature_len @ 2..0x80, FIELD_1, len, ..] if len == feature_len - 2 => {
                (wire::position(self.0, row.bytes) + TAG_AT + 4, usize::from(len))
            }
            _ => self.body(row, FIELD_1)?,
        };
        row.bytes.get(start..start + len)
    }

    /// The bits of the Feature's float, if it has exactly one.
    #[inline(always)]
    pub fn float(self) -> Option<u32> {
        let mut bits = 0;
        Self::were_floats(self.read_float(&mut bits)).then_some(bits)
    }

    /// Copies the bytes where a scalar float would be. Returns a word for [`Self::were_floats`].
    #[inline(always)]
    pub fn read_float(self, bits: &mut u32) -> u64 {
        *bits = pod_read_unaligned(&self.0[VALUES_AT..][..4]);
        pod_read_unaligned::<u64>(&self.around_values()[..8])
            ^ u64::from_le_bytes([0, 0, 0, 8, FIELD_2, 6, FIELD_1, 4])
    }

    /// Whether each call of [`Self::read_float`] read a scalar float, given the union of their results.
    #[inline(always)]
    pub fn were_floats(differences: u64) -> bool {
        differences >> 24 == 0
    }

    /// The Feature's integer, if it has exactly one.
    #[inline(always)]
    pub fn integer(self) -> Option<i64> {
        let len = self.short_len(FIELD_3)?;
        let word: u64 = pod_read_unaligned(&self.0[VALUES_AT..][..8]);
        let [.., ninth, tenth] = *self.0;
        match !word & HIGH_BITS {
            0 => {
                let is_whole = if ninth < 0x80 { len == 9 } else { len == 10 && tenth < 0x80 };
                // The ninth byte's continuation bit lands on bit 63, and stays only if the tenth byte is odd.
                is_whole.then(|| (join_septets(word) | u64::from(ninth & (tenth << 7 | 0x7f)) << 56) as i64)
            }
            ends => (ends.trailing_zeros() as usize / 8 + 1 == len)
                .then(|| join_septets(word & (ends ^ (ends - 1))) as i64),
        }
    }
}

/// One column's part of a tile. The template is beside the slots, so that one address leads to both.
pub(super) struct ColumnSlots<'a> {
    pub template: Template,
    pub slots: [Slot<'a>; TILE_ROWS],
}

impl<'a> ColumnSlots<'a> {
    /// Returns `None` for a duplicate key, which prost must handle.
    #[inline(always)]
    pub fn set(&mut self, row: usize, slot: Slot<'a>) -> Option<()> {
        let vacant = &mut self.slots[row % TILE_ROWS];
        vacant.is_absent().then(|| *vacant = slot)
    }
}
