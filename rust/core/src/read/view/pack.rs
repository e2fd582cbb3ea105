//! Fills rows of a fixed length with the tokens of another view's rows.

use std::ops::Range;
use std::sync::Arc;

use super::packing::{Packing, Segment};
use super::{Context, Cost, DenseView, Locality, RecordView, View, changed, dense_batch, make_valid};
use crate::column::{Batch, Values};
use crate::memory::Buffer;
use crate::records::{Fault, ViewRow};

/// One key of a packed view. Its source is the column of the same number.
pub struct PackedColumn {
    /// As for [`super::ListColumn`].
    pub fixed_len: Option<usize>,
    /// One token of padding.
    pub fill: Vec<u8>,
    /// The token after each document. It is empty if there is none.
    pub eos: Vec<u8>,
}

/// Packed rows.
pub struct PackView {
    /// The documents.
    pub source: Arc<dyn View>,
    /// Which tokens go where.
    pub packing: Arc<Packing>,
    /// The keys.
    pub columns: Vec<PackedColumn>,
    /// The columns to give. Key `n` has its tokens at `3 * n`, followed by its segment ids and its positions.
    pub outputs: Vec<usize>,
}

/// A segment, and where it goes.
struct Placed {
    segment: Segment,
    row: usize,
    /// Its number in the row, from 1.
    number: i32,
    /// Its places among all the tokens of the columns.
    places: Range<usize>,
    /// Its row among the documents that were read.
    document: usize,
}

impl PackView {
    fn place(&self, rows: &[ViewRow], row_places: &[usize]) -> Vec<Placed> {
        let (mut placed, mut segments) = (Vec::new(), Vec::new());
        for (row, ViewRow { id, .. }) in rows.iter().enumerate() {
            self.packing.add_segments(*id, &mut segments);
            let mut end = row_places[row] * self.packing.row_len();
            for (number, segment) in (1..).zip(segments.drain(..)) {
                let places = end..end + (segment.tokens.end - segment.tokens.start) as usize;
                end = places.end;
                placed.push(Placed { segment, row, number, places, document: 0 });
            }
        }
        placed
    }

    /// Reads each document once, and removes the segments of those that were skipped.
    fn read_documents(&self, placed: &mut Vec<Placed>, context: Context) -> Result<Batch, Fault> {
        let mut ids: Vec<u64> = placed.iter().map(|each| each.segment.source_row).collect();
        ids.sort_unstable();
        ids.dedup();
        let rows: Vec<ViewRow> = ids.iter().map(|id| ViewRow { id: *id, ..ViewRow::default() }).collect();
        let first_row_of = |document: usize| {
            placed
                .iter()
                .find(|each| Some(&each.segment.source_row) == ids.get(document))
                .map(|each| each.row)
        };
        let (batch, kept) =
            make_valid(&*self.source, &rows, context).map_err(|fault| fault.among(first_row_of))?;
        placed.retain_mut(|each| {
            let document = kept.binary_search_by_key(&each.segment.source_row, |row| ids[*row]);
            document.map(|document| each.document = document).is_ok()
        });
        Ok(batch)
    }

    /// Fills the rows at `row_places` of `column`. `write` gives the tokens of a segment, and the others are `fill`.
    fn lay_out(
        &self,
        placed: &[Placed],
        row_places: &[usize],
        column: &mut [u8],
        fill: &[u8],
        write: impl Fn(&Placed, &mut [u8]),
    ) {
        let (row_bytes, mut placed) = (self.packing.row_len() * fill.len(), placed.iter().peekable());
        let pad = |tokens: &mut [u8]| match fill.iter().all(|byte| *byte == 0) {
            true => tokens.fill(0),
            false => tokens.chunks_exact_mut(fill.len()).for_each(|token| token.copy_from_slice(fill)),
        };
        for (row, place) in row_places.iter().enumerate() {
            let mut end = place * row_bytes;
            while let Some(each) = placed.next_if(|each| each.row == row) {
                let start = each.places.start * fill.len();
                pad(&mut column[end..start]);
                end = each.places.end * fill.len();
                write(each, &mut column[start..end]);
            }
            pad(&mut column[end..(place + 1) * row_bytes]);
        }
    }
}

impl DenseView for PackView {
    fn widths(&self) -> Vec<usize> {
        let token =
            |output: &usize| if output.is_multiple_of(3) { self.columns[output / 3].fill.len() } else { 4 };
        self.outputs.iter().map(|output| token(output).saturating_mul(self.packing.row_len())).collect()
    }

    fn write(
        &self,
        rows: &[ViewRow],
        places: &[usize],
        columns: &mut [Buffer],
        context: Context,
    ) -> Result<(), Fault> {
        let mut placed = self.place(rows, places);
        let mut documents = self.read_documents(&mut placed, context)?;
        let mut lists = Vec::new();
        for (column, key) in documents.columns.iter_mut().zip(&self.columns) {
            let tokens = column.unnest(key.fixed_len);
            let differs = |each: &&Placed| {
                tokens[each.document].len() as u64 != self.packing.stored_len(each.segment.source_row)
            };
            if let Some(each) = placed.iter().find(differs) {
                return Err(Fault { row: each.row, error: changed() });
            }
            lists.push(tokens);
        }
        for (output, column) in self.outputs.iter().zip(columns) {
            let (PackedColumn { fill, eos, .. }, lists) = (&self.columns[output / 3], &lists[output / 3]);
            let Values::Numbers(values) = &documents.columns[output / 3].values else {
                unreachable!("tokens are numbers")
            };
            match output % 3 {
                0 => {
                    self.lay_out(&placed, places, column, fill, |Placed { segment, document, .. }, target| {
                        let list = &lists[*document];
                        let stored = &values[(list.start + segment.tokens.start as usize) * fill.len()
                            ..list.end * fill.len()];
                        let (tokens, last) = target.split_at_mut(stored.len().min(target.len()));
                        tokens.copy_from_slice(&stored[..tokens.len()]);
                        last.copy_from_slice(&eos[..last.len()]);
                    })
                }
                1 => self.lay_out(&placed, places, column, &[0; 4], |each, target| {
                    bytemuck::cast_slice_mut(target).fill(each.number)
                }),
                _ => self.lay_out(&placed, places, column, &[0; 4], |_, target| {
                    let mut next = 0_i32;
                    for position in bytemuck::cast_slice_mut(target) {
                        *position = next;
                        next = next.wrapping_add(1);
                    }
                }),
            }
        }
        Ok(())
    }
}

impl View for PackView {
    fn rows(&self) -> u64 {
        self.packing.rows()
    }

    fn make(&self, rows: &[ViewRow], context: Context) -> Result<Batch, Fault> {
        let places: Vec<usize> = (0..rows.len()).collect();
        dense_batch(self, rows.len(), |columns| self.write(rows, &places, columns, context))
    }

    fn as_dense(&self) -> Option<&dyn DenseView> {
        Some(self)
    }

    fn records(&self) -> &RecordView {
        self.source.records()
    }

    fn record_ids(&self, row_ids: Vec<u64>) -> Vec<u64> {
        let mut segments = Vec::new();
        row_ids.into_iter().for_each(|row| self.packing.add_segments(row, &mut segments));
        self.source.record_ids(segments.into_iter().map(|segment| segment.source_row).collect())
    }

    fn first_record(&self, row_id: u64) -> u64 {
        self.source.first_record(self.packing.first_source_row(row_id))
    }

    fn locality(&self) -> Locality {
        Locality { spans_records: true, ..self.source.locality() }
    }

    fn cost(&self) -> Cost {
        let (documents, source) =
            ((self.source.rows() / self.rows().max(1)) as usize + 1, self.source.cost());
        Cost {
            stored: source.stored.saturating_mul(documents),
            decoded: self.widths().into_iter().fold(0, usize::saturating_add),
            reserved: source.reserved.map(|bytes| bytes.saturating_mul(documents)),
        }
    }
}
