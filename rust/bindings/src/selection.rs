//! The rows that `select` and `filter` keep.

use std::sync::Arc;

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use rapidrec_core::read::{self, Rows};

use crate::arrays::borrow_array;

/// A set of row ids.
#[pyclass(frozen, module = "rapidrec._native")]
pub struct Bitmap(Arc<read::Bitmap>);

#[pymethods]
impl Bitmap {
    /// `words` are uint64.
    #[new]
    fn new(py: Python<'_>, words: &Bound<'_, PyAny>) -> PyResult<Self> {
        let words = borrow_array(words)?;
        Ok(Self(Arc::new(py.detach(|| read::Bitmap::new(words)))))
    }

    #[getter]
    fn count(&self) -> u64 {
        self.0.count()
    }

    /// The id at each of `places`.
    fn at<'py>(
        &self,
        py: Python<'py>,
        places: PyReadonlyArray1<'_, u64>,
    ) -> PyResult<Bound<'py, PyArray1<u64>>> {
        let places = places.as_array();
        if places.iter().any(|place| *place >= self.0.count()) {
            return Err(PyIndexError::new_err("there is no such row"));
        }
        Ok(PyArray1::from_iter(py, places.iter().map(|place| self.0.at(*place))))
    }
}

/// What `native` of `rapidrec._read.rows` gives.
#[derive(FromPyObject)]
pub enum Selection<'py> {
    Filtered(PyRef<'py, Bitmap>),
    /// Ids, and perhaps salts.
    Selected(Bound<'py, PyAny>, Option<Bound<'py, PyAny>>),
}

pub fn rows_of(selection: Option<Selection<'_>>) -> PyResult<Rows> {
    Ok(match selection {
        None => Rows::All,
        Some(Selection::Filtered(bitmap)) => Rows::Filtered(Arc::clone(&bitmap.0)),
        Some(Selection::Selected(ids, salts)) => Rows::Selected {
            record_ids: borrow_array(&ids)?,
            salts: salts.as_ref().map(borrow_array).transpose()?,
        },
    })
}
