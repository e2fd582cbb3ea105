//! Decodes records into columns, one tile at a time.
//!
//! A tile is a few records that fit in the CPU cache. The first pass verifies each record and locates its
//! features. In the second pass, each column takes its values from the whole tile in one loop.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use prost::Message;

use super::builder::{Builder, Fillers, Problem, Scratch};
use super::explain;
use super::locate::Locator;
use super::messages::{Scope, SequenceExample};
use super::schema::{Absence, Arity, Constant, Field};
use super::slot::{Row, bits};
use super::tile::Tile;
use super::wire;
use crate::column::{Batch, Kind, Span, Values};
use crate::memory::Storage;
use crate::pipeline::Scheduler;
use crate::records::{Fault, Records, Stage};
use crate::simd::{Simd, Upcoming};
use crate::{Error, Result};

/// For shorter records, copying their strings would cost more time than it saves memory.
const MIN_COMPACTED_RECORD_LEN: u32 = 4 << 10;

/// A schema, resolved once for any number of batches and threads.
pub struct Decoder {
    fields: Vec<Field>,
    fillers: Vec<Fillers>,
    /// The bytes of default and padding strings. It is the first owner of every column of strings.
    constants: Arc<Storage>,
    locator: Locator,
    /// For each column, its feature's place in the locator. Columns of one key share a place.
    places: Vec<usize>,
    simd: Simd,
    /// Each column's value bytes per row in the latest batch. It is used to size the next batch's buffers.
    row_bytes: Vec<AtomicUsize>,
}

impl Decoder {
    /// If `closed` is true, a key that is not in `fields` is an error.
    pub fn new(fields: Vec<Field>, closed: bool, simd: Simd) -> Self {
        let mut constants = Vec::new();
        let fillers = fields.iter().map(|field| Fillers {
            default: if let Absence::Default(value) = &field.absence {
                fill_pattern(value, &mut constants)
            } else {
                Vec::new()
            },
            padding: if let Arity::Padded { fill, .. } = &field.arity {
                fill_pattern(fill, &mut constants)
            } else {
                Vec::new()
            },
        });
        let (mut distinct, mut known) = (Vec::new(), foldhash::HashMap::default());
        let place_of = |field: &'_ Field| {
            *known.entry((field.key.clone(), field.steps.is_some())).or_insert_with(|| {
                distinct.push(field.clone());
                distinct.len() - 1
            })
        };
        Self {
            places: fields.iter().map(place_of).collect(),
            fillers: fillers.collect(),
            constants: Arc::new(Storage::Owned(constants)),
            locator: Locator::new(&distinct, closed, simd),
            simd,
            row_bytes: fields.iter().map(|_| AtomicUsize::new(0)).collect(),
            fields,
        }
    }

    /// The schema.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    #[inline(always)]
    fn builder(&self, column: usize, records: &Records) -> Result<Builder<'_>> {
        let (field, rows) = (&self.fields[column], records.items.len());
        let value_bytes = match (&field.arity, &field.steps) {
            (Arity::Exactly(_), None) => rows.saturating_mul(min_row_bytes(field)),
            // Extra capacity avoids copying the whole buffer when the last few rows do not fit.
            _ => (rows + rows / 8)
                .saturating_mul(self.row_bytes[column].load(Relaxed).max(min_row_bytes(field))),
        };
        Builder::new(field, &self.fillers[column], self.simd, rows, value_bytes)
    }
}

fn min_row_bytes(field: &Field) -> usize {
    field.width().filter(|_| field.steps.is_none()).unwrap_or(0).saturating_mul(field.dtype.size())
}

/// `value` in a column's memory format. Strings are appended to `constants`, and become spans of it.
fn fill_pattern(value: &Constant, constants: &mut Vec<u8>) -> Vec<u8> {
    let once = match value {
        Constant::Numbers(memory) => memory.clone(),
        Constant::Strings(strings) => {
            let spans = strings.iter().map(|string| {
                constants.extend(string);
                Span { start: (constants.len() - string.len()) as u64, len: string.len() as u32, owner: 0 }
            });
            bytemuck::cast_slice(&spans.collect::<Vec<_>>()).to_vec()
        }
    };
    // A longer pattern needs fewer copies to fill a buffer.
    once.repeat(1024_usize.div_ceil(once.len().max(1)))
}

impl Stage for Decoder {
    type Output = Batch;

    fn process(&self, records: &Records, scheduler: &Scheduler) -> Result<Batch, Fault> {
        let (columns, rows) = (self.fields.len(), records.items.len());
        let chunks = records.chunks.iter().map(|chunk| Arc::clone(&chunk.storage));
        let mut builders = Vec::with_capacity(columns);
        for column in 0..columns {
            builders.push(self.builder(column, records)?);
        }
        let mut batch = BatchDecoder {
            decoder: self,
            records,
            builders,
            owners: std::iter::once(Arc::clone(&self.constants)).chain(chunks).collect(),
            scratch: Scratch::new(),
        };
        let mut tile = Tile::new(records, &self.locator, self.simd);
        while tile.advance()? {
            scheduler.check_cancelled()?;
            batch.push_tile(&tile)?;
        }

        for (builder, row_bytes) in batch.builders.iter().zip(&self.row_bytes) {
            // Cap the estimate, because one long record does not predict a whole batch.
            let latest = builder.value_bytes().div_ceil(rows.max(1)).min(1 << 16);
            // A store would take the cache line away from the other threads.
            if row_bytes.load(Relaxed) != latest {
                row_bytes.store(latest, Relaxed);
            }
        }
        let mut columns: Vec<_> =
            batch.builders.into_iter().map(|builder| builder.finish(&batch.owners)).collect();
        // A kept column of ids would otherwise keep the blocks of large records alive.
        if let Some(first) = records.items.first().filter(|first| first.len >= MIN_COMPACTED_RECORD_LEN) {
            for column in &mut columns {
                if let Values::Strings(strings) = &mut column.values
                    && strings.spans().first().is_none_or(|span| span.len < first.len / 8)
                {
                    strings.compact()?;
                }
            }
        }
        Ok(Batch { rows, columns })
    }

    fn output_bytes(&self, batch: &Batch) -> usize {
        batch.bytes()
    }

    fn bytes_per_row(&self) -> usize {
        let per_column = self
            .fields
            .iter()
            .zip(&self.row_bytes)
            .map(|(field, latest)| latest.load(Relaxed).max(min_row_bytes(field)));
        per_column.fold(0, usize::saturating_add)
    }
}

/// The state for decoding one batch.
struct BatchDecoder<'a> {
    decoder: &'a Decoder,
    records: &'a Records,
    builders: Vec<Builder<'a>>,
    owners: Vec<Arc<Storage>>,
    scratch: Scratch,
}

/// A record that prost has encoded again in the usual layout.
struct Rewritten {
    storage: Arc<Storage>,
    owner: u32,
    /// Where each feature's value is in `storage`.
    values: Vec<Option<Range<usize>>>,
}

impl BatchDecoder<'_> {
    fn push_tile(&mut self, tile: &Tile) -> Result<(), Fault> {
        let mut start = 0;
        for row in bits(tile.unlocated) {
            self.push_located(tile, start..row)?;
            self.push_unlocated(tile.first + row, &tile.rows[row])?;
            start = row + 1;
        }
        self.push_located(tile, start..tile.rows.len())
    }

    fn push_located(&mut self, tile: &Tile, places: Range<usize>) -> Result<(), Fault> {
        let rows = &tile.rows[places.clone()];
        let mut rewritten: Vec<Option<Rewritten>> = Vec::new();
        for column in (0..self.builders.len()).take_while(|_| !rows.is_empty()) {
            let slots = &tile.columns[self.decoder.places[column]].slots[places.clone()];
            let done = self.builders[column].push_tile(rows, slots, &mut self.scratch)?;
            for place in done..rows.len() {
                rewritten.resize_with(rows.len(), || None);
                let (number, stored) = (tile.first + places.start + place, slots[place].value(&rows[place]));
                self.push_value(number, &rows[place], column, stored, &mut rewritten[place])?;
            }
        }
        Ok(())
    }

    /// Adds a record that has no slots: it is unusual, or too close to the end of its memory.
    #[cold]
    fn push_unlocated(&mut self, number: usize, row: &Row) -> Result<(), Fault> {
        let Some(values) = self.decoder.locator.values(row.payload(), self.builders.len()) else {
            let rewritten = self.rewrite(number)?;
            return (0..self.builders.len())
                .try_for_each(|column| self.push_rewritten(number, &rewritten, column));
        };
        let mut rewritten = None;
        let mut places = self.decoder.places.iter().enumerate();
        places.try_for_each(|(column, place)| {
            self.push_value(number, row, column, values[*place], &mut rewritten)
        })
    }

    /// Adds one value. If that fails it falls back to prost, which handles unusual layouts and decides what
    /// the error is. `rewritten` keeps prost's result for the record's other columns.
    fn push_value(
        &mut self,
        number: usize,
        row: &Row,
        column: usize,
        stored: Option<&[u8]>,
        rewritten: &mut Option<Rewritten>,
    ) -> Result<(), Fault> {
        if self.builders[column].push(row, stored, &mut self.scratch).is_ok() {
            return Ok(());
        }
        let record = match rewritten {
            Some(record) => record,
            vacant => vacant.insert(self.rewrite(number)?),
        };
        self.push_rewritten(number, record, column)
    }

    #[cold]
    fn rewrite(&mut self, number: usize) -> Result<Rewritten, Fault> {
        let Decoder { fields, locator, .. } = self.decoder;
        let message = self.message(number, locator.scope)?;
        let storage = Arc::new(Storage::Owned(message.encode_to_vec()));
        let Some(values) = locator.values(&storage, fields.len()) else {
            return Err(self.records.fault(number, explain::new_key(fields, &message)));
        };
        let range_of = |value: &[u8]| {
            let start = wire::position(value, &storage);
            start..start + value.len()
        };
        let values = values.into_iter().map(|value| value.map(range_of)).collect();
        if fields.iter().any(|field| field.dtype.kind() == Kind::Bytes) {
            self.owners.push(Arc::clone(&storage));
        }
        Ok(Rewritten { storage, owner: self.owners.len() as u32 - 1, values })
    }

    #[cold]
    fn push_rewritten(&mut self, number: usize, record: &Rewritten, column: usize) -> Result<(), Fault> {
        let row = Row {
            bytes: &record.storage,
            span: Span { start: 0, len: 0, owner: record.owner },
            upcoming: Upcoming::of(&[]),
        };
        let stored = record.values[self.decoder.places[column]].clone().map(|range| &row.bytes[range]);
        let Err((step, problem)) = self.builders[column].push(&row, stored, &mut self.scratch) else {
            return Ok(());
        };
        if let Problem::Failed(error) = problem {
            return Err(error.into());
        }
        // Parse the feature lists even if the schema has none, because they may explain the problem.
        let message =
            self.message(number, Scope::Sequence).or_else(|_| self.message(number, Scope::Features))?;
        Err(self
            .records
            .fault(number, explain::mismatch(&self.decoder.fields[column], step, &problem, &message)))
    }

    fn message(&self, number: usize, scope: Scope) -> Result<SequenceExample, Fault> {
        let (bytes, len) = self.records.unverified(number);
        SequenceExample::parse(&bytes[..len], scope).map_err(|error: Error| self.records.fault(number, error))
    }
}
