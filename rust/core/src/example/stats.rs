//! What records hold, counted so that a schema can be inferred.

use foldhash::HashMap;
use prost::Message;

use super::messages::{Scope, SequenceExample};
use super::wire::{self, List};
use crate::column::Kind;
use crate::pipeline::Scheduler;
use crate::records::{Fault, Records, Stage};
use crate::{Error, Result};

/// A table with more columns than this is a mistake, and would take long to find out.
const MAX_KEYS: usize = 100_000;

/// What was seen under one key. For a feature list, all but `records` describe its steps.
#[derive(Debug)]
pub struct FeatureStats {
    /// The key.
    pub key: String,
    /// Whether it names a feature list.
    pub is_list: bool,
    /// Records that have the key.
    pub records: u64,
    /// Features with no kind.
    pub kindless: u64,
    /// The kind of the others.
    pub kind: Option<Kind>,
    /// The fewest and the most values in those.
    pub lengths: Option<(usize, usize)>,
    /// Whether every string is text: UTF-8, without the control codes below tab.
    pub is_text: bool,
    /// The first Feature of another kind, as the error to raise if this key is wanted.
    pub conflict: Option<Error>,
    /// Where `kind` was first seen, which makes the conflict when two surveys disagree.
    origin: Option<Error>,
    /// The last record of the batch that had the key, plus one.
    last_row: usize,
}

impl FeatureStats {
    fn widen(&mut self, (fewest, most): (usize, usize)) {
        self.lengths =
            Some(self.lengths.map_or((fewest, most), |(low, high)| (low.min(fewest), high.max(most))));
    }

    #[inline]
    fn add(&mut self, kind: Option<Kind>, count: usize, locate: impl FnOnce(Error) -> Error) {
        let Some(kind) = kind else { return self.kindless += 1 };
        self.widen((count, count));
        if self.kind != Some(kind) && self.conflict.is_none() {
            let error =
                locate(Error::schema(format!("it holds {} values here,", kind.name())).in_feature(&self.key));
            self.meet_kind(kind, error);
        }
    }

    fn meet_kind(&mut self, kind: Kind, origin: Error) {
        match self.kind {
            None => (self.kind, self.origin) = (Some(kind), Some(origin)),
            Some(earlier) if earlier == kind || self.conflict.is_some() => {}
            Some(earlier) => {
                let advice = "Leave it out with `columns`. A mix of numbers can be read as float64 through `overrides`.";
                self.conflict = Some(
                    origin.adding(&format!("and {} values in earlier records. {advice}", earlier.name())),
                );
            }
        }
    }
}

/// What was seen in some records.
#[derive(Default)]
pub struct SchemaStats {
    /// How many records.
    pub records: u64,
    /// Every key, in no particular order.
    pub features: Vec<FeatureStats>,
    /// Places in `features`, for plain features and for feature lists.
    places: [HashMap<Box<[u8]>, usize>; 2],
}

impl SchemaStats {
    /// Adds what was seen in later records.
    pub fn merge(&mut self, later: Self) -> Result<()> {
        self.records += later.records;
        for more in later.features {
            let place = self.place(more.key.as_bytes(), more.is_list)?.expect("keys are UTF-8");
            let stats = &mut self.features[place];
            stats.records += more.records;
            stats.kindless += more.kindless;
            stats.is_text &= more.is_text;
            more.lengths.into_iter().for_each(|lengths| stats.widen(lengths));
            more.kind.zip(more.origin).into_iter().for_each(|(kind, origin)| stats.meet_kind(kind, origin));
            stats.conflict = stats.conflict.take().or(more.conflict);
        }
        Ok(())
    }

    /// Where `key` is counted, or `None` if it is not UTF-8.
    #[inline]
    fn place(&mut self, key: &[u8], is_list: bool) -> Result<Option<usize>> {
        let places = &mut self.places[usize::from(is_list)];
        if let Some(place) = places.get(key) {
            return Ok(Some(*place));
        }
        // Copied first, because mapped bytes can change after they are checked.
        let Ok(owned) = String::from_utf8(key.to_vec()) else { return Ok(None) };
        if self.features.len() == MAX_KEYS {
            return Err(Error::schema(format!(
                "there are more than {MAX_KEYS} distinct keys, the limit for inference. Pass a schema with those you need."
            )));
        }
        places.insert(key.into(), self.features.len());
        let (kind, lengths, conflict, origin) = Default::default();
        self.features.push(FeatureStats {
            key: owned,
            is_list,
            records: 0,
            kindless: 0,
            is_text: true,
            kind,
            lengths,
            conflict,
            origin,
            last_row: 0,
        });
        Ok(Some(self.features.len() - 1))
    }

    /// Lists what a record in the usual layout holds, counting nothing yet. False leaves it to prost.
    fn list(&mut self, payload: &[u8], row: usize, found: &mut Found) -> Result<bool> {
        found.keys.clear();
        found.features.clear();
        let Some((features, lists)) = wire::sections(payload) else { return Ok(false) };
        for (mut map, is_list) in [(features, false), (lists, true)] {
            while !map.is_empty() {
                let Some((key, value)) = wire::take_entry(&mut map) else { return Ok(false) };
                let Some(place) = self.place(key, is_list)? else { return Ok(false) };
                let was_text = self.features[place].is_text;
                let mut note = |feature: Option<&[u8]>| {
                    let list = List::of(feature?)?;
                    let is_text = list.kind != Some(Kind::Bytes)
                        || was_text && wire::repeated(list.body).flatten().all(is_text);
                    found.features.push((place, list.kind, list.count()?, is_text));
                    Some(())
                };
                let noted =
                    if is_list { wire::repeated(value).try_for_each(note) } else { note(Some(value)) };
                if noted.is_none()
                    || std::mem::replace(&mut self.features[place].last_row, row + 1) == row + 1
                {
                    return Ok(false);
                }
                found.keys.push(place);
            }
        }
        Ok(true)
    }
}

/// Arrays of small numbers are valid UTF-8 too, but are full of low bytes.
fn is_text(string: &[u8]) -> bool {
    str::from_utf8(string).is_ok() && string.iter().fold(true, |text, byte| text & (*byte >= b'\t'))
}

/// The content of one record, as places in a stats.
#[derive(Default)]
struct Found {
    keys: Vec<usize>,
    features: Vec<(usize, Option<Kind>, usize, bool)>,
}

/// The stage that turns records into a [`SchemaStats`].
pub struct StatsCollector;

impl Stage for StatsCollector {
    type Output = SchemaStats;

    fn process(&self, records: &Records, scheduler: &Scheduler) -> Result<SchemaStats, Fault> {
        let (mut stats, mut found) =
            (SchemaStats { records: records.items.len() as u64, ..SchemaStats::default() }, Found::default());
        for row in 0..records.items.len() {
            scheduler.check_cancelled()?;
            let (bytes, len) = records.verified(row)?;
            let fault = |error| records.fault(row, error);
            if !stats.list(&bytes[..len], row, &mut found).map_err(fault)? {
                found.keys.iter().for_each(|place| stats.features[*place].last_row = 0);
                let message = SequenceExample::parse(&bytes[..len], Scope::Everything).map_err(fault)?;
                stats.list(&message.encode_to_vec(), row, &mut found).map_err(fault)?;
            }
            found.keys.iter().for_each(|place| stats.features[*place].records += 1);
            for &(place, kind, count, is_text) in &found.features {
                stats.features[place].is_text &= is_text;
                stats.features[place].add(kind, count, |error| fault(error).error);
            }
        }
        // A key may have been met only in a layout that prost then read differently.
        stats.features.retain(|stats| stats.records > 0);
        stats.places = Default::default();
        Ok(stats)
    }
}
