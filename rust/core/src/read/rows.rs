//! Which rows a dataset has, and which records each row is made of.
//!
//! Orders, global batches and sharding count rows. Only this module maps a row to records, so a kind of row
//! that spans several records, or a slice of one, is a new variant of [`Rows`].

use std::borrow::Cow;
use std::ops::Range;

use super::index::Index;
use crate::Result;
use crate::memory::Shared;
use crate::pipeline::Scheduler;
use crate::records::Records;

/// The rows of a dataset. A row id is a row's place among them, and a record id is a record's place in the
/// [`Index`].
pub enum Rows {
    /// One row for each record.
    All,
    /// One row for each entry of a list.
    Selected {
        /// The record id of each row. A record may be listed several times.
        record_ids: Shared<u64>,
        /// The salt of each row, if any is not 0: see [`crate::random::salts_of_selection`].
        salts: Option<Shared<u64>>,
    },
}

impl Rows {
    pub(super) fn len(&self, index: &dyn Index) -> u64 {
        match self {
            Self::All => index.records(),
            Self::Selected { record_ids, .. } => (**record_ids).as_ref().len() as u64,
        }
    }

    /// Appends the records of `row_ids` to `records`, with the ids and their salts.
    pub(super) fn gather(
        &self,
        row_ids: Vec<u64>,
        index: &dyn Index,
        records: &mut Records,
        scheduler: &Scheduler,
    ) -> Result<()> {
        index.gather(&self.record_ids(&row_ids), records, scheduler)?;
        self.add_salts(&row_ids, records);
        records.add_row_ids(row_ids);
        Ok(())
    }

    /// The record id of each of `row_ids`.
    pub(super) fn record_ids<'a>(&self, row_ids: &'a [u64]) -> Cow<'a, [u64]> {
        match self {
            Self::All => row_ids.into(),
            Self::Selected { record_ids, .. } => {
                row_ids.iter().map(|row| (**record_ids).as_ref()[*row as usize]).collect()
            }
        }
    }

    /// Adds the salts of `row_ids`, whose records were just gathered, to `records`.
    pub(super) fn add_salts(&self, row_ids: &[u64], records: &mut Records) {
        if let Self::Selected { salts: Some(salts), .. } = self {
            records.salts.extend(row_ids.iter().map(|row| (**salts).as_ref()[*row as usize]));
        }
    }

    pub(super) fn by_record(&self) -> RowsByRecord {
        let Self::Selected { record_ids, .. } = self else { return RowsByRecord(None) };
        let mut pairs: Vec<_> = (**record_ids).as_ref().iter().copied().zip(0..).collect();
        pairs.sort_unstable();
        RowsByRecord(Some(pairs))
    }
}

/// Maps records to rows, for an order that meets the records a block at a time.
///
/// It holds sorted pairs of a record id and a row id, or `None` if the two are always equal.
pub(super) struct RowsByRecord(Option<Vec<(u64, u64)>>);

impl RowsByRecord {
    /// The places of the rows that are made of the records `ids`, among all the rows sorted by record id.
    pub fn places_of(&self, ids: Range<u64>) -> Range<u64> {
        let Some(pairs) = &self.0 else { return ids };
        let before = |id| pairs.partition_point(|pair| pair.0 < id) as u64;
        before(ids.start)..before(ids.end)
    }

    /// The record id and the row id at one of those places.
    #[inline]
    pub fn at(&self, place: u64) -> (u64, u64) {
        self.0.as_ref().map_or((place, place), |pairs| pairs[place as usize])
    }

    /// Calls `visit` with the id of each row that is made of the record `record_id`.
    #[inline]
    pub fn for_each(&self, record_id: u64, mut visit: impl FnMut(u64)) {
        let Some(pairs) = &self.0 else { return visit(record_id) };
        let first = pairs.partition_point(|pair| pair.0 < record_id);
        for (_, row_id) in pairs[first..].iter().take_while(|pair| pair.0 == record_id) {
            visit(*row_id);
        }
    }
}
