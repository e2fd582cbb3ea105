//! Example and SequenceExample payloads, to and from columns.
//!
//! The fast path understands the layout that protobuf libraries write, in any key order. prost decodes
//! every other layout and writes it again in that one, so columns are filled in only one way.

mod builder;
mod decoder;
mod encode;
mod explain;
mod keys;
mod layout;
mod locate;
pub mod messages;
mod scalar;
mod schema;
mod stats;
mod wire;

pub use decoder::Decoder;
pub(crate) use encode::ScalarKey;
pub use encode::{List, RecordBuilder};
pub use schema::{Absence, Arity, Constant, Field};
pub use stats::{FeatureStats, SchemaStats, StatsCollector};
