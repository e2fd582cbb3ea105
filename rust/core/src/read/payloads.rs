//! Converts records to undecoded payloads, and payloads in memory to records.

use std::sync::Arc;

use crate::column::{Batch, Column, Span, Strings, Values};
use crate::memory::{Buffer, Storage};
use crate::pipeline::Scheduler;
use crate::records::{Chunk, Fault, Record, Records, Stage};

/// The stage that verifies records and gives their payloads, as a batch of one column.
pub struct Payloads;

impl Stage for Payloads {
    type Output = Batch;

    fn process(&self, records: &Records, scheduler: &Scheduler) -> Result<Batch, Fault> {
        let rows = records.items.len();
        let mut spans = Buffer::with_capacity(rows * size_of::<Span>())?;
        for (row, record) in records.items.iter().enumerate() {
            scheduler.check_cancelled()?;
            records.verified(row)?;
            spans.push(Span { start: record.start as u64, len: record.len, owner: record.chunk })?;
        }
        let owners = records.chunks.iter().map(|chunk| Arc::clone(&chunk.storage)).collect();
        let values = Values::Strings(Strings { spans, owners });
        Ok(Batch {
            rows,
            columns: vec![Column { values, entries: rows, layers: Vec::new(), seen: true, kindless: false }],
        })
    }
}

impl From<&Strings> for Records {
    /// Takes each string as a payload.
    fn from(payloads: &Strings) -> Self {
        // An empty string may have no owner, but every record needs a chunk, so an empty one is added.
        let owners = payloads.owners.iter().cloned().chain([Arc::new(Storage::Owned(Vec::new()))]);
        let items = (0..).zip(payloads.spans()).map(|(number, span)| match span.len {
            0 => Record { chunk: payloads.owners.len() as u32, len: 0, start: 0, number },
            len => Record { chunk: span.owner, len, start: span.start as usize, number },
        });
        let chunks =
            owners.map(|storage| Chunk { storage, path: None, base: 0, file: 0, missing: None }).collect();
        Self { chunks, items: items.collect(), ..Self::default() }
    }
}
