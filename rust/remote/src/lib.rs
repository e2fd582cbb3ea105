//! Object stores and HTTP servers: listing, ranged reads for the core, and uploads. Nothing here knows Python.

mod connect;
mod object;
mod runtime;
mod store;
mod upload;

pub use connect::Settings;
pub use object::Object;
pub use runtime::Pending;
pub use store::{Listed, Store};
pub use upload::Uploads;
