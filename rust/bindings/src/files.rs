//! A snapshot of a dataset's files.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use rapidrec_core::source::{Compression, ReadOptions, SourceFile, are_one_version};
use rapidrec_remote::{Listed, Object};

use crate::errors::unknown;
use crate::storage::Store;
use crate::wait::run_interruptibly;

pub fn compression(name: &str) -> PyResult<Compression> {
    let known = [Compression::None, Compression::Gzip, Compression::Zlib];
    known
        .into_iter()
        .find(|compression| compression.name() == name)
        .ok_or_else(|| unknown("compression", name))
}

/// Each result takes a system call, which can be slow on a network file system.
fn collect_interruptibly<T: Send>(
    py: Python<'_>,
    results: impl Iterator<Item = rapidrec_core::Result<T>> + Send,
) -> PyResult<Vec<T>> {
    run_interruptibly(py, |scheduler| results.map(|result| scheduler.check_cancelled().and(result)).collect())
}

/// `rapidrec._read.files.ReadOptions`.
#[derive(FromPyObject)]
struct Options {
    compression: String,
    verify: bool,
    mmap: bool,
    skip: bool,
}

/// `rapidrec._storage.remote.location.ConnectedObject`.
#[derive(FromPyObject)]
struct ConnectedObject {
    store: Py<Store>,
    key: String,
    size: u64,
    version: String,
    has_ranges: bool,
}

/// The current version of each of a dataset's files. Make one for each pass.
#[pyclass(frozen, module = "rapidrec._native")]
pub struct Files {
    /// In order of their ids.
    pub files: Vec<SourceFile>,
    pub options: ReadOptions,
}

impl Files {
    pub fn with_id(&self, id: usize) -> PyResult<&SourceFile> {
        match self.files.binary_search_by_key(&id, |file| file.id) {
            Ok(place) => Ok(&self.files[place]),
            Err(_) => Err(unknown("file id", &id.to_string())),
        }
    }
}

#[pymethods]
impl Files {
    /// `ids` must rise. `objects` has `None` for each local file.
    #[new]
    fn new(
        py: Python<'_>,
        ids: Vec<usize>,
        paths: Vec<PathBuf>,
        objects: Vec<Option<ConnectedObject>>,
        options: Options,
    ) -> PyResult<Self> {
        let Options { compression: name, verify, mmap, skip } = options;
        let compression = if name == "auto" { None } else { Some(compression(&name)?) };
        let files = ids.into_iter().zip(&paths).zip(&objects).map(|((id, path), object)| match object {
            Some(ConnectedObject { store, key, size, version, has_ranges }) => {
                let listed = Listed {
                    key: key.clone(),
                    size: *size,
                    version: version.clone(),
                    has_ranges: *has_ranges,
                };
                Ok(SourceFile::remote(id, path, *size, version, Arc::new(Object::new(store.get().0, listed))))
            }
            None => SourceFile::local(id, path, paths.len()),
        });
        let files = collect_interruptibly(py, files)?;
        Ok(Self { files, options: ReadOptions { compression, verify, mmap, skip, ..ReadOptions::default() } })
    }

    /// Each file's size, modification time and inode.
    #[getter]
    fn identities(&self) -> Vec<(u64, u64, u64)> {
        self.files
            .iter()
            .map(SourceFile::identity)
            .map(|each| (each.len, each.modified, each.inode))
            .collect()
    }

    /// When each file's content or metadata last changed, in nanoseconds.
    #[getter]
    fn change_times(&self) -> Vec<u64> {
        self.files.iter().map(|file| file.identity().changed).collect()
    }

    /// False if a set of shards was replaced while the files were listed.
    fn are_one_version(&self, py: Python<'_>) -> bool {
        py.detach(|| are_one_version(&self.files))
    }

    /// The compression that each file is read with.
    fn compressions(&self, py: Python<'_>) -> PyResult<Vec<&'static str>> {
        let name = |file: &SourceFile| {
            self.options.compression.map_or_else(|| file.compression(), Ok).map(Compression::name)
        };
        collect_interruptibly(py, self.files.iter().map(name))
    }

    /// For each file, a number that tells it from other files of the same size.
    fn fingerprints(&self, py: Python<'_>) -> PyResult<Vec<u64>> {
        collect_interruptibly(py, self.files.iter().map(SourceFile::fingerprint))
    }

    #[getter]
    fn ids(&self) -> Vec<usize> {
        self.files.iter().map(|file| file.id).collect()
    }

    #[getter]
    fn sizes(&self) -> Vec<u64> {
        self.files.iter().map(|file| file.identity().len).collect()
    }
}
