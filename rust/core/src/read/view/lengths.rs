//! The stage of a view's first pass, which counts the tokens or the steps of each row.

use std::sync::Arc;

use super::episodes::EpisodeKeys;
use crate::Error;
use crate::column::{Batch, Column};
use crate::error::quoted;
use crate::memory::Buffer;
use crate::pipeline::Scheduler;
use crate::records::{Fault, Records, Stage};

/// A column that has a list in each row.
#[derive(Clone)]
pub struct ListColumn {
    /// Its place in a batch.
    pub column: usize,
    /// Its key, for messages.
    pub key: String,
    /// The length of every list, if the column is dense.
    pub fixed_len: Option<usize>,
}

/// Gives columns of `u32`: each row's length and, for episodes, what [`super::Episodes`] needs.
pub struct Lengths {
    /// Decodes the rows.
    pub inner: Arc<dyn Stage<Output = Batch>>,
    /// These must have equal lengths in each row. There is at least one.
    pub lists: Vec<ListColumn>,
    /// What to do if they do not.
    pub advice: String,
    /// Which features of an episode are read, if the rows are records.
    pub episodes: Option<EpisodeKeys>,
}

impl Stage for Lengths {
    type Output = Batch;

    fn process(&self, records: &Records, scheduler: &Scheduler) -> Result<Batch, Fault> {
        let mut batch = self.inner.process(records, scheduler)?;
        let mut lists =
            self.lists.iter().map(|list| (list, batch.columns[list.column].unnest(list.fixed_len)));
        let (first, expected) = lists.next().expect("there is a list");
        for (list, found) in lists {
            if let Some(row) = (0..found.len()).find(|row| found[*row].len() != expected[*row].len()) {
                let (len, key, other) = (found[row].len(), quoted(&first.key), expected[row].len());
                let error = Error::schema(format!(
                    "its length is {len}, but that of {key} is {other}. {}",
                    self.advice
                ));
                return Err(records.fault(row, error.in_feature(&list.key)));
            }
        }
        let mut lengths = Buffer::with_capacity(size_of::<u32>() * batch.rows)?;
        // A record is under 2 GiB, and each item takes a byte of it. Only a compressed array can have more.
        for (row, list) in expected.iter().enumerate() {
            let too_long =
                |_| records.fault(row, Error::schema("the list is past the limit of 2**32 items."));
            lengths.push(u32::try_from(list.len()).map_err(too_long)?)?;
        }
        let episodes =
            self.episodes.as_ref().map(|keys| keys.describe(records, lengths.values())).transpose()?;
        let columns = [lengths].into_iter().chain(episodes.into_iter().flatten());
        let column = |values: Buffer| {
            let entries = values.len() / size_of::<u32>();
            Column::of_numbers(values, entries)
        };
        Ok(Batch { rows: batch.rows, columns: columns.map(column).collect() })
    }

    fn bytes_per_row(&self) -> usize {
        self.inner.bytes_per_row()
    }

    fn reserved_per_row(&self) -> Option<usize> {
        self.inner.reserved_per_row()
    }
}
