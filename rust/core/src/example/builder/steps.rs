//! Feature lists. A step is a Feature, so steps are decoded in the same runs as the rows of a plain column.

use super::lists::{CHUNK, copy_in_chunks};
use super::{Builder, Problem, Scratch, StepProblem, push_to};
use crate::Result;
use crate::column::{DType, Kind};
use crate::example::schema::{Absence, Arity};
use crate::example::slot::{Row, Slot, TILE_ROWS};
use crate::example::wire::{self, FIELD_1, List};

/// A missing step is stored in two bytes, but takes as much memory as a present one. This limits the total.
const MAX_FILLED_BYTES: usize = 128 << 20;
/// A varint of one byte becomes an int64, and an empty string of two bytes becomes a span.
const MAX_BYTES_PER_STORED_BYTE: usize = 8;

/// How far a column was filled.
struct Mark {
    features: usize,
    items: usize,
    value_bytes: usize,
    lists: usize,
}

impl Builder<'_> {
    /// Adds the feature list of every row, or of none. Returns whether it added them.
    #[inline(always)]
    pub(super) fn push_step_runs<'r>(
        &mut self,
        rows: &[Row<'r>],
        slots: &[Slot<'r>],
        scratch: &mut Scratch,
    ) -> Result<bool> {
        let mark = self.mark();
        let is_complete = self.try_step_runs(rows, slots, scratch)?;
        if !is_complete {
            self.go_back_to(&mark);
        }
        Ok(is_complete)
    }

    #[inline(always)]
    fn try_step_runs<'r>(
        &mut self,
        rows: &[Row<'r>],
        slots: &[Slot<'r>],
        scratch: &mut Scratch,
    ) -> Result<bool> {
        let Some(first) = rows.first() else { return Ok(true) };
        let (mut step_rows, mut step_slots, mut pending) =
            ([*first; TILE_ROWS], [Slot::ABSENT; TILE_ROWS], 0);
        // A slot has all the bytes of one number.
        let needs_rows =
            self.field.dtype.kind() == Kind::Bytes || !matches!(self.field.arity, Arity::Exactly(1));
        for (row, slot) in rows.iter().zip(slots) {
            let stored = slot.value(row);
            if stored.is_none() && matches!(self.field.steps, Some(Absence::Fail)) {
                return Ok(false);
            }
            let mut steps = stored.unwrap_or_default();
            if pending == 0 {
                steps = self.push_float_vectors(row, steps)?;
            }
            while !steps.is_empty() {
                let found = Slot::at(wire::position(steps, row.bytes), row.bytes);
                let Some(step) = wire::take_short_field(&mut steps, FIELD_1).and(found) else {
                    return Ok(false);
                };
                step_slots[pending] = step;
                if needs_rows {
                    step_rows[pending] = *row;
                }
                pending += 1;
                if pending == TILE_ROWS {
                    if self.push_run(&step_rows, &step_slots, scratch)? < pending {
                        return Ok(false);
                    }
                    pending = 0;
                }
            }
            self.end_list(self.features + pending, stored.is_some())?;
        }
        Ok(self.push_run(&step_rows[..pending], &step_slots[..pending], scratch)? == pending)
    }

    /// Adds one row's steps, one at a time. On a mismatch, nothing is added.
    pub(super) fn push_steps(
        &mut self,
        row: &Row,
        steps: Option<&[u8]>,
        scratch: &mut Scratch,
    ) -> Result<(), StepProblem> {
        let (mark, stored) = (self.mark(), steps.unwrap_or_default());
        let unread = self.push_float_vectors(row, stored).map_err(|error| (None, error.into()))?;
        let max_bytes = MAX_FILLED_BYTES + MAX_BYTES_PER_STORED_BYTE * stored.len();
        for step in wire::repeated(unread) {
            let pushed = match step {
                None => Err(Problem::Unusual),
                Some([]) if self.values.len() - mark.value_bytes > max_bytes => Err(Problem::TooMuchFill),
                Some(step) => self.push_feature(row, step, scratch),
            };
            if let Err(problem) = pushed {
                let number = self.features - mark.features;
                self.go_back_to(&mark);
                return Err((Some(number), problem));
            }
        }
        self.end_list(self.features, steps.is_some()).map_err(|error| (None, error.into()))
    }

    /// Adds steps while each holds the column's fixed number of floats. Returns the remaining steps.
    ///
    /// Every such step has the same bytes before its floats, so one comparison replaces parsing it.
    #[inline(always)]
    fn push_float_vectors<'s>(&mut self, row: &Row, steps: &'s [u8]) -> Result<&'s [u8]> {
        let (DType::Float32, &Arity::Exactly(width @ 2..)) = (self.field.dtype, &self.field.arity) else {
            return Ok(steps);
        };
        let mut rest = steps;
        let first = wire::take_field(&mut rest, FIELD_1).and_then(List::of);
        let Some(List { body, .. }) =
            first.filter(|list| list.kind == Some(Kind::Float) && list.body.len() / 4 == width)
        else {
            return Ok(steps);
        };
        let (stride, prefix_len) = (steps.len() - rest.len(), wire::position(body, steps));
        let mask = u128::MAX >> (128 - 8 * prefix_len.min(16));
        let prefix_of = |step: &[u8]| Some(u128::from_le_bytes(*step.first_chunk()?) & mask);
        let mut source = &row.bytes[wire::position(steps, row.bytes)..];
        let Some(expected) = prefix_of(source).filter(|_| prefix_len <= 16) else { return Ok(steps) };
        let (most, mut count) = (steps.len() / stride, 0);
        let mut target = self.values.spare::<u8>(most * body.len() + CHUNK)?;
        while count < most && prefix_of(source) == Some(expected) {
            copy_in_chunks::<true>(target, &source[prefix_len..], body.len());
            (source, target, count) = (&source[stride..], &mut target[body.len()..], count + 1);
        }
        self.values.advance::<f32>(count * width);
        self.add_present(count).map(|()| &steps[count * stride..])
    }

    #[inline(always)]
    fn end_list(&mut self, features: usize, is_present: bool) -> Result<()> {
        push_to(&mut self.step_splits, features as i64)?;
        push_to(&mut self.list_presence, u8::from(is_present))
    }

    fn mark(&self) -> Mark {
        let lists = self.step_splits.as_ref().map_or(0, |splits| splits.len() / 8 - 1);
        Mark { features: self.features, items: self.items, value_bytes: self.values.len(), lists }
    }

    #[cold]
    fn go_back_to(&mut self, mark: &Mark) {
        (self.features, self.items) = (mark.features, mark.items);
        self.values.truncate(mark.value_bytes);
        for (layer, len) in [
            (&mut self.item_splits, 8 * (mark.features + 1)),
            (&mut self.presence, mark.features),
            (&mut self.step_splits, 8 * (mark.lists + 1)),
            (&mut self.list_presence, mark.lists),
        ] {
            layer.iter_mut().for_each(|layer| layer.truncate(len));
        }
    }
}
