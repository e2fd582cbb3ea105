//! Adds a tile's Features to a column in runs: as many rows at a time as have the form that the column expects.

use super::lists::Bodies;
use super::numbers::Integers;
use super::{Builder, fill};
use crate::Result;
use crate::column::Kind;
use crate::example::schema::{Absence, Arity};
use crate::example::slot::{Row, Slot, TILE_ROWS, bits};

/// The first rows of a tile, whose values were added in one loop.
#[derive(Clone, Copy, Default)]
pub(super) struct Run {
    pub len: usize,
    /// A bit for each row whose Feature is missing. If it is a scalar, a zero was added in its place.
    pub missing: u64,
}

impl Run {
    /// Returns the zero that stands for the missing value.
    #[inline(always)]
    pub fn mark_missing<T: Default>(&mut self, row: usize) -> T {
        self.missing |= 1 << row;
        T::default()
    }

    /// Keeps the first `len` rows, which must not be more than it has.
    #[inline(always)]
    pub fn truncate(&mut self, len: usize) {
        self.len = len;
        self.missing &= !u64::MAX.unbounded_shl(len as u32);
    }
}

/// The last of some running totals, or 0.
#[inline(always)]
pub(super) fn last(totals: &[u32]) -> usize {
    totals.last().map_or(0, |total| *total as usize)
}

/// Working memory, which all the columns of a batch share.
pub(in crate::example) struct Scratch {
    pub(super) bodies: Bodies,
    /// For each row of a run, the number of values in it and in the rows before it.
    pub(super) counts: [u32; TILE_ROWS],
    pub(super) packed: Vec<u8>,
    pub(super) integers: Integers,
}

impl Scratch {
    pub fn new() -> Self {
        Self { bodies: Bodies::new(), counts: [0; _], packed: Vec::new(), integers: Vec::new() }
    }
}

impl Builder<'_> {
    /// Adds some of the first `rows`, usually all, and returns how many. [`Self::push`] must add the others.
    #[inline]
    pub fn push_tile<'r>(
        &mut self,
        rows: &[Row<'r>],
        slots: &[Slot<'r>],
        scratch: &mut Scratch,
    ) -> Result<usize> {
        self.seen = self.seen || slots.iter().any(|slot| !slot.is_absent());
        if self.field.steps.is_some() {
            let is_complete = self.simd.vectorized(
                #[inline(always)]
                || self.push_step_runs(rows, slots, scratch),
            )?;
            return Ok(if is_complete { rows.len() } else { 0 });
        }
        let mut done = 0;
        loop {
            done += self.push_run(&rows[done..], &slots[done..], scratch)?;
            if done == rows.len() || self.push(&rows[done], slots[done].value(&rows[done]), scratch).is_err()
            {
                return Ok(done);
            }
            done += 1;
        }
    }

    /// Adds Features for as long as they have the expected form, and returns their number.
    #[inline(always)]
    pub(super) fn push_run<'r>(
        &mut self,
        rows: &[Row<'r>],
        slots: &[Slot<'r>],
        scratch: &mut Scratch,
    ) -> Result<usize> {
        let simd = self.simd;
        let run = match (&self.field.arity, self.field.dtype.kind()) {
            (Arity::Padded { .. }, _) => return Ok(0),
            (Arity::Exactly(1), Kind::Float) => self.push_scalar_floats(slots),
            (Arity::Exactly(1), Kind::Int) => self.push_scalar_integers(slots),
            (Arity::Exactly(1), Kind::Bytes) => self.push_scalar_strings(rows, slots),
            (_, Kind::Float) => simd.vectorized(
                #[inline(always)]
                || self.push_float_lists(rows, slots, scratch),
            ),
            (_, Kind::Int) => simd.vectorized(
                #[inline(always)]
                || self.push_integer_lists(rows, slots, scratch),
            ),
            (_, Kind::Bytes) => self.push_string_lists(rows, slots, scratch),
        }?;
        if let Arity::Exactly(1) = self.field.arity {
            // A tile writes to more columns than the hardware prefetcher can track.
            self.values.prefetch_spare(run.len * self.value_size + 64);
        }
        self.add_present(run.len)?;
        if run.missing != 0 {
            self.add_missing(run, slots);
        }
        Ok(run.len)
    }

    /// Counts `count` more Features as present. Their values have already been added.
    #[inline(always)]
    pub(super) fn add_present(&mut self, count: usize) -> Result<()> {
        self.features += count;
        self.presence.as_mut().map_or(Ok(()), |presence| fill(presence, &[1; TILE_ROWS], count))
    }

    /// Corrects the presence and the values of the missing rows of `run`, which was just added.
    fn add_missing(&mut self, run: Run, slots: &[Slot]) {
        let (first, size) = (self.features - run.len, self.value_size);
        let default = self.fillers.default.get(..size).filter(|_| self.item_splits.is_none());
        for row in bits(run.missing) {
            self.kindless |= self.step_splits.is_none() && !slots[row].is_absent();
            if let Some(presence) = &mut self.presence {
                presence[first + row] = 0;
            }
            if let Some(default) = default {
                self.values[(first + row) * size..][..size].copy_from_slice(default);
            }
        }
    }

    /// Whether a scalar may be missing.
    #[inline(always)]
    pub(super) fn may_be_missing(&self) -> bool {
        matches!(self.field.absence, Absence::Null | Absence::Default(_))
    }

    /// Whether a missing list adds no values.
    #[inline(always)]
    pub(super) fn may_be_empty(&self) -> bool {
        self.item_splits.is_some() && !matches!(self.field.absence, Absence::Fail)
    }

    /// How many of the first rows have a number of values that the column accepts. See [`Scratch::counts`].
    #[inline(always)]
    pub(super) fn count_fitting(&self, counts: &[u32]) -> usize {
        let counts = counts.iter().map(|count| *count as usize);
        match self.field.arity {
            Arity::Items(1) => counts.len(),
            Arity::Items(item) => counts.take_while(|count| count % item == 0).count(),
            Arity::Exactly(width) => {
                counts.zip(1..).take_while(|(count, rows)| *count == width.saturating_mul(*rows)).count()
            }
            Arity::Padded { .. } => 0,
        }
    }

    /// Adds the splits of rows whose values were just added. See [`Scratch::counts`].
    #[inline(always)]
    pub(super) fn add_items(&mut self, counts: &[u32]) -> Result<()> {
        let (Some(splits), &Arity::Items(item)) = (&mut self.item_splits, &self.field.arity) else {
            return Ok(());
        };
        let (targets, before) = (splits.spare::<u64>(counts.len())?, self.items as u64);
        match item {
            1 => {
                targets.iter_mut().zip(counts).for_each(|(split, count)| *split = before + u64::from(*count))
            }
            _ => targets
                .iter_mut()
                .zip(counts)
                .for_each(|(split, count)| *split = before + u64::from(*count) / item as u64),
        }
        self.items = targets.last().map_or(self.items, |end| *end as usize);
        splits.advance::<u64>(counts.len());
        splits.prefetch_spare(8 * counts.len() + 64);
        Ok(())
    }
}
