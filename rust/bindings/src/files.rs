//! A list of files, and how to read them.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use rapidrec_core::source::{Compression, ReadOptions, SourceFile};
use rapidrec_remote::{Listed, Object};

use crate::decoder::unknown;
use crate::errors::OrRaise;
use crate::storage::{Found, Store};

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
        objects: Vec<Option<(PyRef<'_, Store>, Found)>>,
        compression: &str,
        verify: bool,
        mmap: bool,
        skip: bool,
    ) -> PyResult<Self> {
        let compression = (compression != "auto").then(|| self::compression(compression)).transpose()?;
        let objects: Vec<_> =
            objects.into_iter().map(|object| object.map(|(store, found)| (store.0, found))).collect();
        let files = paths.iter().zip(objects).map(|(path, object)| match object {
            Some((store, (key, size, version, has_ranges))) => {
                let object = Object::new(store, Listed { key, size, version: version.clone(), has_ranges });
                Ok(SourceFile::remote(path, size, &version, Arc::new(object)))
            }
            None => SourceFile::local(path, paths.len()),
        });
        let files = py.detach(|| files.collect::<Result<_, _>>()).or_raise()?;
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

    /// The compression that each file is read with.
    fn compressions(&self, py: Python<'_>) -> PyResult<Vec<&'static str>> {
        let name = |file: &SourceFile| {
            self.options.compression.map_or_else(|| file.compression(), Ok).map(Compression::name)
        };
        self.files
            .iter()
            .map(|file| py.check_signals().and_then(|()| py.detach(|| name(file)).or_raise()))
            .collect()
    }

    /// What tells each file from others of its size.
    fn marks(&self, py: Python<'_>) -> PyResult<Vec<u64>> {
        py.detach(|| self.files.iter().map(SourceFile::mark).collect::<Result<_, _>>()).or_raise()
    }

    #[getter]
    fn sizes(&self) -> Vec<u64> {
        self.files.iter().map(|file| file.identity.len).collect()
    }
}
