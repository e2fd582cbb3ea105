//! Some rows of another view.

use std::sync::Arc;

use super::{Context, Cost, Locality, RecordView, View};
use crate::column::Batch;
use crate::random::hash;
use crate::read::Rows;
use crate::records::{Fault, ViewRow};

/// A selection, or the result of a filter.
pub struct SelectView {
    /// The view that the rows come from.
    pub source: Arc<dyn View>,
    /// Its record ids are row ids of `source`.
    pub rows: Rows,
}

impl View for SelectView {
    fn rows(&self) -> u64 {
        self.rows.len_among(self.source.rows())
    }

    fn make(&self, rows: &[ViewRow], context: Context) -> Result<Batch, Fault> {
        let ids: Vec<u64> = rows.iter().map(|row| row.id).collect();
        let of_source = |(row, id): (&ViewRow, &u64)| match self.rows.salt_of(row.id) {
            0 => ViewRow { id: *id, ..*row },
            salt => ViewRow { id: *id, salt: hash(salt, row.salt), ..*row },
        };
        self.source
            .make(&rows.iter().zip(&*self.rows.record_ids(&ids)).map(of_source).collect::<Vec<_>>(), context)
    }

    fn records(&self) -> &RecordView {
        self.source.records()
    }

    fn record_ids(&self, row_ids: Vec<u64>) -> Vec<u64> {
        self.source.record_ids(self.rows.record_ids(&row_ids).into_owned())
    }

    fn first_record(&self, row_id: u64) -> u64 {
        self.source.first_record(self.rows.record_ids(&[row_id])[0])
    }

    fn locality(&self) -> Locality {
        let source = self.source.locality();
        let share = source.share * self.rows() as f64 / self.source.rows().max(1) as f64;
        Locality { is_in_order: source.is_in_order && self.rows.is_in_order(), share, ..source }
    }

    fn cost(&self) -> Cost {
        self.source.cost()
    }
}
