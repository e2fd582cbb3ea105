//! Converts columns from Python into the form that the core encodes.

use pyo3::prelude::*;
use rapidrec_core::pipeline::ThreadPool;
use rapidrec_core::write::{SourceColumn, SourceValues, Table};

use crate::arrays::borrow_array;
use crate::errors::OrRaise;
use crate::strings::Strings;

/// `rapidrec._write.lower.Lowered`, which documents each attribute.
#[derive(FromPyObject)]
pub struct Lowered<'py> {
    key: String,
    kind: Option<String>,
    values: Bound<'py, PyAny>,
    width: usize,
    item_splits: Option<Bound<'py, PyAny>>,
    presence: Option<Bound<'py, PyAny>>,
    step_splits: Option<Bound<'py, PyAny>>,
    list_presence: Option<Bound<'py, PyAny>>,
    keep_key: bool,
}

impl Lowered<'_> {
    pub fn into_column(self) -> PyResult<SourceColumn> {
        let values = match self.kind.as_deref() {
            None => SourceValues::Kindless,
            Some("int64") => SourceValues::Ints(borrow_array(&self.values)?),
            Some("float32") => SourceValues::Floats(borrow_array(&self.values)?),
            Some(_) => SourceValues::Strings(self.values.cast::<Strings>()?.get().0.try_clone().or_raise()?),
        };
        Ok(SourceColumn {
            key: self.key,
            values,
            width: self.width,
            item_splits: self.item_splits.as_ref().map(borrow_array).transpose()?,
            presence: self.presence.as_ref().map(borrow_array).transpose()?,
            step_splits: self.step_splits.as_ref().map(borrow_array).transpose()?,
            list_presence: self.list_presence.as_ref().map(borrow_array).transpose()?,
            keep_key: self.keep_key,
        })
    }
}

pub fn table(columns: Vec<Lowered<'_>>, rows: usize, first_row: u64) -> PyResult<std::sync::Arc<Table>> {
    Table::new(columns.into_iter().map(Lowered::into_column).collect::<PyResult<_>>()?, rows, first_row)
        .or_raise()
}

/// The payload of each row.
#[pyfunction]
pub fn serialize(
    py: Python<'_>,
    columns: Vec<Lowered<'_>>,
    rows: usize,
    threads: usize,
) -> PyResult<Strings> {
    let table = table(columns, rows, 0)?;
    py.detach(|| table.serialize(&mut ThreadPool::new(threads))).map(Strings).or_raise()
}
