//! Compares records by what they hold, whatever their key order or encoding.

use std::collections::BTreeMap;

use prost::Message;

use super::messages::{Scope, SequenceExample};
use super::outline::FeatureName;
use super::wire::{self, List};
use crate::Result;
use crate::column::Strings;

/// How two lists of records differ.
#[derive(Debug, Default)]
pub struct Differences {
    /// The places at which the records differ.
    pub places: Vec<usize>,
    /// For each feature, the number of places at which it differs. `None` stands for payloads that are not
    /// both Examples, which are compared as bytes.
    pub features: BTreeMap<Option<FeatureName>, u64>,
}

/// Whether it is a feature list, its key, and its encoded value.
type Entry<'a> = (bool, &'a [u8], &'a [u8]);

impl Differences {
    /// Compares the records at equal places. With `keys`, other features are ignored.
    pub fn between(left: &Strings, right: &Strings, keys: Option<&[String]>) -> Result<Self> {
        let (mut found, mut entries) = (Self::default(), [Vec::new(), Vec::new()]);
        for (place, (first, second)) in left.iter().zip(right.iter()).enumerate() {
            if first == second {
                continue;
            }
            let is_usual =
                sorted_entries(first, &mut entries[0]).and(sorted_entries(second, &mut entries[1]));
            let features = is_usual.and_then(|()| differing(&entries, keys)).or_else(|| {
                let [first, second] = [first, second].map(|payload| {
                    SequenceExample::parse(payload, Scope::Everything)
                        .ok()
                        .map(|message| message.encode_to_vec())
                });
                let (first, second, mut entries) = (first?, second?, [Vec::new(), Vec::new()]);
                sorted_entries(&first, &mut entries[0])?;
                sorted_entries(&second, &mut entries[1])?;
                differing(&entries, keys)
            });
            if features.as_ref().is_none_or(|features| !features.is_empty()) {
                found.places.push(place);
            }
            match features {
                Some(names) => names.into_iter().for_each(|name| found.count(Some(name))),
                None => found.count(None),
            }
        }
        left.check_intact().and(right.check_intact()).map(|()| found)
    }

    fn count(&mut self, feature: Option<FeatureName>) {
        *self.features.entry(feature).or_default() += 1;
    }
}

/// `None` means that the layout is unusual, or that a key repeats.
fn sorted_entries<'a>(payload: &'a [u8], entries: &mut Vec<Entry<'a>>) -> Option<()> {
    entries.clear();
    let (features, lists) = wire::sections(payload)?;
    for (mut map, is_list) in [(features, false), (lists, true)] {
        while !map.is_empty() {
            let (key, value) = wire::take_entry(&mut map)?;
            entries.push((is_list, key, value));
        }
    }
    entries.sort_unstable_by_key(|(is_list, key, _)| (*is_list, *key));
    entries.windows(2).all(|pair| (pair[0].0, pair[0].1) != (pair[1].0, pair[1].1)).then_some(())
}

/// `None` means that prost must encode the values again before they can be compared.
fn differing([left, right]: &[Vec<Entry>; 2], keys: Option<&[String]>) -> Option<Vec<FeatureName>> {
    let mut names = Vec::new();
    if left == right {
        return Some(names);
    }
    for (ours, theirs, is_left) in [(left, right, true), (right, left, false)] {
        for &(is_list, key, value) in ours {
            if keys.is_some_and(|keys| keys.iter().all(|wanted| wanted.as_bytes() != key)) {
                continue;
            }
            let differs =
                match theirs.binary_search_by_key(&(is_list, key), |(is_list, key, _)| (*is_list, *key)) {
                    Ok(place) => is_left && !are_same(value, theirs[place].2, is_list)?,
                    Err(_) => true,
                };
            if differs {
                names.push(FeatureName { key: String::from_utf8(key.to_vec()).ok()?, is_list });
            }
        }
    }
    Some(names)
}

fn are_same(left: &[u8], right: &[u8], is_list: bool) -> Option<bool> {
    if left == right {
        return Some(true);
    }
    let content = |feature| List::of(feature).map(|list| (list.kind, list.body));
    if !is_list {
        return Some(content(left)? == content(right)?);
    }
    let steps = |list| wire::repeated(list).map(|step| content(step?)).collect::<Option<Vec<_>>>();
    Some(steps(left)? == steps(right)?)
}

/// For each record, a bit for each [`Kind`](crate::column::Kind) that `feature` has in it: 1 for bytes, 2 for
/// floats and 4 for integers. Only a feature list can have several.
pub fn kinds_of(payloads: &Strings, feature: &FeatureName) -> Result<Vec<u8>> {
    let kinds_in = |payload: &[u8]| {
        let mut entries = Vec::new();
        sorted_entries(payload, &mut entries)?;
        let wanted = (feature.is_list, feature.key.as_bytes());
        let Some((.., value)) = entries.into_iter().find(|(is_list, key, _)| (*is_list, *key) == wanted)
        else {
            return Some(0);
        };
        let bit = |feature| Some(List::of(feature)?.kind.map_or(0, |kind| 1 << kind as u8));
        if feature.is_list {
            wire::repeated(value).try_fold(0, |bits, step| Some(bits | bit(step?)?))
        } else {
            bit(value)
        }
    };
    let encoded_again =
        |payload| SequenceExample::parse(payload, Scope::Everything).ok().map(|all| all.encode_to_vec());
    let kinds =
        payloads.iter().map(|payload| kinds_in(payload).or_else(|| kinds_in(&encoded_again(payload)?)));
    let kinds = kinds.map(Option::unwrap_or_default).collect();
    payloads.check_intact().map(|()| kinds)
}
