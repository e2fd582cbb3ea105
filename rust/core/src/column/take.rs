//! Picks rows of a column, and looks into the lists that its rows hold.

use std::ops::Range;

use super::{Column, Layer, Span, Values};
use crate::Result;
use crate::memory::Buffer;

impl Layer {
    /// Lists of the given lengths.
    pub(crate) fn of_lengths(lengths: impl Iterator<Item = usize>) -> Result<Self> {
        let (mut splits, mut end) = (Buffer::with_capacity(8 * (lengths.size_hint().0 + 1))?, 0);
        splits.push(0_i64)?;
        for len in lengths {
            end += len as i64;
            splits.push(end)?;
        }
        Ok(Self::Splits(splits))
    }

    /// The part of this layer that `ranges` of its entries have, and the ranges that they cover beneath it.
    fn take(&self, ranges: Vec<Range<usize>>) -> Result<(Self, Vec<Range<usize>>)> {
        match self {
            Self::Presence(present) => Ok((Self::Presence(copy(present, &ranges, 1)?), ranges)),
            Self::Splits(splits) => {
                let at = |list: usize| splits.values::<i64>()[list] as usize;
                let lengths = ranges.iter().cloned().flatten().map(|list| at(list + 1) - at(list));
                Ok((
                    Self::of_lengths(lengths)?,
                    ranges.iter().map(|range| at(range.start)..at(range.end)).collect(),
                ))
            }
            Self::Shapes(shapes) => {
                // For each array, then for the end: where its shape and its values start.
                let mut starts = vec![(0, 0)];
                for sizes in each_shape(shapes) {
                    let (word, value) = starts[starts.len() - 1];
                    starts.push((word + 1 + sizes.len(), value + sizes.iter().product::<u64>() as usize));
                }
                let pick = |range: &Range<usize>| (starts[range.start], starts[range.end]);
                let (words, values) =
                    ranges.iter().map(pick).map(|(a, b)| (a.0..b.0, a.1..b.1)).unzip::<_, _, Vec<_>, _>();
                Ok((Self::Shapes(copy(shapes, &words, size_of::<u64>())?), values))
            }
        }
    }
}

/// The sizes of each array of a [`Layer::Shapes`].
fn each_shape(shapes: &Buffer) -> impl Iterator<Item = &[u64]> {
    let mut words = shapes.values::<u64>();
    std::iter::from_fn(move || {
        let rank = *words.split_off_first()?;
        words.split_off(..rank as usize)
    })
}

fn copy(bytes: &[u8], ranges: &[Range<usize>], width: usize) -> Result<Buffer> {
    let mut copy = Buffer::with_capacity(ranges.iter().map(Range::len).sum::<usize>().saturating_mul(width))?;
    ranges.iter().try_for_each(|range| copy.extend(&bytes[range.start * width..range.end * width]))?;
    Ok(copy)
}

impl Column {
    /// `entries` numbers or rows of numbers, with no layers.
    pub(crate) fn of_numbers(values: Buffer, entries: usize) -> Self {
        Self { values: Values::Numbers(values), entries, layers: Vec::new(), seen: true, kindless: false }
    }

    /// The column of `rows`, in that order. Strings are not copied.
    pub(crate) fn take(&self, rows: impl Iterator<Item = usize>) -> Result<Self> {
        let (mut ranges, mut layers): (Vec<_>, _) = (rows.map(|row| row..row + 1).collect(), Vec::new());
        for layer in self.layers.iter().rev() {
            let (taken, beneath) = layer.take(ranges)?;
            layers.insert(0, taken);
            ranges = beneath;
        }
        let (entries, width) = (ranges.iter().map(Range::len).sum(), self.values.len() / self.entries.max(1));
        let values = match &self.values {
            Values::Numbers(numbers) => Values::Numbers(copy(numbers, &ranges, width)?),
            Values::Strings(strings) => {
                let width = width / size_of::<Span>();
                let places: Vec<usize> =
                    ranges.iter().flat_map(|range| range.start * width..range.end * width).collect();
                Values::Strings(strings.take(places.into_iter())?)
            }
        };
        Ok(Self { values, entries, layers, ..*self })
    }

    /// Makes this a column of the items of its rows' lists, and returns the items of each row. A missing list has
    /// none. With `fixed_len`, each entry is a list of that many items. Arrays may differ only in their first size.
    pub(crate) fn unnest(&mut self, fixed_len: Option<usize>) -> Vec<Range<usize>> {
        let present = self.layers.pop_if(|layer| matches!(layer, Layer::Presence(_)));
        let mut lists: Vec<Range<usize>> = match fixed_len {
            Some(len) => {
                let rows = self.entries;
                self.entries *= len;
                (0..rows).map(|row| row * len..(row + 1) * len).collect()
            }
            None => match self.layers.pop() {
                Some(Layer::Splits(splits)) => {
                    splits.values::<i64>().windows(2).map(|ends| ends[0] as usize..ends[1] as usize).collect()
                }
                Some(Layer::Shapes(shapes)) => {
                    self.entries = 0;
                    let list = |sizes: &[u64]| {
                        let start = self.entries;
                        self.entries += sizes.first().map_or(0, |len| *len as usize);
                        start..self.entries
                    };
                    each_shape(&shapes).map(list).collect()
                }
                _ => unreachable!("the column holds lists"),
            },
        };
        if let Some(Layer::Presence(present)) = present {
            lists
                .iter_mut()
                .zip(&*present)
                .filter(|(_, flag)| **flag == 0)
                .for_each(|(list, _)| list.end = list.start);
        }
        lists
    }
}
