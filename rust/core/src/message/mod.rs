//! Decodes any protobuf message to columns, given a description of its wanted fields.
//!
//! Each scalar field is a column. It has a layer of splits for each repeated field on its path. If it is not
//! repeated itself, it has a layer of presence when it or a message since the last repeated field can be absent.

mod fields;
mod reader;
mod slot;
mod wire;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fields::Node;
pub use fields::{Field, Label, Type};
use reader::{Problem, Reader};
use slot::Slot;

use crate::column::Batch;
use crate::memory::Storage;
use crate::pipeline::Scheduler;
use crate::records::{Fault, Records, Stage};
use crate::{Error, Result};

/// A message type, resolved once for any number of batches and threads.
pub struct Decoder {
    name: String,
    root: Node,
    /// The bytes of default strings. It is the first owner of every column of strings.
    defaults: Arc<Storage>,
    /// The size of a decoded row in the latest batch.
    row_bytes: AtomicUsize,
}

impl Decoder {
    /// `name` is for error messages. The `columns` of all the `fields` must count from 0, with no gap.
    pub fn new(name: String, fields: Vec<Field>) -> Self {
        let mut defaults = Vec::new();
        let root = Node::new(fields, false, &mut defaults);
        Self { name, row_bytes: root.width.into(), root, defaults: Arc::new(Storage::Owned(defaults)) }
    }

    #[cold]
    fn error(&self, problem: Problem) -> Error {
        match problem {
            Problem::Malformed => Error::schema(format!(
                "the payload is not a valid {}. Check `message`, or use .records() to get it undecoded.",
                self.name
            )),
            Problem::NotText(path) => {
                Error::schema("a string is not UTF-8. Give the field the dtype \"bytes\" in `overrides`.")
                    .in_feature(path)
            }
            Problem::TooLarge => Error::schema(
                "the record would decode to more than 2 GiB, which is the limit for one record. Choose fewer `columns`.",
            )
            .skippable(),
            Problem::Failed(error) => error,
        }
    }
}

impl Stage for Decoder {
    type Output = Batch;

    fn process(&self, records: &Records, scheduler: &Scheduler) -> Result<Batch, Fault> {
        let (rows, mut integers) = (records.items.len(), Vec::new());
        let mut slots = Slot::for_each_of(&self.root, rows)?;
        for (row, record) in records.items.iter().enumerate() {
            scheduler.check_cancelled()?;
            records.prefetch(row + 4);
            let (bytes, len) = records.verified(row)?;
            Reader::new(&bytes[..len], record, &mut integers)
                .read_record(&self.root, &mut slots)
                .map_err(|problem| records.fault(row, self.error(problem)))?;
        }
        let chunks = records.chunks.iter().map(|chunk| Arc::clone(&chunk.storage));
        let owners: Vec<_> = std::iter::once(Arc::clone(&self.defaults)).chain(chunks).collect();
        let mut columns = slot::columns_of(&self.root, slots, rows, &owners)?;
        columns.sort_unstable_by_key(|(place, _)| *place);
        let batch = Batch { rows, columns: columns.into_iter().map(|(_, column)| column).collect() };
        if let Some(row_bytes) = batch.bytes().checked_div(rows) {
            // One long record does not predict a whole batch.
            self.row_bytes.store(row_bytes.min(1 << 24), Relaxed);
        }
        Ok(batch)
    }

    fn bytes_per_row(&self) -> usize {
        self.row_bytes.load(Relaxed)
    }

    fn output_bytes(&self, batch: &Batch) -> usize {
        batch.bytes()
    }
}
