//! Features that hold strings. A string is not copied: its span points into the record.

use super::runs::last;
use super::{Builder, Problem, Run, Scratch};
use crate::Result;
use crate::column::{DType, Span};
use crate::example::slot::{Row, Slot};
use crate::example::wire::{self, FIELD_1};

impl Builder<'_> {
    /// Adds rows for as long as each has one string.
    #[inline(always)]
    pub(super) fn push_scalar_strings<'r>(&mut self, rows: &[Row<'r>], slots: &[Slot<'r>]) -> Result<Run> {
        let (may_be_missing, is_text) = (self.may_be_missing(), self.field.dtype == DType::Str);
        let mut run = Run { len: slots.len(), missing: 0 };
        let spans = self.values.spare::<Span>(slots.len())?;
        for (place, ((row, slot), span)) in rows.iter().zip(slots).zip(spans).enumerate() {
            let found = match slot.short_len(FIELD_1) {
                Some(len) => Some((slot.short_start(row), len)),
                None if may_be_missing && slot.is_missing() => {
                    *span = run.mark_missing(place);
                    continue;
                }
                None => slot.body(row, FIELD_1).and_then(|(start, len)| {
                    let mut body = &row.bytes[start..][..len];
                    let string = wire::take_field(&mut body, FIELD_1).filter(|_| body.is_empty())?;
                    Some((wire::position(string, row.bytes), string.len()))
                }),
            };
            let found = found.and_then(|(start, len)| Some((start, row.bytes.get(start..start + len)?)));
            let Some((start, string)) = found.filter(|(_, string)| !is_text || is_utf8(string)) else {
                run.len = place;
                break;
            };
            *span = row.span_at(start, string.len());
        }
        self.values.advance::<Span>(run.len);
        Ok(run)
    }

    #[inline(always)]
    pub(super) fn push_string_lists<'r>(
        &mut self,
        rows: &[Row<'r>],
        slots: &[Slot<'r>],
        Scratch { counts, .. }: &mut Scratch,
    ) -> Result<Run> {
        let (mut run, may_be_empty) = (Run { len: slots.len(), missing: 0 }, self.may_be_empty());
        let (start, mut total) = (self.values.len(), 0);
        for (place, ((row, slot), count)) in rows.iter().zip(slots).zip(counts.iter_mut()).enumerate() {
            let pushed = match slot.strings(row) {
                Some(body) => self.push_strings(row, body).ok(),
                None => (may_be_empty && slot.is_missing()).then(|| run.mark_missing(place)),
            };
            let Some(sum) = pushed.and_then(|pushed| u32::try_from(total as usize + pushed).ok()) else {
                run.len = place;
                break;
            };
            (*count, total) = (sum, sum);
        }
        run.truncate(self.count_fitting(&counts[..run.len]));
        let counts = &counts[..run.len];
        self.values.truncate(start + last(counts) * size_of::<Span>());
        self.add_items(counts).map(|()| run)
    }

    /// Adds the strings of one list, and returns their number.
    #[inline(always)]
    pub(super) fn push_strings(&mut self, row: &Row, mut body: &[u8]) -> Result<usize, Problem> {
        let (mut count, is_text) = (0, self.field.dtype == DType::Str);
        while !body.is_empty() {
            let string = wire::take_short_field(&mut body, FIELD_1).ok_or(Problem::Unusual)?;
            if is_text && !is_utf8(string) {
                return Err(Problem::NotUtf8);
            }
            self.values.push(row.span_at(wire::position(string, row.bytes), string.len()))?;
            count += 1;
        }
        Ok(count)
    }
}

#[inline]
fn is_utf8(string: &[u8]) -> bool {
    string.is_ascii() || str::from_utf8(string).is_ok()
}
