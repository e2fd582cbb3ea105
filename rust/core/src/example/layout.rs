//! A fast path for records that differ only in their values, such as the rows of a fixed-width table.
//!
//! Comparing such a record with an earlier one finds all its features at once.

use super::locate::Slot;
use super::wire::{self, List};
use crate::column::Kind;

/// If the mean map entry is longer than this, parsing the entries is faster than comparing all bytes.
const MAX_MEAN_ENTRY: usize = 64;

/// A record whose features have been located, to compare later records with.
pub(super) struct Layout {
    payload: Vec<u8>,
    /// A mask of the bits in `payload` that are tags, lengths or keys, or that show where a varint ends.
    structure: Vec<u8>,
    pub slots: Vec<Slot>,
}

impl Layout {
    /// The layout of `payload`, whose features are at `slots`. `None` if it is unusual or would save no time.
    pub fn of(payload: &[u8], slots: &[Slot]) -> Option<Self> {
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
        if payload.len() > entries * MAX_MEAN_ENTRY {
            return None;
        }
        let mut structure = vec![0xff; payload.len()];
        for (value, bits) in values {
            structure[wire::position(value, payload)..][..value.len()].fill(bits);
        }
        Some(Self { payload: payload.to_vec(), structure, slots: slots.to_vec() })
    }

    #[inline(always)]
    pub fn fits(&self, payload: &[u8]) -> bool {
        let same = |((new, old), structure): ((&[u8], &[u8]), &[u8])| {
            new.iter()
                .zip(old)
                .zip(structure)
                .fold(0, |differs, ((new, old), bits)| differs | (new ^ old) & bits)
                == 0
        };
        payload.len() == self.payload.len()
            && payload.chunks(512).zip(self.payload.chunks(512)).zip(self.structure.chunks(512)).all(same)
    }
}
