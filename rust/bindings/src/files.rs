//! A snapshot of a dataset's files.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use rapidrec_core::read::{self, BlockFile, FileRange};
use rapidrec_core::source::{Compression, ReadOptions, SourceFile, are_one_version, journal_path};
use rapidrec_remote::{Listed, Object};

use crate::blocks::{BlockTable, SeekRange};
use crate::errors::OrRaise;
use crate::errors::unknown;
use crate::pipe::Pipe;
use crate::position::Cursor;
use crate::storage::Store;
use crate::wait::{run_interruptibly, run_on_thread};

pub fn compression(name: &str) -> PyResult<Compression> {
    Compression::ALL
        .into_iter()
        .find(|compression| compression.name() == name)
        .ok_or_else(|| unknown("compression", name))
}

#[pyfunction]
pub fn append_journal_path(path: PathBuf) -> OsString {
    journal_path(&path).into()
}

/// Each result takes a system call, which can be slow on a network file system.
fn collect_interruptibly<T: Send>(
    py: Python<'_>,
    results: impl Iterator<Item = rapidrec_core::Result<T>> + Send,
) -> PyResult<Vec<T>> {
    run_interruptibly(py, |scheduler| results.map(|result| scheduler.check_cancelled().and(result)).collect())
}

/// `rapidrec._storage.snapshots.ReadOptions`.
#[derive(FromPyObject)]
struct Options {
    compression: String,
    verify: bool,
    mmap: bool,
    skip: bool,
}

impl Options {
    fn to_read_options(&self) -> PyResult<ReadOptions> {
        let Self { verify, mmap, skip, .. } = *self;
        let compression =
            if self.compression == "auto" { None } else { Some(compression(&self.compression)?) };
        Ok(ReadOptions { compression, verify, mmap, skip, ..ReadOptions::default() })
    }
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
    /// Either none, or one for each file. Readers then go by them.
    tables: Vec<Arc<read::BlockTable>>,
}

impl Files {
    pub fn place_of(&self, id: usize) -> PyResult<usize> {
        self.files.binary_search_by_key(&id, |file| file.id).map_err(|_| unknown("file id", &id.to_string()))
    }

    pub fn whole(&self, place: usize) -> PyResult<FileRange> {
        let source = self.files.get(place).ok_or_else(|| unknown("file", &place.to_string()))?;
        let mut range = FileRange::whole(source.clone());
        range.table = self.tables.get(place).cloned();
        Ok(range)
    }

    pub fn all_whole(&self) -> PyResult<Vec<FileRange>> {
        (0..self.files.len()).map(|place| self.whole(place)).collect()
    }

    fn block_file(&self, place: usize, mmap: bool) -> PyResult<BlockFile> {
        let FileRange { source, table, .. } = self.whole(place)?;
        let table = table.ok_or_else(|| unknown("table", &place.to_string()))?;
        Ok(BlockFile {
            source,
            table,
            options: ReadOptions { mmap: self.options.mmap && mmap, ..self.options },
        })
    }

    pub fn block_files(&self, mmap: bool) -> PyResult<Vec<BlockFile>> {
        (0..self.files.len()).map(|place| self.block_file(place, mmap)).collect()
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
        let options = options.to_read_options()?;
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
        Ok(Self { files, options, tables: Vec::new() })
    }

    #[staticmethod]
    fn of_pipe(name: PathBuf, pipe: &Pipe, options: Options) -> PyResult<Self> {
        let files = vec![SourceFile::of_pipe(&name, Arc::clone(&pipe.0))];
        Ok(Self { files, options: options.to_read_options()?, tables: Vec::new() })
    }

    /// The same versions of the files, with a table for each.
    fn with_tables(&self, tables: Vec<PyRef<'_, BlockTable>>) -> Self {
        let tables = tables.iter().map(|table| Arc::clone(&table.0)).collect();
        Self { files: self.files.clone(), options: self.options, tables }
    }

    /// The bytes of the first file from `start` to `end`, or those of them that it has.
    fn read(&self, py: Python<'_>, start: u64, end: u64) -> PyResult<Vec<u8>> {
        let source = self.whole(0)?.source;
        run_on_thread(py, move |_| Ok(source.read(start..end)?.to_vec()))
    }

    /// Whether any file, or the one at `place`, can be read only in order. The files must have tables.
    #[pyo3(signature = (place=None))]
    fn has_stream(&self, place: Option<usize>) -> PyResult<bool> {
        match place {
            Some(place) => Ok(self.block_file(place, false)?.is_stream()),
            None => Ok(self.block_files(false)?.iter().any(BlockFile::is_stream)),
        }
    }

    /// `BlockFile::cursor` for each of `records`, in the file at `place`.
    fn cursors(
        &self,
        py: Python<'_>,
        place: usize,
        records: Vec<u64>,
        is_exact: bool,
    ) -> PyResult<Vec<Cursor>> {
        let file = self.block_file(place, false)?;
        run_on_thread(py, move |scheduler| {
            records.iter().map(|record| file.cursor(*record, is_exact, scheduler).map(Cursor)).collect()
        })
    }

    /// `BlockFile::seek_range_of` for the file at `place`.
    fn seek_range(&self, py: Python<'_>, place: usize, offset: u64, end: u64) -> PyResult<Option<SeekRange>> {
        let file = self.block_file(place, false)?;
        run_on_thread(py, move |_| {
            Ok(file.seek_range_of(offset..end)?.map(|range| SeekRange(Arc::new(range))))
        })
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

    /// Each file's size. That of a local ArrayRecord file, which is padded, comes with its footer's checksum.
    #[getter]
    fn sizes_and_footers(&self, py: Python<'_>) -> PyResult<Vec<(u64, Option<u32>)>> {
        let of = |file: &SourceFile| {
            Ok((file.identity().len, if file.is_remote() { None } else { file.footer_checksum()? }))
        };
        collect_interruptibly(py, self.files.iter().map(of))
    }

    /// Raises if a local ArrayRecord file is not the one that its table was made from.
    fn check_footers(&self, py: Python<'_>) -> PyResult<()> {
        for place in (0..self.files.len()).filter(|&place| !self.files[place].is_remote()) {
            let file = self.block_file(place, false)?;
            py.detach(|| file.check_footer()).or_raise()?;
        }
        Ok(())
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
