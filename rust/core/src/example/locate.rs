//! The first pass over a record: finds the position of each wanted feature.
//!
//! No branch here depends on which wanted key comes next or on its kind, so shuffled keys cost no more
//! than ordered ones. Unwanted features are checked, as protobuf would check them, but not decoded.

use super::keys::{KeyTable, SHORT_KEY, Signature};
use super::messages::Scope;
use super::schema::Field;
use super::wire::{self, FIELD_1, FIELD_2, FIELD_3, List};

/// The location of one field's Feature or FeatureList in a record.
#[derive(Clone, Copy, Default)]
pub(super) struct Slot {
    /// Its position in the payload, or 0 if the key is absent.
    pub start: u32,
    pub len: u32,
}

impl Slot {
    #[inline(always)]
    pub fn within(self, payload: &[u8]) -> Option<&[u8]> {
        (self.start != 0).then(|| &payload[self.start as usize..][..self.len as usize])
    }
}

/// Larger than any map entry with a one-byte length, so that reading such an entry needs one bounds check.
const WINDOW: usize = 160;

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

pub(super) struct Locator {
    features: KeyTable,
    lists: KeyTable,
    pub scope: Scope,
}

impl Locator {
    /// If `closed` is true, a record may hold only the keys of `fields`.
    pub fn new(fields: &[Field], closed: bool) -> Self {
        let table = |steps: bool| {
            let keys =
                fields.iter().map(|field| (field.steps.is_some() == steps).then_some(field.key.as_str()));
            KeyTable::new(&keys.collect::<Vec<_>>())
        };
        let scope = match fields.iter().any(|field| field.steps.is_some()) {
            _ if closed => Scope::Everything,
            true => Scope::Sequence,
            false => Scope::Features,
        };
        Self { features: table(false), lists: table(true), scope }
    }

    /// Fills the empty `slots` from the payload `bytes[..len]`. `None` means that prost must decode it.
    #[inline]
    pub fn locate(&self, bytes: &[u8], len: usize, slots: &mut [Slot]) -> Option<()> {
        let (features, mut lists) = wire::sections(&bytes[..len])?;
        let mut at = wire::position(features, bytes);
        let end = at + features.len();
        while at < end {
            at = match self.scope {
                Scope::Everything => self.short_entries::<true>(bytes, at, end, slots)?,
                _ => self.short_entries::<false>(bytes, at, end, slots)?,
            };
            if at < end {
                at = self.any_entry(bytes, &bytes[at..end], slots)?;
            }
        }
        while self.scope != Scope::Features && !lists.is_empty() {
            let (key, steps) = wire::take_entry(&mut lists)?;
            match self.lists.find(key) {
                Some(column) => set_slot(slots, column, wire::position(steps, bytes), steps.len())?,
                None => self.check_unwanted(key, wire::repeated(steps))?,
            }
        }
        (at == end).then_some(())
    }

    /// Reads map entries while their key and value are short. Returns the position of the first unread entry.
    #[inline(never)]
    fn short_entries<const CLOSED: bool>(
        &self,
        bytes: &[u8],
        mut at: usize,
        end: usize,
        slots: &mut [Slot],
    ) -> Option<usize> {
        let end = end.min(bytes.len().saturating_sub(WINDOW));
        while at < end {
            // FIELD_1, entry length, FIELD_1, key length, key, FIELD_2, feature length, feature
            let Some(entry) = bytes[at..].first_chunk::<WINDOW>() else { break };
            let word = |at: usize| bytemuck::pod_read_unaligned::<u32>(&entry[at..at + 4]);
            let (entry_len, key_len) = (usize::from(entry[1]), usize::from(entry[3]));
            if word(0) & 0x00ff_80ff != u32::from_le_bytes([FIELD_1, 0, FIELD_1, 0]) || key_len > SHORT_KEY {
                break;
            }
            let len = entry_len.wrapping_sub(key_len + 4);
            if word(4 + key_len) as usize & 0xffff != usize::from(FIELD_2) | len << 8 {
                break;
            }
            let signature = Signature::short(entry[4..].first_chunk()?, key_len);
            if let Some(column) = self.features.find_short(signature) {
                set_slot(slots, column, at + 6 + key_len, len)?;
            } else {
                let (prefix, last_byte) = (word(6 + key_len), entry[(entry_len & 0x7f) + 1]);
                let valid_prefix =
                    VALID_PREFIXES[len & 0x7f][usize::from(last_byte >> 7)][prefix as usize >> 3 & 3];
                if CLOSED || prefix != valid_prefix || !signature.is_ascii() {
                    break;
                }
            }
            at += 2 + entry_len;
        }
        Some(at)
    }

    /// Reads the first entry of `map`, and returns where it ends.
    #[inline]
    fn any_entry(&self, bytes: &[u8], mut map: &[u8], slots: &mut [Slot]) -> Option<usize> {
        let (key, feature) = wire::take_entry(&mut map)?;
        match self.features.find(key) {
            Some(column) => set_slot(slots, column, wire::position(feature, bytes), feature.len())?,
            None => self.check_unwanted(key, [Some(feature)].into_iter())?,
        }
        Some(wire::position(map, bytes))
    }

    /// Checks an entry that no field wants. `None` means that prost must decode the record.
    fn check_unwanted<'a>(
        &self,
        key: &[u8],
        mut features: impl Iterator<Item = Option<&'a [u8]>>,
    ) -> Option<()> {
        if self.scope == Scope::Everything || !(key.is_ascii() || str::from_utf8(key).is_ok()) {
            return None;
        }
        features.try_for_each(|feature| List::of(feature?)?.count().map(drop))
    }
}

/// Stores the location of a column's value. Returns `None` for a duplicate key, which prost must handle.
#[inline(always)]
fn set_slot(slots: &mut [Slot], column: usize, start: usize, len: usize) -> Option<()> {
    let earlier = std::mem::replace(slots.get_mut(column)?, Slot { start: start as u32, len: len as u32 });
    (earlier.start == 0).then_some(())
}
