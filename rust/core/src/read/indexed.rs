//! Orders that go through an index. Any position of one can be reached at once.

use std::ops::Range;
use std::sync::Arc;

use super::catalog::Catalog;
use super::order::{Order, Run, Shelf};
use super::permutation::Permutation;
use crate::Result;
use crate::memory::Shared;
use crate::pipeline::Crew;
use crate::random::mix;
use crate::records::Records;

/// A buffer's worth of records comes from about this many places.
const BLOCKS_IN_BUFFER: u64 = 64;

/// How one epoch is shuffled.
#[derive(Clone, Copy, Debug)]
pub struct Shuffle {
    /// The user's seed.
    pub seed: u64,
    /// The epoch.
    pub epoch: u64,
    /// Mix only this many records at a time.
    pub buffer: Option<u64>,
}

impl Shuffle {
    pub(super) fn key(self, purpose: u64) -> u64 {
        mix(mix(mix(self.seed, 0), self.epoch), purpose)
    }
}

struct IndexedShelf {
    catalog: Arc<Catalog>,
    selection: Option<Shared<u64>>,
    shuffle: Option<Shuffle>,
    len: u64,
}

impl IndexedShelf {
    /// The row at each of `positions`.
    fn rows(&self, positions: Range<u64>) -> Vec<u64> {
        let Some(shuffle) = self.shuffle else { return positions.collect() };
        let Some(buffer) = shuffle.buffer else {
            return Permutation::new(self.len, shuffle.key(0)).all_at(positions);
        };
        // Blocks of neighbours are permuted, and then the records within each buffer's worth of them.
        let block_len = buffer.div_ceil(BLOCKS_IN_BUFFER);
        let whole_blocks = self.len / block_len;
        let blocks = Permutation::new(whole_blocks, shuffle.key(0));
        let row = |position: u64| {
            let start = position - position % buffer;
            let place = start
                + Permutation::new(buffer.min(self.len - start), shuffle.key(2 + start)).at(position - start);
            let block =
                if place / block_len < whole_blocks { blocks.at(place / block_len) } else { whole_blocks };
            // Rotating gives each epoch other blocks, and another short one at the end.
            (block * block_len + place % block_len + shuffle.key(1) % self.len) % self.len
        };
        positions.map(row).collect()
    }
}

impl Shelf for IndexedShelf {
    fn gather(&self, range: Range<u64>, records: &mut Records, crew: &Crew) -> Result<()> {
        let rows = self.rows(range);
        match self.selection.as_deref().map(AsRef::as_ref) {
            Some(selection) => {
                self.catalog.gather(rows.iter().map(|row| selection[*row as usize]), records, crew)?
            }
            None => self.catalog.gather(rows.iter().copied(), records, crew)?,
        }
        records.note_rows(rows);
        Ok(())
    }

    fn bytes(&self, range: Range<u64>) -> usize {
        self.catalog.mean_frame().saturating_mul((range.end - range.start) as usize)
    }
}

/// All rows of a catalog, or a selection of them, as they come or shuffled.
pub struct Indexed(Option<Run>);

impl Indexed {
    /// `selection` lists the catalog's record for each row.
    pub fn new(catalog: Arc<Catalog>, selection: Option<Shared<u64>>, shuffle: Option<Shuffle>) -> Self {
        let len = selection.as_deref().map_or(catalog.records(), |rows| rows.as_ref().len() as u64);
        Self(Some(Run { shelf: Arc::new(IndexedShelf { catalog, selection, shuffle, len }), range: 0..len }))
    }
}

impl Order for Indexed {
    fn next_run(&mut self, _: &Crew) -> Result<Option<Run>> {
        Ok(self.0.take())
    }
}
