//! The view whose rows are records.

use std::sync::Arc;

use super::{Context, Cost, Locality, View};
use crate::column::Batch;
use crate::framing::OVERHEAD;
use crate::pipeline::{Phase, lock};
use crate::random::hash;
use crate::read::{Index, Rows};
use crate::records::{Fault, Records, Stage, ViewRow};

/// Some records of an index, decoded by a stage.
pub struct RecordView {
    /// Finds the records.
    pub index: Arc<dyn Index>,
    /// Which of them.
    pub rows: Rows,
    /// Decodes them.
    pub stage: Arc<dyn Stage<Output = Batch>>,
    /// Whether a corrupt record is skipped.
    pub skip: bool,
}

impl RecordView {
    pub(super) fn gather(&self, rows: &[ViewRow], context: Context) -> Result<Records, Fault> {
        let Context { seed, work_item, report, scheduler } = context;
        let mut records = Records { seed, work_item, ..Records::default() };
        let ids = rows.iter().map(|row| row.id).collect();
        scheduler
            .timers
            .time(Phase::Reading, || self.rows.gather(ids, &*self.index, &mut records, scheduler))?;
        if rows.iter().any(|row| row.salt != 0) {
            records.salts.resize(rows.len(), 0);
            for (salt, row) in records.salts.iter_mut().zip(rows).filter(|(_, row)| row.salt != 0) {
                *salt = hash(*salt, row.salt);
            }
        }
        lock(report).bytes +=
            records.items.iter().map(|record| u64::from(record.len) + OVERHEAD as u64).sum::<u64>();
        Ok(records)
    }

    /// Reports the record of a fault as skipped, or else makes the fault final.
    pub(super) fn settle(&self, records: &Records, Fault { row, error }: Fault, context: Context) -> Fault {
        if !(self.skip && error.skippable) {
            return Fault { row, error: error.not_skippable() };
        }
        let copy = error.duplicate();
        lock(context.report).skipped.push(records.skipped(row, error));
        Fault { row, error: copy }
    }
}

impl View for RecordView {
    fn rows(&self) -> u64 {
        self.rows.len(&*self.index)
    }

    fn make(&self, rows: &[ViewRow], context: Context) -> Result<Batch, Fault> {
        let records = self.gather(rows, context)?;
        records
            .process(&*self.stage, context.scheduler)
            .map_err(|fault| self.settle(&records, fault, context))
    }

    fn records(&self) -> &RecordView {
        self
    }

    fn record_ids(&self, row_ids: Vec<u64>) -> Vec<u64> {
        self.rows.record_ids(&row_ids).into_owned()
    }

    fn first_record(&self, row_id: u64) -> u64 {
        self.rows.record_ids(&[row_id])[0]
    }

    fn locality(&self) -> Locality {
        let share = self.rows() as f64 / self.index.records().max(1) as f64;
        Locality { is_in_order: self.rows.is_in_order(), spans_records: false, share }
    }

    fn cost(&self) -> Cost {
        let (decoded, reserved) = (self.stage.bytes_per_row(), self.stage.reserved_per_row());
        Cost { stored: self.index.mean_frame_len(), decoded, reserved }
    }
}
