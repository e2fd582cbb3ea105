//! Example and SequenceExample payloads, to and from columns.
//!
//! The fast path reads the *usual layout*: the one that protobuf libraries write, in any key order.
//! prost decodes a record in any other layout and encodes it again in the usual layout, so the same code
//! fills the columns in both cases.

mod builder;
mod compare;
mod decoder;
mod encode;
mod explain;
mod layout;
mod locate;
pub mod messages;
mod outline;
mod schema;
mod slot;
mod stats;
mod templates;
mod tile;
mod wire;

pub use compare::{Differences, kinds_of};
pub use decoder::Decoder;
pub(crate) use encode::ScalarKey;
pub use encode::{List, RecordBuilder};
pub use outline::FeatureName;
pub(crate) use outline::{excerpt, string_ranges};
pub use schema::{Absence, Arity, Constant, Field};
pub use stats::{FeatureStats, SchemaStats, StatsCollector};
