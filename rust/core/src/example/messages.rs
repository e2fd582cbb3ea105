//! The messages of TensorFlow's `example.proto`, decoded by prost in any valid layout.
#![allow(missing_docs)]

use std::collections::BTreeMap;

use prost::{Message, Oneof};

use super::wire;
use crate::{Error, Result};

#[derive(Clone, PartialEq, Message)]
pub struct BytesList {
    #[prost(bytes = "vec", repeated, tag = "1")]
    pub value: Vec<Vec<u8>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct FloatList {
    #[prost(float, repeated, tag = "1")]
    pub value: Vec<f32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Int64List {
    #[prost(int64, repeated, tag = "1")]
    pub value: Vec<i64>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum List {
    #[prost(message, tag = "1")]
    Bytes(BytesList),
    #[prost(message, tag = "2")]
    Float(FloatList),
    #[prost(message, tag = "3")]
    Int(Int64List),
}

#[derive(Clone, PartialEq, Message)]
pub struct Feature {
    #[prost(oneof = "List", tags = "1, 2, 3")]
    pub kind: Option<List>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Features {
    #[prost(btree_map = "string, message", tag = "1")]
    pub feature: BTreeMap<String, Feature>,
}

#[derive(Clone, PartialEq, Message)]
pub struct FeatureList {
    #[prost(message, repeated, tag = "1")]
    pub feature: Vec<Feature>,
}

#[derive(Clone, PartialEq, Message)]
pub struct FeatureLists {
    #[prost(btree_map = "string, message", tag = "1")]
    pub feature_list: BTreeMap<String, FeatureList>,
}

/// An Example is decoded as a SequenceExample with no feature lists.
#[derive(Clone, PartialEq, Message)]
pub struct SequenceExample {
    #[prost(message, required, tag = "1")]
    pub context: Features,
    #[prost(message, required, tag = "2")]
    pub feature_lists: FeatureLists,
}

/// How much of a record is decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Its features. Anything else is skipped as unknown.
    Features,
    /// Its features and feature lists. Unknown fields are skipped.
    Sequence,
    /// The whole record. An unknown field is an error, because it suggests another type of message.
    Everything,
}

impl SequenceExample {
    /// Decodes `payload` by the rules of protobuf.
    pub fn parse(payload: &[u8], scope: Scope) -> Result<Self> {
        let mut message = Self::default();
        let merged = fields(payload).try_for_each(|field| match field? {
            (1, Some(map)) => {
                check(map, MessageKind::Map(&MessageKind::Feature), scope)?;
                message.context.merge(map).map_err(|error| error.to_string())
            }
            (2, Some(map)) if scope != Scope::Features => {
                check(map, MessageKind::Map(&MessageKind::Steps), scope)?;
                message.feature_lists.merge(map).map_err(|error| error.to_string())
            }
            (number, _) => unknown(number, scope),
        });
        merged.map(|()| message).map_err(|cause| {
            Error::schema(format!(
                "the payload is not an Example or a SequenceExample ({cause}). \
                 Use .records() to get payloads undecoded."
            ))
        })
    }
}

fn unknown(number: usize, scope: Scope) -> Result<(), String> {
    if scope == Scope::Everything { Err(format!("it has an unknown field, number {number}")) } else { Ok(()) }
}

/// The kinds of message within a record.
#[derive(Clone, Copy)]
enum MessageKind {
    Map(&'static MessageKind),
    Entry(&'static MessageKind),
    Steps,
    Feature,
    Values,
}

/// Checks for problems that prost ignores: unknown fields, and lengths that protobuf forbids.
fn check(message: &[u8], kind: MessageKind, scope: Scope) -> Result<(), String> {
    fields(message).try_for_each(|field| match (kind, field?) {
        (MessageKind::Map(value), (1, Some(entry))) => check(entry, MessageKind::Entry(value), scope),
        (MessageKind::Entry(value), (2, Some(content))) => check(content, *value, scope),
        (MessageKind::Steps, (1, Some(feature))) => check(feature, MessageKind::Feature, scope),
        (MessageKind::Feature, (1..=3, Some(list))) => check(list, MessageKind::Values, scope),
        (MessageKind::Entry(_) | MessageKind::Values, (1, _)) => Ok(()),
        // Protobuf libraries disagree about a map entry with an unknown field, and TensorFlow rejects it.
        (MessageKind::Entry(_), (number, _)) => unknown(number, Scope::Everything),
        (_, (number, _)) => unknown(number, scope),
    })
}

/// Each field's number, and its content if it is length-delimited. The caller must stop at the first error.
fn fields(mut message: &[u8]) -> impl Iterator<Item = Result<(usize, Option<&[u8]>), String>> {
    std::iter::from_fn(move || {
        (!message.is_empty())
            .then(|| take_any_field(&mut message).ok_or_else(|| "it is not valid protobuf".to_owned()))
    })
}

fn take_any_field<'a>(message: &mut &'a [u8]) -> Option<(usize, Option<&'a [u8]>)> {
    let (tag, rest) = wire::long_length(message)?;
    let (len, rest) = match tag & 7 {
        0 => (rest.iter().take(10).position(|byte| *byte < 0x80)? + 1, rest),
        1 => (8, rest),
        2 => wire::long_length(rest)?,
        5 => (4, rest),
        _ => return None,
    };
    let (content, rest) = rest.split_at_checked(len)?;
    *message = rest;
    (tag >> 3 != 0).then_some((tag >> 3, (tag & 7 == 2).then_some(content)))
}
