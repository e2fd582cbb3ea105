//! Parses the usual protobuf layout: one-byte tags, keys before values, and packed numbers.
//!
//! These functions return `None` for any other layout. prost then decides whether the record is valid.

use crate::column::Kind;
use crate::simd;

/// The tags of length-delimited fields 1, 2 and 3.
pub(super) const FIELD_1: u8 = 0x0a;
pub(super) const FIELD_2: u8 = 0x12;
pub(super) const FIELD_3: u8 = 0x1a;

/// Splits a length-delimited field with `tag` off the front of `bytes`, and returns its content.
#[inline(always)]
pub(super) fn take_field<'a>(bytes: &mut &'a [u8], tag: u8) -> Option<&'a [u8]> {
    let (len, rest) = match **bytes {
        [found, low, high, ..] if found == tag && low & high < 0x80 => {
            short_length(low, high).map(|(len, width)| (len, &bytes[1 + width..]))?
        }
        [found, ref rest @ ..] if found == tag => long_length(rest)?,
        _ => return None,
    };
    let (content, rest) = rest.split_at_checked(len)?;
    *bytes = rest;
    Some(content)
}

/// Like [`take_field`], but faster if nearly all lengths are below 128.
#[inline(always)]
pub(super) fn take_short_field<'a>(bytes: &mut &'a [u8], tag: u8) -> Option<&'a [u8]> {
    match **bytes {
        [found, len @ ..0x80, ref rest @ ..] if found == tag => {
            let (content, rest) = rest.split_at_checked(len.into())?;
            *bytes = rest;
            Some(content)
        }
        _ => take_field(bytes, tag),
    }
}

/// A length that starts with these two bytes, and how many of them it has. `None` if it has more.
///
/// Lengths near 128 take one byte or two, unpredictably, so there is no branch between those cases.
#[inline(always)]
pub(super) fn short_length(low: u8, high: u8) -> Option<(usize, usize)> {
    let wide = usize::from(low >> 7);
    let len = usize::from(low & 0x7f) | (usize::from(high) << 7 & wide.wrapping_neg());
    (low & high < 0x80).then_some((len, 1 + wide))
}

/// Reads a tag or a length, and returns it with the remaining bytes. Protobuf allows it at most five bytes.
pub(super) fn long_length(bytes: &[u8]) -> Option<(usize, &[u8])> {
    let (varint, rest) = bytes.split_at(bytes.iter().take(5).position(|byte| *byte < 0x80)? + 1);
    let value = varint.iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f));
    Some((u32::try_from(value).ok()? as usize, rest))
}

/// The content of a message that is one field with `tag`, or is empty.
#[inline(always)]
fn sole_field(mut message: &[u8], tag: u8) -> Option<&[u8]> {
    if message.is_empty() {
        return Some(message);
    }
    take_field(&mut message, tag).filter(|_| message.is_empty())
}

/// Splits a map entry off the front of `map`, and returns its key and value.
#[inline(always)]
pub(super) fn take_entry<'a>(map: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let (key, field) = take_key_and_field(map)?;
    Some((key, value_of(field)?))
}

/// Like [`take_entry`], but returns the rest of the entry after its key, for [`value_of`].
#[inline(always)]
pub(super) fn take_key_and_field<'a>(map: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let mut entry = take_field(map, FIELD_1)?;
    // Some writers leave out an empty key or value.
    let key = if entry.first() == Some(&FIELD_1) { take_field(&mut entry, FIELD_1)? } else { &[] };
    Some((key, entry))
}

/// The value in the part of a map entry that follows its key.
#[inline(always)]
pub(super) fn value_of(field: &[u8]) -> Option<&[u8]> {
    sole_field(field, FIELD_2)
}

/// A record's map of features and its map of feature lists. They may be stored in either order.
#[inline(always)]
pub(super) fn sections(mut record: &[u8]) -> Option<(&[u8], &[u8])> {
    let features = take_field(&mut record, FIELD_1);
    if record.is_empty() {
        return Some((features.unwrap_or(record), record));
    }
    let lists = take_field(&mut record, FIELD_2)?;
    let features = features.or_else(|| take_field(&mut record, FIELD_1));
    record.is_empty().then_some((features.unwrap_or(record), lists))
}

/// The values of a Feature, still encoded.
#[derive(Clone, Copy)]
pub(super) struct List<'a> {
    /// `None` for a Feature with no list set.
    pub kind: Option<Kind>,
    /// Packed numbers, or a field for each string.
    pub body: &'a [u8],
}

impl<'a> List<'a> {
    #[inline(always)]
    pub fn of(feature: &'a [u8]) -> Option<Self> {
        let (kind, body) = match feature.first() {
            None => (None, feature),
            Some(&FIELD_1) => (Some(Kind::Bytes), sole_field(feature, FIELD_1)?),
            Some(&FIELD_2) => {
                let floats = sole_field(sole_field(feature, FIELD_2)?, FIELD_1)?;
                (Some(Kind::Float), (floats.len() % 4 == 0).then_some(floats)?)
            }
            Some(_) => (Some(Kind::Int), sole_field(sole_field(feature, FIELD_3)?, FIELD_1)?),
        };
        Some(Self { kind, body })
    }

    /// The number of values, or `None` if any of them is malformed.
    #[inline]
    pub fn count(self) -> Option<usize> {
        match self.kind {
            None => Some(0),
            Some(Kind::Float) => Some(self.body.len() / 4),
            Some(Kind::Int) => simd::count_varints(self.body),
            Some(Kind::Bytes) => repeated(self.body).try_fold(0, |count, string| string.map(|_| count + 1)),
        }
    }
}

/// The strings of a bytes list, or the steps of a feature list. A malformed field gives a final `None`.
#[inline(always)]
pub(super) fn repeated(mut message: &[u8]) -> impl Iterator<Item = Option<&[u8]>> {
    std::iter::from_fn(move || {
        (!message.is_empty()).then(|| {
            let field = take_field(&mut message, FIELD_1);
            if field.is_none() {
                message = &[];
            }
            field
        })
    })
}

/// The first four bytes of a Feature whose list has `tag` and one field. Its length `len` is at most 129.
#[inline(always)]
pub(super) const fn short_prefix(tag: u8, len: u32) -> u32 {
    (tag as u32 | (FIELD_1 as u32) << 16)
        .wrapping_add(len.wrapping_sub(2) << 8)
        .wrapping_add(len.wrapping_sub(4) << 24)
}

/// The offset of the subslice `inner` in `outer`.
#[inline(always)]
pub(super) fn position(inner: &[u8], outer: &[u8]) -> usize {
    inner.as_ptr().addr() - outer.as_ptr().addr()
}
