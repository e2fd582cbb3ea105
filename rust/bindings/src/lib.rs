//! `rapidrec._native`: converts arguments, releases the GIL and hands buffers over.

mod arrays;
mod catalog;
mod columns;
mod decoder;
mod errors;
mod files;
mod media;
mod pass;
mod reader;
mod rows;
mod storage;
mod strings;
mod survey;
mod wait;
mod writer;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::{
        catalog::Catalog, catalog::build_indexes, columns::serialize, decoder::Decoder, files::Files,
        media::Codec, reader::Reader, rows::Rule, storage::Store, storage::Uploads, strings::Strings,
        survey::survey_files, survey::survey_records, writer::Writer, writer::frame,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    const DEBUG_BUILD: bool = cfg!(debug_assertions);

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
