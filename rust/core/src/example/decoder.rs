//! Decodes records into columns, one tile at a time.
//!
//! A tile is a few records that fit in the CPU cache. The first pass verifies each record and locates its
//! features. In the second pass, each column takes its values from the whole tile in one loop.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use prost::Message;

use super::builder::{Builder, Fillers, Problem, Row};
use super::explain;
use super::layout::Layout;
use super::locate::{Locator, Slot};
use super::messages::{Scope, SequenceExample};
use super::schema::{Absence, Arity, Constant, Field};
use crate::column::{Batch, Kind, Span, Values};
use crate::memory::Storage;
use crate::pipeline::Scheduler;
use crate::records::{Fault, Records, Stage};
use crate::simd::Simd;
use crate::{Error, Result};

const TILE_ROWS: usize = 64;
const TILE_BYTES: usize = 32 << 10;
/// How many records ahead of the current one to prefetch.
const PREFETCH_DISTANCE: usize = 4;
/// For shorter records, copying their strings would cost more time than it saves memory.
const MIN_COMPACTED_RECORD_LEN: u32 = 4 << 10;

/// A schema, resolved once for any number of batches and threads.
pub struct Decoder {
    fields: Vec<Field>,
    fillers: Vec<Fillers>,
    /// The bytes of default and padding strings. It is the first owner of every column of strings.
    constants: Arc<Storage>,
    locator: Locator,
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
        Self {
            fillers: fillers.collect(),
            constants: Arc::new(Storage::Owned(constants)),
            locator: Locator::new(&fields, closed),
            simd,
            row_bytes: fields.iter().map(|_| AtomicUsize::new(0)).collect(),
            fields,
        }
    }

    /// The schema.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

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
        let mut batch = BatchDecoder {
            decoder: self,
            records,
            builders: (0..columns).map(|column| self.builder(column, records)).collect::<Result<_>>()?,
            owners: std::iter::once(Arc::clone(&self.constants)).chain(chunks).collect(),
        };
        let tile_rows = (TILE_ROWS * 1024 / columns.max(1)).clamp(1, TILE_ROWS).min(rows);
        let mut slots = vec![Slot::default(); tile_rows * columns];
        let mut tile = Vec::with_capacity(tile_rows);

        let mut layout: Option<Layout> = None;
        let mut first = 0;
        while first < rows {
            scheduler.check_cancelled()?;
            let (mut tile_bytes, mut unusual) = (0, false);
            while first + tile.len() < rows && tile.len() < tile_rows && tile_bytes < TILE_BYTES && !unusual {
                let number = first + tile.len();
                records.prefetch(number + PREFETCH_DISTANCE);
                let (bytes, len) = records.verified(number)?;
                let row_slots = &mut slots[tile.len() * columns..][..columns];
                match layout.as_ref().filter(|layout| self.simd.vectorized(|| layout.fits(&bytes[..len]))) {
                    Some(layout) => row_slots.copy_from_slice(&layout.slots),
                    None => {
                        row_slots.fill(Slot::default());
                        unusual = self.locator.locate(bytes, len, row_slots).is_none();
                    }
                }
                if number == 0
                    && !unusual
                    && rows > 8
                    && records.items[..4].iter().all(|other| other.len as usize == len)
                {
                    layout = Layout::of(&bytes[..len], row_slots);
                }
                if !unusual {
                    let record = records.items[number];
                    tile.push(Row {
                        bytes,
                        span: Span { start: record.start as u64, len: record.len, owner: record.chunk + 1 },
                    });
                    tile_bytes += len;
                }
            }
            batch.push_tile(first, &tile, &slots)?;
            first += tile.len();
            tile.clear();
            if unusual {
                let rewritten = batch.rewrite(first)?;
                (0..columns).try_for_each(|column| batch.push_rewritten(first, &rewritten, column))?;
                first += 1;
            }
        }

        for (builder, row_bytes) in batch.builders.iter().zip(&self.row_bytes) {
            // Cap the estimate, because one long record does not predict a whole batch.
            row_bytes.store(builder.value_bytes().div_ceil(rows.max(1)).min(1 << 16), Relaxed);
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
}

/// A record that prost has encoded again in the usual layout.
struct Rewritten {
    storage: Arc<Storage>,
    owner: u32,
    slots: Vec<Slot>,
}

impl BatchDecoder<'_> {
    fn push_tile(&mut self, first: usize, tile: &[Row], slots: &[Slot]) -> Result<(), Fault> {
        let columns = self.builders.len();
        let mut rewritten: Vec<Option<Rewritten>> = Vec::new();
        for column in 0..columns {
            let mut row = 0;
            while row < tile.len() {
                row += self.builders[column].push_scalars(
                    &tile[row..],
                    &slots[row * columns + column..],
                    columns,
                )?;
                if row < tile.len()
                    && self.builders[column].push(&tile[row], slots[row * columns + column]).is_err()
                {
                    // Fall back to prost, which handles unusual layouts and decides what the error is.
                    rewritten.resize_with(tile.len(), || None);
                    let record = match &mut rewritten[row] {
                        Some(record) => record,
                        vacant => vacant.insert(self.rewrite(first + row)?),
                    };
                    self.push_rewritten(first + row, record, column)?;
                }
                row += 1;
            }
        }
        Ok(())
    }

    #[cold]
    fn rewrite(&mut self, number: usize) -> Result<Rewritten, Fault> {
        let Decoder { fields, locator, .. } = self.decoder;
        let message = self.message(number, locator.scope)?;
        let storage = Arc::new(Storage::Owned(message.encode_to_vec()));
        let mut slots = vec![Slot::default(); fields.len()];
        if locator.locate(&storage, storage.len(), &mut slots).is_none() {
            return Err(self.records.fault(number, explain::new_key(fields, &message)));
        }
        if fields.iter().any(|field| field.dtype.kind() == Kind::Bytes) {
            self.owners.push(Arc::clone(&storage));
        }
        Ok(Rewritten { storage, owner: self.owners.len() as u32 - 1, slots })
    }

    #[cold]
    fn push_rewritten(&mut self, number: usize, record: &Rewritten, column: usize) -> Result<(), Fault> {
        let row = Row { bytes: &record.storage, span: Span { start: 0, len: 0, owner: record.owner } };
        let Err((step, problem)) = self.builders[column].push(&row, record.slots[column]) else {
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
