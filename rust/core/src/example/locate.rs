//! The first pass over a record: finds the position of each wanted feature.
//!
//! No branch here depends on which wanted key comes next or on its kind, so shuffled keys cost no more
//! than ordered ones. Unwanted features are checked, as protobuf would check them, but not decoded.

use bytemuck::pod_read_unaligned;

use super::messages::Scope;
use super::schema::Field;
use super::slot::{ColumnSlots, Row, SLOT_LEN, Slot, TAG_AT, TILE_ROWS, bits};
use super::templates::{KeyTable, SHARED, Template, Window};
use super::wire::{self, FIELD_1, FIELD_2, FIELD_3, List};
use crate::simd::Simd;

const MAX_PREFETCHED: u32 = 1024;

/// The first four bytes of a short Feature that is valid with no further checks.
///
/// The indexes are the Feature's length, the high bit of its last byte, and two bits of its tag.
/// Combinations that need further checks hold a value that no Feature matches.
static VALID_PREFIXES: [[[u32; 4]; 2]; 128] = {
    let mut table = [[[u32::MAX, 0, 0, 0]; 2]; 128];
    let mut len = 4;
    while len < 128 {
        let [string, floats, integers] = [
            wire::short_prefix(FIELD_1, len as u32),
            if len % 4 == 0 { wire::short_prefix(FIELD_2, len as u32) } else { 0 },
            // A body of at most ten bytes cannot contain a varint that is too long.
            if len <= 14 { wire::short_prefix(FIELD_3, len as u32) } else { 0 },
        ];
        table[len] = [[u32::MAX, string, floats, integers], [u32::MAX, string, floats, 0]];
        len += 1;
    }
    table
};

/// The 32 bytes from `32 - len` are the high bits of a key of `len` bytes.
static KEY_HIGH_BITS: [[u8; 32]; 2] = [[0x80; 32], [0; 32]];

/// One of a record's two maps, and what is wanted of it.
struct Map {
    keys: Box<KeyTable>,
    has_steps: bool,
    /// Whether a key that is not wanted is an error.
    is_closed: bool,
}

/// The entries of one map that have not been read, as positions in the record.
#[derive(Clone, Copy, Default)]
struct Unread {
    start: u32,
    end: u32,
}

impl Unread {
    #[inline(always)]
    fn of(map: &[u8], row: &Row) -> Self {
        let start = wire::position(map, row.bytes);
        Self { start: start as u32, end: (start + map.len()) as u32 }
    }
}

pub(super) struct Locator {
    features: Map,
    lists: Map,
    templates: Vec<Template>,
    pub scope: Scope,
    simd: Simd,
}

impl Locator {
    /// If `closed` is true, a record may hold only the keys of `fields`.
    pub fn new(fields: &[Field], closed: bool, simd: Simd) -> Self {
        let map = |has_steps: bool| {
            let wanted = fields.iter().enumerate().filter(|(_, field)| field.steps.is_some() == has_steps);
            let wanted: Vec<_> = wanted.map(|(column, field)| (column, field.key.as_bytes())).collect();
            Map { keys: KeyTable::new(&wanted), has_steps, is_closed: closed }
        };
        let templates = fields.iter().map(|field| Template::of(&field.key)).collect();
        let scope = match fields.iter().any(|field| field.steps.is_some()) {
            _ if closed => Scope::Everything,
            true => Scope::Sequence,
            false => Scope::Features,
        };
        Self { features: map(false), lists: map(true), templates, scope, simd }
    }

    /// The slots for the tiles of one batch.
    pub fn new_slots<'a>(&self) -> Vec<ColumnSlots<'a>> {
        self.templates
            .iter()
            .map(|template| ColumnSlots { template: *template, slots: [Slot::ABSENT; TILE_ROWS] })
            .collect()
    }

    /// Fills the slots of the `wanted` rows of a tile. Returns those that need [`Self::values`] instead.
    pub fn locate<'a>(&self, rows: &[Row<'a>], wanted: u64, slots: &mut [ColumnSlots<'a>]) -> u64 {
        let mut unread = [[Unread::default(); TILE_ROWS]; 2];
        let (mut failed, mut with_lists) = (0, 0);
        for row in bits(wanted) {
            let Some((features, lists)) = wire::sections(rows[row].payload()) else {
                failed |= 1 << row;
                continue;
            };
            unread[0][row] = Unread::of(features, &rows[row]);
            if !lists.is_empty() && self.scope != Scope::Features {
                unread[1][row] = Unread::of(lists, &rows[row]);
                with_lists |= 1 << row;
            }
        }
        failed |= self.features.locate(rows, wanted & !failed, &mut unread[0], slots, self.simd);
        failed | self.lists.locate(rows, with_lists & !failed, &mut unread[1], slots, self.simd)
    }

    /// Each of the `columns`' Feature or FeatureList in `payload`. `None` means that prost must decode it.
    pub fn values<'a>(&self, payload: &'a [u8], columns: usize) -> Option<Vec<Option<&'a [u8]>>> {
        let mut values = vec![None; columns];
        let (features, lists) = wire::sections(payload)?;
        let lists = if self.scope == Scope::Features { &[] } else { lists };
        for (map, mut entries) in [(&self.features, features), (&self.lists, lists)] {
            while !entries.is_empty() {
                if let Some((column, field)) = map.take_entry(&mut entries)?
                    && values[column].replace(wire::value_of(field)?).is_some()
                {
                    return None;
                }
            }
        }
        Some(values)
    }
}

impl Map {
    /// Reads the entries of the `wanted` rows, and returns the rows in which something is unusual.
    fn locate<'a>(
        &self,
        rows: &[Row<'a>],
        wanted: u64,
        unread: &mut [Unread; TILE_ROWS],
        slots: &mut [ColumnSlots<'a>],
        simd: Simd,
    ) -> u64 {
        let (mut pending, mut failed) = (wanted, 0);
        while pending != 0 {
            pending = match self.keys.is_wide {
                true => simd.vectorized(
                    #[inline(always)]
                    || self.usual_entries::<true>(rows, pending, unread, slots),
                ),
                false => simd.vectorized(
                    #[inline(always)]
                    || self.usual_entries::<false>(rows, pending, unread, slots),
                ),
            };
            for row in bits(pending) {
                if self.any_entry(&rows[row], row, &mut unread[row], slots).is_none() {
                    failed |= 1 << row;
                }
            }
            pending &= !failed;
        }
        failed
    }

    /// Reads each of the `pending` rows up to an entry of a rare form. Returns the rows that have one.
    ///
    /// This is the hottest loop of the decoder. It calls nothing, so that its variables stay in registers.
    #[inline(always)]
    fn usual_entries<'a, const WIDE: bool>(
        &self,
        rows: &[Row<'a>],
        pending: u64,
        unread: &mut [Unread; TILE_ROWS],
        slots: &mut [ColumnSlots<'a>],
    ) -> u64 {
        let (keys, may_skip, mut unfinished) = (&*self.keys, !self.is_closed && !self.has_steps, 0);
        for row in bits(pending) {
            let (bytes, Unread { start, end }) = (rows[row].bytes, unread[row]);
            // A window fits in this slice only if it starts within the map, so one comparison checks both.
            let limit = bytes.len().min(end as usize + size_of::<Window>() - 1);
            rows[row].upcoming.prefetch(start as usize, (end - start.min(end)).min(MAX_PREFETCHED) as usize);
            let mut rest = bytes.get(start as usize..limit).unwrap_or_default();
            while let Some(after) = usual_entry::<WIDE>(keys, may_skip, rest, row, slots) {
                rest = after;
            }
            unread[row].start = (limit - rest.len()) as u32;
            unfinished |= u64::from(unread[row].start != end) << row;
        }
        unfinished
    }

    /// Reads one entry of any form. `None` means that the row needs [`Locator::values`].
    fn any_entry<'a>(
        &self,
        row: &Row<'a>,
        place: usize,
        unread: &mut Unread,
        slots: &mut [ColumnSlots<'a>],
    ) -> Option<()> {
        let mut entries = row.bytes.get(unread.start as usize..unread.end as usize)?;
        if let Some((column, field)) = self.take_entry(&mut entries)? {
            slots[column].set(place, Slot::of(field, row.bytes)?)?;
        }
        unread.start = unread.end - entries.len() as u32;
        Some(())
    }

    /// Splits an entry off `entries`. If it is wanted, returns its column and the field of its value.
    /// The outer `None` means that prost must decode the record.
    #[inline]
    fn take_entry<'a>(&self, entries: &mut &'a [u8]) -> Option<Option<(usize, &'a [u8])>> {
        let (key, field) = wire::take_key_and_field(entries)?;
        let value = wire::value_of(field)?;
        if let Some(column) = self.keys.find(key) {
            return Some(Some((column, field)));
        }
        let is_valid = |feature: Option<&[u8]>| feature.and_then(List::of).and_then(List::count).is_some();
        let may_skip = !self.is_closed
            && (key.is_ascii() || str::from_utf8(key).is_ok())
            && if self.has_steps { wire::repeated(value).all(is_valid) } else { is_valid(Some(value)) };
        may_skip.then_some(None)
    }
}

/// Reads the first entry of `unread`, and returns the bytes after it.
#[inline(always)]
fn usual_entry<'a, const WIDE: bool>(
    keys: &KeyTable,
    may_skip: bool,
    unread: &'a [u8],
    row: usize,
    slots: &mut [ColumnSlots<'a>],
) -> Option<&'a [u8]> {
    let entry: &Window = unread.first_chunk()?;
    let (entry_len, key_len) = (usize::from(entry[1]), usize::from(entry[3]));
    if usize::from(entry[5 + key_len]) + key_len + 4 == entry_len {
        let candidate = keys.candidate::<WIDE, 0>(entry);
        if let Some(column) =
            slots.get_mut(candidate).filter(|column| column.template.matches::<WIDE, 0>(entry))
        {
            return column.set(row, slot_in(entry, 4 + key_len)).map(|()| &unread[2 + entry_len..]);
        }
        if may_skip && candidate != SHARED as usize && is_plainly_valid(entry) {
            return Some(&unread[2 + entry_len..]);
        }
    }
    unread.get(long_entry::<WIDE>(keys, entry, row, slots)?..)
}

/// Reads a wanted entry whose length has two bytes, and returns its length with its tag.
#[inline(always)]
fn long_entry<'a, const WIDE: bool>(
    keys: &KeyTable,
    entry: &'a Window,
    row: usize,
    slots: &mut [ColumnSlots<'a>],
) -> Option<usize> {
    let (FIELD_1, Some((entry_len, 2))) = (entry[0], wire::short_length(entry[1], entry[2])) else {
        return None;
    };
    let key_len = usize::from(entry[4]);
    let (value_len, width) = wire::short_length(entry[6 + key_len], entry[7 + key_len])?;
    let column = slots.get_mut(keys.candidate::<WIDE, 1>(entry))?;
    (key_len + 3 + width + value_len == entry_len && column.template.matches::<WIDE, 1>(entry))
        .then_some(())?;
    column.set(row, slot_in(entry, 5 + key_len)).map(|()| 3 + entry_len)
}

#[inline(always)]
fn slot_in(entry: &Window, tag_at: usize) -> Slot<'_> {
    Slot(bytemuck::from_bytes(&entry[tag_at - TAG_AT..][..SLOT_LEN]))
}

/// Whether a short entry, whose lengths agree, has a short ASCII key and a Feature that is certainly valid.
#[inline(always)]
fn is_plainly_valid(entry: &Window) -> bool {
    let (entry_len, key_len) = (usize::from(entry[1]), usize::from(entry[3]));
    let Some(high_bits) = 32_usize.checked_sub(key_len).map(|at| &KEY_HIGH_BITS.as_flattened()[at..at + 32])
    else {
        return false;
    };
    let (key, high_bits): ([u64; 4], [u64; 4]) =
        (pod_read_unaligned(&entry[4..36]), pod_read_unaligned(high_bits));
    let not_ascii = |at: usize| key[at] & high_bits[at];
    let (len, last_byte) = (entry[5 + key_len], entry[entry_len + 1]);
    let prefix: u32 = pod_read_unaligned(&entry[6 + key_len..][..4]);
    not_ascii(0) | not_ascii(1) | not_ascii(2) | not_ascii(3) == 0
        && pod_read_unaligned::<u32>(&entry[..4]) & 0x00ff_80ff
            == u32::from_le_bytes([FIELD_1, 0, FIELD_1, 0])
        && entry[4 + key_len] == FIELD_2
        && prefix
            == VALID_PREFIXES[usize::from(len & 0x7f)][usize::from(last_byte >> 7)][prefix as usize >> 3 & 3]
}
