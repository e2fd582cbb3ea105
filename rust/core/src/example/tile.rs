//! Cuts a batch into tiles, and makes the first pass over each: verifies its records and locates their features.

use super::layout::Layout;
use super::locate::Locator;
use super::slot::{ColumnSlots, Row, Slot, TILE_ROWS, bits};
use crate::column::Span;
use crate::records::{Fault, Records};
use crate::simd::{Simd, Upcoming};

const TILE_BYTES: usize = 64 << 10;
/// How many records ahead of the current one to prefetch.
const PREFETCH_DISTANCE: usize = 4;

/// A few records that fit in the CPU cache.
pub(super) struct Tile<'a> {
    records: &'a Records,
    locator: &'a Locator,
    simd: Simd,
    /// The layout of the batch's first record, if others are likely to have it.
    layout: Option<Layout>,
    /// The place of the first row in the batch.
    pub first: usize,
    pub rows: Vec<Row<'a>>,
    pub columns: Vec<ColumnSlots<'a>>,
    /// A bit for each row whose slots must not be used.
    pub unlocated: u64,
}

impl<'a> Tile<'a> {
    /// An empty tile before the first record.
    pub fn new(records: &'a Records, locator: &'a Locator, simd: Simd) -> Self {
        let rows = Vec::with_capacity(records.items.len().min(TILE_ROWS));
        Self {
            records,
            locator,
            simd,
            layout: None,
            first: 0,
            rows,
            columns: locator.new_slots(),
            unlocated: 0,
        }
    }

    /// Moves to the next records. Returns false if there are none.
    pub fn advance(&mut self) -> Result<bool, Fault> {
        self.first += self.rows.len();
        self.take_rows()?;
        let len = self.rows.len();
        let mut unknown = !u64::MAX.unbounded_shl(len as u32);
        self.unlocated = 0;
        if self.first > 0 {
            self.clear_slots();
        } else if self.may_share_layout() {
            (self.unlocated, unknown) = (self.locator.locate(&self.rows, 1, &mut self.columns), unknown & !1);
            let slots = self.columns.iter().map(|column| column.slots[0]);
            self.layout = Layout::of(self.rows[0].payload(), slots).filter(|_| self.unlocated == 0);
        }
        unknown = self.simd.vectorized(
            #[inline(always)]
            || self.locate_by_layout(unknown),
        );
        self.unlocated |= self.locator.locate(&self.rows, unknown, &mut self.columns);
        Ok(len > 0)
    }

    /// Locates those of the `unknown` rows that have the layout, and returns the others.
    #[inline(always)]
    fn locate_by_layout(&mut self, mut unknown: u64) -> u64 {
        let Some(layout) = &self.layout else { return unknown };
        for place in bits(unknown) {
            let row = &self.rows[place];
            if layout.fits(row) {
                let has_failed = layout.locate(row.bytes, place, &mut self.columns).is_none();
                self.unlocated |= u64::from(has_failed) << place;
                unknown ^= 1 << place;
            }
        }
        unknown
    }

    fn take_rows(&mut self) -> Result<(), Fault> {
        let (records, mut tile_bytes) = (self.records, 0);
        self.rows.clear();
        for (number, record) in records.items.iter().enumerate().skip(self.first).take(TILE_ROWS) {
            records.prefetch(number + PREFETCH_DISTANCE);
            let (bytes, len) = records.verified(number)?;
            let span = Span { start: record.start as u64, len: record.len, owner: record.chunk + 1 };
            self.rows.push(Row { bytes, span, upcoming: Upcoming::of(bytes) });
            tile_bytes += len;
            if tile_bytes >= TILE_BYTES {
                break;
            }
        }
        let next_tile = self.first + self.rows.len()..records.items.len();
        // The processor's own prefetcher keeps up with short records.
        if tile_bytes > 128 * self.rows.len() {
            for (row, number) in self.rows.iter_mut().zip(next_tile) {
                row.upcoming = Upcoming::of(records.unverified(number).0);
            }
        }
        Ok(())
    }

    fn clear_slots(&mut self) {
        let groups = self.rows.len().div_ceil(16);
        self.simd.vectorized(
            #[inline(always)]
            || {
                for column in &mut self.columns {
                    column.slots.as_chunks_mut().0[..groups].fill([Slot::ABSENT; 16]);
                }
            },
        );
    }

    fn may_share_layout(&self) -> bool {
        let items = &self.records.items;
        items.len() > 8 && items[..4].iter().all(|other| other.len == items[0].len)
    }
}
