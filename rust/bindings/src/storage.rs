//! Bindings for remote storage: object stores and HTTP servers.

use std::path::PathBuf;

use pyo3::prelude::*;
use rapidrec_remote::{Listed, Pending, Settings};

use crate::errors::OrRaise;
use crate::wait::wait_for;

type Pairs = Vec<(String, String)>;

/// `rapidrec_remote::Listed`, as a dict.
#[derive(IntoPyObject)]
struct ListedObject {
    key: String,
    size: u64,
    version: String,
    has_ranges: bool,
}

impl From<Listed> for ListedObject {
    fn from(Listed { key, size, version, has_ranges }: Listed) -> Self {
        Self { key, size, version, has_ranges }
    }
}

fn finish<T: Send + 'static>(py: Python<'_>, mut pending: Pending<T>) -> PyResult<T> {
    wait_for(py, move |timeout| pending.poll(timeout))
}

/// A client, valid only in the process that created it. `rapidrec_remote::Store` documents the methods.
#[pyclass(frozen, module = "rapidrec._native")]
pub struct Store(pub &'static rapidrec_remote::Store);

#[pymethods]
impl Store {
    #[new]
    fn new(
        root: String,
        environment: Pairs,
        options: Pairs,
        headers: Pairs,
        retries: Option<usize>,
        certificates: Vec<u8>,
        secrets: Vec<String>,
    ) -> PyResult<Self> {
        // Keep the GIL, so that a fork cannot copy a partly initialised runtime.
        let settings = Settings { root, environment, options, headers, retries, certificates, secrets };
        rapidrec_remote::Store::connect(settings).map(Self).or_raise()
    }

    fn listing(&self, py: Python<'_>, folder: String, deep: bool) -> PyResult<Vec<ListedObject>> {
        Ok(finish(py, self.0.list(folder, deep))?.into_iter().map(Into::into).collect())
    }

    fn find(&self, py: Python<'_>, keys: Vec<String>) -> PyResult<Vec<Option<ListedObject>>> {
        Ok(finish(py, self.0.find(keys))?.into_iter().map(|listed| listed.map(Into::into)).collect())
    }

    fn read(&self, py: Python<'_>, keys: Vec<String>) -> PyResult<Vec<Vec<u8>>> {
        finish(py, self.0.read(keys))
    }

    fn write(&self, py: Python<'_>, key: String, content: &[u8]) -> PyResult<()> {
        finish(py, self.0.write(key, content.to_vec())).map(drop)
    }

    fn copy(&self, py: Python<'_>, pairs: Pairs) -> PyResult<()> {
        finish(py, self.0.copy(pairs)).map(drop)
    }

    fn delete(&self, py: Python<'_>, keys: Vec<String>) -> PyResult<()> {
        finish(py, self.0.delete(keys)).map(drop)
    }
}

/// Uploads of files to a store. `rapidrec_remote::Uploads` documents the methods.
#[pyclass(frozen, module = "rapidrec._native")]
pub struct Uploads(rapidrec_remote::Uploads);

#[pymethods]
impl Uploads {
    #[new]
    fn new(store: &Store) -> Self {
        Self(rapidrec_remote::Uploads::new(store.0))
    }

    fn send(&self, py: Python<'_>, files: Vec<(PathBuf, String)>) -> PyResult<()> {
        finish(py, self.0.send(files)).map(drop)
    }

    fn complete(&self, py: Python<'_>) -> PyResult<()> {
        finish(py, self.0.complete()).map(drop)
    }

    fn abort(&self, py: Python<'_>) -> PyResult<()> {
        finish(py, self.0.abort()).map(drop)
    }
}
