//! Finds some features of a record without reading its others, so that a part of a large record can be used alone.

use std::ops::Range;

use prost::encoding::encode_varint;

use super::wire::{FIELD_1, FIELD_2, take_entry, take_field};

/// A feature, or a feature list.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FeatureName {
    /// Its key.
    pub key: String,
    /// Whether it is a feature list.
    pub is_list: bool,
}

/// Calls `visit` with the place in `names` of each entry that is named there, the whole entry, and its value.
/// It gives `None` if the record has an unusual layout.
fn visit_entries<'a>(
    mut payload: &'a [u8],
    names: &[FeatureName],
    mut visit: impl FnMut(usize, &'a [u8], &'a [u8]) -> Option<()>,
) -> Option<()> {
    while let Some(tag @ (FIELD_1 | FIELD_2)) = payload.first().copied() {
        let mut map = take_field(&mut payload, tag)?;
        while !map.is_empty() {
            let entries = map;
            let (key, value) = take_entry(&mut map)?;
            let is_named =
                |name: &FeatureName| name.is_list == (tag == FIELD_2) && name.key.as_bytes() == key;
            if let Some(place) = names.iter().position(is_named) {
                visit(place, &entries[..entries.len() - map.len()], value)?;
            }
        }
    }
    payload.is_empty().then_some(())
}

/// A payload that has only the features `names` of `payload`.
pub(crate) fn excerpt(payload: &[u8], names: &[FeatureName]) -> Option<Vec<u8>> {
    let mut maps = [Vec::new(), Vec::new()];
    visit_entries(payload, names, |place, entry, _| {
        maps[usize::from(names[place].is_list)].push(entry);
        Some(())
    })?;
    let mut excerpt = Vec::new();
    for (tag, entries) in [FIELD_1, FIELD_2].into_iter().zip(maps).filter(|(_, entries)| !entries.is_empty())
    {
        excerpt.push(tag);
        encode_varint(entries.iter().map(|entry| entry.len() as u64).sum(), &mut excerpt);
        entries.iter().for_each(|entry| excerpt.extend_from_slice(entry));
    }
    Some(excerpt)
}

/// For each of `names`, where its strings are in `payload`. A feature list must have one in each step.
pub(crate) fn string_ranges(payload: &[u8], names: &[FeatureName]) -> Option<Vec<Vec<Range<usize>>>> {
    let sole = |mut message| take_field(&mut message, FIELD_1).filter(|_| message.is_empty());
    let mut found = vec![Vec::new(); names.len()];
    visit_entries(payload, names, |place, _, value| {
        // Of two entries with one key, the later counts.
        found[place].clear();
        let mut list = if names[place].is_list || value.is_empty() { value } else { sole(value)? };
        while !list.is_empty() {
            let item = take_field(&mut list, FIELD_1)?;
            let string = if names[place].is_list { sole(sole(item)?)? } else { item };
            let start = string.as_ptr().addr() - payload.as_ptr().addr();
            found[place].push(start..start + string.len());
        }
        Some(())
    })?;
    // Several columns may have one name, and only the first of them was visited.
    for (place, name) in names.iter().enumerate() {
        if let Some(first) = names[..place].iter().position(|other| other == name) {
            found[place] = found[first].clone();
        }
    }
    Some(found)
}
