//! Runs of Features that hold one number. Most features of most files do.

use super::{Builder, Run};
use crate::Result;
use crate::column::DType;
use crate::example::slot::{Slot, TILE_ROWS, bits};
use crate::example::wire::{FIELD_1, FIELD_3};

/// The lengths and tags of a Feature that holds a varint, less the varint's length.
const INTEGER_PREFIX: [u8; 5] = [4, FIELD_3, 2, FIELD_1, 0];

impl Builder<'_> {
    #[inline(always)]
    pub(super) fn push_scalar_floats(&mut self, slots: &[Slot]) -> Result<Run> {
        let may_be_missing = self.may_be_missing();
        if self.field.dtype == DType::Float32 {
            let run = read_floats(slots, self.values.spare(slots.len())?, may_be_missing);
            self.values.advance::<u32>(run.len);
            return Ok(run);
        }
        let mut floats = [0; TILE_ROWS];
        let run = read_floats(slots, &mut floats[..slots.len()], may_be_missing);
        let floats = floats[..run.len].iter().copied().map(f32::from_bits);
        Ok(if self.push_converted(floats).is_ok() { run } else { Run::default() })
    }

    #[inline(always)]
    pub(super) fn push_scalar_integers(&mut self, slots: &[Slot]) -> Result<Run> {
        let (may_be_missing, simd) = (self.may_be_missing(), self.simd);
        let read = |integers: &mut [i64]| {
            let mut run = Run { len: slots.len(), missing: 0 };
            for row in bits(simd.decode_scalars(slots, |slot| slot.around_values(), INTEGER_PREFIX, integers))
            {
                integers[row] = match slots[row].integer() {
                    Some(integer) => integer,
                    None if may_be_missing && slots[row].is_missing() => run.mark_missing(row),
                    None => return Run { len: row, ..run },
                };
            }
            run
        };
        // If no row has the usual form, each would otherwise decode all the later ones in vain.
        if slots.first().is_some_and(|slot| !slot.is_missing() && slot.short_len(FIELD_3).is_none()) {
            return Ok(Run::default());
        }
        if self.field.dtype == DType::Int64 {
            let run = read(self.values.spare(slots.len())?);
            self.values.advance::<i64>(run.len);
            return Ok(run);
        }
        let mut integers = [0; TILE_ROWS];
        let run = read(&mut integers[..slots.len()]);
        Ok(if self.push_converted(integers[..run.len].iter().copied()).is_ok() {
            run
        } else {
            Run::default()
        })
    }
}

#[inline(always)]
fn read_floats(slots: &[Slot], floats: &mut [u32], may_be_missing: bool) -> Run {
    let mut run = Run { len: slots.len(), missing: 0 };
    if !may_be_missing {
        // With no branch for each row, this loop is unrolled.
        let read = floats.iter_mut().zip(slots).map(|(target, slot)| slot.read_float(target));
        if Slot::were_floats(read.fold(0, |all, one| all | one)) {
            return run;
        }
    }
    for (row, (target, slot)) in floats.iter_mut().zip(slots).enumerate() {
        *target = match slot.float() {
            Some(float) => float,
            None if may_be_missing && slot.is_missing() => run.mark_missing(row),
            None => return Run { len: row, ..run },
        };
    }
    run
}
