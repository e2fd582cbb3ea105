//! What one field has collected: for the current message, and for the whole batch.

use std::sync::Arc;

use super::fields::{Member, Node, Type};
use crate::Result;
use crate::column::{Column, Layer, Strings, Values};
use crate::memory::{Buffer, Storage};

pub(super) struct Slot<'a> {
    /// Whether the current message has stored the field.
    pub is_set: bool,
    /// The current message's latest value of a singular scalar, as in [`Member::default`].
    pub latest: u128,
    /// The current message's entries of a map, or the parts of a singular message, which are merged.
    pub parts: Vec<&'a [u8]>,
    pub values: Buffer,
    /// The number of values, or of messages, in a list field so far.
    pub count: usize,
    /// The splits of a list, or the presence of anything else.
    pub layer: Buffer,
    pub seen: bool,
    pub children: Vec<Slot<'a>>,
}

impl Slot<'_> {
    /// The slots of a node that has about `count` messages.
    pub fn for_each_of(node: &Node, count: usize) -> Result<Vec<Self>> {
        let slot = |member: &Member| {
            let (count, is_list) = (if member.is_wanted { count } else { 0 }, member.field.is_list());
            let mut layer =
                Buffer::with_capacity(if is_list { size_of::<i64>() * (count + 1) } else { count })?;
            if is_list {
                layer.push(0_i64)?;
            }
            Ok(Self {
                is_set: false,
                latest: 0,
                parts: Vec::new(),
                values: Buffer::with_capacity(count * member.field.stored_as.value_len())?,
                count: 0,
                layer,
                seen: false,
                children: Self::for_each_of(&member.node, count)?,
            })
        };
        node.members.iter().map(slot).collect()
    }

    /// Appends the first `len` bytes of `value`.
    #[inline(always)]
    pub fn push(&mut self, value: u128, len: usize) -> Result<()> {
        // Writing all the bytes needs no branch on the length.
        self.values.spare::<u8>(size_of::<u128>())?.copy_from_slice(&value.to_le_bytes());
        self.values.advance::<u8>(len);
        Ok(())
    }
}

/// The columns under `node`, which had `count` messages. Each comes with its place in the batch.
pub(super) fn columns_of(
    node: &Node,
    slots: Vec<Slot>,
    count: usize,
    owners: &[Arc<Storage>],
) -> Result<Vec<(usize, Column)>> {
    let mut columns = Vec::new();
    for (member, slot) in node.members.iter().zip(slots).filter(|(member, _)| member.is_wanted) {
        let is_list = member.field.is_list();
        let entries = if is_list { slot.count } else { count };
        let Some((last, others)) = member.field.columns.split_last() else {
            for (place, mut column) in columns_of(&member.node, slot.children, entries, owners)? {
                if is_list {
                    let mut splits = Buffer::with_capacity(slot.layer.len())?;
                    splits.extend(&slot.layer)?;
                    column.layers.push(Layer::Splits(splits));
                }
                column.seen |= slot.seen;
                columns.push((place, column));
            }
            continue;
        };
        let values = match member.field.stored_as {
            Type::Bytes | Type::Text => {
                Values::Strings(Strings { spans: slot.values, owners: owners.to_vec() })
            }
            _ => Values::Numbers(slot.values),
        };
        let layers = match (is_list, member.is_masked) {
            (true, _) => vec![Layer::Splits(slot.layer)],
            (_, true) => vec![Layer::Presence(slot.layer)],
            _ => Vec::new(),
        };
        let column = Column { values, entries, layers, seen: slot.seen, kindless: false };
        for place in others {
            columns.push((*place, column.take(0..count)?));
        }
        columns.push((*last, column));
    }
    Ok(columns)
}
