//! Flat values under layers of offsets and presence: the one layout that NumPy, Arrow and the writer share.

mod dtype;
mod strings;

pub(crate) use dtype::{Bool, Number, with_number_type};
pub use dtype::{DType, Kind};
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
    /// The memory that they take, not counting the bytes that strings point to.
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Numbers(memory) | Self::Strings(Strings { spans: memory, .. }) => memory.len(),
        }
    }
}

/// One level of structure over the entries beneath it.
pub enum Layer {
    /// Groups the entries into lists: an `i64` for where each starts, and one for the end.
    Splits(Buffer),
    /// Says which entries exist: a byte for each.
    Presence(Buffer),
    /// Cuts single values into arrays: for each, a `u64` for its rank and one for each size.
    Shapes(Buffer),
}

/// One feature of a batch.
pub struct Column {
    /// The values, flat.
    pub values: Values,
    /// How many entries the values make. All have one shape, which the schema knows.
    pub entries: usize,
    /// The structure above the entries, innermost first.
    pub layers: Vec<Layer>,
    /// Whether any record held the feature's key.
    pub seen: bool,
    /// Whether any record held the key of a plain feature with no kind.
    pub kindless: bool,
}

/// Decoded records.
pub struct Batch {
    /// How many.
    pub rows: usize,
    /// A column for each field of the schema.
    pub columns: Vec<Column>,
}

impl Batch {
    /// Adds the rows of `other`, which has the same schema.
    pub fn append(&mut self, other: Self) -> Result<()> {
        self.rows += other.rows;
        self.columns.iter_mut().zip(other.columns).try_for_each(|(column, more)| column.append(more))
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
                    more.values::<i64>()[1..].iter().try_for_each(|split| splits.push(end + split))?;
                }
                _ => unreachable!("batches of one schema have the same layers"),
            }
        }
        Ok(())
    }
}
