//! `rapidrec._native`: converts arguments, releases the GIL and hands buffers over.

mod arrays;
mod columns;
mod converter;
mod decoder;
mod errors;
mod files;
mod index;
mod media;
mod order;
mod plan;
mod position;
mod random;
mod reader;
mod rows;
mod stats;
mod storage;
mod strings;
mod timers;
mod wait;
mod writer;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::{
        columns::serialize, decoder::Decoder, files::Files, index::RecordIndex, index::find_offsets,
        media::Codec, order::Order, position::Cursor, position::Position, random::decoding_seed,
        random::row_seeds, random::salts_of_selection, reader::ReadBatch, reader::Reader, rows::Rule,
        stats::stats_of_order, stats::stats_of_payloads, storage::Store, storage::Uploads, strings::Strings,
        timers::Timers, writer::Writer, writer::frame,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Cargo's optimisation level, such as "0" or "3".
    #[pymodule_export]
    const OPT_LEVEL: &str = env!("RAPIDREC_OPT_LEVEL");

    /// Whether this is a release build, whose speed is what users get.
    #[pymodule_export]
    const IS_RELEASE_BUILD: bool = !cfg!(debug_assertions);

    /// The cores this process may use.
    #[pyfunction]
    fn default_threads() -> usize {
        rapidrec_core::pipeline::default_threads()
    }

    /// The instruction set in use.
    #[pyfunction]
    fn simd() -> &'static str {
        rapidrec_core::simd::Simd::best().name()
    }
}
