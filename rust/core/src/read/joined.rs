//! A stage whose columns come from several others, such as features beside the payload.

use crate::column::Batch;
use crate::pipeline::Scheduler;
use crate::records::{Fault, Records, Stage};

/// Each stage comes with the places of its columns, which rise.
pub struct Joined(pub Vec<(Box<dyn Stage<Output = Batch>>, Vec<usize>)>);

impl Stage for Joined {
    type Output = Batch;

    fn process(&self, records: &Records, scheduler: &Scheduler) -> Result<Batch, Fault> {
        if let [(only, _)] = &self.0[..] {
            return only.process(records, scheduler);
        }
        let mut columns = Vec::new();
        for (stage, places) in &self.0 {
            columns.extend(places.iter().zip(stage.process(records, scheduler)?.columns));
        }
        columns.sort_unstable_by_key(|(place, _)| **place);
        Ok(Batch {
            rows: records.items.len(),
            columns: columns.into_iter().map(|(_, column)| column).collect(),
        })
    }

    fn bytes_per_row(&self) -> usize {
        self.0.iter().map(|(stage, _)| stage.bytes_per_row()).fold(0, usize::saturating_add)
    }

    fn output_bytes(&self, batch: &Batch) -> usize {
        batch.bytes()
    }
}
