//! Seeds for arrays of rows. `rapidrec_core::random` documents each.

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use rapidrec_core::random;
use rapidrec_core::read::Shuffle;

use crate::arrays::borrow_array;

#[pyfunction]
pub fn row_seeds<'py>(
    seed: u64,
    epoch: u64,
    row_ids: PyReadonlyArray1<'py, i64>,
) -> Bound<'py, PyArray1<u64>> {
    PyArray1::from_iter(row_ids.py(), row_ids.as_array().iter().map(|id| random::row_seed(seed, epoch, *id)))
}

#[pyfunction]
pub fn salts_of_selection<'py>(
    row_ids: &Bound<'py, PyAny>,
    parent_salts: Option<&Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyArray1<u64>>> {
    let py = row_ids.py();
    let (row_ids, parent) =
        (borrow_array::<u64>(row_ids)?, parent_salts.map(borrow_array::<u64>).transpose()?);
    let parent = parent.as_deref().map_or(&[][..], AsRef::as_ref);
    Ok(PyArray1::from_vec(py, py.detach(|| random::salts_of_selection((*row_ids).as_ref(), parent))))
}

#[pyfunction]
pub fn decoding_seed(seed: u64, epoch: u64) -> u64 {
    random::decoding_seed(seed, epoch)
}

/// The values from `start` up to `stop` of a seeded permutation of `len` numbers.
#[pyfunction]
pub fn permuted(py: Python<'_>, seed: u64, len: u64, start: u64, stop: u64) -> Bound<'_, PyArray1<u64>> {
    let shuffle = Shuffle { seed, epoch: 0, buffer: None };
    PyArray1::from_vec(py, py.detach(|| shuffle.permute(len, start..stop.min(len))))
}
