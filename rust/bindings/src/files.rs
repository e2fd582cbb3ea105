//! A list of files, and how to read them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use pyo3::prelude::*;
use rapidrec_core::source::{Compression, ReadOptions, SourceFile};

use crate::decoder::unknown;
use crate::errors::OrRaise;

pub fn compression(name: &str) -> PyResult<Compression> {
    let known = [Compression::None, Compression::Gzip, Compression::Zlib];
    known
        .into_iter()
        .find(|compression| compression.name() == name)
        .ok_or_else(|| unknown("compression", name))
}

/// The files of a data set as they are now. Make one for each pass.
#[pyclass(frozen, module = "rapidrec._native")]
pub struct Files {
    pub files: Vec<SourceFile>,
    pub options: ReadOptions,
}

#[pymethods]
impl Files {
    #[new]
    fn new(
        py: Python<'_>,
        paths: Vec<PathBuf>,
        compression: &str,
        verify: bool,
        mmap: bool,
        skip: bool,
    ) -> PyResult<Self> {
        let compression = (compression != "auto").then(|| self::compression(compression)).transpose()?;
        let paths: Vec<Arc<Path>> = paths.into_iter().map(Arc::from).collect();
        let files = py.detach(|| SourceFile::snapshot(&paths)).or_raise()?;
        Ok(Self { files, options: ReadOptions { compression, verify, mmap, payloads_later: false, skip } })
    }

    /// Each file's size, time of change and inode.
    #[getter]
    fn identities(&self) -> Vec<(u64, u64, u64)> {
        self.files
            .iter()
            .map(|file| (file.identity.len, file.identity.modified, file.identity.inode))
            .collect()
    }

    /// For each file: the compression that it is read with, and a checksum of its first and last bytes.
    fn probe(&self, py: Python<'_>) -> PyResult<Vec<(&'static str, u32)>> {
        let probe = |file: &SourceFile| {
            file.probe().map(|(shown, checksum)| (self.options.compression.unwrap_or(shown).name(), checksum))
        };
        py.detach(|| self.files.iter().map(probe).collect::<Result<_, _>>()).or_raise()
    }

    #[getter]
    fn sizes(&self) -> Vec<u64> {
        self.files.iter().map(|file| file.identity.len).collect()
    }
}
