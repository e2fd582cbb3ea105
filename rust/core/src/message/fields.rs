//! The wanted fields of a message type.

use super::wire::WireType;
use crate::column::Span;

/// Fields with lower numbers are found in a table, and others by a search.
const MAX_TABLE_NUMBER: u32 = 1024;

/// How a field's values are stored, and so the type of its column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Type {
    Bool,
    /// `int32`, `uint32` or an enum.
    Varint32,
    /// `int64` or `uint64`.
    Varint64,
    Sint32,
    Sint64,
    /// `float`, `fixed32` or `sfixed32`.
    Fixed32,
    /// `double`, `fixed64` or `sfixed64`.
    Fixed64,
    Bytes,
    /// Bytes that must be UTF-8.
    Text,
    Message,
    Group,
}

impl Type {
    #[inline(always)]
    pub(super) fn wire_type(self) -> WireType {
        match self {
            Self::Bool | Self::Varint32 | Self::Varint64 | Self::Sint32 | Self::Sint64 => WireType::Varint,
            Self::Fixed32 => WireType::Fixed32,
            Self::Fixed64 => WireType::Fixed64,
            Self::Bytes | Self::Text | Self::Message => WireType::Delimited,
            Self::Group => WireType::StartGroup,
        }
    }

    /// The bytes of one value in a column. A message has none.
    #[inline(always)]
    pub(super) fn value_len(self) -> usize {
        match self {
            Self::Bool => 1,
            Self::Varint32 | Self::Sint32 | Self::Fixed32 => 4,
            Self::Varint64 | Self::Sint64 | Self::Fixed64 => 8,
            Self::Bytes | Self::Text => size_of::<Span>(),
            Self::Message | Self::Group => 0,
        }
    }

    /// The value whose bits are stored as `word`.
    #[inline(always)]
    pub(super) fn value_of(self, word: u64) -> u64 {
        let unzigzag = |word: u64| (word >> 1) ^ (word & 1).wrapping_neg();
        match self {
            Self::Bool => (word != 0).into(),
            Self::Varint32 => (word as u32).into(),
            Self::Sint32 => unzigzag((word as u32).into()),
            Self::Sint64 => unzigzag(word),
            _ => word,
        }
    }
}

/// How many values a field has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Label {
    /// One, which is the default if none is stored.
    Implicit,
    /// One or none.
    Optional,
    /// Any number.
    Repeated,
    /// Any number of messages, whose `fields` are a key and a value. Of equal keys, the last counts.
    Map,
}

/// A field that is wanted, leads to wanted ones, or decides which of those count.
#[derive(Clone, Debug)]
pub struct Field {
    /// Its path, for error messages.
    pub path: String,
    /// Its number in its message.
    pub number: u32,
    /// Its type.
    pub stored_as: Type,
    /// Its label.
    pub label: Label,
    /// The oneof that it is in. The other members must be listed too, because they clear it.
    pub oneof: Option<usize>,
    /// The rising values of a closed enum. Any other counts as an unknown field.
    pub closed_enum: Option<Vec<i32>>,
    /// The bytes of its default string, or the little-endian ones of its default number.
    pub default: Vec<u8>,
    /// The columns of the batch that it gives.
    pub columns: Vec<usize>,
    /// The fields of its message.
    pub fields: Vec<Field>,
}

impl Field {
    #[inline(always)]
    pub(super) fn is_list(&self) -> bool {
        matches!(self.label, Label::Repeated | Label::Map)
    }

    /// Whether the stored number `word` is a value of this field.
    #[inline(always)]
    pub(super) fn accepts(&self, word: u64) -> bool {
        self.closed_enum.as_ref().is_none_or(|values| values.binary_search(&(word as i32)).is_ok())
    }
}

/// A message at one path. A recursive type has a node for each depth.
pub(super) struct Node {
    pub members: Vec<Member>,
    /// For each low field number, a place in `members`, or one past them.
    places: Vec<u32>,
    /// The bytes that an empty message adds to the columns.
    pub width: usize,
}

pub(super) struct Member {
    /// Its `fields` have moved to `node`.
    pub field: Field,
    pub node: Node,
    /// Whether any column depends on its value.
    pub is_wanted: bool,
    /// Whether its column has a layer of presence.
    pub is_masked: bool,
    /// The places of the other members of its oneof.
    pub rivals: Vec<usize>,
    /// A number's bits, or a string's [`Span`].
    pub default: u128,
}

impl Node {
    /// Appends the default strings to `defaults`.
    pub fn new(mut fields: Vec<Field>, may_be_absent: bool, defaults: &mut Vec<u8>) -> Self {
        fields.sort_by_key(|field| field.number);
        let oneofs: Vec<_> = fields.iter().map(|field| field.oneof).collect();
        let member = |(place, mut field): (usize, Field)| {
            let is_masked = field.label == Label::Optional || (may_be_absent && !field.is_list());
            let node = Self::new(std::mem::take(&mut field.fields), is_masked, defaults);
            let is_wanted = !field.columns.is_empty() || node.members.iter().any(|each| each.is_wanted);
            let is_rival = |other: &usize| *other != place && oneofs[*other] == field.oneof;
            let rivals = (0..if field.oneof.is_some() { oneofs.len() } else { 0 }).filter(is_rival).collect();
            Member { default: default_of(&field, defaults), field, node, is_wanted, is_masked, rivals }
        };
        let members: Vec<Member> = fields.into_iter().enumerate().map(member).collect();
        let last = members.last().map_or(0, |member| member.field.number.min(MAX_TABLE_NUMBER));
        let place_of = |number| search(&members, number).unwrap_or(members.len()) as u32;
        let width_of = |member: &Member| match member.field.is_list() {
            true => size_of::<i64>(),
            false => 1 + member.field.stored_as.value_len() + member.node.width,
        };
        let width = members.iter().filter(|member| member.is_wanted).map(width_of).sum();
        Self { places: (0..=last).map(place_of).collect(), members, width }
    }

    /// The place of the member that has `number`.
    #[inline(always)]
    pub fn place_of(&self, number: u32) -> Option<usize> {
        match self.places.get(number as usize) {
            Some(place) => Some(*place as usize).filter(|place| *place < self.members.len()),
            None => search(&self.members, number),
        }
    }
}

fn search(members: &[Member], number: u32) -> Option<usize> {
    members.binary_search_by_key(&number, |member| member.field.number).ok()
}

fn default_of(field: &Field, defaults: &mut Vec<u8>) -> u128 {
    if !matches!(field.stored_as, Type::Bytes | Type::Text) {
        return field.default.iter().take(8).rev().fold(0, |bits, byte| bits << 8 | u128::from(*byte));
    }
    let span = Span { start: defaults.len() as u64, len: field.default.len() as u32, owner: 0 };
    defaults.extend(&field.default);
    bytemuck::cast(span)
}
