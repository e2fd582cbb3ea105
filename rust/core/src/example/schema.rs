//! What the caller expects of each feature.

use crate::column::DType;

/// A value to fill in. It is repeated as often as needed, so a scalar broadcasts.
#[derive(Clone, Debug)]
pub enum Constant {
    /// The memory of numbers of the field's dtype.
    Numbers(Vec<u8>),
    /// Byte strings.
    Strings(Vec<Vec<u8>>),
}

/// How many values one Feature holds.
#[derive(Clone, Debug)]
pub enum Arity {
    /// Exactly this many values.
    Exactly(usize),
    /// Any number of items. Each item has this many values, at least one.
    Items(usize),
    /// Like `Items`, but truncated or padded to a fixed number of values.
    Padded {
        /// Values in an item.
        item: usize,
        /// Values in the result.
        total: usize,
        /// The padding that follows the stored values.
        fill: Constant,
    },
}

/// How to handle an absent key, or a Feature with no kind.
#[derive(Clone, Debug)]
pub enum Absence {
    /// It is an error.
    Fail,
    /// It counts as an empty list.
    Empty,
    /// It is marked in a presence layer.
    Null,
    /// This value replaces it.
    Default(Constant),
}

/// One feature to decode.
#[derive(Clone, Debug)]
pub struct Field {
    /// Its key.
    pub key: String,
    /// The type of its column.
    pub dtype: DType,
    /// The number of values in its Feature, or in each step.
    pub arity: Arity,
    /// How to handle an absent Feature or step.
    pub absence: Absence,
    /// How to handle an absent feature list. `None` if the field is a plain feature.
    pub steps: Option<Absence>,
    /// Whether it was inferred from a sample, which changes the advice that errors give.
    pub inferred: bool,
}

impl Field {
    /// The number of values that every entry of the column has, if that is fixed.
    pub(super) fn width(&self) -> Option<usize> {
        match self.arity {
            Arity::Exactly(count) | Arity::Padded { total: count, .. } => Some(count),
            Arity::Items(_) => None,
        }
    }
}
