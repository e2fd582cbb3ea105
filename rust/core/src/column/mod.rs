//! Columns: flat values with layers of offsets and presence. NumPy, Arrow and the writer share this layout.

mod dtype;
mod fingerprint;
mod lookup;
mod narrowing;
mod strings;
mod take;

pub(crate) use dtype::{Bool, Number, with_number_type};
pub use dtype::{DType, Kind};
pub use lookup::Vocabulary;
pub(crate) use narrowing::POWERS_OF_TEN;
pub use narrowing::survives_narrowing;
pub use strings::{Span, Strings};

use crate::Result;
use crate::memory::Buffer;

/// The innermost values of a column.
pub enum Values {
    /// Numbers of the column's dtype.
    Numbers(Buffer),
    /// Byte strings.
    Strings(Strings),
}

impl Values {
    /// The size of the values in bytes, not counting the bytes that strings point to.
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Numbers(memory) | Self::Strings(Strings { spans: memory, .. }) => memory.len(),
        }
    }
}

/// One level of structure over the entries beneath it.
pub enum Layer {
    /// Groups the entries into lists: one `i64` for the start of each list, and one for the end.
    Splits(Buffer),
    /// Says which entries exist: a byte for each.
    Presence(Buffer),
    /// Groups the values into arrays. Each array has one `u64` for its number of dimensions, then one for the
    /// size of each dimension.
    Shapes(Buffer),
}

/// One feature of a batch.
pub struct Column {
    /// The values, flat.
    pub values: Values,
    /// The number of entries in `values`. All entries have the same shape, which the schema gives.
    pub entries: usize,
    /// The structure above the entries, innermost first.
    pub layers: Vec<Layer>,
    /// Whether any record held the feature's key.
    pub seen: bool,
    /// Whether any record stored the key with a Feature that has no kind. Feature lists do not count.
    pub kindless: bool,
}

/// Decoded records.
pub struct Batch {
    /// The number of rows.
    pub rows: usize,
    /// A column for each field of the schema.
    pub columns: Vec<Column>,
}

impl Batch {
    /// The memory that the columns take, not counting the bytes that strings point to.
    pub fn bytes(&self) -> usize {
        let layers = self.columns.iter().flat_map(|column| &column.layers);
        let layer_len = |layer: &Layer| match layer {
            Layer::Splits(list) | Layer::Presence(list) | Layer::Shapes(list) => list.len(),
        };
        self.columns.iter().map(|column| column.values.len()).chain(layers.map(layer_len)).sum()
    }

    /// The rows at `places`, in that order.
    pub(crate) fn take(self, places: &[usize]) -> Result<Self> {
        if places.iter().copied().eq(0..self.rows) {
            return Ok(self);
        }
        let columns = self.columns.into_iter().map(|column| column.take(places.iter().copied()));
        Ok(Self { rows: places.len(), columns: columns.collect::<Result<_>>()? })
    }

    /// Adds the rows of `other`, which has the same schema.
    pub fn append(&mut self, other: Self) -> Result<()> {
        self.rows += other.rows;
        for (column, more) in self.columns.iter_mut().zip(other.columns) {
            column.append(more)?;
        }
        Ok(())
    }
}

impl Column {
    fn append(&mut self, other: Self) -> Result<()> {
        self.entries += other.entries;
        self.seen |= other.seen;
        self.kindless |= other.kindless;
        match (&mut self.values, other.values) {
            (Values::Numbers(numbers), Values::Numbers(more)) => numbers.extend(&more)?,
            (Values::Strings(strings), Values::Strings(more)) => strings.append(more)?,
            _ => unreachable!("batches of one schema have the same kinds of column"),
        }
        for pair in self.layers.iter_mut().zip(other.layers) {
            match pair {
                (Layer::Presence(list), Layer::Presence(more))
                | (Layer::Shapes(list), Layer::Shapes(more)) => list.extend(&more)?,
                (Layer::Splits(splits), Layer::Splits(more)) => {
                    let end = splits.values::<i64>().last().copied().unwrap_or(0);
                    for split in &more.values::<i64>()[1..] {
                        splits.push(end + split)?;
                    }
                }
                _ => unreachable!("batches of one schema have the same layers"),
            }
        }
        Ok(())
    }
}
