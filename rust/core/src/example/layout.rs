//! A fast path for records that differ only in their values, such as the rows of a fixed-width table.
//!
//! Comparing such a record with an earlier one finds all its features at once.

use super::slot::{ColumnSlots, Row, Slot};
use super::wire::{self, List};
use crate::column::Kind;

/// With fewer map entries, or a longer mean, parsing the entries is faster than comparing all bytes.
const MIN_ENTRIES: usize = 5;
const MAX_MEAN_ENTRY: usize = 64;
/// A comparison ends after the first chunk of this many bytes that differs.
const CHUNK: usize = 512;

/// A record whose features have been located, to compare later records with.
pub(super) struct Layout {
    payload: Vec<u8>,
    /// A mask of the bits in `payload` that are tags, lengths or keys, or that show where a varint ends.
    structure: Vec<u8>,
    /// Each column that the record has, and the position of its slot.
    slots: Vec<(usize, usize)>,
}

impl Layout {
    /// The layout of `payload`, whose features are at `slots`. `None` if it is unusual or would save no time.
    pub fn of<'a>(payload: &'a [u8], slots: impl Iterator<Item = Slot<'a>>) -> Option<Self> {
        let (mut features, _) = wire::sections(payload)?;
        let (mut values, mut entries) = (Vec::new(), 0);
        while !features.is_empty() {
            let list = List::of(wire::take_entry(&mut features)?.1)?;
            match list.kind {
                Some(Kind::Bytes) => {
                    for string in wire::repeated(list.body).flatten() {
                        values.push((string, 0));
                    }
                }
                // A varint's high bits say where it ends.
                Some(Kind::Int) => values.push((list.body, 0x80)),
                _ => values.push((list.body, 0)),
            }
            entries += 1;
        }
        if entries < MIN_ENTRIES || payload.len() > entries * MAX_MEAN_ENTRY {
            return None;
        }
        let mut structure = vec![0xff; payload.len()];
        for (value, bits) in values {
            structure[wire::position(value, payload)..][..value.len()].fill(bits);
        }
        let present = slots.enumerate().filter(|(_, slot)| !slot.is_absent());
        let slots =
            present.map(|(column, slot)| Some((column, slot.position(payload)?))).collect::<Option<_>>()?;
        Some(Self { payload: payload.to_vec(), structure, slots })
    }

    /// Sets the slots of `row`, whose payload fits. `None` if `bytes` end too soon after the payload.
    #[inline]
    pub fn locate<'a>(&self, bytes: &'a [u8], row: usize, slots: &mut [ColumnSlots<'a>]) -> Option<()> {
        self.slots
            .iter()
            .try_for_each(|(column, position)| slots[*column].set(row, Slot::at(*position, bytes)?))
    }

    #[inline(always)]
    pub fn fits(&self, row: &Row) -> bool {
        let payload = row.payload();
        let chunks = payload.chunks(CHUNK).zip(self.payload.chunks(CHUNK)).zip(self.structure.chunks(CHUNK));
        payload.len() == self.payload.len()
            && chunks.enumerate().all(|(number, ((new, old), structure))| {
                row.upcoming.prefetch(number * CHUNK, new.len());
                let differences =
                    new.iter().zip(old).zip(structure).map(|((new, old), bits)| (new ^ old) & bits);
                differences.fold(0, |all, one| all | one) == 0
            })
    }
}
