//! Statistics about the features of records, from which a schema is inferred.

use foldhash::HashMap;
use prost::Message;

use super::messages::{Scope, SequenceExample};
use super::wire::{self, List};
use crate::column::Kind;
use crate::pipeline::Scheduler;
use crate::records::{Fault, Records, Stage};
use crate::{Error, Result};

/// More distinct keys than this are probably a mistake, and collecting them all would take a long time.
const MAX_KEYS: usize = 100_000;

/// Statistics for one key. For a feature list, `records` counts lists and the other fields describe steps.
#[derive(Debug)]
pub struct FeatureStats {
    /// The key.
    pub key: String,
    /// Whether it names a feature list.
    pub is_list: bool,
    /// The number of records that have the key.
    pub records: u64,
    /// The number of Features with no kind.
    pub kindless: u64,
    /// The kind of the first Feature that has one.
    pub kind: Option<Kind>,
    /// The minimum and maximum number of values, over the Features that have a kind.
    pub lengths: Option<(usize, usize)>,
    /// Whether every string is text: UTF-8, without the control codes below tab.
    pub is_text: bool,
    /// An error that locates the first Feature of a different kind. It is raised if this key is wanted.
    pub conflict: Option<Error>,
    /// An error that locates the first Feature of `kind`. A merge with another kind makes it `conflict`.
    origin: Option<Error>,
    /// One more than the last row of the batch that had the key. It detects a duplicate key in a record.
    last_row: usize,
}

impl FeatureStats {
    fn add_lengths(&mut self, (min, max): (usize, usize)) {
        self.lengths = Some(self.lengths.map_or((min, max), |(low, high)| (low.min(min), high.max(max))));
    }

    #[inline]
    fn add(&mut self, kind: Option<Kind>, count: usize, locate: impl FnOnce(Error) -> Error) {
        let Some(kind) = kind else {
            self.kindless += 1;
            return;
        };
        self.add_lengths((count, count));
        if self.kind != Some(kind) && self.conflict.is_none() {
            let error =
                locate(Error::schema(format!("it holds {} values here,", kind.name())).in_feature(&self.key));
            self.add_kind(kind, error);
        }
    }

    fn add_kind(&mut self, kind: Kind, origin: Error) {
        match self.kind {
            None => (self.kind, self.origin) = (Some(kind), Some(origin)),
            Some(earlier) if earlier == kind || self.conflict.is_some() => {}
            Some(earlier) => {
                let advice = "Leave it out with `columns`. A mix of numbers can be read as float64 through `overrides`.";
                self.conflict =
                    Some(origin.with_sentence(&format!(
                        "and {} values in earlier records. {advice}",
                        earlier.name()
                    )));
            }
        }
    }
}

/// Statistics for every key in a set of records.
#[derive(Default)]
pub struct SchemaStats {
    /// The number of records.
    pub records: u64,
    /// Every key, in no particular order.
    pub features: Vec<FeatureStats>,
    /// Each key's index in `features`: one map for plain features, and one for feature lists.
    indexes: [HashMap<Box<[u8]>, usize>; 2],
}

impl SchemaStats {
    /// Adds the statistics of later records.
    pub fn merge(&mut self, later: Self) -> Result<()> {
        self.records += later.records;
        for more in later.features {
            let index = self.index_of(more.key.as_bytes(), more.is_list)?.expect("keys are UTF-8");
            let stats = &mut self.features[index];
            stats.records += more.records;
            stats.kindless += more.kindless;
            stats.is_text &= more.is_text;
            if let Some(lengths) = more.lengths {
                stats.add_lengths(lengths);
            }
            if let (Some(kind), Some(origin)) = (more.kind, more.origin) {
                stats.add_kind(kind, origin);
            }
            stats.conflict = stats.conflict.take().or(more.conflict);
        }
        Ok(())
    }

    /// The index of `key` in `features`, or `None` if it is not UTF-8. A new key is added.
    #[inline]
    fn index_of(&mut self, key: &[u8], is_list: bool) -> Result<Option<usize>> {
        let indexes = &mut self.indexes[usize::from(is_list)];
        if let Some(index) = indexes.get(key) {
            return Ok(Some(*index));
        }
        // Copy before checking, because mapped bytes can change after the check.
        let Ok(owned) = String::from_utf8(key.to_vec()) else { return Ok(None) };
        if self.features.len() == MAX_KEYS {
            return Err(Error::schema(format!(
                "there are more than {MAX_KEYS} distinct keys, the limit for inference. Pass a schema with those you need."
            )));
        }
        indexes.insert(key.into(), self.features.len());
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

    /// Lists a record's keys and Features in `found`, without counting them.
    /// Returns false if the layout is unusual, so that prost must decode the record.
    fn scan(&mut self, payload: &[u8], row: usize, found: &mut RecordContent) -> Result<bool> {
        found.keys.clear();
        found.features.clear();
        let Some((features, lists)) = wire::sections(payload) else { return Ok(false) };
        for (mut map, is_list) in [(features, false), (lists, true)] {
            while !map.is_empty() {
                let Some((key, value)) = wire::take_entry(&mut map) else { return Ok(false) };
                let Some(index) = self.index_of(key, is_list)? else { return Ok(false) };
                let was_text = self.features[index].is_text;
                let mut add_feature = |feature: Option<&[u8]>| {
                    let list = List::of(feature?)?;
                    let is_text = list.kind != Some(Kind::Bytes)
                        || was_text && wire::repeated(list.body).flatten().all(is_text);
                    found.features.push((index, list.kind, list.count()?, is_text));
                    Some(())
                };
                let added = if is_list {
                    wire::repeated(value).try_for_each(add_feature)
                } else {
                    add_feature(Some(value))
                };
                if added.is_none()
                    || std::mem::replace(&mut self.features[index].last_row, row + 1) == row + 1
                {
                    return Ok(false);
                }
                found.keys.push(index);
            }
        }
        Ok(true)
    }
}

/// An array of small numbers is valid UTF-8 too, so bytes below tab also rule out text.
fn is_text(string: &[u8]) -> bool {
    str::from_utf8(string).is_ok() && string.iter().fold(true, |text, byte| text & (*byte >= b'\t'))
}

/// The content of one record. Keys are given as indexes into `SchemaStats::features`.
#[derive(Default)]
struct RecordContent {
    keys: Vec<usize>,
    /// Each Feature's key, kind and number of values, and whether it is text.
    features: Vec<(usize, Option<Kind>, usize, bool)>,
}

/// The stage that turns records into a [`SchemaStats`].
pub struct StatsCollector;

impl Stage for StatsCollector {
    type Output = SchemaStats;

    fn process(&self, records: &Records, scheduler: &Scheduler) -> Result<SchemaStats, Fault> {
        let mut stats = SchemaStats { records: records.items.len() as u64, ..SchemaStats::default() };
        let mut found = RecordContent::default();
        for row in 0..records.items.len() {
            scheduler.check_cancelled()?;
            let (bytes, len) = records.verified(row)?;
            let fault = |error| records.fault(row, error);
            if !stats.scan(&bytes[..len], row, &mut found).map_err(fault)? {
                for &index in &found.keys {
                    stats.features[index].last_row = 0;
                }
                let message = SequenceExample::parse(&bytes[..len], Scope::Everything).map_err(fault)?;
                stats.scan(&message.encode_to_vec(), row, &mut found).map_err(fault)?;
            }
            for &index in &found.keys {
                stats.features[index].records += 1;
            }
            for &(index, kind, count, is_text) in &found.features {
                stats.features[index].is_text &= is_text;
                stats.features[index].add(kind, count, |error| fault(error).error);
            }
        }
        // A failed scan can add a key that prost then does not find in the record.
        stats.features.retain(|feature| feature.records > 0);
        stats.indexes = Default::default();
        Ok(stats)
    }
}
