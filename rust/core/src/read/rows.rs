//! Which records a dataset's rows are.
//!
//! Orders, global batches and sharding count rows. A row that is not one whole record is a row of a view.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::bitmap::Bitmap;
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
    /// One row for each record in a set.
    Filtered(Arc<Bitmap>),
}

impl Rows {
    pub(super) fn len(&self, index: &dyn Index) -> u64 {
        self.len_among(index.records())
    }

    pub(super) fn len_among(&self, records: u64) -> u64 {
        match self {
            Self::All => records,
            Self::Selected { record_ids, .. } => (**record_ids).as_ref().len() as u64,
            Self::Filtered(bitmap) => bitmap.count(),
        }
    }

    /// Whether the record ids never fall.
    pub(super) fn is_in_order(&self) -> bool {
        if let Self::Selected { record_ids, .. } = self { (**record_ids).as_ref().is_sorted() } else { true }
    }

    pub(super) fn salt_of(&self, row_id: u64) -> u64 {
        if let Self::Selected { salts: Some(salts), .. } = self {
            (**salts).as_ref()[row_id as usize]
        } else {
            0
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
            Self::Filtered(bitmap) => row_ids.iter().map(|row| bitmap.at(*row)).collect(),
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
        match self {
            Self::All => RowsByRecord::Equal,
            Self::Filtered(bitmap) => RowsByRecord::Filtered(Arc::clone(bitmap)),
            Self::Selected { record_ids, .. } => {
                let mut pairs: Vec<_> = (**record_ids).as_ref().iter().copied().zip(0..).collect();
                pairs.sort_unstable();
                RowsByRecord::Pairs(pairs)
            }
        }
    }
}

/// The rows sorted by record id, for an order that meets the records a block at a time.
pub(super) enum RowsByRecord {
    Equal,
    Filtered(Arc<Bitmap>),
    /// Each record id with a row id.
    Pairs(Vec<(u64, u64)>),
}

impl RowsByRecord {
    /// The places of the rows that are made of the records `ids`.
    #[inline]
    pub fn places_of(&self, ids: Range<u64>) -> Range<u64> {
        let before = |id| match self {
            Self::Equal => id,
            Self::Filtered(bitmap) => bitmap.rank(id),
            Self::Pairs(pairs) => pairs.partition_point(|pair| pair.0 < id) as u64,
        };
        before(ids.start)..before(ids.end)
    }

    /// The record id and the row id at one of those places.
    #[inline]
    pub fn at(&self, place: u64) -> (u64, u64) {
        match self {
            Self::Equal => (place, place),
            Self::Filtered(bitmap) => (bitmap.at(place), place),
            Self::Pairs(pairs) => pairs[place as usize],
        }
    }

    /// Calls `visit` with the id of each row that is made of the record `record_id`.
    #[inline]
    pub fn for_each(&self, record_id: u64, mut visit: impl FnMut(u64)) {
        self.places_of(record_id..record_id + 1).for_each(|place| visit(self.at(place).1));
    }
}
